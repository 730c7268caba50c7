package dispatch

import (
	"slices"
	"strings"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/message"
)

// replay gives a new subscription what came before it: retained messages, or advisories of present state.
func (ad *advisor) replay(c *consumer, fresh bool) {
	q := c.subscription
	if fresh && c.Retroactive {
		ad.subscriptions.replayRetained(q)
	}
	if !slices.ContainsFunc(c.Sources, message.Address.IsAdvisory) || !fresh && !c.MarkReplayEnd {
		return
	}
	present := ad.presentState(c.Sources, func(n notice) {
		n.url = c.connection.Listener
		p := ad.wrapNotice(n, advisory.HeaderReplay, "true")
		ad.topics.publishTo(q, &p)
	})
	work := series(present, once(func() {
		if c.MarkReplayEnd {
			p := ad.wrapNotice(notice{topic: q.address, body: advisory.Null{}}, advisory.HeaderReplayEnd, "true")
			ad.topics.countArrival(q, &p)
			ad.store.enqueue(q, &p) // The mark bypasses the selector.
		}
	}))
	ad.intake.carryOn(func() bool {
		if q.gone {
			return true
		}
		return work()
	})
}

// presentState advises of what exists, if it still does when its turn comes. It follows ActiveMQ: connections and
// destinations are replayed only to those who name their topics exactly, and consumers and producers only under
// patterns that begin with their family.
func (ad *advisor) presentState(sources []message.Address, send func(notice)) task {
	covers := func(topic message.Address) bool {
		return slices.ContainsFunc(sources, func(s message.Address) bool { return s.Matches(topic) })
	}
	within := func(family advisory.Family) bool {
		return slices.ContainsFunc(sources, func(s message.Address) bool {
			return strings.HasPrefix(s.Name(), advisory.Prefix+string(family)+".")
		})
	}
	var tasks []task
	if covers(advisory.MasterBrokerTopic) {
		tasks = append(tasks, once(func() { send(ad.startNotice()) }))
	}
	if slices.Contains(sources, advisory.ConnectionTopic) { // These come first, so that a listener knows who made each destination.
		tasks = append(tasks, each(ad.term, ad.connections.inOrder(), func(conn *connection) {
			if ad.connections.find(conn.id) == conn {
				send(conn.openNotice())
			}
		}))
	}
	for _, scheme := range []message.Scheme{message.Queue, message.Topic, message.TempQueue, message.TempTopic} {
		if all := scheme.Address(">"); slices.Contains(sources, message.Address(advisory.DestinationTopic(string(all)))) {
			tasks = append(tasks, each(ad.term, ad.directory.candidates(all), func(d *queue) {
				if !d.gone && d.address.Scheme() == scheme && !d.address.IsAdvisory() {
					send(ad.destinationNotice(d, false))
				}
			}))
		}
	}
	if within(advisory.Consumer) {
		tasks = append(tasks, ad.connections.eachConsumer(func(c *consumer) {
			for _, source := range c.Sources {
				if !source.IsAdvisory() && covers(topicAbout(advisory.Consumer, source)) {
					send(ad.consumerNotice(c, source, false))
				}
			}
		}))
	}
	if within(advisory.Producer) {
		tasks = append(tasks, ad.connections.eachProducer(func(p *producer) {
			for _, target := range p.addresses {
				if !p.statistics && covers(topicAbout(advisory.Producer, target)) {
					send(ad.producerNotice(p, target, false))
				}
			}
		}))
	}
	return series(tasks...)
}

func (subs *subscriptions) retaining(f *filter) (topics []*queue) {
	for _, source := range f.Sources {
		for _, d := range subs.directory.like(source) {
			if d.topic && d.Length > 0 {
				topics = append(topics, d)
			}
		}
	}
	return slices.Compact(oldestFirst(topics))
}

// warmRetained reports whether replayRetained can run without waiting.
func (subs *subscriptions) warmRetained(f *filter) bool {
	warm := true
	for _, d := range subs.retaining(f) {
		for _, p := range d.Lane(0).Pages {
			if !subs.loader.warm(d, p) {
				warm = false
			}
		}
	}
	return warm
}

func (subs *subscriptions) replayRetained(q *queue) {
	for _, d := range subs.retaining(q.filter) {
		surplus := d.Length - int64(d.rules.Retain) // The topic may not have been trimmed yet.
		for _, p := range d.Lane(0).Pages {
			for k := range p.Keys(p.Live) {
				surplus--
				if surplus < 0 {
					parcel := subs.cache.repack(d, p, k)
					parcel.lane = laneIn(&parcel.ref)
					subs.topics.publishTo(q, &parcel)
				}
			}
		}
	}
}
