package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/audit"
)

// subscriptions has the queues in which topic messages wait for a durable, shared, retroactive or advisory subscriber.
type subscriptions struct {
	*term
	auditor     *auditor
	advisor     *advisor
	cache       *cache
	cohorts     *cohorts
	connections *connections
	consumers   *consumers
	directory   *directory
	edges       *edges
	loader      *loader
	reaper      *reaper
	settings    *settings
	site        site
	store       *store
	topics      *topics
	tracer      *tracer

	named     map[subscriptionName]*queue      // the durable and the shared ones
	claimants map[subscriptionName][]*consumer // the durable consumers, on a shard other than home
}

// all lists the durable and the shared subscriptions in no particular order.
func (subs *subscriptions) all() []*queue { return values(subs.named) }

func (subs *subscriptions) count() int { return len(subs.named) }

// passes reports whether a subscription's queue wants a message. For a durable one, no-local covers every
// connection that has its client id.
func (subs *subscriptions) passes(q *queue, m *message.Message) bool {
	if q.filter.NoLocal {
		origin := subs.connections.find(m.ID.Origin)
		if m.ID.Origin == q.creator || q.filter.Durable && origin != nil && q.clientID != "" && origin.ClientID == q.clientID {
			return false
		}
	}
	return q.filter.selector == nil || q.filter.selector.Matches(m)
}

// subscriptionName identifies a durable or shared subscription.
type subscriptionName struct {
	clientID, name string
	durable        bool
}

func nameOf(conn *connection, s *link.Subscription) (subscriptionName, *link.Error) {
	name := subscriptionName{clientID: conn.ClientID, name: s.Name, durable: s.Durable}
	switch {
	case s.Name == "":
		return name, link.Errorf(link.Invalid, "a durable or shared subscription needs a name")
	case s.Global:
		name.clientID = ""
	case conn.ClientID == "":
		return name, link.Errorf(link.Invalid, "subscription %q needs a client id on its connection", s.Name)
	}
	return name, nil
}

func (q *queue) subscriptionName() subscriptionName {
	return subscriptionName{clientID: q.clientID, name: q.filter.Name, durable: q.filter.Durable}
}

// provide finds or makes the queue in which a consumer's topic messages wait. It is nil for a
// consumer that the feed can serve.
func (subs *subscriptions) provide(conn *connection, f *filter) (q *queue, fresh bool, refusal *link.Error) {
	first := slices.IndexFunc(f.Sources, message.Address.IsTopic)
	if first < 0 || f.Durable && !subs.atHome() {
		return nil, false, nil
	}
	s := spec{role: asSubscription, address: f.Sources[first], creator: conn.id, subscription: link.Encode(f.Subscription)}
	if !f.Durable && !f.Shared {
		if !f.Retroactive && !slices.ContainsFunc(f.Sources, message.Address.IsAdvisory) {
			return nil, false, nil
		}
		return subs.store.create(s), true, nil
	}
	name, refusal := nameOf(conn, &f.Subscription)
	if refusal != nil {
		return nil, false, refusal
	}
	s.clientID = name.clientID
	if !subs.atHome() {
		q, fresh = subs.provideShared(name, s, f)
		return q, fresh, nil
	}
	q = subs.named[name]
	if q != nil {
		if refusal := subs.settings.permitSources(conn, q.filter.Sources); refusal != nil {
			return nil, false, refusal
		}
		old := q.filter
		same := old.sameTerms(f)
		switch {
		case old.Shared != f.Shared:
			return nil, false, link.Errorf(link.InUse, "subscription %q exists, and only one of it and this one is shared: delete it, or pick another name", f.Name)
		case len(q.receivers) > 0 && !f.Shared:
			return nil, false, link.Errorf(link.InUse, "durable subscription %q already has a consumer", f.Name)
		case len(q.receivers) > 0 && !same:
			return nil, false, link.Errorf(link.InUse, "shared subscription %q is in use with another topic or selector", f.Name)
		case same:
			return q, false, nil
		case f.Fixed:
			return nil, false, link.Errorf(link.InUse, "subscription %q exists with another topic or selector: delete it, or pick another name", f.Name)
		}
		_ = subs.forget(q, conn) // As JMS has it, a changed subscription starts empty; it has no consumer.
	}
	return subs.store.create(s), true, nil
}

