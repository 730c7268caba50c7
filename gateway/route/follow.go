package route

import (
	"slices"

	"github.com/sluicemq/sluice/engine/link"
)

// join is the Subscribe of a consumer of topics, virtual or not, on a shard other than home. The consumer would miss what is published
// there before it, so the connection's commands wait for it, and home hears when it is done.
type join struct {
	consumer uint64
	place    uint64 // on its leg
	done     uint64 // The connection's commands are done no further than this meanwhile.
}

// Follow acts on link.Elsewhere for a consumer, by subscribing it on a shard unless that has been done. terms is its
// encoded link.Subscription.
func (r *Router) Follow(elsewhere *link.Event, terms []byte, ofTopics bool) *Leg {
	consumer := elsewhere.ID
	l, parts := r.leg(link.ShardID(elsewhere.Count)), r.consumers.open(consumer)
	if !slices.Contains(*parts, l) {
		parts.add(l)
		r.inform(l, link.Command{Op: link.Subscribe, ID: consumer, Count: elsewhere.Tag.Key, Data: terms})
	}
	if ofTopics || elsewhere.Tag.Key != 0 {
		l.joins.Push(join{consumer: consumer, place: l.passed + uint64(l.awaited.Len()), done: r.done})
		l.finishJoins()
	}
	return l
}

func (l *Leg) finishJoins() {
	for l.joins.Len() > 0 && l.joins.At(0).place <= l.passed {
		r := l.router
		r.post(r.Home(), &link.Command{Op: link.Joined, ID: l.joins.Pop().consumer, Count: uint64(l.Shard())})
	}
}

func (l *Leg) joining() bool { return l.joins.Len() > 0 }
