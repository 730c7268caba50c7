package frame

import (
	"slices"

	"github.com/sluicemq/sluice/engine/message"
)

// schemes has the scheme of each type of destination, from Queue on.
var schemes = []message.Scheme{message.Queue, message.Topic, message.TempQueue, message.TempTopic}

// DestinationOf returns the destination at an address, which is null if the address has no scheme.
func DestinationOf(address message.Address) Destination {
	at := slices.Index(schemes, address.Scheme())
	if at < 0 {
		return Destination{}
	}
	return Destination{Queue + Type(at), address.Name()}
}

// Address returns a destination's address, which is empty for null. It does not point into the input.
func (d Destination) Address() message.Address { return message.Address(d.AppendAddress(nil)) }

// AppendAddress appends what Address returns.
func (d Destination) AppendAddress(dst []byte) []byte {
	if d.Type == 0 {
		return dst
	}
	return append(append(dst, schemes[d.Type-Queue]...), d.Name...)
}

// classes has the class of each type of message, from PlainMessage on. A blob has only a URL, and so no body.
var classes = []message.Class{
	message.EmptyClass, message.BytesClass, message.MapClass, message.ObjectClass, message.ListClass, message.TextClass, message.EmptyClass,
}

// Class says what the content of a message of this type holds.
func (t Type) Class() message.Class { return classes[max(t, PlainMessage)-PlainMessage] }

// MessageType undoes Class.
func MessageType(class message.Class) Type {
	return PlainMessage + Type(max(slices.Index(classes, class), 0))
}
