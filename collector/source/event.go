package source

import (
	"cmp"
	"strings"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/internal/client"
)

const (
	// maxRaw is many times the size of a real advisory, and keeps a freak one from filling the spool.
	maxRaw = 64 << 10
	// farFuture is beyond any clock's error, and short of what ClickHouse cannot store.
	farFuture = 365 * 24 * time.Hour
)

// keptHeaders say something that neither the body nor a column does.
var keptHeaders = []string{
	advisory.HeaderConsumerCount, advisory.HeaderProducerCount, advisory.HeaderOriginalMessageID, advisory.HeaderOriginalDestination,
	advisory.HeaderConsumerID, advisory.HeaderProducerID, advisory.HeaderDiscardedCount, advisory.HeaderUsageName, advisory.HeaderUsageCount,
}

func raw(body []byte) string { return string(body[:min(len(body), maxRaw)]) }

// eventRow dates an event by its arrival unless the broker has dated it.
func eventRow(m *client.Message, event *advisory.Event, arrived time.Time) history.Event {
	row := history.Event{
		Object: objectOf(event), Time: event.Time, Kind: event.Kind, Reason: cmp.Or(event.CloseReason, event.FailureCause), Origin: history.Live,
		Sequence: event.Sequence, Topic: strings.TrimPrefix(m.Get("destination"), "/topic/"), Raw: raw(event.Raw),
	}
	if row.Time.IsZero() || row.Time.Sub(arrived) > farFuture {
		row.Time = arrived
	}
	for _, name := range keptHeaders {
		if _, has := m.Headers[name]; has && event.Kind != advisory.NoConsumerFound {
			row.Headers += name + ":" + m.Get(name) + "\n"
		}
	}
	return row
}

func objectOf(event *advisory.Event) history.Object {
	o := history.Object{Node: event.Node, Destination: event.Destination, Client: history.Client{Peer: event.Peer, Protocol: event.Protocol}}
	switch body := event.Body.(type) {
	case advisory.ConnectionInfo:
		o.ConnectionID, o.ObjectID, o.ClientID, o.User = body.Connection, body.Connection, body.ClientID, body.User
		// Without a scheme, ClientIP is no address, but the host header of a STOMP client, which names the broker.
		if _, peer, is := strings.Cut(body.ClientIP, "://"); is && o.Peer == "" {
			o.Peer = peer
		}
	case advisory.DestinationInfo:
		o.ConnectionID, o.ObjectID = body.Connection, body.Destination
	case advisory.ConsumerInfo:
		o.ConnectionID, o.ObjectID, o.ClientID = body.ID.Connection, body.ID.String(), body.ClientID
		o.Subscription, o.Selector = body.Subscription, body.Selector
	case advisory.ProducerInfo:
		o.ConnectionID, o.ObjectID = body.ID.Connection, body.ID.String()
	case advisory.RemoveInfo:
		o.ConnectionID, o.ObjectID = body.ID.Connection, body.ID.Connection
		if body.Class != advisory.ConnectionClass {
			o.ObjectID = body.ID.String()
		}
	case advisory.RemoveSubscriptionInfo:
		o.ConnectionID, o.ClientID, o.Subscription = body.Connection, body.ClientID, body.Subscription
	case advisory.LoginInfo:
		o.User = body.User
	case advisory.ProfileInfo:
		o.ObjectID, o.Node = body.Profile, cmp.Or(body.Process, o.Node)
	case advisory.Message:
		o.ConnectionID, o.ObjectID = body.Producer.Connection, body.ID
	}
	return o
}
