package session

import (
	"github.com/cespare/xxhash/v2"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
	"github.com/sluicemq/sluice/gateway/fanout"
)

// Delivery is a message on its way to a client. It is valid during Deliver only, and nothing in it may be changed.
type Delivery struct {
	Message     *message.Message // Its BodyLen is the whole length; take the bytes from Body below.
	From        message.Address  // the destination to show; always set
	Number      uint64           // in the consumer's Ledger
	Count       uint64           // earlier deliveries that count
	Redelivered bool
	// Place is zero unless the consumer has asked for it. It is the same in each delivery of a stored message, and
	// tells that message from all others, even from its copies and from those that share the id which clients see.
	Place uint64

	Body   []byte // the next piece of the stored body: all of it, or (the rest of) one chunk
	Offset int64  // where Body starts within the stored body
	First  bool   // This is the first call for the message.
	Last   bool   // Body reaches the end.

	topic *fanout.Message
}

func placeOf(id message.ID, key uint64) uint64 {
	var room [24]byte
	return xxhash.Sum64(packed.Writer(room[:0]).Fixed(uint64(id.Origin)).Fixed(id.Number).Fixed(key)) | 1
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
