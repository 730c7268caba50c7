package dispatch

import (
	"fmt"
	"math"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/trace"
	"github.com/sluicemq/sluice/engine/policy"
)

// adviseFullEvery keeps a queue that hovers at its limit from flooding listeners, in milliseconds.
const adviseFullEvery = 1000

// overflowPatience is for how many milliseconds a queue may stay over its limit while its consumers are still picking.
const overflowPatience = 1000

var errStillBlocked = link.Errorf(link.Blocked, "an earlier message is still waiting")

// Limits are a node's own. The zero value has none.
type Limits struct {
	MaxDestinations     int
	MaxTransactionBytes int64 // the bytes of the messages that one transaction may send on one shard
	MaxBranches         int   // the XA branches that may await their decision
	// KeyMemory is the bytes that the shard's duplicate keys may take. It must not block.
	KeyMemory func() int64
	// DiskFull says why the shard should take no more messages, if it should not. It must not block.
	DiskFull func() string
	// DiskExhausted reports whether there is no room even to move the messages that it has. It must not block.
	DiskExhausted func() bool
}

// limits keeps queues within their policies' limits and the node's. It blocks or rejects senders, or drops messages.
type limits struct {
	*term
	advisor       *advisor
	directory     *directory
	followUps     *followUps
	loader        *loader
	store         *store
	subscriptions *subscriptions
	topics        *topics
	tracer        *tracer
}

// checkRoomFor refuses the destinations that a client would add past the limit.
func (lim *limits) checkRoomFor(addresses []message.Address) *link.Error {
	count := lim.directory.size()
	for _, address := range addresses {
		if lim.MaxDestinations == 0 || lim.directory.find(address) != nil || address.IsWildcard() || address.IsAdvisory() || address.IsStatistics() {
			continue
		}
		count++
		if count > lim.MaxDestinations {
			return link.Errorf(link.OverLimit, "cannot make %q: the broker has its limit of %d destinations: delete some, or raise max-destinations",
				address, lim.MaxDestinations)
		}
	}
	return nil
}

// admitStaged is admit for a message in a transaction, whose queues have their say when it commits.
func (lim *limits) admitStaged(p *producer, c *link.Command, m *message.Message) *link.Error {
	size := int64(len(m.Head)) + m.BodyLen()
	if tx := p.connection.edge.transactions[c.Tx]; tx != nil {
		size += tx.Bytes()
	}
	if lim.MaxTransactionBytes > 0 && size > lim.MaxTransactionBytes {
		return link.Errorf(link.OverLimit, "the transaction has sent its limit of %d bytes: commit sooner, or raise max-transaction-size", lim.MaxTransactionBytes)
	}
	return nil
}

// blockedSender is a producer or a transaction that waits for room.
type blockedSender struct {
	edge *edge
	id   uint64
	size int64
}

func (q *queue) limited() bool { return (q.rules.MaxLength > 0 || q.rules.MaxBytes > 0) && q.here() }

// room is how many more messages of a size fit. A queue that blocks takes one of any size when it is empty,
// since that message would otherwise wait for ever.
func (q *queue) room(size int64) int64 {
	room := int64(math.MaxInt64)
	if limit := q.rules.MaxLength; limit > 0 {
		room = limit - q.Length
	}
	if limit := q.rules.MaxBytes; limit > 0 {
		room = min(room, (limit-q.Bytes())/max(size, 1))
	}
	if q.Length == 0 && q.rules.Overflow == policy.Block {
		return max(room, 1)
	}
	return room
}

// lacksRoom reports whether a queue has to block or reject some messages.
func (q *queue) lacksRoom(messages, size int64) bool {
	return q.limited() && !q.topic && q.rules.Overflow != policy.DropOldest && q.room(size) < messages
}

// admit decides whether every queue that a message goes to can take it. Delayed messages are not limited.
func (lim *limits) admit(p *producer, c *link.Command, m *message.Message, placements []placement, delayed bool) *link.Error {
	var full *queue
	var size int64
	for _, pl := range placements {
		if pl.to == nil {
			continue
		}
		for _, q := range lim.topics.bindingsOf(pl.to).limited {
			if !q.limited() || delayed || c.Flags&link.Force != 0 && q.rules.Overflow == policy.Block {
				continue
			}
			size = int64(len(c.Data)+state.ChecksumLen) + m.BodyLen() - int64(len(m.Body))
			if q.lacksRoom(1, size) && (q.filter == nil || lim.subscriptions.passes(q, m)) && (full == nil || q.rules.Overflow == policy.Reject) {
				full = q
			}
		}
	}
	if full == nil {
		return nil
	}
	return lim.refuse(full, blockedSender{p.connection.edge, p.id, size}, p)
}

