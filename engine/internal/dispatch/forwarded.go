package dispatch

import (
	"fmt"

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

// hasHeard reports whether home's courier has brought the item with a key. On an exhausted disk it may be stuck, and
// consumers must not wait for it, since they make room.
func (crs *couriers) hasHeard(key uint64) bool {
	e := crs.edges.find(CourierHello(link.Home, crs.Shard).Edge)
	return key == 0 || e != nil && e.seq >= key || crs.disk.isExhausted()
}

// origin undoes CourierHello. Other edges have odd ids.
func (e *edge) origin() link.ShardID { return link.ShardID(e.id >> 1) }

// execForward does what another shard's courier has brought. Nothing can be refused, for the sender is gone.
func (crs *couriers) execForward(e *edge, c *link.Command) *link.Error {
	task, in := courierOp(c.Count), packed.NewReader(c.Data)
	if crs.disk.isExhausted() && task.bringsMessage() {
		return later
	}
	if task == opAddress || task == opSubscription || task == opRelay { // The next leader must know of these, though they may change nothing.
		e.unlogged = true
		defer crs.edges.logProgress(e)
	}
	switch task.kind() {
	case opAddress:
		e.subject = message.Address(c.Data)
	case opChunk:
		crs.producers.stage(e, &link.Command{Upload: courierUpload, Data: c.Data})
	case opPublish, opMove, opJob, opReturn:
		return crs.receive(e, task, c)
	case opHost:
		crs.mover.host(e.subject, hosted)
	case opExpect:
		crs.mover.host(e.subject, arriving)
	case opLeave:
		crs.mover.leave(crs.mover.host(e.subject, hosted), link.ShardID(in.Uint()))
	case opEnd:
		crs.mover.host(e.subject, hosted)
		crs.post(link.Home, e.subject, opArrived, nil)
	case opCounters:
		for counter := range len(state.Counters{}) {
			crs.directory.countLoss(e.subject, state.Counter(counter), in.Int())
		}
	case opArrived:
		crs.home.arrived(crs.directory.find(e.subject), e.origin())
	case opRemoved:
		crs.home.removedFrom(crs.directory.find(e.subject), e.origin())
	case opStayed:
		crs.home.stayed(crs.directory.find(e.subject), e.origin())
	case opSubscription:
		return crs.subscriptions.borrow(c.Data)
	case opForget:
		if record, lost := in.Uint(), crs.subscriptions.forgetPart(readDurableName(&in)); record != 0 && lost > 0 {
			crs.post(link.Home, "", opForgotten, numbers(record, uint64(lost)))
		}
	case opForgotten:
		crs.auditor.addCount(in.Uint(), int64(in.Uint()))
	case opSubscriptionKeys:
		if q := crs.subscriptions.named[readDurableName(&in)]; q != nil {
			crs.duplicates.takeOver(q, in.Rest())
		}
	case opRelay:
		host, known := link.ShardID(in.Uint()), in.Uint()
		crs.mover.relay(e.subject, host)
		if known != 0 { // Copies that came before the queue would go round by home, and be overtaken.
			crs.post(host, "", opAwaitHome, numbers(known))
		}
	case opAwaitHome:
		if !crs.hasHeard(in.Uint()) {
			return later
		}
	case opUnrelay:
		if d := crs.directory.find(e.subject); d != nil && d.phase == away {
			crs.directory.remove(d)
		}
	case opAdvisory:
		crs.advisor.publishNotice(crs.decode(c.Data))
	case opAudit:
		crs.auditor.take(c.Data)
	case opSettings:
		crs.settings.setShared(c.Data)
	case opQuery:
		crs.statistics.answerHome(e, in.Uint(), message.Address(in.Rest()))
	case opManageJobs:
		return crs.scheduler.forwardedRequest(c)
	case opDecision:
		crs.transactions.takeDecision(transactionName{in.Uint(), in.Uint()}, decodeStatus(byte(in.Uint())))
	case opBranchDecision:
		return crs.transactions.awaitDecision(transactionName{in.Uint(), in.Uint()}, decodeStatus(byte(in.Uint())))
	case opSequences:
		crs.senders.takeOver(e.subject, c.Data)
	case opKeys:
		d, _ := crs.directory.provide(e.subject, nil) // Only a temporary destination can be missing, and those never move.
		crs.duplicates.takeOver(d, c.Data)
	case opBrowsed:
		if from := crs.edges.find(in.Uint()); from != nil {
			crs.home.browsedOn(e.origin(), from.consumers[in.Uint()])
		}
	case opPoll:
		crs.votes.takePoll(e.origin(), decodePoll(c.Data))
	case opInquire:
		crs.transactions.answerInquiry(e.origin(), transactionName{in.Uint(), in.Uint()})
	default:
		crs.fail(fmt.Errorf("shard %d sends an item of kind %d, which this release does not know: upgrade this node", e.origin(), task.kind()))
	}
	return nil
}

func (crs *couriers) receive(e *edge, task courierOp, c *link.Command) *link.Error {
	m := &crs.receiving
	if err := m.Decode(c.Data); err != nil {
		crs.fail(err)
		return nil
	}
	if task.kind() == opMove && crs.scheduler.wouldOvertake(m, int64(c.Bytes)) {
		return later
	}
	var p parcel
	if len(m.Chunks) == 0 {
		p = crs.cache.wrap(m, c.Data)
	} else {
		m.Chunks = nil
		_ = attachChunks(m, e.uploads[courierUpload]) // The chunks came just before, and were within the limit when first sent.
		p = crs.cache.rewrap(m)
	}
	switch d, gone := crs.directory.provide(e.subject, nil); {
	case gone != nil:
		crs.directory.countLoss(e.subject, state.Dropped, 1)
		crs.tracer.undeliverable(e.subject, p.ref.Trace)
	case task.kind() == opJob:
		crs.scheduler.receiveJob(task, int64(c.Bytes), &p)
	case task == opReturn:
		crs.giveBack(d, m)
	case task == opPublish:
		crs.topics.publish(d, &p)
	default:
		p.ref.Time = int64(c.Bytes)
		crs.receiveMoved(d, task, &p)
	}
	crs.producers.discard(e, courierUpload)
	return nil
}

// receiveMoved puts a message that had been delivered before in front, where it would have come back to.
func (crs *couriers) receiveMoved(d *queue, task courierOp, p *parcel) {
	mark, redelivered := task.history()
	if redelivered {
		p.lane = index.FrontLane
	}
	if d.topic {
		p.ref.Note = laneNote(p.lane)
	}
	k := crs.store.nextKey(d, p.lane)
	crs.store.enqueue(d, p)
	if redelivered {
		crs.log.Mark(d.Queue, d.Page(k), k, mark)
	}
}
