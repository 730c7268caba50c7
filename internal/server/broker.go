package server

import (
	"context"
	"net"
	"time"

	"github.com/sluicemq/sluice/engine"
	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/gateway/passthrough"
	"github.com/sluicemq/sluice/gateway/proxied"
	"github.com/sluicemq/sluice/internal/backoff"
	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/lifecycle"
	"github.com/sluicemq/sluice/internal/web"
)

// edgeStopTimeout is how long the edge may take to tell its clients and hand over what they sent.
const edgeStopTimeout = 10 * time.Second

const certificateLookEvery = 5 * time.Second

func (p *process) addNode(ctx context.Context) (err error) {
	c, listener := p.config, p.sockets.listener(clusterKey)
	advertise := c.Advertise
	if advertise == "" && c.Cluster != nil {
		advertise = asNamed(c.Cluster.Host, listener)
	}
	clients := map[string]string{}
	for protocol, listener := range p.sockets.clients() {
		clients[protocol] = listener.Addr().String()
	}
	p.node, err = engine.Open(engine.Config{
		Dir: c.Data, Name: c.Name, ClusterName: c.ClusterName, Log: p.log, Cluster: listener, Advertise: advertise, Clients: clients,
		Peers: c.Peers, Join: c.Join, Remote: c.Remote, Secret: c.Secret, FormerSecret: c.FormerSecret, Replicas: c.Replicas, Shards: c.Shards, DiskLimit: c.DiskLimit,
		ReplaceAfter: c.ReplaceAfter, ReconnectTimeout: c.ReconnectTimeout,
		Limits:      engine.Limits{MaxDestinations: c.MaxDestinations, MaxTransactionBytes: c.MaxTransactionSize, MinFreeDisk: c.MinFreeDisk, MaxMemory: p.ownMemory()},
		SharedStore: p.lock != nil, Lock: p.lock, Interrupt: ctx.Done(),
	})
	if err != nil {
		return err
	}
	p.leader = p.node
	p.cluster = &p.node.Client
	p.routes.Cluster = admin.Handler(p.node)
	p.parts = append(p.parts, lifecycle.Part{Name: "node", Run: p.node.Run, Ready: p.node.Ready})
	p.proposeSections()
	return nil
}

