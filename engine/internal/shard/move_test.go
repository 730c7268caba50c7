package shard_test

import (
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// keepSending sends numbers from first until stop is called, which returns the number after the last.
func (c *cluster) keepSending(first int, destination string) (stop func() int) {
	var stopping atomic.Bool
	producer := c.dial()
	wait := c.background(func() (err error) {
		for ; err == nil && !stopping.Load() && c.t.Context().Err() == nil; first += 20 {
			err = sendNumbers(producer, first, first+20, destination)
		}
		return err
	})
	return func() int {
		stopping.Store(true)
		wait()
		producer.Send(destination, "end")
		return first
	}
}

// keepReading checks the order up to "end", and returns a function that waits for the count.
func (c *cluster) keepReading(consumer *stomptest.Client) (count func() int) {
	n := 0
	wait := c.background(func() error {
		for ; ; n++ {
			m, err := consumer.Read()
			if err == nil {
				err = consumer.Write(ack(m))
			}
			if err != nil || string(m.Body) == "end" {
				return err
			}
			if string(m.Body) != strconv.Itoa(n) {
				c.t.Errorf("got %v, want message %d", m, n)
				return nil
			}
		}
	})
	return func() int {
		wait()
		return n
	}
}

func TestQueueMovesWhileInUse(t *testing.T) {
	for name, test := range map[string]struct {
		queue, destination string
		stormy             bool
	}{
		"calm":          {"q", "/queue/q", false},
		"in a storm":    {"q", "/queue/q", true},
		"virtual topic": {"Consumer.a.VirtualTopic.t", "/topic/VirtualTopic.t", true},
		"composite":     {"q", "/queue/q,/queue/other", false},
	} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t)
			c.spread(test.queue)
			c.fill(1000, "/queue/"+test.queue)
			calm := func() {}
			read := c.keepReading(c.consumer("/queue/"+test.queue, "ack", "client-individual", "activemq.prefetchSize", "20"))
			stop := c.keepSending(1000, test.destination)
			if test.stormy {
				calm = c.storm()
			}
			for _, to := range []link.ShardID{2, 3, 1, 2, 1} {
				c.move(test.queue, to)
				if topic, virtual := strings.CutPrefix(test.destination, "/topic/"); virtual {
					c.moveTopic(topic, to)
				}
			}
			calm()
			sent := stop()
			if got := read(); got != sent {
				t.Fatalf("got %d of %d messages", got, sent)
			}
			c.eventually("the counters have followed", func() bool {
				return c.figure(test.queue, "enqueueCount") == int64(sent+1) && c.figure(test.queue, "size") == 0
			})
		})
	}
}

func TestQueuesOfALoneShardMoveOutUnderTheirClients(t *testing.T) {
	c := startHome(t)
	c.front = c.startGateway(gateway.Limits{})
	c.fill(1000, "/queue/q")
	read, stop := c.keepReading(c.consumer("/queue/q", "ack", "client-individual")), c.keepSending(1000, "/queue/q")
	c.grow()
	c.move("q", 2)
	if sent, got := stop(), read(); got != sent {
		t.Fatalf("got %d of %d messages", got, sent)
	}
}

func TestMoveKeepsPrioritiesHistoryAndOpenWork(t *testing.T) {
	c := startCluster(t)
	c.spread("q")
	long := strings.Repeat("long", 400_000)
	producer := c.dial()
	for _, text := range []string{"acked", "returned", long} {
		producer.Send("/queue/q", text)
	}
	holder := c.consumer("/queue/q", "ack", "client-individual", "activemq.prefetchSize", "2")
	acked := holder.ReceiveText("acked")
	holder.ReceiveText("returned")
	producer.Send("/queue/q", "urgent", "priority", "9")
	producer.Send("/queue/q", "delayed", "AMQ_SCHEDULED_DELAY", "3000")
	producer.Post(frame.New(frame.Begin, "transaction", "t"))
	producer.Send("/queue/q", "first of two", "transaction", "t")
	if err := c.shard(0).Move(t.Context(), "queue://q", 3); err != nil {
		t.Fatal(err)
	}
	producer.Send("/queue/q", "second of two", "transaction", "t")
	producer.Request(frame.New(frame.Commit, "transaction", "t"))
	c.move("q", 3)
	producer.Send("/queue/q", "after")
	holder.Post(ack(acked), frame.New(frame.Disconnect))
	c.eventually("the returned message has followed", func() bool {
		queues, _ := c.shard(3).Queues(t.Context())
		return queues[0].Messages >= 6 && c.figure("q", "inflightCount") == 0
	})

	reader := c.consumer("/queue/q")
	if m := reader.ReceiveText("returned"); m.Get("redelivered") != "true" {
		t.Errorf("it lost its mark: %v", m)
	}
	for _, text := range []string{"urgent", long, "first of two", "second of two", "after", "delayed"} {
		reader.ReceiveText(text)
	}
}

