package dispatch_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

func (r *rig) expiresIn(d time.Duration) option {
	return func(m *message.Message) { m.Expires = r.now + d.Milliseconds() }
}

func scheduled(s message.Schedule) option { return func(m *message.Message) { m.Schedule = &s } }

func TestNackDeadLettersWithOrigin(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		s := c.subscribe(orders)
		c.send(orders, "poison", transient, header("k", "v"), r.expiresIn(time.Hour))
		sent := s.expect("poison")[0]
		s.settleAs(sent, link.Nack)
		dead := c.subscribe(dlq).expect("poison")[0]
		r.equal("death", *dead.Death, message.Death{Origin: orders, Reason: "NACK from a consumer", Time: r.now, Expires: sent.Expires})
		r.equal("id, header and expiry", []any{dead.Message.ID, dead.Property("k").String(), dead.Expires}, []any{sent.Message.ID, "v", int64(0)})
		r.equal("counted", c.figure(orders, "deadLetteredCount"), int64(1))
		s.expect()
	})
}

func TestPoisonMessageIsDeadLetteredAfterTwentyFailures(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		c.send(orders, "poison")
		c.send(orders, "healthy")
		for attempt := range 20 {
			s := c.subscribeWith(2, from(orders))
			got := s.expect("poison", "healthy")
			r.equal("delivery count", got[0].Count, uint64(attempt))
			s.settling(got[0], link.Lose)
			s.settling(got[1], link.Abandon)
			s.unsubscribe()
			r.sleep(time.Minute)
		}
		c.subscribe(orders).expect("healthy")
		r.equal("reason", c.subscribe(dlq).expect("poison")[0].Death.Reason, "delivery failed 20 times")
	})
}

func TestRetriesBackOffAndEndInTheQueuesOwnDeadLetterQueue(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.policy(orders, "nack-retries", "2", "backoff", "1s", "dead-letter-queue", "dead")
		c := r.client()
		s := c.subscribe(orders)
		c.send(orders, "x")
		for _, wait := range []time.Duration{time.Second, 2 * time.Second} {
			s.settleAs(s.expect("x")[0], link.Nack)
			r.sleep(wait - time.Millisecond)
			s.expect()
			r.sleep(time.Millisecond)
		}
		s.settleAs(s.expect("x")[0], link.Nack)
		c.subscribe("queue://dead").expect("x")
	})
}

func TestRefusedDeadLetterRestsAndIsKept(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		s := c.subscribe(orders, dlq)
		c.send(orders, "x")
		s.settleAs(s.expect("x")[0], link.Reject)
		s.settleAs(s.expect("x")[0], link.Reject)
		s.expect()
		r.sleep(time.Minute)
		r.equal("origin", s.expect("x")[0].Death.Origin, orders)
	})
}

func TestMessagesExpireWithNoConsumer(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		expired := c.subscribe("topic://ActiveMQ.Advisory.Expired.Queue.orders")
		c.send(orders, "lasting", r.expiresIn(time.Hour))
		stale := c.fill(orders, 700, r.expiresIn(time.Second))
		c.send(orders, "dropped", transient, r.expiresIn(time.Second))
		r.checkpoint()
		r.sleep(time.Second)
		r.equal("size", c.figure(orders, "size"), int64(1))
		r.equal("expired", c.figure(orders, "expiredCount"), int64(701))
		r.equal("advised", len(expired.inbox), 701)
		c.subscribe(dlq).expect(stale...)
		c.subscribe(orders).expect("lasting")
	})
}

func TestHeldMessageExpiresOnlyWhenItComesBack(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		s, dead := c.subscribe(orders), c.subscribe(dlq)
		c.send(orders, "x", r.expiresIn(time.Second))
		r.sleep(time.Minute)
		dead.expect()
		s.unsubscribe()
		dead.expect("x")
	})
}

func TestEdgeWhoseClockIsAheadGetsAnExpiredMessageOnce(t *testing.T) {
	r := newRig(t)
	c := r.client()
	s := c.subscribe(orders)
	c.send(orders, "x", r.expiresIn(time.Minute))
	s.settleAs(s.expect("x")[0], link.Expire)
	s.expect()
	c.subscribe(dlq).expect("x")
}

func TestDelayedMessagesFireInTheOrderOfTheirTimes(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		s := c.subscribe(orders)
		c.send(orders, "third", scheduled(message.Schedule{Delay: 3000}))
		c.send(orders, "first", scheduled(message.Schedule{At: r.now + 1000}))
		far := c.fill(orders, 300, scheduled(message.Schedule{Delay: 60_000}))
		c.send(orders, "second", scheduled(message.Schedule{Delay: 2000}))
		c.send(orders, "now", scheduled(message.Schedule{At: r.now - 1}))
		s.expect("now")
		r.sleep(10 * time.Second)
		s.expect("first", "second", "third")
		r.sleep(time.Minute)
		s.expect(far...)
	})
}

