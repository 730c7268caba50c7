package source

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/collector/alert"
	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/internal/client"
)

// replayedTopics tell a new subscriber of the present state, which the wildcard for all advisories does not.
// Connection comes first, so that all else can be put down to a known client.
var replayedTopics = []string{"Connection", "Queue", "Topic", "TempQueue", "TempTopic", "Consumer.>", "Producer.>"}

const (
	advisoryTopics = "/topic/" + advisory.Prefix
	// maxSequences bounds the topics whose sequence numbers are kept, since each temporary queue brings new topics.
	maxSequences = 100_000
)

var (
	errSkipped   = errors.New("the broker dropped advisories")
	errNewLeader = errors.New("the broker changed its leader")
)

// events is what a session has learnt from advisories.
type events struct {
	present   map[history.Key]bool // It holds what the replay has mentioned, and is nil once the replay is over.
	sequences map[string]uint64    // It holds the last sequence number on each topic.
	// own has the ids of the session's connections and the names of their reply queues.
	own     map[string]bool
	awaited map[string]bool // It holds the client ids of the session's connections that no advisory has reported yet.
	advised bool            // An advisory has reported the session's first connection.

	connections  map[string]alert.Connection
	destinations map[string]map[string]string // For each connection, it maps the bare names that it has subscribed to to full ones.
	deadLettered map[string]int64             // It counts each destination's dead letters, for a broker that does not.
}

func newEvents(clientID string) events {
	return events{
		own: map[string]bool{}, awaited: map[string]bool{clientID: true},
		present: map[history.Key]bool{}, sequences: map[string]uint64{}, connections: map[string]alert.Connection{},
		destinations: map[string]map[string]string{}, deadLettered: map[string]int64{},
	}
}

func (w *session) subscribeToAdvisories() error {
	if w.isSluice {
		// One subscription keeps all the advisories in order. It belongs to no client id, since another client could
		// take a fixed one in order to hide.
		all := subscription(advisoriesID, advisoryTopics+strings.Join(append(replayedTopics, ">"), ","+advisoryTopics), advisory.AdvisoryJSON)
		all.Ack, all.Durable, all.MarkReplayEnd = client.AckCumulative, w.subscription, true
		return w.conn.Subscribe(all, w.traceSubscription())
	}
	var all []client.Subscription
	for _, topic := range replayedTopics {
		all = append(all, subscription(topic, advisoryTopics+topic, advisory.AdvisoryJSON))
	}
	if err := w.conn.Subscribe(append(all, subscription(advisoriesID, advisoryTopics+">", advisory.AdvisoryJSON))...); err != nil {
		return err
	}
	return w.conn.Post(w.echo(afterReplay))
}

// comesTwice reports whether ActiveMQ sends a message to one of the replayed topics' subscriptions as well.
func comesTwice(m *client.Message) bool {
	topic := strings.TrimPrefix(m.Get("destination"), advisoryTopics)
	if family, _, has := strings.Cut(topic, "."); has {
		topic = family + ".>"
	}
	return m.Subscription.ID == advisoriesID && slices.Contains(replayedTopics, topic)
}

func (w *session) receiveAdvisory(m *client.Message) error {
	if !w.isSluice && comesTwice(m) {
		return nil
	}
	event, unreadable := advisory.Decode(m.Get, m.Body)
	if w.name == "" {
		if err := w.begin(m.Get(advisory.HeaderBrokerName), m.Get(advisory.HeaderBrokerID)); err != nil {
			return err
		}
	}
	if w.isSluice {
		w.unacknowledged[advisoriesID] = m
		// A NoConsumer advisory is a copy of a user's message, and has that message's id, so it may overtake others.
		fresh := w.bookmark.take(m.Get("message-id"), w.heard)
		if !fresh && (event.Kind != advisory.NoConsumerFound || m.Get("redelivered") == "true") {
			return nil
		}
	}
	if event.Kind == advisory.ReplayEnded {
		if !w.advised || w.present == nil { // This mark ends the replay of an earlier session.
			return nil
		}
		return w.endReplay()
	}
	row := eventRow(m, &event, w.heard)
	if unreadable != nil {
		row.Kind, row.Reason = advisory.Unknown, "unreadable"
	}
	if row.Kind == advisory.ConnectionClosed && strings.HasSuffix(row.Reason, advisory.Restarted) {
		// A crash ended the connection, so it is dated by the last poll that saw it.
		row.Time = cmp.Or(w.bookmark.LastPoll, row.Time)
	}
	w.take(row, &event)
	return w.checkContinuity(row.Topic, &event)
}

