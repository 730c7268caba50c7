package dispatch_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/policy"
)

func (r *rig) policies(written policy.Written) {
	r.t.Helper()
	set, err := written.Parse()
	r.check(err)
	r.leader.SetPolicies(set)
	r.step()
}

func TestMessagesAreForwardedBySelector(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.policy(orders, "forward", "queue://eu where region = 'E;U'; topic://audit.{name}")
		c := r.client()
		audit := c.subscribeWith(10, link.Subscription{Sources: []message.Address{"topic://audit.orders"}, Durable: true, Global: true, Name: "audit"})
		c.send(orders, "near", header("region", "E;U"))
		c.send(orders, "far", transient)
		c.subscribe(orders).expect("near", "far")
		audit.expect("near", "far")
		copied := c.subscribe("queue://eu").expect("near")[0]
		r.equal("the copy's addresses", []message.Address{copied.To, copied.SentTo}, []message.Address{"queue://eu", orders})
	})
}

func TestForwardOnlyKeepsNothingAndCountsWhatNoTargetTakes(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.policy(orders, "forward", "a where n > 0; b where n > 1", "forward-only", "true")
		c, long := r.client(), strings.Repeat("x", 2000)
		c.send(orders, "nobody's")
		c.send(orders, long, header("n", "2"))
		r.equal("bodies", r.stored(), 1)
		c.subscribe(orders).expect()
		c.subscribe("queue://a").expect(long)
		c.subscribe("queue://b").expect(long)
		facts, _ := r.leader.Operator().Destination(orders)
		r.equal("dropped", facts.Counters[state.Dropped], int64(1))
	})
}

func TestCopiesShareTheirMessagesTransactionAndSchedule(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.policy(orders, "forward", "copies where wanted", "forward-only", "true")
		c, copies := r.client(), r.client().subscribe("queue://copies")
		for _, op := range []link.Op{link.Abort, link.Commit} {
			c.begin()
			c.send(orders, "later", header("wanted", "true"), scheduled(message.Schedule{Delay: 5000}))
			c.send(orders, "now", header("wanted", "true"))
			c.send(orders, "never")
			copies.expect()
			r.equal("refusal", c.end(op, link.Fail).Code, link.Code(0))
		}
		copies.expect("now")
		r.sleep(5 * time.Second)
		copies.expect("later")
	})
}

func TestAFullTargetRefusesOnlyWhatItWouldGet(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.policies(policy.Written{orders: {"forward": "small where wanted"}, "queue://small": {"max-length": "1", "overflow": "reject"}})
		c := r.client()
		c.send(orders, "first", header("wanted", "true"))
		r.equal("refusal", c.ask(c.sending(orders, "second", header("wanted", "true"))).Code, link.OverLimit)
		c.send(orders, "third")
		c.subscribe(orders).expect("first", "third")
	})
}

func TestAnOpenProducerFollowsTheForwardPolicyAsItChanges(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		c.send(orders, "before")
		r.policy(orders, "forward", "copies")
		c.send(orders, "during")
		r.policy(orders, "forward", "none", "forward-only", "true")
		c.send(orders, "after")
		c.subscribe(orders).expect("before", "during", "after")
		c.subscribe("queue://copies").expect("during")
	})
}

func TestADeclaredQueueMissesNothingAndStays(t *testing.T) {
	const billing = "queue://Consumer.billing.VirtualTopic.orders"
	inAnyWeather(t, func(r *rig) {
		r.policy(billing, "declare", "true", "remove-idle-after", "1s")
		for range 3 {
			r.now += 2000
			r.settle()
		}
		_, refusal := r.leader.Operator().Delete(billing)
		r.equal("deleting it", refusal.Code, link.InUse)
		c := r.client()
		c.send("topic://VirtualTopic.orders", "first")
		c.subscribe(billing).expect("first")
	})
}
