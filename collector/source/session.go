package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

const (
	commitInterval = 100 * time.Millisecond
	commitEvents   = 2000
	// A broker that sends heart-beats and nothing else for this long is not being observed.
	stallLimit = time.Minute
	// readAhead is how many frames may wait while a batch is synced.
	readAhead = 1024
)

// The ids of the subscriptions, other than those to ActiveMQ's replayed topics.
const (
	repliesID    = "replies"
	advisoriesID = "advisories"
	mirrorID     = "mirror"
)

const replyQueue = "/temp-queue/sluice-collector"

// The correlation ids of echoes, each of which tells that a step is over.
const (
	afterProbe  = "probe"
	afterReplay = "replay"
	afterPoll   = "poll"
)

var (
	errStopped      = errors.New("the collector stopped")
	errNoAdvisories = errors.New(`it sends no advisories: set advisorySupport="true" on the broker, and let this user read ActiveMQ.Advisory.>`)
)

// session is one connection's worth of watching. All but the reading of frames happens on one goroutine.
type session struct {
	*Source
	client *client

	introduced bool   // the broker has told its name
	name       string // empty until it is claimed

	batch     history.Batch
	bookmark  bookmark
	lastFrame *frame.Frame // of the durable subscription, if it is yet to be acknowledged
	lost      error        // why a batch could not be kept
	heard     time.Time

	events
	polls
}

func newSession(s *Source, c *client) *session {
	return &session{Source: s, client: c, heard: time.Now(), events: newEvents(c.id), polls: newPolls()}
}

// run ends the session in good order, and returns why.
func (w *session) run(ctx context.Context) error {
	var reader sync.WaitGroup
	defer reader.Wait()
	defer w.client.conn.Close()
	defer w.closeAside()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	frames := make(chan *frame.Frame, readAhead)
	var readErr error
	reader.Go(func() {
		defer close(frames)
		readErr = w.read(ctx, frames)
	})
	defer func() { w.names.release(w.name) }()

	err := w.serve(ctx, frames)
	if err == nil {
		err = readErr
	}
	if ctx.Err() != nil {
		err = errStopped
	} else if !w.client.isSluice && !w.introduced {
		err = fmt.Errorf("%w; ActiveMQ also needs XStream and Jettison on its class path", err)
	}
	if !w.watch.FirstPoll.IsZero() && w.lost == nil {
		w.endWatch(err)
	}
	_ = w.commit() // the next session makes up for it
	_ = w.client.write(frame.New(frame.Disconnect))
	return err
}

func (w *session) read(ctx context.Context, frames chan<- *frame.Frame) error {
	for {
		f, err := w.client.read()
		if err != nil {
			return err
		}
		if f.Get("subscription") == mirrorID {
			f = withoutBody(f)
		}
		select {
		case frames <- f:
		case <-ctx.Done():
			return nil
		}
	}
}

// serve returns nil when there are no more frames.
func (w *session) serve(ctx context.Context, frames <-chan *frame.Frame) error {
	err := w.client.write(subscribe(repliesID, replyQueue, advisory.MapJSON), probe(time.Now()), w.echo(afterProbe))
	for ticks := time.Tick(min(commitInterval, w.PollInterval)); err == nil; {
		select {
		case f, more := <-frames:
			if !more {
				return nil
			}
			err = w.receive(f)
			if err == nil && len(w.batch.Events) >= commitEvents {
				err = w.commit()
			}
		case <-ticks:
			err = w.keepUp(ctx, time.Now())
		case <-ctx.Done():
			err = errStopped
		}
	}
	return err
}

func (w *session) keepUp(ctx context.Context, now time.Time) error {
	switch err := w.commit(); {
	case err != nil:
		return err
	case w.pollIsDue(now):
		return w.beginPoll(ctx, now)
	case now.Sub(w.heard) > stallLimit:
		return fmt.Errorf("it has not answered for %v", stallLimit)
	}
	_ = w.aside.beat(now) // the next poll dials again
	return w.client.beat(now)
}

func (w *session) receive(f *frame.Frame) error {
	w.heard = time.Now()
	switch id := f.Get("subscription"); {
	case f.Command != frame.Message:
		return nil
	case id == mirrorID:
		w.countMirrored(f)
		return nil
	case id != repliesID:
		return w.receiveAdvisory(f)
	}
	switch f.Get("correlation-id") {
	case afterProbe:
		return w.endProbe()
	case afterReplay:
		return w.endReplay()
	case afterPoll:
		return w.endPoll()
	default:
		w.receiveStatistics(f)
		return nil
	}
}

// begin settles the name under which the broker is recorded.
func (w *session) begin(brokerName, brokerID string) error {
	w.introduced = true
	if brokerName == "localhost" && !w.client.isSluice { // what every ActiveMQ is called until someone names it
		brokerName = ""
	}
	name := cmp.Or(w.broker.name, brokerName, w.broker.String())
	err := w.names.claim(name, claim{w.client.server.address, brokerID})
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
	// The subscription's name is on disk before the broker has it, or a crash would leave one behind for good.
	return w.Recorder.Note(history.Notes{subscriptionNote: w.subscription, w.nameNote(): name})
}

func (w *session) bookmarkNote() string { return "bookmark of " + w.name }

// commit puts the batch in the spool. After a loss the session goes on only for the sake of alerts. It ends
// once there is room again, so that the next one reads the present state, and whatever was not acknowledged.
func (w *session) commit() error {
	batch, last := w.batch, w.lastFrame
	w.batch, w.lastFrame = history.Batch{Events: batch.Events[:0]}, nil
	if len(batch.Events) == 0 && len(batch.Watches) == 0 && last == nil {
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
	// Advisories that were left with the broker would take the very room that the history gives up for it.
	if last != nil && (w.lost == nil || errors.Is(w.lost, history.ErrNoRoom)) {
		return w.client.write(frame.New(frame.Ack, "id", last.Get("ack")))
	}
	return nil
}

func subscribe(id, destination, transformation string, headers ...string) *frame.Frame {
	// ActiveMQ drops advisories for a subscriber that is further behind than its prefetch. Naming no
	// transformation would let another subscriber's choice empty our bodies there.
	return frame.New(frame.Subscribe, append(headers, "id", id, "destination", destination,
		advisory.HeaderTransformation, transformation, "activemq.prefetchSize", "1000000")...)
}

// echo comes back once all the requests before it are answered. ActiveMQ marks the end of neither a replay nor
// a list of subscriptions, but it works in order, so a message to ourselves will do. That would overtake
// replies for which a Sluice asks other nodes, so there it is a request that gets only its end mark.
func (w *session) echo(after string) *frame.Frame {
	if w.client.isSluice {
		return request("/topic/"+advisory.StatisticsDestination+advisory.Prefix+"None", after, advisory.RequestEndWithNull, "true")
	}
	return frame.New(frame.Send, "destination", replyQueue, "correlation-id", after)
}
