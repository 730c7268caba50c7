package dispatch

import (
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
	to         link.ShardID
	attachment link.Attachment // nil while there is none
	welcomed   bool

	aim         message.Address // as of the last item queued
	committed   index.Key       // items before it may go
	awaiting    bool            // a commit that will move it on
	next, done  index.Key       // the first items not yet sent, and not yet done
	flying      int64
	jobsArrived int64 // when the last errandJob was done
	batch       []link.Command
}

// errand is what an item of a courier asks of the other shard. The low byte is the kind.
type errand uint32

const (
	// errandAim names the destination of the errands that follow, up to errandRemoved.
	errandAim      errand = iota + 1
	errandChunk           // a piece of the next message
	errandPublish         // a message that is new to its destination
	errandMove            // a message that was waiting in its queue, with its history in the upper bytes
	errandHost            // take this new queue
	errandLeave           // move this queue to another shard
	errandExpect          // this queue is moving to you
	errandEnd             // all that was waiting in it has come
	errandCounters        // add these to its own
	errandArrived         // it has moved here
	errandRemoved         // it has been removed for being idle

	errandNotice   // publish this advisory
	errandSettings // from home
	errandSurvey   // report figures for statistics
	errandJobs     // list or cancel scheduled messages
	errandVerdict  // from home, on a transaction
	errandInquire  // of home, about a transaction
	errandJob      // a scheduled message of the queue that errandAim has named
)

const (
	redeliveredErrand errand = 1 << 8
	deliveriesShift          = 9
	failuresShift            = 21
	maxCarried               = 1<<11 - 1
)

func (e errand) kind() errand { return e & 0xff }

func (e errand) bringsMessage() bool {
	return errandChunk <= e.kind() && e.kind() <= errandMove || e.kind() == errandJob
}

func (e errand) withHistory(m index.Mark) errand {
	return e | redeliveredErrand | errand(min(m.Deliveries, maxCarried))<<deliveriesShift | errand(min(m.Failures, maxCarried))<<failuresShift
}

func (e errand) history() (m index.Mark, redelivered bool) {
	return index.Mark{Attempts: link.Attempts{Deliveries: uint32(e >> deliveriesShift & maxCarried), Failures: uint32(e >> failuresShift)}}, e&redeliveredErrand != 0
}

func (l *Leader) courierTo(shard link.ShardID) *courier {
	if c := l.couriers[shard]; c != nil {
		return c
	}
	return l.create(spec{role: asCourier, host: shard}).courier
}

func (l *Leader) adoptCourier(q *queue) {
	q.courier = &courier{queue: q, to: q.host, committed: q.Lane(0).Next}
	put(&l.couriers, q.host, q.courier)
	l.Dialer.Dial(q.host)
}

// post queues an errand, about a destination unless that is empty.
func (l *Leader) post(to link.ShardID, about message.Address, e errand, data []byte) {
	p := parcel{data: data, ref: index.Ref{Time: l.now}}
	l.forward(to, about, e, &p)
}

// forward queues an errand that carries a message, which need not be in memory.
func (l *Leader) forward(to link.ShardID, about message.Address, e errand, p *parcel) {
	c := l.courierTo(to)
	if about != "" && about != c.aim {
		c.aim = about
		l.post(to, "", errandAim, []byte(about))
	}
	for _, chunk := range p.chunks {
		l.enqueue(c.queue, &parcel{ref: index.Ref{Pos: chunk.Pos, Len: chunk.Len, Size: chunk.Len, Note: uint32(errandChunk)}})
	}
	item := parcel{ref: index.Ref{Pos: p.ref.Pos, Len: p.ref.Len, Time: p.ref.Time, Note: uint32(e)}, amendment: p.amendment}
	if item.ref.Pos == 0 {
		at := l.log.Body(p.data)
		item.ref.Pos, item.ref.Len = at.Pos, at.Len
	}
	item.ref.Size = item.ref.Len
	l.enqueue(c.queue, &item)
}

// Reached says that there is a new attachment to a shard or, with nil, that there is none.
func (l *Leader) Reached(shard link.ShardID, attachment link.Attachment) {
	c := l.couriers[shard]
	c.attachment, c.welcomed = attachment, false
}

// Heard takes the events of that attachment.
func (l *Leader) Heard(shard link.ShardID, events []link.Event) {
	c := l.couriers[shard]
	for _, event := range events {
		switch event.Kind {
		case link.Welcome:
			c.welcomed, c.next, c.flying = true, index.Key(event.Count+1), 0
			c.done = c.next
		case link.Done:
			c.done = index.Key(event.Count + 1)
		case link.Figures:
			l.takeFigures(shard, event.ID, event.Data)
		default:
		}
	}
	l.wake(c.queue)
	l.wakeMoving()
}

func (l *Leader) runCourier(c *courier) {
	lane := c.Lane(0)
	for p, k := lane.Seek(0, false); p != nil && k < c.done; p, k = lane.Seek(k+1, false) {
		if !l.proceed(c.queue, p) {
			return
		}
		if errand(p.Ref(k).Note).kind() == errandJob {
			c.jobsArrived = l.now
		}
		c.flying = max(0, c.flying-int64(p.Ref(k).Size))
		l.remove(c.queue, p, k)
	}
	if upTo := lane.Next; upTo > c.committed && !c.awaiting {
		c.awaiting = true
		l.AfterCommit(func() {
			c.committed, c.awaiting = upTo, false
			l.wake(c.queue)
		})
	}
	if !c.welcomed {
		return
	}
	for p, k := lane.Seek(c.next, false); p != nil && k < c.committed && c.flying < courierWindow && l.warm(c.queue, p); p, k = lane.Seek(k+1, false) {
		data := l.body(c.queue, p, k, maxReadAhead)
		if data == nil {
			break
		}
		ref := p.Ref(k)
		c.batch = append(c.batch, link.Command{Op: link.Forward, Seq: uint64(k), Count: uint64(ref.Note), Bytes: uint64(ref.Time), Data: data})
		c.next, c.flying = k+1, c.flying+int64(ref.Size)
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
