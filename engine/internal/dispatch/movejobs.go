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
	// relayFor is for how many milliseconds after jobs have arrived a request to cancel them may have passed them by.
	relayFor = 10_000
	// copiesShift is where an errandJob has the number of copies made. A job that has made more than fit stays behind.
	copiesShift = 8
	// relayedErrand marks an errandJobs that does not come from home.
	relayedErrand errand = 1 << 8
)

// jobsMoving is how far a leaving queue has come through the schedule, in two passes.
type jobsMoving struct {
	// The first pass is for the jobs before key end that are due after horizon. The second is for the rest.
	horizon            int64
	end, first, second index.Key
}

// handOverDistantJobs reports whether it has finished. If not, the queue will be woken.
func (l *Leader) handOverDistantJobs(d *queue) bool {
	j := &d.jobs
	if j.horizon == 0 {
		j.horizon, j.end = l.now+distantJobs, l.schedule.Lane(0).Next
	}
	return l.handOverJobs(d, &j.first, true)
}

func (l *Leader) handOverLastJobs(d *queue) bool { return l.handOverJobs(d, &d.jobs.second, false) }

func (l *Leader) handOverJobs(d *queue, next *index.Key, distant bool) bool {
	if d.Counters[state.Scheduled] == 0 {
		return true
	}
	q, j := l.schedule, &d.jobs
	for p, k := q.Lane(0).Seek(*next, false); p != nil && (k < j.end || !distant); p, k = q.Lane(0).Seek(k+1, false) {
		*next = k
		if distant && l.courierTo(d.host).Bytes() > courierWindow || !l.proceed(q, p) {
			return false
		}
		ref := *p.Ref(k)
		if distant != (k < j.end && ref.Due > j.horizon) || ref.Note >= 1<<(32-copiesShift) {
			continue
		}
		data := l.body(q, p, k, maxReadAhead)
		if data == nil {
			return false
		}
		if l.decode(data).To == d.address {
			job := l.repack(q, p, k)
			job.ref.Time = ref.Due
			l.forward(d.host, d.address, errandJob|errand(ref.Note<<copiesShift), &job)
			l.remove(q, p, k)
		}
	}
	return true
}

func (l *Leader) receiveJob(task errand, due int64, job *parcel) {
	job.ref.Due, job.ref.Note = due, uint32(task>>copiesShift)
	l.enqueue(l.schedule, job)
}

// wouldOvertake reports whether a message that fired on its queue's last shard, at a time, has to wait here for
// jobs that came before it.
func (l *Leader) wouldOvertake(m *message.Message, fired int64) bool {
	d := l.destinations[m.To]
	if m.Schedule == nil || d == nil || d.phase != arriving {
		return false
	}
	fired = min(fired, l.now)
	if r := &l.firing; len(r.jobs) > 0 && (!r.gathered || r.jobs[0].ref.Due <= fired) {
		return true
	}
	return len(l.schedule.sweeps) > 0 && l.schedule.sweeps[0].at <= fired
}

// relayCancellation sends a request after the jobs that were between two shards when home asked both.
func (l *Leader) relayCancellation(c *link.Command) {
	if l.atHome() || errand(c.Count)&relayedErrand != 0 {
		return
	}
	for _, to := range sortedValues(l.couriers) {
		if to.to != link.Home && (to.Length > 0 || l.now-to.jobsArrived < relayFor) {
			l.post(to.to, "", errandJobs|relayedErrand, c.Data)
		}
	}
}
