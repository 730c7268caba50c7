package amqp

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

// optionsMark starts the options at the end of an address. They are written as in ActiveMQ, and are the
// one way for a JMS client to ask for what JMS has no call for.
const optionsMark = "?consumer."

// jmsSchemes lists the schemes by their number in x-opt-jms-dest and x-opt-jms-reply-to.
var jmsSchemes = [...]message.Scheme{message.Queue, message.Topic, message.TempQueue, message.TempTopic}

// resolve turns an address into the destinations that it names. A member of a composite that has no
// prefix is of the same kind as the one before it.
func resolve(address string, scheme message.Scheme) ([]message.Address, error) {
	address, _, _ = strings.Cut(address, optionsMark)
	var members []message.Address
	for name := range strings.SplitSeq(address, ",") {
		if len(name) < len(address) {
			name = strings.Trim(name, " ")
		}
		member := message.Address(name).Clone()
		if member.Scheme() == "" {
			member = scheme.Address(name)
		}
		if err := member.Check(); err != nil {
			return nil, err
		}
		if scheme = member.Scheme(); !slices.Contains(members, member) {
			members = append(members, member)
		}
	}
	return members, nil
}

// hasOption reports whether an address switches on an option, such as "consumer.exclusive".
func hasOption(address, name string) bool {
	at := strings.Index(address, optionsMark)
	return at >= 0 && slices.Contains(strings.Split(address[at+1:], "&"), name+"=true")
}

// qualify gives a bare name its prefix. The result may point into the buffer.
func qualify(buffer *[]byte, name string, scheme message.Scheme) string {
	if name == "" || message.Address(name).Scheme() != "" {
		return name
	}
	*buffer = append(append((*buffer)[:0], scheme...), name...)
	return packed.Text(*buffer)
}
