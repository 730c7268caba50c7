package dispatch

import (
	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
	"github.com/sluicemq/sluice/engine/policy"
)

// verdict is how a transaction ends: undecided, committed, or aborted with an outcome for its deliveries.
type verdict uint8

const (
	stillOpen verdict = 0
	prepared  verdict = 0xfd // open, and for home to decide
	spoiled   verdict = 0xfe // open, but one of its messages was refused, so it can only be aborted
	committed verdict = 0xff
)

// laneBits is the part of a staged message's Note that holds its lane. The rest is its target.
const laneBits = 4

// transaction is staged, decided and then resolved. What it sends waits in a queue of its own, so its size
// costs no memory. One small record decides it. Resolving may take many entries, and is taken up again by the
// next leader if need be.
type transaction struct {
	*queue
	edge    *edge // nil once that has gone
	targets []target
	placeOf map[message.Address]uint32
	runs    []stagedRun
	runsPut uint64
	awaited bool        // by its edge's Commit or Abort
	refusal *link.Error // why its commit became an abort
	full    *queue      // that last blocked its commit
}

// target is a destination that a transaction sends to. The schedule has no address.
type target struct {
	address         message.Address
	messages, bytes int64 // as far as this leader has seen
}

// stagedRun is deliveries with consecutive keys that a transaction has settled, and now holds.
type stagedRun struct {
	place        uint64
	consumer     uint64
	queue        uint64
	first, count uint64
	outcome      link.Outcome
	reason       string // of a rejection
}

func (l *Leader) transaction(e *edge, id uint64) *transaction {
	if tx := e.transactions[id]; tx != nil {
		return tx
	}
	return l.create(spec{role: asTransaction, edge: e.id, number: id}).transaction
}

func (l *Leader) adoptTransaction(q *queue, e *edge) {
	q.transaction = &transaction{queue: q, edge: e}
	put(&l.transactions, q.transaction.name(), q.transaction)
	if e != nil {
		e.transactions[q.number] = q.transaction
	}
	// The edge may yet ask how its Commit went, and a transaction that is gone counts as committed.
	if q.transaction.decided() && (e == nil || q.ending || q.verdict == committed) {
		l.concluding = append(l.concluding, q.transaction)
	}
}

func (tx *transaction) decided() bool {
	return tx.verdict != stillOpen && tx.verdict != prepared && tx.verdict != spoiled
}

func (l *Leader) stageSend(tx *transaction, d *queue, p *parcel) {
	place, known := tx.placeOf[d.address]
	if !known {
		place = tx.addTarget(d.address)
		l.log.Set(catalogKey(keyTarget, tx.ID, uint64(place)), []byte(d.address))
	}
	tx.targets[place].messages++
	tx.targets[place].bytes += int64(p.ref.Size)
	p.ref.Note = place<<laneBits | uint32(p.lane)
	l.enqueue(tx.queue, p)
}

func (tx *transaction) addTarget(address message.Address) uint32 {
	put(&tx.placeOf, address, uint32(len(tx.targets)))
	tx.targets = append(tx.targets, target{address: address})
	return tx.placeOf[address]
}

func (l *Leader) stageRun(tx *transaction, c *consumer, q *queue, cmd *link.Command) {
	l.spill(q) // the next leader must find what the transaction names
	changed := len(tx.runs)
	for p, k := range q.run(cmd.Tag.Key, cmd.Count) {
		if !c.holds(p, k) {
			continue
		}
		q.unhold(p, k, c)
		q.hold(p, k, nil)
		run := stagedRun{place: tx.runsPut, consumer: c.id, queue: q.ID, first: uint64(k), count: 1, outcome: cmd.Outcome,
			reason: string(cmd.Data)}
		if last := len(tx.runs) - 1; last >= 0 && tx.runs[last].continuedBy(run) {
			tx.runs[last].count++
			changed = min(changed, last)
		} else {
			tx.runs, tx.runsPut = append(tx.runs, run), tx.runsPut+1
		}
	}
	for _, r := range tx.runs[changed:] {
		l.log.Set(catalogKey(keyRun, tx.ID, r.place),
			packed.Writer(nil).Uint(r.consumer).Uint(r.queue).Uint(r.first).Uint(r.count).Byte(byte(r.outcome)).String(r.reason))
	}
}

// continuedBy keeps a run within one page, so that resolving it waits for at most one load.
func (r *stagedRun) continuedBy(next stagedRun) bool {
	return r.consumer == next.consumer && r.queue == next.queue && r.outcome == next.outcome && r.reason == next.reason &&
		r.first+r.count == next.first && next.first%index.PageSize != 0
}

func (l *Leader) recoverWork(tx *transaction, key string, value []byte) {
	if key[0] == keyTarget {
		tx.addTarget(message.Address(value))
		return
	}
	in := packed.NewReader(value)
	r := stagedRun{place: keyNumber(key, 1), consumer: in.Uint(), queue: in.Uint(), first: in.Uint(), count: in.Uint(),
		outcome: link.Outcome(in.Byte())}
	if in.More() { // data format 1 has no reason
		r.reason = in.String()
	}
	tx.runs, tx.runsPut = append(tx.runs, r), r.place+1
	if q := l.queues[r.queue]; q != nil {
		for p, k := range q.run(r.first, r.count) {
			q.hold(p, k, nil)
		}
	}
}

