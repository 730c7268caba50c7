package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

const mirrorPrefix = message.VirtualTopicPrefix + "Mirror."

// destination finds a destination, or makes it. Only a temporary one can be missing.
func (l *Leader) destination(address message.Address, creator *connection) (*queue, *link.Error) {
	if d := l.destinations[address]; d != nil {
		return d, nil
	}
	if address.IsTemporary() && l.atHome() {
		return nil, link.Errorf(link.NotFound, "temporary destination %q does not exist: it ended with the connection or link that made it", address)
	}
	return l.createDestination(address, creator), nil
}

func (l *Leader) createDestination(address message.Address, creator *connection) *queue {
	s := spec{role: asDestination, address: address, phase: away}
	if !l.atHome() {
		return l.create(s) // only home knows where it is
	}
	if creator != nil {
		s.creator = creator.id
	}
	s.host = l.place(address)
	if s.host == link.Home {
		s.phase = hosted
	}
	d := l.create(s)
	if !d.here() {
		l.brief()
		l.post(d.host, d.address, errandHost, nil)
	}
	if address.IsTemporary() {
		put(&creator.temporaries, d.ID, d)
	}
	if !d.topic {
		l.tapListeners(d)
	}
	if !address.IsAdvisory() {
		l.advise(l.destinationNotice(d, false))
	}
	return d
}

func (l *Leader) tapListeners(d *queue) {
	for _, c := range l.listeners.of(d.address) {
		if c.reads(d) {
			l.tap(c, d)
		}
	}
}

func (l *Leader) adoptDestination(d *queue) {
	d.topic = d.address.IsTopic() && l.atHome()
	l.destinations[d.address] = d
	l.names.add(d, len(l.destinations))
	var topic message.Address
	topic, d.virtual = d.address.VirtualSource()
	if d.virtual && l.atHome() {
		l.route(topic, d)
	}
}

// isWildcard reports whether a source stands for many destinations. Consumer.A.VirtualTopic.> does not: as in
// ActiveMQ, it is one queue that many topics feed.
func isWildcard(source message.Address) bool {
	if topic, ok := source.VirtualSource(); ok {
		source = source[:len(source)-len(topic.Name())]
	}
	return source.IsPattern()
}

func reads(source, queue message.Address) bool {
	return source == queue || isWildcard(source) && source.Matches(queue)
}

func (l *Leader) removeDestination(d *queue) {
	if d.address.IsTemporary() {
		for _, c := range l.listeners.of(d.address) {
			l.tell(c.edge, link.Event{Kind: link.Cancelled, ID: c.id, Code: link.NotFound,
				Data: []byte("temporary destination " + d.address.Name() + " was deleted")})
		}
		if owner := l.connections[d.creator]; owner != nil {
			delete(owner.temporaries, d.ID)
		}
	}
	holders := map[uint32]*consumer{}
	for _, t := range slices.Concat(d.taps, d.browsers) {
		holders[t.consumer.holder], t.consumer.taps = t.consumer, without(t.consumer.taps, t)
	}
	l.returnFrom(d, holders, link.Unsent, false)
	if topic, _ := d.address.VirtualSource(); d.virtual && l.atHome() {
		l.unroute(topic, d)
	}
	if !l.atHome() && d.here() {
		l.post(link.Home, d.address, errandRemoved, nil)
	} else if !l.atHome() {
		l.handOverCounters(d)
	}
	delete(l.destinations, d.address)
	l.retireCounters(d)
	l.drop(d)
	if d.address.IsAdvisory() || !l.atHome() {
		return
	}
	l.advise(l.destinationNotice(d, true))
	for _, family := range []advisory.Family{advisory.Consumer, advisory.Producer} {
		if topic := l.destinations[topicAbout(family, d.address)]; topic != nil {
			l.removeDestination(topic)
		}
	}
}
