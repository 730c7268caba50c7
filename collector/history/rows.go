// Package history owns what the collector keeps in ClickHouse: the schema, and the one path by which
// rows get there.
//
// Adding a row never blocks. Rows wait in bounded memory while ClickHouse is away, and each is stored
// once however often its insert is retried. A broker's replay of its present state is compared with
// what is on record, so it adds only what is new and ends what has gone.
package history

import (
	"time"

	"github.com/sluicemq/sluice/advisory"
)

// Database holds all the tables.
const Database = "sluice"

// Event is a row of the events table.
type Event struct {
	Time         time.Time
	Broker       string
	Node         string
	Kind         advisory.Kind
	Destination  string
	ConnectionID string
	ClientID     string
	User         string
	Peer         string
	Protocol     string
	ObjectID     string // of the connection, destination, consumer, producer or message
	Subscription string
	Selector     string
	Reason       string
	Origin       Origin
	Sequence     uint64
	Raw          string

	object string     // what the event begins or ends, if anything
	opened *time.Time // when the object that it ends began
}

// Origin says how an event came to be known.
type Origin string

// The origins of events.
const (
	Live     Origin = "live"     // advised as it happened
	Replayed Origin = "replay"   // found in a broker's present state
	Inferred Origin = "inferred" // missing from a broker's present state
)

// ReplayBegan is the kind of an event that is not stored. Whatever is on record as open for its broker,
// and is not advised again before an advisory.ReplayEnded, has ended.
const ReplayBegan advisory.Kind = "replay_began"

// row is what a table's backlog needs to know of its rows.
type row interface {
	values() []any // in the order of the table's columns
	size() int     // about how many bytes it holds
}

const eventColumns = "time, broker, node, kind, destination, connection_id, client_id, user, peer, protocol, " +
	"object, object_id, subscription, selector, opened, reason, origin, sequence, raw"

func (e Event) values() []any {
	return []any{
		e.Time, e.Broker, e.Node, string(e.Kind), e.Destination, e.ConnectionID, e.ClientID, e.User, e.Peer, e.Protocol,
		e.object, e.ObjectID, e.Subscription, e.Selector, e.opened, e.Reason, string(e.Origin), e.Sequence, e.Raw,
	}
}

// Most other fields are copies of parts of Raw.
func (e Event) size() int { return 400 + len(e.Destination) + 2*len(e.Raw) }

// DestinationStats is a row of the destination_stats table.
type DestinationStats struct {
	Time        time.Time
	Broker      string
	Destination string
	Depth       int64
	Enqueued    int64
	Dequeued    int64
	Dispatched  int64
	Expired     int64
	InFlight    int64
	Consumers   int64
	Producers   int64
	OldestAge   *int64 // milliseconds; nil if the broker does not tell
}

const statsColumns = "time, broker, destination, depth, enqueued, dequeued, dispatched, expired, in_flight, " +
	"consumers, producers, oldest_age_ms"

func (s DestinationStats) values() []any {
	return []any{
		s.Time, s.Broker, s.Destination, s.Depth, s.Enqueued, s.Dequeued, s.Dispatched, s.Expired, s.InFlight,
		s.Consumers, s.Producers, s.OldestAge,
	}
}

func (s DestinationStats) size() int { return 150 + len(s.Destination) }
