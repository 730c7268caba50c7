// Package transport carries Raft messages and snapshots between the replicas of any number of shards.
//
// It neither listens nor dials by itself, and trusts the connections that it is given. Each replica keeps one
// outgoing connection to each peer, so messages to a peer arrive in order or not at all, and sending never
// blocks. A snapshot has a connection of its own.
package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"go.etcd.io/raft/v3/raftpb"
)

const (
	// The receiver of messages sends a byte back at each pulse. A sender that misses them for silence dials
	// again, long before TCP would give up.
	pulse   = 500 * time.Millisecond
	silence = 3 * time.Second
	// stall ends a snapshot that has stopped moving. It allows for the receiver's syncs.
	stall = 30 * time.Second
)

// errAbsent is the answer of a process that does not run the replica asked for.
var errAbsent = errors.New("the node at that address does not run this replica")

// Dial connects to a member's address. The other end gives its connection to Serve.
type Dial func(ctx context.Context, address string) (net.Conn, error)

// Handler is the replica behind a port. Calls come from many goroutines, and must return once ctx ends.
type Handler interface {
	// Deliver takes a message, and may keep it.
	Deliver(ctx context.Context, m *raftpb.Message)
	// Gone says that a peer's connection has ended and a new one was refused: it has surely stopped.
	Gone(ctx context.Context, peer uint64)
	// Receive is the other end of a peer's Port.Stream. A newer stream breaks off an older one.
	Receive(ctx context.Context, peer uint64, stream io.ReadWriter) error
}

// Transport joins the replicas of one process to their peers.
type Transport struct {
	dial  Dial
	mu    sync.Mutex
	ports map[uint64]*Port // They are keyed by shard.
}

// New returns a transport that reaches its peers by dial.
func New(dial Dial) *Transport { return &Transport{dial: dial, ports: map[uint64]*Port{}} }

// Attach opens the port of this process's replica of a shard.
func (t *Transport) Attach(shard, id uint64, handler Handler, log *slog.Logger) (*Port, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ports[shard] != nil {
		return nil, fmt.Errorf("shard %d already has a replica in this process", shard)
	}
	p := &Port{
		transport: t, shard: shard, id: id, handler: handler, log: log,
		peers: map[uint64]*peer{}, callers: map[uint64]*caller{},
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	t.ports[shard] = p
	return p, nil
}

// Serve handles a connection that a peer's transport has dialled, until the peer or the replica goes, and
// closes it. An error means that the connection made no sense or its snapshot failed.
func (t *Transport) Serve(conn net.Conn) error {
	defer conn.Close()
	stream := patientConn{conn, silence}
	h, err := readHello(stream)
	if err != nil {
		return fmt.Errorf("replication from %s: %w", conn.RemoteAddr(), err)
	}
	t.mu.Lock()
	p := t.ports[h.shard]
	if p == nil || p.id != h.to {
		t.mu.Unlock()
		_, _ = stream.Write([]byte{answerAbsent})
		return nil
	}
	p.running.Add(1)
	t.mu.Unlock()
	defer p.running.Done()
	return p.serve(conn, h)
}

// patientConn fails a read or write that makes no progress for limit.
type patientConn struct {
	net.Conn
	limit time.Duration
}

func (c patientConn) Read(b []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(c.limit)) // If this fails, so does the read.
	return c.Conn.Read(b)
}

func (c patientConn) Write(b []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(c.limit))
	return c.Conn.Write(b)
}
