package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluicemq/sluice/collector"
	"github.com/sluicemq/sluice/engine"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/lifecycle"
	"github.com/sluicemq/sluice/internal/web"
)

// edgeStopTimeout is how long the edge may take to tell its clients and hand over what they sent.
const edgeStopTimeout = 10 * time.Second

// process is a running up, node, gateway or collect.
type process struct {
	kind    config.Command
	command *cobra.Command
	config  *config.Config
	current current
	log     *slog.Logger
	level   slog.LevelVar
	sockets sockets
	gate    *access.Gate
	seeds   *[]access.Seed // nil if the config file has no users section

	parts   lifecycle.Parts
	routes  web.Routes
	node    *engine.Node // nil in a gateway or a collector
	leader  link.Leader
	edge    *gateway.Gateway // nil in a collector that has no nodes
	cluster *engine.Client   // nil in a collector

	collector *collector.Collector // nil in a node or a gateway

	lock    *engine.Lock // nil without --shared-store
	standby *standby     // nil unless it had to wait for that
}

// newProcess checks the settings and takes the ports, so that a fault in either leaves the disk untouched.
func newProcess(kind config.Command, command *cobra.Command) (*process, error) {
	c, err := config.Load(command.Flags())
	if err != nil {
		return nil, err
	}
	p := &process{kind: kind, command: command, config: c}
	p.level.Set(c.LogLevel)
	options := &slog.HandlerOptions{Level: &p.level}
	p.log = slog.New(slog.NewTextHandler(os.Stderr, options))
	if c.LogJSON {
		p.log = slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	if err := engine.CheckFormat(c.Data); err != nil {
		return nil, err
	}
	err = p.fetchProfile(command.Context())
	c = p.config
	switch {
	case err != nil:
		return nil, err
	case kind == config.Gateway && len(c.Nodes) == 0:
		return nil, errors.New("gateway needs --nodes: the --cluster address of a node, such as 127.0.0.1:7000")
	case kind == config.Collect && len(c.Brokers) == 0:
		return nil, errors.New("collect needs --broker: a URL such as stomp://127.0.0.1:61613")
	case kind&(config.Up|config.Collect) != 0 && c.ClickHouse != "":
		if _, err := collector.ParseDSN(c.ClickHouse); err != nil {
			return nil, err
		}
	}
	return p, p.listen()
}

func (p *process) addEdge() error {
	c := p.config
	edge := gateway.Start(gateway.Config{
		Leader: p.leader, Name: c.Name, STOMP: p.sockets.stomp, AMQP: p.sockets.amqp, Origins: c.WebSocketOrigins, Log: p.log,
		Failover: p.cluster.Failover, Dialect: c.Dialect, Gate: p.gate,
		Limits: edgeLimits(c),
	})
	p.edge, p.routes.WebSocket = edge, edge.WebSocket()
	p.takeTunnels(edge)
	p.parts = append(p.parts, lifecycle.Part{Name: "clients", Ready: edge.Ready, Run: p.runEdge})
	return nil
}

func (p *process) runEdge(ctx context.Context) error {
	<-ctx.Done()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), edgeStopTimeout)
	defer cancel()
	return p.edge.Stop(grace)
}

// run serves until ctx ends or a part fails.
func (p *process) run(ctx context.Context) error {
	ctx, cancel := p.untilRemoved(ctx)
	defer cancel()
	p.routes.Ready = func() error {
		if ctx.Err() != nil {
			return errors.New("stopping")
		}
		return p.parts.Ready()
	}
	if p.cluster != nil {
		p.routes.Broker, p.routes.Backups = p.cluster.Broker(), p.cluster
	}
	// HTTP is first to start and so last to stop: /healthz holds while the others finish their work.
	all := slices.Concat(lifecycle.Parts{{Name: "http", Run: p.serveHTTP}}, p.parts, lifecycle.Parts{p.reloader(), lifecycle.Memory(p.config.MaxMemory())})

	if p.standby == nil {
		p.announce(os.Stdout)
	}
	for _, warning := range config.MisspeltVariables() {
		p.log.Warn(warning)
	}
	defer context.AfterFunc(ctx, func() { p.log.Info("stopping; a second signal exits at once") })()
	if err := all.Run(ctx); err != nil {
		return err
	}
	p.log.Info("stopped")
	return nil
}

func (p *process) serveHTTP(ctx context.Context) error {
	if p.standby != nil {
		return p.standby.serve(ctx, p.routes.Handler())
	}
	return web.Serve(ctx, p.sockets.http, p.routes.Handler(), p.log)
}

// reloader catches SIGHUP from now on, and answers it once it runs.
func (p *process) reloader() lifecycle.Part {
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	return lifecycle.Part{Name: "reload", Run: func(ctx context.Context) error {
		for {
			select {
			case <-hangUps:
				p.reload()
			case <-ctx.Done():
				return nil
			}
		}
	}}
}

func (p *process) reload() {
	next, err := p.reread()
	if err != nil {
		p.log.Error("reload refused, nothing changed: " + err.Error())
		return
	}
	p.reloadUsers(next)
	if p.collector != nil {
		p.collector.SetAlerts(next.Alerts)
		p.log.Info("alerts reloaded", "entries", len(next.Alerts))
	}
	switch {
	case p.kind == config.Collect:
	case p.node == nil:
		p.log.Info("nothing to reload: a gateway reads neither policies nor alerts")
	case next.Policies == nil:
		p.log.Info("no policies section, so the stored policies stay; `policies: []` removes those of this file")
	default:
		p.proposePolicies(next, next.Policies)
	}
}
