package dispatch_test

import (
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/internal/access"
)

// directive does what an edge does with a header.
func directive(name, value string) option {
	return func(m *message.Message) { _ = m.Obey(message.DirectiveOf(name), message.HeaderScalar(value)) }
}

func keyed(key string) option { return directive(message.DuplicateKey, key) }

// sendKeyed sends messages whose texts are their keys.
func (c *client) sendKeyed(to message.Address, keys ...string) {
	c.t.Helper()
	for _, key := range keys {
		c.send(to, key, keyed(key))
	}
}

// fillKeyed sends the numbers from first, each with itself as its key.
func (c *client) fillKeyed(to message.Address, first, count int) {
	for n := first; n < first+count; n++ {
		c.push(c.sending(to, strconv.Itoa(n), keyed(strconv.Itoa(n))))
	}
	c.step()
}

func TestAKeyIsStoredOnceForEachDestination(t *testing.T) {
	const topic = "topic://VirtualTopic.news"
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		reader, virtual := c.subscribe(orders), c.subscribe("queue://Consumer.a.VirtualTopic.news")
		c.sendKeyed(orders, "a", "b", "a")
		reader.expect("a", "b")
		reader.ackAll()
		r.client().sendKeyed(orders, "b", "c")
		c.send(orders, "no key")
		c.send(orders, "an empty key", keyed(""))
		c.send(orders, "an empty key", keyed(""))
		reader.expect("c", "no key", "an empty key", "an empty key")

		c.sendKeyed(topic, "a", "a")
		virtual.expect("a")
		c.must(c.openProducer(results, orders, topic))
		c.sendKeyed(results, "a", "b", "b")
		reader.expect()
		virtual.expect("b")
		c.subscribe(results).expect("a", "b")
		r.equal("repeats", c.figure(orders, "duplicateCount"), int64(5))
	})
}

func TestAKeyIsRememberedThoughNobodyGotItsMessage(t *testing.T) {
	r := newRig(t)
	c := r.client()
	c.must(c.openProducer("topic://news"))
	c.sendKeyed("topic://news", "a")
	r.failover()
	late := c.subscribeWith(10, link.Subscription{Sources: []message.Address{"topic://news"}, Durable: true, Global: true, Name: "late"})
	c.sendKeyed("topic://news", "a", "b")
	late.expect("b")
}

func TestAKeyNeverOutlastsItsTransientMessage(t *testing.T) {
	r := newRig(t)
	c := r.client()
	reader := c.subscribeWith(0, from(orders))
	c.send(orders, "a", keyed("a"), transient)
	r.failover()
	c.send(orders, "a", keyed("a"), transient)
	reader.grant(10)
	r.step()
	reader.expect("a")
}

func TestOnlyTheCommittedSendUsesAKeyUp(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.policy(orders, "forward", "copies; topic://audit")
		first, second, plain := r.client(), r.client(), r.client()
		reader, copies := plain.subscribe(orders), plain.subscribe("queue://copies")
		first.begin()
		first.sendKeyed(orders, "a", "b")
		first.end(link.Abort, link.Fail)

		first.begin()
		second.begin()
		first.sendKeyed(orders, "a", "b", "a", "c")
		second.sendKeyed(orders, "b", "d")
		second.send(orders, "no key")
		plain.sendKeyed(orders, "c")
		for _, c := range []*client{first, second} {
			r.equal("refusal", c.end(link.Commit, link.Fail).Code, link.Code(0))
		}
		plain.sendKeyed(orders, "d")
		reader.expect("c", "a", "b", "d", "no key")
		copies.expect("c", "a", "b", "d", "no key")
		r.equal("repeats", plain.figure(orders, "duplicateCount"), int64(4))
	})
}

func TestALongTransactionIsRepeatedInPartAcrossPages(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.policy(orders, "forward", "copies")
		first, second := r.client(), r.client()
		first.begin()
		first.fillKeyed(orders, 0, 1500)
		second.fillKeyed(orders, 500, 700)
		r.equal("refusal", first.end(link.Commit, link.Fail).Code, link.Code(0))
		r.equal("messages", second.figure(orders, "size"), int64(1500))
		r.equal("copies", second.figure("queue://copies", "size"), int64(1500))
	})
}

