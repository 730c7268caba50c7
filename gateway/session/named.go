package session

import (
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// CreateNamedTemporary makes a temporary destination whose address the client has chosen.
func (c *Conn) CreateNamedTemporary(address message.Address, reply Reply) {
	c.request(link.Command{Op: link.CreateTemporary, ID: uint64(c.id), Data: []byte(address)}, reply)
}

// AppendHeld appends the numbers of the deliveries from first to last that the consumer holds, in order.
func (k *Consumer) AppendHeld(dst []uint64, first, last uint64) []uint64 {
	k.ledger.oldest(k)
	for i := k.numbers.search(func(number *uint64) bool { return *number >= first }); i < k.numbers.len && *k.numbers.at(i) <= last; i++ {
		if number := *k.numbers.at(i); k.ledger.get(number) != nil {
			dst = append(dst, number)
		}
	}
	return dst
}
