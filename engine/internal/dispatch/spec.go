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
	// asChores holds messages that have left a destination and must be read once more.
	asChores
	// asUpload holds the chunks of a message that is still arriving.
	asUpload
	// asTransaction holds what a transaction has sent.
	asTransaction
	// asCourier holds what is to go to another shard.
	asCourier
	// asCohort holds topic messages for many durable subscriptions that are offline.
	asCohort
)

// spec is the logged description of a queue.
type spec struct {
	role    role
	address message.Address
	creator message.ConnectionID
	created int64

	edge, number uint64 // whose feed, upload or transaction it is

	clientID     string // of a subscription
	subscription []byte

	verdict verdict // of a transaction

	phase      phase
	host, next link.ShardID // of a destination; host is also where a courier goes
	ending     bool         // a queue has left home and is yet to arrive, or a transaction ends without its edge
	paused     bool
	transient  bool // a queue goes with its last consumer, whatever it holds
}

func (s *spec) encode() []byte {
	return packed.Writer(nil).Byte(byte(s.role)).String(string(s.address)).Uint(uint64(s.creator)).Int(s.created).
		Uint(s.edge).Uint(s.number).String(s.clientID).Bytes(s.subscription).Byte(byte(s.verdict)).
		Byte(byte(s.phase)).Uint(uint64(s.host)).Uint(uint64(s.next)).Uint(number(s.ending)).Uint(number(s.paused)).
		Uint(number(s.transient))
}

func decodeSpec(data []byte) spec {
	in := packed.NewReader(data)
	return spec{role: role(in.Byte()), address: message.Address(in.String()), creator: message.ConnectionID(in.Uint()),
		created: in.Int(), edge: in.Uint(), number: in.Uint(), clientID: in.String(), subscription: in.Bytes(),
		verdict: verdict(in.Byte()), phase: phase(in.Byte()), host: link.ShardID(in.Uint()), next: link.ShardID(in.Uint()), ending: in.Uint() != 0,
		paused: in.Uint() != 0, transient: in.More() && in.Uint() != 0}
}
