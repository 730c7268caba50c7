package dialect

import "github.com/sluicemq/sluice/engine/message"

// ReadAddress reads a destination as any client spells it, such as /queue/orders. A bare name gets the given scheme.
// What names no destination comes back as it is, and so fails Check.
func ReadAddress(bare message.Scheme, text string) message.Address {
	kind, name, err := ActiveMQ.Split(text, Kind{Scheme: bare})
	if err != nil || message.Address(text).Scheme() != "" { // An address is taken exactly, so that it reaches any name.
		return message.Address(text)
	}
	return kind.Scheme.Address(name)
}
