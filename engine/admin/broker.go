package admin

import (
	"context"
	"io"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/record"
	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/audit"
)

// Broker is the destinations and clients of all shards. Its refusals are of type *link.Error. openapi.yaml
// explains the documents.
type Broker interface {
	Policies

	Overview(ctx context.Context) (Overview, error)
	Destinations(ctx context.Context, topics bool, l Listing) (Page[Destination], error)
	Destination(ctx context.Context, address message.Address) (Destination, error)
	Consumers(ctx context.Context, of message.Address, l Listing) (Page[Consumer], error)
	// Subscriptions lists those that take a topic's messages, or all if of is empty.
	Subscriptions(ctx context.Context, of message.Address, l Listing) (Page[Subscription], error)
	Connections(ctx context.Context, l Listing) (Page[Connection], error)
	// Transactions lists the XA transactions that are in doubt.
	Transactions(ctx context.Context, l Listing) (Page[Transaction], error)
	// Jobs lists the scheduled messages, which have no order to choose.
	Jobs(ctx context.Context, l Listing) (Page[Job], error)
	Browse(ctx context.Context, queue message.Address, b Browsing) (Page[Message], error)
	// Body writes the whole body of the message at a place.
	Body(ctx context.Context, queue message.Address, place string, w io.Writer) error

	Send(ctx context.Context, to message.Address, m Message) (Sent, error)
	// Clear calls progress several times a second. After an error, the outcome is what is known to be done.
	Clear(ctx context.Context, c Clearing, progress func(Outcome)) (Outcome, error)
	// CheckClear counts what Clear would take. A move needs no target for that.
	CheckClear(ctx context.Context, c Clearing, progress func(Outcome)) (Outcome, error)
	Pause(ctx context.Context, queue message.Address, paused bool) (Destination, error)
	// Declare makes a destination, unless it exists.
	Declare(ctx context.Context, address message.Address) (Destination, error)
	Delete(ctx context.Context, address message.Address) (Outcome, error)
	// CancelJobs cancels a destination's scheduled messages or, unless id is empty, one of them.
	CancelJobs(ctx context.Context, address message.Address, id string) (Outcome, error)
	Unsubscribe(ctx context.Context, id string, by *access.User) (Outcome, error)
	// CheckUnsubscribe counts the messages that would go with a subscription.
	CheckUnsubscribe(ctx context.Context, id string, by *access.User) (Outcome, error)
	Disconnect(ctx context.Context, id, reason string) (Outcome, error)
	// Resolve commits or rolls back an XA transaction that is in doubt. It may be repeated.
	Resolve(ctx context.Context, xid link.XID, commit bool) (Outcome, error)
	// Audit commits a record to the audit log, in place of any earlier one with its ID.
	Audit(ctx context.Context, r audit.Record) error
}

// Counts is what a destination holds and has seen, or the sum of several.
type Counts struct {
	Messages     int64 `json:"messages"`
	Bytes        int64 `json:"bytes"`
	InFlight     int64 `json:"in_flight"`
	Oldest       int64 `json:"oldest"`
	Consumers    int64 `json:"consumers"`
	Producers    int64 `json:"producers"`
	Enqueued     int64 `json:"enqueued"`
	Dequeued     int64 `json:"dequeued"`
	Dispatched   int64 `json:"dispatched"`
	Redelivered  int64 `json:"redelivered"`
	Expired      int64 `json:"expired"`
	DeadLettered int64 `json:"dead_lettered"`
	Dropped      int64 `json:"dropped"`
	Refused      int64 `json:"refused"`
	Duplicates   int64 `json:"duplicates"`
}

// Add adds the messages of another, but not its clients, who may be the same.
func (c *Counts) Add(o Counts) {
	c.Messages += o.Messages
	c.Bytes += o.Bytes
	c.InFlight += o.InFlight
	c.Enqueued += o.Enqueued
	c.Dequeued += o.Dequeued
	c.Dispatched += o.Dispatched
	c.Redelivered += o.Redelivered
	c.Expired += o.Expired
	c.DeadLettered += o.DeadLettered
	c.Dropped += o.Dropped
	c.Refused += o.Refused
	c.Duplicates += o.Duplicates
	if c.Oldest == 0 || o.Oldest != 0 && o.Oldest < c.Oldest {
		c.Oldest = o.Oldest
	}
}

// Overview is the totals of a broker.
type Overview struct {
	Broker string `json:"broker"`
	Counts
	InQueues      Counts         `json:"in_queues"` // This leaves out the topics.
	Published     int64          `json:"published"` // This part of Enqueued went to topics.
	Delivered     int64          `json:"delivered"` // This part of Dequeued came from topics, counted once for each subscriber.
	Queues        int64          `json:"queues"`
	Topics        int64          `json:"topics"`
	Subscriptions int64          `json:"subscriptions"`
	Connections   int64          `json:"connections"`
	Scheduled     int64          `json:"scheduled"`
	DiskBytes     int64          `json:"disk_bytes"`
	DiskFull      string         `json:"disk_full,omitempty"`
	Shards        int            `json:"shards"`
	Missing       []link.ShardID `json:"missing_shards,omitempty"`
}

