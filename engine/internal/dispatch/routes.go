package dispatch

import (
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/policy"
)

// Forwarding and mirroring are decided where a message is sent, while it is in memory. Each copy is then published as
// a virtual topic's is: directly if its destination is on this shard, and otherwise through a courier. Nothing that
// a courier brings is forwarded again, so no message can go round between shards.

// outlet is one of a producer's destinations, with the others that its messages may be copied to.
type outlet struct {
	*queue
	route *policy.Route // It is nil unless the destination forwards or is mirrored.
	first int           // where the stops of that route begin among the producer's targets
}

// routeOf returns nil for a destination that passes no copies on.
func (ps *producers) routeOf(d *queue) *policy.Route {
	if d.route == nil && d.rules.Copies() {
		d.route = ps.settings.policySet().Route(d.address)
	}
	return d.route
}

// addOutlet lets a producer send to a destination, and to whatever that forwards to.
func (ps *producers) addOutlet(p *producer, d *queue) {
	out := outlet{queue: d, route: ps.routeOf(d), first: len(p.targets)}
	p.outlets = append(p.outlets, out)
	p.targets = append(p.targets, d)
	if out.route == nil {
		p.direct = append(p.direct, placement{from: d, to: d})
		return
	}
	for _, stop := range out.route.Stops[1:] {
		to, _ := ps.directory.provide(stop.Address, nil) // Only a temporary destination can be missing, and this is none.
		p.targets = append(p.targets, to)
	}
}

// declareRoute makes the destinations that an address forwards to before any message needs them. One that was made
// by its first copy could get the second, if it is placed on the sender's shard, while the first still went by way of home.
func (ps *producers) declareRoute(address message.Address) {
	var route *policy.Route
	if d := ps.directory.find(address); d != nil {
		route = ps.routeOf(d)
	} else if ps.settings.rulesFor(address).Copies() {
		route = ps.settings.policySet().Route(address)
	}
	if route == nil || address == message.SchedulerTopic {
		return
	}
	for _, stop := range route.Stops[1:] {
		ps.site.declare(stop.Address, nil)
	}
}

// placement is one copy of a message that is being sent. Those for the same outlet follow each other.
type placement struct {
	from *queue // the destination that the message was sent to
	// to is nil for a repeat, and if the destination keeps no copy and all its selectors pass the message over.
	to *queue
	// forwarded says that the copy names from as its original destination.
	forwarded bool
	// repeat says that the message's key has been seen before.
	repeat bool
}

func (pl placement) isNew() bool { return !pl.repeat }

// window returns the queue that remembers the message's key.
func (pl placement) window() *queue {
	if pl.to != nil && pl.to.role == asSubscription {
		return pl.to
	}
	return pl.from
}

// place lists where a producer's message goes. The list is good until the next call.
func (ps *producers) place(p *producer, m *message.Message) ([]placement, *link.Error) {
	if len(p.direct) == len(p.outlets) && !m.Key.IsSet() && m.Recipient == nil {
		return p.direct, nil
	}
	list := ps.placements[:0]
	for _, out := range p.outlets {
		pl := placement{from: out.queue, to: out.queue}
		if m.Recipient != nil {
			var refusal *link.Error
			pl.to, refusal = ps.subscriptions.recipient(p.addresses, m)
			if refusal != nil {
				return nil, refusal
			}
		}
		switch {
		case m.Key.IsSet() && ps.duplicates.has(pl.window(), m.Key):
			list = append(list, placement{from: out.queue, repeat: true})
		case out.route == nil || m.Recipient != nil:
			list = append(list, pl)
		default:
			list = out.appendCopies(list, p.targets[out.first:], m)
		}
	}
	ps.placements = list
	return list, nil
}

func (out outlet) appendCopies(list []placement, stops []*queue, m *message.Message) []placement {
	selected := out.route.Select(m)
	if len(selected) == 0 {
		return append(list, placement{from: out.queue})
	}
	for _, i := range selected {
		list = append(list, placement{from: out.queue, to: stops[i], forwarded: i > 0 && !out.route.Stops[i].Mirror})
	}
	return list
}
