package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/internal/client"
)

const (
	commitInterval = 100 * time.Millisecond
	commitEvents   = 2000
	// A broker that sends heart-beats and nothing else for this long is not being observed.
	stallLimit = time.Minute
	// closeGrace is short, because the next session makes up for whatever the broker has not acted on.
	closeGrace = time.Second
	// ActiveMQ drops advisories for a subscriber that is further behind than its prefetch.
	prefetch = 1_000_000
)

// The ids of the subscriptions, other than those to ActiveMQ's replayed topics.
const (
	repliesID    = "replies"
	advisoriesID = "advisories"
	mirrorID     = "mirror"
	traceID      = "trace"
)

const replyQueue = "/temp-queue/sluice-collector"

// The correlation ids of the messages that the session has the broker send back, to learn that a step is over.
const (
	afterProbe  = "probe"
	afterReplay = "replay"
	afterPoll   = "poll"
)

var (
	errStopped      = errors.New("the collector stopped")
	errNoAdvisories = errors.New(`it sends no advisories: set advisorySupport="true" on the broker, and let this user read ActiveMQ.Advisory.>`)
)

// session is one connection's worth of watching. It runs on one goroutine.
type session struct {
	*Source
	server   client.Server
	conn     *client.Conn
	isSluice bool

	introduced bool   // The broker has told its name.
	name       string // It is empty until the session has claimed it.

	batch          history.Batch
	bookmark       bookmark
	unacknowledged map[string]*client.Message // It has the latest message of each durable subscription, until that is acknowledged.
	lost           error                      // It says why a batch could not be kept.
	heard          time.Time                  // It is when the latest message came.

	events
	polls
	durables
	auditing auditing
}

func newSession(s *Source, server client.Server, conn *client.Conn, clientID string) *session {
	return &session{
		Source: s, server: server, conn: conn, isSluice: conn.IsSluice(), heard: time.Now(), unacknowledged: map[string]*client.Message{},
		events: newEvents(clientID), polls: newPolls(), durables: newDurables(),
	}
}

// run watches until something goes wrong or ctx ends. It closes the session in good order, and returns why it ended.
func (w *session) run(ctx context.Context) error {
	defer w.conn.Close()
	defer w.closeSecond()
	defer func() { w.names.release(w.name) }()

	err := w.conn.Subscribe(subscription(repliesID, replyQueue, advisory.MapJSON))
	if err == nil && w.refusedStatistics == nil {
		err = w.conn.Post(probe())
	}
	if err == nil {
		err = w.conn.Post(w.echo(afterProbe))
	}
	for err == nil && ctx.Err() == nil {
		err = w.receiveFor(ctx, min(commitInterval, w.PollInterval))
		if err == nil {
			err = w.keepUp(ctx, time.Now())
		}
	}
	err = w.explain(err)
	if ctx.Err() != nil {
		err = errStopped
	}
	// ActiveMQ ends a connection whose request it refuses, so the next session does without statistics.
	w.refusedStatistics = nil
	if lacksStatisticsRights(err) {
		w.refusedStatistics = err
	}
	if !w.watch.FirstPoll.IsZero() && w.lost == nil {
		w.endWatch(err)
	}
	_ = w.commit() // The next session makes up for a failure.
	return err
}

// receiveFor takes messages until the time is up.
func (w *session) receiveFor(ctx context.Context, interval time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, interval)
	defer cancel()
	for {
		messages, err := w.conn.Receive(ctx, client.Window)
		if len(messages) == 0 {
			return err
		}
		for _, m := range messages {
			if err := w.receive(m); err != nil {
				return err
			}
		}
		if len(w.batch.Events) >= commitEvents || len(w.batch.Steps) >= tracePrefetch/2 {
			if err := w.commit(); err != nil {
				return err
			}
		}
	}
}

// keepUp does the work that goes by the clock.
func (w *session) keepUp(ctx context.Context, now time.Time) error {
	switch err := w.commit(); {
	case err != nil:
		return err
	case ctx.Err() != nil:
		return errStopped
	case w.auditIsDue():
		return w.askForAudit()
	case w.pollIsDue(now):
		return w.beginPoll(ctx, now)
	case now.Sub(w.heard) > stallLimit:
		return fmt.Errorf("it has not answered for %v", stallLimit)
	}
	return nil
}

