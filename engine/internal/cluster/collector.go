package cluster

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/engine/internal/wire"
	"github.com/sluicemq/sluice/internal/backoff"
)

// Nobody dials the collector, so it needs no address that others know or can reach. It keeps one spare stream open to each
// node instead. A node takes that stream when it or a gateway wants the collector, which then opens the next.
const (
	forOffers    wire.Purpose = "collector/offer"
	forCollector wire.Purpose = "collector"

	offerEvery    = time.Second // A spare stream is tested this often, and a missing one is opened again.
	offerPatience = 4 * time.Second
)

// ErrNoCollector says that no node has heard from a collector lately.
var ErrNoCollector = errors.New("no collector has reached the cluster")

// offers holds the spare streams of a node.
type offers struct {
	spare chan net.Conn
	heard atomic.Pointer[time.Time]
}

func (o *offers) recent() bool {
	heard := o.heard.Load()
	return heard != nil && time.Since(*heard) < offerPatience
}

// hail tells the collector whether its stream is now taken, and waits for the answer.
func hail(conn net.Conn, taken bool) error {
	_ = conn.SetDeadline(time.Now().Add(offerPatience)) // If this fails, so does the exchange.
	return errors.Join(wire.Ask(conn, taken, &taken), conn.SetDeadline(time.Time{}))
}

func (o *offers) hold(ctx context.Context, conn net.Conn, _ wire.Greeting) {
	ctx, release := context.WithCancel(ctx)
	defer release()
	for ctx.Err() == nil && hail(conn, false) == nil {
		o.heard.Store(new(time.Now()))
		select {
		case o.spare <- tunnel{conn, release}:
			<-ctx.Done()
		case <-time.After(offerEvery):
		case <-ctx.Done():
		}
	}
}

func (o *offers) take(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, offerPatience, errors.New("it has opened no stream to this node"))
	defer cancel()
	for {
		select {
		case conn := <-o.spare:
			if hail(conn, true) == nil {
				return conn, nil
			}
			_ = conn.Close() // Its collector has gone, and another may have come.
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// connect joins a caller's stream to one of the collector's, until either ends.
func (o *offers) connect(ctx context.Context, caller net.Conn, _ wire.Greeting) {
	collector, err := o.take(ctx)
	if err != nil {
		return
	}
	go func() {
		defer collector.Close()
		_, _ = io.Copy(collector, caller)
	}()
	_, _ = io.Copy(caller, collector) // However it ends, the caller sees the end.
}

// nearCollector returns a node that has a collector's spare stream, or nil. This process's own comes first.
func (p view) nearCollector() *peer {
	for i, seen := range p.peers {
		if seen.fault == nil && seen.Collector {
			return &p.peers[i]
		}
	}
	return nil
}

// HasCollector reports whether DialCollector is likely to work.
func (c *Client) HasCollector() bool { return c.watcher.view().nearCollector() != nil }

// DialCollector opens a connection that arrives at the collector's Offer. It needs one node, and no leader.
func (c *Client) DialCollector(ctx context.Context) (net.Conn, error) {
	switch node := c.watcher.view().nearCollector(); {
	case node == nil:
		return nil, ErrNoCollector
	case node.address == inProcess:
		return c.local.offers.take(ctx)
	default:
		return c.watcher.dial(ctx, node.address, forCollector)
	}
}

// Port is a node's cluster port. It has the cluster's id too, since another cluster may have come to have the address.
type Port struct{ Cluster, Address string }

func (p view) port(seen *peer) Port { return Port{p.Cluster, cmp.Or(seen.address, seen.Address)} }

// Ports lists those of the members that are up.
func (c *Client) Ports() (ports []Port) {
	p := c.watcher.view()
	for _, m := range p.Members {
		if seen := p.up(m.ID); seen != nil {
			ports = append(ports, p.port(seen))
		}
	}
	return ports
}

// Offer is the collector's side: the listener at which the connections of DialCollector arrive.
type Offer struct {
	*tunnels
	secret *wire.Secret
	log    *slog.Logger

	busy   sync.Map // It has the Ports to which a stream is open, or being opened.
	faults sync.Map // It has the latest that was logged of each Port.
}

// NewOffer returns an Offer. Run must follow.
func NewOffer(secret *wire.Secret, log *slog.Logger) *Offer {
	return &Offer{tunnels: newTunnels(), secret: secret, log: log}
}

// Run keeps a spare stream open to each port of a list that may change, until ctx ends.
func (o *Offer) Run(ctx context.Context, ports func() []Port) {
	var streams sync.WaitGroup
	defer streams.Wait()
	for ; ctx.Err() == nil; backoff.Sleep(ctx, offerEvery, nil) {
		for _, port := range ports() {
			if _, busy := o.busy.LoadOrStore(port, true); !busy && port.Address != "" {
				streams.Go(func() {
					defer o.busy.Delete(port)
					o.supply(ctx, port)
				})
			}
		}
	}
}

// supply opens one stream after another to a node, until one fails.
func (o *Offer) supply(ctx context.Context, port Port) {
	for {
		conn, err := wire.Dial(ctx, o.secret, port.Address, wire.Greeting{Purpose: forOffers, Cluster: port.Cluster})
		if err != nil {
			o.report(ctx, port, plainly(err))
			return
		}
		if !o.handOver(ctx, conn) {
			_ = conn.Close()
			return
		}
	}
}

// handOver answers the node until it takes the stream, and then passes the stream to Accept.
func (o *Offer) handOver(ctx context.Context, conn net.Conn) bool {
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	for taken := false; !taken; {
		_ = conn.SetDeadline(time.Now().Add(offerPatience)) // If this fails, so does the exchange.
		if wire.Receive(conn, &taken) != nil || wire.Send(conn, taken) != nil {
			return false
		}
	}
	_ = conn.SetDeadline(time.Time{})
	select {
	case o.arrivals <- struct{ net.Conn }{conn}: // An HTTP server would take a tls.Conn for a client's HTTPS.
		return true
	case <-ctx.Done():
		return false
	}
}

// report logs why a node cannot be reached, once. That a node is down is no news of the collector's.
func (o *Offer) report(ctx context.Context, port Port, err error) {
	if ctx.Err() != nil || errors.Is(err, syscall.ECONNREFUSED) {
		return
	}
	if before, _ := o.faults.Swap(port, err.Error()); before != err.Error() {
		o.log.Warn("cannot offer the history to a node's console", "address", port.Address, "reason", err)
	}
}
