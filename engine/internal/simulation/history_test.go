package simulation

import (
	"fmt"
	"hash"
	"strconv"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// history is what the clients have seen, and the promises that it has to keep.
type history struct {
	records  []*record
	messages map[string]*record
	order    map[string]int // the last first delivery, by consumer, producer and queue
	trace    hash.Hash64
}

// record follows one message. Its dead letter has a record of its own.
type record struct {
	text       string
	tx         *transaction
	dead       bool
	confirmed  bool
	deliveries int
	holder     *uplink
	outcome    link.Outcome // the last that a client gave it
	nacked     bool
	gone       bool // a client was told that it has left its queue
}

type transaction struct {
	input     *record
	outputs   []*record
	mayCommit bool
	inputSeen int // deliveries of the input when it was acknowledged
}

// commit is called as soon as anybody learns that the transaction was committed.
func (t *transaction) commit() {
	for _, r := range t.outputs {
		r.confirmed = true
	}
	if t.input != nil {
		t.input.gone = true
		if t.input.deliveries != t.inputSeen {
			fail("message %s came back, though the transaction that acknowledged it was committed", t.input.text)
		}
	}
}

func (h *history) add(r *record) *record {
	h.records, h.messages[r.text] = append(h.records, r), r
	return r
}

func (h *history) sent(t *transaction) *record {
	r := h.add(&record{text: strconv.Itoa(len(h.records)), tx: t})
	if t != nil {
		t.outputs = append(t.outputs, r)
		if t.input != nil && len(t.outputs) == 1 {
			t.inputSeen = t.input.deliveries
		}
	}
	return r
}

func (h *history) delivered(from *uplink, event *link.Event) *record {
	to := from.edge
	var m message.Message
	check(m.Decode(event.Data))
	r := h.messages[string(m.Body)]
	if r != nil && m.Death != nil {
		if !r.nacked && r.outcome != link.Nack {
			fail("message %s was dead-lettered unasked", r.text)
		}
		r.gone = true
		if text := r.text + " (dead)"; h.messages[text] == nil {
			h.add(&record{text: text, dead: true})
		}
		r = h.messages[r.text+" (dead)"]
	}
	lane := fmt.Sprint(to.id, m.ID.Origin, m.To)
	switch first := !event.Redelivered && m.Death == nil; {
	case r == nil:
		fail("message %q was never sent", m.Body)
	case r.tx != nil && !r.tx.mayCommit:
		fail("message %s is from a transaction that was not committed", r.text)
	case r.gone:
		fail("message %s came again after it had left its queue", r.text)
	case r.deliveries > 0 && !event.Redelivered:
		fail("message %s came again without the mark", r.text)
	case r.holder == from: // on another shard it may, if the first has expired the edge and passed the queue on
		fail("message %s came to a consumer that holds it", r.text)
	case first && int(m.ID.Number) < h.order[lane]:
		fail("message %s was overtaken by a later one of its producer", r.text)
	case first:
		h.order[lane] = int(m.ID.Number)
	}
	if r.tx != nil {
		r.tx.commit()
	}
	r.deliveries, r.holder, r.nacked, r.outcome = r.deliveries+1, from, r.nacked || r.outcome == link.Nack, 0
	_, _ = fmt.Fprintln(h.trace, to.world.now, to.id, r.text)
	return r
}

// outstanding is a message that has been confirmed or seen, and not consumed.
func (h *history) outstanding() *record {
	for _, r := range h.records {
		buried := (r.nacked || r.outcome == link.Nack) && h.messages[r.text+" (dead)"] != nil
		if (r.confirmed || r.deliveries > 0) && r.outcome != link.Ack && !buried {
			return r
		}
	}
	return nil
}
