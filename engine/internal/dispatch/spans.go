package dispatch

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/packed"
)

type amount struct{ messages, bytes int64 }

func (a *amount) add(b amount) { a.messages, a.bytes = a.messages+b.messages, a.bytes+b.bytes }

// span is the messages of a cohort's queue from a key at which some subscriptions begin, up to the next such key.
type span struct {
	from index.Key
	amount
	parked int64  // the number of subscriptions that begin here, which only the first span may lack
	onward amount // the amount of this span and all later ones, while spans.summed is set
}

// spans keeps the depth of each parked subscription, at a cost for each message that does not grow with their
// number. The amounts are in the catalogue, because a page that is on disk does not tell the sizes of its messages.
type spans struct {
	queue  uint64
	log    *state.Journal
	list   []*span // in order
	parked int64
	summed bool
}

func (s *spans) search(k index.Key) (at int, found bool) {
	return slices.BinarySearchFunc(s.list, k, func(s *span, k index.Key) int { return cmp.Compare(s.from, k) })
}

// of returns the span that has a key.
func (s *spans) of(k index.Key) *span {
	at, found := s.search(k)
	if !found {
		at = max(at-1, 0)
	}
	return s.list[at]
}

// at returns the span that begins at a key, which it makes if need be.
func (s *spans) at(from index.Key) *span {
	at, found := s.search(from)
	if !found {
		s.list = slices.Insert(s.list, at, &span{from: from})
	}
	return s.list[at]
}

// end returns a span that is the last and is empty. next is the key of the queue's next message.
func (s *spans) end(next index.Key) *span {
	if last := len(s.list) - 1; last >= 0 && s.list[last].messages == 0 {
		return s.list[last]
	}
	end := s.at(next)
	s.change(end, amount{})
	return end
}

// split returns a span that begins at a key, before which its present span holds so much.
func (s *spans) split(k index.Key, before amount) *span {
	first := s.of(k)
	if before.messages == 0 {
		return first
	}
	second := s.at(k)
	s.change(second, amount{first.messages - before.messages, first.bytes - before.bytes})
	s.change(first, amount{-second.messages, -second.bytes})
	return second
}

// count notes a message that has come or, with a sign of -1, gone.
func (s *spans) count(k index.Key, ref *index.Ref, sign int64) {
	s.change(s.of(k), amount{sign, sign * int64(ref.Size)})
}

func (s *spans) change(one *span, by amount) {
	one.add(by)
	s.summed = false
	s.log.Set(s.key(one), packed.Writer(nil).Int(one.messages).Int(one.bytes))
}

func (s *spans) key(one *span) string { return catalogKey(keySpan, s.queue, uint64(one.from)) }

func (s *spans) enter(one *span) {
	one.parked++
	s.parked++
}

// leave joins a span to the one before it once no subscription begins there.
func (s *spans) leave(one *span) {
	one.parked--
	s.parked--
	if at, _ := s.search(one.from); one.parked == 0 && at > 0 {
		s.change(s.list[at-1], one.amount)
		s.log.Unset(s.key(one))
		s.list = slices.Delete(s.list, at, at+1)
	}
}

// forget is for a queue that is being dropped.
func (s *spans) forget() {
	for _, one := range s.list {
		s.log.Unset(s.key(one))
	}
	s.list = nil
}

// readers counts the subscriptions that begin at or before a key.
func (s *spans) readers(k index.Key) (n int64) {
	for _, one := range s.list {
		if one.from > k {
			break
		}
		n += one.parked
	}
	return n
}

// from is the amount of a span and all later ones.
func (s *spans) from(one *span) amount {
	if !s.summed {
		var sum amount
		for _, later := range slices.Backward(s.list) {
			sum.add(later.amount)
			later.onward = sum
		}
		s.summed = true
	}
	return one.onward
}
