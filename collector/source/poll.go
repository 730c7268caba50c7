package source

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/collector/alert"
	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/internal/client"
)

// A poll that is later than this, beyond its interval, leaves a gap.
const latenessLimit = 15 * time.Second

// The correlation ids of requests. ActiveMQ leaves the id out of its replies about subscriptions.
const (
	aboutBroker        = "broker"
	aboutNodes         = "nodes"
	aboutQueues        = "queues"
	aboutTopics        = "topics"
	aboutSubscriptions = "subscriptions"
)

var (
	errLate       = errors.New("a poll was late")
	errIncomplete = errors.New("the broker dropped statistics")
)

// polls is the state of a session's polling. One poll is under way at a time.
type polls struct {
	probed    bool
	identity  advisory.Map // It is the reply to the probe, or nil if the broker has no statistics.
	second    *client.Conn // It is the second connection to ActiveMQ, while that is open.
	secondDue time.Time

	due     time.Time
	polling bool
	watch   history.Watch

	round    alert.Round
	rows     history.Batch // It holds the rows of the poll under way.
	mirrored map[string]history.Traffic

	tracker    *history.IdleTracker // It is nil until a watch has begun.
	listings   map[string]listing   // These are Sluice's latest answers about queues and about topics.
	replies    map[string]int64     // It counts the replies of the poll under way, by what they are about.
	incomplete bool                 // Some replies were lost.
	lastNodes  map[string]advisory.Node
	waits      waitReports
}

// listing identifies an answer about destinations, and says whether it left out those that had not changed.
type listing struct {
	id          int64
	changesOnly bool
}

func newPolls() polls {
	return polls{round: newRound(), listings: map[string]listing{}, replies: map[string]int64{}, mirrored: map[string]history.Traffic{}, lastNodes: map[string]advisory.Node{}}
}

func newRound() alert.Round { return alert.Round{DeadLetters: map[string]int64{}} }

func request(destination, about string) *client.Message {
	return &client.Message{To: destination, Headers: map[string]any{"reply-to": replyQueue, "correlation-id": about}}
}

// probe makes the request that finds out whether the broker has statistics. It is the only one until then, and it
// expires, since a broker without statistics keeps each request as an ordinary message.
func probe() *client.Message {
	m := request("/queue/"+advisory.StatisticsBroker, aboutBroker)
	m.TTL = time.Hour
	return m
}

// endProbe subscribes to advisories. It claims a Sluice's name first, since only one session may read the durable
// subscription.
func (w *session) endProbe() error {
	w.probed = true
	switch {
	case w.identity != nil:
		if err := w.begin(w.identity.Text("brokerName"), w.identity.Text("brokerId")); err != nil {
			return err
		}
	case w.refusedStatistics != nil:
		w.warnOnce("broker refuses statistics, so queues and zombies go unseen until the collector next connects", "error", w.refusedStatistics)
	default:
		w.warnOnce("broker has no statistics, so queues and zombies go unseen: on ActiveMQ, add <statisticsBrokerPlugin/> to <plugins>")
	}
	return w.subscribeToAdvisories()
}

func (w *session) pollIsDue(now time.Time) bool {
	return w.present == nil && !w.polling && !now.Before(w.due)
}

func (w *session) beginPoll(ctx context.Context, now time.Time) error {
	w.due = w.due.Add(w.PollInterval)
	if w.due.Before(now) {
		w.due = now.Add(w.PollInterval)
	}
	if !w.watch.LastPoll.IsZero() && now.Sub(w.watch.LastPoll) > w.PollInterval+latenessLimit {
		w.endWatch(errLate)
	} else if w.incomplete {
		w.endWatch(errIncomplete)
	}
	clear(w.replies)
	w.polling = true
	w.round.Broker, w.round.Time = w.name, now
	if w.tracker == nil {
		w.tracker = history.NewIdleTracker(w.name, now)
	}
	var requests []*client.Message
	if w.identity != nil {
		requests = append(requests, request("/queue/"+advisory.StatisticsBroker, aboutBroker),
			w.destinationsRequest("/queue/", aboutQueues), w.destinationsRequest("/topic/", aboutTopics))
	}
	if w.isSluice {
		requests = append(requests, request("/queue/"+advisory.StatisticsSubscription, aboutSubscriptions), request("/queue/"+advisory.StatisticsNode, aboutNodes))
	} else if w.identity != nil {
		w.pollSubscriptions(ctx)
	}
	if w.conn.Product() == client.ActiveMQ {
		w.pollDurables(ctx)
	}
	return w.conn.Post(append(requests, w.echo(afterPoll))...)
}

func (w *session) destinationsRequest(kind, about string) *client.Message {
	m := request(kind+advisory.StatisticsDestination+">", about)
	if w.isSluice {
		m.Headers[advisory.RequestChangedSince] = strconv.FormatInt(w.listings[about].id, 10)
	}
	if w.isSluice || about == aboutQueues {
		m.Headers[advisory.RequestFirstTimestamp] = "true"
	}
	return m
}

// tellsChanges reports whether the broker's statistics say which destinations have come and gone. Otherwise only
// its advisories do, which are not in step with the polls.
func (w *session) tellsChanges() bool { return len(w.listings) > 0 }

func (w *session) silence(destination string) history.Silence {
	about := aboutQueues
	if strings.HasPrefix(destination, "topic://") {
		about = aboutTopics
	}
	switch s := w.listings[about]; {
	case s.changesOnly:
		return history.MeansUnchanged
	case s.id != 0:
		return history.MeansRemoved
	}
	return history.MeansMissing
}

// endPoll commits all the rows of a poll together.
func (w *session) endPoll() error {
	if !w.polling {
		return nil
	}
	round, rows := w.round, w.rows
	round.Connections, round.Destinations = w.connections, w.tracker.EndPoll(round.Time, w.silence, &rows)
	zombies, alerts := w.Monitor.Observe(&round)
	w.setNodes(round.Nodes)

	w.watch = w.tracker.Watch()
	w.bookmark.advance(round.Time)
	rows.AddSubscriptions(round.Subscriptions)
	rows.Zombies, rows.Traffic = zombies, w.takeMirrored(round.Time)
	rows.Prepend(w.batch)
	w.batch, w.rows = rows, history.Batch{}
	w.polling = false
	w.waits.forgetOld(round.Time)
	w.auditing = auditing{due: true} // No advisory tells of a record that has not ended, and a reply may have been dropped.
	w.round = newRound()
	return errors.Join(w.commit(), w.publish(alerts))
}

// endWatch begins a gap. No change is worked out across it.
func (w *session) endWatch(cause error) {
	if !w.watch.LastPoll.IsZero() {
		w.watch.EndedBy = cause.Error()
		w.batch.Watches = append(w.batch.Watches, w.watch)
		w.batch.Traffic = w.takeMirrored(w.watch.LastPoll)
	}
	w.watch.LastPoll = time.Time{}
	w.tracker = nil
	w.rows = history.Batch{}
	w.incomplete = false
	clear(w.listings)
}

// publish hands alerts to Sluice, which sends them on as advisories.
func (w *session) publish(alerts []history.Alert) error {
	if !w.isSluice || len(alerts) == 0 {
		return nil
	}
	messages := make([]*client.Message, len(alerts))
	for i, a := range alerts {
		info := advisory.AlertInfo{Rule: a.Rule, Subject: a.Subject, State: a.State, Summary: a.Summary, Since: a.Since.UnixMilli()}
		messages[i] = &client.Message{To: "/queue/" + advisory.StatisticsAlert, Body: advisory.JSON(info)}
	}
	return w.conn.Post(messages...)
}
