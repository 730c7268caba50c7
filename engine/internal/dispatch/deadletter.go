package dispatch

import (
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/access"
)

// replayTarget is where a dead letter is replayed to, if anywhere. That is a topic only for the sake of one durable
// subscription: its other subscribers have had the message, and with no subscriber it would be lost.
func (s *scanner) replayTarget(m *message.Message, c Clearing) message.Address {
	origin := m.Origin()
	switch {
	case origin.IsTopic() && !s.o.mayHaveSubscription(m.Death):
		s.OfTopics++
	case origin.IsTemporary(), origin == c.Queue, !c.By.May(access.Send, origin):
	default:
		return origin
	}
	return ""
}

// mayHaveSubscription reports whether a topic's dead letter has a subscription to return to. Only home knows for sure.
func (o *Operator) mayHaveSubscription(d *message.Death) bool {
	return d != nil && d.Subscription != nil && (!o.atHome() || o.subscriptions.durable(d.Origin, d.Subscription) != nil)
}

// returnToSubscription gives a dead letter back to the durable subscription that it left.
func (o *Operator) returnToSubscription(m *message.Message) *link.Error {
	if o.disk.isFull() {
		return o.disk.refusal()
	}
	topic, _ := o.directory.provide(m.To, nil) // Only a temporary one can be missing, and that has no durable subscription.
	if q := o.subscriptions.durable(m.To, m.Death.Subscription); q != nil && !topic.passesOn() && q.lacksRoom(1, int64(len(m.Head))+m.BodyLen()) {
		return q.whyFull(link.OverLimit)
	}
	o.couriers.giveBack(topic, m)
	return nil
}

// giveBack takes a dead letter one step towards the part of its subscription that is on its topic's shard.
func (crs *couriers) giveBack(topic *queue, m *message.Message) {
	if !topic.passesOn() {
		crs.followUps.revive(m)
		return
	}
	parcel := crs.cache.rewrap(m)
	crs.forward(topic.host, m.To, opReturn, &parcel)
}

// revive ends a replay to a subscription. If that has been deleted meanwhile, the message is a dead letter again.
func (fu *followUps) revive(m *message.Message) {
	q := fu.subscriptions.durable(m.To, m.Death.Subscription)
	if q == nil {
		fu.deadLetter(m.To, m, "replayed after its durable subscription had been deleted")
		return
	}
	m.Death = nil
	topic, _ := fu.directory.provide(m.To, nil) // Only a temporary one can be missing, and that has no durable subscription.
	fu.producers.storeForRecipient(placement{to: q, from: topic}, m, &sending{})
}
