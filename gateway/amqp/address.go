package amqp

import (
	"strings"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

// jmsSchemes lists the schemes by their number in x-opt-jms-dest and x-opt-jms-reply-to.
var jmsSchemes = [...]message.Scheme{message.Queue, message.Topic, message.TempQueue, message.TempTopic}

// qualify writes an address with its scheme, which for a bare name is the fallback. One that cannot be read stays as
// it is. The result may point into the buffer.
func (c *connection) qualify(buffer *[]byte, address string, fallback message.Scheme) string {
	if a := message.Address(address); a == "" || a.Scheme() != "" && !strings.HasPrefix(a.Name(), "/") {
		return address
	}
	kind, name, err := c.options.Dialect.Split(address, dialect.Kind{Scheme: fallback})
	if err != nil || kind.Private {
		return address
	}
	*buffer = append(append((*buffer)[:0], kind.Scheme...), name...)
	return packed.Text(*buffer)
}

func (c *connection) names() dialect.Names {
	return dialect.Names{Dialect: c.options.Dialect, Temporary: c.Temporary}
}
