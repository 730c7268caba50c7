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
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// replayedTopics tell a new subscriber of the present state, which the wildcard for all advisories does not.
// Connection comes first, so that all else can be put down to a known client.
var replayedTopics = []string{"Connection", "Queue", "Topic", "TempQueue", "TempTopic", "Consumer.>", "Producer.>"}

const (
	advisoryTopics = "/topic/" + advisory.Prefix
	// maxSequences bounds the memory for topics, of which each temporary queue brings new ones.
	maxSequences = 100_000
)

var (
	errSkipped   = errors.New("the broker dropped advisories")
	errNewLeader = errors.New("the broker changed its leader")
)

// events is what a session has learnt from advisories.
type events struct {
	present   map[history.Key]bool // what the replay has mentioned; nil once that is over
	sequences map[string]uint64    // the last number on each topic
	// own has the ids of the session's connections and the names of their reply queues. The broker chose those.
	own     map[string]bool
	awaited map[string]bool // the client ids of its connections that are yet to be advised
	advised bool            // its first connection has been

	connections  map[string]alert.Connection
	destinations map[string]map[string]string // by connection, the full name for each bare one that it has subscribed to
	deadLettered map[string]int64             // by destination, for a broker that does not count them
}

func newEvents(clientID string) events {
	return events{
		own: map[string]bool{}, awaited: map[string]bool{clientID: true},
		present: map[history.Key]bool{}, sequences: map[string]uint64{}, connections: map[string]alert.Connection{},
		destinations: map[string]map[string]string{}, deadLettered: map[string]int64{},
	}
}

func (w *session) advisorySubscriptions() (frames []*frame.Frame) {
	if w.client.isSluice {
		// One queue keeps all the advisories in order. It is shared only so that it needs no fixed client id,
		// which another client could take in order to hide.
		topics := advisoryTopics + strings.Join(append(replayedTopics, ">"), ","+advisoryTopics)
		return append(frames, subscribe(advisoriesID, topics, advisory.AdvisoryJSON, "ack", "client", advisory.SubscribeReplayEnd, "true",
			"sluice.shared", w.subscription, "sluice.durable", "true", "activemq.exclusive", "true"))
	}
	for _, topic := range replayedTopics {
		frames = append(frames, subscribe(topic, advisoryTopics+topic, advisory.AdvisoryJSON))
	}
	return append(frames, subscribe(advisoriesID, advisoryTopics+">", advisory.AdvisoryJSON), w.echo(afterReplay))
}

// comesTwice reports whether ActiveMQ sends a frame to one of the replayed topics' subscriptions as well.
func comesTwice(f *frame.Frame) bool {
	topic := strings.TrimPrefix(f.Get("destination"), advisoryTopics)
	if family, _, has := strings.Cut(topic, "."); has {
		topic = family + ".>"
	}
	return f.Get("subscription") == advisoriesID && slices.Contains(replayedTopics, topic)
}

func (w *session) receiveAdvisory(f *frame.Frame) error {
	if !w.client.isSluice && comesTwice(f) {
		return nil
	}
	event, unreadable := advisory.Decode(f.Get, f.Body)
	if w.name == "" {
		if err := w.begin(f.Get(advisory.HeaderBrokerName), f.Get(advisory.HeaderBrokerID)); err != nil {
			return err
		}
	}
	if w.client.isSluice {
		// The copy of a user's message has that message's id, and may overtake others.
		w.lastFrame = f
		if !w.bookmark.take(f.Get("message-id"), w.heard) && (event.Kind != advisory.NoConsumerFound || f.Get("redelivered") == "true") {
			return nil
		}
	}
	if event.Kind == advisory.ReplayEnded {
		if !w.advised || w.present == nil { // it belongs to another session
			return nil
		}
		return w.endReplay()
	}
	row := eventRow(f, &event, w.heard)
	if unreadable != nil {
		row.Kind, row.Reason = advisory.Unknown, "unreadable"
	}
	if row.Kind == advisory.ConnectionClosed && strings.HasSuffix(row.Reason, advisory.Restarted) { // as for what a replay leaves out
		row.Time = cmp.Or(w.bookmark.LastPoll, row.Time)
	}
	w.take(row, &event)
	return w.checkContinuity(row.Topic, &event)
}

func (w *session) take(row history.Event, event *advisory.Event) {
	row.Broker = w.name
	if event.Replay {
		row.Origin = history.Replayed
	} else if !w.client.isSluice && w.present != nil {
		row.Origin = history.Found
	}
	switch {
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
	w.batch.Events = append(w.batch.Events, row)
}

// isOwn reports whether an event comes of this session's own work, and learns from it if so.
func (w *session) isOwn(row *history.Event) bool {
	switch {
	case row.Kind == advisory.ConnectionOpened && w.awaited[row.ClientID]:
		delete(w.awaited, row.ClientID)
		if !w.advised && row.Origin == history.Live { // all before it is backlog, and the replay is yet to come
			clear(w.present)
			clear(w.connections)
		}
		w.advised, w.own[row.ConnectionID] = true, true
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
		if !w.client.isSluice {
			w.noteSubscription(row.ConnectionID, row.Destination)
		}
	case advisory.DestinationCreated:
		if row.Origin == history.Live && strings.HasPrefix(row.Destination, "queue://") {
			w.round.NewQueues = append(w.round.NewQueues, row.Time)
		}
		if w.ledger != nil && !w.tellsChanges() {
			w.ledger.Created(row.Destination)
		}
	case advisory.DestinationRemoved:
		_, name, _ := strings.Cut(row.Destination, "://")
		delete(w.destinations[row.ConnectionID], name) // the reply queues that a connection goes through
		delete(w.deadLettered, row.Destination)
		if w.ledger != nil && !w.tellsChanges() {
			w.ledger.Removed(row.Destination, &w.rows)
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

// endReplay dates what has gone by the last poll, when it was still there: an outage must not lengthen its life.
func (w *session) endReplay() error {
	if !w.advised { // not even our own connection was advised
		return errNoAdvisories
	}
	end := history.Event{Kind: advisory.ReplayEnded, Time: cmp.Or(w.bookmark.LastPoll, time.Now()), Present: w.present}
	end.Broker = w.name
	w.batch.Events, w.present = append(w.batch.Events, end), nil
	w.setState(w.lost)
	if w.broker.mirror {
		return w.client.write(w.mirrorSubscription())
	}
	return nil
}
