package main

import (
	"context"
	"net"

	"github.com/sluicemq/sluice/engine"
	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/gateway/passthrough"
	"github.com/sluicemq/sluice/gateway/proxied"
	"github.com/sluicemq/sluice/internal/lifecycle"
	"github.com/sluicemq/sluice/internal/web"
)

func (p *process) addNode() (err error) {
	c := p.config
	if c.Advertise == "" && c.Cluster != nil {
		c.Advertise = asNamed(c.Cluster.Host, p.sockets.cluster)
	}
	p.node, err = engine.Open(engine.Config{
		Dir: c.Data, Name: c.Name, Log: p.log,
		Cluster: p.sockets.cluster, Advertise: c.Advertise, AMQP: p.sockets.amqp.Addr().String(),
		Peers: c.Peers, Join: c.Join, Secret: c.Secret, Replicas: c.Replicas, Shards: c.Shards, DiskLimit: c.DiskLimit,
		ReplaceAfter:     c.ReplaceAfter,
		ReconnectTimeout: c.ReconnectTimeout, Limits: nodeLimits(c), SharedStore: p.lock != nil, Lock: p.lock,
		Interrupt: p.command.Context().Done(),
	})
	if err != nil {
		return err
	}
	p.leader, p.cluster, p.routes.Cluster = p.node, &p.node.Client, admin.Handler(p.node)
	p.parts = append(p.parts, lifecycle.Part{Name: "node", Run: p.node.Run, Ready: p.node.Ready})
	return nil
}

// asNamed is a listener's address under the host name that it was given, which may outlast its IP address.
// It is empty if it was given none.
func asNamed(host string, listener net.Listener) string {
	if net.ParseIP(host) != nil {
		return ""
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return net.JoinHostPort(host, port)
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

func (p *process) addRemoteNodes() (err error) {
	p.cluster, err = engine.Remote(engine.RemoteConfig{Nodes: p.config.Nodes, Secret: p.config.Secret, Log: p.log})
	if err != nil {
		return err
	}
	p.leader, p.routes.Cluster = p.cluster, admin.Handler(p.cluster)
	p.parts = append(p.parts, lifecycle.Part{Name: "cluster", Run: p.cluster.Run})
	return nil
}

// addFront is addEdge, unless the gateway only passes connections through.
func (p *process) addFront() error {
	if !p.config.Passthrough {
		return p.addEdge()
	}
	front := passthrough.New(passthrough.Config{
		Cluster: p.cluster, STOMP: p.sockets.stomp, AMQP: p.sockets.amqp, LeastConnections: p.config.LeastConnections, Log: p.log,
		Admits: p.knowsUsers,
	})
	p.routes.WebSocket = front.WebSocket()
	p.parts = append(p.parts, lifecycle.Part{Name: "clients", Run: front.Run, Ready: front.Ready})
	return nil
}

// takeTunnels has a node's edge serve the clients that passthrough gateways forward.
func (p *process) takeTunnels(edge *gateway.Gateway) {
	if p.node == nil {
		return
	}
	tunnels := func(service string) net.Listener { return proxied.Trusted(p.node.Tunnels(service)) }
	edge.Listen(tunnels(gateway.STOMP), tunnels(gateway.AMQP))
	webSockets := tunnels(gateway.WebSocket)
	p.parts = append(p.parts, lifecycle.Part{Name: "tunnels", Run: func(ctx context.Context) error {
		return web.Serve(ctx, webSockets, edge.WebSocket(), p.log)
	}})
}
