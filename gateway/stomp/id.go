package stomp

import (
	"maps"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

func appendID(dst []byte, id message.ID) []byte {
	var room [48]byte
	return append(message.AppendEscaped(append(dst, "message-id:"...), packed.Text(id.Append(room[:0]))), '\n')
}

// appendChosenID shows the id that an AMQP or OpenWire producer chose, as ActiveMQ does and the other brokers do not.
// Before 1.2 an ACK names a message by its id alone. So if the subscription already holds a delivery with this id, the
// broker's own id is shown instead.
func (s *subscription) appendChosenID(dst []byte, d *session.Delivery) []byte {
	c, chosen := s.conn, d.Message.ChosenID()
	if chosen.IsNull() || c.names.Dialect != dialect.ActiveMQ {
		return appendID(dst, d.Message.ID)
	}
	if s.mode != ackAuto {
		key := ledgerKey(chosen.String())
		if c.version < frame.V12 && !s.chosen.claim(key, d.Number, &c.ledger) {
			return appendID(dst, d.Message.ID)
		}
		c.ledger.Rename(d.Number, key)
	}
	return appendProperty(dst, "message-id", chosen)
}

// chosenIDs remembers which delivery a subscription has shown under each chosen id.
type chosenIDs struct {
	numbers map[message.ID]uint64
	sweepAt int
}

// claim gives an id to a delivery, unless one that is still held has it.
func (ids *chosenIDs) claim(key message.ID, number uint64, ledger *session.Ledger) bool {
	if earlier, found := ids.numbers[key]; found && ledger.Holder(earlier) != nil {
		return false
	}
	if ids.numbers == nil {
		ids.numbers = map[message.ID]uint64{}
	}
	if len(ids.numbers) >= ids.sweepAt {
		maps.DeleteFunc(ids.numbers, func(_ message.ID, number uint64) bool { return ledger.Holder(number) == nil })
		ids.sweepAt = 2*len(ids.numbers) + 64
	}
	ids.numbers[key] = number
	return true
}

// ledgerKey turns a message-id header into the key that the ledger uses. An id that a producer chose is hashed, and
// its key has no Origin.
func ledgerKey(text string) message.ID {
	text = strings.ReplaceAll(text, `\c`, ":") // go-stomp escapes headers even in 1.0
	if id := message.ParseID(text); id != (message.ID{}) {
		return id
	}
	return message.ID{Number: xxhash.Sum64String(strings.TrimSpace(text))}
}
