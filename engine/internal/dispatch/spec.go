package dispatch

import (
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

// role is what a queue is for.
type role uint8

const (
	// asDestination is a queue that clients name, or a topic, which holds only what it retains.
	asDestination role = iota + 1
	// asSubscription holds topic messages for a durable, shared, retroactive or advisory subscription.
	asSubscription
	// asFeed holds topic messages for all the other subscriptions of one edge.
	asFeed
	// asSchedule holds delayed messages until they are due.
	asSchedule
	// asFollowUps holds messages that have left a destination and must be read once more.
	asFollowUps
	// asUpload holds the chunks of a message that is still arriving.
	asUpload
	// asTransaction holds what a transaction has sent.
	asTransaction
	// asCourier holds what is to go to another shard.
	asCourier
	// asCohort holds topic messages for many durable subscriptions that are offline.
	asCohort
	// asUndo holds what a restore needs to know of the latest work that spans shards.
	asUndo
)

// spec is the logged description of a queue.
type spec struct {
	role    role
	address message.Address
	creator message.ConnectionID
	created int64

	edge, number uint64 // the edge and its id for a feed, an upload or a transaction

	clientID     string // of a subscription
	subscription []byte

	status status // of a transaction or an upload
	// unattended says that a transaction was decided without a command of its edge, so none will finish it.
	unattended bool
	// repeated says that a committed transaction only repeats the messages of an earlier one, so they are dropped.
	repeated bool
	shared   spread // of a transaction

	phase      phase
	host, next link.ShardID // a destination's shard and the one that it is moving to; host is also where a courier goes
	underWay   bool         // A queue has left home, or a topic can no longer stay, and it has yet to arrive.
	scattered  bool         // A restore has left messages of a durable subscription on shards that have none of its topics.
	paused     bool
	transient  bool // A queue goes with its last consumer, whatever it holds.
}

func (s *spec) encode() []byte {
	w := packed.Writer(nil).Byte(byte(s.role)).String(string(s.address)).Uint(uint64(s.creator)).Int(s.created).
		Uint(s.edge).Uint(s.number).String(s.clientID).Bytes(s.subscription).Byte(s.status.encode()).
		Byte(byte(s.phase)).Uint(uint64(s.host)).Uint(uint64(s.next)).Uint(number(s.underWay || s.unattended || s.scattered)).Uint(number(s.paused)).
		Uint(number(s.transient)).Uint(number(s.repeated))
	if s.shared.exists() {
		w = s.shared.encode(w)
	}
	return w
}

func decodeSpec(data []byte) spec {
	in := packed.NewReader(data)
	s := spec{role: role(in.Byte()), address: message.Address(in.String()), creator: message.ConnectionID(in.Uint()),
		created: in.Int(), edge: in.Uint(), number: in.Uint(), clientID: in.String(), subscription: in.Bytes(),
		status: decodeStatus(in.Byte()), phase: phase(in.Byte()), host: link.ShardID(in.Uint()), next: link.ShardID(in.Uint())}
	switch flag := in.Uint() != 0; s.role { // The three share one stored number.
	case asTransaction:
		s.unattended = flag
	case asSubscription:
		s.scattered = flag
	default:
		s.underWay = flag
	}
	s.paused = in.Uint() != 0
	if in.More() { // Data format 1 ends before this.
		s.transient = in.Uint() != 0
	}
	if in.More() {
		s.repeated = in.Uint() != 0
	}
	if in.More() {
		s.shared = decodeSpread(&in)
	}
	return s
}
