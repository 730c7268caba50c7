package source

import (
	"cmp"
	"context"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/internal/client"
)

// ActiveMQ drops the connection of a client whose request for subscriptions fails, as it does without JMX, or when a
// consumer leaves at that moment. So the request goes on a second connection, whose loss costs no advisory.
const (
	secondTries = 3
	secondPause = time.Minute // The request is not made again for so long after all the tries have failed.
)

func (w *session) pollSubscriptions(ctx context.Context) {
	if w.round.Time.Before(w.secondDue) {
		return
	}
	var err error
	for range secondTries {
		err = w.askForSubscriptions(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		w.closeSecond()
		w.round.Subscriptions = nil
	}
	w.secondDue = w.round.Time.Add(secondPause)
	wayOut := `set useJmx="true" on it`
	if lacksStatisticsRights(err) {
		wayOut = statisticsRights
	}
	w.warnOnce("broker gives no statistics of subscriptions, so most zombies go unseen: " + wayOut)
}

func (w *session) askForSubscriptions(ctx context.Context) error {
	if w.second == nil {
		conn, clientID, err := dial(ctx, w.server)
		if err != nil {
			return err
		}
		w.second, w.awaited[clientID] = conn, true
		_ = conn.Subscribe(subscription(repliesID, replyQueue, advisory.MapJSON)) // The send has the reason.
	}
	ctx, cancel := context.WithTimeout(ctx, client.SilenceLimit)
	defer cancel()
	// Only the confirm shows that the list is whole, and only the echo shows that it has all arrived.
	confirm, err := w.second.Send(request("/queue/"+advisory.StatisticsSubscription, aboutSubscriptions))
	if err == nil {
		err = w.second.Post(w.echo(afterPoll))
	}
	for err == nil && ctx.Err() == nil {
		var replies []*client.Message
		replies, err = w.second.Receive(ctx, client.Window)
		for _, m := range replies {
			if m.Get("correlation-id") == afterPoll {
				return confirm(ctx)
			}
			w.receiveStatistics(m)
		}
	}
	return cmp.Or(err, ctx.Err())
}

func (w *session) closeSecond() {
	if w.second != nil {
		_ = w.second.Close() // Nothing that was sent on it matters any more.
		w.second = nil
	}
}
