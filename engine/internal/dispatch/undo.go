package dispatch

import (
	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

// The undo log is two queues at most. One takes no more once it has undoBytes or is undoAge milliseconds old, and
// the one before it then goes whole. So at least that much is always kept, and at most about twice as much.
const (
	undoBytes = 64 << 20
	undoAge   = 5 * 60_000

	keptLane, recordLane = 0, 1
	// forgotten stands for a queue's id in the marks of all that the undo log has let go of.
	forgotten = 0
)

// undoLog remembers for a while the work that spans shards: what transactions did here, and what couriers delivered.
// No leader reads it. It is for a restore from copies of the shards that stopped at different moments (reconcile.go).
//
// Its queues keep references to the messages that such work removed, and an undoRecord for each stretch of the work.
type undoLog struct {
	*term
	disk  *diskGuard
	store *store

	queues []*queue                             // oldest first
	marks  map[uint64]map[link.ShardID]undoMark // by queue
	open   *undoRecord                          // It is nil unless work is being recorded.
}

// undoMark is the latest work with one shard that a queue of the undo log has recorded.
type undoMark struct {
	stamp     uint64    // of a transaction
	delivered index.Key // of an item of the courier to that shard
}

// undoRecord is one stretch of resolving a transaction or, if that has no spread, of a courier's work.
type undoRecord struct {
	name   transactionName
	spread spread
	// The messages that were removed are kept in order, from key kept on.
	kept           index.Key
	removed, added []keyRange
}

// keyRange is messages with consecutive keys.
type keyRange struct {
	queue   uint64
	address message.Address // It is set if the queue is a destination.
	first   index.Key
	count   uint64
}

// spread says where a transaction with work on several shards has that work. Any other transaction has none.
type spread struct {
	stamp  uint64 // when its edge began to commit it, which is the same on every shard
	shards []link.ShardID
	// first is, at home, the first part of the XA branch to which it belongs.
	first transactionName
}

func (s spread) exists() bool { return len(s.shards) > 0 }

func (s spread) encode(w packed.Writer) packed.Writer {
	w = w.Uint(s.stamp).Uint(s.first.edge).Uint(s.first.number).Uint(uint64(len(s.shards)))
	for _, shard := range s.shards {
		w = w.Uint(uint64(shard))
	}
	return w
}

func decodeSpread(in *packed.Reader) spread {
	s := spread{stamp: in.Uint(), first: transactionName{in.Uint(), in.Uint()}}
	for range in.Count() {
		s.shards = append(s.shards, link.ShardID(in.Uint()))
	}
	return s
}

// spreadIn reads a Vote or a Prepare.
func spreadIn(c *link.Command) spread {
	in := packed.NewReader(c.Data)
	return spread{stamp: c.Count, shards: readShards(&in)}
}

func readShards(in *packed.Reader) (shards []link.ShardID) {
	for in.More() {
		shards = append(shards, link.ShardID(in.Uint()))
	}
	return shards
}

func (r *undoRecord) encode() []byte {
	w := r.spread.encode(nil).Uint(r.name.edge).Uint(r.name.number).Uint(uint64(r.kept))
	for _, runs := range [][]keyRange{r.removed, r.added} {
		w = w.Uint(uint64(len(runs)))
		for _, run := range runs {
			w = w.Uint(run.queue).String(string(run.address)).Uint(uint64(run.first)).Uint(run.count)
		}
	}
	return w
}

func decodeUndoRecord(data []byte) *undoRecord {
	in := packed.NewReader(data)
	r := &undoRecord{spread: decodeSpread(&in), name: transactionName{in.Uint(), in.Uint()}, kept: index.Key(in.Uint())}
	for _, runs := range []*[]keyRange{&r.removed, &r.added} {
		for range in.Count() {
			*runs = append(*runs, keyRange{in.Uint(), message.Address(in.String()), index.Key(in.Uint()), in.Uint()})
		}
	}
	return r
}

// extendRuns adds a message to the last run of a list, or else starts a new one.
func extendRuns(runs []keyRange, q *queue, k index.Key) []keyRange {
	if last := len(runs) - 1; last >= 0 && runs[last].queue == q.ID && runs[last].first+index.Key(runs[last].count) == k {
		runs[last].count++
		return runs
	}
	run := keyRange{queue: q.ID, first: k, count: 1}
	if q.role == asDestination {
		run.address = q.address
	}
	return append(runs, run)
}

func (u *undoLog) adopt(q *queue) { u.queues = append(u.queues, q) }

func (u *undoLog) recover(key string, value []byte) {
	in := packed.NewReader(value)
	u.remember(keyNumber(key, 0), link.ShardID(keyNumber(key, 1)), undoMark{in.Uint(), index.Key(in.Uint())})
}

func (u *undoLog) remember(queue uint64, shard link.ShardID, m undoMark) {
	marks := u.marks[queue]
	put(&marks, shard, m)
	put(&u.marks, queue, marks)
}

// raise logs a mark, as far as it is later than the one before.
func (u *undoLog) raise(queue uint64, shard link.ShardID, to undoMark) {
	old := u.marks[queue][shard]
	m := undoMark{max(old.stamp, to.stamp), max(old.delivered, to.delivered)}
	if m != old {
		u.remember(queue, shard, m)
		u.log.Set(catalogKey(keyUndoMark, queue, uint64(shard)), numbers(m.stamp, uint64(m.delivered)))
	}
}

// begin starts a record, and end must follow before other work is done.
func (u *undoLog) begin(name transactionName, s spread) {
	if n := len(u.queues); n == 0 || u.queues[n-1].Bytes() >= undoBytes || u.now-u.queues[n-1].created >= undoAge {
		u.store.create(spec{role: asUndo})
	}
	u.open = &undoRecord{name: name, spread: s, kept: u.store.nextKey(u.newest(), keptLane)}
}

func (u *undoLog) newest() *queue { return u.queues[len(u.queues)-1] }

// noteAdded is told of every message that enters a queue.
func (u *undoLog) noteAdded(q *queue, k index.Key, ref *index.Ref) {
	if u.open == nil || ref.Flags&index.Dead != 0 || q.address.IsAdvisory() {
		return
	}
	if q.role == asDestination || q.role == asSubscription || q.role == asCohort || q.role == asSchedule {
		u.open.added = extendRuns(u.open.added, q, k)
	}
}

// keep is told of a message of a warm page that is about to be removed for good.
func (u *undoLog) keep(q *queue, p *index.Page, k index.Key) {
	ref := *p.Ref(k)
	if u.open == nil || ref.Pos == 0 || q.role == asFeed {
		return
	}
	u.open.removed = extendRuns(u.open.removed, q, k)
	into := u.newest()
	at := u.store.nextKey(into, keptLane)
	ref.Holder = 0
	page := u.log.Put(into.Queue, at, &ref, q.Chunks[k])
	if amendment := p.Amendment(k); amendment != nil {
		u.log.Amend(into.Queue, page, at, amendment)
	}
}

// keepDelivered is keep for an item that a courier has delivered. It begins a record if need be.
func (u *undoLog) keepDelivered(c *courier, p *index.Page, k index.Key) {
	if u.open == nil {
		u.begin(transactionName{}, spread{})
	}
	u.keep(c.queue, p, k)
}

// endDelivered follows any number of calls of keepDelivered.
func (u *undoLog) endDelivered(c *courier) {
	if u.open != nil {
		last := u.open.removed[len(u.open.removed)-1]
		u.raise(u.newest().ID, c.host, undoMark{delivered: last.first + index.Key(last.count-1)})
		u.end(true)
	}
}

// end writes the open record. One that has no messages is written only if it is the last of its work.
func (u *undoLog) end(last bool) {
	r, q := u.open, u.newest()
	u.open = nil
	if !last && len(r.removed)+len(r.added) == 0 {
		return
	}
	at := u.log.Body(r.encode())
	u.log.Put(q.Queue, u.store.nextKey(q, recordLane), &index.Ref{Pos: at.Pos, Len: at.Len, Size: at.Len, Time: u.now}, nil)
	for _, shard := range r.spread.shards {
		u.raise(q.ID, shard, undoMark{stamp: r.spread.stamp})
	}
}

// tick lets go of what is old enough, and of everything while the disk is nearly full.
func (u *undoLog) tick() {
	for len(u.queues) > 2 || len(u.queues) > 0 && (u.disk.isFull() || u.now-u.queues[0].created >= 2*undoAge) {
		q := u.queues[0]
		for _, shard := range sortedKeys(u.marks[q.ID]) {
			m := u.marks[q.ID][shard]
			m.stamp = min(m.stamp, uint64(u.now+undoAge)) // An edge whose clock is far ahead must not hide all later work.
			u.raise(forgotten, shard, m)
		}
		u.dropOldest()
	}
}

func (u *undoLog) dropOldest() {
	u.dropMarks(u.queues[0].ID)
	u.store.drop(u.queues[0])
	u.queues = dropFirst(u.queues, 1)
}

func (u *undoLog) dropMarks(queue uint64) {
	for _, shard := range sortedKeys(u.marks[queue]) {
		u.log.Unset(catalogKey(keyUndoMark, queue, uint64(shard)))
	}
	delete(u.marks, queue)
}
