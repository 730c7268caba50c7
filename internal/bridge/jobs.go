package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/backoff"
	"github.com/sluicemq/sluice/internal/client"
)

// imminent is how soon a job must be due to be left to fire at the source. It might otherwise fire at both ends.
const imminent = 5 * time.Second

const actionHeader = "AMQ_SCHEDULER_ACTION"

// scheduler reads the jobs of a source.
type scheduler struct {
	listing, dating replies
}

func newScheduler(b *broker) *scheduler {
	return &scheduler{replies{end: b.newEnd(), whole: true}, replies{end: b.newEnd(), whole: true}}
}

// job is a scheduled message. Its Model has the destination in To, and the schedule that is still to come.
type job struct {
	id string
	*client.Message
}

// each hands over all jobs in batches. Of the brokers, only ActiveMQ and Sluice keep them apart from their queues.
func (s *scheduler) each(ctx context.Context, take func([]job) error) error {
	conn, err := s.listing.end.get(ctx)
	switch {
	case err != nil:
		return err
	case conn.Product() == client.ActiveMQ && conn.Server().Protocol != client.OpenWire:
		return blind("ActiveMQ shows their destinations only over OpenWire: use tcp://")
	case conn.Product() != client.ActiveMQ && !conn.IsSluice():
		return nil
	}
	err = s.listing.ask(ctx, request(string(jobs.Address), actionHeader, "BROWSE"), func(batch []*client.Message) error {
		var all []job
		for _, m := range batch {
			if m.Fault != nil {
				return fmt.Errorf("a job is unreadable: %w", m.Fault)
			}
			j := readJob(m)
			if !conn.IsSluice() {
				restore(j)
			}
			if !j.Model.To.IsTemporary() { // Such a destination exists only at its own broker.
				all = append(all, j)
			}
		}
		return take(all)
	})
	if client.IsRefusal(err) {
		return blindSpot{err}
	}
	return err
}

const dueProperty = "sluiceDue"

func readJob(m *client.Message) job {
	model := m.Model
	j := job{model.Property(message.ScheduledJobID).String(), m}
	origin, _ := parseAddress(model.Property(message.OriginalDestination).String())
	model.To, model.SentTo = cmp.Or(model.SentTo, origin), ""
	s := *cmp.Or(model.Schedule, &message.Schedule{})
	due, _ := model.Property(dueProperty).Whole(0)
	model.Schedule = &message.Schedule{At: cmp.Or(due, s.At), Delay: s.Delay, Period: s.Period, Repeat: s.Repeat, Cron: s.Cron}
	if s.Cron != "" { // The target works out the next match for itself.
		model.Schedule.At = 0
	}
	model.Persistent = true // Brokers list each job as if it were not.
	model.Amend(func(name string) bool {
		return isTransient(name) || name == message.ScheduledJobID || name == message.OriginalDestination || name == dueProperty ||
			name == "originalDestination" || name == "sluiceDestination"
	})
	if model.Format == message.OpenWire {
		head := model.OpenWireHead()
		head.Original = ""
		model.Head = head.Append(nil)
	}
	return j
}

// restore undoes what ActiveMQ does to a job's message when it lists it. The message's own id and type are gone for good.
func restore(j job) {
	if j.Model.Format == message.OpenWire {
		head := j.Model.OpenWireHead()
		head.Type, head.TextView = "", j.id
		j.Model.Head, j.ID = head.Append(nil), j.id
	}
}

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

// jobLane moves jobs: it schedules each at the target, and cancels it at the source once that is confirmed.
type jobLane struct {
	*status
	bridge    *bridge
	scheduler *scheduler
	target    replies
	tested    *client.Conn // The target has shown on this connection that it can hold a message back.
}

func (b *bridge) newJobLane(status *status) *jobLane {
	return &jobLane{status: status, bridge: b, scheduler: newScheduler(b.source), target: replies{end: b.target.newEnd(), whole: true}}
}

func (l *jobLane) run(ctx context.Context) {
	l.persist(ctx, func(ctx context.Context) error {
		for ctx.Err() == nil {
			if err := l.round(ctx); err != nil {
				return err
			}
			backoff.Sleep(ctx, l.bridge.interval(), nil)
		}
		return nil
	})
}

