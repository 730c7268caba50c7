package dispatch

import (
	"cmp"
	"fmt"
	"math"
	"strconv"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/trace"
	"github.com/sluicemq/sluice/internal/audit"
)

// The headers of a request to ActiveMQ's scheduler, and its actions.
const (
	jobActionHeader = "AMQ_SCHEDULER_ACTION"
	jobsFromHeader  = "ACTION_START_TIME"
	jobsUpToHeader  = "ACTION_END_TIME"

	browseJobs    = "BROWSE"
	removeJob     = "REMOVE"
	removeAllJobs = "REMOVEALL"
)

// jobRequest picks scheduled messages, to list or to cancel them.
type jobRequest struct {
	action, job string
	from, upTo  int64 // the range in which a job's next copy is due
	to          message.Address
}

func readJobRequest(m *message.Message) (r jobRequest, refusal *link.Error) {
	r.upTo = math.MaxInt64
	for name, value := range m.Properties {
		var err error
		switch name {
		case jobActionHeader:
			r.action = value.String()
		case message.ScheduledJobID:
			r.job = value.String()
		case jobsFromHeader:
			r.from, err = strconv.ParseInt(value.String(), 10, 64)
		case jobsUpToHeader:
			r.upTo, err = strconv.ParseInt(value.String(), 10, 64)
		}
		if err != nil {
			return r, link.Errorf(link.Invalid, "%s %.40q is not a time in Unix milliseconds", name, value.String())
		}
	}
	switch {
	case r.action != browseJobs && r.action != removeJob && r.action != removeAllJobs:
		return r, link.Errorf(link.Invalid, "%s %.40q is none of %s, %s and %s", jobActionHeader, r.action, browseJobs, removeJob, removeAllJobs)
	case r.action == removeJob && r.job == "":
		return r, link.Errorf(link.Invalid, "%s needs a %s, which %s shows", removeJob, message.ScheduledJobID, browseJobs)
	case r.action == browseJobs && (m.ReplyTo == "" || m.ReplyTo.IsStatistics()):
		return r, link.Errorf(link.Invalid, "%s needs a reply-to", browseJobs)
	}
	return r, nil
}

// request acts on a client's request at home, and passes it on, since each shard has the jobs of its own queues.
func (sc *scheduler) request(by *connection, c *link.Command, m *message.Message) *link.Error {
	r, refusal := readJobRequest(m)
	if refusal == nil && r.action == browseJobs {
		refusal = sc.directory.checkTargets([]message.Address{m.ReplyTo})
	}
	if refusal != nil {
		return refusal
	}
	sc.auditor.write(sc.recordOf(by, c, r))
	if !sc.manageJobs(c, r, m.ReplyTo) {
		return later
	}
	for _, shard := range sc.site.others() {
		sc.couriers.post(shard, "", opManageJobs, m.Append(nil))
	}
	return nil
}

// recordOf describes a request for the audit log, in the same way at each of its turns. It has no count, since no
// shard tells another how many jobs it has found.
func (sc *scheduler) recordOf(by *connection, c *link.Command, r jobRequest) audit.Record {
	record := sc.auditor.ofClient(&by.Connection, audit.CancelJobs, message.SchedulerTopic)
	record.ID = link.RecordID(by.id, ^c.Seq)
	record.Arguments["job"] = r.job
	if r.action == browseJobs {
		record.Action = audit.Browse
	}
	if r.from != 0 || r.upTo != math.MaxInt64 {
		record.Arguments["due"] = fmt.Sprintf("%d to %d", r.from, r.upTo)
	}
	return record
}

// forwardedRequest acts on a request that home has checked and passed on.
func (sc *scheduler) forwardedRequest(c *link.Command) *link.Error {
	m := sc.decode(c.Data)
	r, _ := readJobRequest(m)
	if !sc.manageJobs(c, r, m.ReplyTo) {
		return later
	}
	if r.action != browseJobs && courierOp(c.Count)&relayedOp == 0 {
		sc.couriers.relayCancellation(c.Data)
	}
	return nil
}

