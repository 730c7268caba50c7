package dispatch_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

const (
	orders message.Address = "queue://orders"
	prices message.Address = "topic://prices"
	dlq    message.Address = "queue://ActiveMQ.DLQ"
)

func priority(p uint8) option  { return func(m *message.Message) { m.Priority = p } }
func group(name string) option { return func(m *message.Message) { m.Group = name } }

func TestDeepQueueComesBackInOrderAndLeavesNothingStored(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		sent := c.fill(orders, 10_000)
		r.equal("bodies stored", r.stored(), len(sent))
		s := c.subscribe(orders)
		s.expect(sent...)
		s.ackAll()
		r.equal("bodies stored", r.stored(), 0)
	})
}

func TestHigherPriorityGoesFirst(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		c.send(orders, "low", priority(0))
		c.send(orders, "first", priority(4))
		c.send(orders, "high", priority(9))
		c.send(orders, "second", priority(4))
		c.subscribe(orders).expect("high", "first", "second", "low")
	})
}

func TestConsumersShareAQueueWithinTheirCredit(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		a, b := c.subscribeWith(2, from(orders)), c.subscribeWith(3, from(orders))
		c.fill(orders, 7)
		a.expect("0", "2")
		b.expect("1", "3", "4")
		a.grant(5)
		r.step()
		a.expect("5", "6")
	})
}

func TestReturnedMessagesComeBackInOrderAndMarked(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		c.fill(orders, 4)
		first := c.subscribeWith(3, from(orders))
		first.settleAs(first.expect("0", "1", "2")[1], link.Ack)
		first.unsubscribe()
		again := c.subscribe(orders).expect("0", "2", "3")
		r.equal("redelivered", []bool{again[0].Redelivered, again[1].Redelivered, again[2].Redelivered}, []bool{true, true, false})
		r.equal("count after a release", again[0].Count, uint64(0))
	})
}

func TestNothingIsConfirmedOrDeliveredBeforeItIsCommitted(t *testing.T) {
	r := newRig(t)
	c := r.client()
	s := c.subscribe(orders)
	seq := c.push(c.sending(orders, "x"))
	r.work()
	r.work()
	s.expect()
	r.equal("done before the commit", c.isDone(seq), false)
	r.commit()
	s.expect("x")
	r.equal("done after it", c.isDone(seq), true)
}

func TestTransientMessageSkipsTheLogOnlyIfItIsTakenPromptly(t *testing.T) {
	r := newRig(t)
	c := r.client()
	s := c.subscribeWith(1, from(orders))
	c.push(c.openProducer(orders))
	r.step()
	before := r.logged
	c.send(orders, "taken", transient)
	s.expect("taken")
	s.ackAll()
	r.equal("bytes logged", r.logged, before)

	c.send(orders, "waits", transient)
	r.sleep(time.Second)
	c.send(orders, "covered by a receipt", transient)
	c.must(link.Command{Op: link.Sync, ID: uint64(c.connection)})
	c.send("queue://unread", "has no consumer", transient)
	r.failover()
	c.subscribe(orders, "queue://unread").expect("waits", "covered by a receipt", "has no consumer")
}

func TestClockThatIsSetBackDelaysNoWrite(t *testing.T) {
	r := newRig(t)
	c := r.client()
	c.subscribeWith(0, from(orders))
	c.send(orders, "before", transient)
	r.sleep(-time.Hour)
	c.send(orders, "after", transient)
	r.sleep(time.Second)
	r.failover()
	c.subscribe(orders).expect("before", "after")
}

func TestTransientMessageOvertakesAnotherClientsFsync(t *testing.T) {
	r := newRig(t)
	c := r.client()
	s := c.subscribe(orders)
	c.send(orders, "warm", transient)
	c.push(c.sending("queue://other", "durable"))
	c.push(c.sending(orders, "quick", transient))
	r.work()
	s.expect("warm", "quick")
}

