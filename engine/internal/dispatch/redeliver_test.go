package dispatch_test

import (
	"hash/crc32"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

func TestByDefaultAMessageFailsForTenMinutesBeforeItIsDeadLettered(t *testing.T) {
	for _, outcome := range []link.Outcome{link.Fail, link.Lose} {
		r := newRig(t)
		c, began := r.client(), r.now
		s, dead := c.subscribe(orders), c.subscribe(dlq)
		c.send(orders, "poison")
		for failures := 1; failures <= 20; failures++ {
			for len(s.inbox) == 0 {
				r.sleep(time.Second)
			}
			r.equal("it has waited", r.now > began, failures > 1+link.PromptRetries)
			s.settleAs(s.expect("poison")[0], outcome)
		}
		r.equal("seconds", (dead.expect("poison")[0].Death.Time-began)/1000, int64(602))
	}
}

func TestAPolicyCanTurnTheBackOffOff(t *testing.T) {
	r := newRig(t)
	r.policy(orders, "backoff", "0")
	c := r.client()
	s := c.subscribe(orders)
	c.send(orders, "poison")
	for range 20 {
		s.settleAs(s.expect("poison")[0], link.Fail)
	}
	c.subscribe(dlq).expect("poison")
}

func TestAGroupWaitsWithItsMessageWhileOthersPass(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.policy(orders, "backoff", "1m")
		c := r.client()
		c.send(orders, "a1", group("a"))
		c.send(orders, "a2", group("a"))
		c.send(orders, "b1", group("b"))
		first := c.subscribeWith(1, from(orders))
		first.settleAs(first.expect("a1")[0], link.Fail)
		first.unsubscribe()
		s := c.subscribe(orders)
		c.send(orders, "a3", group("a"))
		s.expect("b1")
		r.sleep(time.Minute)
		s.expect("a1", "a2", "a3")
	})
}

func TestGroupsWhoseChecksumsCollideAreToldApart(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		first, second := c.subscribe(orders), c.subscribe(orders)
		c.send(orders, "p1", group("plumless"))
		c.send(orders, "end", group("buckeroo"), func(m *message.Message) { m.EndsGroup = true })
		c.send(orders, "p2", group("plumless"))
		c.send(orders, "p3", group("plumless"))
		r.equal("deliveries", len(first.inbox)+len(second.inbox), 4)
		for _, d := range second.inbox {
			r.equal("the second consumer's group", d.Group, "buckeroo")
		}
	})
}

func TestOnlyAMessageThatIsDeclinedInALoopWaits(t *testing.T) {
	r := newRig(t)
	c := r.client()
	s := c.subscribe(orders)
	c.send(orders, "unwanted")
	for range 100 { // as when a JMS client takes one message, and gives back its prefetch
		unwanted := s.expect("unwanted")[0]
		c.send(orders, "wanted")
		s.settleAs(s.expect("wanted")[0], link.Ack)
		s.settleAs(unwanted, link.Decline)
	}
	rounds := 0
	for ; len(s.inbox) > 0 && rounds < 100; rounds++ {
		s.settleAs(s.expect("unwanted")[0], link.Decline)
	}
	r.equal("rounds", rounds, 20)
	r.sleep(time.Second)
	r.equal("delivery count", s.expect("unwanted")[0].Count, uint64(0))
}

func TestWhatExpiresInAPrefetchIsTreatedAsExpired(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		s, dead := c.subscribe(orders), c.subscribe(dlq)
		c.send(orders, "kept", r.expiresIn(time.Second))
		c.send(orders, "dropped", transient, r.expiresIn(time.Second))
		r.sleep(time.Minute)
		s.settleAll(link.Undeliverable)
		r.step()
		r.equal("reason", dead.expect("kept")[0].Death.Reason[:len("expired")], "expired")
		r.equal("expired", c.figure(orders, "expiredCount"), int64(2))
	})
}

func TestARejectionsReasonReachesTheDeadLetter(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		s, dead := c.subscribe(orders), c.subscribe(dlq)
		c.fill(orders, 3)
		reject := func(d *delivery, reason string) {
			s.held = s.held[1:]
			c.must(link.Command{Op: link.Settle, ID: s.id, Tx: c.tx, Tag: d.Tag, Count: 1, Outcome: link.Reject, Data: []byte(reason)})
		}
		got := s.expect("0", "1", "2")
		reject(got[0], "app:a")
		c.begin()
		reject(got[1], "app:b")
		reject(got[2], "app:c")
		c.end(link.Commit, link.Fail)
		for i, d := range dead.expect("0", "1", "2") {
			r.equal("reason", d.Death.Reason, "rejected by a consumer: app:"+"abc"[i:i+1])
		}
	})
}

