// Package history owns what the collector keeps in ClickHouse: the schema, and the one path by which
// rows get there.
//
// A batch of rows is first synced to a bounded spool on disk, so that it outlasts both ClickHouse and the
// collector, and is stored once however often its insert is retried. A broker's replay of its present state
// is compared with what is on record, so it adds only what is new and ends what has gone.
package history

import (
	"database/sql"
	"time"

	"github.com/sluicemq/sluice/advisory"
)

// Database holds all the tables.
const Database = "sluice"

// Batch is rows that are kept all or none. A field's tag names its table, and the tags of a row name its
// columns. The tables are filled in this order.
type Batch struct {
	Events        []Event             `ch:"events"`
	Destinations  []DestinationStats  `ch:"destination_stats"`
	Subscriptions []SubscriptionStats `ch:"subscription_stats"`
	Brokers       []BrokerStats       `ch:"broker_stats"`
	Nodes         []NodeStats         `ch:"node_stats"`
	Traffic       []Traffic           `ch:"mirrored_traffic"`
	Zombies       []Zombie            `ch:"zombie_sightings"`
	Alerts        []Alert             `ch:"alerts"`
	Watches       []Watch             `ch:"watches"`
}

// Client is a connection and who is behind it.
type Client struct {
	ConnectionID string `ch:"connection_id"`
	ClientID     string `ch:"client_id"`
	User         string `ch:"user"`
	Peer         string `ch:"peer"`
	Protocol     string `ch:"protocol"`
}

// Object is a connection, destination, consumer, producer or message.
type Object struct {
	Client
	Broker       string `ch:"broker"`
	Node         string `ch:"node"`
	Sort         string `ch:"object"` // set by the recorder, for the sorts that have a lifetime
	ObjectID     string `ch:"object_id"`
	Destination  string `ch:"destination"`
	Subscription string `ch:"subscription"`
	Selector     string `ch:"selector"`
}

// Event is something that happened to an object.
type Event struct {
	Object
	Time     time.Time     `ch:"time"`
	Kind     advisory.Kind `ch:"kind"`
	Opened   sql.NullTime  `ch:"opened"` // set by the recorder, when the event ends its object
	Reason   string        `ch:"reason"`
	Origin   Origin        `ch:"origin"`
	Sequence uint64        `ch:"sequence"`
	Topic    string        `ch:"topic"`
	Headers  string        `ch:"headers"`
	Raw      string        `ch:"raw"`

	// Present goes with an advisory.ReplayEnded, which is not stored. Whatever else is on record as open
	// for its broker has ended, at its Time.
	Present map[Key]bool
}

// Origin says how an event came to be known.
type Origin string

// The origins of events.
const (
	Live     Origin = "live"     // advised as it happened
	Replayed Origin = "replay"   // part of a broker's present state, with the time at which it happened
	Found    Origin = "found"    // the same, from a broker that does not say when
	Inferred Origin = "inferred" // missing from a broker's present state
)

// DestinationStats is a destination at one poll.
type DestinationStats struct {
	Time        time.Time     `ch:"time"`
	Broker      string        `ch:"broker"`
	Destination string        `ch:"destination"`
	Depth       int64         `ch:"depth"`
	InFlight    int64         `ch:"in_flight"`
	Consumers   int64         `ch:"consumers"`
	Producers   int64         `ch:"producers"`
	Bytes       int64         `ch:"bytes"`
	OldestAge   sql.NullInt64 `ch:"oldest_age_ms"`

	Enqueued     int64         `ch:"enqueued"`
	Dequeued     int64         `ch:"dequeued"`
	Dispatched   int64         `ch:"dispatched"`
	Expired      int64         `ch:"expired"`
	Redelivered  sql.NullInt64 `ch:"redelivered"`
	DeadLettered int64         `ch:"dead_lettered"`

	Change
	Raw string `ch:"raw"`
}

// Change is what happened to a destination since the poll before. It is zero, Seconds included, where that
// is not known: after a gap, and across a reset of the broker's counters.
type Change struct {
	Seconds           float64       `ch:"seconds"`
	DepthDelta        int64         `ch:"depth_delta"`
	EnqueuedDelta     int64         `ch:"enqueued_delta"`
	DequeuedDelta     int64         `ch:"dequeued_delta"`
	ExpiredDelta      int64         `ch:"expired_delta"`
	RedeliveredDelta  sql.NullInt64 `ch:"redelivered_delta"`
	DeadLetteredDelta int64         `ch:"dead_lettered_delta"`
}