func TestDeliveryBeforeACrashIsMarkedAfterIt(t *testing.T) {
	r := newRig(t)
	c := r.client()
	c.fill(orders, 600)
	c.subscribeWith(2, from(orders)).expect("0", "1")
	r.sleep(time.Second)
	r.sleep(time.Second)
	c.vanish()
	r.failover()
	s := r.client().subscribeWith(3, from(orders))
	s.expect() // the old edge might still come back with its claims
	r.sleep(time.Minute)
	got := s.expect("0", "1", "2")
	r.equal("redelivered", []bool{got[0].Redelivered, got[1].Redelivered, got[2].Redelivered}, []bool{true, true, false})
}

func TestDeadEdgeLosesItsConnectionsAndIsToldSo(t *testing.T) {
	r := newRig(t)
	doomed, other := r.edge().connect("worker"), r.edge()
	doomed.fill(orders, 2)
	doomed.subscribe(orders)
	heir := other.connect("").subscribe(orders)
	doomed.vanish()
	r.sleep(2 * time.Second)
	r.equal("count", heir.expect("0", "1")[0].Count, uint64(1))
	other.connect("worker")
	r.edges = append(r.edges, doomed.edge)
	doomed.attach()
	r.step()
	r.equal("expired", doomed.expired, true)
}

func TestSoleClientIDIsRefusedToOthers(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		e := r.edge()
		holder := e.connect("billing")
		open := link.Command{Op: link.OpenConnection, ID: 77, Data: link.Encode(link.Connection{ClientID: "billing"})}
		r.equal("while held", e.ask(open).Code, link.ClientIDInUse)
		holder.close()
		e.must(open)
	})
}

func TestSelectorReadsABacklogOnce(t *testing.T) {
	r := newRig(t)
	c := r.client()
	c.fill(orders, 20_000, header("colour", "blue"))
	c.fill(orders, 50, header("colour", "red"))
	r.checkpoint()
	r.failover()
	s := c.subscribeWith(1, link.Subscription{Sources: []message.Address{orders}, Selector: "colour = 'red'"})
	blue := c.subscribeWith(1, from(orders))
	for range 50 {
		r.equal("matches", len(s.inbox), 1)
		s.inbox = nil
		s.grant(1)
		s.ackAll()
		blue.grant(1)
		blue.settleAs(blue.held[0], link.Release) // must not send the selector back to the start
		r.sleep(3 * time.Second)                  // which empties the cache
	}
	if r.loaded > 25_000 {
		t.Fatalf("%d bodies were loaded for a backlog of 20,050", r.loaded)
	}
}

func TestGroupStaysWithItsConsumerUntilThatLeaves(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		a, b := c.subscribeWith(1, from(orders)), c.subscribe(orders)
		c.send(orders, "x1", group("x"))
		c.send(orders, "x2", group("x"))
		c.send(orders, "y1", group("y"))
		a.expect("x1")
		b.expect("y1")
		a.unsubscribe()
		b.expect("x1", "x2")
	})
}

func TestExclusiveConsumerIsFollowedByTheNext(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		exclusive := link.Subscription{Sources: []message.Address{orders}, Exclusive: true}
		plain, first, second := c.subscribe(orders), c.subscribeWith(1, exclusive), c.subscribeWith(9, exclusive)
		c.fill(orders, 3)
		first.expect("0")
		second.expect()
		first.unsubscribe()
		second.expect("0", "1", "2")
		plain.expect()
	})
}

func TestBrowserSeesEverythingAndTakesNothing(t *testing.T) {
	r := newRig(t)
	c := r.client()
	sent := c.fill(orders, 1000)
	c.subscribeWith(5, from(orders))
	r.checkpoint()
	r.failover()
	c.subscribeWith(5000, link.Subscription{Sources: []message.Address{orders}, Browser: true}).expect(sent...)
	r.equal("ends", c.heard(link.Browsed), 1)
	c.subscribe(orders).expect(sent[5:]...)
}

func TestDrainWaitsForColdMessages(t *testing.T) {
	r := newRig(t)
	c := r.client()
	sent := c.fill(orders, 1000)
	s := c.subscribeWith(0, from(orders))
	r.checkpoint()
	r.failover()
	s.grant(5000)
	c.push(link.Command{Op: link.Drain, ID: s.id})
	r.work()
	r.commit()
	r.equal("drained early", c.heard(link.Drained), 0)
	r.settle()
	s.expect(sent...)
	r.equal("drained", c.heard(link.Drained), 1)
	c.send(orders, "late")
	s.expect()
}

