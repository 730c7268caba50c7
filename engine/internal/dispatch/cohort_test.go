package dispatch_test

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

func durableNamed(n int, selector string) link.Subscription {
	return link.Subscription{Sources: []message.Address{prices}, Durable: true, Name: strconv.Itoa(n), Selector: selector}
}

func (c *client) leaveSubscriptions(count int, selector string) {
	for n := range count {
		sub, command := c.subscribing(0, durableNamed(n, selector))
		c.push(command)
		c.push(link.Command{Op: link.Unsubscribe, ID: sub.id})
	}
	c.step()
}

// subscriptions is what an operator is shown, by name.
func (r *rig) subscriptions() map[string]dispatch.Subscription {
	byName := map[string]dispatch.Subscription{}
	r.leader.Begin(r.now, r.next)
	for next := r.leader.Operator().Subscriptions(func(s dispatch.Subscription) { byName[s.Name] = s }); !next(); {
		r.leader.Begin(r.now, r.next)
	}
	return byName
}

func TestOfflineSubscriptionsAddNothingToAMessagesCost(t *testing.T) {
	t.Parallel()
	cost := func(subscriptions int) int {
		r := newRig(t)
		c := r.edge().connect("client")
		c.leaveSubscriptions(subscriptions, "")
		before := r.logged
		c.fill(prices, 1000)
		written := r.logged - before
		r.equal("the topic's size", c.figure(prices, "size"), int64(1000*subscriptions))
		return written
	}
	if few, many := cost(10), cost(2000); many > few+few/10 {
		t.Fatalf("%d bytes were logged for 10 subscriptions, and %d for 2,000", few, many)
	}
}

func TestOfflineSubscriptionsKeepTheirLimit(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.policy(prices, "max-length", "3", "overflow", "drop-oldest")
		c := r.edge().connect("client")
		c.leaveSubscriptions(20, "")
		c.fill(prices, 5)
		r.equal("dropped", c.figure(prices, "droppedCount"), int64(2*20))
		c.subscribeWith(10, durableNamed(0, "")).expect("2", "3", "4")

		r.policy(prices, "max-length", "3", "overflow", "reject")
		c.consumers[c.lastID].ackAll()
		r.equal("a send while the others are full", c.ask(c.sending(prices, "x")).Code, link.OverLimit)
	})
}

func TestOfflineSubscriptionIsConsumedOnAnExhaustedDisk(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.edge().connect("client")
	c.leaveSubscriptions(20, "")
	sent := c.fill(prices, 20_000)
	r.setDisk(true, true)
	before := r.logged
	s := c.subscribeWith(0, durableNamed(3, ""))
	r.equal("little is copied ahead", r.logged-before < 200_000, true)
	s.grant(math.MaxInt32)
	r.step()
	s.expect(sent...)
}

// published is a message as a subscription's model has it.
type published struct {
	text     string
	priority uint8
	expires  int64
}

// TestSubscriptionsThatComeAndGoGetTheirOwnMessages compares each with a plain list.
func TestSubscriptionsThatComeAndGoGetTheirOwnMessages(t *testing.T) {
	t.Parallel()
	const count, selector = 12, "k = 'yes'"
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t)
		r.pace = rapid.SampledFrom([]time.Duration{0, slowPace}).Draw(t, "pace")
		c := r.edge().connect("client")
		c.leaveSubscriptions(count, selector)
		var lists [count][]published
		var sent, expired int
		publish := func() {
			for range rapid.SampledFrom([]int{1, 5, 300}).Draw(t, "messages") {
				sent++
				m := published{text: fmt.Sprintf("%06d", sent), priority: uint8(sent % 3), expires: r.now + []int64{1000, 1 << 30}[min(sent%50, 1)]}
				k := []string{"no", "yes"}[min(sent%7, 1)]
				c.push(c.sending(prices, m.text, header("k", k), func(out *message.Message) { out.Priority, out.Expires = 5+m.priority, m.expires }))
				for n := 0; n < count && k == "yes"; n++ {
					lists[n] = append(lists[n], m)
				}
			}
		}
		take := func(n, most int) {
			slices.SortStableFunc(lists[n], func(a, b published) int { return cmp.Compare(b.priority, a.priority) })
			var want []string
			for _, m := range lists[n][:min(most, len(lists[n]))] {
				want = append(want, m.text)
			}
			s := c.subscribeWith(uint64(most), durableNamed(n, selector))
			s.expect(want...)
			s.ackAll()
			s.unsubscribe()
			lists[n] = lists[n][len(want):]
		}
		for range 20 {
			n := rapid.IntRange(0, count-1).Draw(t, "subscription")
			switch rapid.SampledFrom([]string{"publish", "publish", "transact", "take", "take", "glance", "renew", "sleep", "failover"}).Draw(t, "action") {
			case "publish":
				publish()
			case "transact":
				c.begin()
				publish()
				c.end(link.Commit, link.Keep)
			case "take":
				take(n, rapid.SampledFrom([]int{1, 100, 10_000}).Draw(t, "most"))
			case "glance": // it leaves again, and perhaps the leader dies, before it has caught up
				s, command := c.subscribing(0, durableNamed(n, selector))
				c.push(command)
				r.beat()
				r.beat()
				c.push(link.Command{Op: link.Unsubscribe, ID: s.id})
				if rapid.Bool().Draw(t, "crash") {
					r.failover()
				}
			case "renew":
				info := durableNamed(n, selector)
				info.Connection, lists[n] = c.connection, nil
				c.must(link.Command{Op: link.Forget, Data: link.Encode(info)})
				take(n, 1)
			case "sleep":
				r.now += 2000
				for n, list := range lists {
					lists[n] = slices.DeleteFunc(list, func(m published) bool { return m.expires <= r.now })
					expired += len(list) - len(lists[n])
				}
			case "failover":
				r.checkpoint()
				r.failover()
			}
			r.step()
			for name, s := range r.subscriptions() {
				n, _ := strconv.Atoi(name)
				r.equal("the depth of "+name, s.Messages, int64(len(lists[n])))
				r.equal("it has bytes, and an oldest message", []bool{s.Bytes > 0, s.Oldest > 0}, []bool{s.Messages > 0, s.Messages > 0})
			}
		}
		for n := range count {
			take(n, math.MaxInt32)
		}
		dead := c.subscribe(dlq)
		r.equal("dead letters", len(dead.inbox), expired)
		dead.ackAll()
		r.equal("bodies stored", r.stored(), 0)
	})
}
