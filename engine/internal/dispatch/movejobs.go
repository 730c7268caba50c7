package dispatch

import (
	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// A queue that moves takes its scheduled messages along. If they fired where they were, those that are sent to the
// new shard later, with the same delay, could overtake them.
const (
	// Jobs that are due after distantJobs milliseconds go before the seal, so that producers do not wait for them.
	distantJobs = 10 * 60_000
	// A request to cancel jobs may have missed those that arrived on their new shard in the last relayFor milliseconds.
	relayFor = 10_000
	// copiesShift is where an opJob has the number of copies made. A job that has made more than fit stays behind.
	copiesShift = 8
	// relayedOp marks an opManageJobs that does not come from home.
	relayedOp courierOp = 1 << 8
)

// jobsMoving is how far a leaving queue has come through the schedule, in two passes.
type jobsMoving struct {
	// The first pass is for the jobs before key end that are due after horizon. The second is for the rest.
	horizon            int64
	end, first, second index.Key
}

// handOverDistantJobs reports whether it has finished. If not, the queue will be woken.
func (sc *scheduler) handOverDistantJobs(d *queue, j *jobsMoving) bool {
	if j.horizon == 0 {
		j.horizon = sc.now + distantJobs
		j.end = sc.queue.Lane(0).Next
	}
	return sc.handOverJobs(d, j, &j.first, true)
}

func (sc *scheduler) handOverLastJobs(d *queue, j *jobsMoving) bool {
	return sc.handOverJobs(d, j, &j.second, false)
}

func (sc *scheduler) handOverJobs(d *queue, j *jobsMoving, next *index.Key, distant bool) bool {
	if d.Counters[state.Scheduled] == 0 {
		return true
	}
	q := sc.queue
	for p, k := q.Lane(0).Seek(*next, false); p != nil && (k < j.end || !distant); p, k = q.Lane(0).Seek(k+1, false) {
		*next = k
		if distant && sc.couriers.to(d.host).Bytes() > courierWindow || !sc.loader.proceed(q, p) {
			return false
		}
		ref := *p.Ref(k)
		if distant != (k < j.end && ref.Due > j.horizon) || copiesIn(&ref) >= 1<<(32-copiesShift) {
			continue
		}
		data := sc.loader.body(q, p, k, maxReadAhead)
		if data == nil {
			return false
		}
		if sc.decode(data).To == d.address {
			job := sc.cache.repack(q, p, k)
			job.ref.Time = ref.Due
			sc.couriers.forward(d.host, d.address, opJob|courierOp(copiesIn(&ref)<<copiesShift), &job)
			sc.store.remove(q, p, k)
		}
	}
	return true
}

func (sc *scheduler) receiveJob(task courierOp, due int64, job *parcel) {
	job.ref.Due = due
	job.ref.Note = copiesNote(int64(task >> copiesShift))
	sc.store.enqueue(sc.queue, job)
}

// wouldOvertake reports whether a message that fired on its queue's last shard, at a time, has to wait here for
// jobs that came before it.
func (sc *scheduler) wouldOvertake(m *message.Message, fired int64) bool {
	d := sc.directory.find(m.To)
	if m.Schedule == nil || d == nil || d.phase != arriving {
		return false
	}
	fired = min(fired, sc.now)
	if r := &sc.round; len(r.jobs) > 0 && (!r.gathered || r.jobs[0].ref.Due <= fired) {
		return true
	}
	return len(sc.queue.sweeps) > 0 && sc.queue.sweeps[0].at <= fired
}

// relayCancellation sends a request after the jobs that were between two shards when home asked both.
func (crs *couriers) relayCancellation(request []byte) {
	for _, c := range sortedValues(crs.byShard) {
		if c.host != link.Home && (c.Length > 0 || crs.now-c.jobsArrived < relayFor) {
			crs.post(c.host, "", opManageJobs|relayedOp, request)
		}
	}
}
