package source

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// replayedTopics tell a new subscriber of the present state. ActiveMQ replays nothing to a wider
// wildcard. Connection comes first, so that all else can be put down to a known client.
var replayedTopics = []string{"Connection", "Queue", "Topic", "TempQueue", "TempTopic", "Consumer.>", "Producer.>"}

var liveFamilies = []advisory.Family{
	advisory.Expired, advisory.MessageDLQd, advisory.MessageDelivered, advisory.MessageConsumed, advisory.MessageDiscarded,
	advisory.NoConsumer, advisory.SlowConsumer, advisory.FastProducer, advisory.Full,
}

const (
	replyQueue = "/temp-queue/sluice-collector"
	repliesID  = "replies"
	// echoHeader marks the message that the collector sends to itself after subscribing. ActiveMQ's
	// replay has no end, but it writes to a connection in order, so the replay is over when this is back.
	echoHeader = "sluiceEcho"
	// ActiveMQ drops advisories for a subscriber that is further behind than its prefetch.
	prefetch = "1000000"
)

var (
	errDropped      = errors.New("events were dropped, so its present state must be read again")
	errNoAdvisories = errors.New(`it sends no advisories: set advisorySupport="true" on the broker, and let this user read ActiveMQ.Advisory.>`)
)

// session is one connection's worth of watching. Only the poller runs beside the goroutine that reads.
type session struct {
	*Source
	client *client

	name       string // empty until the broker has told it
	replaysDue int
	dropped    bool
	own        ownTraffic
	unreadable sync.Once

	hasStatistics atomic.Bool
}

// watch returns why the session ended.
func (s *Source) watch(ctx context.Context) error {
	var poller sync.WaitGroup
	defer poller.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c, err := dial(ctx, s.broker)
	if err != nil {
		return err
	}
	w := &session{Source: s, client: c, replaysDue: 1, own: ownTraffic{}}
	if c.isSluice {
		w.replaysDue = len(replayedTopics)
	}
	defer func() { s.names.release(w.name) }()
	if err := c.write(w.opening()...); err != nil {
		return err
	}
	poller.Go(func() { w.poll(ctx) })
	for {
		f, err := c.read()
		if err == nil {
			err = w.receive(f)
		}
		if err != nil {
			return err
		}
	}
}

// opening subscribes, and asks whether the broker has statistics.
func (w *session) opening() (frames []*frame.Frame) {
	subscribe := func(id, destination, transformation string, markEnd bool) {
		// Naming no transformation would let another subscriber's choice empty our bodies on ActiveMQ.
		f := frame.New(frame.Subscribe, "id", id, "destination", destination,
			advisory.HeaderTransformation, transformation, "activemq.prefetchSize", prefetch)
		if markEnd {
			f.Headers = append(f.Headers, frame.Header{Name: advisory.SubscribeReplayEnd, Value: "true"})
		}
		frames = append(frames, f)
	}
	for _, topic := range replayedTopics {
		subscribe(topic, "/topic/"+advisory.Prefix+topic, advisory.AdvisoryJSON, w.client.isSluice)
	}
	for _, family := range liveFamilies {
		subscribe(string(family), "/topic/"+advisory.Prefix+string(family)+".>", advisory.AdvisoryJSON, false)
	}
	subscribe(repliesID, replyQueue, advisory.MapJSON, false)
	if !w.client.isSluice {
		frames = append(frames, frame.New(frame.Send, "destination", replyQueue, echoHeader, "true"))
	}
	return append(frames, statisticsProbe(time.Now()))
}

func (w *session) receive(f *frame.Frame) error {
	switch {
	case w.dropped && w.sink.HasRoom():
		return errDropped
	case f.Command != frame.Message:
		return nil
	case f.Get("subscription") != repliesID:
		return w.receiveAdvisory(f)
	case f.Get(echoHeader) != "":
		return w.endReplay()
	default:
		return w.receiveStatistics(f)
	}
}

func (w *session) receiveAdvisory(f *frame.Frame) error {
	event, err := advisory.Decode(f.Get, f.Body)
	if err != nil {
		w.unreadable.Do(func() { w.log.Warn("unreadable advisories are stored with kind unknown", "error", err) })
	}
	if event.Kind == advisory.ReplayEnded {
		return w.endReplay()
	}
	if w.name == "" {
		if err := w.begin(f.Get(advisory.HeaderBrokerName), f.Get(advisory.HeaderBrokerID)); err != nil {
			return err
		}
	}
	row := eventRow(event, time.Now())
	if event.Replay || (!w.client.isSluice && w.replaysDue > 0) {
		row.Origin = history.Replayed
	}
	if !w.own.includes(row) {
		w.add(row)
	}
	return nil
}

// begin settles the name under which the broker is recorded, and opens its replay.
func (w *session) begin(brokerName, brokerID string) error {
	if brokerName == "localhost" && !w.client.isSluice { // what every ActiveMQ is called until someone names it
		brokerName = ""
	}
	name := cmp.Or(w.broker.Name, brokerName, w.broker.Address)
	if err := w.names.claim(name, claim{w.broker.Address, brokerID}); err != nil {
		return err
	}
	w.name = name
	w.add(history.Event{Kind: history.ReplayBegan})
	return nil
}

func (w *session) endReplay() error {
	if w.replaysDue--; w.replaysDue != 0 {
		return nil
	}
	if w.name == "" { // not even our own connection was advised
		return errNoAdvisories
	}
	if !w.dropped { // a replay with holes in it would end things that are still there
		w.add(history.Event{Kind: advisory.ReplayEnded, Time: time.Now()})
	}
	w.setState(nil)
	return nil
}

func (w *session) add(row history.Event) {
	if row.Broker = w.name; !w.sink.AddEvent(row) {
		w.dropped = true
	}
}