func TestWildcardConsumerCoversPresentAndFutureQueues(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		c.send("queue://a.old", "old")
		s := c.subscribe("queue://a.>", "queue://a.*")
		c.send("queue://a", "itself")
		c.send("queue://a.new", "new")
		c.send("queue://b.new", "other")
		s.expect("old", "itself", "new")
		r.equal("a queue named by the pattern", c.statistics("queue://a.>").Text("destinationName"), "queue://a.old")
	})
}

func TestLongBodyIsStagedAndFetchedInChunks(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		upload, abandoned := c.newID(), c.newID()
		for _, piece := range []string{"a", "b", "c"} {
			c.must(link.Command{Op: link.Stage, Upload: upload, Data: bytes.Repeat([]byte(piece), 20_000)})
			c.must(link.Command{Op: link.Stage, Upload: abandoned, Data: []byte("never sent")})
		}
		c.must(link.Command{Op: link.Discard, Upload: abandoned})
		send := c.sending(orders, "")
		send.Upload = upload
		c.must(send)
		s := c.subscribe(orders)
		s.settleAs(s.expect("")[0], link.Reject)
		dead := c.subscribe(dlq)
		var body strings.Builder
		for _, chunk := range dead.expect("")[0].Chunks {
			c.push(link.Command{Op: link.Fetch, Count: chunk.Pos, Bytes: uint64(chunk.Len)})
			r.settle()
			body.Write(c.others[len(c.others)-1].Data)
		}
		r.equal("body", body.String(), strings.Repeat("a", 20_000)+strings.Repeat("b", 20_000)+strings.Repeat("c", 20_000))
		dead.ackAll()
		r.equal("bodies stored", r.stored(), 0)
	})
}

func TestTemporaryQueueBelongsToItsConnection(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		const temp message.Address = "temp-queue://ID:1:1"
		e := r.edge()
		owner, other := e.connect(""), e.connect("")
		e.must(link.Command{Op: link.CreateTemporary, ID: uint64(owner.connection), Data: []byte(temp)})
		other.send(temp, "reply")
		_, spy := other.subscribing(0, from(temp))
		r.equal("another reader", e.ask(spy).Code, link.Forbidden)
		owner.subscribeWith(1, from(temp)).expect("reply")
		owner.close()
		other.send(temp, "late")
		r.equal("bodies stored", r.stored(), 0)
	})
}

func TestIdleDestinationIsRemovedByPolicy(t *testing.T) {
	r := newRig(t)
	r.policy("queue://gc.>", "remove-idle-after", "10s")
	c := r.client()
	c.send("queue://gc.full", "x")
	c.subscribe("queue://gc.read")
	c.subscribe("queue://gc.idle").unsubscribe()
	r.sleep(9 * time.Second)
	r.equal("too early", c.statistics("queue://gc.idle") != nil, true)
	r.sleep(2 * time.Second)
	for name, exists := range map[message.Address]bool{"queue://gc.full": true, "queue://gc.read": true, "queue://gc.idle": false} {
		r.equal(string(name), c.statistics(name) != nil, exists)
	}
}

func TestBadNamesAreRefusedWithTheCause(t *testing.T) {
	r := newRig(t)
	c := r.client()
	for target, cause := range map[message.Address]string{
		"queue://":                          "no name",
		"queue://a\nb":                      "control character",
		"queue://a.>":                       "wildcards",
		"topic://ActiveMQ.Advisory.Queue":   "only the broker",
		"queue://ActiveMQ.Statistics.Other": "statistics are asked",
		"temp-queue://gone":                 "no name that a broker gives",
	} {
		if answer := c.ask(c.openProducer(target)); answer.Code == 0 || !bytes.Contains(answer.Data, []byte(cause)) {
			t.Errorf("sending to %q: got %q, want %q", target, answer.Data, cause)
		}
	}
}
