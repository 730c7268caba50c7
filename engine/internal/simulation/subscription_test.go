package simulation

import (
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/route"
)

// subscription is whatever gets its own copy of a topic's messages. Each copy has a record.
type subscription struct {
	name   message.Address // For a consumer queue, that is its source.
	source message.Address
	plain  *client // the subscriber, unless it is durable or a consumer queue
	begun  bool    // A Subscribe is done, so it is owed what is sent from now on.
	owed   []*record
}

// sighting is the shard that published a topic's messages when there were so many records.
type sighting struct {
	shard   link.ShardID
	records int
}

func lastingSubscriptions() (all []*subscription) {
	for _, source := range slices.Concat(durables, consumerQueues) {
		s := &subscription{name: source, source: source}
		if s.isDurable() {
			s.name = "durable " + source
		}
		all = append(all, s)
	}
	return all
}

func (s *subscription) isDurable() bool { return s != nil && s.plain == nil && s.source.IsTopic() }

func (s *subscription) covers(topic message.Address) bool {
	if pattern, virtual := s.source.VirtualSource(); virtual {
		return pattern.Matches(topic)
	}
	return s.source.Matches(topic)
}

// lapsed reports whether a plain subscriber has gone, and with it what it had yet to get.
func (s *subscription) lapsed() bool {
	return s != nil && s.plain != nil && (s.plain.dead || s.plain.stopped)
}

// published notes who is owed a message that is being sent to a topic.
func (h *history) published(original *record, body string, topic message.Address) {
	original.outcome = link.Ack // The topic itself keeps nothing.
	for _, s := range h.subscriptions {
		if s.begun && !s.lapsed() && s.covers(topic) {
			s.owed = append(s.owed, h.copyFor(s, original, body))
		}
	}
}

func (h *history) copyFor(s *subscription, original *record, body string) *record {
	r := h.add(&record{text: fmt.Sprintf("%s to %s", body, s.name), tx: original.tx, producer: original.producer, subscription: s})
	r.number = original.number
	r.tx.outputs = append(r.tx.outputs, r)
	return r
}

// copyDelivered returns the record of a delivery from a topic. A subscription may also get what was on its way as it began.
func (h *history) copyDelivered(from holder, queue message.Address, m *message.Message) *record {
	s := from.client.subscription
	if i := slices.IndexFunc(h.subscriptions, func(s *subscription) bool { return s.name == queue }); i >= 0 {
		s = h.subscriptions[i]
	}
	original := h.messages[fmt.Sprintf("%s to %s", m.Body, m.To)]
	if original == nil || s == nil || !s.covers(m.To) {
		return nil
	}
	r := h.messages[fmt.Sprintf("%s to %s", m.Body, s.name)]
	if r == nil {
		r = h.copyFor(s, original, string(m.Body))
	}
	if s.source.IsTopic() && r.deliveries == 0 { // A consumer queue has its own shard, and shares its messages out.
		h.sight(m.To, from.shard, r)
		// The topic's last shard may have expired an edge that has yet to hear, and whose subscribers then see a gap.
		excused := s.plain != nil && slices.ContainsFunc(s.plain.routes.Uplinks(), func(u *route.Uplink) bool { return u.Outage() != nil })
		for _, earlier := range s.owed {
			if !excused && earlier.deliveries == 0 && earlier.producer == r.producer && earlier.number < r.number {
				earlier.skipped = true
			}
		}
	}
	return r
}

// sight counts a move as ended once a message that was sent after the topic was seen on one shard has come from another.
func (h *history) sight(topic message.Address, shard link.ShardID, r *record) {
	last, seen := h.sightings[topic]
	if seen && (shard == last.shard || r.number < last.records) {
		return
	}
	if seen {
		h.moves[min(last.shard, 1)]++
	}
	h.sightings[topic] = sighting{shard, len(h.records)}
}
