package bridge

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/backoff"
	"github.com/sluicemq/sluice/internal/client"
)

// imminent is how soon a job must be due to be left to fire at the source. It might otherwise fire at both ends.
const imminent = 5 * time.Second

// jobLane moves jobs: it schedules each at the target, and cancels it at the source once that is confirmed.
type jobLane struct {
	*status
	bridge    *bridge
	scheduler *scheduler
	target    replies
	tested    *client.Conn // The target has shown on this connection that it can hold a message back.
	// cancelled has the jobs that have lately moved. A shard of a Sluice may list one before it hears of that.
	cancelled map[string]time.Time
}

func (b *bridge) newJobLane(status *status) *jobLane {
	return &jobLane{
		status: status, bridge: b, scheduler: newScheduler(b.source), target: replies{end: b.target.newEnd(), whole: true},
		cancelled: map[string]time.Time{},
	}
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
	maps.DeleteFunc(l.cancelled, func(_ string, at time.Time) bool { return time.Since(at) > 2*patience })
	_, err := l.scheduler.each(ctx, func(batch []job) {
		batch = slices.DeleteFunc(batch, func(j job) bool { return !l.cancelled[j.id].IsZero() })
		if len(batch) == 0 {
			return
		}
		l.update(func(s *standing) { s.idleSince = time.Time{} })
		moved, err := l.move(ctx, batch)
		l.update(func(s *standing) { s.moved += moved })
		seen += int64(len(batch))
		left += int64(len(batch)) - moved
		trouble = cmp.Or(trouble, err)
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
	var sent []string
	for i, confirm := range confirms {
		if confirm == nil {
			continue
		}
		// Even a bridge that is told to stop waits for these, or the job would fire at both ends.
		err := confirm(context.Background())
		if err == nil {
			sent = append(sent, batch[i].id)
			err = cancels.Send(context.Background(), &client.Message{
				To: string(jobs.Address), Headers: map[string]any{actionHeader: "REMOVE", message.ScheduledJobID: batch[i].id},
			})
		}
		failure = cmp.Or(failure, err)
	}
	failure = cmp.Or(failure, cancels.Flush(context.Background()))
	for _, id := range sent[:cancels.Confirmed()] {
		l.cancelled[id] = time.Now()
	}
	return int64(cancels.Confirmed()), failure
}

// send returns no Confirm for a job that stays.
func (l *jobLane) send(j job, target *client.Conn) (client.Confirm, error) {
	m, s := j.Model, j.Model.Schedule
	loops := l.bridge.loopGuardOf(Stock{Item: Item{Address: m.To}})
	soon := time.Until(time.UnixMilli(s.At)) < imminent
	often := s.Repeat != 0 && s.Period < 2*imminent.Milliseconds() // It would never be far enough from its next time.
	switch {
	case s.Cron == "" && (s.At == 0 || soon && !often), loops.circled(m), loops.returns(m):
		return nil, nil
	case (s.Cron != "" || s.Repeat != 0) && target.Product() == client.Artemis:
		return nil, errors.New("Artemis cannot repeat a message, so a job that does is left at the source") //nolint:staticcheck // It is a name.
	}
	returning := hopsOf(m) != ""
	m.Amend(nil, loops.extended(m), message.Setting{Name: keyProperty(target), Value: jobKey(j.id, m.To)})
	return target.Send(&client.Message{Model: m, ID: j.ID, Returning: returning, To: string(m.To), Stored: m.Format != message.Lines})
}

// connectTarget sends a delayed message to itself, since a broker without a scheduler delivers a job at once.
func (l *jobLane) connectTarget(ctx context.Context) (*client.Conn, error) {
	conn, err := l.target.end.get(ctx)
	if err != nil || conn.IsSluice() || conn == l.tested {
		return conn, err
	}
	early := conn.Product() == client.RabbitMQ
	if !early {
		body := rand.Text() // An earlier test may arrive meanwhile.
		test := &message.Message{Format: message.Lines, Kind: message.Text, Body: []byte(body), Schedule: &message.Schedule{Delay: imminent.Milliseconds()}}
		err = l.target.ask(ctx, &client.Message{To: replyQueue, Model: test}, func(batch []*client.Message) error {
			early = early || slices.ContainsFunc(batch, func(m *client.Message) bool { return m.Model != nil && bytes.Contains(m.Model.Body, []byte(body)) })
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
