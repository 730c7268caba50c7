package trace

import (
	"errors"

	"github.com/sluicemq/sluice/engine/packed"
)

// ErrMalformed reports bytes that a Writer did not write.
var ErrMalformed = errors.New("malformed batch of steps")

// Entry is a step as it is read. Its texts point into the batch.
type Entry struct {
	Step
	Sequence uint64 // It rises with each step of a leader.

	// Only some steps describe their message.
	ID      string
	Digests []uint64
	Headers map[string]string
}

// Batch is what a batch has besides its steps.
type Batch struct {
	Key    Key
	Places []Place // by Step.Place
	Actors []Actor // by Step.Actor
	Gaps   []Gap
	// First and Last are the times of its earliest and its latest step, or zero.
	First, Last int64
}

// Read replaces b by a batch, or by several that follow each other, and calls visit for each step. The entry is valid
// only during the call, at which b has its place and its actor.
func (b *Batch) Read(data []byte, visit func(*Entry)) error {
	*b = Batch{Places: append(b.Places[:0], Place{}), Actors: append(b.Actors[:0], Actor{})}
	var e Entry
	for in := packed.NewReader(data); in.More(); {
		kind := in.Byte()
		if kind <= recordHead && e.Event != 0 {
			visit(&e)
		}
		if known := b.readRecord(kind, &in, &e); !known || in.Failed() {
			return ErrMalformed
		}
	}
	if e.Event != 0 {
		visit(&e)
	}
	return nil
}

func (b *Batch) readRecord(kind byte, in *packed.Reader, e *Entry) (known bool) {
	switch kind {
	case recordHead:
		b.Key = Key{in.Fixed(), in.Fixed()}
		b.Places, b.Actors = b.Places[:1], b.Actors[:1]
		*e = Entry{Sequence: in.Uint(), Digests: e.Digests}
	case recordPlace:
		b.Places = append(b.Places, Place{in.String(), in.String()})
	case recordActor:
		b.Actors = append(b.Actors, Actor{in.String(), in.String(), in.String(), in.String()})
	case recordGap:
		b.Gaps = append(b.Gaps, Gap{in.Int(), in.Int(), in.String(), in.String()})
	case recordID:
		e.ID = in.String()
	case recordDigest:
		e.Digests = append(e.Digests, in.Fixed())
	case recordHeader:
		if e.Headers == nil {
			e.Headers = map[string]string{}
		}
		name := in.String()
		e.Headers[name] = in.String()
	default:
		return b.readStep(Event(kind), in, e)
	}
	return true
}

func (b *Batch) readStep(event Event, in *packed.Reader, e *Entry) (known bool) {
	s := Step{Event: event, Time: e.Time + in.Int(), Message: e.Message + Number(in.Int()),
		Place: int(in.Uint()), Actor: int(in.Uint()), Other: in.String(), Reason: in.String()}
	*e = Entry{Step: s, Sequence: e.Sequence + 1, Digests: e.Digests[:0]}
	if b.First == 0 || s.Time < b.First {
		b.First = s.Time
	}
	b.Last = max(b.Last, s.Time)
	return event != 0 && int(event) < len(eventNames) && uint(s.Place) < uint(len(b.Places)) && uint(s.Actor) < uint(len(b.Actors))
}
