package dispatch

import (
	"math"
	"strconv"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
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
func (sc *scheduler) request(c *link.Command, m *message.Message) *link.Error {
	r, refusal := readJobRequest(m)
	if refusal == nil && r.action == browseJobs {
		refusal = sc.directory.checkTargets([]message.Address{m.ReplyTo})
	}
	if refusal != nil {
		return refusal
	}
	if !sc.manageJobs(c, r, m.ReplyTo) {
		return later
	}
	for _, shard := range sc.site.others() {
		sc.couriers.post(shard, "", opManageJobs, m.Append(nil))
	}
	return nil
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

// manageJobs reads the schedule once, and reports whether it has finished. The command's Tag keeps the position
// between calls.
func (sc *scheduler) manageJobs(c *link.Command, r jobRequest, replyTo message.Address) bool {
	for q := sc.queue; ; c.Tag.Key++ {
		page, k := q.Lane(0).Seek(index.Key(c.Tag.Key), false)
		if page == nil {
			return true
		}
		c.Tag.Key = uint64(k)
		if !sc.loader.proceed(q, page) {
			return false
		}
		due := page.Ref(k).Due
		if due < r.from || due > r.upTo {
			continue
		}
		data := sc.loader.body(q, page, k, maxReadAhead)
		if data == nil {
			return false
		}
		switch job := sc.decode(data); {
		case r.job != "" && r.job != job.ID.String():
		case r.action == browseJobs:
			sc.showJob(job, due, replyTo.Clone())
		default:
			sc.log.Count(q.Queue, state.Dropped, 1)
			sc.store.remove(q, page, k)
		}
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