// SubscriptionStats is a consumer, or a durable subscription that has none, at one poll.
type SubscriptionStats struct {
	Client
	Time           time.Time     `ch:"time"`
	Broker         string        `ch:"broker"`
	Destination    string        `ch:"destination"`
	ConsumerID     string        `ch:"consumer_id"`
	Subscription   string        `ch:"subscription"`
	Selector       string        `ch:"selector"`
	Prefetch       int64         `ch:"prefetch"`
	Unacknowledged int64         `ch:"unacknowledged"`
	Pending        sql.NullInt64 `ch:"pending"`
	Delivered      int64         `ch:"delivered"`
	Acknowledged   int64         `ch:"acknowledged"`
	Slow           bool          `ch:"slow"`
	LastAck        sql.NullTime  `ch:"last_ack"`
	SilentSince    sql.NullTime  `ch:"silent_since"`
	StalledSince   sql.NullTime  `ch:"stalled_since"`
	Raw            string        `ch:"raw"`
}

// BrokerStats is a whole broker at one poll.
type BrokerStats struct {
	Time        time.Time `ch:"time"`
	Broker      string    `ch:"broker"`
	Connections int64     `ch:"connections"`
	Consumers   int64     `ch:"consumers"`
	Producers   int64     `ch:"producers"`
	Depth       int64     `ch:"depth"`
	Enqueued    int64     `ch:"enqueued"`
	Dequeued    int64     `ch:"dequeued"`
	Bytes       int64     `ch:"bytes"`
	BytesLimit  int64     `ch:"bytes_limit"`
	StoreBytes  int64     `ch:"store_bytes"`
	StoreLimit  int64     `ch:"store_limit"`
	Raw         string    `ch:"raw"`
}

// NodeStats is a member of a Sluice cluster at one poll.
type NodeStats struct {
	Time        time.Time       `ch:"time"`
	Broker      string          `ch:"broker"`
	Node        string          `ch:"node"`
	Reachable   bool            `ch:"reachable"`
	Voter       bool            `ch:"voter"`
	ShardsLed   int64           `ch:"shards_led"`
	ReplicaLag  int64           `ch:"replica_lag"`
	Elections   sql.NullInt64   `ch:"elections"`
	DiskBytes   sql.NullInt64   `ch:"disk_bytes"`
	MemoryBytes sql.NullInt64   `ch:"memory_bytes"`
	SyncMillis  sql.NullFloat64 `ch:"sync_ms"` // the mean since the poll before
	Raw         string          `ch:"raw"`
}

// Traffic is messages that a queue's mirror has shown within a minute. Rows of one minute add up.
type Traffic struct {
	Time        time.Time `ch:"time"`
	Broker      string    `ch:"broker"`
	Destination string    `ch:"destination"`
	Messages    int64     `ch:"messages"`
	Bytes       int64     `ch:"bytes"`
}

// Zombie is a connection that, at one poll, was open and did not do its job.
type Zombie struct {
	Client
	Time           time.Time `ch:"time"`
	Broker         string    `ch:"broker"`
	Reason         string    `ch:"reason"`
	Since          time.Time `ch:"since"`
	Destination    string    `ch:"destination"`
	Unacknowledged int64     `ch:"unacknowledged"`
	Detail         string    `ch:"detail"`
}

// Alert is a change in the state of an alert.
type Alert struct {
	Time    time.Time `ch:"time"`
	Broker  string    `ch:"broker"`
	Rule    string    `ch:"rule"`
	Subject string    `ch:"subject"`
	State   string    `ch:"state"`
	Since   time.Time `ch:"since"`
	Summary string    `ch:"summary"`
}

// Watch is a period in which a broker was observed without a break. A later row with the same FirstPoll
// replaces it.
type Watch struct {
	Broker    string    `ch:"broker"`
	FirstPoll time.Time `ch:"first_poll"`
	LastPoll  time.Time `ch:"last_poll"`
	EndedBy   string    `ch:"ended_by"` // empty while it lasts, and if the collector was killed
}
