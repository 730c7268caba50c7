package server

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"

	"github.com/sluicemq/sluice/collector"
	"github.com/sluicemq/sluice/dashboards/charts"
	"github.com/sluicemq/sluice/dashboards/console"
	"github.com/sluicemq/sluice/engine"
	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/lifecycle"
	"github.com/sluicemq/sluice/internal/web"
)

// historyShare is the part of max-memory that `sluice up` gives to its embedded ClickHouse.
func historyShare(c *config.Config) int64 { return c.MaxMemory() / 8 * 3 }

// ownMemory is what max-memory leaves for the process itself.
func (p *process) ownMemory() int64 {
	if p.options.Kind == config.Up && p.config.ClickHouse == "" {
		return p.config.MaxMemory() - historyShare(p.config)
	}
	return p.config.MaxMemory()
}

func (p *process) addCollector(context.Context) (err error) {
	c := p.config
	settings := collector.Config{
		Brokers: c.Brokers, PollInterval: c.PollInterval, Dir: filepath.Join(c.Data, "history"), SpoolSize: c.SpoolSize,
		ClickHouse: c.ClickHouse, Library: c.ClickHouseLibrary, Retention: c.Retention, Alerts: c.Alerts, Webhook: c.AlertWebhook, Log: p.log,
		Size: c.HistorySize, Memory: c.MaxMemory(), Progress: p.options.Progress,
	}
	settings.Disk = func() collector.Disk {
		space, _ := engine.MeasureDisk(settings.Dir, c.MinFreeDisk) // A disk that cannot be measured has no room.
		return collector.Disk{Free: space.Free, Size: space.Size, Reserve: space.Reserve}
	}
	if p.node != nil {
		settings.Memory = historyShare(c)
		own, err := p.ownBroker()
		if err != nil {
			return err
		}
		settings.Brokers = []string{own}
	}
	p.collector, err = collector.New(settings)
	if err != nil {
		return err
	}
	p.routes.SQL = p.collector.SQL()
	p.routes.Trace = p.collector.Trace()
	p.parts = append(p.parts, lifecycle.Part{Name: "history", Ready: p.collector.Ready, Run: func(ctx context.Context) error {
		p.collector.Run(ctx)
		return nil
	}})
	return nil
}

// addConsole comes after the other parts, since it shows whichever there are.
func (p *process) addConsole(context.Context) (err error) {
	c := console.Console{Version: p.options.Version, Broker: p.cluster != nil}
	if p.collector == nil {
		relay := web.Relay(p.cluster, p.log)
		p.routes.SQL, p.routes.Trace = relay, relay
		c.Relay, c.HasCollector = relay, p.cluster.HasCollector
	} else {
		c.History, err = charts.Open(p.collector.Reader())
		if err != nil {
			return err
		}
		c.Readable = p.collector.Readable
		c.PollInterval = p.config.PollInterval
		p.parts = append(p.parts, lifecycle.Part{Name: "console", Run: func(ctx context.Context) error {
			<-ctx.Done()
			return c.History.Close()
		}})
	}
	p.routes.Console = c.Handler()
	p.guardHistory()
	return nil
}

// offerHistory lets every node and gateway of a collector's cluster show the history, to that cluster's users.
// So a collector that is not told its cluster does that only if it has no other brokers, no users of its own, and no
// external ClickHouse, which other collectors may share.
func (p *process) offerHistory(context.Context) error {
	if p.collector == nil || p.cluster == nil && (p.seeds != nil || p.config.ClickHouse != "") {
		return nil
	}
	ports := p.watchedPorts
	if p.cluster != nil {
		ports = p.cluster.Ports
	}
	offer, err := engine.NewOffer(engine.RemoteConfig{Secret: p.config.Secret, FormerSecret: p.config.FormerSecret, Log: p.log})
	if err != nil {
		return err
	}
	p.parts = append(p.parts,
		lifecycle.Part{Name: "relay", Run: func(ctx context.Context) error { return p.routes.ServeRelayed(ctx, offer, p.log) }},
		lifecycle.Part{Name: "offer", Run: func(ctx context.Context) error {
			offer.Run(ctx, ports)
			return nil
		}})
	return nil
}

func (p *process) watchedPorts() (ports []engine.Port) {
	for _, node := range p.collector.Nodes() {
		ports = append(ports, engine.Port{Cluster: node.Cluster, Address: node.Address})
	}
	return ports
}

// guardHistory keeps a collector that has no users of its own as closed as its brokers are. Whoever knows a login in
// their URLs may read the history, since the brokers tell that user all the same things.
func (p *process) guardHistory() {
	if p.options.Kind != config.Collect || p.config.AllowAnonymous {
		return
	}
	users := access.Users{}
	for name, password := range p.collector.Passwords() {
		users[name] = &access.User{Name: name, Hash: access.Hash(password), Monitor: true}
	}
	gate := access.NewGate()
	gate.Failed = p.reportFailedLogin
	gate.SetUsers(users)
	guard := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch private := p.collector.Public(); {
			case private == nil || access.Caller(r.Context()) != access.Anonymous:
				next.ServeHTTP(w, r)
			case len(users) > 0:
				gate.Guard(next).ServeHTTP(w, r)
			default:
				http.Error(w, fmt.Sprintf("the history is closed, because %v, and this collector has no users: put a login in its --broker URL, "+
					"give it --nodes, list users in its --config file, or pass --allow-anonymous", private), http.StatusForbidden)
			}
		})
	}
	p.routes.SQL, p.routes.Console = guard(p.routes.SQL), guard(p.routes.Console)
	p.routes.Trace = guard(p.routes.Trace)
}
