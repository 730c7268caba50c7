package link

import (
	"encoding/json"

	"github.com/sluicemq/sluice/engine/message"
)

// Payload is what the less frequent commands and events carry in Data. The leader also stores
// connections, producers and subscriptions in this form, so the JSON names are part of the disk format.
type Payload interface {
	Broker | Connection | Producer | Subscription | Subscribed | Notice | Progress | Locations | Branch | XIDs
}

// Encode returns a payload as Data.
func Encode[P Payload](payload P) []byte {
	data, _ := json.Marshal(payload) // It cannot fail, for payloads are plain strings and numbers.
	return data
}

// Decode reads what Encode wrote.
func Decode[P Payload](data []byte) (payload P, err error) {
	err = json.Unmarshal(data, &payload)
	return payload, err
}

// Broker describes the cluster.
type Broker struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Sharded says that there are shards other than home.
	Sharded bool `json:"sharded,omitempty"`
	// TraceSecret keys the digests in traces. Edges are not told it.
	TraceSecret string `json:"traceSecret,omitempty"`
	// Users are encoded by package access. Only home sends them, and they are not stored with the rest.
	Users string `json:"users,omitempty"`
}

// Connection describes a client's connection.
type Connection struct {
	ClientID string `json:"clientId,omitempty"`
	// Sole asks that no other connection have the ClientID while this one does, and is refused if one has.
	Sole bool   `json:"sole,omitempty"`
	User string `json:"user,omitempty"`
	// Groups give the rights of a User whom a directory or a token has vouched for.
	Groups []string `json:"groups,omitempty"`
	// Session is an id that the client keeps when it reconnects, such as OpenWire's connection id. Advisories
	// and operators are shown that in place of the broker's own.
	Session  string `json:"session,omitempty"`
	Verified bool   `json:"verified,omitempty"` // The edge has checked that the client is the User.
	Peer     string `json:"peer"`               // the socket's far end, as "tcp://ip:port"
	Listener string `json:"listener"`           // its near end, as "stomp://ip:port"
	Protocol string `json:"protocol"`           // "stomp/1.2", "amqp/1.0", with "+ws" over WebSocket
}

// OwnID is what a client calls one of its producers or consumers, if its protocol has ActiveMQ's form of id.
type OwnID struct {
	Session int64 `json:"session"`
	Value   int64 `json:"value"`
}

// Producer describes a sender.
type Producer struct {
	Connection message.ConnectionID `json:"connection"`
	Own        OwnID                `json:"own,omitzero"`
	Targets    []message.Address    `json:"targets"`
	// A Routed producer sends to none of its targets until a Locate, and then to those that are Carried.
	Routed  bool              `json:"routed,omitempty"`
	Carried []message.Address `json:"carried,omitempty"`
}

// Subscription describes a consumer.
type Subscription struct {
	Connection  message.ConnectionID `json:"connection"`
	Own         OwnID                `json:"own,omitzero"`
	Sources     []message.Address    `json:"sources"`
	Selector    string               `json:"selector,omitempty"`
	NoLocal     bool                 `json:"noLocal,omitempty"`
	Exclusive   bool                 `json:"exclusive,omitempty"`
	Browser     bool                 `json:"browser,omitempty"`
	Retroactive bool                 `json:"retroactive,omitempty"`
	Priority    int                  `json:"priority,omitempty"` // of a queue's consumers with credit, the highest is served
	// Converts has the selector read any string as a number or a boolean where it needs one, as it does a STOMP header.
	Converts bool `json:"converts,omitempty"`
	// Exports says that a browser takes its messages in the stored form.
	Exports bool `json:"exports,omitempty"`
	// AutoDelete has the queue removed when its last consumer leaves.
	AutoDelete bool `json:"autoDelete,omitempty"`
	Prefetch   int  `json:"prefetch,omitempty"` // only shown in advisories and statistics
	// MarkReplayEnd asks for one more advisory after the replay of present state.
	MarkReplayEnd bool `json:"markReplayEnd,omitempty"`
	// Places has each delivery from a queue say which of the stored messages it is. Only the edge needs to know.
	Places bool `json:"-"`

	// Name identifies a durable or shared subscription, together with the client id unless it is Global.
	Name    string `json:"name,omitempty"`
	Durable bool   `json:"durable,omitempty"`
	Shared  bool   `json:"shared,omitempty"`
	Global  bool   `json:"global,omitempty"`
	// Fixed refuses a subscription of that name that has other terms, where JMS would start it afresh.
	Fixed bool `json:"fixed,omitempty"`
}

// Subscribed tells the edge its own part in a subscription. A Subscribe that leaves it none has no Answer.
type Subscribed struct {
	Fed  []message.Address `json:"fed"`  // the sources to match against the feed
	From uint64            `json:"from"` // feed messages with a lower key are older than the subscription
	// A subscriber with more than MaxPending bytes waiting is slow. It is closed, or loses its oldest.
	MaxPending int64      `json:"maxPending"`
	DropOldest bool       `json:"dropOldest,omitempty"`
	Redelivery Redelivery `json:"redelivery"`
}

// Notice is something that happened to a consumer on the feed, where only the edge can see it.
type Notice struct {
	Kind    NoticeKind `json:"kind"`
	Count   int64      `json:"count,omitempty"`   // how many messages it stands for
	Message []byte     `json:"message,omitempty"` // the last of them, encoded without its body
}

// NoticeKind says what happened.
type NoticeKind uint8

// What can happen to a consumer on the feed.
const (
	TooSlow NoticeKind = iota + 1
	Dropped
	Outdated // The message expired while it waited.
)

// Progress is how far a consumer has come. An edge counts only the deliveries of the feed. Times are Unix milliseconds.
type Progress struct {
	Pending   int64 `json:"pending"`
	Delivered int64 `json:"delivered"`
	Acked     int64 `json:"acked"`
	LastAck   int64 `json:"lastAck"`
	// SilentSince is when the client last sent anything, and StalledSince when the write began that its socket
	// has yet to take. Each is 0 until it has lasted a second or so.
	SilentSince  int64 `json:"silentSince,omitempty"`
	StalledSince int64 `json:"stalledSince,omitempty"`
}
