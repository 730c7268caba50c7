package dispatch_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

func TestTransactionTakesEffectAtCommit(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		c.send("queue://in", "job")
		in, out := c.subscribe("queue://in"), c.subscribe(orders)
		c.begin()
		in.ackAll()
		c.send(orders, "low")
		c.send(orders, "high", priority(9))
		c.send(prices, "news")
		c.send(orders, "later", scheduled(message.Schedule{Delay: 1000}))
		c.subscribe(prices)
		in.unsubscribe() // what the transaction has acknowledged stays with it
		out.expect()
		r.equal("refusal", c.end(link.Commit, link.Keep).Code, link.Code(0))
		out.expect("high", "low")
		c.feed.expect("news")
		c.subscribe("queue://in").expect()
		r.sleep(time.Second)
		out.expect("later")
	})
}

func TestAPlainSubscriberGetsNothingOfACommitThatIsLost(t *testing.T) {
	r := newRig(t)
	c := r.client()
	c.subscribe(prices)
	c.begin()
	c.send(prices, "news")
	c.push(link.Command{Op: link.Commit, ID: uint64(c.connection), Tx: c.tx})
	r.work()
	r.failover()
	c.feed.expect("news")
}

func TestAbortDropsSendsAndKeepsOrFailsDeliveries(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		c.send(orders, "x")
		s := c.subscribe(orders)
		d := s.expect("x")[0]
		c.begin()
		c.send(orders, "never")
		s.ackAll()
		s.held = append(s.held, d)
		c.end(link.Abort, link.Keep)
		s.expect()

		c.begin()
		s.ackAll()
		c.end(link.Abort, link.Fail)
		r.equal("count", s.expect("x")[0].Count, uint64(1))
		s.ackAll()
		r.equal("bodies stored", r.stored(), 0)
	})
}

func TestTransactionThatDoesNotFitIsRejectedWhole(t *testing.T) {
	r := newRig(t)
	r.policy(orders, "max-length", "2", "overflow", "reject")
	c := r.client()
	c.begin()
	c.send("queue://other", "x")
	c.fill(orders, 3)
	r.equal("commit", c.end(link.Commit, link.Keep).Code, link.OverLimit)
	r.equal("bodies stored", r.stored(), 0)
}

func TestRefusedMessageFailsItsWholeTransaction(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		c.begin()
		c.send(orders, "half")
		r.equal("send", c.ask(c.sending("temp-queue://gone", "other half")).Code, link.NotFound)
		r.equal("commit refused", c.end(link.Commit, link.Keep).Code != 0, true)
		r.equal("bodies stored", r.stored(), 0)
	})
}

func TestOpenTransactionOfADeadEdgeIsRolledBack(t *testing.T) {
	r := newRig(t)
	c := r.client()
	c.send(orders, "job")
	s := c.subscribe(orders)
	c.begin()
	s.ackAll()
	c.send(orders, "never")
	c.vanish()
	r.failover()
	r.sleep(time.Minute)
	r.client().subscribe(orders).expect("job")
}

func TestLargeCommitIsFinishedByTheNextLeaderWithoutItsEdge(t *testing.T) {
	r := newRig(t)
	c := r.client()
	c.begin()
	sent := c.fill(orders, 80_000)
	c.push(link.Command{Op: link.Commit, Tx: c.tx})
	r.work()
	if size := len(r.uncommitted[0].data); size > 3<<20 {
		t.Fatalf("the commit took an entry of %d bytes", size)
	}
	r.commit()
	r.equal("done after one entry", c.isDone(c.seq), false)
	c.vanish()
	r.failover()
	r.sleep(time.Minute)
	s := r.client().subscribe(orders)
	r.equal("messages", strings.Join(s.headers("JMSPriority"), ""), strings.Repeat("4", len(sent)))
}

func TestCommitDoesNotOvertakeABlockedOne(t *testing.T) {
	r := newRig(t)
	r.policy(orders, "max-length", "1")
	c := r.client()
	c.send(orders, "0")
	stage := func(to message.Address, text string) link.Command {
		c.begin()
		c.send(to, text)
		return link.Command{Op: link.Commit, ID: uint64(c.connection), Tx: c.tx, Outcome: link.Keep}
	}
	first, second, elsewhere := stage(orders, "1"), stage(orders, "2"), stage("queue://other", "")
	c.tx = 0
	r.equal("the first commit", c.ask(first).Code, link.Blocked)
	c.must(elsewhere)
	s := c.subscribe(orders)
	s.expect("0")
	s.ackAll()
	r.equal("the second, though there is room", c.ask(second).Code, link.Blocked)
	c.heard(link.Unblocked)
	c.must(first)
	r.equal("calls for the second", c.heard(link.Unblocked), 1)
	s.expect("1")
	s.ackAll()
	c.must(second)
	s.expect("2")
}