func (w *session) take(row history.Event, event *advisory.Event) {
	row.Broker = w.name
	if event.Replay {
		row.Origin = history.Replayed
	} else if !w.isSluice && w.present != nil {
		row.Origin = history.Found
	}
	switch {
	case row.Kind == advisory.Audited:
		w.auditing.due = true
		return
	case w.isOwn(&row), row.Kind == advisory.Alert, row.Kind == advisory.BrokerStarted && row.Origin != history.Live:
		return
	case row.Kind == advisory.Unknown:
		w.warnOnce("an unknown or unreadable advisory is kept raw; the view unknown_advisories counts them", "topic", row.Topic)
	}
	if w.present != nil {
		if key, begins := row.Key(); begins {
			w.present[key] = true
		}
	}
	w.follow(&row)
	if !w.isSluice {
		w.followDurables(&row)
	}
	w.batch.Events = append(w.batch.Events, row)
}

// isOwn reports whether an event comes of this session's own work, and learns from it if so.
func (w *session) isOwn(row *history.Event) bool {
	switch {
	case row.Kind == advisory.ConnectionOpened && w.awaited[row.ClientID]:
		delete(w.awaited, row.ClientID)
		if !w.advised && row.Origin == history.Live { // All before this was backlog, and the replay is yet to come.
			clear(w.present)
			clear(w.connections)
		}
		w.advised = true
		w.own[row.ConnectionID] = true
	case !w.own[row.ConnectionID]:
		return w.hides(row.Destination)
	case row.Kind == advisory.DestinationCreated && strings.HasPrefix(row.Destination, "temp-"):
		w.own[row.Destination] = true
	}
	return true
}

// hides reports whether a destination exists only for monitoring.
func (w *session) hides(destination string) bool {
	_, name, _ := strings.Cut(destination, "://")
	return w.own[destination] || strings.HasPrefix(destination, "topic://"+advisory.Prefix) ||
		name == advisory.StatisticsBroker || name == advisory.StatisticsSubscription
}

// follow keeps what polls and alerts need to know.
func (w *session) follow(row *history.Event) {
	switch row.Kind {
	case advisory.ConnectionOpened:
		w.connections[row.ConnectionID] = alert.Connection{Client: row.Client, Opened: row.Time}
	case advisory.ConnectionClosed:
		delete(w.connections, row.ConnectionID)
		delete(w.destinations, row.ConnectionID)
	case advisory.ConsumerAdded:
		if !w.isSluice {
			w.noteSubscription(row.ConnectionID, row.Destination)
		}
	case advisory.DestinationCreated:
		if row.Origin == history.Live && strings.HasPrefix(row.Destination, "queue://") {
			w.round.NewQueues = append(w.round.NewQueues, row.Time)
		}
		if w.tracker != nil && !w.tellsChanges() {
			w.tracker.Created(row.Destination)
		}
	case advisory.DestinationRemoved:
		_, name, _ := strings.Cut(row.Destination, "://")
		delete(w.destinations[row.ConnectionID], name) // A connection may go through any number of reply queues.
		delete(w.deadLettered, row.Destination)
		if w.tracker != nil && !w.tellsChanges() {
			w.tracker.Removed(row.Destination, &w.rows)
		}
	case advisory.MessageDeadLettered:
		w.round.DeadLetters[row.Destination]++
		w.deadLettered[row.Destination]++
	}
}

func (w *session) noteSubscription(connection, destination string) {
	if w.destinations[connection] == nil {
		w.destinations[connection] = map[string]string{}
	}
	_, name, _ := strings.Cut(destination, "://")
	w.destinations[connection][name] = destination
}

// checkContinuity ends the session when a Sluice may have lost advisories, so that its state is read again.
func (w *session) checkContinuity(topic string, event *advisory.Event) error {
	if event.Sequence == 0 {
		return nil
	}
	if len(w.sequences) > maxSequences {
		clear(w.sequences)
	}
	last := w.sequences[topic]
	w.sequences[topic] = event.Sequence
	switch {
	case w.present != nil:
	case event.Kind == advisory.BrokerStarted:
		return errNewLeader
	case last > 0 && event.Sequence > last+1:
		return errSkipped
	}
	return nil
}

// endReplay closes whatever the replay has not mentioned. That is dated by the last poll, when it was still there, so
// that an outage does not lengthen its life.
func (w *session) endReplay() error {
	if !w.advised { // Not even our own connection was reported.
		return errNoAdvisories
	}
	end := history.Event{Kind: advisory.ReplayEnded, Time: cmp.Or(w.bookmark.LastPoll, time.Now()), Present: w.present}
	end.Broker = w.name
	w.batch.Events = append(w.batch.Events, end)
	w.present = nil
	w.setState(w.lost)
	if w.broker.mirror {
		return w.conn.Subscribe(w.mirrorSubscription())
	}
	return nil
}