func TestLimitedQueueRefusesToMove(t *testing.T) {
	c := startCluster(t, "queue://q", "max-length", "5")
	c.fill(1, "/queue/q")
	if err := c.shard(0).Move(t.Context(), "queue://q", 3); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Fatalf("got %v", err)
	}
}

func TestEqualDelaysKeepTheirOrderWhileTheQueueMoves(t *testing.T) {
	for name, stormy := range map[string]bool{"calm": false, "in a storm": true} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t)
			c.spread("q")
			read := c.keepReading(c.consumer("/queue/q", "ack", "client-individual"))
			producer, sent := c.dial(), 0
			var stopping atomic.Bool
			wait := c.background(func() error {
				for ; !stopping.Load() && t.Context().Err() == nil; sent++ {
					producer.Send("/queue/q", strconv.Itoa(sent), "AMQ_SCHEDULED_DELAY", "50")
				}
				producer.Send("/queue/q", "end", "AMQ_SCHEDULED_DELAY", "50")
				return nil
			})
			calm := func() {}
			if stormy {
				calm = c.storm()
			}
			for _, to := range []link.ShardID{2, 3, 1, 2, 1} {
				time.Sleep(60 * time.Millisecond) // so that jobs are firing on this shard when the queue leaves it
				c.move("q", to)
			}
			calm()
			stopping.Store(true)
			wait()
			if got := read(); got != sent {
				t.Fatalf("got %d of %d messages", got, sent)
			}
		})
	}
}

func TestScheduledMessagesMoveWithTheirQueue(t *testing.T) {
	c := startCluster(t)
	c.spread("q")
	producer, long := c.dial(), strings.Repeat("long", 400_000)
	producer.Send("/queue/q", "tomorrow", "AMQ_SCHEDULED_DELAY", "86400000")
	producer.Send("/queue/q", long, "AMQ_SCHEDULED_PERIOD", "1000", "AMQ_SCHEDULED_REPEAT", "1")
	reader := c.consumer("/queue/q")
	first := reader.ReceiveText(long)
	c.move("q", 3)
	if second := reader.ReceiveText(long); second.Get("message-id") == first.Get("message-id") {
		t.Errorf("both copies have the id %s", first.Get("message-id"))
	}
	var totals dispatch.Totals
	if err := c.shard(3).Transact(t.Context(), func(l *dispatch.Leader) { totals = l.Operator().Totals() }); err != nil || totals.Scheduled != 1 {
		t.Errorf("the new shard has %d scheduled messages (%v), want 1", totals.Scheduled, err)
	}
}

func TestBrowserSeesEveryMessageOfAMovingQueue(t *testing.T) {
	c := startCluster(t)
	c.spread("q")
	const messages = 20_000
	c.fill(messages, "/queue/q")
	browser := c.dial()
	if err := c.shard(0).Move(t.Context(), "queue://q", 3); err != nil {
		t.Fatal(err)
	}
	browser.Subscribe("/queue/q", "browser", "true")
	for n := range messages {
		browser.ReceiveText(strconv.Itoa(n))
	}
	if last := browser.Receive(); last.Get("browser") != "end" {
		t.Fatalf("got %v after the last message", last)
	}
	c.eventually("a finished browser to let the queue move", func() bool { return c.shard(0).Move(t.Context(), "queue://q", 2) == nil })

	c.eventually("the queue to arrive", func() bool { return c.where("q") == 2 })
	stuck := c.dial()
	stuck.Subscribe("/queue/q", "browser", "true", "ack", "client", "activemq.prefetchSize", "1")
	stuck.ReceiveText("0")
	if err := c.shard(0).Move(t.Context(), "queue://q", 1); err == nil || !strings.Contains(err.Error(), "browsed") {
		t.Fatalf("a move under a browser: got %v", err)
	}
}

func TestKeysFollowAQueueThatMovesInAStorm(t *testing.T) {
	const count = 3000
	c := startCluster(t)
	c.spread("q", "other")
	producer := c.dial()
	send := func(destination string, from, to int) {
		for n := from; n < to; n++ {
			producer.Post(stomptest.Message(destination, strconv.Itoa(n), "persistent", "true", message.DuplicateKey, strconv.Itoa(n)))
		}
		producer.Send(destination, strconv.Itoa(to), message.DuplicateKey, strconv.Itoa(to))
	}
	send("/queue/q", 0, count)
	calm := c.storm()
	first := c.where("q")
	for i, to := range []link.ShardID{c.where("other"), first} {
		c.move("q", to)
		send("/queue/q", count*i, count*(i+2))
	}
	calm()
	send("/queue/q,/queue/other", 0, 10)
	if q, other := c.figure("q", "size"), c.figure("other", "size"); q != 3*count+1 || other != 11 {
		t.Errorf("the queues have %d and %d messages, want %d and 11", q, other, 3*count+1)
	}
}
