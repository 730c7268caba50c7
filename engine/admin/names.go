package admin

import (
	"fmt"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/message"
)

// ReadAddressOf is ReadAddress for a place that takes only queues, or only topics.
func ReadAddressOf(kind message.Scheme, text string) (message.Address, error) {
	address := dialect.ReadAddress(kind, text)
	if err := address.Check(); err != nil {
		return "", err
	} else if address.IsTopic() != (kind == message.Topic) {
		return "", fmt.Errorf("%.100q is a %s, where a %s is needed", text, kindOf(address), kindOf(kind.Address("")))
	}
	return address, nil
}

// NameOf is how lists show a destination, so that ReadAddressOf reads it back. That is its bare name, unless it is
// temporary or its name would be read as another.
func NameOf(address message.Address) string {
	if address.IsTemporary() || dialect.ReadAddress(address.Scheme(), address.Name()) != address {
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
