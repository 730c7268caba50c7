package stomp

import (
	"strings"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

// replyAddress translates a reply-to header into an address, which may point into room. A composite or a bare name is
// passed on as it was written, unless the broker itself is to answer the request.
func (c *connection) replyAddress(header, destination string, room *[]byte) message.Address {
	if header == "" {
		return ""
	}
	var bare dialect.Kind
	if strings.Contains(destination, message.StatisticsPrefix) || strings.HasSuffix(destination, message.SchedulerTopic.Name()) {
		bare.Scheme = message.Queue
	}
	switch kind, name, err := c.names.Split(header, bare); {
	case err != nil || kind.Scheme == "" || name == "" || strings.Contains(name, ","):
		return message.Address(header)
	case kind.Private:
		address := c.Temporary(kind.Scheme, name)
		c.awaitReplies(address)
		return address
	default:
		*room = append(append((*room)[:0], kind.Scheme...), name...)
		return message.Address(packed.Text(*room))
	}
}

// appendAddress appends a header that holds a destination which every client spells alike. The header's name includes
// its colon.
func (c *connection) appendAddress(dst []byte, prefix string, address message.Address) []byte {
	return c.appendSpelled(dst, prefix, dialect.Kind{Scheme: address.Scheme()}, address.Name())
}

// appendTemporary is appendAddress for a temporary destination, which its owner knows by its private name.
func (c *connection) appendTemporary(dst []byte, prefix string, address message.Address) []byte {
	if name, found := c.PrivateName(address); found {
		return c.appendSpelled(dst, prefix, dialect.Kind{Scheme: address.Scheme(), Private: true}, name)
	}
	return c.appendAddress(dst, prefix, address)
}

func (c *connection) appendSpelled(dst []byte, prefix string, kind dialect.Kind, name string) []byte {
	spelled, name := c.names.Spell(kind, name)
	dst = append(append(dst, prefix...), spelled...)
	return append(message.AppendEscaped(dst, name), '\n')
}
