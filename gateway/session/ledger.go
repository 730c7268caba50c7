package session

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/fanout"
	"github.com/sluicemq/sluice/gateway/internal/fifo"
)

// Ledger numbers deliveries 0, 1, 2... (auto-acknowledged ones too) and keeps those that the client holds. STOMP has
// one for a connection and AMQP one for a session. The zero value is ready, and must not be copied once used.
type Ledger struct {
	next    uint64
	entries fifo.Queue[held] // by number. A settled one has no consumer, and goes when it is first or there are many.
	live    int

	// index serves clients that name messages by id and out of order. It is only a cache.
	index   map[heldName]uint64
	indexed uint64 // the number from which entries are not in it
}

// held is a delivery that a client has yet to settle. Only one from the feed keeps its message.
type held struct {
	number   uint64
	order    uint64 // among all that its connection has held
	consumer *Consumer
	id       message.ID
	tag      link.Tag
	topic    fanout.Delivery
}

func (h *held) atLeader() bool { return h.topic.Message == nil && !h.consumer.browser }

type heldName struct {
	consumer *Consumer
	id       message.ID
}

// ruling is an outcome with the client's reason for it, if it gave one.
type ruling struct {
	link.Outcome
	reason string
}

// sparse reports whether a table has so many dead entries that sweeping them pays.
func sparse(entries, live int) bool { return entries > 2*live+32 }

// Next is the number of the next delivery.
func (l *Ledger) Next() uint64 { return l.next }

// Holder returns the consumer that holds a delivery, or nil.
func (l *Ledger) Holder(number uint64) *Consumer {
	if h := l.get(number); h != nil {
		return h.consumer
	}
	return nil
}

// seek returns the place of the first entry with at least that number.
func (l *Ledger) seek(number uint64) int {
	if l.entries.Len() == 0 || number <= l.entries.At(0).number {
		return 0
	}
	if i := number - l.entries.At(0).number; i < uint64(l.entries.Len()) && l.entries.At(int(i)).number == number {
		return int(i)
	}
	return l.entries.Search(func(h *held) bool { return h.number >= number })
}

func (l *Ledger) get(number uint64) *held {
	if i := l.seek(number); i < l.entries.Len() {
		if h := l.entries.At(i); h.number == number && h.consumer != nil {
			return h
		}
	}
	return nil
}

func (l *Ledger) add(h held) {
	k := h.consumer
	if sparse(k.numbers.Len(), k.held) {
		k.numbers.Retain(func(number *uint64) bool { return l.get(*number) != nil })
	}
	k.numbers.Push(h.number)
	k.held++
	k.c.consumers.held++
	l.entries.Push(h)
	l.live++
}

// oldest returns the first delivery that a consumer still holds.
func (l *Ledger) oldest(k *Consumer) *held {
	for ; k.numbers.Len() > 0; k.numbers.Pop() {
		if h := l.get(*k.numbers.At(0)); h != nil {
			return h
		}
	}
	return nil
}

// trim gives back the memory that an idle consumer's settled deliveries took.
func (l *Ledger) trim(k *Consumer) {
	l.entries.Trim()
	l.oldest(k)
	k.numbers.Trim()
}

// Rename gives the delivery that has just begun another id to Find it by.
func (l *Ledger) Rename(number uint64, id message.ID) {
	if h := l.get(number); h != nil {
		h.id = id
	}
}

// Find returns the oldest held delivery of a message, to consumer k or, if k is nil, to any.
func (l *Ledger) Find(k *Consumer, id message.ID) (number uint64, ok bool) {
	if l.live == 0 {
		return 0, false
	}
	first := l.entries.At(0)
	if k != nil {
		first = l.oldest(k)
	}
	if first != nil && first.id == id {
		return first.number, true
	}
	number, ok = l.lookUp(heldName{k, id})
	if !ok {
		l.index = nil // Another copy of the message may have hidden this one.
		number, ok = l.lookUp(heldName{k, id})
	}
	return number, ok
}

