// Package history owns what the collector keeps in ClickHouse: the schema, and the one path by which
// rows get there.
//
// A batch of rows is first synced to a bounded spool on disk, so that it outlasts both ClickHouse and the
// collector, and is stored once however often its insert is retried. A broker's replay of its present state
// is compared with what is on record, so it adds only what is new and ends what has gone.
package history

import (
	"cmp"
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
	Destinations  []DestinationStats  `ch:"stored_stats"`
	IdlePeriods   []IdlePeriod        `ch:"idle_periods"`
	IdleTotals    []Totals            `ch:"stored_totals"`
	Polls         []Poll              `ch:"polls"`
	Subscriptions []SubscriptionStats `ch:"subscription_stats"`
	Waits         []Waits             `ch:"wait_stats"`
	Brokers       []BrokerStats       `ch:"broker_stats"`
	Nodes         []NodeStats         `ch:"node_stats"`
	Traffic       []Traffic           `ch:"mirrored_traffic"`
	Zombies       []Zombie            `ch:"zombie_sightings"`
	Alerts        []Alert             `ch:"alerts"`
	Audit         []Audit             `ch:"audit_records"`
	TraceGaps     []TraceGap          `ch:"trace_gaps"`
	Steps         []Steps             // These fill two tables, after all the others.
	Watches       []Watch             `ch:"watches"`

	pieces [][]byte // These hold earlier rows, already encoded for the spool.
	err    error    // This is the first error in encoding them.
}

// pieceRows bounds the memory that a large poll takes, here and in ClickHouse.
const pieceRows = 2048

func (b *Batch) addDestination(row DestinationStats) {
	b.Destinations = append(b.Destinations, row)
	b.packIfLarge()
}

func (b *Batch) addPeriod(period IdlePeriod) {
	b.IdlePeriods = append(b.IdlePeriods, period)
	b.packIfLarge()
}

// AddSubscriptions adds any number of rows.
func (b *Batch) AddSubscriptions(rows []SubscriptionStats) {
	for _, row := range rows {
		b.Subscriptions = append(b.Subscriptions, row)
		b.packIfLarge()
	}
}

// AddWaits adds one of any number of rows.
func (b *Batch) AddWaits(row Waits) {
	b.Waits = append(b.Waits, row)
	b.packIfLarge()
}

func (b *Batch) packIfLarge() {
	if len(b.Destinations)+len(b.IdlePeriods)+len(b.Subscriptions)+len(b.Waits) >= pieceRows {
		piece, err := encode(&Batch{Destinations: b.Destinations, IdlePeriods: b.IdlePeriods, Subscriptions: b.Subscriptions, Waits: b.Waits})
		b.pieces = append(b.pieces, piece)
		b.err = cmp.Or(b.err, err)
		b.Destinations = b.Destinations[:0]
		b.IdlePeriods = b.IdlePeriods[:0]
		b.Subscriptions = b.Subscriptions[:0]
		b.Waits = b.Waits[:0]
	}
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
	Sort         string `ch:"object"` // The recorder sets this, for the sorts that have a lifetime.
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
	Opened   sql.NullTime  `ch:"opened"` // The recorder sets this when the event ends its object.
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
	Live     Origin = "live"     // The event was advised as it happened.
	Replayed Origin = "replay"   // It was part of a broker's present state, with the time at which it happened.
	Found    Origin = "found"    // It was part of the present state of a broker that does not say when.
	Inferred Origin = "inferred" // The object was missing from a broker's present state.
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
	OldestSince int64         // The oldest message came at this time, by the broker's clock. It is only compared.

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

// IdlePeriod is a run of polls at which a destination was as at the poll before them. A later row with the same
// Opened replaces it. It ends with its watch at the latest.
type IdlePeriod struct {
	Broker      string       `ch:"broker"`
	Destination string       `ch:"destination"`
	FirstPoll   time.Time    `ch:"first_poll"` // This identifies the period's watch.
	Opened      time.Time    `ch:"opened"`     // This is the last poll before the period.
	Closed      sql.NullTime `ch:"closed"`     // This is the period's last poll.

	Depth        int64         `ch:"depth"`
	InFlight     int64         `ch:"in_flight"`
	Consumers    int64         `ch:"consumers"`
	Producers    int64         `ch:"producers"`
	Bytes        int64         `ch:"bytes"`
	OldestAge    sql.NullInt64 `ch:"oldest_age_ms"` // The age is as of Opened.
	Enqueued     int64         `ch:"enqueued"`
	Dequeued     int64         `ch:"dequeued"`
	Dispatched   int64         `ch:"dispatched"`
	Expired      int64         `ch:"expired"`
	Redelivered  sql.NullInt64 `ch:"redelivered"`
	DeadLettered int64         `ch:"dead_lettered"`
}

// Totals is the sum of some destinations of one sort at one poll.
type Totals struct {
	Time        time.Time     `ch:"time"`
	Broker      string        `ch:"broker"`
	Destination string        `ch:"destination"` // This is only the beginning of the names, such as "queue://".
	Depth       int64         `ch:"depth"`
	Unserved    int64         `ch:"unserved"`
	InFlight    int64         `ch:"in_flight"`
	Consumers   int64         `ch:"consumers"`
	Producers   int64         `ch:"producers"`
	Bytes       int64         `ch:"bytes"`
	OldestAge   sql.NullInt64 `ch:"oldest_age_ms"`
	Change
}

// Poll is the time that a poll has observed, filed under itself or under its minute or hour.
type Poll struct {
	Grain     uint16    `ch:"grain"` // The grain is 0, 60 or 3600 seconds.
	Time      time.Time `ch:"time"`
	Broker    string    `ch:"broker"`
	FirstPoll time.Time `ch:"first_poll"` // This identifies the poll's watch.
	Began     time.Time `ch:"began"`      // This is the time of the poll before.
	Ended     time.Time `ch:"ended"`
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

// Waits is how long the messages of a queue waited that have ended a stage since the poll before.
type Waits struct {
	Time        time.Time         `ch:"time"`
	Broker      string            `ch:"broker"`
	Destination string            `ch:"destination"`
	Stage       string            `ch:"stage"`
	Histogram   map[uint64]uint64 `ch:"histogram"` // It counts them by the bound of their bucket, in milliseconds.
	Longest     int64             `ch:"max_ms"`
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
	SyncMillis  sql.NullFloat64 `ch:"sync_ms"` // This is the mean since the poll before.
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

// Audit is a record of a Sluice's audit log. One with the same ID and a higher Revision replaces it.
type Audit struct {
	Time      time.Time         `ch:"time"`
	Broker    string            `ch:"broker"`
	ID        uint64            `ch:"id"`
	Revision  uint64            `ch:"revision"`
	User      string            `ch:"user"`
	Peer      string            `ch:"peer"`
	Via       string            `ch:"via"`
	Action    string            `ch:"action"`
	Target    string            `ch:"target"`
	Arguments map[string]string `ch:"arguments"`
	Count     int64             `ch:"count"`
	Outcome   string            `ch:"outcome"`
	Reason    string            `ch:"reason"`
}

// Watch is a period in which a broker was observed without a break. A later row with the same FirstPoll
// replaces it.
type Watch struct {
	Broker    string    `ch:"broker"`
	FirstPoll time.Time `ch:"first_poll"`
	LastPoll  time.Time `ch:"last_poll"`
	EndedBy   string    `ch:"ended_by"` // This is empty while the watch lasts, and if the collector was killed.
}
