package dispatch

import (
	"encoding/binary"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/packed"
)

// A key of the catalogue is one of these and up to three numbers. A new leader reads the keys in order,
// so each kind sorts after the kinds that it refers to. Queues are read between edges and connections.
const (
	keyBroker     = 'A'
	keyPolicies   = 'B'
	keyRoster     = 'C'
	keySettings   = 'D' // The value is what home last sent. The other comments here give the numbers in the key.
	keyEdge       = 'E' // edge
	keyProgress   = 'F' // edge
	keyAnswer     = 'G' // edge, command
	keyReason     = 'H' // number; the value says why a message that is yet to be dead-lettered was rejected
	keyAudit      = 'L' // revision, the record's id, its class
	keyUsers      = 'U'
	keyRecord     = 'R' // a name in place of numbers
	keyConnection = 'c' // edge, connection
	keyDuplicates = 'd' // block, queue
	keySpan       = 'k' // a cohort's queue, the span's first key
	keyParked     = 'm' // a subscription's queue
	keyProducer   = 'p' // edge, producer
	keyConsumer   = 's' // edge, consumer
	keyTarget     = 't' // the transaction's queue, the target's index
	keyRun        = 'u' // the transaction's queue, the run's number
	keySequence   = 'w' // a transaction's queue or zero, sender key, and then an address
	keyUndoMark   = 'y' // a queue of the undo log, shard
	keyBranch     = 'x' // an XID in place of numbers
)

func catalogKey(kind byte, numbers ...uint64) string {
	key := append(make([]byte, 0, 17), kind)
	for _, n := range numbers {
		key = binary.BigEndian.AppendUint64(key, n)
	}
	return string(key)
}

func keyNumber(key string, i int) uint64 { return binary.BigEndian.Uint64([]byte(key[1+8*i:][:8])) }

func recordKey(name string) string      { return catalogKey(keyRecord) + name }
func edgeKey(edge uint64) string        { return catalogKey(keyEdge, edge) }
func progressKey(edge uint64) string    { return catalogKey(keyProgress, edge) }
func answerKey(edge, seq uint64) string { return catalogKey(keyAnswer, edge, seq) }

// registration is what connections, producers and consumers have in common in the catalogue.
type registration struct {
	order   uint64 // It is higher for each new registration.
	since   int64
	payload []byte // the payload as the edge sent it
}

func (cns *connections) register(payload []byte) registration {
	cns.lastOrder++
	return registration{order: cns.lastOrder, since: cns.now, payload: payload}
}

// encode adds one number that is particular to the kind.
func (r registration) encode(extra uint64) []byte {
	return packed.Writer(nil).Uint(r.order).Int(r.since).Uint(extra).Bytes(r.payload)
}

// recoverRegistration reads what registration.encode wrote, and the payload in it.
func recoverRegistration[P link.Payload](cns *connections, value []byte) (r registration, extra uint64, payload P, err error) {
	r, extra = cns.reregister(value)
	payload, err = link.Decode[P](r.payload)
	return r, extra, payload, err
}

func (cns *connections) reregister(value []byte) (r registration, extra uint64) {
	in := packed.NewReader(value)
	r.order = in.Uint()
	r.since = in.Int()
	extra = in.Uint()
	r.payload = in.Bytes()
	cns.lastOrder = max(cns.lastOrder, r.order)
	return r, extra
}