func (w *session) receive(m *client.Message) error {
	w.heard = time.Now()
	switch id := m.Subscription.ID; {
	case id == mirrorID:
		w.countMirrored(m)
		return nil
	case id == traceID:
		return w.receiveSteps(m)
	case id != repliesID:
		return w.receiveAdvisory(m)
	}
	switch m.Get("correlation-id") {
	case afterProbe:
		return w.endProbe()
	case afterReplay:
		return w.endReplay()
	case afterPoll:
		return w.endPoll()
	case aboutAudit:
		return w.receiveAudit(m)
	default:
		w.receiveStatistics(m)
		return nil
	}
}

// begin settles the name under which the broker is recorded.
func (w *session) begin(brokerName, brokerID string) error {
	w.introduced = true
	if brokerName == "localhost" && !w.isSluice { // Every ActiveMQ is called this until somebody names it.
		brokerName = ""
	}
	name := cmp.Or(w.broker.name, brokerName, w.broker.String())
	err := w.names.claim(name, claim{w.server.Address(), brokerID})
	if err == nil || errors.Is(err, errStandby) {
		w.setName(name)
	}
	if err != nil {
		return err
	}
	w.name = name
	if err := w.Recorder.Recall(w.bookmarkNote(), &w.bookmark); err != nil {
		return err
	}
	w.waits = waitReports{byQueue: map[string]waitReport{}, resumed: w.bookmark.LastPoll}
	// The subscription's name is on disk before the broker has it, or a crash would leave one behind for good.
	return w.Recorder.Note(history.Notes{subscriptionNote: w.subscription, w.nameNote(): name})
}

func (w *session) bookmarkNote() string { return "bookmark of " + w.name }

// commit puts the batch in the spool. After a loss the session goes on only for the sake of alerts. It ends
// once there is room again, so that the next one reads the present state, and whatever was not acknowledged.
func (w *session) commit() error {
	defer clear(w.unacknowledged)
	batch := w.batch
	w.batch = history.Batch{Events: batch.Events[:0]}
	if len(batch.Events) == 0 && len(batch.Watches) == 0 && len(batch.Audit) == 0 && len(w.unacknowledged) == 0 {
		return nil
	}
	if w.lost == nil {
		w.lost = w.Recorder.Write(&batch, history.Notes{w.bookmarkNote(): w.bookmark})
	} else if w.Recorder.Write(&history.Batch{}, nil) == nil {
		return fmt.Errorf("rows were dropped: %w", w.lost)
	}
	if w.lost != nil {
		w.setState(w.lost)
	}
	// On a full disk the advisories are acknowledged although they are lost. Left with the broker, they would take the
	// very room that the history has given up for it.
	if w.lost != nil && !errors.Is(w.lost, history.ErrNoRoom) {
		return nil
	}
	for _, last := range w.unacknowledged {
		if err := w.conn.Ack(last); err != nil {
			return err
		}
	}
	return nil
}

// subscription always names a transformation. Without one, another subscriber's choice could make ActiveMQ send us
// empty bodies.
func subscription(id, destination, transformation string) client.Subscription {
	return client.Subscription{ID: id, From: destination, Ack: client.AckAuto, Prefetch: prefetch, Transformation: transformation}
}

// echo makes a message that comes back once all the requests before it are answered. ActiveMQ marks the end of neither
// a replay nor a list of subscriptions, but it works in order, so a message to ourselves will do. On Sluice that would
// overtake the replies for which it asks other nodes, so there the echo is a request that gets only its end mark.
func (w *session) echo(after string) *client.Message {
	if !w.isSluice {
		return &client.Message{To: replyQueue, Headers: map[string]any{"correlation-id": after}}
	}
	m := request("/topic/"+advisory.StatisticsDestination+advisory.Prefix+"None", after)
	m.Headers[advisory.RequestEndWithNull] = "true"
	return m
}
