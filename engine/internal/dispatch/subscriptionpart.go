package dispatch

import (
	"bytes"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/packed"
)

// This file has what a shard other than home does with named subscriptions. Home has checked who may use them.

func (n subscriptionName) append(w packed.Writer) packed.Writer {
	return w.String(n.clientID).String(n.name)
}

func readDurableName(in *packed.Reader) subscriptionName {
	return subscriptionName{clientID: in.String(), name: in.String(), durable: true}
}

// provideShared finds or makes the part of a shared subscription that is not durable. One with other terms has only
// consumers that are about to close, and loses the name.
func (subs *subscriptions) provideShared(name subscriptionName, s spec, f *filter) (q *queue, fresh bool) {
	if q := subs.named[name]; q != nil && q.filter.sameTerms(f) {
		return q, false
	}
	return subs.createPart(s), true
}

// createPart also makes a relay for the subscription's first topic, if that is elsewhere, since its figures have the backlog.
func (subs *subscriptions) createPart(s spec) *queue {
	if spreads(s.address) && !s.address.IsPattern() {
		_, _ = subs.directory.provide(s.address, nil)
	}
	return subs.store.create(s)
}

// borrow makes the part of a durable subscription that home has described, unless it is there.
func (subs *subscriptions) borrow(described []byte) *link.Error {
	lent := &queue{spec: decodeSpec(described)}
	subs.fail(lent.compileFilter())
	old := subs.named[lent.subscriptionName()]
	switch {
	case old != nil && bytes.Equal(old.subscription, lent.subscription):
		return nil
	case lent.filter.Retroactive && !subs.warmRetained(lent.filter):
		return later
	case old != nil: // A restore has left it.
		subs.dropPart(old)
	}
	q := subs.createPart(lent.spec)
	if q.filter.Retroactive {
		subs.replayRetained(q)
	}
	for _, c := range subs.claimants[q.subscriptionName()] {
		c.subscription = q
		subs.consumers.attach(c, q)
	}
	return nil
}

// forgetPart drops the part of a subscription that home has deleted, and returns how many messages went with it.
func (subs *subscriptions) forgetPart(name subscriptionName) (lost int64) {
	if q := subs.named[name]; q != nil {
		lost, _, _ = q.depth()
		subs.dropPart(q)
	}
	return lost
}

func (subs *subscriptions) dropPart(q *queue) {
	for _, r := range slices.Clone(q.receivers) {
		subs.consumers.letGo(r)
	}
	subs.drop(q)
}

// claim lists a durable consumer, and returns its part. That is nil if home has deleted it, or its courier is stuck.
func (subs *subscriptions) claim(c *consumer) *queue {
	name, _ := nameOf(c.connection, &c.Subscription)
	c.claimed = &name
	put(&subs.claimants, name, append(subs.claimants[name], c))
	return subs.named[name]
}

func (subs *subscriptions) unclaim(c *consumer) {
	if c.claimed != nil {
		unlist(subs.claimants, *c.claimed, c)
	}
}
