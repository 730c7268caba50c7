package route

import (
	"time"

	"github.com/sluicemq/sluice/engine/link"
)

// compositeRetry is the wait before a blocked message for several shards is tried again, since no one leader can say
// when there is room.
const compositeRetry = 50 * time.Millisecond

var errIncomplete = link.Errorf(link.Unavailable, "part of the work could not reach its shard, so none of it was done")

// upload is a long body whose chunks are on their way.
type upload struct {
	producer   uint64
	legs       legs
	incomplete bool // A chunk could not reach its shard.
}

// routeMessage routes a Send, or a chunk for one.
func (r *Router) routeMessage(command *link.Command) (gone bool) {
	if command.Upload != 0 && r.uploads.open(command.Upload).incomplete {
		r.turnBack(command, errIncomplete)
		return true
	}
	carriers, p := r.legs[:1], r.producers.find(command.ID)
	if p != nil {
		if p.state != located && !r.awaitLocation(p) {
			return false
		}
		if p.composite != 0 {
			return p.finishComposite(r, command)
		}
		switch refusal, wait := p.admit(r, command); {
		case wait:
			return false
		case refusal != nil:
			r.turnBack(command, refusal)
			return true
		}
		carriers = p.carriers
	}
	switch {
	case command.Op == link.Stage:
		*r.uploads.open(command.Upload) = upload{producer: command.ID, legs: carriers}
		r.postToAll(carriers, command)
		return true
	case command.Tx != 0:
		for _, l := range carriers {
			r.transactions.open(command.Tx).legs.add(l)
		}
		if command.Upload == 0 && !r.waiting() {
			command.Flags |= link.Deferrable
		}
		r.postToAll(carriers, command)
	case len(carriers) > 1:
		return p.startComposite(r, command)
	default:
		r.post(carriers[0], command)
		carriers[0].unsynced = true
		if command.Flags&link.Confirm != 0 {
			r.routeSync(carriers[0])
		}
	}
	if command.Upload != 0 {
		r.uploads.remove(command.Upload)
	}
	return true
}

// awaitLocation goes on looking for a producer's shards, with a pause while one of its queues is moving.
func (r *Router) awaitLocation(p *producer) (over bool) {
	over = p.locate(r)
	if !over && p.state == unlocated {
		r.head = sleeping
		r.client.After(locateAgainAfter, func() { r.head = underWay })
	}
	return over
}

// admit decides whether a message of a producer that has looked for its targets must be refused here, or wait.
func (p *producer) admit(r *Router, command *link.Command) (refusal *link.Error, wait bool) {
	if len(p.carriers) == 0 {
		p.state = unlocated
		return link.Errorf(link.Unavailable, "%s is moving to a shard that does not answer: send again later", p.targets[0]), false
	}
	for _, l := range p.carriers {
		if l.Down() {
			return l.uplink.Leaderless(0), false
		}
	}
	if command.Op == link.Stage || command.Tx != 0 {
		return nil, false
	}
	if command.Flags&link.Retry != 0 {
		p.blocked = false
	}
	// Statistics must show what the connection did before, and refusals must come in order.
	if (p.blocked || len(p.carriers) > 1 || p.targets[0].IsStatistics()) && !r.legs.idle() {
		return nil, true
	}
	if p.blocked {
		return link.Errorf(link.Blocked, "an earlier message is still waiting"), false
	}
	return nil, false
}

// turnBack refuses a message as a leader would. A chunk is just dropped, and its Send is refused.
func (r *Router) turnBack(command *link.Command, refusal *link.Error) {
	if command.Op == link.Stage {
		r.uploads.open(command.Upload).incomplete = true
		return
	}
	if command.Tx != 0 {
		r.transactions.open(command.Tx).state = incomplete // A Commit may be right behind.
	}
	if command.Upload != 0 && !isBlocked(refusal) {
		r.postToAll(r.uploads.remove(command.Upload).legs, &link.Command{Op: link.Discard, Upload: command.Upload})
	}
	r.answer(command, nil, refusal)
}

// startComposite sends a message to several shards as a transaction of its own.
func (p *producer) startComposite(r *Router, command *link.Command) (gone bool) {
	p.composite = r.edge.config.NewID()
	r.transactions.open(p.composite).legs = p.carriers
	r.postToAll(p.carriers, &link.Command{Op: link.Send, ID: p.id, Tx: p.composite, Upload: command.Upload,
		Count: command.Count, Bytes: command.Bytes, Data: command.Data})
	if command.Flags&link.Confirm != 0 {
		r.routeSync(nil)
	}
	return p.finishComposite(r, command)
}

func (p *producer) finishComposite(r *Router, command *link.Command) (gone bool) {
	commit := link.Command{Op: link.Commit, ID: uint64(r.id), Tx: p.composite, Flags: command.Flags & link.Force, Outcome: link.Unsent}
	if command.Upload != 0 {
		commit.Flags = link.Force // Its chunks are used up, so it could not be sent again.
	}
	refusal, over := r.transactions.find(p.composite).step(r, commit)
	if !over {
		return false
	}
	t := r.transactions.remove(p.composite)
	p.composite = 0
	if refusal != nil {
		r.postToAll(t.legs, &link.Command{Op: link.Abort, Tx: commit.Tx})
		r.turnBack(command, refusal)
	}
	if isBlocked(refusal) {
		r.client.After(compositeRetry, func() { r.client.Unblocked(p.id) })
	}
	r.uploads.remove(command.Upload)
	return true
}
