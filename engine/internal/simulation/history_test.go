package simulation

import (
	"cmp"
	"fmt"
	"hash"
	"slices"
	"strconv"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// history is what the clients have seen, and the promises that it has to keep.
type history struct {
	records  []*record
	messages map[string]*record
	order    map[string]int // the last first delivery, by consumer, producer and destination
	named    []*client      // those that believe they have a client id
	requests []*request     // those whose clients are waiting
	early    int            // how often a command was answered early
	trace    hash.Hash64

	subscriptions []*subscription // with the lasting ones first
	sightings     map[message.Address]sighting
	moves         [2]int // of topics: off home, and between other shards
}

// record follows one message. Its dead letter has a record of its own.
type record struct {
	text       string
	number     int // its place among the records, or that of the message which it is a copy of
	tx         *transaction
	producer   sender
	dead       bool
	confirmed  bool
	deliveries int
	holder     holder
	outcome    link.Outcome // the last that a client gave it
	nacked     bool
	gone       bool // A client was told that it has left its queue.

	subscription *subscription // for which it is a copy of a topic's message
	skipped      bool          // That has had a later message of the producer, and not this one.
}

type sender struct {
	connection message.ConnectionID
	id         uint64
}

// holder is a client, and the shard from which it has a delivery.
type holder struct {
	client *client
	shard  link.ShardID
}

// transaction is work that must be done whole or not at all.
type transaction struct {
	id        uint64
	input     *record
	outputs   []*record
	mayCommit bool
	inputSeen int // deliveries of the input when it was acknowledged
}

// conclude takes the reply to the command that was to commit the transaction.
func (t *transaction) conclude(r *reply) {
	switch {
	case r.refusal == nil:
		t.commit()
	case slices.ContainsFunc(t.outputs, func(r *record) bool { return r.deliveries > 0 }):
		fail("message %s has been delivered, though its transaction was refused: %v", t.outputs[0].text, r.refusal)
	default:
		t.mayCommit = false
	}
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
	r.number = len(h.records)
	h.records, h.messages[r.text] = append(h.records, r), r
	return r
}

// sent returns the body of a new message, which has a record for each of its targets.
func (h *history) sent(t *transaction, producer sender, targets []message.Address) (body string) {
	body = strconv.Itoa(len(h.records))
	for _, queue := range targets {
		r := h.add(&record{text: fmt.Sprintf("%s to %s", body, queue), tx: t, producer: producer})
		t.outputs = append(t.outputs, r)
		if queue.IsTopic() {
			h.published(r, body, queue)
		}
	}
	return body
}

func decode(event *link.Event) *message.Message {
	m := &message.Message{}
	check(m.Decode(event.Data))
	return m
}

func (h *history) delivered(to *client, shard link.ShardID, event *link.Event) *record {
	from := holder{to, shard}
	m := decode(event)
	queue := cmp.Or(event.From, m.To)
	if m.Death != nil {
		queue = m.Death.Origin
	}
	r := h.messages[fmt.Sprintf("%s to %s", m.Body, queue)]
	if m.To.IsTopic() && m.Death == nil {
		r = h.copyDelivered(from, queue, m)
	}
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
	if r == nil {
		fail("message %q was never sent to %s", m.Body, queue)
	}
	lane := fmt.Sprint(to.connection, r.producer, queue)
	switch first := !event.Redelivered && m.Death == nil; {
	case r.tx != nil && !r.tx.mayCommit:
		fail("message %s is from a transaction that was not committed", r.text)
	case r.gone:
		fail("message %s came again after it had left its queue", r.text)
	case r.deliveries > 0 && !event.Redelivered:
		fail("message %s came again without the mark", r.text)
	case r.holder == from: // On another shard it may, if the first has expired the edge and passed the queue on.
		fail("message %s came to a consumer that holds it", r.text)
	case r.skipped, first && int(m.ID.Number) < h.order[lane]:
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

func (r *record) isOutstanding() bool {
	return (r.confirmed || r.deliveries > 0) && r.outcome != link.Ack
}

// outstanding is a message that has been confirmed or seen, and not consumed.
func (h *history) outstanding() *record {
	for _, r := range h.records {
		buried := (r.nacked || r.outcome == link.Nack) && h.messages[r.text+" (dead)"] != nil
		if r.isOutstanding() && !buried && (r.skipped || !r.subscription.lapsed()) {
			return r
		}
	}
	return nil
}