// discharge commits or aborts. The command is done only when the transaction is resolved.
func (l *Leader) discharge(e *edge, c *link.Command) *link.Error {
	tx := e.transactions[c.Tx]
	if tx == nil && len(c.Data) == 0 {
		return nil
	}
	tx = l.transaction(e, c.Tx)
	switch {
	case tx.decided():
	case c.Op == link.Commit && tx.verdict == prepared:
		l.decide(tx, committed)
	case c.Op == link.Commit && tx.verdict == stillOpen:
		tx.refusal = l.admitInTurn(tx, c)
		if tx.refusal == nil {
			l.decide(tx, committed)
			l.announce(tx, c.Data)
		} else if tx.refusal.Code == link.Blocked {
			return tx.refusal
		}
	}
	if !tx.decided() {
		l.decide(tx, verdict(max(c.Outcome, link.Unsent)))
	}
	tx.awaited = true
	if !l.resolve(tx) {
		return later
	}
	l.finishTransaction(tx)
	if c.Op == link.Abort || tx.verdict == committed {
		return nil
	}
	return tx.rolledBack()
}

func (tx *transaction) rolledBack() *link.Error {
	if tx.refusal == nil { // an earlier leader knew the cause
		return link.Errorf(link.Invalid, "the transaction was rolled back, because one of its messages was refused")
	}
	return link.Errorf(tx.refusal.Code, "the transaction was rolled back: %s", tx.refusal.Text)
}

// spoil keeps a transaction whole: a commit may be right behind the message that was refused.
func (l *Leader) spoil(tx *transaction, refusal *link.Error) {
	if tx.verdict == stillOpen {
		tx.refusal = refusal
		l.decide(tx, spoiled)
	}
}

// admitCommit rejects a transaction that does not fit whole. One that would block goes ahead as soon as
// there is any room, or if it frees some itself, since it could otherwise wait for ever.
func (l *Leader) admitCommit(tx *transaction, c *link.Command) *link.Error {
	for _, t := range tx.targets {
		if t.address == "" {
			continue
		}
		d, gone := l.destination(t.address, nil)
		if gone != nil {
			continue // resolveSend counts what is dropped
		}
		for _, q := range l.routed(d).limited {
			if !q.limited() {
				continue
			}
			needed, size := max(t.messages, 1)-tx.acknowledged(q), t.bytes/max(t.messages, 1)
			if q.rules.Overflow == policy.Block {
				needed = 1
				if c.Flags&link.Force != 0 || tx.acknowledged(q) > 0 {
					continue
				}
			}
			if q.lacksRoom(needed, size) {
				tx.full = q
				return l.turnAway(q, blockedSender{tx.edge, tx.number, size}, nil)
			}
		}
	}
	return nil
}

func (tx *transaction) acknowledged(q *queue) (n int64) {
	for _, r := range tx.runs {
		if r.queue == q.ID && r.outcome == link.Ack {
			n += int64(r.count)
		}
	}
	return n
}

func (l *Leader) decide(tx *transaction, v verdict) {
	tx.verdict = v
	l.log.Define(tx.ID, tx.encode())
}

// conclude decides a transaction, unless it is decided, and resolves it without a command of its edge.
func (l *Leader) conclude(tx *transaction, v verdict) {
	if !tx.decided() {
		tx.ending = true
		l.decide(tx, v)
	}
	if !l.resolveAlone(tx) {
		l.concluding = append(l.concluding, tx)
	}
}

// resolveAlone leaves a transaction to the command that waits for it, which has to tell the outcome.
func (l *Leader) resolveAlone(tx *transaction) (finished bool) {
	if tx.gone || tx.awaited && tx.edge != nil {
		return true
	}
	finished = l.resolve(tx)
	if finished {
		l.finishTransaction(tx)
	}
	return finished
}

// resolve carries out a verdict, and reports whether it has finished.
func (l *Leader) resolve(tx *transaction) bool {
	for ; len(tx.runs) > 0; tx.runs = tx.runs[1:] {
		if !l.resolveRun(tx, tx.runs[0]) {
			return false
		}
	}
	for tx.verdict == committed && tx.Length > 0 {
		p, k := tx.Lane(0).Seek(0, false)
		if !l.proceed(tx.queue, p) {
			return false
		}
		l.resolveSend(tx, p, k)
	}
	return true
}

func (l *Leader) finishTransaction(tx *transaction) {
	for place := range tx.targets {
		l.log.Unset(catalogKey(keyTarget, tx.ID, uint64(place)))
	}
	if tx.edge != nil {
		delete(tx.edge.transactions, tx.number)
	}
	delete(l.transactions, tx.name())
	l.drop(tx.queue)
	l.wakeMoving()
}

func (l *Leader) resolveRun(tx *transaction, r stagedRun) bool {
	outcome := link.Outcome(tx.verdict)
	if tx.verdict == committed {
		outcome = r.outcome
	}
	var c *consumer
	if tx.edge != nil {
		c = tx.edge.consumers[r.consumer]
	}
	if q := l.queues[r.queue]; q != nil {
		if p := q.Page(index.Key(r.first)); p != nil && !l.proceed(q, p) {
			return false
		}
		for p, k := range q.run(r.first, r.count) {
			q.unhold(p, k, nil)
			if outcome == link.Keep && c != nil {
				q.hold(p, k, c)
			} else {
				l.settle(q, p, k, c, outcome, r.reason)
			}
		}
	}
	l.log.Unset(catalogKey(keyRun, tx.ID, r.place))
	return true
}

func (l *Leader) resolveSend(tx *transaction, p *index.Page, k index.Key) {
	parcel := l.repack(tx.queue, p, k)
	address := tx.targets[parcel.ref.Note>>laneBits].address
	parcel.lane, parcel.ref.Note = int(parcel.ref.Note&(1<<laneBits-1)), 0
	if address == "" {
		l.enqueue(l.schedule, &parcel)
	} else if d, gone := l.destination(address, nil); gone == nil {
		l.publish(d, &parcel)
	} else {
		l.countLoss(address, state.Dropped, 1)
	}
	l.remove(tx.queue, p, k)
}
