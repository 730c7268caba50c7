package source

import (
	"context"
	"errors"
	"strconv"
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
	aboutDestinations  = "destinations"
	aboutSubscriptions = "subscriptions"
)

var errLate = errors.New("a poll was late")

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
	brokers  []history.BrokerStats
	nodes    []history.NodeStats
	mirrored map[string]history.Traffic

	lastDestinations map[string]history.DestinationStats // nil until a watch has begun
	lastNodes        map[string]advisory.Node
}

func newPolls() polls {
	return polls{round: newRound(), mirrored: map[string]history.Traffic{}, lastNodes: map[string]advisory.Node{}}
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
	if w.due = w.due.Add(w.PollInterval); w.due.Before(now) {
		w.due = now.Add(w.PollInterval)
	}
	if !w.watch.LastPoll.IsZero() && now.Sub(w.watch.LastPoll) > w.PollInterval+latenessLimit {
		w.endWatch(errLate)
	}
	w.polling, w.round.Broker, w.round.Time = true, w.name, now
	var requests []*frame.Frame
	if w.identity != nil {
		requests = append(requests, request("/queue/"+advisory.StatisticsBroker, aboutBroker),
			request("/queue/"+advisory.StatisticsDestination+">", aboutDestinations, advisory.RequestFirstTimestamp, "true"),
			request("/topic/"+advisory.StatisticsDestination+">", aboutDestinations))
	}
	if w.client.isSluice {
		requests = append(requests, request("/queue/"+advisory.StatisticsSubscription, aboutSubscriptions), request("/queue/"+advisory.StatisticsNode, aboutNodes))
	} else if w.identity != nil {
		w.pollSubscriptionsAside(ctx)
	}
	return w.client.write(append(requests, w.echo(afterPoll))...)
}

// endPoll commits a poll whole, or never.
func (w *session) endPoll() error {
	round := w.round
	round.Connections = w.connections
	w.remember(round.Destinations)
	zombies, alerts := w.Monitor.Observe(&round)

	if w.watch.LastPoll.IsZero() {
		w.watch = history.Watch{Broker: w.name, FirstPoll: round.Time}
	}
	w.watch.LastPoll = round.Time
	w.bookmark.advance(round.Time)
	b := &w.batch
	b.Destinations, b.Subscriptions, b.Brokers, b.Nodes = round.Destinations, round.Subscriptions, w.brokers, w.nodes
	b.Zombies, b.Traffic, b.Watches = zombies, append(b.Traffic, w.takeMirrored(round.Time)...), append(b.Watches, w.watch)
	w.polling, w.round, w.brokers, w.nodes = false, newRound(), nil, nil
	return errors.Join(w.commit(), w.publish(alerts))
}

// remember keeps what the next poll is compared with. A destination that this one missed keeps its last figures.
func (w *session) remember(polled []history.DestinationStats) {
	if w.lastDestinations == nil {
		w.lastDestinations = map[string]history.DestinationStats{}
	}
	for _, row := range polled {
		row.Raw = ""
		w.lastDestinations[row.Destination] = row
	}
}

// endWatch begins a gap. No change is worked out across it.
func (w *session) endWatch(cause error) {
	if !w.watch.LastPoll.IsZero() {
		w.watch.EndedBy = cause.Error()
		w.batch.Watches, w.batch.Traffic = append(w.batch.Watches, w.watch), w.takeMirrored(w.watch.LastPoll)
	}
	w.watch.LastPoll, w.lastDestinations = time.Time{}, nil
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
