package dispatch

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/trace"
	"github.com/sluicemq/sluice/engine/packed"
)

// A long transaction could fill an edge's feed faster than its subscribers read, which would hold up every topic of that
// edge. So while more than pacedAbove bytes of it are left, it waits for a feed that has over feedBacklog bytes to send,
// and while its publisher is throttled. It stops waiting if it has got nowhere for pacePatience milliseconds.
const (
	pacedAbove   = 1 << 20
	feedBacklog  = 8 << 20
	pacePatience = 5000
)

// busy reports whether resolveUnattended has work to do.
func (txs *transactions) busy() bool { return len(txs.unresolved) > 0 }

// resolveUnattended gives a share of time to the decided transactions that no command waits for.
func (txs *transactions) resolveUnattended() {
	if txs.busy() {
		txs.turns.beginShare()
		txs.unresolved = slices.DeleteFunc(txs.unresolved, txs.resolveAlone)
	}
}

// resolveAlone reports whether it has no more to do. It leaves a transaction to a command that waits for it, because
// that has to tell the outcome.
func (txs *transactions) resolveAlone(tx *transaction) (finished bool) {
	if tx.gone || tx.awaited && tx.edge != nil {
		return true
	}
	finished = txs.resolve(tx)
	if finished {
		txs.remove(tx)
	}
	return finished
}

// resolve carries out a decision, and reports whether it has finished.
func (txs *transactions) resolve(tx *transaction) (finished bool) {
	if tx.status.stage == committed && tx.shared.exists() {
		txs.undo.begin(tx.transactionName(), tx.shared)
		defer func() { txs.undo.end(finished) }()
	}
	for ; len(tx.runs) > 0; tx.runs = tx.runs[1:] {
		if !txs.resolveRun(tx, tx.runs[0]) {
			return false
		}
	}
	for tx.status.stage == committed && !tx.repeated && tx.Length > 0 {
		p, k := tx.Lane(0).Seek(0, false)
		if !txs.loader.proceed(tx.queue, p) {
			return false
		}
		if txs.waitsForSubscribers(tx, p.Ref(k)) {
			return false
		}
		if stagedIn(p.Ref(k)).lane != keyLane {
			txs.resolveSend(tx, p, k)
		} else if resolved := txs.resolveKey(tx, p, k); !resolved {
			return false
		}
	}
	return true
}

// waitsForSubscribers reports whether a transaction's next message should wait, and notes since when it has.
func (txs *transactions) waitsForSubscribers(tx *transaction, next *index.Ref) bool {
	if tx.Bytes() <= pacedAbove {
		return false
	}
	d := txs.directory.find(tx.targets[stagedIn(next).target].address)
	if d == nil || !d.topic {
		return false
	}
	throttled := tx.committer != nil && txs.now < tx.committer.throttledUntil
	if !throttled && !slices.ContainsFunc(txs.topics.feedsOf(d), func(feed *queue) bool { return feed.Bytes()-feed.inFlight.bytes > feedBacklog }) {
		tx.pausedAt = 0
		return false
	}
	tx.pausedAt = cmp.Or(tx.pausedAt, txs.now)
	return txs.now-tx.pausedAt < pacePatience
}

func (txs *transactions) resolveRun(tx *transaction, r stagedRun) bool {
	outcome := tx.status.outcome
	if tx.status.stage == committed {
		outcome = r.outcome
	}
	var c *consumer
	if tx.edge != nil {
		c = tx.edge.consumers[r.consumer]
	}
	if q := txs.store.find(r.queue); q != nil {
		if p := q.Page(index.Key(r.first)); p != nil && !txs.loader.proceed(q, p) {
			return false
		}
		for p, k := range q.run(r.first, r.count) {
			q.unhold(p, k, nil)
			if outcome == link.Ack {
				txs.undo.keep(q, p, k)
			}
			if outcome == link.Keep && c != nil {
				q.hold(p, k, c)
			} else {
				txs.settler.settle(q, p, k, c, outcome, r.reason)
			}
		}
	}
	txs.log.Unset(catalogKey(keyRun, tx.ID, r.place))
	return true
}

