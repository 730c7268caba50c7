package dispatch

import (
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/selector"
)

// filter is a subscription with its selector compiled.
type filter struct {
	link.Subscription
	selector *selector.Selector
}

// terms is what consumers of a queue have in common if any of them may be given a message in place of another.
type terms struct {
	selector string
	converts bool
	priority int
	// but is the connection whose messages they pass over, if they do.
	but message.ConnectionID
}

func (t terms) key() string { return fmt.Sprint(t.priority, t.but, t.converts, " ", t.selector) }

// onQueue returns the terms on which a consumer reads a destination, with the selector that stands for them.
func (f *filter) onQueue() (terms, *selector.Selector) {
	t := terms{selector: f.Selector, converts: f.Converts && f.selector != nil, priority: f.Priority}
	if !f.NoLocal {
		return t, f.selector
	}
	t.but = f.Connection
	return t, f.selector.NotFrom(f.Connection)
}

func newFilter(info link.Subscription) (*filter, error) {
	compiled, err := selector.Compile(info.Selector)
	info.Sources = distinct(info.Sources)
	return &filter{Subscription: info, selector: compiled.Converting(info.Converts)}, err
}

func (f *filter) takesAll() bool { return f.selector == nil && !f.NoLocal }

// selector is that of a subscription's queue, or nil.
func (q *queue) selector() *selector.Selector {
	if q.filter == nil {
		return nil
	}
	return q.filter.selector
}

// passes reports whether a subscription's queue wants a message. For a durable one, no-local covers every
// connection that has its client id.
func (l *Leader) passes(q *queue, m *message.Message) bool {
	if q.filter.NoLocal {
		origin := l.connections[m.ID.Origin]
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

// subscriptionFor finds or makes the queue in which a consumer's topic messages wait. It is nil for a
// consumer that the feed can serve.
func (l *Leader) subscriptionFor(conn *connection, f *filter) (q *queue, fresh bool, refusal *link.Error) {
	first := slices.IndexFunc(f.Sources, message.Address.IsTopic)
	if first < 0 {
		return nil, false, nil
	}
	s := spec{role: asSubscription, address: f.Sources[first], creator: conn.id, subscription: link.Encode(f.Subscription)}
	if !f.Durable && !f.Shared {
		if !f.Retroactive && !slices.ContainsFunc(f.Sources, message.Address.IsAdvisory) {
			return nil, false, nil
		}
		return l.create(s), true, nil
	}
	name, refusal := nameOf(conn, &f.Subscription)
	if refusal != nil {
		return nil, false, refusal
	}
	q = l.named[name]
	if q != nil {
		if refusal := l.permitSources(conn, q.filter.Sources); refusal != nil {
			return nil, false, refusal
		}
		old := q.filter
		same := slices.Equal(old.Sources, f.Sources) && old.Selector == f.Selector && old.NoLocal == f.NoLocal
		switch {
		case old.Shared != f.Shared:
			return nil, false, link.Errorf(link.InUse, "subscription %q exists, and only one of it and this one is shared: delete it, or pick another name", f.Name)
		case len(q.taps) > 0 && !f.Shared:
			return nil, false, link.Errorf(link.InUse, "durable subscription %q already has a consumer", f.Name)
		case len(q.taps) > 0 && !same:
			return nil, false, link.Errorf(link.InUse, "shared subscription %q is in use with another topic or selector", f.Name)
		case same:
			return q, false, nil
		case f.Fixed:
			return nil, false, link.Errorf(link.InUse, "subscription %q exists with another topic or selector: delete it, or pick another name", f.Name)
		}
		_ = l.forget(q, conn) // as JMS has it, a changed subscription starts empty; it has no consumer
	}
	s.clientID = name.clientID
	return l.create(s), true, nil
}

func (l *Leader) compileFilter(q *queue) {
	info, err := link.Decode[link.Subscription](q.subscription)
	q.filter, q.broken = newFilter(info)
	if err != nil {
		q.broken = err
	}
}

// routeTopics calls route, or unroute, for each topic of a subscription's queue.
func (l *Leader) routeTopics(q *queue, route func(message.Address, *queue)) {
	for _, source := range q.filter.Sources {
		if source.IsTopic() {
			route(source, q)
		}
	}
}

func (l *Leader) adoptSubscription(q *queue) {
	l.compileFilter(q)
	f := q.filter
	if f.Durable || f.Shared {
		l.named[q.subscriptionName()] = q
	}
	if l.log.Catalog[parkedKey(q)] == nil {
		l.routeTopics(q, l.route)
	}
	if f.Durable {
		for _, source := range f.Sources {
			tally(l.audience, source, 1)
		}
	}
	l.enrol(q)
}

func (l *Leader) dropSubscription(q *queue) {
	if l.named[q.subscriptionName()] == q {
		delete(l.named, q.subscriptionName())
	}
	if q.filter.Durable {
		for _, source := range q.filter.Sources {
			tally(l.audience, source, -1)
			l.touch(source)
		}
		lost, _, _ := q.depth()
		l.countLoss(q.address, state.Dropped, lost)
	}
	l.withdraw(q)
	l.routeTopics(q, l.unroute)
	l.drop(q)
}

// forget deletes a durable subscription.
func (l *Leader) forget(q *queue, by *connection) *link.Error {
	if len(q.taps) > 0 {
		return link.Errorf(link.InUse, "durable subscription %q still has a consumer, and cannot be deleted until that leaves", q.filter.Name)
	}
	l.dropSubscription(q)
	for _, source := range q.filter.Sources {
		if !source.IsAdvisory() {
			l.advise(l.forgetNotice(q, source, by))
		}
	}
	return nil
}

func (l *Leader) executeOnSubscription(e *edge, c *link.Command) *link.Error {
	info, err := link.Decode[link.Subscription](c.Data)
	if err != nil {
		return invalid(err)
	}
	conn, refusal := l.owner(e, info.Connection)
	if refusal != nil {
		return refusal
	}
	info.Durable = true
	name, refusal := nameOf(conn, &info)
	if refusal != nil {
		return refusal
	}
	q := l.named[name]
	if q == nil {
		return link.Errorf(link.NotFound, "there is no durable subscription %q for client id %q", name.name, name.clientID)
	}
	if refusal := l.permitSources(conn, q.filter.Sources); refusal != nil {
		return refusal
	}
	if c.Op == link.Forget {
		return l.forget(q, conn)
	}
	l.answer(e, c, 0, q.subscription)
	return nil
}
