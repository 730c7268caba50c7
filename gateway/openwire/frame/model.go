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
func (d Destination) Address() message.Address {
	if d.Type == 0 {
		return ""
	}
	return schemes[d.Type-Queue].Address(d.Name)
}

// Class says what the content of a message of this type holds.
func (t Type) Class() message.Class { return classes[t] }

var classes = [BlobMessage + 1]message.Class{
	BytesMessage: message.BytesClass, MapMessage: message.MapClass, ObjectMessage: message.ObjectClass,
	StreamMessage: message.ListClass, TextMessage: message.TextClass,
}
