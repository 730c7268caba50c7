package dispatch

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
)

// traces is what the copies know of one transaction that spans shards.
type traces struct {
	spread
	// holders are the shards whose copies have all of their part, carried out or not.
	holders   []link.ShardID
	pending   map[link.ShardID]*transaction // the parts that have not been carried out to the end
	committed bool                          // Some copy says so, or every copy has voted.
	voted     bool                          // Some copy has voted, and knows no more.
	withdrawn bool
}

// settleTransactions ends each transaction that spans shards in the same way on all of them.
func (r *reconciliation) settleTransactions() {
	all := r.traceTransactions()
	// The parts of an XA branch stand or fall together.
	groups := map[transactionName][]*traces{}
	for name, t := range all {
		first := cmp.Or(t.first, name)
		groups[first] = append(groups[first], t)
	}
	branches := map[transactionName]*branch{}
	for _, b := range r.shards[link.Home].branches.byXID {
		if !b.over() && len(b.Parts) > 0 {
			branches[b.Parts[0].name()] = b
		}
	}
	r.findStale(all)
	for first, group := range groups {
		r.settleGroup(group, branches[first])
	}
	for _, s := range r.shards {
		r.undoWithdrawn(s, all)
	}
}

func (r *reconciliation) traceTransactions() map[transactionName]*traces {
	all := map[transactionName]*traces{}
	note := func(shard link.ShardID, name transactionName, s spread, committed bool) *traces {
		if all[name] == nil {
			all[name] = &traces{spread: s} // Home comes first, and alone knows the branch.
		}
		t := all[name]
		t.holders = append(t.holders, shard)
		t.committed = t.committed || committed
		return t
	}
	for _, s := range r.shards {
		for _, record := range s.records {
			if record.spread.exists() {
				note(s.Shard, record.name, record.spread, true)
			}
		}
		for name, tx := range s.transactions.byName {
			if stage := tx.status.stage; tx.shared.exists() && (tx.status.promised() || stage == committed) {
				t := note(s.Shard, name, tx.shared, stage == committed)
				put(&t.pending, s.Shard, tx)
				t.voted = t.voted || stage == voted
				t.committed = t.committed || t.voted && len(t.pending) == len(t.shards)
			}
		}
	}
	return all
}

// findStale notes each copy whose last transaction is older than one of its own that another copy has forgotten.
func (r *reconciliation) findStale(all map[transactionName]*traces) {
	latest := map[link.ShardID]uint64{}
	for _, t := range all {
		for _, holder := range t.holders {
			latest[holder] = max(latest[holder], t.stamp)
		}
	}
	for _, s := range r.shards {
		known := max(latest[s.Shard], s.forgottenStamp())
		for _, other := range r.shards {
			if !s.Missing && !s.Complete && other.undo.marks[forgotten][s.Shard].stamp > known {
				r.Stale[s.Shard] = true
			}
		}
	}
}

// forgottenStamp is that of the latest transaction which the copy has carried out and no longer remembers.
func (s *stopped) forgottenStamp() uint64 { return s.undo.marks[forgotten][s.Shard].stamp }

// coverage reports whether any copy is too old to have its part of a transaction, and whether any is missing.
func (r *reconciliation) coverage(t *traces) (lacking, missing bool) {
	for _, shard := range t.shards {
		if int(shard) >= len(r.shards) || r.shards[shard].Missing {
			missing = true
		} else if !slices.Contains(t.holders, shard) && t.stamp > r.shards[shard].forgottenStamp() {
			lacking = true
		}
	}
	return lacking, missing
}

// settleGroup ends one transaction, or all the parts of an XA branch. The branch is nil unless home has yet to decide it.
// What a missing shard had is lost whenever it was committed, so that is no reason to take more from the others.
func (r *reconciliation) settleGroup(group []*traces, b *branch) {
	var isCommitted, isLacking, isMissing, unfinished bool
	for _, t := range group {
		lacking, missing := r.coverage(t)
		isCommitted = isCommitted || t.committed
		isLacking = isLacking || lacking
		isMissing = isMissing || missing
		unfinished = unfinished || len(t.pending) > 0
	}
	inDoubt := b != nil && b.Stage == prepared
	whole := !isLacking && (b == nil || inDoubt) // A branch that was still open may have had more parts.
	if inDoubt && whole && !isCommitted && !isMissing {
		return
	}
	home, decision := r.shards[link.Home], abortedWith(link.Abandon)
	withdrawn := isCommitted || inDoubt || r.mayBeConfirmed(group[0])
	if isCommitted && whole {
		decision = status{stage: committed}
		withdrawn = false
		r.Finished += int(number(unfinished))
	}
	r.Withdrawn += int(number(withdrawn))
	if b != nil {
		b.Interrupted = decision.stage == aborted
		home.branches.setStage(b, decision.stage)
	}
	for _, t := range group {
		t.withdrawn = withdrawn
		for shard, tx := range t.pending {
			if withdrawn {
				r.deadLetterStaged(r.shards[shard], tx)
			}
			r.shards[shard].overrule(tx, decision)
		}
	}
}

