package message

import (
	"strconv"

	"github.com/sluicemq/sluice/engine/packed"
)

// OpenWireHead is the Head of the OpenWire format: what a message says of itself that the envelope does not hold.
// Its strings are UTF-8, and an empty one stands for null.
type OpenWireHead struct {
	Class      Class
	Compressed bool
	Null       bool // the content is missing rather than empty
	Undated    bool // the producer set no timestamp, so the envelope has the broker's

	// The message's id is its producer's id and its number there, unless the client has given it a TextView.
	Connection                  string
	Session, Producer, Sequence int64
	TextView                    string

	CorrelationID, Type, User string
	GroupSequence             int32
	// Properties is a map, as jmstype reads it.
	Properties []byte

	// Original is where a message that its producer has passed on came from in the first place.
	Original Address
	// BlobURL is where the content of a blob message is kept, outside the broker.
	BlobURL, BlobType string
}

// Append appends the stored form.
func (h *OpenWireHead) Append(dst []byte) []byte {
	w := packed.Writer(dst).Bytes(h.Properties).Int(h.Sequence).Byte(byte(h.Class)).Byte(bit(h.Compressed, 1)).Byte(bit(h.Null, 1)).Byte(bit(h.Undated, 1))
	w = w.String(h.Connection).Int(h.Session).Int(h.Producer).String(h.TextView)
	w = w.String(h.CorrelationID).String(h.Type).String(h.User).Int(int64(h.GroupSequence))
	return w.String(string(h.Original)).String(h.BlobURL).String(h.BlobType)
}

// OpenWireHead decodes the head of a message in the OpenWire format. The result points into it.
func (m *Message) OpenWireHead() OpenWireHead {
	r := packed.NewReader(m.Head)
	return OpenWireHead{
		Properties: r.Bytes(), Sequence: r.Int(), Class: Class(r.Byte()), Compressed: r.Byte() != 0, Null: r.Byte() != 0, Undated: r.Byte() != 0,
		Connection: r.String(), Session: r.Int(), Producer: r.Int(), TextView: r.String(),
		CorrelationID: r.String(), Type: r.String(), User: r.String(), GroupSequence: int32(r.Int()),
		Original: Address(r.String()), BlobURL: r.String(), BlobType: r.String(),
	}
}

// OpenWireParts returns the parts of an OpenWire head that differ between one producer's messages, and the rest as it is stored.
func (m *Message) OpenWireParts() (properties []byte, sequence int64, rest []byte) {
	r := packed.NewReader(m.Head)
	return r.Bytes(), r.Int(), r.Rest()
}

// Kind is the Kind of a message with this head.
func (h *OpenWireHead) Kind() Kind {
	switch h.Class {
	case TextClass:
		return Text
	case BytesClass, ObjectClass:
		return Bytes
	}
	return Value
}

// ID is the message's id as JMS shows it.
func (h *OpenWireHead) ID() string {
	if h.TextView != "" {
		return h.TextView
	}
	id := append(make([]byte, 0, len(h.Connection)+32), h.Connection...)
	for _, n := range [...]int64{h.Session, h.Producer, h.Sequence} {
		id = strconv.AppendInt(append(id, ':'), n, 10)
	}
	return packed.Text(id)
}
