package dispatch

import (
	"cmp"
	"encoding/binary"
	"iter"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

// A key of the catalogue is one of these and up to three numbers. A new leader reads the keys in order,
// so each kind sorts after the kinds that it refers to. Queues are read between edges and connections.
const (
	keyBroker     = 'A'
	keyPolicies   = 'B'
	keyRoster     = 'C'
	keySettings   = 'D' // from home
	keyEdge       = 'E' // edge
	keyProgress   = 'F' // edge
	keyAnswer     = 'G' // edge, command
	keyUsers      = 'U'
	keyRecord     = 'R' // and a name
	keyConnection = 'c' // edge, connection
	keyProducer   = 'p' // edge, producer
	keyConsumer   = 's' // edge, consumer
	keyTarget     = 't' // the transaction's queue, place in its list
	keyRun        = 'u' // likewise
)

func catalogKey(kind byte, numbers ...uint64) string {
	key := append(make([]byte, 0, 17), kind)
	for _, n := range numbers {
		key = binary.BigEndian.AppendUint64(key, n)
	}
	return string(key)
}

func keyNumber(key string, i int) uint64 { return binary.BigEndian.Uint64([]byte(key[1+8*i:][:8])) }

func edgeKey(edge uint64) string        { return catalogKey(keyEdge, edge) }
func progressKey(edge uint64) string    { return catalogKey(keyProgress, edge) }
func answerKey(edge, seq uint64) string { return catalogKey(keyAnswer, edge, seq) }

// registration is what connections, producers and consumers have in common in the catalogue.
type registration struct {
	order   uint64 // rises with each one made
	since   int64
	payload []byte // as the edge sent it
}

func (l *Leader) register(payload []byte) registration {
	l.lastOrder++
	return registration{order: l.lastOrder, since: l.now, payload: payload}
}

// encode adds one number that is particular to the kind.
func (r registration) encode(extra uint64) []byte {
	return packed.Writer(nil).Uint(r.order).Int(r.since).Uint(extra).Bytes(r.payload)
}

func decodeRegistration[P link.Payload](l *Leader, value []byte) (r registration, extra uint64, payload P, err error) {
	in := packed.NewReader(value)
	r.order, r.since, extra, r.payload = in.Uint(), in.Int(), in.Uint(), in.Bytes()
	l.lastOrder = max(l.lastOrder, r.order)
	payload, err = link.Decode[P](r.payload)
	return r, extra, payload, err
}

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
}

func (s *spec) encode() []byte {
	return packed.Writer(nil).Byte(byte(s.role)).String(string(s.address)).Uint(uint64(s.creator)).Int(s.created).
		Uint(s.edge).Uint(s.number).String(s.clientID).Bytes(s.subscription).Byte(byte(s.verdict)).
		Byte(byte(s.phase)).Uint(uint64(s.host)).Uint(uint64(s.next)).Uint(number(s.ending)).Uint(number(s.paused))
}

func decodeSpec(data []byte) spec {
	in := packed.NewReader(data)
	return spec{role: role(in.Byte()), address: message.Address(in.String()), creator: message.ConnectionID(in.Uint()),
		created: in.Int(), edge: in.Uint(), number: in.Uint(), clientID: in.String(), subscription: in.Bytes(),
		verdict: verdict(in.Byte()), phase: phase(in.Byte()), host: link.ShardID(in.Uint()), next: link.ShardID(in.Uint()), ending: in.Uint() != 0,
		paused: in.Uint() != 0}
}

// Maps are walked in a fixed order wherever that order reaches the log or a client.
func sortedValues[K cmp.Ordered, V any](m map[K]V) []V {
	values := make([]V, 0, len(m))
	for _, k := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[k])
	}
	return values
}

func sortedBy[V any](values iter.Seq[V], order func(V) uint64) []V {
	return slices.SortedFunc(values, func(a, b V) int { return cmp.Compare(order(a), order(b)) })
}

func inOrder(set map[*queue]struct{}) []*queue {
	if len(set) == 0 {
		return nil
	}
	return oldestFirst(slices.Collect(maps.Keys(set)))
}

func without[T comparable](list []T, item T) []T {
	if i := slices.Index(list, item); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}