// refuse blocks or rejects a sender, as the full queue's policy says. p is nil for a transaction.
func (lim *limits) refuse(q *queue, sender blockedSender, p *producer) *link.Error {
	block := q.rules.Overflow == policy.Block
	if lim.now-q.fullAt >= adviseFullEvery {
		q.fullAt = lim.now
		lim.advisor.advise(fullNotice(q))
		if block && p != nil {
			lim.advisor.advise(p.fastNotice(q.address))
		}
	}
	code := link.OverLimit
	if block {
		code = link.Blocked
		q.blocked = slices.DeleteFunc(q.blocked, func(b blockedSender) bool { return b.edge == sender.edge && b.id == sender.id })
		q.blocked = append(q.blocked, sender)
	} else {
		lim.log.Count(q.Queue, state.Refused, 1)
	}
	return q.whyFull(code)
}

func (q *queue) whyFull(code link.Code) *link.Error {
	limit := fmt.Sprintf("limit of %d bytes: consume from it, or raise max-bytes", q.rules.MaxBytes)
	if q.rules.MaxLength > 0 && (q.Length >= q.rules.MaxLength || q.rules.MaxBytes == 0) {
		limit = fmt.Sprintf("limit of %d messages: consume from it, or raise max-length", q.rules.MaxLength)
	}
	if q.filter != nil {
		return link.Errorf(code, "a subscription to topic %q is full at its %s", q.address.Name(), limit)
	}
	return link.Errorf(code, "queue %q is full at its %s", q.address.Name(), limit)
}

// enforceLimits runs after consumers have had their pick, so that nothing is dropped that one could take.
func (lim *limits) enforceLimits(q *queue) {
	if len(q.blocked) > 0 {
		if size := q.blocked[0].size; !q.lacksRoom(1, size) {
			lim.unblock(q, max(1, q.room(size)/int64(len(q.blocked))))
		}
	}
	if !lim.turns.over {
		q.lateSince = 0
	} else if q.lateSince == 0 {
		q.lateSince = lim.now
	}
	if lim.turns.over && lim.now-q.lateSince < overflowPatience {
		return
	}
	lim.turns.renew()
	for q.overflows() {
		p, k, _ := q.oldest(true)
		if !lim.loader.proceed(q, p) {
			return
		}
		if q.topic {
			lim.store.remove(q, p, k)
		} else {
			lim.tracer.lost(q, p, k, trace.Dropped, "the queue was full, and its policy is drop-oldest")
			lim.followUps.retire(q, p, k, state.Dropped, adviseDiscarded)
		}
	}
}

// overflows reports whether a queue should lose its oldest message. What consumers hold does not count.
func (q *queue) overflows() bool {
	if q.topic {
		return q.Length > int64(q.rules.Retain)
	}
	r := q.rules
	return r.Overflow == policy.DropOldest && q.free() > 0 &&
		(r.MaxLength > 0 && q.free() > r.MaxLength || r.MaxBytes > 0 && q.Bytes()-q.inFlight.bytes > r.MaxBytes)
}

// unblock lets the senders that wait for room in a queue try again, with some messages each.
func (lim *limits) unblock(q *queue, each int64) {
	lim.tellUnblocked(q.blocked, each)
	q.blocked = nil
}

func (lim *limits) tellUnblocked(senders []blockedSender, each int64) {
	for _, b := range senders {
		if !b.edge.departed {
			lim.tell(b.edge, link.Event{Kind: link.Unblocked, ID: b.id, Count: uint64(min(each, math.MaxInt32))})
		}
	}
}

// limitsProducers reports whether a queue with these rules blocks or rejects producers when it is full.
func limitsProducers(r *policy.Rules) bool {
	return (r.MaxLength > 0 || r.MaxBytes > 0) && r.Overflow != policy.DropOldest
}
