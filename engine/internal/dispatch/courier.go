package dispatch

import (
	"maps"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

// courierWindow bounds the bytes on their way to one shard.
const courierWindow = 4 << 20

// Dialer keeps a leader attached to the leaders of other shards.
type Dialer interface {
	// Dial must not block. From then on, each attachment to the shard is reported to Leader.Reached, and its
	// events to Leader.Heard.
	Dial(link.ShardID)
}

// courier takes things to another shard, each once and in order, whichever leaders die meanwhile. They wait
// in a queue like any other, and go as commands whose numbers are their keys. So the other shard knows a repeat,
// and what it has done can be removed here.
type courier struct {
	*queue
	attachment link.Attachment // It is nil while the other shard's leader is out of reach.
	welcomed   bool

	subject     message.Address // the destination that the last opAddress named
	committed   index.Key       // The items before this key are committed, and so may be sent.
	awaiting    bool            // It is waiting for a commit that will raise committed.
	next, done  index.Key       // the first item that has not been sent, and the first that is not done
	inFlight    int64
	jobsArrived int64 // when the last opJob was done
	batch       []link.Command
}

// courierOp is what an item of a courier asks of the other shard. The low byte is the kind.
type courierOp uint32

const (
	// opAddress names the destination of the items that follow, for the kinds up to opRemoved and for opJob.
	opAddress  courierOp = iota + 1
	opChunk              // Here is a chunk of the next message.
	opPublish            // Here is a message that is new to its destination.
	opMove               // Here is a message that was waiting in its queue. The upper bytes have its history.
	opHost               // Take this new queue.
	opLeave              // Move this queue to another shard.
	opExpect             // This queue is moving to you.
	opEnd                // You now have all that was waiting in the queue.
	opCounters           // Add these counts to the queue's own.
	opArrived            // The queue has arrived here.
	opRemoved            // The queue has been removed here.

	opAdvisory       // Publish this advisory.
	opSettings       // Here are home's settings.
	opQuery          // Report figures for statistics.
	opManageJobs     // List or cancel scheduled messages.
	opDecision       // Here is the decision on a transaction.
	opInquire        // Tell me your decision on a transaction.
	opJob            // Here is a scheduled message for the queue.
	opBranchDecision // Here is home's decision on a part of an XA branch.
	opSequences      // Here is how far the senders to the queue that opAddress has named have come.
	opBrowsed        // This browser has seen all that its queues have here.
	opKeys           // Here are duplicate keys of the queue that opAddress has named.
	opAudit          // Here is a record for the audit log.
	opReturn         // Here is a dead letter for the durable subscription that it left.
	opPoll           // Add your vote on a transaction, and pass this on.

	opSubscription     // Keep a part of this durable subscription.
	opForget           // Delete your part of this durable subscription.
	opForgotten        // Add so many messages to the audit record of that deletion.
	opSubscriptionKeys // Here are duplicate keys of this durable subscription.
	opRelay            // Copy your virtual topics to the consumer queue that opAddress has named, which is on the shard given.
	opAwaitHome        // Take no more from me until home's courier has brought you this item.
	opUnrelay          // That queue has been removed.
	opStayed           // The topic that opAddress has named stays here.
)

const (
	redeliveredOp   courierOp = 1 << 8
	deliveriesShift           = 9
	failuresShift             = 21
	maxCarried                = 1<<11 - 1
)

// couriers sends things to the other shards, and acts on what their couriers bring.
type couriers struct {
	*term
	auditor       *auditor
	advisor       *advisor
	agenda        *agenda
	cache         *cache
	directory     *directory
	disk          *diskGuard
	duplicates    *duplicates
	edges         *edges
	followUps     *followUps
	home          *home
	loader        *loader
	mover         *mover
	producers     *producers
	scheduler     *scheduler
	senders       *senders
	settings      *settings
	statistics    *statistics
	store         *store
	subscriptions *subscriptions
	topics        *topics
	tracer        *tracer
	transactions  *transactions
	undo          *undoLog
	votes         *votes

	byShard   map[link.ShardID]*courier
	receiving message.Message // Decoding into it allocates nothing.
}

// shards lists the shards that there is a courier to.
func (crs *couriers) shards() []link.ShardID { return slices.Sorted(maps.Keys(crs.byShard)) }

// connected reports whether the leader of a shard has welcomed the courier to it.
func (crs *couriers) connected(shard link.ShardID) bool { return crs.byShard[shard].welcomed }

// toHomeBytes is the size of what waits to go to the home shard.
func (crs *couriers) toHomeBytes() int64 { return crs.to(link.Home).Bytes() }

func (e courierOp) kind() courierOp { return e & 0xff }

func (e courierOp) bringsMessage() bool {
	return opChunk <= e.kind() && e.kind() <= opMove || e.kind() == opJob || e.kind() == opReturn
}

// isReplayed reports whether a restore sends an item again to a copy that lacks it. The others are news of the moment.
func (e courierOp) isReplayed() bool {
	switch e.kind() {
	case opAdvisory, opSettings, opQuery, opManageJobs, opDecision, opInquire, opPoll, opBranchDecision, opBrowsed, opAwaitHome:
		return false
	default:
		return true
	}
}

// flags lets what follows in the wake of every connection and commit share the next sync of the other shard.
func (e courierOp) flags() link.Flags {
	if e == opDecision || e == opAdvisory {
		return link.Deferrable
	}
	return 0
}

func (e courierOp) withHistory(m index.Mark) courierOp {
	return e | redeliveredOp | courierOp(min(m.Deliveries, maxCarried))<<deliveriesShift | courierOp(min(m.Failures, maxCarried))<<failuresShift
}

func (e courierOp) history() (m index.Mark, redelivered bool) {
	return index.Mark{Attempts: link.Attempts{Deliveries: uint32(e >> deliveriesShift & maxCarried), Failures: uint32(e >> failuresShift)}}, e&redeliveredOp != 0
}

// to returns the courier to a shard, which it makes if need be.
func (crs *couriers) to(shard link.ShardID) *courier {
	if crs.byShard[shard] == nil {
		crs.store.create(spec{role: asCourier, host: shard})
	}
	return crs.byShard[shard]
}

func (crs *couriers) adopt(q *queue) {
	put(&crs.byShard, q.host, &courier{queue: q, committed: q.Lane(0).Next})
	crs.Dialer.Dial(q.host)
}

// end returns a key that is past every item queued for a shard so far.
func (crs *couriers) end(shard link.ShardID) index.Key { return crs.to(shard).Lane(0).Next }

// hasDelivered reports whether a shard has acted on every item before a key.
func (crs *couriers) hasDelivered(shard link.ShardID, end index.Key) bool {
	p, k := crs.to(shard).Lane(0).Seek(0, false)
	return p == nil || k >= end
}

// post queues an item for another shard. It is about a destination, unless that is empty.
func (crs *couriers) post(to link.ShardID, about message.Address, e courierOp, data []byte) {
	p := parcel{data: data, ref: index.Ref{Time: crs.now}}
	crs.forward(to, about, e, &p)
}

// forward queues an item that carries a message, which need not be in memory.
func (crs *couriers) forward(to link.ShardID, about message.Address, e courierOp, p *parcel) {
	c := crs.to(to)
	if about != "" && about != c.subject {
		c.subject = about
		crs.post(to, "", opAddress, []byte(about))
	}
	for _, chunk := range p.chunks {
		crs.store.enqueue(c.queue, &parcel{ref: index.Ref{Pos: chunk.Pos, Len: chunk.Len, Size: chunk.Len, Note: opChunk.note()}})
	}
	item := parcel{ref: index.Ref{Pos: p.ref.Pos, Len: p.ref.Len, Time: p.ref.Time, Note: e.note()}, amendment: p.amendment}
	if item.ref.Pos == 0 {
		at := crs.log.Body(p.data)
		item.ref.Pos, item.ref.Len = at.Pos, at.Len
	}
	item.ref.Size = item.ref.Len
	crs.store.enqueue(c.queue, &item)
}

// reached says that there is a new attachment to a shard or, with nil, that there is none.
func (crs *couriers) reached(shard link.ShardID, attachment link.Attachment) {
	c := crs.byShard[shard]
	c.attachment = attachment
	c.welcomed = false
}

// heard takes the events of that attachment.
func (crs *couriers) heard(shard link.ShardID, events []link.Event) {
	c := crs.byShard[shard]
	for _, event := range events {
		switch event.Kind {
		case link.Welcome:
			c.welcomed = true
			c.next = index.Key(event.Count + 1)
			c.inFlight = 0
			c.done = c.next
		case link.Done:
			c.done = index.Key(event.Count + 1)
		case link.Figures:
			crs.statistics.takeFigures(shard, event.ID, event.Data)
		default:
		}
	}
	crs.agenda.wake(c.queue)
	crs.mover.wakeAll()
}

// removeDone reports whether it has removed all the items that the other shard has acted on.
func (crs *couriers) removeDone(c *courier) bool {
	defer crs.undo.endDelivered(c)
	lane := c.Lane(0)
	for p, k := lane.Seek(0, false); p != nil && k < c.done; p, k = lane.Seek(k+1, false) {
		if !crs.loader.proceed(c.queue, p) {
			return false
		}
		op := courierOpIn(p.Ref(k))
		if op.kind() == opJob {
			c.jobsArrived = crs.now
		}
		if op.isReplayed() {
			crs.undo.keepDelivered(c, p, k)
		}
		c.inFlight = max(0, c.inFlight-int64(p.Ref(k).Size))
		crs.store.remove(c.queue, p, k)
	}
	return true
}

// serve makes no sync come sooner. What a client waits for has done that when it was posted.
func (crs *couriers) serve(q *queue) {
	defer crs.deferSince(crs.log.Len(), crs.deferrable)
	c := crs.byShard[q.host]
	if !crs.removeDone(c) {
		return
	}
	lane := c.Lane(0)
	if upTo := lane.Next; upTo > c.committed && !c.awaiting {
		c.awaiting = true
		crs.afterCommit(func() {
			c.committed = upTo
			c.awaiting = false
			crs.agenda.wake(c.queue)
		})
	}
	if !c.welcomed {
		return
	}
	for p, k := lane.Seek(c.next, false); p != nil && k < c.committed && c.inFlight < courierWindow && crs.loader.warm(c.queue, p); p, k = lane.Seek(k+1, false) {
		data := crs.loader.body(c.queue, p, k, maxReadAhead)
		if data == nil {
			break
		}
		ref := p.Ref(k)
		c.batch = append(c.batch, link.Command{Op: link.Forward, Seq: uint64(k), Flags: courierOpIn(ref).flags(),
			Count: uint64(courierOpIn(ref)), Bytes: uint64(ref.Time), Data: data})
		c.next = k + 1
		c.inFlight += int64(ref.Size)
	}
	if len(c.batch) > 0 {
		c.attachment.Submit(c.batch)
		clear(c.batch)
		c.batch = c.batch[:0]
	}
}

func numbers(values ...uint64) []byte {
	var w packed.Writer
	for _, n := range values {
		w = w.Uint(n)
	}
	return w
}
