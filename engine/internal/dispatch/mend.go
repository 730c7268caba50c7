package dispatch

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"

	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// recoveredPrefix and a queue's number name a queue whose own name is lost.
const recoveredPrefix = "recovered."

// unusable is why a state cannot be led: one key of its catalogue, or else one queue.
type unusable struct {
	key   string
	queue *state.Queue
	error
}

func (u unusable) Unwrap() error { return u.error }

// Describe says for people what a queue is.
func Describe(q *state.Queue) string {
	switch s := decodeSpec(q.Spec); s.role {
	case 0:
		return fmt.Sprintf("a queue whose name is lost (number %d)", q.ID)
	case asDestination:
		return fmt.Sprintf("%q", s.address)
	case asCohort:
		return fmt.Sprintf("the offline subscriptions to %q", s.address)
	case asSubscription:
		info, _ := link.Decode[link.Subscription](s.subscription) // one that cannot be read has no name
		return fmt.Sprintf("subscription %q to %q", info.Name, info.Sources)
	case asSchedule:
		return "the scheduled messages"
	case asTransaction:
		return "a transaction"
	case asUndo:
		return "the undo log, which only a restore reads"
	case asUpload:
		return "a long message that was still arriving"
	default:
		return "the messages on their way to a subscriber, a dead-letter queue or another shard"
	}
}

// Mend makes a salvaged state fit to be led, and says what that took. Whatever belongs to something that is
// lost goes too. read returns a stored body.
func Mend(shard link.ShardID, node string, s *state.State, read func(seglog.Extent) []byte) (notes []string, err error) {
	log := state.NewJournal(s)
	for _, q := range sortedValues(s.Queues) {
		switch {
		case len(q.Spec) > 0:
		case q.Length > 0 && shard == link.Home && holdsMessages(q, read):
			named := spec{role: asDestination, address: message.Queue.Address(fmt.Sprint(recoveredPrefix, q.ID))}
			notes = append(notes, fmt.Sprintf("the name of a queue: its %d messages are now in %q", q.Length, named.address))
			log.Define(q.ID, named.encode())
		default:
			notes = discard(log, q, notes)
		}
	}
	for {
		_, err := inherit(Config{Shard: shard, Node: node, Random: rand.Uint64(), Dialer: nobody{}, Log: slog.New(slog.DiscardHandler)}, s, 0, 0)
		switch obstacle, ok := errors.AsType[unusable](err); {
		case !ok:
			return notes, err
		case obstacle.queue != nil:
			notes = discard(log, obstacle.queue, notes)
		default:
			log.Unset(obstacle.key)
		}
	}
}

func discard(log *state.Journal, q *state.Queue, notes []string) []string {
	if q.Length > 0 {
		notes = append(notes, fmt.Sprintf("%d messages of %s", q.Length, Describe(q)))
	}
	log.Drop(q)
	return notes
}

// holdsMessages tells a queue of messages from one of chunks or courier items, by its first.
func holdsMessages(q *state.Queue, read func(seglog.Extent) []byte) bool {
	for _, lane := range q.Lanes {
		if p, k := lane.Seek(0, false); p != nil {
			var m message.Message
			body, _ := state.Unseal(read(p.Ref(k).Extent()))
			return m.Decode(body) == nil && m.Format.Valid()
		}
	}
	return false
}
