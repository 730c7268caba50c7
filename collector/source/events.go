package source

import (
	"cmp"
	"strings"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/collector/history"
)

const (
	// maxRaw is many times a real advisory, and keeps a freak one from filling the backlog.
	maxRaw = 64 << 10
	// farFuture is beyond any clock's error, and short of what ClickHouse cannot store.
	farFuture = 365 * 24 * time.Hour
)

// eventRow dates an event by its arrival unless the broker has dated it.
func eventRow(event advisory.Event, arrived time.Time) history.Event {
	row := history.Event{
		Time: event.Time, Node: event.Node, Kind: event.Kind, Destination: event.Destination, Peer: event.Peer,
		Protocol: event.Protocol, Reason: event.CloseReason, Origin: history.Live, Sequence: event.Sequence,
		Raw: string(event.Raw[:min(len(event.Raw), maxRaw)]),
	}
	if row.Time.IsZero() || row.Time.Sub(arrived) > farFuture {
		row.Time = arrived
	}
	switch body := event.Body.(type) {
	case advisory.ConnectionInfo:
		row.ConnectionID, row.ObjectID, row.ClientID, row.User = body.Connection, body.Connection, body.ClientID, body.User
		row.Peer = cmp.Or(row.Peer, strings.TrimPrefix(body.ClientIP, "tcp://"))
	case advisory.DestinationInfo:
		row.ConnectionID, row.ObjectID = body.Connection, body.Destination
	case advisory.ConsumerInfo:
		row.ConnectionID, row.ObjectID, row.ClientID = body.ID.Connection, body.ID.String(), body.ClientID
		row.Subscription, row.Selector = body.Subscription, body.Selector
	case advisory.ProducerInfo:
		row.ConnectionID, row.ObjectID = body.ID.Connection, body.ID.String()
	case advisory.RemoveInfo:
		row.ConnectionID, row.ObjectID = body.ID.Connection, body.ID.String()
		if body.Class == advisory.ConnectionClass {
			row.ObjectID = body.ID.Connection
		}
	case advisory.RemoveSubscriptionInfo:
		row.ConnectionID, row.ClientID, row.Subscription = body.Connection, body.ClientID, body.Subscription
	case advisory.Message:
		row.ConnectionID, row.ObjectID = body.Producer.Connection, body.ID
	}
	return row
}

// ownTraffic holds the ids of collectors' connections and the names of their reply queues.
type ownTraffic map[string]bool

// includes reports whether an event comes of monitoring itself, and learns from it if so.
func (own ownTraffic) includes(row history.Event) bool {
	switch {
	case row.Kind == advisory.ConnectionOpened && strings.HasPrefix(row.ClientID, clientIDPrefix):
		own[row.ConnectionID] = true
		return true
	case !own[row.ConnectionID]:
		return own.hides(row.Destination)
	case row.Kind == advisory.ConnectionClosed:
		delete(own, row.ConnectionID)
	case row.Kind == advisory.DestinationCreated && strings.HasPrefix(row.Destination, "temp-"):
		own[row.Destination] = true
	case row.Kind == advisory.DestinationRemoved:
		delete(own, row.Destination)
	}
	return true
}

// hides reports whether a destination exists only for monitoring.
func (own ownTraffic) hides(destination string) bool {
	_, name, _ := strings.Cut(destination, "://")
	return own[destination] || strings.HasPrefix(name, advisory.Prefix) || strings.HasPrefix(name, "ActiveMQ.Statistics.")
}
