// Package server runs the process behind `sluice up`, `node`, `gateway` and `collect`: it completes the settings,
// opens the listeners, waits for a shared store if it must, and starts and stops the parts in order.
//
// The settings are checked and the ports taken before the data directory is opened, so that a fault in either
// leaves the stored messages untouched.
package server

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/sluicemq/sluice/collector"
	"github.com/sluicemq/sluice/engine"
	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/audit"
	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/lifecycle"
	"github.com/sluicemq/sluice/internal/web"
)

// Options says which process to run.
type Options struct {
	Kind     config.Command
	Command  string // The command's name, under which the process registers with its profile.
	Version  string
	Config   *config.Config
	Log      io.Writer
	Progress io.Writer // Unless it is nil, it shows the download of ClickHouse.
	// Announce is called once, when the process runs or stands by.
	Announce func(Summary)
}

// Summary is what a user needs to know of a process that has started.
type Summary struct {
	// Clients has an entry for each of gateway.Protocols, or none if the process takes no clients.
	Clients []Endpoint
	// These are empty if the process lacks them.
	WebSocketURL, HTTPURL, Cluster, Data string

	StandingBy bool
	NeedsLogin bool // Clients need a password or a certificate.
	History    bool // The process answers SQL.
}

// Endpoint is where the clients of one protocol connect.
type Endpoint struct {
	gateway.Protocol
	URL string // It is empty if the process does not listen for the protocol.
	Off string // Why it does not.
}

// process holds the parts of a running server.
type process struct {
	options  Options
	config   *config.Config // The settings that the parts were started with.
	follower *follower
	log      *slog.Logger
	sockets  *sockets
	gate     *access.Gate
	seeds    *[]access.Seed // It is nil if the config file has no users section.
	standby  *standby       // It is nil unless the process had to wait for a shared store.

	parts  lifecycle.Parts
	routes web.Routes

	// Each of these is nil in a process that lacks it.
	lock      *engine.Lock
	node      *engine.Node
	cluster   *engine.Client
	leader    link.Leader
	edge      *gateway.Gateway
	collector *collector.Collector
}

// step adds something to a process. It may need what the steps before it have added.
type step func(*process, context.Context) error

var steps = map[config.Command][]step{
	config.Up:      {(*process).addNode, (*process).addEdge, (*process).addCollector, (*process).addProfile},
	config.Node:    {(*process).awaitSharedStore, (*process).addNode, (*process).addEdge, (*process).addProfile},
	config.Gateway: {(*process).addRemoteNodes, (*process).addEdgeOrPassthrough, (*process).addProfile},
	config.Collect: {(*process).addCollector},
}

