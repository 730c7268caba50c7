package admin

import (
	"fmt"
	"strings"

	"github.com/sluicemq/sluice/engine/message"
)

// ReadAddress reads a destination as either protocol spells it: queue://orders or /queue/orders. A bare name gets
// the given scheme.
func ReadAddress(bare message.Scheme, text string) message.Address {
	if address := spelledAddress(text); address != "" {
		return address
	}
	return bare.Address(text)
}

// spelledAddress is empty for a bare name.
func spelledAddress(text string) message.Address {
	if message.Address(text).Scheme() != "" {
		return message.Address(text)
	}
	if rest, isPath := strings.CutPrefix(text, "/"); isPath {
		kind, name, found := strings.Cut(rest, "/")
		if scheme := message.Scheme(kind + "://"); found && scheme.Address("").Scheme() == scheme {
			return scheme.Address(name)
		}
	}
	return ""
}

// ReadAddressOf is ReadAddress for a place that takes only queues, or only topics.
func ReadAddressOf(kind message.Scheme, text string) (message.Address, error) {
	address := ReadAddress(kind, text)
	if address.IsTopic() != (kind == message.Topic) {
		return "", fmt.Errorf("%.100q is a %s, where a %s is needed", text, kindOf(address), kindOf(kind.Address("")))
	}
	return address, address.Check()
}

// NameOf is how lists show a destination, so that ReadAddressOf reads it back. That is its bare name, unless it is
// temporary or its name looks like an address.
func NameOf(address message.Address) string {
	if address.IsTemporary() || spelledAddress(address.Name()) != "" {
		return string(address)
	}
	return address.Name()
}

// DestinationPath is a destination's path below Root. It holds the whole address, since a URL cannot hold the bare
// names "/", "." and "..".
func DestinationPath(address message.Address) string {
	return PathOf(kindOf(address)+"s", string(address))
}

func kindOf(address message.Address) string {
	if address.IsTopic() {
		return "topic"
	}
	return "queue"
}
