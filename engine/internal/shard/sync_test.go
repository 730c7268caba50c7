package shard_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// stoppableClock tells the real time until it is stopped. Its timers then never fire.
type stoppableClock struct{ stoppedAt atomic.Pointer[time.Time] }

func (c *stoppableClock) Now() time.Time {
	if at := c.stoppedAt.Load(); at != nil {
		return *at
	}
	return time.Now()
}

func (c *stoppableClock) After(d time.Duration) <-chan time.Time {
	if c.stoppedAt.Load() != nil {
		return nil
	}
	return time.After(d)
}

func TestAnAcknowledgementSharesTheNextSyncUnlessAReceiptWaitsForIt(t *testing.T) {
	const rounds = 100
	c := startCluster(t)
	c.spread("a", "b")
	producer, consumer := c.dial(), c.consumer("/queue/a", "ack", "client-individual")
	producer.Send("/queue/a", "first")
	consumer.Send("/queue/b", "first")
	held := consumer.Receive()
	c.clock.stoppedAt.Store(new(time.Now()))

	a := c.shard(c.where("a"))
	syncs := func() uint64 { return uint64(a.Status().Syncs.Count) }
	before := syncs()
	for range rounds {
		consumer.Post(ack(held))
		time.Sleep(time.Millisecond) // room for a sync that should not happen
		producer.Send("/queue/a", "next")
		held = consumer.Receive()
	}
	if took := syncs() - before; took < rounds || took > rounds+rounds/10 {
		t.Errorf("%d messages and their acknowledgements took %d syncs", rounds, took)
	}

	for _, barrier := range []func(){
		func() { consumer.Request(frame.New(frame.Begin, "transaction", "needs no command")) },
		func() { consumer.Send("/queue/b", "goes to another shard") },
	} {
		before = syncs()
		consumer.Post(ack(held))
		time.Sleep(10 * time.Millisecond) // so that the barrier comes in a batch of its own
		barrier()
		if syncs() == before {
			t.Error("a receipt came before the acknowledgement ahead of it was synced")
		}
		producer.Send("/queue/a", "next")
		held = consumer.Receive()
	}
}
