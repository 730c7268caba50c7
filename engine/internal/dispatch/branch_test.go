package dispatch_test

import (
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/access"
)

const (
	xid     link.XID        = "1:0a:0b"
	results message.Address = "queue://results"
)

// opening returns a client that has yet to ask for its connection, and the command that does.
func (e *edge) opening(info link.Connection) (*client, link.Command) {
	c := &client{edge: e, connection: message.ConnectionID(e.id<<16 + e.newID()), producers: map[message.Address]uint64{}}
	return c, link.Command{Op: link.OpenConnection, ID: uint64(c.connection), Data: link.Encode(info)}
}

func (e *edge) connectAs(info link.Connection) *client {
	c, open := e.opening(info)
	c.must(open)
	return c
}

// xa returns the code of the answer to a command for the branch xid. EndBranch ends the client's transaction.
func (c *client) xa(op link.Op, outcome link.Outcome) link.Code {
	c.t.Helper()
	tx := c.tx
	c.tx = 0
	return c.ask(link.Command{Op: op, ID: uint64(c.connection), Tx: tx, Outcome: outcome, Data: link.Encode(link.Branch{XID: xid})}).Code
}

func (c *client) mustXA(ops ...link.Op) {
	c.t.Helper()
	for _, op := range ops {
		c.equal("refusal", c.xa(op, link.Fail), link.Code(0))
	}
}

func (c *client) recover() link.XIDs {
	xids, err := link.Decode[link.XIDs](c.ask(link.Command{Op: link.Recover, ID: uint64(c.connection)}).Data)
	c.check(err)
	return xids
}

// process takes an order and sends a result, in a transaction that it leaves open.
func (c *client) process() *consumer {
	worker := c.subscribe(orders)
	c.send(orders, "order")
	c.begin()
	worker.settleAs(worker.expect("order")[0], link.Ack)
	c.send(results, "result")
	return worker
}

func TestPreparedBranchOutlastsItsEdge(t *testing.T) {
	for name, op := range map[string]link.Op{"commit": link.CommitBranch, "rollback": link.RollbackBranch} {
		t.Run(name, func(t *testing.T) {
			inAnyWeather(t, func(r *rig) {
				first := r.client()
				first.process()
				first.mustXA(link.EndBranch, link.PrepareBranch)
				first.vanish()
				r.sleep(time.Minute)
				r.sleep(time.Minute)

				c := r.client()
				worker, reader := c.subscribe(orders), c.subscribe(results)
				worker.expect()
				reader.expect()
				r.equal("in doubt", c.recover(), link.XIDs{xid})
				c.mustXA(op, op)
				r.equal("in doubt", c.recover(), link.XIDs{})
				if op == link.CommitBranch {
					worker.expect()
					reader.expect("result")
					r.equal("a late rollback", c.xa(link.RollbackBranch, link.Fail), link.Committed)
				} else {
					r.equal("redelivered", worker.expect("order")[0].Redelivered, true)
					reader.expect()
					r.equal("a late commit", c.xa(link.CommitBranch, 0), link.RolledBack)
				}
			})
		})
	}
}

// The rig allows four.
func TestBranchesThatAwaitTheirDecisionAreBounded(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		step := func(c *client, op link.Op, name byte) link.Code {
			if op == link.EndBranch {
				c.begin()
				c.send(results, string(name))
			}
			tx := c.tx
			c.tx = 0
			return c.ask(link.Command{Op: op, ID: uint64(c.connection), Tx: tx, Data: link.Encode(link.Branch{XID: link.NewXID(1, []byte{name}, nil)})}).Code
		}
		must := func(c *client, op link.Op, names string) {
			for _, name := range []byte(names) {
				r.equal(string(name), step(c, op, name), link.Code(0))
			}
		}
		first, second, third := r.client(), r.client(), r.client()
		must(first, link.EndBranch, "aba")
		r.equal("over half for one connection", step(first, link.EndBranch, 'x'), link.OverLimit)
		must(first, link.PrepareBranch, "ab")
		must(second, link.EndBranch, "cd")
		r.equal("over the limit", step(third, link.EndBranch, 'y'), link.OverLimit)
		r.equal("preparing a refused branch", step(third, link.PrepareBranch, 'y'), link.RolledBack)
		must(third, link.CommitBranch, "a")
		must(third, link.EndBranch, "e")
		r.equal("at the limit again", step(third, link.EndBranch, 'z'), link.OverLimit)
		third.subscribe(results).expect("a", "a")
	})
}

func TestBranchCommitsInOnePhaseOnlyWhenAsked(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.client()
		reader := c.subscribe(results)
		r.equal("an unknown branch", c.xa(link.PrepareBranch, 0), link.NotFound)
		for range 2 { // An XID may be used again once its branch is over.
			c.begin()
			c.send(results, "result")
			c.mustXA(link.EndBranch)
			r.equal("in doubt", c.recover(), link.XIDs{})
			r.equal("a second phase without a first", c.xa(link.CommitBranch, 0), link.Invalid)
			reader.expect()
			c.must(link.Command{Op: link.CommitBranch, ID: uint64(c.connection), Data: link.Encode(link.Branch{XID: xid, OnePhase: true})})
			reader.expect("result")
		}
		for _, bad := range []link.XID{"", "1:0a", "1:0A:0b", "x:0a:0b", link.NewXID(1, make([]byte, 65), nil)} {
			r.equal(string(bad), c.ask(link.Command{Op: link.PrepareBranch, ID: uint64(c.connection), Data: link.Encode(link.Branch{XID: bad})}).Code, link.Invalid)
		}
	})
}

