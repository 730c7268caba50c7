package dispatch

import (
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

// courierUpload is the one upload that a courier has at a time.
const courierUpload = 1

// CourierHello introduces the leader of one shard to another.
func CourierHello(from, to link.ShardID) link.Hello {
	return link.Hello{Shard: to, Edge: uint64(from) << 1, Courier: true, Name: fmt.Sprintf("shard %d", from)}
}

// origin undoes CourierHello. Other edges have odd ids.
func (e *edge) origin() link.ShardID { return link.ShardID(e.id >> 1) }

// runErrand does what another shard's courier has brought. Nothing can be refused, for the sender is gone.
func (l *Leader) runErrand(e *edge, c *link.Command) *link.Error {
	task, in := errand(c.Count), packed.NewReader(c.Data)
	if l.exhausted && task.bringsMessage() {
		return later
	}
	switch task.kind() {
	case errandAim:
		e.aim, e.unlogged = message.Address(c.Data), true
		l.logProgress(e) // or its Done might outlive it
	case errandChunk:
		l.stage(e, &link.Command{Upload: courierUpload, Data: c.Data})
	case errandPublish, errandMove, errandJob:
		return l.receive(e, task, c)
	case errandHost:
		l.host(e.aim, hosted)
	case errandExpect:
		l.host(e.aim, arriving)
	case errandLeave:
		l.leave(l.host(e.aim, hosted), link.ShardID(in.Uint()))
	case errandEnd:
		l.host(e.aim, hosted)
		l.post(link.Home, e.aim, errandArrived, nil)
	case errandCounters:
		for counter := range len(state.Counters{}) {
			l.countLoss(e.aim, state.Counter(counter), in.Int())
		}
	case errandArrived:
		l.arrived(l.destinations[e.aim], e.origin())
	case errandRemoved:
		l.removedFrom(l.destinations[e.aim], e.origin())
	case errandNotice:
		l.publishNotice(l.decode(c.Data))
	case errandSettings:
		l.log.Set(catalogKey(keySettings), slices.Clone(c.Data))
		l.failure = l.adoptSettings(l.log.Catalog[catalogKey(keySettings)])
	case errandSurvey:
		l.answerSurvey(e, in.Uint(), message.Address(in.Rest()))
	case errandJobs:
		return l.manageJobs(c, l.decode(c.Data)) // which home has checked
	case errandVerdict:
		l.takeVerdict(in.Uint(), in.Uint(), verdict(in.Uint()))
	case errandInquire:
		l.answerInquiry(e.origin(), in.Uint(), in.Uint())
	default:
		l.failure = fmt.Errorf("shard %d asks for errand %d, which this release does not know: upgrade this node", e.origin(), task.kind())
	}
	return nil
}

func (l *Leader) receive(e *edge, task errand, c *link.Command) *link.Error {
	m := &l.sending
	if err := m.Decode(c.Data); err != nil {
		l.failure = err
		return nil
	}
	if task.kind() == errandMove && l.wouldOvertake(m, int64(c.Bytes)) {
		return later
	}
	var p parcel
	if len(m.Chunks) == 0 {
		p = l.wrap(m, c.Data)
	} else {
		m.Chunks = nil
		_ = attachChunks(m, e.uploads[courierUpload]) // they came just before, and were within the limit when first sent
		p = l.rewrap(m)
	}
	switch d, gone := l.destination(e.aim, nil); {
	case gone != nil:
		l.countLoss(e.aim, state.Dropped, 1)
	case task.kind() == errandJob:
		l.receiveJob(task, int64(c.Bytes), &p)
	case task == errandPublish:
		l.publish(d, &p)
	default:
		p.ref.Time = int64(c.Bytes)
		l.receiveMoved(d, task, &p)
	}
	l.discard(e, courierUpload)
	return nil
}

// receiveMoved puts a message that had been delivered before in front, where it would have come back to.
func (l *Leader) receiveMoved(d *queue, task errand, p *parcel) {
	mark, redelivered := task.history()
	if redelivered {
		p.lane = index.FrontLane
	}
	k := l.nextKey(d, p.lane)
	l.enqueue(d, p)
	if redelivered {
		l.log.Mark(d.Queue, d.Page(k), k, mark)
	}
}
