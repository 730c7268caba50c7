package policy

import (
	"slices"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/selector"
)

const (
	mirrorPrefix = message.VirtualTopicPrefix + "Mirror."
	// maxStops bounds a route. The destinations that it reaches past this many keep their copies, and pass none on.
	maxStops = 1024
)

// Route is every destination that a message may reach from the one that it is sent to, by forwarding and mirroring.
//
// A copy is passed on as if it had been sent where it arrives, but never in a circle. One that comes back to a
// destination on its own way stays there, and so does one that meets the same forward setting again. No destination
// gets a message twice. Only one goroutine at a time may use a Route.
type Route struct {
	// Stops begins with the destination that is sent to.
	Stops []Stop

	selected []int
}

// Stop is one destination of a route.
type Stop struct {
	Address message.Address
	// Mirror says that it is the topic which mirrors a queue.
	Mirror bool

	keeps bool
	hops  []hop
	// These two say what Select has done with the present message.
	passed, kept bool
}

// hop leads from one stop to another.
type hop struct {
	to       int
	selector *selector.Selector
	last     bool // The copy stays where it arrives.
}

// Copies reports whether a destination with these rules has a Route.
func (r *Rules) Copies() bool { return r.Mirror || r.Forward != nil && len(r.Forward.targets) > 0 }

// Route works out the route from a destination. It visits every policy for each stop, so keep the result.
func (s Set) Route(from message.Address) *Route {
	p := planner{set: s, route: &Route{}, places: map[message.Address]int{}}
	p.add(Stop{Address: from})
	return p.route
}

// planner makes a route, depth first, so that every circle shows as a hop back to a stop on the present way.
type planner struct {
	set    Set
	route  *Route
	places map[message.Address]int // the index of each stop
	way    []int                   // the stops from the first to the present one
	used   []*Forwarding           // the settings that have led along that way
}

func (p *planner) add(stop Stop) (place int) {
	place = len(p.route.Stops)
	p.places[stop.Address] = place
	p.route.Stops = append(p.route.Stops, stop)
	stop.keeps = true
	if place < maxStops {
		p.way = append(p.way, place)
		p.addHops(&stop, p.set.For(stop.Address))
		p.way = p.way[:len(p.way)-1]
	}
	p.route.Stops[place] = stop
	return place
}

func (p *planner) addHops(stop *Stop, rules *Rules) {
	if rules.Mirror {
		stop.hops = append(stop.hops, p.hopTo(Stop{Address: message.Topic.Address(mirrorPrefix + stop.Address.Name()), Mirror: true}, nil))
	}
	f := rules.Forward
	if f == nil || len(f.targets) == 0 || slices.Contains(p.used, f) {
		return
	}
	stop.keeps = !rules.ForwardOnly
	p.used = append(p.used, f)
	for _, t := range f.targets {
		if address := fillIn(t.template, stop.Address); takesCopies(address) {
			stop.hops = append(stop.hops, p.hopTo(Stop{Address: address}, t.selector))
		} else {
			stop.keeps = true // The name has made the target unusable, and the message must not be lost for that.
		}
	}
	p.used = p.used[:len(p.used)-1]
}

func (p *planner) hopTo(stop Stop, only *selector.Selector) hop {
	place, known := p.places[stop.Address]
	if !known {
		place = p.add(stop)
	}
	return hop{to: place, selector: only, last: slices.Contains(p.way, place)}
}

// Select returns the indexes of the stops that keep a copy of a message. They are good until the next call.
func (r *Route) Select(m *message.Message) []int {
	for i := range r.Stops {
		r.Stops[i].passed, r.Stops[i].kept = false, false
	}
	r.selected = r.selected[:0]
	r.pass(0, m)
	return r.selected
}

func (r *Route) pass(place int, m *message.Message) {
	stop := &r.Stops[place]
	if stop.passed {
		return
	}
	stop.passed = true
	if stop.keeps {
		r.keep(place)
	}
	for _, h := range stop.hops {
		switch {
		case h.selector != nil && !h.selector.Matches(m):
		case h.last:
			r.keep(h.to)
		default:
			r.pass(h.to, m)
		}
	}
}

func (r *Route) keep(place int) {
	if stop := &r.Stops[place]; !stop.kept {
		stop.kept = true
		r.selected = append(r.selected, place)
	}
}
