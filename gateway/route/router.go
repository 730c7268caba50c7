package route

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/internal/fifo"
)

// Client is the connection whose commands a Router routes. Except for Hold, it is called with the connection locked.
type Client interface {
	// Hold locks the connection, unless it is held already, until the end of the present batch of events.
	Hold()
	// After takes a step later, with the connection locked.
	After(d time.Duration, step func())
	// Waiting reports whether anything is to follow once the commands issued so far are done.
	Waiting() bool

	// Answered gives the result or the refusal of a command, which is as it was issued and has its number in Seq.
	// The command is not done yet.
	Answered(command *link.Command, result []byte, refusal *link.Error)
	// Revoked says that a command which counted as done has been refused after all. The connection must be closed.
	Revoked(reason *link.Error)
	// Fed gives the link.Subscribed of a consumer, ahead of the messages that it is to get from a shard's feed.
	Fed(consumer uint64, shard link.ShardID, terms []byte)
	// Unblocked stands for the leader's event of that name, for a producer whose targets are on several shards.
	Unblocked(producer uint64)

	// Suspend adds the deliveries that the connection holds, and forgets the credit and fetches on that shard.
	Suspend(held *Claims)
	// Resume asks afresh for credit, chunks and room in full queues.
	Resume()
}

// Router takes one connection's commands to the shards, as link.ShardID describes. It numbers them itself. They go
// in order, and one is done when it and all before it are done everywhere. A command that cannot go yet holds back
// those behind it.
type Router struct {
	edge        *Edge
	client      Client
	id          message.ConnectionID
	legs        legs   // with home first
	description []byte // the encoded link.Connection, once home has taken it

	batch    *batch
	era      uint64 // While it lasts, only Settles have been added to the batch, so any of them may grow.
	unsynced bool

	issued, routed, done uint64                   // the last command that has come so far
	inFlight             int                      // the cost of the commands that uplinks keep
	pending              fifo.Queue[link.Command] // issued, and not yet routed
	head                 headState
	// givenUp says that the client has been told of a shard that is down, so nothing need wait for such a shard.
	givenUp bool

	producers    table[producer] // but for those that were opened while home was the only shard
	consumers    table[legs]     // on shards other than home
	uploads      table[upload]
	transactions table[transaction]
}

// headState is the state of the command that is next to be routed.
type headState uint8

const (
	untried  headState = iota
	underWay           // It has gone in part, and waits for a shard.
	sleeping           // It waits for a timer, since its queue is moving.
)

// NewRouter makes the router of a connection.
func (e *Edge) NewRouter(id message.ConnectionID, client Client) *Router {
	r := &Router{edge: e, client: client, id: id, era: 1}
	r.legs = legs{{router: r, uplink: e.home}}
	return r
}

// Issued is the number of the last command that has been issued.
func (r *Router) Issued() uint64 { return r.issued }

// Done is the number up to which all commands are done, or have been answered early.
func (r *Router) Done() uint64 { return r.done }

// InFlight is the memory, in bytes, of the commands that are on their way to a leader.
func (r *Router) InFlight() int { return r.inFlight }

// Stalled reports whether a command has to wait before it can be routed.
func (r *Router) Stalled() bool { return r.pending.Len() > 0 }

// Shards is the number of shards that the connection has used.
func (r *Router) Shards() int { return len(r.legs) }

// Uplinks yields the uplinks whose windows the connection has to respect. Others' commands for a shard that is down
// must not stop a connection that has none there.
func (r *Router) Uplinks(yield func(*Uplink) bool) {
	for _, l := range r.legs {
		if (!l.idle() || len(r.legs) == 1) && !yield(l.uplink) {
			return
		}
	}
}

