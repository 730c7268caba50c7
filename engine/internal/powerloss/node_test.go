package powerloss_test

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/shard"
	"github.com/sluicemq/sluice/engine/internal/transport"
	"github.com/sluicemq/sluice/engine/internal/vfs/crashfs"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// Segments are so small, and ticks so quick, that every kind of upkeep happens many times a second.
const (
	segmentSize = 8 << 10
	hurry       = 10
	patience    = time.Minute
)

var silent = slog.New(slog.DiscardHandler)

// hurriedClock ticks so many times too fast.
type hurriedClock time.Duration

func (hurriedClock) Now() time.Time { return time.Now() }
func (c hurriedClock) After(d time.Duration) <-chan time.Time {
	return time.After(d / time.Duration(c))
}

// node is a replica's directory, and whatever runs on it now.
type node struct {
	t      *testing.T
	config replica.Config
	disk   *crashfs.FS

	*shard.Shard
	cancel  context.CancelFunc
	life    context.Context
	failure error // It is set once life has ended.
}

func newNode(t *testing.T, id uint64) *node {
	n := &node{t: t, disk: crashfs.New(rand.Uint64())}
	n.config = replica.Config{Dir: t.TempDir(), ID: id, FS: n.disk, Clock: hurriedClock(hurry), SegmentSize: segmentSize, Log: silent}
	if id == 1 {
		n.config.Founders = []replica.Member{n.member()}
	}
	t.Cleanup(func() { _ = n.stop() })
	return n
}

func (n *node) member() replica.Member {
	return replica.Member{ID: n.config.ID, Name: "n", Address: string(rune('0' + n.config.ID))}
}

// connect lets nodes, numbered from 1, replicate over pipes.
func connect(nodes ...*node) {
	for _, n := range nodes {
		n.config.Transport = transport.New(func(_ context.Context, address string) (net.Conn, error) {
			near, far := net.Pipe()
			go func() {
				defer far.Close()
				_ = nodes[address[0]-'1'].config.Transport.Serve(far) // The near end reports it.
			}()
			return near, nil
		})
	}
}

func (n *node) start() error {
	s, err := shard.Open(shard.Config{Replica: n.config, Node: "n", Log: silent})
	if err != nil {
		return err
	}
	running, cancel := context.WithCancel(context.Background())
	life, end := context.WithCancel(context.Background())
	n.Shard, n.cancel, n.life = s, cancel, life
	go func() {
		defer end()
		n.failure = s.Run(running)
	}()
	return nil
}

func (n *node) stop() error {
	if n.cancel == nil {
		return nil
	}
	n.cancel()
	<-n.life.Done()
	n.cancel = nil
	return n.failure
}

// seated makes each new gateway end the session of the last, as a node's own edge does.
type seated struct{ *shard.Shard }

func (s seated) Attach(ctx context.Context, hello link.Hello, sink link.Sink) (link.Attachment, error) {
	hello.Seat = "the only one"
	return s.Shard.Attach(ctx, hello, sink)
}

// serve runs work on a connection that is cut when the node ends. It does nothing if the node ends first.
func (n *node) serve(work func(*client) error) error {
	n.t.Helper()
	n.await("a leader", func() bool { return n.Status().Leading || n.life.Err() != nil })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(n.t, err)
	g := gateway.Start(gateway.Config{Leader: seated{n.Shard}, Name: "gateway", STOMP: listener, Log: silent})
	defer func() {
		atOnce, cancel := context.WithCancel(context.Background())
		cancel()
		_ = g.Stop(atOnce)
	}()
	n.await("the gateway", func() bool { return g.Ready() == nil || n.life.Err() != nil })
	if n.life.Err() != nil {
		return errEnded
	}
	conn, err := net.Dial("tcp", listener.Addr().String())
	must(n.t, err)
	defer conn.Close()
	defer context.AfterFunc(n.life, func() { conn.Close() })()
	c, err := stomptest.LogIn(conn)
	if err != nil {
		return err
	}
	return work(c)
}

type client = stomptest.Client

var errEnded = errors.New("the node has ended")

func (n *node) await(what string, holds func() bool) {
	n.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			n.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (n *node) files(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(n.config.Dir, "generation-*", pattern))
	must(n.t, err)
	return paths
}
