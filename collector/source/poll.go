package source

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/collector/alert"
	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// A poll that is later than this, beyond its interval, leaves a gap.
const latenessLimit = 15 * time.Second

// The correlation ids of requests. ActiveMQ leaves that of subscriptions out of its replies.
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
	probed   bool
	identity advisory.Map // the reply to the probe; nil if the broker has no statistics
	aside    *client      // ActiveMQ's second connection, if it is open
	asideDue time.Time

	due     time.Time
	polling bool
	watch   history.Watch

	round    alert.Round
	rows     history.Batch // of the poll under way
	mirrored map[string]history.Traffic

	ledger     *history.Ledger   // nil until a watch has begun
	surveys    map[string]survey // a Sluice's latest answers, about queues and about topics
	replies    map[string]int64  // in the poll under way, by what they are about
	incomplete bool              // some were lost
	lastNodes  map[string]advisory.Node
}

// survey is the end of an answer that may have left out the destinations which have not changed.
type survey struct {
	id          int64
	changesOnly bool
}

func newPolls() polls {
	return polls{round: newRound(), surveys: map[string]survey{}, replies: map[string]int64{}, mirrored: map[string]history.Traffic{}, lastNodes: map[string]advisory.Node{}}
}

func newRound() alert.Round { return alert.Round{DeadLetters: map[string]int64{}} }

func request(destination, about string, headers ...string) *frame.Frame {
	return frame.New(frame.Send, append(headers, "destination", destination, "reply-to", replyQueue, "correlation-id", about)...)
}

// probe is the only request until it has been answered. A broker without statistics would keep each
// request as an ordinary message, so this one expires.
func probe(now time.Time) *frame.Frame {
	return request("/queue/"+advisory.StatisticsBroker, aboutBroker, "expires", strconv.FormatInt(now.Add(time.Hour).UnixMilli(), 10))
}

// endProbe has a Sluice's name before it subscribes, since only one session may read the durable subscription.
func (w *session) endProbe() error {
	w.probed = true
	if w.identity != nil {
		if err := w.begin(w.identity.Text("brokerName"), w.identity.Text("brokerId")); err != nil {
			return err
		}
	} else {
		w.warnOnce("broker has no statistics, so queues and zombies go unseen: on ActiveMQ, add <statisticsBrokerPlugin/> to <plugins>")
	}
	return w.client.write(w.advisorySubscriptions()...)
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
	w.polling, w.round.Broker, w.round.Time = true, w.name, now
	if w.ledger == nil {
		w.ledger = history.NewLedger(w.name, now)
	}
	var requests []*frame.Frame
	if w.identity != nil {
		requests = append(requests, request("/queue/"+advisory.StatisticsBroker, aboutBroker),
			w.destinationsRequest("/queue/", aboutQueues), w.destinationsRequest("/topic/", aboutTopics))
	}
	if w.client.isSluice {
		requests = append(requests, request("/queue/"+advisory.StatisticsSubscription, aboutSubscriptions), request("/queue/"+advisory.StatisticsNode, aboutNodes))
	} else if w.identity != nil {
		w.pollSubscriptionsAside(ctx)
	}
	return w.client.write(append(requests, w.echo(afterPoll))...)
}

func (w *session) destinationsRequest(kind, about string) *frame.Frame {
	var headers []string
	if w.client.isSluice {
		headers = append(headers, advisory.RequestChangedSince, strconv.FormatInt(w.surveys[about].id, 10))
	}
	if w.client.isSluice || about == aboutQueues {
		headers = append(headers, advisory.RequestFirstTimestamp, "true")
	}
	return request(kind+advisory.StatisticsDestination+">", about, headers...)
}

// tellsChanges reports whether the broker's statistics say which destinations have come and gone. Otherwise only
// its advisories do, which are not in step with the polls.
func (w *session) tellsChanges() bool { return len(w.surveys) > 0 }

func (w *session) silence(destination string) history.Silence {
	about := aboutQueues
	if strings.HasPrefix(destination, "topic://") {
		about = aboutTopics
	}
	switch s := w.surveys[about]; {
	case s.changesOnly:
		return history.MeansUnchanged
	case s.id != 0:
		return history.MeansRemoved
	}
	return history.MeansMissing
}

// endPoll commits a poll whole, or never.
func (w *session) endPoll() error {
	if !w.polling {
		return nil
	}
	round, rows := w.round, w.rows
	round.Connections, round.Destinations = w.connections, w.ledger.EndPoll(round.Time, w.silence, &rows)
	zombies, alerts := w.Monitor.Observe(&round)

	w.watch = w.ledger.Watch()
	w.bookmark.advance(round.Time)
	rows.AddSubscriptions(round.Subscriptions)
	rows.Events, rows.Zombies, rows.Traffic = w.batch.Events, zombies, slices.Concat(w.batch.Traffic, w.takeMirrored(round.Time))
	rows.Watches = append(w.batch.Watches, rows.Watches...)
	w.batch, w.rows, w.polling, w.round = rows, history.Batch{}, false, newRound()
	return errors.Join(w.commit(), w.publish(alerts))
}

// endWatch begins a gap. No change is worked out across it.
func (w *session) endWatch(cause error) {
	if !w.watch.LastPoll.IsZero() {
		w.watch.EndedBy = cause.Error()
		w.batch.Watches, w.batch.Traffic = append(w.batch.Watches, w.watch), w.takeMirrored(w.watch.LastPoll)
	}
	w.watch.LastPoll, w.ledger, w.rows, w.incomplete = time.Time{}, nil, history.Batch{}, false
	clear(w.surveys)
}

// publish has a Sluice advise its own alerts.
func (w *session) publish(alerts []history.Alert) error {
	if !w.client.isSluice || len(alerts) == 0 {
		return nil
	}
	frames := make([]*frame.Frame, len(alerts))
	for i, a := range alerts {
		frames[i] = frame.New(frame.Send, "destination", "/queue/"+advisory.StatisticsAlert)
		frames[i].Body = advisory.JSON(advisory.AlertInfo{Rule: a.Rule, Subject: a.Subject, State: a.State, Summary: a.Summary, Since: a.Since.UnixMilli()})
	}
	return w.client.write(frames...)
}