// Run serves until ctx ends or a part fails.
func Run(ctx context.Context, options Options) error {
	p := &process{options: options}
	first := []step{(*process).configure, (*process).listen}
	last := []step{(*process).addCertificateWatch, (*process).addConsole, (*process).addLogins, (*process).offerHistory}
	for _, add := range slices.Concat(first, steps[options.Kind], last) {
		if err := add(p, ctx); errors.Is(err, errStoppedAsStandby) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return p.run(ctx)
}

// configure opens the log, completes the settings with the profile's, and checks them.
func (p *process) configure(ctx context.Context) error {
	c, kind := p.options.Config, p.options.Kind
	level := new(slog.LevelVar)
	level.Set(c.LogLevel)
	format := &slog.HandlerOptions{Level: level}
	p.log = slog.New(slog.NewTextHandler(p.options.Log, format))
	if c.LogJSON {
		p.log = slog.New(slog.NewJSONHandler(p.options.Log, format))
	}
	if err := engine.CheckFormat(c.Data); err != nil {
		return err
	}
	p.follower = newFollower(kind, c, p, p.log, level)
	if err := p.follower.start(ctx, p.options.Command, p.fetchProfile); err != nil {
		return err
	}
	p.config = p.follower.inUse()
	return checkRequired(kind, p.config)
}

func checkRequired(kind config.Command, c *config.Config) error {
	switch {
	case kind == config.Gateway && len(c.Nodes) == 0:
		return errors.New("gateway needs --nodes: the --cluster address of a node, such as 127.0.0.1:7000")
	case kind == config.Collect && len(c.Brokers) == 0:
		return errors.New("collect needs --broker: a URL such as stomp://127.0.0.1:61613")
	case kind.Uses("clickhouse") && c.ClickHouse != "":
		_, err := collector.ParseDSN(c.ClickHouse)
		return err
	}
	return nil
}

func (p *process) fetchProfile(ctx context.Context) (admin.Profile, error) {
	switch c, kind := p.options.Config, p.options.Kind; {
	case kind != config.Gateway:
		own := engine.Config{Dir: c.Data, Name: c.Name, Peers: c.Peers, Join: c.Join, Secret: c.Secret, FormerSecret: c.FormerSecret, SharedStore: kind == config.Node && c.SharedStore}
		return engine.FetchNodeProfile(ctx, own, c.Profile)
	case len(c.Nodes) == 0:
		return admin.Profile{}, errors.New("this gateway has no --nodes to ask")
	default:
		return engine.FetchProfile(ctx, engine.RemoteConfig{Nodes: c.Nodes, Secret: c.Secret, FormerSecret: c.FormerSecret}, c.Profile)
	}
}

// addProfile serves the profiles' API, and keeps a process that has a profile registered under it.
func (p *process) addProfile(context.Context) error {
	p.routes.Profiles = admin.ProfileHandler{Cluster: p.cluster, Check: config.CheckProfile, Hide: config.HideSecrets}.Handler()
	if p.config.Profile != "" {
		p.parts = append(p.parts, lifecycle.Part{Name: "profile", Run: func(ctx context.Context) error {
			p.cluster.Follow(ctx, p.follower)
			return nil
		}})
	}
	return nil
}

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
		p.routes.Broker = p.cluster.Broker()
		p.routes.Log = p.log
		p.routes.Backups = p.cluster
		p.routes.Status = p.cluster.Status
	}
	if p.edge != nil && p.sockets.plainHTTP != nil {
		p.sockets.plainHTTP.ReferTo(p.edge)
	}
	// HTTP is first to start and so last to stop: /healthz holds while the others finish their work.
	all := slices.Concat(lifecycle.Parts{{Name: "http", Run: p.serveHTTP}}, p.parts, lifecycle.Parts{p.reloader(), lifecycle.Memory(p.ownMemory())})

	if p.standby == nil {
		p.announce()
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

func (p *process) announce() {
	s := p.sockets.summary()
	s.StandingBy = p.standby != nil
	s.NeedsLogin = p.sockets.tls != nil || p.seeds != nil
	s.History = p.collector != nil
	if p.options.Kind != config.Gateway || p.config.Profile != "" {
		s.Data = p.config.Data
	}
	p.options.Announce(s)
}

func (p *process) serveHTTP(ctx context.Context) error {
	if p.standby != nil {
		return p.standby.serveAsActive(ctx, p.routes.Handler())
	}
	return web.Serve(ctx, p.sockets.listener(httpKey), p.routes.Handler(), p.log)
}

// reloader catches SIGHUP from now on, and answers it once it runs.
func (p *process) reloader() lifecycle.Part {
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	return lifecycle.Part{Name: "reload", Run: func(ctx context.Context) error {
		for {
			select {
			case <-hangUps:
				record := audit.Begin("signal", "reload", p.config.Name+":"+p.config.File())
				record.End(p.reload())
				p.audit(ctx, record)
			case <-ctx.Done():
				return nil
			}
		}
	}}
}

// audit commits a record. A process that is no part of a cluster only logs it.
func (p *process) audit(ctx context.Context, r *audit.Record) {
	if p.cluster == nil {
		r.Log(p.log, slog.LevelInfo, "audit")
	} else {
		_ = admin.Commit(ctx, p.cluster.Broker(), r, p.log) // It is in the log instead.
	}
}

// reload fails in words that do not quote the file, which may hold secrets.
func (p *process) reload() error {
	next, err := p.follower.reread()
	if err != nil {
		p.log.Error("reload refused, nothing changed: " + err.Error())
		return errors.New("the config file is not valid: the process's log says why")
	}
	p.reloadUsers(next)
	if p.collector != nil {
		p.setAlerts(next)
		p.log.Info("alerts reloaded", "entries", len(next.Alerts))
	}
	switch {
	case p.options.Kind == config.Collect:
	case p.node == nil:
		p.log.Info("nothing to reload: a gateway reads neither policies nor alerts")
	case next.Policies == nil:
		p.log.Info("no policies section, so the stored policies stay; `policies: []` removes those of this file")
	default:
		p.proposePolicies(next, next.Policies)
	}
	return nil
}

func (p *process) setAlerts(c *config.Config) {
	if p.collector != nil {
		p.collector.SetAlerts(c.Alerts)
	}
}

func (p *process) proposePolicies(c *config.Config, set *policy.Set) {
	from := engine.Source{File: c.File()}
	if c.PoliciesFromProfile {
		from.Profile = c.Profile
	}
	if p.node != nil {
		p.node.ProposePolicies(from, set)
	}
}
