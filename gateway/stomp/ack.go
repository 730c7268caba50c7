package stomp

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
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
	if f.Command == frame.Nack && c.version == frame.V10 {
		return errors.New("STOMP 1.0 has no NACK: connect with accept-version:1.2")
	}
	var tx *session.Tx
	holder, number, err := c.heldDelivery(f)
	if name, found := f.Lookup("transaction"); found && err == nil {
		tx, err = c.transaction(name)
	}
	switch {
	case err != nil:
		return err
	case holder == nil:
	case f.Command == frame.Nack && isTrue(f.Get("requeue")):
		c.ledger.Settle(number, number, link.Fail, tx)
	case f.Command == frame.Nack:
		c.ledger.Settle(number, number, link.Nack, tx)
	case holder.Receiver.(*subscription).mode == ackCumulative:
		c.ledger.SettleThrough(number, link.Ack, tx)
	default:
		c.ledger.Settle(number, number, link.Ack, tx)
	}
	c.confirm(f)
	return nil
}

// heldDelivery finds the delivery that an ACK or NACK names. There is neither a holder nor an error for a browsed
// one, or for one that a worker finished after UNSUBSCRIBE had returned it, which ActiveMQ forgives too.
func (c *connection) heldDelivery(f *frame.Frame) (holder *session.Consumer, number uint64, err error) {
	if c.version < frame.V12 {
		return c.heldMessage(f)
	}
	id, err := required(f, "id")
	if err != nil || id == browsedAck {
		return nil, 0, err
	}
	number, err = strconv.ParseUint(id, 10, 64)
	number -= c.ackBase()
	if holder = c.ledger.Holder(number); err != nil || holder == nil && number >= c.unsubscribedAt {
		return nil, 0, notHeld(f, "ack", id)
	}
	return holder, number, nil
}

// heldMessage is heldDelivery for the versions that name a message by its id.
func (c *connection) heldMessage(f *frame.Frame) (holder *session.Consumer, number uint64, err error) {
	text, err := required(f, "message-id")
	if err != nil {
		return nil, 0, err
	}
	name, err := required(f, "subscription")
	if err != nil && c.version == frame.V11 {
		return nil, 0, err
	}
	switch s := c.subscriptions[name]; {
	case s != nil && s.browser:
		return nil, 0, nil
	case s != nil:
		holder = s.consumer
	case c.version == frame.V11:
		return nil, 0, noSubscription(name)
	}
	number, found := c.ledger.Find(holder, parseMessageID(text))
	if !found {
		return nil, 0, notHeld(f, "message-id", text)
	}
	return c.ledger.Holder(number), number, nil
}

// parseMessageID returns the zero ID, which no message has, for a text that is no id.
func parseMessageID(text string) message.ID {
	// go-stomp escapes headers even in 1.0.
	rest, isID := strings.CutPrefix(strings.ReplaceAll(text, `\c`, ":"), "ID:")
	hex, decimal, _ := strings.Cut(rest, ":")
	origin, originErr := strconv.ParseUint(hex, 16, 64)
	number, numberErr := strconv.ParseUint(decimal, 10, 64)
	if !isID || originErr != nil || numberErr != nil {
		return message.ID{}
	}
	return message.ID{Origin: message.ConnectionID(origin), Number: number}
}

func notHeld(f *frame.Frame, header, value string) error {
	return fmt.Errorf("%s names %s %.100q, but no such message awaits acknowledgement on this connection", f.Command, header, value)
}