// Destination is a queue or a topic.
type Destination struct {
	Name    string          `json:"name"`
	Address message.Address `json:"address"`
	Counts
	InRate  *float64     `json:"in_rate"`
	OutRate *float64     `json:"out_rate"`
	Shard   link.ShardID `json:"shard"`
	Created int64        `json:"created"`
	Paused  bool         `json:"paused"`
	Moving  bool         `json:"moving"`
	// Subscribers counts a topic's consumers as ActiveMQ does: a durable subscription is one, online or not.
	Subscribers int64 `json:"subscribers,omitempty"`
	// Waits sums up the last minute or two, by stage. It lacks a stage that no message has ended.
	Waits map[string]Wait `json:"waits,omitempty"`
}

// Wait is how long some messages waited, in milliseconds.
type Wait struct {
	Messages int64 `json:"messages"`
	P50      int64 `json:"p50"`
	P99      int64 `json:"p99"`
	Max      int64 `json:"max"`
}

// Consumer is a reader of a destination.
type Consumer struct {
	ID         string            `json:"id"`
	Connection string            `json:"connection"`
	ClientID   string            `json:"client_id"`
	User       string            `json:"user"`
	Peer       string            `json:"peer"`
	Sources    []message.Address `json:"sources"`
	Selector   string            `json:"selector"`
	Exclusive  bool              `json:"exclusive"`
	Browser    bool              `json:"browser"`
	Prefetch   int               `json:"prefetch"`
	InFlight   int64             `json:"in_flight"`
	Delivered  int64             `json:"delivered"`
	Acked      int64             `json:"acked"`
	LastAck    int64             `json:"last_ack"`
	Since      int64             `json:"since"`
}

// Subscription is a durable or shared subscription to topics.
type Subscription struct {
	ID        string            `json:"id"`
	Name      string            `json:"name"`
	ClientID  string            `json:"client_id"`
	Topics    []message.Address `json:"topics"`
	Selector  string            `json:"selector"`
	Durable   bool              `json:"durable"`
	Shared    bool              `json:"shared"`
	Consumers int64             `json:"consumers"`
	Messages  int64             `json:"messages"`
	Bytes     int64             `json:"bytes"`
	InFlight  int64             `json:"in_flight"`
	Oldest    int64             `json:"oldest"`

	Dispatched int64 `json:"dispatched"`
	Dequeued   int64 `json:"dequeued"`
}

// Connection is a client.
type Connection struct {
	ID        string `json:"id"`
	ClientID  string `json:"client_id"`
	User      string `json:"user"`
	Peer      string `json:"peer"`
	Protocol  string `json:"protocol"`
	Edge      string `json:"edge"`
	Consumers int64  `json:"consumers"`
	Producers int64  `json:"producers"`
	Since     int64  `json:"since"`
}

// Browsing asks for a page of a queue's messages.
type Browsing struct {
	Selector, After  string
	Limit, BodyBytes int
}

// Message is a message as browsing shows it, or one to send.
type Message = record.Browsed

// Sent confirms a Message.
type Sent struct {
	ID string `json:"id"`
}

// Action is what a Clearing does with the messages that it selects.
type Action string

// Each action has the name that stands for it in a path.
const (
	Purging   Action = "purge"
	Moving    Action = "move"
	Replaying Action = "replay"
)

// Selection picks messages.
type Selection struct {
	Selector string `json:"selector,omitempty"`
	Limit    int64  `json:"limit,omitempty"`
	To       string `json:"to,omitempty"`
}

// Clearing takes messages out of a queue.
type Clearing struct {
	Action Action
	Queue  message.Address
	// Place, unless empty, names the only message to take.
	Place    string
	Selector string
	Limit    int64
	Target   message.Address // A move sends the messages here.
	// By must have the right to send wherever a message is replayed to.
	By *access.User
}

// Closing says why a connection is closed.
type Closing struct {
	Reason string `json:"reason,omitempty"`
}

// Outcome is what a change has done, so far or in all.
type Outcome struct {
	Count    int64  `json:"count"`
	Skipped  int64  `json:"skipped"`
	OfTopics int64  `json:"of_topics,omitempty"` // These were skipped as a topic's dead letters that no durable subscription takes back.
	Examined int64  `json:"examined"`
	Total    int64  `json:"total"`
	Done     bool   `json:"done"`
	Jobs     int64  `json:"jobs,omitempty"` // These were cancelled along with their destination.
	Error    string `json:"error,omitempty"`
}