// recipient finds the one durable subscription that a message is for.
func (subs *subscriptions) recipient(targets []message.Address, m *message.Message) (*queue, *link.Error) {
	r := m.Recipient
	if len(targets) > 1 || !targets[0].IsTopic() || m.Schedule != nil {
		return nil, link.Errorf(link.Invalid, "a message with %s must go to one topic, and have no schedule", message.ToSubscription)
	}
	q := subs.durable(targets[0], r)
	if q == nil {
		return nil, link.Errorf(link.NotFound, "topic %q has no durable subscription %.200q for client id %.200q: subscribe first", targets[0].Name(), r.Name, r.ClientID)
	}
	return q, nil
}

// durable returns the subscription of a name, if that covers a topic, or else nil.
func (subs *subscriptions) durable(topic message.Address, r *message.Recipient) *queue {
	q := subs.named[subscriptionName{clientID: r.ClientID, name: r.Name, durable: true}]
	if q == nil || !slices.ContainsFunc(q.filter.Sources, func(source message.Address) bool { return source.Matches(topic) }) {
		return nil
	}
	return q
}

// forTopics calls topics.bind or topics.unbind for each topic of a subscription's queue.
func (q *queue) forTopics(do func(message.Address, *queue)) {
	for _, source := range q.filter.Sources {
		if source.IsTopic() {
			do(source, q)
		}
	}
}

func (subs *subscriptions) adopt(q *queue) error {
	err := q.compileFilter()
	f := q.filter
	if f.Durable || f.Shared {
		put(&subs.named, q.subscriptionName(), q)
	}
	if subs.log.Catalog[parkedKey(q)] == nil {
		q.forTopics(subs.topics.bind)
	}
	if f.Durable {
		for _, source := range f.Sources {
			subs.consumers.countDurable(source, 1)
		}
	}
	subs.cohorts.enrol(q)
	return err
}

func (subs *subscriptions) drop(q *queue) {
	if subs.named[q.subscriptionName()] == q {
		delete(subs.named, q.subscriptionName())
	}
	if q.filter.Durable {
		for _, source := range q.filter.Sources {
			subs.consumers.countDurable(source, -1)
			subs.reaper.touch(source)
		}
		lost, _, _ := q.depth()
		subs.directory.countLoss(q.address, state.Dropped, lost)
	}
	subs.tracer.emptied(q, "the subscription ended")
	subs.cohorts.withdraw(q)
	q.forTopics(subs.topics.unbind)
	subs.store.drop(q)
}

// forget deletes a durable subscription.
func (subs *subscriptions) forget(q *queue, by *connection) *link.Error {
	if len(q.receivers) > 0 {
		return link.Errorf(link.InUse, "durable subscription %q still has a consumer, and cannot be deleted until that leaves", q.filter.Name)
	}
	lost, _, _ := q.depth()
	subs.site.forgetElsewhere(q, subs.auditor.noteUnsubscribed(by, q, lost))
	subs.drop(q)
	for _, source := range q.filter.Sources {
		if !source.IsAdvisory() {
			subs.advisor.advise(subs.advisor.forgetNotice(q, source, by))
		}
	}
	return nil
}

func (subs *subscriptions) executeOnSubscription(e *edge, c *link.Command) *link.Error {
	info, err := link.Decode[link.Subscription](c.Data)
	if err != nil {
		return invalid(err)
	}
	conn, refusal := subs.connections.owner(e, info.Connection)
	if refusal != nil {
		return refusal
	}
	info.Durable = true
	name, refusal := nameOf(conn, &info)
	if refusal != nil {
		return refusal
	}
	q := subs.named[name]
	if q == nil {
		return link.Errorf(link.NotFound, "there is no durable subscription %q for client id %q", name.name, name.clientID)
	}
	if refusal := subs.settings.permitSources(conn, q.filter.Sources); refusal != nil {
		return subs.auditor.noteRefusal(conn, audit.Unsubscribe, q.filter.Sources, refusal)
	}
	if c.Op == link.Forget {
		return subs.forget(q, conn)
	}
	subs.edges.answer(e, c, 0, q.subscription)
	return nil
}
