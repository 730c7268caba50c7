package dispatch_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

func (c *client) numbered(to message.Address, key, n uint64) link.Command {
	send := c.sending(to, strconv.FormatUint(n, 10))
	send.Bytes, send.Count = key, n
	return send
}

// sendNumbered sends messages whose texts are their sequence numbers, all with one sender key.
func (c *client) sendNumbered(to message.Address, numbers ...uint64) {
	c.t.Helper()
	for _, n := range numbers {
		c.must(c.numbered(to, 7, n))
	}
}

func TestRepeatedSendIsConfirmedButNotStored(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		first, second := r.client(), r.client()
		first.sendNumbered(orders, 1, 2, 5)
		first.sendNumbered(results, 6)
		first.vanish()
		second.sendNumbered(results, 4, 6)
		second.sendNumbered(orders, 2, 5, 7)
		second.must(second.numbered(orders, 8, 1))
		second.subscribe(orders).expect("1", "2", "5", "7", "1")
		second.subscribe(results).expect("6", "4")
	})
}

func TestRefusedSendIsNoRepeat(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		r.policy(orders, "max-length", "1", "overflow", "reject")
		c := r.client()
		c.sendNumbered(orders, 1)
		r.equal("a full queue", c.ask(c.numbered(orders, 7, 2)).Code, link.OverLimit)
		r.policy(orders, "max-length", "10")
		c.sendNumbered(orders, 3, 2, 3)
		c.subscribe(orders).expect("1", "3", "2")
	})
}

func TestNumbersInATransactionCountOnceItCommits(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		reader := r.client().subscribe(orders)
		for _, op := range []link.Op{link.Abort, link.Commit, link.Commit} {
			c := r.client()
			c.begin()
			c.sendNumbered(orders, 1, 2)
			r.equal("refusal", c.end(op, link.Fail).Code, link.Code(0))
		}
		reader.expect("1", "2")
	})
}

func TestReplayThatRacesItsOriginalCommitsOnce(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		original, replay := r.client(), r.client()
		for _, c := range []*client{original, replay} {
			c.begin()
			c.sendNumbered(orders, 1, 2)
		}
		r.equal("refusal", original.end(link.Commit, link.Fail).Code, link.Code(0))
		r.equal("refusal", replay.end(link.Commit, link.Fail).Code, link.Code(0))
		replay.sendNumbered(orders, 3)
		replay.subscribe(orders).expect("1", "2", "3")
	})
}

func TestOnlyTheLatestSendersAreRemembered(t *testing.T) {
	const remembered, senders = 1 << 15, 1<<15 + 1000
	r := newRig(t)
	c := r.client()
	for key := range uint64(senders) {
		c.push(c.numbered(orders, key, 1))
		if key%500 == 0 {
			r.sleep(time.Millisecond)
		}
	}
	r.step()
	r.failover()
	if keys := len(r.follower.Catalog); keys > remembered+20 {
		t.Fatalf("the catalogue has %d keys", keys)
	}
	c.must(c.numbered(orders, senders-1, 1))
	r.equal("after a recent sender's repeat", c.figure(orders, "size"), int64(senders))
	c.must(c.numbered(orders, 0, 1))
	r.equal("after a forgotten sender's repeat", c.figure(orders, "size"), int64(senders+1))
}

func TestClientTakesOverItsOwnConnection(t *testing.T) {
	r := newRig(t)
	info := link.Connection{ClientID: "app", Sole: true, User: "ann", Session: "one"}
	old, e := r.edge().connectAs(info), r.edge()
	try := func(info link.Connection) link.Code {
		c, open := e.opening(info)
		return c.ask(open).Code
	}
	r.equal("another session", try(link.Connection{ClientID: "app", Sole: true, User: "ann", Session: "two"}), link.ClientIDInUse)
	r.equal("another user", try(link.Connection{ClientID: "app", Sole: true, User: "bob", Session: "one"}), link.ClientIDInUse)
	r.equal("evictions", old.heard(link.Evicted), 0)
	r.failover()
	r.equal("the same client", try(info), link.Blocked)
	r.equal("evictions", old.heard(link.Evicted), 1)
	old.close()
	r.equal("once the old one has closed", try(info), link.Code(0))
}