// manageJobs reports whether it has finished. The command's Tag keeps the position between calls.
func (sc *scheduler) manageJobs(c *link.Command, r jobRequest, replyTo message.Address) bool {
	scan := Scan{At: index.Key(c.Tag.Key)}
	if r.action == browseJobs {
		sc.scanJobs(&scan, r, func(job Job) bool {
			sc.showJob(job.Message, job.Due, replyTo.Clone())
			return true
		})
	} else {
		sc.cancelJobs(&scan, r)
	}
	c.Tag.Key = uint64(scan.At)
	return scan.Done
}

// Job is a scheduled message. It is good only during the call that gets it.
type Job struct {
	*message.Message
	Due, Fired int64

	page *index.Page
	key  index.Key
}

// scanJobs visits the jobs that a request picks, for one turn. visit returns false to end the turn before its job. A
// job that fires meanwhile and is to fire again goes to the end, so it may be visited twice but is never missed.
func (sc *scheduler) scanJobs(scan *Scan, r jobRequest, visit func(Job) bool) {
	q := sc.queue
	scan.Stalled = false
	for page, k := q.Lane(0).Seek(scan.At, false); page != nil; page, k = q.Lane(0).Seek(scan.At, false) {
		if !sc.loader.proceed(q, page) {
			scan.Stalled = page.Cold()
			return
		}
		if ref := page.Ref(k); r.from <= ref.Due && ref.Due <= r.upTo {
			data := sc.loader.body(q, page, k, maxReadAhead)
			if data == nil {
				scan.Stalled = true
				return
			}
			job := Job{Message: sc.decode(data), Due: ref.Due, Fired: copiesIn(ref), page: page, key: k}
			if r.picks(job) && !visit(job) {
				return
			}
		}
		scan.At = k + 1
		scan.Examined++
	}
	scan.Done = true
}

func (r *jobRequest) picks(job Job) bool {
	return (r.to == "" || r.to == job.To) && (r.job == "" || r.job == job.ID.String())
}

// cancelJobs counts them in the broker's totals, since their destination has never had them.
func (sc *scheduler) cancelJobs(scan *Scan, r jobRequest) {
	sc.scanJobs(scan, r, func(job Job) bool {
		sc.log.Count(sc.queue.Queue, state.Dropped, 1)
		sc.tracer.note(cmp.Or(sc.directory.find(job.To), nowhere(job.To)), 0, sc.tracer.operator(),
			trace.Step{Message: trace.NumberOf(job.ID), Event: trace.Dropped, Reason: "its job was cancelled"})
		sc.store.remove(sc.queue, job.page, job.key)
		scan.Count++
		return true
	})
}

// Jobs takes a step through the shard's scheduled messages, for as long as show takes them.
func (o *Operator) Jobs(scan *Scan, show func(Job) bool) {
	o.scheduler.scanJobs(scan, jobRequest{upTo: math.MaxInt64}, show)
}

// JobCount is the number of the shard's scheduled messages.
func (o *Operator) JobCount() int64 { return o.scheduler.jobs().Length }

// CancelJobs takes a step in cancelling a destination's jobs on this shard, or only the one with an id.
func (o *Operator) CancelJobs(scan *Scan, to message.Address, id string) {
	o.resumeScan(scan)
	before := scan.Count
	o.scheduler.cancelJobs(scan, jobRequest{to: to, job: id, upTo: math.MaxInt64})
	if scan.Count > before {
		o.recordScan(scan)
	}
}

// showJob sends a copy of a scheduled message, which says where it is going and when.
func (sc *scheduler) showJob(job *message.Message, due int64, replyTo message.Address) {
	d, gone := sc.directory.provide(replyTo, nil)
	if gone != nil {
		return
	}
	job.Schedule.Job, job.Schedule.Fired, job.Schedule.At = job.ID, message.Listed, due
	job.Expires = 0
	job.SentTo = job.To
	job.To = replyTo
	shown := sc.cache.rewrap(job)
	sc.topics.publish(d, &shown)
}
