package dispatch

import (
	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/message"
)

// A message that is neither persistent nor confirmed may stay loose, out of the log, in the hope that a
// consumer takes it first. It is spilled into the log when that hope fails.
const (
	maxLooseWait  = 400 // milliseconds
	maxLooseBytes = 32 << 20
	spillAbove    = 8 << 20 // of one queue, which keeps the entry that takes them small
)

type looseSet struct {
	queues map[*queue]struct{}
	bytes  int64
}

func (l *Leader) mayStayLoose(q *queue, p *parcel) bool {
	if len(q.taps) == 0 || !q.here() || p.ref.Pos != 0 || l.loose.bytes >= maxLooseBytes || q.LooseBytes() >= spillAbove {
		return false
	}
	// A durable listener must not lose an advisory whose cause survives a crash.
	return p.message.Kind != message.Advisory || q.filter == nil || !q.filter.Durable
}

func (l *Leader) putLoose(q *queue, k index.Key, p *parcel) *index.Page {
	if q.LooseBytes() == 0 {
		l.loose.queues[q] = struct{}{}
	}
	l.loose.bytes += int64(p.ref.Size)
	if p.message.Kind == message.Advisory {
		q.gate = l.log.Written() // its cause may not be committed yet
	}
	return l.log.PutLoose(q.Queue, k, &p.ref, p.data)
}

// spill logs all of a queue's loose messages, which are always the last of their lanes.
func (l *Leader) spill(q *queue) {
	if q.LooseBytes() == 0 {
		return
	}
	l.loose.bytes -= q.LooseBytes()
	for _, lane := range q.Lanes {
		for _, p := range lane.From(lane.Tail) {
			if p.Taken == nil {
				continue
			}
			for k := range p.Keys(p.Taken.Loose) {
				ref := *p.Ref(k)
				ref.Pos = l.log.Body(p.Body(k)).Pos
				l.log.Put(q.Queue, k, &ref, nil)
			}
		}
		if upTo := min(lane.Delivered, lane.Tail); upTo > lane.Lease {
			l.lease(q, upTo)
		}
	}
}

func (l *Leader) spillWaiting() {
	for _, q := range inOrder(l.loose.queues) {
		for _, lane := range q.Lanes {
			if p, k := lane.Seek(lane.Tail, false); p != nil && l.now-p.Ref(k).Time >= maxLooseWait {
				l.spill(q)
			}
		}
		if q.LooseBytes() == 0 {
			delete(l.loose.queues, q)
		}
	}
}

// secure logs what a connection has sent and is still loose, so that a receipt can cover it.
func (l *Leader) secure(conn *connection) {
	for _, p := range conn.unsecured {
		p.unsecured = false
		for _, target := range p.targets {
			for _, q := range l.routesOf(target) {
				l.spill(q)
			}
		}
	}
	clear(conn.unsecured)
	conn.unsecured = conn.unsecured[:0]
}