// Flush routes and submits what has been issued, and reports whether that has made any command done. It must come
// before the connection is unlocked: a resume would not find the deliveries that a command in the batch names.
func (r *Router) Flush() (advanced bool) {
	if r.batch == nil && r.pending.Len() == 0 && !slices.ContainsFunc(r.legs, r.mustHurry) {
		return false
	}
	b := r.openBatch()
	for r.pending.Len() > 0 && r.pass(r.pending.At(0)) {
		r.pending.Pop()
	}
	passed := 0
	for r.pending.Len() == 0 && passed < len(b.commands) && r.pass(&b.commands[passed]) {
		passed++
	}
	for _, command := range b.commands[passed:] {
		r.pending.Push(command)
	}
	if r.head != sleeping {
		r.locateAhead()
	}
	for _, l := range r.legs {
		if r.mustHurry(l) {
			r.inform(l, link.Command{Op: link.Sync, ID: uint64(r.id)})
		}
	}
	for i, commands := range b.routed {
		if len(commands) > 0 {
			r.legs[i].uplink.submit(r.legs[i], commands)
			clear(commands)
			b.routed[i] = commands[:0]
		}
	}
	r.closeBatch()
	return r.advance()
}

func (r *Router) waiting() bool { return r.pending.Len() > 0 || r.client.Waiting() }

// mustHurry reports whether a shard is putting off a sync that the connection has come to wait for.
func (r *Router) mustHurry(l *Leg) bool { return l.deferring && !l.idle() && r.waiting() }

// pass routes the next command as far as it can, and reports whether all of it has gone.
func (r *Router) pass(command *link.Command) (gone bool) {
	if r.head == sleeping {
		return false
	}
	if !r.route(command) {
		r.head = max(r.head, underWay)
		return false
	}
	r.head = untried
	if command.Op.Numbered() {
		r.routed++
	}
	return true
}

// route reports whether the command has gone. If not, it is called again whenever something has happened.
func (r *Router) route(command *link.Command) (gone bool) {
	switch command.Op {
	case link.Send, link.Stage:
		return r.routeMessage(command)
	case link.Settle, link.Credit, link.Drain, link.Fetch, link.Bury:
		r.routeByTag(*command)
	case link.Sync:
		r.routeSync(nil)
	case link.Subscribe, link.CreateTemporary:
		// What follows may go to another shard, and must find the subscription, or the reply's queue, in place.
		if r.head == untried {
			r.post(r.Home(), command)
		}
		return !r.edge.sharded.Load() || r.Home().idle() && !slices.ContainsFunc(r.legs, (*Leg).joining) || r.subscribesNext()
	case link.OpenProducer:
		if command.Data != nil { // locateAhead may have sent it.
			r.post(r.Home(), command)
			command.Data = nil
		}
	case link.Commit, link.EndBranch:
		return r.routeCommit(command)
	case link.Abort:
		r.postToAll(r.transactions.remove(command.Tx).legs, command)
	case link.Discard:
		r.postToAll(r.uploads.remove(command.Upload).legs, command)
	case link.Unlocate:
		r.producers.find(command.ID).unlocate(r)
	case link.Unsubscribe:
		r.routeEnding(command, r.consumers.remove(command.ID))
	case link.CloseProducer:
		r.routeEnding(command, r.producers.remove(command.ID).openOn)
	case link.CloseConnection:
		r.routeEnding(command, r.legs)
	default:
		r.post(r.Home(), command)
	}
	return true
}

func (r *Router) routeByTag(command link.Command) {
	l := r.leg(ShardOf(command.Tag))
	command.Tag = withoutShard(command.Tag)
	if command.Tx != 0 {
		r.transactions.open(command.Tx).legs.add(l)
	}
	if command.Op == link.Settle && (command.Tx != 0 || command.Outcome == link.Ack) && !r.waiting() {
		command.Flags |= link.Deferrable
	}
	r.post(l, &command)
}

// subscribesNext reports whether the first pending command is followed by a Subscribe, which can do the waiting
// for both.
func (r *Router) subscribesNext() bool {
	for i := 1; i < min(r.pending.Len(), 4); i++ {
		if op := r.pending.At(i).Op; op != link.Credit {
			return op == link.Subscribe
		}
	}
	return false
}

// routeEnding closes something at home, and on the other shards where it has a part.
func (r *Router) routeEnding(command *link.Command, parts legs) {
	r.post(r.Home(), command)
	for _, l := range parts {
		if l != r.Home() {
			r.inform(l, *command)
		}
	}
}

