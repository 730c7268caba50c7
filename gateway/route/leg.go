package route

import (
	"math"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway/internal/fifo"
)

// Leg is a connection's part on one shard.
type Leg struct {
	router  *Router
	uplink  *Uplink
	index   int                // among the router's legs
	awaited fifo.Queue[uint64] // for each command that is not done there, the connection's command that waits for it
	answer  link.Event         // to the last probe
	joins   fifo.Queue[join]

	// The commands that the connection awaits there have places, from 1. These are the last that has gone to the uplink,
	// the last that nothing waits for any more, and the last that was answered early.
	submitted, passed, early uint64

	suspended bool // The uplink is between attachments.
	unsynced  bool // Messages have gone that may not be on disk.
	unfenced  bool // Unnumbered commands have gone that no barrier covers yet.
	deferring bool // The leader has been told that nobody waits for the last command.
}

// On its way to the uplink, a command's Seq is the connection's own number for it, or else one of these marks.
const (
	unanswered = 0                  // The answer is of no interest.
	probe      = math.MaxUint64 - 2 // The answer goes to the leg.
	unawaited  = math.MaxUint64 - 3 // Nothing waits for the command at all.
)

// Shard is the leg's shard.
func (l *Leg) Shard() link.ShardID { return l.uplink.shard }

// Suspended reports whether the link is being resumed, so that a Credit, Drain or Fetch would get lost.
func (l *Leg) Suspended() bool { return l.suspended }

// Down reports whether the shard has been without a leader for too long to wait for one.
func (l *Leg) Down() bool { return l.uplink.down.Load() }

// Tag is what directs a Credit, Drain or Fetch to the shard.
func (l *Leg) Tag() link.Tag { return WithShard(link.Tag{}, l.Shard()) }

func (l *Leg) idle() bool { return l.awaited.Len() == 0 }

// hold locks the leg's connection for the present batch of events, and returns its router.
func (l *Leg) hold() *Router {
	l.router.client.Hold()
	return l.router
}

// passUpTo stops waiting for the commands up to a place.
func (l *Leg) passUpTo(place uint64) {
	for ; l.passed < place; l.passed++ {
		l.awaited.Pop()
	}
	l.finishJoins()
	l.router.advance()
}

// legs is the shards on which something has a part.
type legs []*Leg

func (all *legs) add(l *Leg) {
	if !slices.Contains(*all, l) {
		*all = append(*all, l)
	}
}

func (all *legs) idle() bool {
	return !slices.ContainsFunc(*all, func(l *Leg) bool { return !l.idle() })
}

// Home is the connection's part on the home shard.
func (r *Router) Home() *Leg { return r.legs[0] }

func (r *Router) findLeg(shard link.ShardID) *Leg {
	for _, l := range r.legs {
		if l.Shard() == shard {
			return l
		}
	}
	return nil
}

// leg registers the connection on a shard at first use.
func (r *Router) leg(shard link.ShardID) *Leg {
	l := r.findLeg(shard)
	if l == nil {
		l = &Leg{router: r, uplink: r.edge.uplink(shard), index: len(r.legs)}
		r.legs = append(r.legs, l)
		r.introduce(l)
	}
	return l
}

// Describe tells the other shards, now or at first use, what home has taken as the connection's description.
func (r *Router) Describe(description []byte) {
	r.description = description
	for _, l := range r.legs[1:] {
		r.introduce(l)
	}
}

func (r *Router) introduce(l *Leg) {
	if r.description == nil {
		r.description = link.Encode(link.Connection{})
	}
	r.inform(l, link.Command{Op: link.OpenConnection, ID: uint64(r.id), Data: r.description})
}

// post puts a command into the batch for a shard. The connection's next command is not done before it is.
func (r *Router) post(l *Leg, command *link.Command) {
	b := r.openBatch()
	for len(b.routed) <= l.index {
		b.routed = append(b.routed, nil)
	}
	b.routed[l.index] = append(b.routed[l.index], *command)
	if !command.Op.Numbered() {
		l.unfenced = true
		return
	}
	l.deferring = command.Flags&link.Deferrable != 0
	switch {
	case r.givenUp && l.Down():
		b.routed[l.index][len(b.routed[l.index])-1].Seq = unawaited
	case command.Seq != unawaited:
		l.awaited.Push(r.routed + 1)
	}
}

func (r *Router) postToAll(all legs, command *link.Command) {
	for _, l := range all {
		r.post(l, command)
	}
}

// inform posts a command that only keeps a shard's books, and need not be waited for if that shard is down.
func (r *Router) inform(l *Leg, command link.Command) {
	command.Seq = unanswered
	if l.Down() {
		command.Seq = unawaited
	}
	r.post(l, &command)
}

// probe posts a command whose answer is in the leg once that is idle.
func (r *Router) probe(l *Leg, command link.Command) {
	command.Seq = probe
	l.answer = link.Event{}
	r.post(l, &command)
}