func TestRepeatsHaveTheirOwnIDsAndOneJob(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		s := c.subscribe(orders)
		c.send(orders, "x", scheduled(message.Schedule{Delay: 1000, Period: 500, Repeat: 2}))
		ids, jobs := map[message.ID]bool{}, map[message.ID]bool{}
		for _, wait := range []time.Duration{time.Second, time.Second / 2, time.Second / 2} {
			s.expect()
			r.sleep(wait)
			d := s.expect("x")[0]
			ids[d.Message.ID], jobs[d.Schedule.Job] = true, true
		}
		s.ackAll()
		r.sleep(time.Hour)
		s.expect()
		r.equal("ids, jobs and bodies left", []int{len(ids), len(jobs), r.stored()}, []int{3, 1, 0})
	})
}

func TestCronFiresAtEachMatch(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		s := c.subscribe(orders)
		c.send(orders, "tick", scheduled(message.Schedule{Cron: "* * * * *"}))
		r.sleep(29 * time.Second)
		s.expect()
		for _, wait := range []time.Duration{time.Second, time.Minute, time.Minute} {
			r.sleep(wait)
			s.expect("tick")
		}
		for _, bad := range []message.Schedule{{Cron: "TZ=x"}, {Cron: "61 * * * *"}, {Cron: "0 0 30 2 *"}, {Repeat: -1}, {Delay: -1}} {
			r.equal("a bad schedule", c.ask(c.sending(orders, "", scheduled(bad))).Code, link.Invalid)
		}
	})
}

func TestFullQueueRejects(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.policy(orders, "max-length", "2", "overflow", "reject")
		c := r.client()
		full := c.subscribe("topic://ActiveMQ.Advisory.FULL.>")
		c.push(c.openProducer("queue://audit", orders))
		c.fill("queue://audit", 2)
		answer := c.ask(c.sending("queue://audit", "too many"))
		if answer.Code != link.OverLimit || !strings.Contains(string(answer.Data), `"orders" is full at its limit of 2 messages`) {
			r.t.Fatalf("got %d %q", answer.Code, answer.Data)
		}
		c.subscribe("queue://audit").expect("0", "1") // a composite goes to all or to none
		r.equal("advised", len(full.inbox), 1)
	})
}

func TestFullQueueDropsItsOldest(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.policy(orders, "max-length", "3", "overflow", "drop-oldest")
		c := r.client()
		c.fill(orders, 1000)
		r.equal("dropped", c.figure(orders, "droppedCount"), int64(997))
		c.subscribe(orders).expect("997", "998", "999")
	})
}

func TestFullQueueBlocksItsProducerAndKeepsTheOrder(t *testing.T) {
	r := newRig(t)
	r.policy(orders, "max-bytes", "3KiB")
	c := r.client()
	big := strings.Repeat("x", 2000)
	c.send(orders, big)
	second := c.sending(orders, big)
	r.equal("second", c.ask(second).Code, link.Blocked)
	r.failover()
	r.equal("a small one behind it", c.ask(c.sending(orders, "small")).Code, link.Blocked)
	second.Flags = link.Retry
	r.equal("retried", c.ask(second).Code, link.Blocked)
	s := c.subscribe(orders)
	r.equal("unblocked while it is held", c.heard(link.Unblocked), 0)
	s.ackAll()
	r.equal("unblocked", c.heard(link.Unblocked), 1)
	c.must(second)
	c.send(orders, "small")
	s.expect(big, big, "small")
}

func TestAHandoverMarksNoMessageThatWasOnlyPrefetched(t *testing.T) {
	r := newRig(t)
	c := r.client()
	c.fill(orders, 4)
	first := c.subscribe(orders)
	held := first.expect("0", "1", "2", "3")
	for range 10 { // The queue comes to rest while they are held.
		r.sleep(time.Second)
	}
	first.grant(0)
	first.settling(held[0], link.Ack)
	first.settling(held[1], link.Release)
	first.settleAll(link.Unsent)
	first.unsubscribe()
	r.stormy = true
	r.step()
	var redelivered []bool
	for _, d := range c.subscribe(orders).expect("1", "2", "3") {
		redelivered = append(redelivered, d.Redelivered)
	}
	r.equal("redelivered", redelivered, []bool{true, false, false})
}
