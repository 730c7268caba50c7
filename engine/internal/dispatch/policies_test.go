package dispatch_test

import (
	"strconv"
	"testing"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/policy"
)

func TestNewPoliciesReachManyQueuesInTurns(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.edge().connect("")
	for n := range 5000 {
		c.push(c.sending(message.Address("queue://many."+strconv.Itoa(n)), "x"))
	}
	c.step()
	together := func() (n int) {
		for _, q := range r.queues() {
			if q.Together == "all" {
				n++
			}
		}
		return n
	}
	set, err := policy.Written{"queue://many.*": {"together": "all"}}.Parse()
	r.check(err)
	r.pace = slowPace
	r.leader.SetPolicies(set)
	r.beat()
	r.equal("one call has reached them all", together() == 5000, false)
	r.settle()
	r.equal("queues under the new policy", together(), 5000)
}
