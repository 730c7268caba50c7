package openwire

import (
	"cmp"
	"strings"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
	"github.com/sluicemq/sluice/gateway/session"
)

// addressIn writes a destination's address into a buffer, and returns a view of that.
func addressIn(buffer *[]byte, d frame.Destination) message.Address {
	*buffer = d.AppendAddress((*buffer)[:0])
	return message.Address(packed.Text(*buffer))
}

// destinationOf is how clients are shown an address. Text that has no scheme, such as a STOMP client's reply-to, names
// a queue. A client drops its connection over a name that it cannot parse, so options are cut off, and what has an
// empty name is null.
func destinationOf(address message.Address) frame.Destination {
	if address == "" {
		return frame.Destination{}
	}
	d := cmp.Or(frame.DestinationOf(address), frame.Destination{Type: frame.Queue, Name: string(address)})
	d.Name, _, _ = strings.Cut(d.Name, "?")
	if strings.Contains(d.Name, "://") { // The members of a composite's own kind are bare.
		d.Name = strings.ReplaceAll(d.Name, ","+string(address.Scheme()), ",")
	}
	for member := range strings.SplitSeq(d.Name, ",") {
		if isBlank(message.Address(strings.TrimSpace(member)).Name()) {
			return frame.Destination{}
		}
	}
	return d
}

func isBlank(name string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool { return r > ' ' })
}

// spell turns the address of a destination into the text that package dialect reads, with the kind of its bare names.
// A bare member of a composite is of the composite's own kind here, and there of the kind of the member before it.
func spell(address message.Address) (text string, fallback message.Scheme) {
	text, fallback = address.Name(), address.Scheme()
	if !strings.Contains(text, "://") {
		return text, fallback
	}
	members := strings.Split(text, ",")
	for i, member := range members {
		member = strings.TrimSpace(member)
		if member != "" && message.Address(member).Scheme() == "" {
			members[i] = string(fallback.Address(member))
		}
	}
	return strings.Join(members, ","), fallback
}

// targets reads where a producer sends.
func (c *connection) targets(address string) ([]message.Address, error) {
	return c.names.Targets(spell(message.Address(address)))
}

func (c *connection) changeDestination(info *frame.DestinationInfo) *frame.Exception {
	address := info.Destination.Address()
	if err := address.Check(); err != nil {
		return exceptionf(invalidDestination, "%v", err)
	}
	switch adds := info.Operation == frame.AddDestination; {
	case address.IsTemporary() && adds && len(c.temporaries) >= c.Limits().MaxTemporaries:
		return exceptionf(resourceAllocation, "the connection has %d temporary destinations: delete some, or use one for many replies", len(c.temporaries))
	case address.IsTemporary() && adds:
		c.createTemporary(address, c.outcome(info))
	case address.IsTemporary():
		c.deleteTemporary(info.Destination, c.outcome(info))
	case adds: // A producer creates its destination.
		c.OpenProducer([]message.Address{address}, c, c.outcome(info)).Close(session.Reply{})
	default:
		c.Delete(address, c.outcome(info))
	}
	return nil
}

func (c *connection) createTemporary(address message.Address, answer session.Reply) {
	destination := frame.DestinationOf(address)
	c.temporaries[destination] = struct{}{}
	c.CreateNamedTemporary(address, session.Then(func(err *link.Error) {
		if err != nil {
			delete(c.temporaries, destination)
		}
		c.Replied(answer.Number, "", err)
	}))
}

func (c *connection) deleteTemporary(destination frame.Destination, reply session.Reply) {
	delete(c.temporaries, destination)
	c.DeleteTemporary(destination.Address(), reply)
}