func TestConsumersWithHigherPriorityAreServedWhileTheyHaveCredit(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		withPriority := func(credit uint64, priority int) *consumer {
			s := from(orders)
			s.Priority = priority
			return c.subscribeWith(credit, s)
		}
		low, plain, high := withPriority(9, -1), withPriority(2, 0), withPriority(3, 5)
		c.fill(orders, 6)
		high.expect("0", "1", "2")
		plain.expect("3", "4")
		low.expect("5")
	})
}

func TestNoLocalOnAQueueLeavesOwnMessagesToOthers(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c, other, wanted := r.client(), r.client(), from(orders)
		wanted.NoLocal = true
		s := c.subscribeWith(9, wanted)
		c.send(orders, "own")
		other.send(orders, "foreign")
		s.expect("foreign")
		other.subscribeWith(9, wanted).expect("own")
	})
}

func TestASelectorSeesTheDeliveryCount(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c, fresh, retried := r.client(), from(orders), from(orders)
		fresh.Selector, retried.Selector = "NOT JMSRedelivered", "JMSXDeliveryCount = 2"
		second, first := c.subscribeWith(9, retried), c.subscribeWith(9, fresh)
		c.send(orders, "x")
		first.settleAs(first.expect("x")[0], link.Fail)
		second.expect("x")
	})
}

func TestAnAutoDeleteQueueGoesWithItsLastConsumerUnlessItHadABacklogBefore(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		const session = message.Address("queue://session")
		c.send(orders, "precious")
		for _, queue := range []message.Address{session, orders} {
			wanted := from(queue)
			wanted.AutoDelete = true
			first, second := c.subscribeWith(0, wanted), c.subscribeWith(0, wanted)
			c.send(queue, "x")
			first.unsubscribe()
			r.equal("it stays for the second", c.figure(queue, "size") > 0, true)
			second.unsubscribe()
		}
		c.subscribe(session).expect()
		c.subscribe(orders).expect("precious", "x")
	})
}

func TestAReplyToARequesterThatHasLeftIsDroppedAndCounted(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		const temp = message.Address("temp-queue://ID:1")
		requester, worker := r.client(), r.client()
		requester.must(link.Command{Op: link.CreateTemporary, ID: uint64(requester.connection), Data: []byte(temp)})
		worker.begin()
		worker.send(temp, "reply")
		worker.send(orders, "other work")
		requester.close()
		r.equal("the commit", worker.end(link.Commit, link.Fail).Code, link.Code(0))
		worker.send(temp, "late")
		worker.subscribe(orders).expect("other work")
		r.equal("dropped", worker.figure("queue://ActiveMQ.Statistics.Broker", "droppedCount"), int64(2))
	})
}

func TestAGroupStoredInFormat1GoesOnWithItsLaterMessages(t *testing.T) {
	r := newRig(t)
	c := r.client()
	c.send(orders, "old", group("g"))
	narrowed := 0
	for _, q := range r.follower.Queues {
		for _, lane := range q.Lanes {
			for _, p := range lane.Pages {
				for k := range p.Keys(p.Live) {
					p.Ref(k).Group = uint64(crc32.ChecksumIEEE([]byte("g")))
					narrowed++
				}
			}
		}
	}
	r.equal("messages narrowed", narrowed, 1)
	r.failover()
	first, second := c.subscribe(orders), c.subscribe(orders)
	c.send(orders, "new", group("g"))
	first.expect("old", "new")
	second.expect()
}

func TestAMessageExpiresOnTimeWhileItWaitsAndFreesItsGroup(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.policy(orders, "backoff", "1m")
		c := r.client()
		c.send(orders, "a1", group("a"), r.expiresIn(3*time.Second))
		s := c.subscribe(orders)
		s.settleAs(s.expect("a1")[0], link.Fail)
		c.send(orders, "a2", group("a"))
		r.sleep(3 * time.Second)
		s.expect("a2")
		c.subscribe(dlq).expect("a1")
	})
}
