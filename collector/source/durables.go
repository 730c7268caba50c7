package source

import (
	"context"
	"strings"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/internal/client"
)

// relistInterval is for the changes of which no advisory tells, such as a subscription that ActiveMQ has timed out.
const relistInterval = 5 * time.Minute

// durables are the durable subscriptions of an ActiveMQ, which its statistics leave out. Each listing takes a new
// connection, so it is repeated only when it may have changed.
type durables struct {
	listed    []client.DurableSubscription
	relistDue time.Time
	readers   map[durableName]history.Object // These are the consumers of those that are online.
	readerOf  map[string]durableName         // The key is a consumer's id.
}

type durableName struct{ clientID, name string }

func newDurables() durables {
	return durables{readers: map[durableName]history.Object{}, readerOf: map[string]durableName{}}
}

func (w *session) followDurables(row *history.Event) {
	if row.Subscription != "" {
		w.relistDue = time.Time{}
	}
	switch name, known := w.readerOf[row.ObjectID]; {
	case row.Kind == advisory.ConsumerAdded && row.Subscription != "":
		name = durableName{w.connections[row.ConnectionID].ClientID, row.Subscription}
		w.readers[name], w.readerOf[row.ObjectID] = row.Object, name
	case row.Kind == advisory.ConsumerRemoved && known:
		delete(w.readerOf, row.ObjectID)
		if w.readers[name].ObjectID == row.ObjectID {
			delete(w.readers, name)
		}
	}
}

// pollDurables adds a row for each. ActiveMQ tells no client their backlogs.
func (w *session) pollDurables(ctx context.Context) {
	if w.server.Protocol != client.OpenWire {
		w.warnOnce("ActiveMQ lists its durable subscriptions only over OpenWire, so those that are offline go unseen: watch it at tcp://")
		return
	}
	if !w.round.Time.Before(w.relistDue) {
		clientID := newClientID()
		w.awaited[clientID] = true
		listed, err := client.DurableSubscriptions(ctx, w.server, clientID)
		w.listed, w.relistDue = listed, w.round.Time.Add(relistInterval)
		if err != nil {
			w.relistDue = w.round.Time.Add(secondPause)
			w.warnOnce("durable subscriptions that are offline go unseen", "error", err)
		}
	}
	for _, s := range w.listed {
		reader := w.readers[durableName{s.ClientID, s.Name}]
		row := history.SubscriptionStats{
			Client: w.connections[reader.ConnectionID].Client, Time: w.round.Time, Broker: w.name, Destination: string(s.Topic),
			ConsumerID: reader.ObjectID, Subscription: s.Name, Selector: strings.TrimPrefix(s.Selector, client.STOMPSelectorPrefix),
		}
		row.ClientID = s.ClientID
		w.round.Subscriptions = append(w.round.Subscriptions, row)
	}
}