// asNamed is a listener's address under the host name that it was given, which may outlast its IP address.
// It is empty if the listener was given an IP address.
func asNamed(host string, listener net.Listener) string {
	if net.ParseIP(host) != nil {
		return ""
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return net.JoinHostPort(host, port)
}

// proposeSections brings the users and policies that a node starts with to its cluster. It comes before the edge,
// which waits for them only if they have been proposed. A standby reads them again, for it may have started long ago.
func (p *process) proposeSections() {
	c, seeds := p.config, p.seeds
	if p.standby != nil {
		var err error
		c, err = p.follower.reread()
		if err == nil {
			seeds, err = c.Seeds()
		}
		if err != nil {
			p.log.Error("the users and policies stay as they were: " + err.Error())
			return
		}
	}
	p.seedUsers(seeds)
	if p.follower.mayPropose(c) {
		p.proposePolicies(c, c.Policies)
	}
}

// untilRemoved ends when ctx does, or when the process's node is removed from its cluster.
func (p *process) untilRemoved(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if p.node != nil {
		go func() {
			select {
			case <-p.node.Removed():
				p.log.Info("this node has been removed from the cluster")
				cancel()
			case <-ctx.Done():
			}
		}()
	}
	return ctx, cancel
}

func (p *process) addRemoteNodes(context.Context) (err error) {
	p.cluster, err = engine.Remote(engine.RemoteConfig{Nodes: p.config.Nodes, Secret: p.config.Secret, FormerSecret: p.config.FormerSecret, Log: p.log})
	if err != nil {
		return err
	}
	p.leader = p.cluster
	p.routes.Cluster = admin.Handler(p.cluster)
	p.parts = append(p.parts, lifecycle.Part{Name: "cluster", Run: p.cluster.Run})
	return nil
}

func (p *process) addEdge(context.Context) error {
	c := p.config
	p.edge = gateway.Start(gateway.Config{
		Leader: p.leader, Name: c.Name, Ports: p.sockets.numbers(), Origins: c.WebSocketOrigins, Log: p.log,
		Failover: p.cluster.Failover, Dialect: c.Dialect, Gate: p.gate, Limits: edgeLimits(c, p.ownMemory()),
		Delete: func(ctx context.Context, address message.Address) (int64, error) {
			outcome, err := p.cluster.Broker().Delete(ctx, address)
			return outcome.Count + outcome.Jobs, err
		},
	})
	for protocol, listener := range p.sockets.clients() {
		p.edge.Listen(protocol, listener)
	}
	p.routes.WebSocket = p.edge.WebSocket()
	if p.node != nil {
		p.takeTunnels()
	}
	p.parts = append(p.parts, lifecycle.Part{Name: "clients", Ready: p.edge.Ready, Run: p.runEdge})
	return nil
}

// addCertificateWatch keeps the cluster told of when the certificate in use ends.
func (p *process) addCertificateWatch(context.Context) error {
	if p.cluster == nil || p.sockets.tls == nil {
		return nil
	}
	p.parts = append(p.parts, lifecycle.Part{Name: "certificate", Run: func(ctx context.Context) error {
		for more := true; more; more = backoff.Sleep(ctx, certificateLookEvery, nil) {
			p.cluster.SetCertificate(p.config.Name, p.sockets.tls.Expiry())
		}
		return nil
	}})
	return nil
}

func edgeLimits(c *config.Config, memory int64) gateway.Limits {
	return gateway.Limits{
		MaxMemory: memory, MaxMessageSize: c.MaxMessageSize, MaxTopicBytes: c.MaxTopicBytes, MaxConnections: c.MaxConnections, MaxLinks: c.MaxLinks,
		MaxHeaders: c.MaxHeaders, MaxHeaderSize: int(c.MaxHeaderSize), MaxNesting: c.MaxAMQPNesting, MaxSelectorDepth: c.MaxSelectorDepth,
		LoginTimeout: c.LoginTimeout, IdleTimeout: c.AMQPIdleTimeout, HeartbeatGrace: c.HeartbeatGrace, LeaderTimeout: c.LeaderTimeout,
	}
}

func (p *process) runEdge(ctx context.Context) error {
	<-ctx.Done()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), edgeStopTimeout)
	defer cancel()
	return p.edge.Stop(grace)
}

// takeTunnels has a node's edge serve the clients that passthrough gateways forward. It takes every protocol in
// this way, even one for which the node has no listener of its own.
func (p *process) takeTunnels() {
	tunnels := func(service string) net.Listener { return proxied.Trusted(p.node.Tunnels(service)) }
	for _, protocol := range gateway.Protocols {
		p.edge.Listen(protocol.Name, tunnels(protocol.Name))
	}
	webSockets := tunnels(gateway.WebSocket)
	p.parts = append(p.parts, lifecycle.Part{Name: "tunnels", Run: func(ctx context.Context) error {
		return web.Serve(ctx, webSockets, p.edge.WebSocket(), p.log)
	}})
}

func (p *process) addEdgeOrPassthrough(ctx context.Context) error {
	if !p.config.Passthrough {
		return p.addEdge(ctx)
	}
	front := passthrough.New(passthrough.Config{
		Cluster: tunnelledCluster{p.cluster}, Listeners: p.sockets.clients(), LeastConnections: p.config.LeastConnections,
		Admits: p.knowsUsers, Log: p.log,
	})
	p.routes.WebSocket = front.WebSocket()
	p.parts = append(p.parts, lifecycle.Part{Name: "clients", Run: front.Run, Ready: front.Ready})
	return nil
}

// tunnelledCluster is a cluster as package passthrough sees it.
type tunnelledCluster struct{ *engine.Client }

func (c tunnelledCluster) Members() (members []passthrough.Member, problem string) {
	status := c.Status()
	for _, m := range status.Members {
		if m.Role != admin.Remote {
			members = append(members, passthrough.Member{ID: m.ID, Up: m.Up, Ready: m.Ready, Draining: m.Draining})
		}
	}
	return members, status.Problem
}
