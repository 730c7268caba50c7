package dispatch

import (
	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

// target is a destination that a transaction sends to. The schedule has no address.
type target struct {
	address         message.Address
	messages, bytes int64 // what this leader has seen staged for it
	keyed           bool  // This leader has seen a duplicate key staged for it.
}

// stagedRun is deliveries with consecutive keys that a transaction has settled, and now holds.
type stagedRun struct {
	place        uint64
	consumer     uint64
	queue        uint64
	first, count uint64
	outcome      link.Outcome
	reason       string // the client's reason for a rejection
}

func (txs *transactions) stageSend(tx *transaction, d *queue, p *parcel) {
	place := txs.placeTarget(tx, d.address)
	tx.targets[place].messages++
	tx.targets[place].bytes += int64(p.ref.Size)
	p.ref.Note = stagedNote{place, p.lane}.note()
	txs.store.enqueue(tx.queue, p)
}

// stageKey puts the duplicate key of a message to a destination ahead of so many copies of that message.
func (txs *transactions) stageKey(tx *transaction, d *queue, key message.Key, copies int) {
	place := txs.placeTarget(tx, d.address)
	tx.targets[place].keyed = true
	at := txs.log.Body(packed.Writer(key[:]).Uint(uint64(copies)))
	txs.store.enqueue(tx.queue, &parcel{ref: index.Ref{Pos: at.Pos, Len: at.Len, Size: at.Len, Time: txs.now, Note: stagedNote{place, keyLane}.note()}})
}

// placeTarget returns the index of an address among a transaction's targets, to which it adds it if need be.
func (txs *transactions) placeTarget(tx *transaction, address message.Address) uint32 {
	place, known := tx.placeOf[address]
	if !known {
		place = tx.addTarget(address)
		txs.log.Set(catalogKey(keyTarget, tx.ID, uint64(place)), []byte(address))
	}
	return place
}

func (tx *transaction) addTarget(address message.Address) uint32 {
	put(&tx.placeOf, address, uint32(len(tx.targets)))
	tx.targets = append(tx.targets, target{address: address})
	return tx.placeOf[address]
}

func (txs *transactions) stageRun(tx *transaction, c *consumer, q *queue, cmd *link.Command) {
	txs.store.spill(q) // The next leader must find what the transaction names.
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
			tx.runs = append(tx.runs, run)
			tx.runsPut++
		}
	}
	for _, r := range tx.runs[changed:] {
		txs.log.Set(catalogKey(keyRun, tx.ID, r.place),
			packed.Writer(nil).Uint(r.consumer).Uint(r.queue).Uint(r.first).Uint(r.count).Byte(byte(r.outcome)).String(r.reason))
	}
}

// continuedBy keeps a run within one page, so that resolving it waits for at most one load.
func (r *stagedRun) continuedBy(next stagedRun) bool {
	return r.consumer == next.consumer && r.queue == next.queue && r.outcome == next.outcome && r.reason == next.reason &&
		r.first+r.count == next.first && next.first%index.PageSize != 0
}

func (txs *transactions) recover(key string, value []byte) error {
	q := txs.store.find(keyNumber(key, 0))
	if q == nil || q.role != asTransaction {
		return errDangling
	}
	tx := txs.byName[q.transactionName()]
	if key[0] == keyTarget {
		tx.addTarget(message.Address(value))
		return nil
	}
	in := packed.NewReader(value)
	r := stagedRun{place: keyNumber(key, 1), consumer: in.Uint(), queue: in.Uint(), first: in.Uint(), count: in.Uint(),
		outcome: link.Outcome(in.Byte())}
	if in.More() { // Data format 1 has no reason.
		r.reason = in.String()
	}
	tx.runs = append(tx.runs, r)
	tx.runsPut = r.place + 1
	if q := txs.store.find(r.queue); q != nil {
		for p, k := range q.run(r.first, r.count) {
			q.hold(p, k, nil)
		}
	}
	return nil
}

// sendTo reports whether a transaction has yet to put messages into a queue.
func (txs *transactions) sendTo(d *queue) bool {
	for _, tx := range txs.byName {
		if tx.sendsTo(d.address) {
			return true
		}
	}
	return false
}

func (tx *transaction) sendsTo(address message.Address) bool {
	_, sends := tx.placeOf[address]
	return sends
}
