package differential

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/jvm"
)

// broker is where clients connect. Only websocket is a URL, and it may be empty.
type broker struct {
	name                             string
	stomp, amqp, openWire, websocket string
	// converting is ActiveMQ's AMQP connector with the JMS transformer. Through the usual one, STOMP consumers get AMQP's raw encoding.
	converting string
}

func sluice(name string, server *harness.Server) *broker {
	return &broker{name: name, stomp: server.STOMP, amqp: server.AMQP, openWire: server.OpenWire, websocket: "ws://" + server.HTTP + "/ws"}
}

// startSluice starts a lone node, and a cluster of three with a gateway.
func startSluice(t *testing.T, flags ...string) (node, gateway, member *broker) {
	cluster := harness.Found(t, 3, flags...)
	node, gateway = sluice("node", harness.Node(t, flags...)), sluice("gateway", cluster.Gateway(flags...))
	// A change of leader may raise delivery counts, so the scenarios wait until each node leads one shard of queues.
	harness.Eventually(t, func() error {
		status, err := cluster.Nodes[0].Status()
		leaders := map[string]bool{}
		for _, shard := range status.Shards {
			if shard.ID != 0 && shard.Leader != "" {
				leaders[shard.Leader] = true
			}
		}
		if err == nil && len(leaders) < len(cluster.Nodes) {
			err = fmt.Errorf("only %d nodes lead a shard of queues", len(leaders))
		}
		return err
	})
	return node, gateway, sluice("member", cluster.Nodes[0])
}

func startActiveMQ(t *testing.T) *broker {
	b := &broker{name: "ActiveMQ", stomp: harness.FreeAddress(t), amqp: harness.FreeAddress(t), converting: harness.FreeAddress(t)}
	b.openWire = harness.FreeAddress(t)
	jvm.ActiveMQ(t, jvm.Scheduler, jvm.Statistics,
		"tcp://"+b.openWire, "stomp://"+b.stomp, "amqp://"+b.amqp, "amqp://"+b.converting+"?transport.transformer=jms")
	return b
}

// rabbitMQPrefix is where conda-forge's rabbitmq-server is installed.
func rabbitMQPrefix(t *testing.T) string {
	prefix := absolute(t, cmp.Or(os.Getenv("RABBITMQ"), "../../bin/rabbitmq"))
	harness.Need(t, "RabbitMQ 4, which `make rabbitmq` installs", "test", "-x", filepath.Join(prefix, "bin/rabbitmq-server"))
	return prefix
}

func startRabbitMQ(t *testing.T, prefix string) *broker {
	web, epmd, dir := harness.FreeAddress(t), jvm.Port(harness.FreeAddress(t)), t.TempDir()
	b := &broker{name: "RabbitMQ", stomp: harness.FreeAddress(t), amqp: harness.FreeAddress(t), websocket: "ws://" + web + "/ws"}
	for name, content := range map[string]string{
		"plugins": "[rabbitmq_stomp,rabbitmq_web_stomp].",
		"rabbitmq.conf": fmt.Sprintf("stomp.listeners.tcp.1 = %s\nlisteners.tcp.1 = %s\nweb_stomp.tcp.ip = 127.0.0.1\nweb_stomp.tcp.port = %s\n"+
			"web_stomp.ws_frame = binary\nlog.connection.level = critical\n", b.stomp, b.amqp, jvm.Port(web)),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	harness.StartProgram(t, filepath.Join(prefix, "bin/epmd"), "", "-address", "127.0.0.1", "-port", epmd)
	server := harness.StartProgram(t, filepath.Join(prefix, "lib/rabbitmq/sbin/rabbitmq-server"), "",
		"HOME="+dir, "PATH="+filepath.Join(prefix, "bin")+":"+os.Getenv("PATH"), "LANG=C.UTF-8", "ERL_EPMD_PORT="+epmd,
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
		"RABBITMQ_ALLOW_INPUT=1", // so that the script becomes the server, and does not leave it behind
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-noinput +sbwt none +sbwtdcpu none +sbwtdio none",
		"RABBITMQ_NODENAME=peer@localhost", "RABBITMQ_DIST_PORT="+jvm.Port(harness.FreeAddress(t)),
		"RABBITMQ_CONFIG_FILE="+filepath.Join(dir, "rabbitmq.conf"), "RABBITMQ_ENABLED_PLUGINS_FILE="+filepath.Join(dir, "plugins"),
		"RABBITMQ_MNESIA_BASE="+filepath.Join(dir, "data"), "RABBITMQ_LOG_BASE="+dir, "RABBITMQ_LOGS=-")
	harness.Eventually(t, func() error {
		if !strings.Contains(server.Stdout(), "Server startup complete") {
			return errors.New("RabbitMQ has not started")
		}
		return nil
	})
	return b
}