func (l *jobLane) round(ctx context.Context) error {
	var seen, left int64
	var trouble error
	err := l.scheduler.each(ctx, func(batch []job) error {
		if len(batch) == 0 {
			return nil
		}
		l.update(func(s *standing) { s.idleSince = time.Time{} })
		moved, err := l.move(ctx, batch)
		l.update(func(s *standing) { s.moved += moved })
		seen += int64(len(batch))
		left += int64(len(batch)) - moved
		trouble = cmp.Or(trouble, err)
		return nil
	})
	if err != nil {
		return err
	}
	l.update(func(s *standing) {
		s.left, s.trouble = left, nil
		if seen == left && s.idleSince.IsZero() {
			s.idleSince = time.Now()
		}
	})
	if trouble != nil {
		l.complain(trouble)
	}
	return nil
}

func (l *jobLane) move(ctx context.Context, batch []job) (moved int64, failure error) {
	target, err := l.connectTarget(ctx)
	if err == nil {
		err = l.scheduler.date(ctx, batch)
	}
	if err != nil {
		return 0, err
	}
	confirms := make([]client.Confirm, len(batch))
	for i, j := range batch {
		confirms[i], err = l.send(j, target)
		failure = cmp.Or(failure, err)
	}
	cancels := client.Outbox{Conn: l.scheduler.listing.conn}
	for i, confirm := range confirms {
		if confirm == nil {
			continue
		}
		// Even a bridge that is told to stop waits for these, or the job would fire at both ends.
		err := confirm(context.Background())
		if err == nil {
			err = cancels.Send(context.Background(), &client.Message{To: string(jobs.Address), Headers: map[string]any{actionHeader: "REMOVE", message.ScheduledJobID: batch[i].id}})
		}
		failure = cmp.Or(failure, err)
	}
	failure = cmp.Or(failure, cancels.Flush(context.Background()))
	return int64(cancels.Confirmed()), failure
}

// send returns no Confirm for a job that stays.
func (l *jobLane) send(j job, target *client.Conn) (client.Confirm, error) {
	m, s := j.Model, j.Model.Schedule
	trail := l.bridge.trailOf(Stock{Item: Item{Address: m.To}})
	soon := time.Until(time.UnixMilli(s.At)) < imminent
	often := s.Repeat != 0 && s.Period < 2*imminent.Milliseconds() // It would never be far enough from its next time.
	switch {
	case s.Cron == "" && (s.At == 0 || soon && !often), trail.circled(m), trail.returns(m):
		return nil, nil
	case (s.Cron != "" || s.Repeat != 0) && target.Product() == client.Artemis:
		return nil, errors.New("Artemis cannot repeat a message, so a job that does is left at the source") //nolint:staticcheck // It is a name.
	}
	m.Amend(nil, trail.extended(m), message.Setting{Name: keyProperty(target), Value: jobKey(j.id, m.To)})
	return target.Send(&client.Message{Model: m, ID: j.ID, To: string(m.To)})
}

// connectTarget sends a delayed message to itself, since a broker without a scheduler delivers a job at once.
func (l *jobLane) connectTarget(ctx context.Context) (*client.Conn, error) {
	conn, err := l.target.end.get(ctx)
	if err != nil || conn.IsSluice() || conn == l.tested {
		return conn, err
	}
	early := conn.Product() == client.RabbitMQ
	if !early {
		test := &message.Message{Format: message.Lines, Kind: message.Text, Body: []byte("test"), Schedule: &message.Schedule{Delay: patience.Milliseconds()}}
		err = l.target.ask(ctx, &client.Message{To: replyQueue, Model: test}, func(batch []*client.Message) error {
			early = early || len(batch) > 0
			return nil
		})
	}
	if err == nil && early {
		err = errors.New(`the target would deliver jobs at once, so they are left at the source (for ActiveMQ, set schedulerSupport="true" and use tcp://)`)
	}
	if err == nil {
		l.tested = conn
	}
	return conn, err
}
