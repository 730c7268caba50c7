package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// After a disaster each shard is left with a copy that stopped at a moment of its own. Each is a state that its shard
// once had, but the cluster may never have had them all together. Reconcile makes them agree, before any of them runs:
//
//  1. A transaction stands if it was committed and every shard has its part. Otherwise it is withdrawn: what it
//     acknowledged comes back, and what it sent is dead-lettered (withdraw.go).
//  2. Each courier sends again what the other shard's copy has not had (resend.go).
//  3. Each queue gets one shard, and at most one move, whatever each copy believed. Each topic gets one shard, which
//     has a part of its durable subscriptions (resettle.go).
//
// The first two draw on the undo log. No copy is rolled back, so none loses a message that it holds.

// Files is where a stopped shard is stored.
type Files interface {
	// Get returns a value of the checkpoint.
	Get(key []byte) ([]byte, error)
	Read([]seglog.Extent) ([][]byte, error)
	// Next is the term of the entry that Append will add, and the position of its data.
	Next() (term uint64, pos seglog.Pos)
	Append(entry []byte) error
}

// Survivor is what is left of a shard.
type Survivor struct {
	State *state.State
	Files Files
	// Complete says that it has all that the shard ever confirmed. Missing says that it is an empty stand-in.
	Complete, Missing bool
}

// Reconciled is what Reconcile found and did.
type Reconciled struct {
	// Messages counts those in each shard's queues and subscriptions.
	Messages []int64
	// Finished and Withdrawn count the transactions that only some of the copies had carried out.
	Finished, Withdrawn int
	// Of the messages that withdrawn transactions sent, these were dead-lettered, and these had left their queues.
	DeadLettered, Gone int
	// Resent counts the messages that had left one shard's copy and not reached another's.
	Resent int
	// Stale lists the shards whose copies are further behind another's than the undo log reaches.
	Stale map[link.ShardID]bool
}

// stopped is a Leader that serves nobody, and reads its disk at once.
type stopped struct {
	*Leader
	Survivor
	records []keptRecord
}

// keptRecord is a record of the undo log, with the queue that has its messages.
type keptRecord struct {
	*undoRecord
	in *queue
}

// nobody stands in for the other shards.
type nobody struct{}

func (nobody) Dial(link.ShardID) {}

// reconciliation is one run of Reconcile.
type reconciliation struct {
	Reconciled
	shards []*stopped
	// ending has the moves whose old shard has finished, unknown to the new shard's copy.
	ending map[message.Address]journey
}

// ShardsNamed is the least number of shards that a state's cluster has.
func ShardsNamed(s *state.State) (count int) {
	for _, q := range s.Queues {
		spec := decodeSpec(q.Spec)
		count = max(count, int(spec.host)+1, int(spec.next)+1)
	}
	return count
}

// Reconcile makes the copies of all a cluster's shards agree, for a node that is to lead them all.
func Reconcile(node string, survivors []Survivor) (Reconciled, error) {
	r := reconciliation{Reconciled: Reconciled{Stale: map[link.ShardID]bool{}}, ending: map[message.Address]journey{}}
	for id, survivor := range survivors {
		s, err := openStopped(link.ShardID(id), node, survivor)
		if err != nil {
			return r.Reconciled, fmt.Errorf("shard %d: %w", id, err)
		}
		r.shards = append(r.shards, s)
	}
	r.settleTransactions()
	r.resend()
	r.placeQueues()
	r.lendSubscriptions()
	var failure error
	for _, s := range r.shards {
		r.Messages = append(r.Messages, s.finish())
		if s.failure != nil {
			failure = errors.Join(failure, fmt.Errorf("shard %d: %w", s.Shard, s.failure))
		}
	}
	return r.Reconciled, failure
}

func openStopped(id link.ShardID, node string, survivor Survivor) (*stopped, error) {
	term, pos := survivor.Files.Next()
	config := Config{Shard: id, Term: term, Node: node, Random: rand.Uint64(), Dialer: nobody{}, Log: slog.New(slog.DiscardHandler)}
	l, err := inherit(config, survivor.State, time.Now().UnixMilli(), pos)
	if err != nil {
		return nil, err
	}
	s := &stopped{Leader: l, Survivor: survivor}
	for _, q := range s.undo.queues {
		for p, k := range s.messages(q, recordLane) {
			s.records = append(s.records, keptRecord{decodeUndoRecord(s.body(p, k)), q})
		}
	}
	return s, s.failure
}

// messages yields those of a lane, with their pages warm. The loop may remove them.
func (s *stopped) messages(q *queue, lane int) iter.Seq2[*index.Page, index.Key] {
	return func(yield func(*index.Page, index.Key) bool) {
		l := q.Lane(lane)
		for p, k := l.Seek(0, false); p != nil && s.find(q, k) != nil; p, k = l.Seek(k+1, false) {
			if !yield(p, k) {
				return
			}
		}
	}
}

// find returns the page of a message, warm, or nil if the message has gone. It also keeps the open entry short.
func (s *stopped) find(q *queue, k index.Key) *index.Page {
	if s.entryFull() {
		s.write()
	}
	p := q.Find(k)
	if p != nil && !s.loader.unpack(q, p) {
		refs, err := s.Files.Get(state.RefsKey(q.Queue, p))
		s.fail(cmp.Or(err, s.log.Keep(q.Queue, p, refs)))
		if !s.loader.unpack(q, p) {
			s.fail(damagedPage(q, p, errors.New("it is missing")))
			return nil
		}
	}
	return p
}

// body reads a message as it was first stored.
func (s *stopped) body(p *index.Page, k index.Key) []byte {
	at := p.Ref(k).Extent()
	stored, err := s.Files.Read([]seglog.Extent{at})
	if err != nil {
		s.fail(err)
		return nil
	}
	data, intact := state.Unseal(stored[0])
	if !intact {
		s.fail(fmt.Errorf("the log is damaged in segment %d, at offset %d", at.Pos.Segment(), at.Pos.Offset()))
	}
	return data
}

func (s *stopped) write() {
	if entry := s.Cut(); entry != nil && s.failure == nil {
		s.fail(s.Files.Append(entry))
	}
	_, s.committed = s.Files.Next()
	s.log.Open(s.committed)
}

// finish forgets the old cluster and its edges, and counts the messages. A copy that may be behind has not logged every delivery, so
// its messages are marked as redelivered. That spares those of a queue that is leaving, which would lose their place.
func (s *stopped) finish() (messages int64) {
	for len(s.undo.queues) > 0 {
		s.undo.dropOldest()
	}
	s.undo.dropMarks(forgotten)
	s.log.Unset(RosterKey)
	for _, e := range s.edges.all() {
		if !e.courier && e.dismissal == "" { // The next leader carries the dismissal out, and so waits for no edge.
			e.dismissal = "the cluster was restored without " + e.name
			s.log.Set(edgeKey(e.id), e.encode())
		}
	}
	for _, q := range s.store.all() {
		if q.role == asTransaction && q.status.stage == committed && !q.repeated { // The next leader carries it out.
			for p, k := range s.messages(q, 0) {
				messages += int64(number(stagedIn(p.Ref(k)).lane != keyLane))
			}
		}
		if q.role != asDestination && q.role != asSubscription || q.topic || q.address.IsAdvisory() {
			continue
		}
		messages += q.Length
		for _, lane := range q.Lanes {
			if !s.Complete && q.here() && len(lane.Pages) > 0 {
				s.log.Lease(q.Queue, lane.Tail)
			}
		}
	}
	s.write()
	return messages
}