// routeSync makes a barrier of each shard that needs one. A confirmed Send is one on its own shard, and then
// only unsynced messages count on the others.
func (r *Router) routeSync(confirmed *Leg) {
	for _, l := range r.legs {
		command := link.Command{Op: link.Sync, ID: uint64(r.id)}
		switch {
		case l == confirmed:
		case l.unsynced:
			r.post(l, &command)
		case l.unfenced && confirmed == nil:
			r.inform(l, command)
		default:
			continue
		}
		l.unsynced, l.unfenced = false, false
	}
}

// answered takes a shard's Answer to whoever waits for it.
func (r *Router) answered(kept *keptCommand, answer *link.Event) {
	switch l := kept.from; {
	case kept.answeredEarly() && answer.Code != 0:
		r.client.Revoked(link.Errorf(link.Unavailable, "a new leader has refused what the last one allowed (%s): connect again", answer.Data))
	case kept.place <= l.passed || kept.number == unanswered:
	case kept.Op == link.Locate:
		r.producers.find(kept.ID).takeAnswer(l, answer.Data)
	case kept.number == probe:
		l.answer = *answer
	default:
		command := kept.Command
		command.Seq = kept.number
		if kept.volatile {
			command.Flags |= Volatile
		}
		r.answer(&command, answer.Data, refusalIn(answer))
	}
}

func (r *Router) answer(command *link.Command, result []byte, refusal *link.Error) {
	if command.Op == link.Send && isBlocked(refusal) {
		if p := r.producers.find(command.ID); p != nil {
			p.blocked = true
		}
	}
	r.client.Answered(command, result, refusal)
}

func refusalIn(event *link.Event) *link.Error {
	if event.Code == 0 {
		return nil
	}
	return &link.Error{Code: event.Code, Text: string(event.Data)}
}

func isBlocked(refusal *link.Error) bool { return refusal != nil && refusal.Code == link.Blocked }

// acted takes a shard's word that the connection need not wait for a command, or for those before it.
func (r *Router) acted(kept *keptCommand, event *link.Event) {
	if kept.Op == link.Locate {
		r.answered(kept, event)
	}
	kept.from.early = kept.place
	kept.from.passUpTo(kept.place)
}

// finished notes that a shard has done more of the connection's commands.
func (r *Router) finished(p progress) {
	r.inFlight -= p.bytes
	p.leg.passUpTo(p.place)
}

// advance works out how far the connection's commands are done, and reports whether that is further than before.
func (r *Router) advance() bool {
	done := r.routed
	for _, l := range r.legs {
		if !l.idle() {
			done = min(done, *l.awaited.At(0)-1)
		}
		if l.joining() {
			done = min(done, l.joins.At(0).done)
		}
	}
	before := r.done
	r.done = max(r.done, done)
	return r.done > before
}

// CheckShards stops waiting for the shards that are down, if the connection has commands for one or needs it for its
// consumers. It then returns the reason, for which the client must be dismissed. It is due about once a second.
func (r *Router) CheckShards(needs func(link.ShardID) bool) (reason *link.Error) {
	r.pending.Trim()
	for _, l := range r.legs {
		l.awaited.Trim()
		l.joins.Trim()
		if !l.Down() || r.edge.sharded.Load() && l.idle() && !needs(l.Shard()) {
			continue
		}
		if refusal := l.uplink.Leaderless(0); refusal != nil {
			reason = refusal
			r.giveUp(l)
		}
	}
	return reason
}

// Orphan counts all commands, present and future, as done. It is for the connections of an Edge that has expired.
func (r *Router) Orphan() {
	for _, l := range r.legs {
		r.giveUp(l)
	}
	r.done = Never - 1
}

// Never is a number that Done does not reach.
const Never = 1<<64 - 1

func (r *Router) giveUp(l *Leg) {
	r.givenUp = true
	l.passUpTo(l.passed + uint64(l.awaited.Len()))
}
