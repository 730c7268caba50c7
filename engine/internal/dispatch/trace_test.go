package dispatch_test

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/trace"
	"github.com/sluicemq/sluice/internal/access"
)

// observer reads the steps as a collector does.
type observer struct {
	*consumer
	raw      []byte
	key      trace.Key
	ways     map[trace.Number][]string
	byDigest map[uint64][]trace.Number
	gaps     []trace.Gap
}

func (r *rig) observer() *observer {
	o := &observer{consumer: r.edge().connect("observer").subscribeWith(1<<30, durable("steps", "", trace.Topic)),
		ways: map[trace.Number][]string{}, byDigest: map[uint64][]trace.Number{}}
	o.read()
	o.gaps = nil // The time before the subscription is one.
	return o
}

func (o *observer) read() {
	o.sleep(time.Second)
	for _, d := range o.inbox {
		var batch trace.Batch
		o.check(batch.Read(d.Body, func(e *trace.Entry) {
			words := []string{e.Event.String(), batch.Places[e.Place].Destination, batch.Places[e.Place].Subscription, e.Other, batch.Actors[e.Actor].ClientID}
			o.ways[e.Message] = append(o.ways[e.Message], strings.Join(strings.Fields(strings.Join(words, " ")), " "))
			for _, digest := range e.Digests {
				if !slices.Contains(o.byDigest[digest], e.Message) {
					o.byDigest[digest] = append(o.byDigest[digest], e.Message)
				}
			}
		}))
		o.raw, o.key, o.gaps = append(o.raw, d.Body...), batch.Key, append(o.gaps, batch.Gaps...)
	}
	o.inbox = nil
	o.ackAll()
}

func order(id string) option { return header("orderId", id) }

// wayOf has the steps that have been read of the messages with an orderId.
func (o *observer) wayOf(id string) (steps []string) {
	for _, number := range o.byDigest[o.key.Digest("orderId", []byte(id))] {
		steps = append(steps, o.ways[number]...)
	}
	return steps
}

func (o *observer) expectWay(id string, steps ...string) {
	o.t.Helper()
	o.read()
	o.equal("the way of "+id, o.wayOf(id), steps)
}

func TestATraceFollowsADeadLetterThatIsReplayedMovedAndPurged(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		o, shop := r.observer(), r.edge().connect("shop")
		shop.send(orders, "body", order("4711"))
		worker := r.edge().connect("worker").subscribe(orders)
		worker.settleAs(worker.expect("body")[0], link.Reject)
		worker.unsubscribe()
		r.clear(1, dispatch.Clearing{Action: dispatch.Replay, Queue: "queue://ActiveMQ.DLQ", By: access.Anonymous})
		r.clear(2, dispatch.Clearing{Action: dispatch.Move, Queue: orders, Target: "queue://aside"})
		r.clear(3, dispatch.Clearing{Action: dispatch.Purge, Queue: "queue://aside"})
		o.expectWay("4711", "sent queue://orders shop", "delivered queue://orders worker", "failed queue://orders worker",
			"dead_lettered queue://orders queue://ActiveMQ.DLQ", "replayed queue://ActiveMQ.DLQ queue://orders",
			"moved queue://orders queue://aside", "purged queue://aside")
		r.equal("gaps", o.gaps, []trace.Gap(nil))
	})
}

func TestATraceFollowsCopies(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.policy(orders, "forward", "topic://news")
		o, shop := r.observer(), r.edge().connect("shop")
		reader := r.edge().connect("reader").subscribeWith(10, durable("all", "", "topic://news"))
		shop.send(orders, "body", order("1"))
		reader.ackAll()
		o.expectWay("1", "sent queue://orders shop", "sent topic://news queue://orders shop", "sent topic://news reader:all topic://news",
			"delivered topic://news reader:all reader", "acknowledged topic://news reader:all reader")
	})
}

func TestATraceSaysWhyAMessageNeverCame(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.policy("queue://small", "max-length", "1", "overflow", "drop-oldest")
		o, shop := r.observer(), r.edge().connect("shop")
		shop.send("queue://small", "", order("pushed out"))
		shop.send("queue://small", "")
		o.expectWay("pushed out", "sent queue://small shop", "dropped queue://small")

		shop.send(orders, "", keyed("k"))
		shop.send(orders, "", keyed("k"), order("repeated"))
		o.expectWay("repeated", "duplicate queue://orders shop")

		shop.send(orders, "", order("stale"), r.expiresIn(time.Second))
		r.sleep(2 * time.Second)
		o.expectWay("stale", "sent queue://orders shop", "expired queue://orders", "dead_lettered queue://orders queue://ActiveMQ.DLQ")

		shop.send(orders, "", order("late"), scheduled(message.Schedule{Delay: 5000}))
		o.expectWay("late", "scheduled queue://orders shop")
		r.sleep(5 * time.Second)
		o.expectWay("late", "scheduled queue://orders shop", "sent queue://orders")
	})
}

