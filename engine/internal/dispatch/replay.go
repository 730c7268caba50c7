package dispatch

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/message"
)

// replay gives a new subscription what came before it: retained messages, or advisories of present state.
func (l *Leader) replay(c *consumer, fresh bool) {
	q := c.subscription
	if fresh && c.Retroactive {
		l.replayRetained(q)
	}
	if !slices.ContainsFunc(c.Sources, message.Address.IsAdvisory) || !fresh && !c.MarkReplayEnd {
		return
	}
	send := func(n notice, mark string) {
		p := l.wrapNotice(n, mark, "true")
		l.publishTo(q, &p)
	}
	facts := l.presentState(c.Sources)
	l.carryOn(func() bool {
		for ; len(facts) > 0 && !q.gone; facts = facts[1:] {
			if !l.hasRoom() {
				return false
			}
			if n, holds := facts[0](); holds {
				send(n, advisory.HeaderReplay)
			}
		}
		if c.MarkReplayEnd && !q.gone {
			p := l.wrapNotice(notice{topic: q.address, body: advisory.Null{}}, advisory.HeaderReplayEnd, "true")
			l.countArrival(q, &p)
			l.enqueue(q, &p) // past the selector
		}
		return true
	})
}

// fact makes the advisory about something that was there when a replay began, if it still is.
type fact func() (notice, bool)

// presentState follows ActiveMQ: connections and destinations are replayed only to those who name their
// topics exactly, and consumers and producers only under patterns that begin with their family.
func (l *Leader) presentState(sources []message.Address) (facts []fact) {
	covers := func(topic message.Address) bool {
		return slices.ContainsFunc(sources, func(s message.Address) bool { return s.Matches(topic) })
	}
	within := func(family advisory.Family) bool {
		return slices.ContainsFunc(sources, func(s message.Address) bool {
			return strings.HasPrefix(s.Name(), advisory.Prefix+string(family)+".")
		})
	}
	if covers(advisory.MasterBrokerTopic) {
		facts = append(facts, func() (notice, bool) { return l.startNotice(), true })
	}
	if slices.Contains(sources, advisory.ConnectionTopic) { // first, so that a listener knows who made each destination
		for _, conn := range l.connectionsInOrder() {
			facts = append(facts, func() (notice, bool) { return conn.openNotice(), l.connections[conn.id] == conn })
		}
	}
	for _, scheme := range []message.Scheme{message.Queue, message.Topic, message.TempQueue, message.TempTopic} {
		if !slices.Contains(sources, message.Address(advisory.DestinationTopic(string(scheme.Address("x"))))) {
			continue
		}
		for _, d := range l.destinationsWhere(func(d *queue) bool { return d.address.Scheme() == scheme }) {
			facts = append(facts, func() (notice, bool) { return l.destinationNotice(d, false), !d.gone })
		}
	}
	consumers, producers := within(advisory.Consumer), within(advisory.Producer)
	if !consumers && !producers {
		return facts
	}
	for _, conn := range l.connectionsInOrder() {
		if consumers {
			facts = l.appendConsumerFacts(facts, conn, covers)
		}
		if producers {
			facts = l.appendProducerFacts(facts, conn, covers)
		}
	}
	return facts
}

func (l *Leader) appendConsumerFacts(facts []fact, conn *connection, covers func(message.Address) bool) []fact {
	for _, c := range sortedValues(conn.consumers) {
		for _, source := range c.Sources {
			if !source.IsAdvisory() && covers(topicAbout(advisory.Consumer, source)) {
				facts = append(facts, func() (notice, bool) { return l.consumerNotice(c, source, false), !c.closed })
			}
		}
	}
	return facts
}

func (l *Leader) appendProducerFacts(facts []fact, conn *connection, covers func(message.Address) bool) []fact {
	for _, p := range sortedValues(conn.producers) {
		for _, target := range p.addresses {
			if !p.statistics && covers(topicAbout(advisory.Producer, target)) {
				facts = append(facts, func() (notice, bool) { return l.producerNotice(p, target, false), conn.producers[p.id] == p })
			}
		}
	}
	return facts
}

func (l *Leader) retaining(f *filter) (topics []*queue) {
	for _, source := range f.Sources {
		for _, d := range l.destinationsLike(source) {
			if d.topic && d.Length > 0 {
				topics = append(topics, d)
			}
		}
	}
	return slices.Compact(oldestFirst(topics))
}

// warmRetained reports whether replayRetained can run without waiting.
func (l *Leader) warmRetained(f *filter) bool {
	warm := true
	for _, d := range l.retaining(f) {
		for _, p := range d.Lane(0).Pages {
			warm = l.warm(d, p) && warm
		}
	}
	return warm
}

func (l *Leader) replayRetained(q *queue) {
	for _, d := range l.retaining(q.filter) {
		surplus := d.Length - int64(d.rules.Retain) // not trimmed yet
		for _, p := range d.Lane(0).Pages {
			for k := range p.Keys(p.Live) {
				if surplus--; surplus < 0 {
					parcel := l.repack(d, p, k)
					parcel.lane = int(parcel.ref.Note)
					l.publishTo(q, &parcel)
				}
			}
		}
	}
}
