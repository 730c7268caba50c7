package session

import (
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/fanout"
)

// Delivery is a message on its way to a client. It is valid during Deliver only, and nothing in it may be changed.
type Delivery struct {
	Message     *message.Message // Its BodyLen is the whole length; take the bytes from Body below.
	From        message.Address  // the destination to show; always set
	Number      uint64           // in the consumer's Ledger
	Count       uint64           // earlier deliveries that count
	Redelivered bool

	Body   []byte // the next piece of the stored body: all of it, or (the rest of) one chunk
	Offset int64  // where Body starts within the stored body
	First  bool   // This is the first call for the message.
	Last   bool   // Body reaches the end.

	topic *fanout.Message
}

// Slot names one encoding of a message.
type Slot uint8

// The encodings that are cached. There is room for fanout.Encodings.
const (
	STOMP10 Slot = iota
	STOMP11
	STOMP12
	AMQP
	OpenWire
	OpenWireTight
)

// AppendOnce returns encode(dst), but for a topic message with several subscribers it runs encode once per slot and
// copies the result thereafter. What encode appends must depend on Message and From alone, never on the connection.
func (d *Delivery) AppendOnce(dst []byte, slot Slot, encode func(dst []byte) []byte) []byte {
	if d.topic == nil || d.Message != &d.topic.Message { // A long message that is delivered whole is a copy.
		return encode(dst)
	}
	return d.topic.AppendOnce(dst, int(slot), encode)
}
