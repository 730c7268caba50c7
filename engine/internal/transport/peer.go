package transport

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/sluicemq/sluice/internal/backoff"
)

const (
	// maxQueued bounds the bytes that wait for one peer, but for one last message of any size.
	maxQueued    = 32 << 20
	messageBytes = 256 // A message is taken to weigh so much without its entries.

	firstRedial = 4 * time.Millisecond
	lastRedial  = 512 * time.Millisecond
	// After quickDials failures the pause has grown to lastRedial, and the peer is reported as out of reach.
	quickDials = 7
)

// peer keeps a connection to one other replica, and writes the messages that are queued for it.
type peer struct {
	port *Port
	id   uint64
	stop context.CancelFunc
	wake chan struct{}

	mu        sync.Mutex
	connected bool
	queue     []*raftpb.Message
	queued    int
}

func (p *Port) startPeer(id uint64) *peer {
	ctx, stop := context.WithCancel(p.ctx)
	peer := &peer{port: p, id: id, stop: stop, wake: make(chan struct{}, 1)}
	p.running.Go(func() { peer.run(ctx) })
	return peer
}

func (p *peer) enqueue(m *raftpb.Message) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.connected || p.queued > maxQueued {
		return false
	}
	p.queue = append(p.queue, m)
	p.queued += messageBytes
	for _, e := range m.Entries {
		p.queued += len(e.Data)
	}
	signal(p.wake)
	return true
}

func (p *peer) isConnected() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.connected
}

func (p *peer) setConnected(connected bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.connected = connected
	p.queue = nil
	p.queued = 0
}

func (p *peer) run(ctx context.Context) {
	log := p.port.log.With("member", p.id)
	wasConnected, complained := false, false
	retry := backoff.Backoff{First: firstRedial, Max: lastRedial}
	for failures := 0; ; failures++ {
		conn, err := p.port.connect(ctx, kindMessages, p.id, failures)
		refused := errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, errAbsent)
		switch {
		case err == nil:
			if complained {
				log.Info("member can be reached again")
			}
			cause := p.pump(ctx, conn)
			log.Debug("connection to member ended", "cause", cause)
			wasConnected = true
			complained = false
			failures = 0
			retry.Reset()
		case ctx.Err() != nil:
			return
		case refused && wasConnected && failures < quickDials:
			// The handler is told more than once, since the peer's last messages may still be on their way to it.
			p.port.handler.Gone(ctx, p.id)
		case failures >= quickDials && !complained:
			log.Warn("member cannot be reached", "cause", err)
			complained = true
		}
		if !backoff.Sleep(ctx, retry.Next(), p.wake) {
			return
		}
	}
}

// pump writes messages until the connection fails or the peer stops answering.
func (p *peer) pump(ctx context.Context, conn net.Conn) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	p.port.running.Go(func() {
		_, err := io.Copy(io.Discard, patientConn{conn, silence})
		fail(err)
	})
	p.setConnected(true)
	defer p.setConnected(false)

	w := messageWriter{Writer: bufio.NewWriterSize(conn, bufferSize)}
	var batch []*raftpb.Message
	for {
		select {
		case <-p.wake:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		p.mu.Lock()
		batch, p.queue = p.queue, batch[:0]
		p.queued = 0
		p.mu.Unlock()
		for _, m := range batch {
			w.write(m)
		}
		clear(batch)
		if err := w.Flush(); err != nil {
			return err
		}
	}
}
