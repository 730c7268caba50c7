package dispatch

import (
	"cmp"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/trace"
)

const (
	// maxWait keeps sums of times from overflowing: about 550 years, in milliseconds.
	maxWait = 1 << 44
	// copyShift puts the number of a repeat into its message id, above any number that a producer reaches.
	copyShift = 40
)

// scheduler keeps delayed and repeated messages, which it calls jobs, and publishes them when they are due.
type scheduler struct {
	*term
	auditor   *auditor
	agenda    *agenda
	cache     *cache
	couriers  *couriers
	directory *directory
	loader    *loader
	settings  *settings
	site      site
	store     *store
	sweeper   *sweeper
	topics    *topics
	tracer    *tracer

	queue *queue
	round round
}

func (sc *scheduler) adopt(q *queue) { sc.queue = q }

// jobs returns the queue of jobs. The Due of each reference is when it fires next.
func (sc *scheduler) jobs() *queue { return sc.queue }

// firstDue is when a message's first copy is to be delivered, or zero if that is now.
func (sc *scheduler) firstDue(m *message.Message) (int64, *link.Error) {
	s := m.Schedule
	switch {
	case s == nil:
		return 0, nil
	case s.Delay < 0 || s.Period < 0 || s.Repeat < -1 || max(s.Delay, s.Period) > maxWait:
		return 0, link.Errorf(link.Invalid, "a schedule's delay and period must be between 0 and %d ms, and its repeat -1 or more", maxWait)
	case s.Repeat == -1 && s.Period == 0:
		return 0, link.Errorf(link.Invalid, "a message that repeats for ever needs a period")
	case s.Cron != "":
		match, err := sc.nextMatch(s.Cron, m.To)
		if err != nil {
			return 0, link.Errorf(link.Invalid, "cron line %q: %v", s.Cron, err)
		}
		return match + s.Delay, nil
	}
	if due := max(s.At, sc.now+s.Delay); due > sc.now || s.Repeat != 0 {
		return due, nil
	}
	return 0, nil
}

func (sc *scheduler) nextMatch(line string, to message.Address) (int64, error) {
	if len(strings.Fields(line)) != 5 || strings.ContainsAny(line, "=@") {
		return 0, errors.New("it needs five fields: minute, hour, day, month and weekday")
	}
	schedule, err := cron.ParseStandard(line)
	if err != nil {
		return 0, err
	}
	next := schedule.Next(time.UnixMilli(sc.now).In(cmp.Or(sc.settings.rulesFor(to).TimeZone, time.UTC)))
	if next.IsZero() {
		return 0, errors.New("it matches no day in the next five years")
	}
	return next.UnixMilli(), nil
}

// fire publishes a copy of a scheduled message, and schedules the next. The Note of the reference counts the
// copies, so the body is not written again.
func (sc *scheduler) fire(p *index.Page, due *dueJob, data []byte) {
	job := parcel{ref: due.ref, chunks: sc.queue.Chunks[due.key], amendment: due.amendment}
	job.ref.Time = sc.now
	m := sc.decode(data)
	s, copies := *m.Schedule, copiesIn(&job.ref)
	m.Schedule = &message.Schedule{Job: m.ID, Fired: copies}
	m.ID.Number += uint64(copies) << copyShift
	if !m.Format.RepeatsTimes() { // As in ActiveMQ, each copy has the whole time to live.
		if m.Expires > m.Timestamp && m.Timestamp != 0 {
			m.Expires += min(sc.now-m.Timestamp, math.MaxInt64-m.Expires)
		}
		m.Timestamp = sc.now
	}
	d, gone := sc.directory.provide(m.To, nil)
	if gone != nil {
		sc.log.Count(sc.queue.Queue, state.Dropped, 1)
		sc.tracer.undeliverable(m.To, job.ref.Trace)
	} else {
		fired := sc.cache.rewrap(m)
		sc.tracer.noteAndDescribe(d, nil, m, trace.Step{Event: trace.Sent, Reason: "its time has come"})
		sc.topics.publish(d, &fired)
		job.ref.Note = copiesNote(copies + 1)
		job.ref.Due = sc.nextDue(&s, m.To, job.ref.Due, copies+1)
		if job.ref.Due != 0 {
			sc.store.enqueue(sc.queue, &job)
		}
	}
	sc.log.Remove(sc.queue.Queue, p, due.key, &due.ref)
}

// nextDue is when the copy after the given number is due, or zero. Each cron match starts a run of repeats.
func (sc *scheduler) nextDue(s *message.Schedule, to message.Address, last, fired int64) int64 {
	if s.Repeat == -1 || uint64(fired)%(uint64(s.Repeat)+1) != 0 {
		if next := last + s.Period; next >= sc.now {
			return next
		}
		return sc.now + s.Period // A broker that was down does not make up for it in a burst.
	}
	if match, err := sc.nextMatch(s.Cron, to); err == nil {
		return match + s.Delay
	}
	return 0
}
