package bridge

import (
	"context"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/client"
)

// accuracy is how far from its time at the source a job may fire at the target.
const accuracy = 1000 // milliseconds

// date finds out when ActiveMQ's jobs are next due, which it does not tell. The producer's timestamp and the delay give
// a guess, which the producer's clock may have spoilt. But a listing can be restricted to a span of time, which confirms
// the guess, or else narrows the time down. A job that is not found has fired meanwhile, and stays without a time.
func (s *scheduler) date(ctx context.Context, all []job) error {
	now := time.Now().UnixMilli()
	guessed, unknown := map[int64]map[string]job{}, map[string]job{}
	for _, j := range all {
		if schedule := j.Model.Schedule; schedule.Cron == "" && schedule.At == 0 {
			span := guess(j, now) / accuracy
			if guessed[span] == nil {
				guessed[span] = map[string]job{}
			}
			guessed[span][j.id] = j
		}
	}
	for span, some := range guessed {
		found, err := s.dueWithin(ctx, some, (span-1)*accuracy, (span+2)*accuracy)
		if err != nil {
			return err
		}
		for id, j := range some {
			if _, confirmed := found[id]; confirmed {
				setDue(j, guess(j, now))
			} else {
				unknown[id] = j
			}
		}
	}
	const century = 100 * 365 * 24 * time.Hour
	return s.narrow(ctx, unknown, 0, now+century.Milliseconds())
}

// guess is the first of a job's times that is still to come.
func guess(j job, now int64) int64 {
	s := j.Model.Schedule
	first := j.Model.Timestamp + s.Delay
	if s.Period == 0 || s.Repeat == 0 || first >= now {
		return first
	}
	return first + (now-first+s.Period-1)/s.Period*s.Period
}

// setDue also takes off the repeats that have gone by, since ActiveMQ lists a job as it was sent.
func setDue(j job, due int64) {
	s := j.Model.Schedule
	if s.Repeat > 0 && s.Period > 0 && j.Model.Timestamp != 0 {
		s.Repeat = max(s.Repeat-max(due-j.Model.Timestamp-s.Delay+s.Period/2, 0)/s.Period, 0)
	}
	s.At, s.Delay = due, 0
}

func (s *scheduler) narrow(ctx context.Context, some map[string]job, from, to int64) error {
	if len(some) == 0 {
		return nil
	}
	found, err := s.dueWithin(ctx, some, from, to)
	if err != nil {
		return err
	} else if to-from <= accuracy {
		for _, j := range found {
			setDue(j, to)
		}
		return nil
	}
	middle := from + (to-from)/2
	if err := s.narrow(ctx, found, from, middle); err != nil {
		return err
	}
	for id, j := range found {
		if j.Model.Schedule.At != 0 {
			delete(found, id)
		}
	}
	return s.narrow(ctx, found, middle, to)
}

// dueWithin returns those of some jobs that are next due in a span of time.
func (s *scheduler) dueWithin(ctx context.Context, some map[string]job, from, to int64) (map[string]job, error) {
	found := map[string]job{}
	m := request(string(jobs.Address), actionHeader, "BROWSE", "ACTION_START_TIME", strconv.FormatInt(max(from, 0), 10), "ACTION_END_TIME", strconv.FormatInt(to, 10))
	return found, s.dating.ask(ctx, m, func(batch []*client.Message) error {
		for _, m := range batch {
			if m.Model == nil {
				continue
			}
			if j, wanted := some[m.Model.Property(message.ScheduledJobID).String()]; wanted {
				found[j.id] = j
			}
		}
		return nil
	})
}
