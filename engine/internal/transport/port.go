package transport

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/sluicemq/sluice/internal/backoff"
)

// snapshotSlot is the key in Port.callers that all snapshots share. No replica has this ID.
const snapshotSlot = 0

// Port is one replica's end of the transport. Any goroutine may use it.
type Port struct {
	transport *Transport
	shard, id uint64
	handler   Handler
	log       *slog.Logger
	ctx       context.Context
	cancel    context.CancelFunc
	running   sync.WaitGroup

	mu      sync.Mutex
	members map[uint64]string
	callers map[uint64]*caller
	peers   map[uint64]*peer // There is one for each other member and each caller.
}

// caller is an incoming connection. Its address lets a replica answer a leader that it does not know yet.
type caller struct {
	address string
	hangUp  context.CancelFunc
}

// SetMembers gives the address of each member, this one among them. The port keeps the map.
func (p *Port) SetMembers(addresses map[uint64]string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, peer := range p.peers {
		if old, ok := p.members[id]; ok && old != addresses[id] {
			peer.stop()
			delete(p.peers, id)
		}
	}
	p.members = addresses
	p.reconcile()
}

// reconcile starts and stops peers to match the members and callers.
func (p *Port) reconcile() {
	for id, peer := range p.peers {
		if _, member := p.members[id]; !member && p.callers[id] == nil {
			peer.stop()
			delete(p.peers, id)
		}
	}
	start := func(id uint64) {
		if id != p.id && id != snapshotSlot && p.peers[id] == nil && p.ctx.Err() == nil {
			p.peers[id] = p.startPeer(id)
		}
	}
	for id := range p.members {
		start(id)
	}
	for id := range p.callers {
		start(id)
	}
}

func (p *Port) peer(id uint64) *peer {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.peers[id]
}

// Send queues a message, which must not change afterwards. It reports false if the message was dropped.
func (p *Port) Send(m *raftpb.Message) bool {
	peer := p.peer(m.GetTo())
	return peer != nil && peer.enqueue(m)
}

// Connected reports whether there is a working connection to a peer.
func (p *Port) Connected(id uint64) bool {
	peer := p.peer(id)
	return peer != nil && peer.isConnected()
}

// Stream lets talk converse with a peer's Handler.Receive, and succeeds if both do.
func (p *Port) Stream(ctx context.Context, to uint64, talk func(io.ReadWriter) error) error {
	conn, err := p.connect(ctx, kindSnapshot, to, 0)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	stream := patientConn{conn, stall}
	if err := talk(stream); err != nil {
		return err
	}
	return readAnswer(stream)
}

// connect dials a peer and greets it. Odd attempts prefer the address that the peer itself has announced, as
// our view of the membership may be the older one.
func (p *Port) connect(ctx context.Context, kind byte, to uint64, attempt int) (net.Conn, error) {
	p.mu.Lock()
	h := hello{kind: kind, shard: p.shard, from: p.id, to: to, address: p.members[p.id]}
	address := p.members[to]
	if c := p.callers[to]; c != nil && c.address != "" && (address == "" || attempt%2 == 1) {
		address = c.address
	}
	p.mu.Unlock()
	if address == "" {
		return nil, fmt.Errorf("member %d has no address", to)
	}
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	conn, err := p.transport.dial(ctx, address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_, err = conn.Write(h.encode())
	if err == nil {
		err = readAnswer(conn)
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("%s: %w", address, err)
	}
	return conn, nil
}

func (p *Port) serve(conn net.Conn, h hello) error {
	ctx, hangUp := context.WithCancel(p.ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	slot := h.from
	if h.kind == kindSnapshot {
		slot = snapshotSlot
	}
	defer p.admit(slot, &caller{h.address, hangUp})()
	stream := patientConn{conn, stall}
	if _, err := stream.Write([]byte{answerYes}); err != nil {
		return err
	}
	if h.kind == kindSnapshot {
		if err := p.handler.Receive(ctx, h.from, stream); err != nil {
			return fmt.Errorf("snapshot from member %d: %w", h.from, err)
		}
		_, err := stream.Write([]byte{answerYes})
		return err
	}
	p.running.Go(func() {
		defer hangUp()
		for backoff.Sleep(ctx, pulse, nil) {
			if _, err := stream.Write([]byte{answerYes}); err != nil {
				return
			}
		}
	})
	_ = conn.SetReadDeadline(time.Time{}) // Followers have nothing to say to each other for long.
	return p.deliver(ctx, bufio.NewReaderSize(conn, bufferSize), h)
}

func (p *Port) deliver(ctx context.Context, r *bufio.Reader, h hello) error {
	for {
		m, err := readMessage(r)
		if errors.Is(err, errMalformed) {
			return fmt.Errorf("replication from member %d: %w", h.from, err)
		} else if err != nil {
			return nil //nolint:nilerr // The peer has gone, which the sending side reports.
		}
		m.From, m.To = &h.from, &h.to
		p.handler.Deliver(ctx, m)
	}
}

// admit puts a caller in its slot, in place of an older one, until leave is called.
func (p *Port) admit(slot uint64, c *caller) (leave func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if old := p.callers[slot]; old != nil {
		old.hangUp()
	}
	p.callers[slot] = c
	p.reconcile()
	if peer := p.peers[slot]; peer != nil {
		signal(peer.wake) // The peer is back, so it is dialled at once.
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.callers[slot] == c {
			delete(p.callers, slot)
			p.reconcile()
		}
	}
}

// Close ends the port's connections and waits until the handler is no longer in use.
func (p *Port) Close() {
	p.transport.mu.Lock()
	delete(p.transport.ports, p.shard)
	p.transport.mu.Unlock()
	p.cancel()
	p.running.Wait()
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
