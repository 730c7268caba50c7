package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// findRabbitMQ returns the start script itself. What packages put on PATH is a wrapper, which runs it as a service.
func (c *comparison) findRabbitMQ() (script string, err error) {
	script = "rabbitmq-server"
	if c.rabbitMQPrefix != "" {
		script = filepath.Join(c.rabbitMQPrefix, "bin", script)
	}
	for _, step := range []func(string) (string, error){exec.LookPath, filepath.EvalSymlinks, filepath.Abs} {
		script, err = step(script)
		if err != nil {
			return "", err
		}
	}
	return filepath.Join(filepath.Dir(script), "rabbitmq-server"), nil
}

func missingRabbitMQ(c *comparison) string {
	if _, err := c.findRabbitMQ(); err != nil {
		return "put rabbitmq-server 4 on PATH, or install it with `micromamba create -p DIR -c conda-forge rabbitmq-server` and add RABBITMQ=DIR"
	}
	return ""
}

// rabbitMQ is one node or a cluster, with the producers on the first node and the consumers on the next.
type rabbitMQ struct {
	nodes     int
	queueType string
}

func (r rabbitMQ) start(ctx context.Context, b *broker) error {
	path := os.Getenv("PATH")
	if b.rabbitMQPrefix != "" {
		programs, _ := filepath.Abs(filepath.Join(b.rabbitMQPrefix, "bin")) // findRabbitMQ has done the same
		path = programs + ":" + path
	}
	// The nodes get a port mapper of their own, and share the cookie in HOME.
	env := []string{"HOME=" + b.dir, "PATH=" + path, "LANG=C.UTF-8", "ERL_EPMD_ADDRESS=127.0.0.1", fmt.Sprint("ERL_EPMD_PORT=", b.freePort()),
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"}
	mapper, err := b.launch(ctx, "", env, "env", "epmd")
	if err != nil {
		return err
	}
	mapper.counts = false
	var names []string
	for i := 0; i < r.nodes && err == nil; i++ {
		names = append(names, fmt.Sprintf("n%d@localhost", i+1))
		stomp, amqp := loopback(b.freePort()), loopback(b.freePort())
		urls := byProtocol("stomp://guest:guest@"+stomp, "amqp://guest:guest@"+amqp, "")
		err = b.startRabbitNode(ctx, env, names, stomp, amqp)
		switch i {
		case 0:
			b.urls, b.flags = urls, []string{"--rabbitmq", "amqp://guest:guest@" + amqp, "--queue-type", r.queueType}
		case 1:
			b.consumerURLs = urls
		}
	}
	// A queue has replicas only on the nodes that the first knows of.
	for i := 1; i < r.nodes && err == nil; i++ {
		err = b.processes[1].awaitOutput("rabbit on node '?" + names[i] + "'? up")
	}
	return err
}

// startRabbitNode starts the last of some nodes.
func (b *broker) startRabbitNode(ctx context.Context, env, names []string, stomp, amqp string) error {
	name := names[len(names)-1]
	settings := []string{"listeners.tcp.default = " + amqp, "stomp.listeners.tcp.1 = " + stomp, "collect_statistics_interval = 60000", "log.connection.level = error"}
	for _, protocol := range []string{"", "stomp."} {
		settings = append(settings, protocol+"tcp_listen_options.nodelay = true", protocol+"tcp_listen_options.backlog = 4096")
	}
	for i := 0; len(names) > 1 && i < len(names); i++ {
		settings = append(settings, fmt.Sprintf("cluster_formation.classic_config.nodes.%d = %s", i+1, names[i]))
	}
	script, scriptErr := b.findRabbitMQ()
	config, configErr := b.write(name+".conf", strings.Join(settings, "\n")+"\n")
	plugins, err := b.write(name+".plugins", "[rabbitmq_stomp].\n")
	if err := errors.Join(scriptErr, configErr, err); err != nil {
		return err
	}
	p, err := b.launch(ctx, b.cores.broker, append(env, "RABBITMQ_NODENAME="+name, fmt.Sprint("RABBITMQ_DIST_PORT=", b.freePort()),
		"RABBITMQ_CONFIG_FILE="+config, "RABBITMQ_ENABLED_PLUGINS_FILE="+plugins, "RABBITMQ_MNESIA_BASE="+filepath.Join(b.dir, "data"),
		"RABBITMQ_CONF_ENV_FILE="+filepath.Join(b.dir, "none"), "RABBITMQ_LOG_BASE="+b.dir, "RABBITMQ_LOGS=-",
		// With this the script becomes the broker, and does not stay as its parent.
		"RABBITMQ_ALLOW_INPUT=true",
		// Schedulers that spin while idle would take the one core from those that have work.
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=+sbwt none +sbwtdcpu none +sbwtdio none -noinput"), script)
	if err == nil {
		err = p.awaitOutput("Server startup complete")
		b.version = p.find(`Starting (RabbitMQ \S+)`)
	}
	return err
}
