package bridge

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"sync/atomic"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/client"
)

const actionHeader = "AMQ_SCHEDULER_ACTION"

// scheduler reads the jobs of a broker. Only ActiveMQ and Sluice keep those apart from their queues.
type scheduler struct {
	listing, dating, figures replies
	hidden                   hiddenJobs
}

func newScheduler(b *broker) *scheduler {
	return &scheduler{listing: replies{end: b.newEnd(), whole: true}, dating: replies{end: b.newEnd(), whole: true}, figures: replies{end: b.newEnd()}}
}

// job is a scheduled message. Its Model has the destination in To, and the schedule that is still to come.
type job struct {
	id string
	*client.Message
}

// each hands over all jobs in batches. It returns how many were listed, with those that are of no use elsewhere.
func (s *scheduler) each(ctx context.Context, take func([]job)) (listed int64, err error) {
	conn, err := s.listing.end.get(ctx)
	if err != nil {
		return 0, err
	}
	var expected int64
	switch {
	case conn.IsSluice():
		expected, err = s.countOnSluice(ctx)
		if expected == 0 {
			return 0, err
		}
	case conn.Product() != client.ActiveMQ:
		return 0, nil
	case conn.Server().Protocol != client.OpenWire:
		return 0, blind("ActiveMQ shows their destinations only over OpenWire: use tcp://")
	}
	read := func(batch []*client.Message) error {
		listed += int64(len(batch))
		all, err := readJobs(batch, conn.Product())
		take(all)
		return err
	}
	err = s.listing.ask(ctx, request(string(jobs.Address), actionHeader, "BROWSE"), read)
	if err == nil { // Each shard of a Sluice lists its own jobs, in its own time.
		err = s.listing.stragglers(ctx, func() bool { return listed < expected }, read)
	}
	return listed, asBlindSpot(err)
}

func (s *scheduler) countOnSluice(ctx context.Context) (int64, error) {
	figures, err := s.figures.statistics(ctx, "/queue/"+advisory.StatisticsBroker)
	if err != nil {
		return 0, asBlindSpot(err)
	} else if len(figures) == 0 {
		return 0, blind("the broker does not count them")
	}
	return figures[0].Count("scheduledCount"), nil
}

func (s *scheduler) count(ctx context.Context) (Count, error) {
	conn, err := s.listing.end.get(ctx)
	if err != nil {
		return Count{}, err
	}
	var count int64
	if conn.IsSluice() {
		count, err = s.countOnSluice(ctx)
		return Count{count, err == nil}, err
	}
	listed, err := s.each(ctx, func(batch []job) { count += int64(len(batch)) })
	if err == nil && listed == 0 && conn.Product() == client.ActiveMQ {
		err = s.hidden.check(ctx, &s.listing)
	}
	return Count{count, err == nil}, err
}

// hiddenJobs notices the jobs that ActiveMQ leaves out of a listing: those whose message has a time to live that has
// run out since it was sent, although it starts again when the job fires. ActiveMQ makes a listing's destination before
// it drops such a message, so a new topic to which a listing is sent shows that there is a job.
type hiddenJobs struct {
	conn  *client.Conn
	topic message.Address
	found atomic.Bool
}

func (h *hiddenJobs) check(ctx context.Context, r *replies) error {
	if h.conn != r.conn {
		topic := message.Topic.Address(ownClientID + rand.Text())
		err := attach(ctx, r.conn, &client.Subscription{
			ID: "topics", From: "/topic/" + advisory.Prefix + "Topic", Ack: client.AckAuto, Prefetch: advisoryPrefetch,
			Deliver: func(m *client.Message) {
				if bytes.Contains(m.Body, []byte(topic.Name())) {
					h.found.Store(true)
				}
			},
		})
		if err != nil {
			return asBlindSpot(err)
		}
		h.conn, h.topic = r.conn, topic
	}
	err := r.ask(ctx, request(string(jobs.Address), actionHeader, "BROWSE", "reply-to", string(h.topic)), ignore)
	if err == nil && h.found.Load() {
		return blind("ActiveMQ has jobs that it does not list, since their time to live has run out: keep it running until they have fired")
	}
	return asBlindSpot(err)
}

func readJobs(batch []*client.Message, from client.Product) (all []job, err error) {
	for _, m := range batch {
		if m.Fault != nil {
			return all, fmt.Errorf("a job is unreadable: %w", m.Fault)
		}
		j := readJob(m)
		if from == client.ActiveMQ {
			restore(j)
		}
		if !j.Model.To.IsTemporary() { // Such a destination exists only at its own broker.
			all = append(all, j)
		}
	}
	return all, nil
}

func readJob(m *client.Message) job {
	model := m.Model
	j := job{model.Property(message.ScheduledJobID).String(), m}
	origin, _ := parseAddress(model.Property(message.OriginalDestination).String())
	model.To, model.SentTo = cmp.Or(model.SentTo, origin), ""
	s := *cmp.Or(model.Schedule, &message.Schedule{})
	due, _ := model.Property(message.ScheduledDue).Whole(0)
	model.Schedule = &message.Schedule{At: cmp.Or(due, s.At), Delay: s.Delay, Period: s.Period, Repeat: s.Repeat, Cron: s.Cron}
	if s.Cron != "" { // The target works out the next match for itself.
		model.Schedule.At = 0
	}
	model.Persistent = true // Brokers list each job as if it were not.
	model.Amend(func(name string) bool {
		return isTransient(name) || name == message.ScheduledJobID || name == message.OriginalDestination || name == message.ScheduledDue ||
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
