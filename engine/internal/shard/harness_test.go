package shard_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/shard"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/link/tcplink"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/stomptest"
)

const (
	quiet    = 200 * time.Millisecond
	patience = 30 * time.Second
)

// cluster is a home shard and three others in one process. They and the gateways meet over links that a
// test can cut.
type cluster struct {
	t         *testing.T
	dir       string
	log       *slog.Logger
	clock     stoppableClock
	exhausted [4]atomic.Bool // That shard's disk is full.
	*front

	mu     sync.Mutex
	shards [4]*shard.Shard
	stops  [4]func()
	wires  []net.Conn
}

// front is a gateway.
type front struct {
	cluster     *cluster
	stomp, amqp string
	// dead, once set, keeps it from every shard, as if it had died.
	dead bool
	// dieAt, if set, sees each of its commands first, and says whether it dies before or after sending it.
	dieAt func(to link.ShardID, c *link.Command) (before, after bool)
	// withhold, if set, says which of its commands are lost on the way.
	withhold func(to link.ShardID, c *link.Command) bool
	wires    []net.Conn
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// startCluster takes policies as a pattern, a setting and its value, any number of times.
func startCluster(t *testing.T, policies ...string) *cluster {
	t.Helper()
	c := startHome(t)
	var set policy.Set
	for triple := range slices.Chunk(policies, 3) {
		p := must(policy.New(message.Address(triple[0])))
		if err := p.Set(triple[1], triple[2]); err != nil {
			t.Fatal(err)
		}
		set = must(set.With(p))
	}
	c.eventually("policies", func() bool { return c.shard(0).SetPolicies(t.Context(), set) == nil })
	c.grow()
	c.front = c.startGateway(gateway.Limits{})
	return c
}

func startHome(t *testing.T) *cluster {
	t.Helper()
	t.Parallel()
	c := newCluster(t)
	c.start(link.Home)
	return c
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{t: t, dir: t.TempDir(), log: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))}
	t.Cleanup(func() {
		for id := range c.stops {
			c.stop(link.ShardID(id))
		}
	})
	return c
}

// grow starts the other shards, and waits until home can reach them.
func (c *cluster) grow() {
	for id := range link.ShardID(3) {
		c.start(id + 1)
	}
	c.eventually("shards", func() bool {
		return c.shard(0).SetShards(c.t.Context(), []dispatch.ShardLoad{{ID: 1}, {ID: 2}, {ID: 3}}) == nil
	})
	client := stomptest.Dial(c.t, c.startGateway(gateway.Limits{}).stomp)
	c.eventually("couriers", func() bool { return figure(client, "/queue/ActiveMQ.Statistics.Broker", "silentShardCount") == 0 })
	client.Disconnect()
}

func (c *cluster) start(id link.ShardID) {
	limits := dispatch.Limits{DiskExhausted: c.exhausted[id].Load, DiskFull: func() string {
		return map[bool]string{true: "the disk is full"}[c.exhausted[id].Load()]
	}}
	s := must(shard.Open(shard.Config{Node: "n", Log: c.log, Limits: limits, Others: c, Replica: replica.Config{
		Dir: filepath.Join(c.dir, fmt.Sprint(id)), ID: 1, Shard: uint64(id), Log: c.log, SegmentSize: 1 << 20, Clock: &c.clock,
		Founders: []replica.Member{{ID: 1, Name: "n"}}}}))
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- s.Run(ctx) }()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shards[id], c.stops[id] = s, sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			c.t.Errorf("shard %d: %v", id, err)
		}
	})
}

func (c *cluster) stop(id link.ShardID) {
	c.mu.Lock()
	stop := c.stops[id]
	c.mu.Unlock()
	if stop != nil {
		stop()
	}
}

func (c *cluster) shard(id link.ShardID) *shard.Shard {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.shards[id]
}

func (c *cluster) startGateway(limits gateway.Limits) *front {
	stomp, amqp := must(net.Listen("tcp", "127.0.0.1:0")), must(net.Listen("tcp", "127.0.0.1:0"))
	f := &front{cluster: c, stomp: stomp.Addr().String(), amqp: amqp.Addr().String()}
	g := gateway.Start(gateway.Config{Leader: f, Name: "gateway", STOMP: stomp, AMQP: amqp, Limits: limits, Log: c.log})
	c.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
		defer cancel()
		_ = g.Stop(ctx) // some tests leave it cut off
	})
	c.eventually("the gateway is ready", func() bool { return g.Ready() == nil })
	return f
}

// Attach is how shards reach each other.
func (c *cluster) Attach(ctx context.Context, hello link.Hello, sink link.Sink) (link.Attachment, error) {
	return c.wire(ctx, hello, sink, &front{})
}

func (c *cluster) wire(ctx context.Context, hello link.Hello, sink link.Sink, from *front) (link.Attachment, error) {
	near, far := net.Pipe()
	c.mu.Lock()
	s, dead := c.shards[hello.Shard], from.dead
	c.wires, from.wires = append(c.wires, near), append(from.wires, near)
	c.mu.Unlock()
	if s == nil || dead {
		return nil, errors.New("out of reach")
	}
	go func() { _ = tcplink.Serve(context.WithoutCancel(ctx), far, s) }() // The near end reports what matters.
	return tcplink.Attach(ctx, near, hello, sink)
}

func (f *front) Attach(ctx context.Context, hello link.Hello, sink link.Sink) (link.Attachment, error) {
	a, err := f.cluster.wire(ctx, hello, sink, f)
	return &mortal{Attachment: a, front: f, shard: hello.Shard}, err
}