func TestATraceShowsHowATransactionEnded(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		o, shop := r.observer(), r.edge().connect("shop")
		for op, last := range map[link.Op]string{link.Commit: "sent", link.Abort: "dropped"} {
			shop.begin()
			shop.send(orders, "", order(last))
			shop.end(op, link.Fail)
			o.read()
			way := o.wayOf(last)
			r.equal("steps", len(way), 2)
			r.equal("events", []string{way[0], strings.Fields(way[1])[0]}, []string{"staged queue://orders shop", last})
		}
	})
}

func TestATraceHasOnlyTheValuesThatAPolicyNames(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.policies(map[message.Address]map[string]string{orders: {"trace-headers": "region"}, "queue://private": {"trace": "false"}})
	o, shop := r.observer(), r.client()
	shop.send(orders, "secret body", order("secret order"), header("region", "Bavaria"), header("correlation-id", "secret id"), group("secret group"))
	shop.send("queue://private", "body", order("private"))
	worker := shop.subscribe("queue://private")
	worker.settleAs(worker.expect("body")[0], link.Reject)
	o.expectWay("private")
	r.equal("messages", len(o.ways), 1)
	r.equal("steps", len(o.wayOf("secret order")), 1)
	r.equal("a secret is there", bytes.Contains(o.raw, []byte("secret")), false)
	r.equal("the named header is there", bytes.Contains(o.raw, []byte("Bavaria")), true)
}

func TestTheNextLeaderPublishesTheStepsThatWereCommitted(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	o, shop := r.observer(), r.edge().connect("shop")
	worker := r.edge().connect("worker").subscribe(orders)
	shop.send(orders, "", order("confirmed"))
	worker.ackAll()
	shop.push(shop.sending(orders, "", order("under way")))
	r.work() // The leader takes it, and fails before that is committed.
	r.failover()
	r.failover()
	o.expectWay("confirmed", "sent queue://orders shop", "delivered queue://orders worker", "acknowledged queue://orders worker")
	o.expectWay("under way", "sent queue://orders shop", "delivered queue://orders worker")
	r.equal("a gap is noted", len(o.gaps) > 0, true)
}

func TestAnIdleTraceWritesNothingAndLeavesNoGap(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	o := r.observer()
	r.client().send(orders, "")
	for range 3 {
		o.read()
	}
	before := r.logged
	o.read()
	r.equal("logged", r.logged-before, 0)
	r.failover()
	o.read()
	r.equal("gaps", o.gaps, []trace.Gap(nil))
}

func TestStepsOnAFullDiskBecomeAGap(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	o, shop := r.observer(), r.edge().connect("shop")
	shop.send(orders, "", order("1"))
	o.read()
	r.setDisk(true, false)
	at := r.now
	r.purge(1, "")
	o.expectWay("1", "sent queue://orders shop")
	r.equal("a gap covers the purge", len(o.gaps) == 1 && o.gaps[0].Began <= at && at <= o.gaps[0].Ended, true)
}

func TestAFloodShedsItsNormalStepsAndNoOthers(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	o, shop := r.observer(), r.edge().connect("shop")
	for n := range 300 { // Each message to their topic makes a step for each.
		shop.subscribeWith(0, durableNamed(n, "")).unsubscribe()
	}
	topic := durableNamed(0, "").Sources[0]
	for n := range 2000 {
		shop.push(shop.sending(topic, "", order(strconv.Itoa(n))))
	}
	shop.send(topic, "", order("stale"), r.expiresIn(-time.Second))
	shop.send(orders, "", order("bystander"))
	o.expectWay("bystander", "sent queue://orders shop")
	r.equal("steps of the first", len(o.wayOf("0")), 301)
	r.equal("steps of the last", len(o.wayOf("1999")) < 301, true)
	r.equal("the failure", slices.Contains(o.wayOf("stale"), "expired "+string(topic)), true)
	r.equal("the gap's destination", o.gaps[0].Destination, string(topic))
}

func TestNoWildcardGetsTheSteps(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	o, all := r.observer(), r.client().subscribe("topic://ActiveMQ.Advisory.>")
	r.client().send(orders, "", order("1"))
	o.expectWay("1", "sent queue://orders")
	r.equal("it has steps", slices.ContainsFunc(all.inbox, func(d *delivery) bool { return d.To == trace.Topic }), false)
}
