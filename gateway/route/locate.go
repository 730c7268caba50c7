package route

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

const (
	locateAgainAfter = 5 * time.Millisecond
	lookAhead        = 1024 // commands
)

// producer is a producer's way to its targets.
type producer struct {
	id      uint64
	own     link.OwnID
	targets []message.Address
	openOn  legs // besides home

	state     locateState
	began     time.Time      // when the present search did
	locations link.Locations // as home sees them
	answers   map[*Leg]link.Locations
	carriers  legs // the shards that have its targets

	blocked   bool   // A Send was Blocked, and so are the next until one is a Retry.
	composite uint64 // the transaction of the Send that is on its way to several shards
}

type locateState uint8

const (
	unlocated locateState = iota
	askingHome
	askingShards
	located
)

// OpenProducer issues the command of that name. The router keeps targets.
func (r *Router) OpenProducer(id uint64, own link.OwnID, targets []message.Address) {
	routed := r.edge.sharded.Load()
	if routed {
		*r.producers.open(id) = producer{id: id, own: own, targets: targets}
	}
	r.Issue(link.Command{Op: link.OpenProducer, ID: id, Data: link.Encode(link.Producer{Connection: r.id, Own: own, Targets: targets, Routed: routed})})
}

// Relocate has a producer look for its targets again, as link.Elsewhere asks. blocked says that its sends are parked.
func (r *Router) Relocate(id uint64, targets []message.Address, blocked bool) {
	if r.producers.find(id) == nil {
		*r.producers.open(id) = producer{id: id, targets: targets, state: located, carriers: r.legs[:1], blocked: blocked}
	}
	r.Issue(link.Command{Op: link.Unlocate, ID: id})
}

// locate takes the next step in finding the producer's shards, and reports whether that is over. The producer
// then has no carriers if it has been in vain.
func (p *producer) locate(r *Router) (over bool) {
	home := r.Home()
	switch p.state {
	case unlocated:
		if p.began.IsZero() {
			p.began = r.edge.config.Now()
		}
		p.carriers = r.legs[:1]
		if home.Down() {
			return true
		}
		p.state = askingHome
		p.answers = nil
		r.probe(home, link.Command{Op: link.Locate, ID: p.id})
	case askingHome:
		if p.answeredBy(home) {
			return p.askShards(r)
		}
	case askingShards:
		if !slices.ContainsFunc(p.carriers, func(l *Leg) bool { return !p.answeredBy(l) }) {
			return p.compare(r)
		}
	case located:
		return true
	}
	return false
}

func (p *producer) takeAnswer(from *Leg, answer []byte) {
	if p == nil {
		return
	}
	if p.answers == nil {
		p.answers = map[*Leg]link.Locations{}
	}
	p.answers[from], _ = link.Decode[link.Locations](answer) // One that cannot be read counts as a refusal.
}

// answeredBy reports whether a shard has said all that it will. It does not answer for a producer that it refused.
func (p *producer) answeredBy(l *Leg) bool { return p.answers[l] != nil || l.idle() }

func (p *producer) askShards(r *Router) (over bool) {
	p.locations = p.answers[r.Home()]
	if p.locations == nil {
		p.state = located // Home has refused the producer, and will refuse its messages.
		return true
	}
	p.state = askingShards
	p.carriers = nil
	for _, shard := range slices.Compact(slices.Sorted(slices.Values(p.locations))) {
		if shard != link.Nowhere {
			p.carriers = append(p.carriers, r.leg(shard))
		}
	}
	if slices.ContainsFunc(p.carriers, (*Leg).Down) {
		p.state = unlocated
		p.began = time.Time{}
		return true // The message is refused, and the next one asks again.
	}
	for _, l := range p.carriers {
		if l == r.Home() {
			continue
		}
		if !slices.Contains(p.openOn, l) {
			p.openOn.add(l)
			r.inform(l, link.Command{Op: link.OpenProducer, ID: p.id,
				Data: link.Encode(link.Producer{Connection: r.id, Own: p.own, Targets: p.targets, Routed: true})})
		}
		r.probe(l, link.Command{Op: link.Locate, ID: p.id})
	}
	return p.locate(r)
}

// compare checks that each shard takes just the targets that home says it has.
func (p *producer) compare(r *Router) (over bool) {
	agreed := !slices.Contains(p.locations, link.Nowhere)
	for _, l := range p.carriers {
		agreed = agreed && slices.EqualFunc(p.answers[l], p.locations, func(a, b link.ShardID) bool { return (a == l.Shard()) == (b == l.Shard()) })
	}
	p.state = located
	p.answers = nil
	if !agreed {
		p.unlocate(r)
	}
	over = agreed || r.givenUp || r.edge.config.Now().Sub(p.began) > r.edge.config.LeaderTimeout
	if over {
		p.began = time.Time{}
	}
	return over
}

// unlocate lets go of the producer's queues, unless a long message is partly there. The shard will then ask again.
func (p *producer) unlocate(r *Router) {
	if p == nil || p.state != located {
		return
	}
	for _, u := range r.uploads.byID {
		if u.producer == p.id {
			return
		}
	}
	for _, l := range p.carriers {
		r.inform(l, link.Command{Op: link.Unlocate, ID: p.id})
	}
	p.state = unlocated
	p.carriers = nil
}

// locateAhead locates the producers of the Sends that are held back, so that a client which sends to many new
// queues does not wait for each in turn. Nothing that it passes can matter to opening a producer.
func (r *Router) locateAhead() {
	for i := range min(r.pending.Len(), lookAhead) {
		switch command := r.pending.At(i); command.Op {
		case link.OpenProducer:
			r.route(command)
		case link.Send:
			if p := r.producers.find(command.ID); p != nil && p.id != r.pending.At(0).ID {
				p.locate(r)
			}
		case link.Sync, link.CloseProducer, link.Settle, link.Credit:
		default:
			return
		}
	}
}
