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
	from, upTo  int64 // when the next copy is due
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

// manageJobs reads the schedule once. It may take many calls, so that the request is done only when all of it is.
// The command's Tag keeps the place.
func (l *Leader) manageJobs(c *link.Command, request *message.Message) *link.Error {
	r, refusal := readJobRequest(request)
	if refusal == nil && r.action == browseJobs && l.atHome() {
		refusal = l.checkTargets([]message.Address{request.ReplyTo})
	}
	q := l.schedule
	for ; refusal == nil; c.Tag.Key++ {
		page, k := q.Lane(0).Seek(index.Key(c.Tag.Key), false)
		if page == nil {
			break
		}
		c.Tag.Key = uint64(k)
		if !l.proceed(q, page) {
			return later
		}
		due := page.Ref(k).Due
		if due < r.from || due > r.upTo {
			continue
		}
		data := l.body(q, page, k, maxReadAhead)
		if data == nil {
			return later
		}
		switch job := l.decode(data); {
		case r.job != "" && r.job != job.ID.String():
		case r.action == browseJobs:
			l.showJob(job, due, request.ReplyTo.Clone())
		default:
			l.log.Count(q.Queue, state.Dropped, 1)
			l.remove(q, page, k)
		}
	}
	if r.action != browseJobs {
		l.relayCancellation(c)
	}
	for _, s := range l.shards { // each has the jobs of its own queues
		if refusal == nil {
			l.post(s.ID, "", errandJobs, request.Append(nil))
		}
	}
	return refusal
}

// showJob sends a copy of a scheduled message, which says where it is going and when.
func (l *Leader) showJob(job *message.Message, due int64, replyTo message.Address) {
	d, gone := l.destination(replyTo, nil)
	if gone != nil {
		return
	}
	job.Schedule.Job, job.Schedule.Fired, job.Schedule.At = job.ID, message.Listed, due
	job.Expires, job.SentTo, job.To = 0, job.To, replyTo
	shown := l.rewrap(job)
	l.publish(d, &shown)
}
