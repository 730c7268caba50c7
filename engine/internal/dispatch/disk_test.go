package dispatch_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

var long = strings.Repeat("0123456789", 10_000)

func (r *rig) setDisk(full, exhausted bool) {
	r.diskFull, r.exhausted = map[bool]string{true: "the disk is full"}[full], exhausted
	r.sleep(100 * time.Millisecond)
}

func TestMovingAMessageWithinAShardWritesNoBody(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		c.must(c.openProducer("queue://a", "queue://b"))
		before := r.logged
		c.send("queue://a", long, r.expiresIn(time.Second), header("k", "v"))
		c.send(orders, long, scheduled(message.Schedule{Delay: 1000, Period: 1000, Repeat: 2}))
		for range 3 {
			r.checkpoint()
			r.sleep(time.Second)
		}
		fired := c.subscribe(orders)
		copies := fired.expect(long, long, long)
		r.equal("the last copy's number", copies[2].Schedule.Fired, int64(2))
		fired.settleAs(copies[2], link.Reject)
		r.equal("bodies written", (r.logged-before)/len(long), 2)
		r.equal("bodies stored", r.stored(), 2)

		r.failover()
		dead := c.subscribe(dlq)
		letters := dead.expect(long, long, long)
		slices.SortFunc(letters, func(a, b *delivery) int { return cmp.Compare(a.Death.Origin, b.Death.Origin) })
		for i, origin := range []message.Address{"queue://a", "queue://b", orders} {
			r.equal("where it is and was", []message.Address{letters[i].To, letters[i].Death.Origin}, []message.Address{dlq, origin})
		}
		r.equal("a header", letters[1].Property("k").String(), "v")
		r.equal("the id of the copy", letters[2].Message.ID, copies[2].Message.ID)
		dead.ackAll()
		fired.ackAll()
		r.equal("bodies stored in the end", r.stored(), 0)
	})
}

func TestAcceptedMessagesGoOnTheirWayOnAFullDisk(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		s, dead := c.subscribe(orders), c.subscribe(dlq)
		c.send(orders, "delayed", scheduled(message.Schedule{Delay: 1000}))
		c.send("queue://unread", "expired", r.expiresIn(time.Second))
		r.setDisk(true, false)
		send := c.sending(orders, "forced")
		r.equal("a client's send", c.ask(send).Code, link.Blocked)
		send.Flags = link.Force | link.Retry
		c.must(send)
		r.sleep(time.Second)
		s.expect("forced", "delayed")
		dead.expect("expired")
	})
}

func TestExhaustedDiskHoldsBackAllThatAddsMessagesAndLosesNone(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.policy(orders, "advise-consumed", "true")
		c := r.client()
		s, dead := c.subscribe(orders), c.subscribe(dlq)
		c.subscribe(message.Address(advisory.MessageConsumed.Topic(string(orders))))
		c.send(orders, "rejected")
		c.send(orders, "consumed")
		c.send(orders, "delayed", scheduled(message.Schedule{Delay: 1000}))
		c.send("queue://unread", "expired", r.expiresIn(time.Second))
		held := s.expect("rejected", "consumed")

		r.setDisk(true, true)
		send := c.sending(orders, "forced")
		send.Flags = link.Force
		r.equal("a forced send", c.ask(send).Code, link.Blocked)
		s.settleAs(held[0], link.Reject)
		s.settleAs(held[1], link.Ack)
		r.sleep(2 * time.Second)
		s.expect()
		dead.expect()
		r.checkpoint()
		for _, body := range r.kept {
			r.equal("the consumed message is still stored", strings.HasSuffix(string(body), "consumed"), false)
		}

		r.setDisk(true, false)
		s.expect("delayed")
		r.equal("dead letters", len(dead.inbox), 2)
		r.equal("the sender was told", c.heard(link.Unblocked) > 0 || r.stormy, true) // after a failover, an edge tries again anyway
	})
}

func TestAdvisoriesDoNotPileUpOnAnExhaustedDisk(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.edge().connect("monitor")
	c.subscribeWith(0, link.Subscription{Sources: []message.Address{advisory.ConnectionTopic}, Durable: true, Name: "away"}).unsubscribe()
	r.setDisk(true, true)
	const connections = 10_000
	before := r.logged
	for range connections {
		id := c.newID()
		c.edge.push(link.Command{Op: link.OpenConnection, ID: id, Data: link.Encode(link.Connection{})})
		c.edge.push(link.Command{Op: link.CloseConnection, ID: id})
	}
	r.step()
	if written := r.logged - before; written > 3<<20 {
		t.Fatalf("%d bytes were written", written)
	}
	r.equal("each is kept or counted", int64(r.stored())+c.figure("queue://"+advisory.StatisticsBroker, "droppedCount") >= 2*connections, true)
}

func TestAmendmentsComeBackFromDisk(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.client()
	sent := c.fill(orders, 2000, r.expiresIn(time.Second), header("padding", long[:600]))
	r.sleep(time.Second)
	r.checkpoint()
	r.failover()
	for _, letter := range c.subscribe(dlq).expect(sent...) {
		r.equal("a letter", []any{letter.To, letter.Death.Origin, letter.Expires}, []any{dlq, orders, int64(0)})
	}
}

func TestPurgingOnAnExhaustedDiskDropsTheDeadLettersThatWaitForRoom(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.client().fill(orders, 300, r.expiresIn(time.Second))
		r.setDisk(true, true)
		r.sleep(time.Second)
		r.equal("purged with a selector", r.purge(1, "a = 1"), int64(0))
		r.equal("purged", r.purge(2, ""), int64(300))
		r.equal("bodies stored", r.stored(), 0)
	})
}
