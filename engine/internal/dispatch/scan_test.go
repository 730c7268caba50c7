package dispatch_test

import (
	"strconv"
	"testing"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
)

func (r *rig) purge(request uint64, selector string) int64 {
	return r.clear(request, dispatch.Clearing{Action: dispatch.Purge, Queue: orders, Selector: selector})
}

// clear takes one step at a time, as an operator's request does.
func (r *rig) clear(request uint64, what dispatch.Clearing) int64 {
	scan := dispatch.Scan{Request: request}
	for !scan.Done {
		r.leader.Begin(r.now, r.next)
		if refusal := r.leader.Operator().Clear(&scan, what); refusal != nil {
			r.check(refusal)
		}
		r.beat()
	}
	r.step()
	return scan.Count
}

func TestPurgeTakesWhatItSelectsOnAnExhaustedDisk(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.edge().connect("")
		var odd []string
		for n := range 1000 {
			c.push(c.sending(orders, strconv.Itoa(n), header("k", strconv.Itoa(n%2))))
			if n%2 == 1 {
				odd = append(odd, strconv.Itoa(n))
			}
			if n%100 == 0 {
				c.step() // so that a page has bodies in several segments
			}
		}
		c.step()
		r.diskFull, r.exhausted = "full", true
		r.equal("purged", r.purge(1, "k = '0'"), int64(500))
		r.checkpoint()
		c.subscribe(orders).expect(odd...)
	})
}

func TestPurgeLogsLessThanAByteAMessage(t *testing.T) {
	t.Parallel()
	const count = 20_000
	r := newRig(t)
	r.edge().connect("").fill(orders, count)
	before := r.logged
	r.equal("purged", r.purge(1, ""), int64(count))
	r.equal("the log has grown by less than a byte a message", r.logged-before < count, true)
	r.checkpoint()
}
