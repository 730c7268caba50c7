package dispatch_test

import (
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/link"
)

func TestWhatATransactionAcrossShardsAcknowledgedIsKeptOnlyForAWhile(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		s := c.subscribe(orders)
		take := func(shards ...byte) {
			c.send(orders, long)
			s.expect(long)
			c.begin()
			s.ackAll()
			c.must(link.Command{Op: link.Prepare, Tx: c.tx, Count: uint64(r.now), Data: shards})
			c.end(link.Commit, link.Keep)
		}
		take()
		r.equal("bodies stored after work on one shard", r.stored(), 0)

		take(0, 1)
		r.sleep(9 * time.Minute)
		r.equal("bodies stored, with the record", r.stored(), 2)
		r.sleep(time.Minute)
		r.equal("bodies stored after ten minutes", r.stored(), 0)

		take(0, 1)
		r.setDisk(true, false)
		r.equal("bodies stored on a full disk", r.stored(), 0)
	})
}