// resolveKey uses a staged key up or, if another send has done so meanwhile, drops the copies that follow it. It
// reports false while it waits for a load.
func (txs *transactions) resolveKey(tx *transaction, p *index.Page, k index.Key) bool {
	data := txs.loader.body(tx.queue, p, k, maxReadAhead)
	if data == nil {
		return false
	}
	key, rest := message.Key(data[:message.KeyLen]), packed.NewReader(data[message.KeyLen:])
	items := uint64(1)
	switch d, gone := txs.directory.provide(tx.targets[stagedIn(p.Ref(k)).target].address, nil); {
	case gone != nil:
	case txs.duplicates.has(d, key):
		items += rest.Uint()
		for page := range tx.run(uint64(k), items) {
			if !txs.loader.warm(tx.queue, page) {
				return false
			}
		}
		txs.log.Count(d.Queue, state.Duplicates, 1)
		for p, k := range tx.run(uint64(k), items) {
			txs.tracer.unsent(txs.stagedFor(tx, p, k), tx, p.Ref(k), trace.Duplicate, usedKey)
		}
	default:
		txs.duplicates.add(d, key)
	}
	for p, k := range tx.run(uint64(k), items) {
		txs.store.remove(tx.queue, p, k)
	}
	return true
}

func (txs *transactions) resolveSend(tx *transaction, p *index.Page, k index.Key) {
	parcel := txs.cache.repack(tx.queue, p, k)
	staged := stagedIn(&parcel.ref)
	parcel.lane = staged.lane
	parcel.ref.Note = 0
	if address := tx.targets[staged.target].address; address == "" {
		txs.store.enqueue(txs.scheduler.jobs(), &parcel)
	} else if d, gone := txs.directory.provide(address, nil); gone == nil {
		txs.tracer.note(d, k, tx.committer, trace.Step{Message: parcel.ref.Trace, Event: trace.Sent})
		txs.topics.publish(d, &parcel)
	} else {
		txs.tracer.undeliverable(address, parcel.ref.Trace)
		txs.directory.countLoss(address, state.Dropped, 1)
	}
	txs.store.remove(tx.queue, p, k)
}

// stagedFor is the destination of a transaction's message, or nil if it has gone or is the schedule.
func (txs *transactions) stagedFor(tx *transaction, p *index.Page, k index.Key) *queue {
	return txs.directory.find(tx.targets[stagedIn(p.Ref(k)).target].address)
}

// traceUnsent notes the messages that a transaction ends without having sent, as far as they are in memory.
func (txs *transactions) traceUnsent(tx *transaction) {
	if tx.Length == 0 {
		return
	}
	event, reason := trace.Dropped, "its transaction was rolled back"
	if tx.repeated {
		event, reason = trace.Duplicate, "its transaction repeats an earlier one"
	}
	_, first := tx.Lane(0).Seek(0, false)
	for p, k := range tx.run(uint64(first), min(uint64(tx.Length), rollbackSteps)) {
		if !p.Cold() {
			txs.tracer.unsent(txs.stagedFor(tx, p, k), tx, p.Ref(k), event, reason)
		}
	}
}

// remove forgets a transaction that is resolved.
func (txs *transactions) remove(tx *transaction) {
	txs.traceUnsent(tx)
	for place := range tx.targets {
		txs.log.Unset(catalogKey(keyTarget, tx.ID, uint64(place)))
	}
	if tx.edge != nil {
		delete(tx.edge.transactions, tx.number)
	}
	txs.senders.forget(tx.ID)
	txs.votes.freePlaces(tx)
	delete(txs.byName, tx.transactionName())
	txs.store.drop(tx.queue)
	txs.mover.wakeAll()
}
