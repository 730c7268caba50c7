package trace

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

// A batch is a run of records. A step starts with its Event, and any other record with one of these.
const (
	recordHead   = 0x80 + iota // key, and the number of steps in the leader's earlier batches
	recordPlace                // destination, subscription
	recordActor                // connection, client id, user, peer
	recordGap                  // began, ended, destination, reason
	recordID                   // the message id; this and the next two describe the message of the last step
	recordDigest               // a digest
	recordHeader               // name and value, in clear
)

// maxReason bounds what a client's reason for a rejection adds to a step.
const maxReason = 512

// Writer makes a batch. Once its buffer has grown, it allocates nothing. The zero Writer is empty.
type Writer struct {
	data           packed.Writer
	time           int64 // of the last step
	message        Number
	places, actors int
	key            Key
	value          []byte
}

// Bytes returns the batch, which is valid until Reset.
func (w *Writer) Bytes() []byte { return w.data }

// Reset empties the batch.
func (w *Writer) Reset() { *w = Writer{data: w.data[:0], value: w.value} }

// Head begins a leader's batch, with the key of its digests and the number of steps that came before it.
func (w *Writer) Head(key Key, steps uint64) {
	w.key = key
	w.data = w.data.Byte(recordHead).Fixed(key[0]).Fixed(key[1]).Uint(steps)
}

// Place returns the number by which the batch's steps refer to a place.
func (w *Writer) Place(p Place) int {
	w.data = w.data.Byte(recordPlace).String(p.Destination).String(p.Subscription)
	w.places++
	return w.places
}

// Actor returns the number by which the batch's steps refer to an actor.
func (w *Writer) Actor(a Actor) int {
	w.data = w.data.Byte(recordActor).String(a.ConnectionID).String(a.ClientID).String(a.User).String(a.Peer)
	w.actors++
	return w.actors
}

// Step adds a step.
func (w *Writer) Step(s *Step) {
	w.data = w.data.Byte(byte(s.Event)).Int(s.Time - w.time).Int(int64(s.Message - w.message)).
		Uint(uint64(s.Place)).Uint(uint64(s.Actor)).String(s.Other).String(s.Reason[:min(len(s.Reason), maxReason)])
	w.time = s.Time
	w.message = s.Message
}

// Gap adds a gap.
func (w *Writer) Gap(g Gap) {
	w.data = w.data.Byte(recordGap).Int(g.Began).Int(g.Ended).String(g.Destination).String(g.Reason)
}

// Describe adds what the message of the last step can be found by. The headers that inClear names keep their values.
func (w *Writer) Describe(m *message.Message, inClear []string) {
	chosen := m.ChosenID()
	w.describeID(m.ID, chosen)
	w.header(IDName, chosen, inClear)
	w.header(CorrelationIDName, m.Field(message.CorrelationIDField), inClear)
	w.header(TypeName, m.Field(message.TypeField), inClear)
	w.header(GroupName, message.StringScalar(m.Group), inClear)
	headers := 0
	for name, value := range m.Properties {
		headers++
		if headers > MaxHeaders {
			break
		}
		w.header(name, value, inClear)
	}
}

// describeID shows a producer's own id only if a JMS library has made it up. Any other may be a customer's name.
func (w *Writer) describeID(id message.ID, chosen message.Scalar) {
	if chosen.IsText() && strings.HasPrefix(chosen.String(), "ID:") && len(chosen.String()) <= MaxValue {
		w.value = chosen.Append(w.value[:0])
	} else {
		w.value = id.Append(w.value[:0])
	}
	w.data = w.data.Byte(recordID).Bytes(w.value)
}

func (w *Writer) header(name string, value message.Scalar, inClear []string) {
	if value.IsNull() || len(name) > MaxValue || value.IsText() && len(value.String()) > MaxValue {
		return
	}
	w.value = value.Append(w.value[:0])
	if len(w.value) == 0 {
		return
	}
	w.data = w.data.Byte(recordDigest).Fixed(w.key.Digest(name, w.value))
	if slices.Contains(inClear, name) {
		w.data = w.data.Byte(recordHeader).String(name).Bytes(w.value)
	}
}
