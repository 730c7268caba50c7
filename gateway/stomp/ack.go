package stomp

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// browsedAck is the ack header of a browsed message. Clients acknowledge those too, to no effect.
const browsedAck = "browsed"

// ackBase is added to a delivery's number to make its ack header. It differs between connections, so that
// a client that has reconnected cannot consume one message with the ack of another.
func (c *connection) ackBase() uint64 { return uint64(c.ID()) >> 24 }

// settle handles ACK and NACK.
func (c *connection) settle(f *frame.Frame) error {
	if f.Command == frame.Nack && c.version == frame.V10 && c.names.Dialect != dialect.RabbitMQ {
		return errors.New("STOMP 1.0 has no NACK: connect with accept-version:1.2")
	}
	var tx *session.Tx
	number, held, err := c.heldDelivery(f)
	if name, found := f.Lookup("transaction"); found && err == nil {
		tx, err = c.transaction(name)
	}
	if err != nil {
		return err
	}
	outcome, cumulative := link.Ack, true
	if f.Command == frame.Nack {
		outcome, cumulative = c.nackOutcome(f), c.names.Dialect == dialect.RabbitMQ
	}
	switch {
	case !held:
	case cumulative && c.ledger.Holder(number).Receiver.(*subscription).mode == ackCumulative:
		c.ledger.SettleThrough(number, outcome, tx)
	default:
		c.ledger.Settle(number, number, outcome, tx)
	}
	c.confirm(f)
	return nil
}

func (c *connection) nackOutcome(f *frame.Frame) link.Outcome {
	requeue, stated := f.Lookup("requeue")
	if isTrue(requeue) || !stated && c.names.Dialect == dialect.RabbitMQ {
		return link.Fail
	}
	return link.Nack
}

// heldDelivery finds the delivery that an ACK or NACK names. It is no error if the connection no longer holds it: a
// worker may finish after UNSUBSCRIBE, or after its library has connected again. The message is then delivered again.
func (c *connection) heldDelivery(f *frame.Frame) (number uint64, held bool, err error) {
	if c.version < frame.V12 {
		return c.heldMessage(f)
	}
	id, err := required(f, "id")
	if err != nil || id == browsedAck {
		return 0, false, err
	}
	number, err = strconv.ParseUint(id, 10, 64)
	if err == nil {
		number -= c.ackBase()
		return number, c.ledger.Holder(number) != nil, nil
	}
	// On RabbitMQ and Artemis the headers ack and message-id are equal, so programs use either.
	key := ledgerKey(id)
	number, held = c.ledger.Find(nil, key)
	if !held && key.Origin == 0 {
		return 0, false, fmt.Errorf("%s has the id %.100q, which is no ack header of this broker's", f.Command, id)
	}
	return number, held, nil
}

// heldMessage is heldDelivery for the versions that name a message by its id.
func (c *connection) heldMessage(f *frame.Frame) (number uint64, held bool, err error) {
	id, err := required(f, "message-id")
	if err != nil {
		return 0, false, err
	}
	key, named := ledgerKey(id), c.subscriptions[f.Get("subscription")]
	for _, s := range named {
		number, held = c.ledger.Find(s.consumer, key)
		if held {
			return number, true, nil
		}
	}
	if _, stated := f.Lookup("subscription"); len(named) == 0 && (!stated || c.version == frame.V10) {
		number, held = c.ledger.Find(nil, key)
	}
	return number, held, nil
}