func TestAPreparedBranchUsesItsKeysOnlyIfItCommits(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		for _, op := range []link.Op{link.RollbackBranch, link.CommitBranch, link.CommitBranch} {
			c.begin()
			c.sendKeyed(orders, "a")
			c.mustXA(link.EndBranch, link.PrepareBranch, op)
		}
		c.subscribe(orders).expect("a")
		r.equal("repeats", c.figure(orders, "duplicateCount"), int64(1))
	})
}

// A sender dies together with the leader, at any point of the log, and the next begins again from the start.
func TestKeyedMessagesArriveOnceAndInOrderWhereverTheLogIsCut(t *testing.T) {
	t.Parallel()
	const count = 600
	for seed := range uint64(12) {
		r, random := newRig(t), rand.New(rand.NewPCG(seed, 0))
		r.policy(orders, "forward", "copies")
		r.pace = slowPace
		var want []string
		for len(want) < count {
			want = append(want, strconv.Itoa(len(want)))
		}
		for upTo := 100; upTo < count; upTo += 100 {
			c := r.client()
			if random.IntN(2) == 0 {
				c.begin()
			}
			for _, text := range want[:upTo] {
				c.push(c.sending(orders, text, keyed(text)))
			}
			c.push(link.Command{Op: link.Commit, ID: uint64(c.connection), Tx: c.tx, Outcome: link.Fail})
			for r.work(); r.unfinished; {
				r.work()
			}
			for range random.IntN(len(r.uncommitted) + 1) {
				r.replicate()
			}
			c.vanish()
			r.elect()
			r.sleep(time.Minute)
		}
		c := r.client()
		c.fillKeyed(orders, 0, count)
		c.subscribe(orders).expect(want...)
		c.subscribe("queue://copies").expect(want...)
	}
}

func TestARefusedSendKeepsItsKeyAndARepeatNeedsNoRoom(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.policy(orders, "max-length", "1", "overflow", "reject")
		c := r.client()
		c.sendKeyed(orders, "a", "a")
		r.equal("a full queue", c.ask(c.sending(orders, "b", keyed("b"))).Code, link.OverLimit)
		r.purge(1, "")
		c.sendKeyed(orders, "a", "b")
		c.subscribe(orders).expect("b")
	})
}

func TestAScheduledMessageAndALongOneAreTakenOnce(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		reader := c.subscribe(orders)
		for range 2 {
			c.send(orders, "job", keyed("job"), scheduled(message.Schedule{Delay: 1000, Period: 1000, Repeat: 1}))
			long := c.sending(orders, "", keyed("long"))
			long.Upload = c.newID()
			c.must(link.Command{Op: link.Stage, Upload: long.Upload, Data: []byte(strings.Repeat("x", 20_000))})
			c.must(long)
		}
		r.sleep(time.Second)
		r.sleep(time.Second)
		reader.expect("", "job", "job")
		reader.ackAll()
		r.equal("bodies left", r.stored(), 0)
	})
}

func TestDeadLettersAreNeverRepeats(t *testing.T) {
	const deadLetters = "queue://ActiveMQ.DLQ"
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		c.send(deadLetters, "from another broker", keyed("a"), header(message.OriginalDestination, "/queue/results"))
		reader := c.subscribe(orders, results)
		c.sendKeyed(orders, "a")
		c.sendKeyed(results, "a")
		for _, d := range reader.expect("a", "a") {
			reader.settleAs(d, link.Reject)
		}
		r.equal("replayed", r.clear(1, dispatch.Clearing{Action: dispatch.Replay, Queue: deadLetters, By: &access.User{Admin: true}}), int64(3))
		r.equal("messages that came back", len(reader.inbox), 3)
		r.equal("those for one queue", c.figure(results, "size"), int64(2))
	})
}