// mortal lets a gateway die at a chosen command.
type mortal struct {
	link.Attachment
	front *front
	shard link.ShardID
}

func (m *mortal) Submit(commands []link.Command) {
	f := m.front
	f.cluster.mu.Lock()
	defer f.cluster.mu.Unlock()
	for i := 0; i < len(commands) && !f.dead; i++ {
		var before, after bool
		if f.dieAt != nil {
			before, after = f.dieAt(m.shard, &commands[i])
		}
		if !before && (f.withhold == nil || !f.withhold(m.shard, &commands[i])) {
			m.Attachment.Submit(commands[i : i+1])
		}
		f.dead = before || after
		if f.dead {
			wires := f.wires
			time.AfterFunc(50*time.Millisecond, func() { cut(wires) }) // once its last words are out
		}
	}
}

func cut(wires []net.Conn) {
	for _, wire := range wires {
		_ = wire.Close()
	}
}

// storm cuts links and restarts shards at random until the test ends or calls calm.
func (c *cluster) storm() (calm func()) {
	ctx, cancel := context.WithCancel(c.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			time.Sleep(rand.N(150 * time.Millisecond))
			if id := link.ShardID(rand.N(12)); id < 4 {
				c.stop(id)
				c.start(id)
				continue
			}
			c.mu.Lock()
			wires := c.wires
			c.wires = nil
			c.mu.Unlock()
			cut(wires)
		}
	})
	calm = func() {
		cancel()
		running.Wait()
	}
	c.t.Cleanup(calm)
	return calm
}

func (c *cluster) eventually(what string, holds func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("gave up waiting: %s", what)
		}
	}
}

func (f *front) dial() *stomptest.Client { return stomptest.Dial(f.cluster.t, f.stomp) }

func (f *front) consumer(destination string, headers ...string) *stomptest.Client {
	client := f.dial()
	client.Subscribe(destination, headers...)
	return client
}

// where is the shard that has a queue or a topic, or Nowhere while it moves.
func (c *cluster) where(name string) link.ShardID {
	found := link.Nowhere
	for id := range link.ShardID(4) {
		if c.shard(id) == nil {
			continue
		}
		queues, _ := c.shard(id).Queues(c.t.Context())
		for _, q := range queues {
			if q.Address.Name() == name && (q.Leaving || q.Arriving) {
				return link.Nowhere
			} else if q.Address.Name() == name {
				found = id
			}
		}
	}
	return found
}

// spread makes three queues, and checks that each has a shard of its own.
func (c *cluster) spread(names ...string) {
	c.t.Helper()
	taken := map[link.ShardID]bool{link.Home: true}
	for _, name := range names {
		c.consumer("/queue/" + name).Disconnect()
		c.eventually(name+" is placed", func() bool { return c.where(name) != link.Nowhere })
		if taken[c.where(name)] {
			c.t.Fatalf("queue %s went to shard %d, which was not the least loaded", name, c.where(name))
		}
		taken[c.where(name)] = true
	}
}

func (c *cluster) move(name string, to link.ShardID) {
	c.t.Helper()
	c.eventually("the move starts", func() bool { return c.shard(0).Move(c.t.Context(), message.Queue.Address(name), to) == nil })
	c.eventually("the move ends", func() bool { return c.where(name) == to })
}

// moveTopic asks again if the topic has stayed, as it may in a storm.
func (c *cluster) moveTopic(name string, to link.ShardID) {
	c.t.Helper()
	c.eventually(name+" moves", func() bool {
		return c.shard(0).Move(c.t.Context(), message.Topic.Address(name), to) == nil && c.where(name) == to
	})
}

// sendNumbers sends in bursts, with the destinations taking turns, and checks that receipts come in order.
func sendNumbers(client *stomptest.Client, from, to int, destinations ...string) error {
	for ; from < to; from += 50 {
		var frames []*frame.Frame
		for i := from; i < min(from+50, to); i++ {
			frames = append(frames, stomptest.Message(destinations[i%len(destinations)], strconv.Itoa(i), "receipt", strconv.Itoa(i)))
		}
		if err := client.Write(frames...); err != nil {
			return err
		}
		for _, sent := range frames {
			if f, err := client.Read(); err != nil || f.Command != frame.Receipt || f.Get("receipt-id") != sent.Get("receipt") {
				return fmt.Errorf("got %v for receipt %s (%w)", f, sent.Get("receipt"), err)
			}
		}
	}
	return nil
}

func (c *cluster) background(work func() error) (wait func()) {
	var running sync.WaitGroup
	running.Go(func() {
		if err := work(); err != nil {
			c.t.Error(err)
		}
	})
	c.t.Cleanup(running.Wait)
	return running.Wait
}

func (c *cluster) fill(count int, destinations ...string) {
	c.t.Helper()
	client := c.dial()
	if err := sendNumbers(client, 0, count, destinations...); err != nil {
		c.t.Fatal(err)
	}
	client.Disconnect()
}

func ack(m *frame.Frame, headers ...string) *frame.Frame {
	return frame.New(frame.Ack, append([]string{"id", m.Get("ack")}, headers...)...)
}

func figure(client *stomptest.Client, of, key string) int64 {
	client.Subscribe("/temp-queue/figures")
	defer client.Request(frame.New(frame.Unsubscribe, "id", "/temp-queue/figures"))
	client.Send(of, "", "reply-to", "/temp-queue/figures")
	n, _ := must(advisory.DecodeMap(client.Receive().Body)).Number(key)
	return n
}

func (c *cluster) figure(queue, key string) int64 {
	client := c.dial()
	defer client.Disconnect()
	return figure(client, "/queue/ActiveMQ.Statistics.Destination."+queue, key)
}
