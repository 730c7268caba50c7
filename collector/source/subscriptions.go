package source

import (
	"context"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// ActiveMQ drops the connection of a client whose request for subscriptions fails, as it does without JMX, or
// when a consumer leaves at that moment. So those are asked on a second connection, where that costs no advisory.
const (
	asideTries = 3
	asidePause = time.Minute // after they have all failed
)

func (w *session) pollSubscriptionsAside(ctx context.Context) {
	if w.round.Time.Before(w.asideDue) {
		return
	}
	for range asideTries {
		if w.askAside(ctx) == nil || ctx.Err() != nil {
			return
		}
		w.closeAside()
		w.round.Subscriptions = nil
	}
	w.asideDue = w.round.Time.Add(asidePause)
	w.warnOnce(`broker has no statistics of subscriptions, so most zombies go unseen: set useJmx="true" on it`)
}

func (w *session) askAside(ctx context.Context) (err error) {
	var requests []*frame.Frame
	if w.aside == nil {
		w.aside, err = dial(ctx, w.client.server)
		if err != nil {
			return err
		}
		w.awaited[w.aside.id] = true
		requests = append(requests, subscribe(repliesID, replyQueue, advisory.MapJSON))
	}
	aside := w.aside
	defer context.AfterFunc(ctx, func() { _ = aside.conn.Close() })()
	defer time.AfterFunc(silenceLimit, func() { _ = aside.conn.Close() }).Stop()
	// Only the receipt shows that the list is whole, and only the echo that it has all arrived.
	ask := request("/queue/"+advisory.StatisticsSubscription, aboutSubscriptions, "receipt", aboutSubscriptions)
	if err := aside.write(append(requests, ask, w.echo(afterPoll))...); err != nil {
		return err
	}
	for awaited := 2; awaited > 0; {
		switch f, err := aside.read(); {
		case err != nil:
			return err
		case f.Command == frame.Receipt || f.Get("correlation-id") == afterPoll:
			awaited--
		default:
			w.receiveStatistics(f)
		}
	}
	return nil
}

func (w *session) closeAside() {
	if w.aside != nil {
		_ = w.aside.conn.Close()
		w.aside = nil
	}
}
