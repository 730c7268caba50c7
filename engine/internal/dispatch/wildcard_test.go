package dispatch_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

func wide(i int) message.Address { return message.Address(fmt.Sprint("queue://w.", i)) }

// fillWide sends one message to each of some queues.
func (c *client) fillWide(queues int) {
	for i := range queues {
		c.push(c.sending(wide(i), wide(i).Name()))
	}
	c.step()
}

func TestWideWildcardsMissNothing(t *testing.T) {
	const queues = 600 // That is more than a consumer is always attached to.
	last := wide(queues - 1)
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		c.fillWide(queues)
		first, second := c.subscribeWith(400, from("queue://w.>")), r.client().subscribeWith(100, from("queue://w.>"))
		second.grant(10_000)
		r.step()
		var texts []string
		for _, d := range slices.Concat(first.inbox, second.inbox) {
			texts = append(texts, string(d.Body))
		}
		slices.Sort(texts)
		r.equal("deliveries, and different ones", [2]int{len(texts), len(slices.Compact(texts))}, [2]int{queues, queues})
		r.equal("consumers", c.figure(last, "consumerCount"), int64(2))

		// What one gives back goes to the other, though that found those queues empty.
		second.inbox = nil
		first.unsubscribe()
		r.equal("taken over", len(second.inbox), 400)
		second.inbox = nil
		second.ackAll()
		r.equal("consumers", c.figure(last, "consumerCount"), int64(1))

		for range 2 { // It is detached from an idle queue, and attached again.
			r.sleep(3 * time.Second)
			r.equal("consumers", c.figure(last, "consumerCount"), int64(1))
			c.send(last, "old")
			c.send(wide(queues), "new")
			second.expect("old", "new")
			second.ackAll()
		}
		second.unsubscribe()
		r.equal("consumers", c.figure(last, "consumerCount"), int64(0))
	})
}

func heapInUse() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestWildcardsDoNotAllAttachToAQueueWhoseMessageIsOnDisk(t *testing.T) {
	const queues, wildcards = 5000, 30
	r := newRig(t)
	c := r.client()
	c.fillWide(queues)
	r.checkpoint()
	r.failover()
	var consumers []*consumer
	for range wildcards {
		consumers = append(consumers, c.subscribeWith(0, from("queue://w.>")))
	}
	before := heapInUse()
	for _, k := range consumers {
		k.grant(queues)
	}
	r.step()
	delivered := 0
	for _, k := range consumers {
		delivered += len(k.inbox)
	}
	r.equal("deliveries", delivered, queues)
	if each := (heapInUse() - before) / (queues * wildcards); each > 100 {
		t.Fatalf("each pair of a wildcard and a queue takes %d bytes", each)
	}
	runtime.KeepAlive(r)
}

func TestIdleQueuesCostAWildcardLittleMemory(t *testing.T) {
	const queues, wildcards = 5000, 60
	r := newRig(t)
	c := r.client()
	c.fillWide(queues)
	drainer := c.subscribe("queue://w.>")
	drainer.ackAll()
	before := heapInUse()
	for range wildcards {
		c.subscribeWith(10, link.Subscription{Sources: []message.Address{"queue://w.>"}})
	}
	if each := (heapInUse() - before) / (queues * wildcards); each > 40 {
		t.Fatalf("each pair of a wildcard and an idle queue takes %d bytes", each)
	}
	runtime.KeepAlive(r)
}
