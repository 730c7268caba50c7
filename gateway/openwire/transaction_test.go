package openwire_test

import (
	"testing"

	"github.com/sluicemq/sluice/gateway/openwire/frame"
)

func (c *client) begin() frame.TransactionID {
	id := frame.TransactionID{Type: frame.LocalTransaction, Connection: c.info.ID, Value: c.newID().Value}
	c.post(step(id, frame.Begin))
	return id
}

func xid(name string) frame.TransactionID {
	return frame.TransactionID{Type: frame.XATransaction, Format: 7, Global: name, Branch: "\x00\xff"}
}

func step(id frame.TransactionID, step byte) *frame.TransactionInfo {
	return &frame.TransactionInfo{ID: id, Step: step}
}

// work sends a text and acknowledges a run of deliveries in a transaction.
func (c *client) work(id frame.TransactionID, to frame.Destination, text string, run ...*frame.MessageDispatch) {
	m := c.text(to, text)
	m.Transaction = id
	c.post(m)
	if len(run) > 0 {
		acknowledgement := ack(frame.AckConsumed, run...)
		acknowledgement.Transaction = id
		c.post(acknowledgement)
	}
}

var results = queue("results")

func TestRollbackLeavesDeliveriesWithTheClient(t *testing.T) {
	b := start(t)
	c := b.dial()
	c.send(orders, "a", "b", "c")
	consumer := c.consume(orders)
	run := c.receive("a", "b", "c")
	id := c.begin()
	c.work(id, results, "dropped", run[:2]...)
	c.request(step(id, frame.Rollback))
	c.expectNothing()
	id = c.begin()
	c.work(id, results, "kept", run[0])
	b.holds(results)
	c.request(step(id, frame.CommitOnePhase))
	c.closeConsumer(consumer, frame.NoneDelivered)
	b.holds(results, "kept")
	b.holds(orders, "b:1", "c")
}

func TestTransactionThatLostASendCannotCommit(t *testing.T) {
	b := start(t)
	c := b.dial()
	for cause, to := range map[string]frame.Destination{"must come last": queue("a.>.b"), "was refused": {Type: frame.TempQueue, Name: "gone"}} {
		id := c.begin()
		c.work(id, results, "dropped")
		c.work(id, to, "refused")
		c.refused(step(id, frame.CommitOnePhase), "TransactionRolledBackException", cause)
		c.refused(step(id, frame.CommitOnePhase), "TransactionRolledBackException", "has ended")
		c.request(step(id, frame.Rollback))
	}
	b.holds(results)
}

func TestTransactionCannotConsumeWhatLiesBetweenItsMessages(t *testing.T) {
	b := start(t)
	c := b.dial()
	c.send(orders, "a", "b", "c")
	c.consume(orders)
	run := c.receive("a", "b", "c")
	id := c.begin()
	c.work(id, results, "dropped", run[2], run[0]) // A client that sorts its prefetch by priority may do this.
	c.refused(step(id, frame.CommitOnePhase), "TransactionRolledBackException", "one by one")
	b.holds(results)
}