func TestAWindowHasExactlyTheLastKeys(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.policies(policy.Written{orders: {"duplicate-window": "1500"}, results: {"duplicate-window": "0"}})
		c := r.client()
		c.fillKeyed(orders, 0, 4000)
		c.fillKeyed(orders, 2500, 1500)
		r.equal("after repeats within the window", c.figure(orders, "size"), int64(4000))
		c.fillKeyed(orders, 2499, 1)
		c.fillKeyed(orders, 5000, 1499)
		c.fillKeyed(orders, 2499, 1)
		r.equal("after one from just before it, twice", c.figure(orders, "size"), int64(5500))

		c.sendKeyed(results, "a", "a")
		c.subscribe(results).expect("a", "a")
	})
}

func TestTheOldestKeysGoWhenMemoryIsShortAndAllWithTheirQueue(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.keyMemory = 200 << 10
		c := r.client()
		c.sendKeyed(orders, "old")
		c.sendKeyed(results, "old")
		c.fillKeyed("queue://busy", 0, 2000)
		c.sendKeyed(results, "new")
		c.fillKeyed("queue://busy", 2000, 2000)
		c.sendKeyed(orders, "old")
		c.sendKeyed(results, "new")
		r.equal("messages whose key was forgotten", c.figure(orders, "size"), int64(2))
		r.equal("messages whose key was not", c.figure(results, "size"), int64(2))

		_, refusal := r.leader.Operator().Delete(results)
		r.equal("refusal", refusal, (*link.Error)(nil))
		r.step()
		c.sendKeyed(results, "new")
		c.subscribe(results).expect("new")
	})
}

func TestAMessageIsSentToOneSubscription(t *testing.T) {
	const topic = "topic://VirtualTopic.news"
	inAnyWeather(t, func(r *rig) {
		c := r.edge().connect("app")
		subscription := func(n int) link.Subscription {
			return link.Subscription{Sources: []message.Address{topic}, Durable: true, Name: strconv.Itoa(n), Selector: "wanted"}
		}
		for n := range 10 { // So many share one queue while they are offline.
			c.subscribeWith(0, subscription(n)).unsubscribe()
		}
		virtual := c.subscribe("queue://Consumer.a.VirtualTopic.news")
		to := func(name string) []option {
			return []option{directive(message.ToSubscription, name), directive(message.ToClientID, "app"), keyed("a")}
		}
		for _, name := range []string{"1", "2", "1"} {
			c.send(topic, "for "+name, to(name)...)
		}
		c.send(topic, "for all", header("wanted", "true"))
		r.equal("an unknown subscription", c.ask(c.sending(topic, "", to("other")...)).Code, link.NotFound)
		r.equal("another topic", c.ask(c.sending("topic://other", "", to("1")...)).Code, link.NotFound)
		r.equal("a queue", c.ask(c.sending(orders, "", to("1")...)).Code, link.Invalid)
		virtual.expect("for all")
		c.subscribeWith(10, subscription(0)).expect("for all")
		c.subscribeWith(10, subscription(1)).expect("for 1", "for all")
		c.subscribeWith(10, subscription(2)).expect("for 2", "for all")
	})
}

// BenchmarkKeys sends to a topic without subscribers, so that what a key costs the leader stands out.
func BenchmarkKeys(b *testing.B) {
	for _, window := range []int{0, 1000, 100_000, 800_000} {
		b.Run("window="+strconv.Itoa(window), func(b *testing.B) {
			r := newRig(b)
			r.policy("topic://t", "duplicate-window", strconv.Itoa(window))
			c, sent := r.client(), 0
			batch := func() {
				c.fillKeyed("topic://t", sent, 1000)
				sent += 1000
				r.committed = nil
			}
			heap := func() float64 {
				for range 3 { // The leader lets go of the last entries.
					r.sleep(time.Second)
				}
				r.checkpoint()
				var m runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&m)
				return float64(m.HeapAlloc)
			}
			before := heap()
			for sent < 4*window {
				batch()
			}
			for b.Loop() {
				batch()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*1000), "ns/message")
			b.ReportMetric((heap()-before)/float64(max(window, 1)), "B/key") // This includes a follower and two checkpoints.
			runtime.KeepAlive(r)
		})
	}
}