// mayBeConfirmed reports whether a client may have been told of a commit that no copy has heard of. That takes a copy
// which is behind, or has forgotten, on a shard that has a say.
func (r *reconciliation) mayBeConfirmed(t *traces) bool {
	if !t.voted {
		return !r.shards[link.Home].Complete
	}
	lacking, missing := r.coverage(t)
	return !lacking || missing || slices.ContainsFunc(t.shards, func(shard link.ShardID) bool { return !r.shards[shard].Complete })
}

// overrule decides a transaction for the next leader to resolve. It drops the spread, which a later restore could not
// make sense of without the other shards' records.
func (s *stopped) overrule(tx *transaction, decision status) {
	tx.shared = spread{}
	tx.unattended = true
	if tx.status == decision {
		s.store.redefine(tx.queue)
	} else {
		s.transactions.setStatus(tx, decision)
	}
}

func (r *reconciliation) deadLetterStaged(s *stopped, tx *transaction) {
	for p, k := range s.messages(tx.queue, 0) {
		if staged := stagedIn(p.Ref(k)); staged.lane != keyLane {
			parcel := s.cache.repack(tx.queue, p, k)
			s.followUps.add(tx.targets[staged.target].address, &parcel, deadWithdrawn)
			r.DeadLettered++
		}
		s.store.remove(tx.queue, p, k)
	}
}

// place names a message of one shard.
type place struct {
	queue uint64
	key   index.Key
}

// undoWithdrawn takes back what the withdrawn transactions have done on one shard.
func (r *reconciliation) undoWithdrawn(s *stopped, all map[transactionName]*traces) {
	records := slices.DeleteFunc(slices.Clone(s.records), func(record keptRecord) bool {
		return !record.spread.exists() || !all[record.name].withdrawn
	})
	// One of them may have acknowledged what another sent. That message then comes back, and goes from its new place.
	returned := map[place]index.Key{}
	for _, record := range records {
		record.visitKept(s, func(from keyRange, k index.Key, p *index.Page, kept index.Key) {
			if q := s.queueOf(from); q != nil {
				parcel := s.cache.repack(record.in, p, kept)
				parcel.ref.Time = p.Ref(kept).Time
				returned[place{from.queue, k}] = s.store.nextKey(q, index.FrontLane)
				s.couriers.receiveMoved(q, opMove.withHistory(index.Mark{Attempts: link.Attempts{Deliveries: 1}}), &parcel)
			}
		})
	}
	for _, record := range records {
		for _, run := range record.added {
			for k := run.first; k < run.first+index.Key(run.count); k++ {
				if at, back := returned[place{run.queue, k}]; back {
					r.deadLetter(s, s.queueOf(run), at)
				} else {
					r.deadLetter(s, s.store.find(run.queue), k)
				}
			}
		}
	}
}

// visitKept shows each message that a record has kept: the run and the key that it had, and where it is now.
func (record keptRecord) visitKept(s *stopped, visit func(from keyRange, k index.Key, p *index.Page, kept index.Key)) {
	kept := record.kept
	for _, run := range record.removed {
		for i := range index.Key(run.count) {
			if p := s.find(record.in, kept); p != nil {
				visit(run, run.first+i, p, kept)
			}
			kept++
		}
	}
}

// queueOf returns the queue that a run was in. It makes one for clients anew if that has gone, and is otherwise nil.
func (s *stopped) queueOf(run keyRange) *queue {
	q := s.store.find(run.queue)
	if q == nil && run.address != "" {
		q, _ = s.directory.provide(run.address, nil) // A temporary one is refused.
	}
	return q
}

// deadLetter takes out a message that a withdrawn transaction has sent, if it is still there. The queue may be nil.
func (r *reconciliation) deadLetter(s *stopped, q *queue, k index.Key) {
	var p *index.Page
	if q != nil {
		p = s.find(q, k)
	}
	if p == nil {
		r.Gone++
		return
	}
	s.freeKey(p, k)
	s.followUps.retire(q, p, k, state.DeadLettered, deadWithdrawn)
	r.DeadLettered++
}

// freeKey lets a message that is withdrawn be sent again with its duplicate key, as after a rollback.
func (s *stopped) freeKey(p *index.Page, k index.Key) {
	envelope := p.Amendment(k)
	if envelope == nil {
		envelope = s.body(p, k)
	}
	if m := s.decode(envelope); m.Key.IsSet() {
		s.duplicates.revoke(s.directory.find(m.To), m.Key)
		s.duplicates.revoke(s.directory.find(m.SentTo), m.Key) // A forwarded copy used its key up there.
	}
}
