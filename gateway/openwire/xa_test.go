package openwire_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/gateway/openwire/frame"
)

// steps takes a branch through steps that must succeed.
func (c *client) steps(id frame.TransactionID, steps ...byte) {
	c.t.Helper()
	for _, s := range steps {
		c.request(step(id, s))
	}
}

func (c *client) expectInDoubt(want ...frame.TransactionID) {
	c.t.Helper()
	if got := c.request(&frame.TransactionInfo{Step: frame.Recover}).Transactions; !slices.Equal(got, want) {
		c.t.Fatalf("%v are in doubt, want %v", got, want)
	}
}

// cut loses a connection, and waits until the broker has noticed.
func (b *broker) cut(c *client) {
	b.t.Helper()
	c.socket.Close()
	b.dial(resuming(c))
}

func TestPreparedBranchOutlastsItsConnectionAndAnOpenOneDoesNot(t *testing.T) {
	b := start(t)
	c := b.dial()
	c.send(orders, "a", "b", "c")
	c.consume(orders)
	run := c.receive("a", "b", "c")
	for i, name := range []string{"committed", "rolled back", "open"} {
		c.steps(xid(name), frame.Begin)
		c.work(xid(name), results, name, run[i])
		c.steps(xid(name), frame.End)
	}
	c.steps(xid("committed"), frame.Prepare)
	c.steps(xid("rolled back"), frame.Prepare)
	b.cut(c)

	manager := b.dial()
	manager.expectInDoubt(xid("committed"), xid("rolled back"))
	manager.consume(orders)
	manager.receive("c")
	manager.expectNothing()
	b.holds(results)
	manager.refused(step(xid("open"), frame.Prepare), "XAException", "xaErrorCode:100")
	manager.steps(xid("committed"), frame.CommitTwoPhase, frame.CommitTwoPhase)
	manager.steps(xid("rolled back"), frame.Rollback)
	manager.receive("b")
	manager.expectInDoubt()
	b.holds(results, "committed")
}

func TestBranchCommitsInOnePhaseWithAllItsWork(t *testing.T) {
	b := start(t)
	first, second, id := b.dial(), b.dial(), xid("joined")
	for _, c := range []*client{first, second, first} {
		c.steps(id, frame.Begin)
		c.work(id, results, "part")
		c.steps(id, frame.End)
	}
	first.refused(step(id, frame.CommitTwoPhase), "XAException", "xaErrorCode:-6")
	b.holds(results)
	second.steps(id, frame.CommitOnePhase)
	b.holds(results, "part", "part", "part")
}

func TestBadStepsGetTheirXACodes(t *testing.T) {
	b := start(t)
	c, id := b.dial(), xid("spoilt")
	c.refused(step(xid("unknown"), frame.CommitTwoPhase), "XAException", "xaErrorCode:-4")
	c.refused(step(xid(strings.Repeat("x", 65)), frame.Begin), "XAException", "xaErrorCode:-5")
	c.steps(id, frame.Begin)
	c.work(id, results, "dropped")
	c.work(id, queue("a.>.b"), "refused")
	c.steps(id, frame.End)
	c.refused(step(id, frame.Prepare), "XAException", "xaErrorCode:100")
	c.expectInDoubt()
	b.holds(results)
}

func TestBranchWithoutWorkVotesReadOnly(t *testing.T) {
	c := start(t).dial()
	c.steps(xid("empty"), frame.Begin, frame.End)
	if vote := c.request(step(xid("empty"), frame.Prepare)).Result; vote != 3 {
		t.Errorf("it voted %d, want XA_RDONLY", vote)
	}
	c.expectInDoubt()
}