func TestRollbackCanLeaveDeliveriesWithTheirConsumer(t *testing.T) {
	r := newRig(t)
	c := r.client()
	worker := c.subscribe(orders)
	c.send(orders, "order")
	order := worker.expect("order")[0]
	c.begin()
	worker.settleAs(order, link.Ack)
	c.mustXA(link.EndBranch, link.PrepareBranch)
	r.equal("rollback", c.xa(link.RollbackBranch, link.Keep), link.Code(0))
	r.equal("the edge is told", c.heard(link.Concluded), 1)
	worker.expect()
	worker.settleAs(order, link.Ack)
	r.equal("left", c.figure(orders, "size"), int64(0))
}

func TestConnectionsThatJoinABranchCommitOrFailTogether(t *testing.T) {
	for _, lost := range []bool{false, true} {
		r := newRig(t)
		r.stormy = true
		a, b := r.client(), r.client()
		reader := b.subscribe(results)
		a.begin()
		a.send(results, "a")
		a.mustXA(link.EndBranch)
		b.begin()
		b.send(results, "b")
		if lost {
			a.close()
			r.equal("end", b.xa(link.EndBranch, link.Fail), link.RolledBack)
			r.equal("prepare", b.xa(link.PrepareBranch, 0), link.RolledBack)
			reader.expect()
			r.equal("stored", r.stored(), 0)
		} else {
			b.mustXA(link.EndBranch, link.PrepareBranch, link.CommitBranch)
			reader.expect("a", "b")
		}
	}
}

func TestReplayedBranchTakesEffectOnce(t *testing.T) {
	steps := []link.Op{link.EndBranch, link.PrepareBranch, link.CommitBranch}
	for done := range len(steps) + 1 {
		r := newRig(t)
		r.stormy = true
		reader := r.client().subscribe(results)
		for _, ops := range [][]link.Op{steps[:done], steps} {
			c := r.edge().connectAs(link.Connection{ClientID: "app", Session: "one"})
			c.begin()
			c.send(results, "result")
			c.mustXA(ops...)
			c.vanish()
			r.sleep(time.Minute)
			r.sleep(time.Minute)
		}
		reader.expect("result")
	}
}

func TestPreparedBranchIsNotForOthers(t *testing.T) {
	r := newRig(t)
	hash := access.HashWith("secret", 1)
	r.check(r.leader.SetUsers(access.Users{
		"ann": {Name: "ann", Hash: hash, Send: []message.Address{"queue://>"}},
		"bob": {Name: "bob", Hash: hash},
	}.Encode()))
	e := r.edge()
	as := func(user string) *client { return e.connectAs(link.Connection{User: user, Verified: true}) }
	ann, again, bob := as("ann"), as("ann"), as("bob")
	ann.begin()
	ann.send(results, "result")
	ann.mustXA(link.EndBranch, link.PrepareBranch)
	r.equal("what bob recovers", bob.recover(), link.XIDs{})
	r.equal("bob's rollback", bob.xa(link.RollbackBranch, link.Fail), link.Forbidden)
	again.begin()
	again.send(results, "more")
	r.equal("more work", again.xa(link.EndBranch, link.Fail), link.InUse)
	again.mustXA(link.CommitBranch)
	r.equal("stored", r.stored(), 1)
}

func TestOperatorResolvesABranchInDoubt(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.edge().connect("app")
		worker := c.process()
		c.mustXA(link.EndBranch)
		r.equal("before the prepare", r.leader.Operator().Resolve(xid, true).Code, link.NotFound)
		c.mustXA(link.PrepareBranch)
		var listed []dispatch.InDoubt
		r.leader.Operator().InDoubt(func(b dispatch.InDoubt) { listed = append(listed, b) })()
		r.equal("listed", listed, []dispatch.InDoubt{{XID: xid, ClientID: "app", Prepared: r.now, Shards: []link.ShardID{link.Home}}})
		r.equal("refusal", r.leader.Operator().Resolve(xid, false), (*link.Error)(nil))
		r.step()
		worker.expect("order")
		r.equal("the manager's commit", c.xa(link.CommitBranch, 0), link.RolledBack)
	})
}

func TestFailedPartDoomsItsBranch(t *testing.T) {
	for _, failsFirst := range []bool{false, true} {
		r := newRig(t)
		r.stormy = true
		good, bad := r.client(), r.client()
		fail := func() {
			bad.begin()
			end := link.Command{Op: link.EndBranch, ID: uint64(bad.connection), Tx: bad.tx, Data: link.Encode(link.Branch{XID: xid, Failed: true})}
			r.equal("end", bad.ask(end).Code, link.RolledBack)
		}
		good.begin()
		good.send(results, "half")
		if failsFirst {
			fail()
			r.equal("end", good.xa(link.EndBranch, link.Fail), link.RolledBack)
		} else {
			good.mustXA(link.EndBranch)
			fail()
		}
		r.equal("prepare", good.xa(link.PrepareBranch, 0), link.RolledBack)
		good.mustXA(link.RollbackBranch)
		r.equal("stored", r.stored(), 0)
	}
}
