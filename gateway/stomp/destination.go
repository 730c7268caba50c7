package stomp

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

// spelling is how STOMP writes one kind of destination.
type spelling struct {
	prefix  string
	scheme  message.Scheme
	private bool // the name is the connection's own for a temporary destination
}

var spellings = [...]spelling{
	{"/queue/", message.Queue, false},
	{"/topic/", message.Topic, false},
	{"/remote-temp-queue/", message.TempQueue, false},
	{"/remote-temp-topic/", message.TempTopic, false},
	{"/temp-queue/", message.TempQueue, true},
	{"/temp-topic/", message.TempTopic, true},
}

// split takes a destination apart. It may also be written as an address. A bare name is spelled as fallback.
func split(text string, fallback spelling) (spelling, string) {
	padless := strings.TrimLeft(text, " ")
	for _, s := range &spellings {
		if name, found := strings.CutPrefix(padless, s.prefix); found {
			return s, name
		}
	}
	if address := message.Address(padless); address.Scheme() != "" {
		return spelling{scheme: address.Scheme()}, address.Name()
	}
	return fallback, text
}

// resolve turns a destination header into addresses. A bare name is a queue, or in a composite of the same
// kind as the member before it.
func (c *connection) resolve(header string) ([]message.Address, error) {
	var addresses []message.Address
	kind, members := spellings[0], strings.Split(header, ",")
	for _, name := range members {
		if len(members) > 1 {
			name = strings.Trim(name, " ")
		}
		kind, name = split(name, kind)
		address := kind.scheme.Address(name)
		if err := address.Check(); err != nil {
			return nil, err
		}
		if kind.private {
			address = c.Temporary(kind.scheme, name)
		}
		if !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses, nil
}

// replyAddress translates a reply-to header, into room if it needs any. A composite is passed on as it was
// written, and so is a bare name, unless it is the broker itself that will answer.
func (c *connection) replyAddress(header, destination string, room *[]byte) message.Address {
	if header == "" {
		return ""
	}
	var bare spelling
	if strings.Contains(destination, message.StatisticsPrefix) || strings.HasSuffix(destination, message.SchedulerTopic.Name()) {
		bare = spellings[0]
	}
	switch kind, name := split(header, bare); {
	case kind.scheme == "" || name == "" || strings.Contains(name, ","):
		return message.Address(header)
	case kind.private:
		return c.Temporary(kind.scheme, name)
	default:
		*room = append(append((*room)[:0], kind.scheme...), name...)
		return message.Address(packed.Text(*room))
	}
}

// appendAddress appends a header line, given its name and colon, that every client spells alike.
func appendAddress(dst []byte, prefix string, address message.Address) []byte {
	return appendSpelled(dst, prefix, address.Scheme(), address.Name(), false)
}

// appendTemporary is appendAddress for a temporary destination, which its owner knows by its private name.
func (c *connection) appendTemporary(dst []byte, prefix string, address message.Address) []byte {
	if name, found := c.PrivateName(address); found {
		return appendSpelled(dst, prefix, address.Scheme(), name, true)
	}
	return appendAddress(dst, prefix, address)
}

func appendSpelled(dst []byte, prefix string, scheme message.Scheme, name string, private bool) []byte {
	dst = append(dst, prefix...)
	for i := range spellings {
		if s := &spellings[i]; s.scheme == scheme && s.private == private {
			dst = append(dst, s.prefix...)
			break
		}
	}
	return append(message.AppendEscaped(dst, name), '\n')
}