func (l *Ledger) lookUp(name heldName) (number uint64, ok bool) {
	if l.index == nil || sparse(len(l.index), 2*l.live) {
		l.index, l.indexed = map[heldName]uint64{}, 0
	}
	for i := l.seek(l.indexed); i < l.entries.Len(); i++ {
		h := l.entries.At(i)
		for _, key := range [...]heldName{{h.consumer, h.id}, {nil, h.id}} {
			if _, known := l.index[key]; !known && h.consumer != nil {
				l.index[key] = h.number
			}
		}
	}
	l.indexed = l.next
	number, ok = l.index[name]
	return number, ok && l.get(number) != nil
}

// Settle gives an outcome to the held deliveries from first to last inclusive, at once or in tx (which may be
// nil), and returns how many there were. A wide range costs no more than what is held in it.
func (l *Ledger) Settle(first, last uint64, outcome link.Outcome, tx *Tx) (settled int) {
	return l.settle(first, last, ruling{Outcome: outcome}, tx)
}

// Reject is Settle with link.Reject, and with the client's reason, which the dead letters get.
func (l *Ledger) Reject(first, last uint64, reason string, tx *Tx) (settled int) {
	return l.settle(first, last, ruling{link.Reject, strings.Clone(reason)}, tx)
}

func (l *Ledger) settle(first, last uint64, outcome ruling, tx *Tx) (settled int) {
	for i := l.seek(first); i < l.entries.Len() && l.entries.At(i).number <= last; i++ {
		if h := l.entries.At(i); h.consumer != nil {
			l.remove(h, outcome, tx)
			settled++
		}
	}
	l.sweep()
	return settled
}

// SettleThrough settles a delivery and all earlier ones of the same consumer. It returns 0 if number is not held.
func (l *Ledger) SettleThrough(number uint64, outcome link.Outcome, tx *Tx) int {
	k := l.Holder(number)
	if k == nil {
		return 0
	}
	return l.settleBefore(k, number+1, outcome, tx)
}

// settleBefore settles the deliveries of a consumer whose numbers are below end.
func (l *Ledger) settleBefore(k *Consumer, end uint64, outcome link.Outcome, tx *Tx) (settled int) {
	for k.numbers.Len() > 0 && *k.numbers.At(0) < end {
		if h := l.get(k.numbers.Pop()); h != nil {
			l.remove(h, ruling{Outcome: outcome}, tx)
			settled++
		}
	}
	l.sweep()
	return settled
}

func (l *Ledger) remove(h *held, outcome ruling, tx *Tx) {
	k := h.consumer
	switch {
	case tx != nil:
		tx.settle(h, outcome)
	case h.atLeader():
		k.settle(h.tag, outcome, 0)
	case h.topic.Message != nil:
		k.subscriber.Settle(h.topic, outcome.Outcome, outcome.reason)
	}
	*h = held{number: h.number}
	l.live--
	k.held--
	k.c.consumers.held--
	k.credit.grantLater()
	if k.waiting() > 0 {
		k.Wake()
	}
}

func (l *Ledger) sweep() {
	for l.entries.Len() > 0 && l.entries.At(0).consumer == nil {
		l.entries.Pop()
	}
	if sparse(l.entries.Len(), l.live) {
		l.entries.Retain(func(h *held) bool { return h.consumer != nil })
	}
	if l.live == 0 {
		l.index = nil
	}
}

// restore puts back deliveries whose settling was undone.
func (l *Ledger) restore(all []held) {
	for h := range l.entries.All {
		if h.consumer != nil {
			all = append(all, *h)
		}
	}
	slices.SortFunc(all, func(a, b held) int { return cmp.Compare(a.number, b.number) })
	l.entries.Truncate(0)
	l.live = 0
	l.index = nil
	for _, h := range all {
		h.consumer.numbers.Truncate(0)
		h.consumer.c.consumers.held -= h.consumer.held
		h.consumer.held = 0
	}
	for _, h := range all {
		l.add(h)
	}
}
