package dispatch_test

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// warmPages counts those of the leader, and those of the follower.
func (r *rig) warmPages() (n int) {
	for id := range r.ahead.Queues {
		for _, lane := range slices.Concat(r.ahead.Queues[id].Lanes, r.follower.Queues[id].Lanes) {
			for _, p := range lane.Pages {
				if !p.Cold() {
					n++
				}
			}
		}
	}
	return n
}

func TestFewPagesAreWarmHoweverLateTheCheckpoint(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.edge().connect("client")
	const subscriptions, messages, mostWarm = 30, 20_000, 1200 // of 2,400 pages on each of two replicas
	var first *consumer
	for n := range subscriptions {
		first = cmp.Or(first, c.subscribeWith(0, link.Subscription{Sources: []message.Address{prices}, Durable: true, Name: strconv.Itoa(n)}))
	}
	var sent []string
	for range 20 {
		sent = append(sent, c.fill(prices, messages/20)...)
		if r.warmPages() > mostWarm {
			t.Fatalf("%d pages are warm", r.warmPages())
		}
	}
	first.grant(messages / 2)
	r.step()
	first.expect(sent[:messages/2]...)
	r.checkpoint()
	r.failover()
	first.grant(messages)
	r.step()
	first.expect(sent[messages/2:]...)
}

func TestOverdueJobsFireInOrderWithFewLoads(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.client()
	const jobs = 80_000 // more than two rounds
	delay := func(n int) int64 { return 1 + int64(n*7919%50) }
	var order []int
	for n := range jobs {
		order = append(order, n)
		c.push(c.sending(orders, strconv.Itoa(n), scheduled(message.Schedule{Delay: delay(n)})))
	}
	s := c.subscribe(orders)
	r.checkpoint()
	r.failover()
	r.sleep(time.Second)
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(delay(a), delay(b)) })
	var want []string
	for _, n := range order {
		want = append(want, strconv.Itoa(n))
	}
	s.expect(want...)
	if r.trips > jobs/100 {
		t.Fatalf("%d loads for %d jobs", r.trips, jobs)
	}
}

func TestMessagesOfOnePageExpireAtTheirOwnTimes(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		dead := c.subscribe(dlq)
		for _, text := range []string{"3", "1", "2"} {
			seconds, _ := strconv.Atoi(text)
			c.fill(orders, 200)
			c.send(orders, text, r.expiresIn(time.Duration(seconds)*time.Second))
		}
		for _, text := range []string{"1", "2", "3"} {
			r.checkpoint()
			r.sleep(time.Second)
			dead.expect(text)
		}
	})
}

func TestDeadEdgeIsClearedAwayInBoundedEntriesByAnyLeader(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	doomed, heir := r.edge().connect("worker"), r.client()
	const queues, each = 100, 2500 // giving them all back takes over two entries
	for n := range queues {
		doomed.subscribe(message.Address("queue://Consumer.c" + strconv.Itoa(n) + ".VirtualTopic.t"))
	}
	sent := heir.fill("topic://VirtualTopic.t", each)
	doomed.vanish()
	r.now += 2000
	r.work()
	if len(r.uncommitted) != 1 || len(r.uncommitted[0].data) > 2<<20+64<<10 {
		t.Fatalf("the first entry has %d bytes", len(r.uncommitted[0].data))
	}
	r.commit()
	r.edges = append(r.edges, doomed.edge)
	r.failover()
	r.equal("the edge, half gone, is told so", doomed.expired, true)
	r.edges = r.edges[:1]
	for _, queue := range []message.Address{"queue://Consumer.c0.VirtualTopic.t", "queue://Consumer.c99.VirtualTopic.t"} {
		last := heir.subscribe(queue).expect(sent...)[each-1]
		r.equal("its history", []any{last.Redelivered, last.Count}, []any{true, uint64(1)})
	}
	heir.connect("worker")
}

func TestIdleTimeCountsFromTheLastSubscriberThoughLooksAreRare(t *testing.T) {
	r := newRig(t)
	r.policy("topic://>", "remove-idle-after", "1s")
	c := r.client()
	for n := range 10_000 { // which are looked over every two seconds
		c.push(c.openProducer(message.Address("topic://idle." + strconv.Itoa(n))))
	}
	s := c.subscribe(prices)
	r.sleep(1900 * time.Millisecond)
	s.unsubscribe()
	r.sleep(200 * time.Millisecond)
	r.equal("one that was idle for long is there", c.statistics("topic://idle.0") != nil, false)
	r.equal("the one just left is there", c.statistics(prices) != nil, true)
	r.sleep(time.Second)
	r.equal("it is there later", c.statistics(prices) != nil, false)
}

func TestJobsFireDuringAFloodOfSends(t *testing.T) {
	r := newRig(t)
	c := r.client()
	s := c.subscribe(orders)
	c.send(orders, "due", scheduled(message.Schedule{Delay: 1000}))
	for range 200 {
		c.push(c.sending("queue://flooded", strings.Repeat("x", 64<<10)))
	}
	r.now += 1000
	r.work()
	r.commit()
	s.expect("due")
	r.equal("the flood is over", len(c.undone) == 0, false)
}

func TestDeliveriesThatAreHeldAreBoundedWhateverTheCredit(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.client()
	const queues, each, mostHeld = 64, 17_000, 1 << 20
	var greedy []*consumer
	for n := range queues {
		greedy = append(greedy, c.subscribeWith(0, from(message.Address("queue://Consumer.c"+strconv.Itoa(n)+".VirtualTopic.t"))))
	}
	c.fill("topic://VirtualTopic.t", each)
	held := 0
	for _, s := range greedy[:queues-1] {
		s.grant(each)
		r.step()
		held += len(s.held)
		s.inbox, s.held, c.delivered = nil, nil, nil
	}
	r.equal("held", held, mostHeld+4096)
	last := greedy[queues-1]
	last.grant(each)
	r.step()
	r.equal("what a newcomer gets", len(last.inbox), 4096)
	for len(last.held) > 0 {
		last.ackAll()
	}
	r.equal("what it gets as it acknowledges", len(last.inbox), each)
	greedy[0].unsubscribe()
	greedy[1].unsubscribe()
	r.sleep(100 * time.Millisecond)
	r.equal("what one that was held back gets once others have left", len(greedy[queues-2].inbox), each-4096)
}
