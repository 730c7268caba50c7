package route

import (
	"encoding/binary"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
)

// A transaction with work on one shard is committed there with one command. One with work on several has a parallel
// commit, which takes one round of syncs: each shard logs its vote, and they are then told the outcome.
//
//	working ──► preparing ──► committed
//	   ▲            │
//	   └────────────┘ refused: to be aborted, or tried again if it was only Blocked
//
// These hold throughout:
//
//  1. The transaction is committed if and only if every one of its shards has logged its vote. Nobody decides.
//  2. A shard is told to commit only after all have voted, and to abort only after one has refused and will never be
//     asked again. An edge that cannot learn all the votes tells the shards to ask each other, as they would if it had died.
//  3. A shard that has voted is not asked again, for it may since have learnt the outcome and forgotten the transaction.
//  4. The connection's later commands wait until the last step is posted, and the Commit is not done before every shard
//     has acted on it. So each leg has one probe at a time, and the client's reply is a barrier on every shard.
//  5. No step has to be undone after a failover, since the uplinks have each command acted on exactly once.
//
// Work on an XA branch ends with EndBranch, and is decided later at home. So the other shards prepare in place of voting,
// and home is then handed the transaction, in the state handingOver.
type transaction struct {
	legs    legs // that have work
	unready legs // that have yet to vote, or to prepare
	state   commitState
	stamp   uint64 // when the edge first began to commit it
}

type commitState uint8

const (
	working     commitState = iota
	preparing               // The shards have been asked to vote, or to prepare.
	handingOver             // Home has been asked to take a part of an XA branch.
	incomplete              // Some of the work never reached its shard, so it can only be aborted.
)

// step takes a Commit or an EndBranch as far as the shards' answers allow, and reports whether it is over.
func (t *transaction) step(r *Router, end link.Command) (refusal *link.Error, over bool) {
	if t.state == incomplete {
		return errIncomplete, true
	}
	if r.givenUp { // The client is not told either way, and the shards can agree without the edge.
		t.inform(r, end, link.Doubt)
		t.legs = nil // An Abort must not reach a shard that has voted.
		return nil, true
	}

	if t.state == working {
		t.prepare(r, end)
	}

	if t.state == preparing {
		if !t.legs.idle() {
			return nil, false
		}
		t.state = working
		if refusal := t.countVotes(); refusal != nil {
			return refusal, true
		}
		if end.Op == link.Commit {
			t.inform(r, end, link.Commit)
			return nil, true
		}
		t.handOver(r, end)
	}

	if !r.Home().idle() {
		return nil, false
	}
	t.state = working
	return refusalIn(&r.Home().answer), true
}

func (t *transaction) prepare(r *Router, end link.Command) {
	if t.stamp == 0 {
		t.stamp = uint64(r.edge.config.Now().UnixMilli())
		t.unready = slices.DeleteFunc(slices.Clone(t.legs), func(l *Leg) bool { return end.Op == link.EndBranch && l == r.Home() })
	}
	ask := link.Command{Op: link.Vote, ID: end.ID, Tx: end.Tx, Flags: end.Flags, Outcome: end.Outcome, Count: t.stamp}
	if end.Op == link.EndBranch {
		ask.Op = link.Prepare
	}
	for _, l := range t.legs {
		ask.Data = binary.AppendUvarint(ask.Data, uint64(l.Shard()))
	}
	for _, l := range t.unready {
		r.probe(l, ask)
	}
	t.state = preparing
}

// countVotes returns why a shard is not ready, or nil if all are. A final refusal counts before Blocked.
func (t *transaction) countVotes() (refusal *link.Error) {
	t.unready = slices.DeleteFunc(t.unready, func(l *Leg) bool { return l.answer.Code == 0 })
	for _, l := range t.unready {
		if refusal == nil || isBlocked(refusal) {
			refusal = refusalIn(&l.answer)
		}
	}
	return refusal
}

func (t *transaction) handOver(r *Router, end link.Command) {
	branch, _ := link.Decode[link.Branch](end.Data) // The edge itself has encoded it.
	for _, l := range t.legs {
		if l != r.Home() {
			branch.Shards = append(branch.Shards, l.Shard())
		}
	}
	end.Count = t.stamp
	end.Data = link.Encode(branch)
	r.probe(r.Home(), end)
	t.state = handingOver
}

func (t *transaction) inform(r *Router, command link.Command, op link.Op) {
	command.Op = op
	command.Data = nil
	for _, l := range t.legs {
		r.inform(l, command)
	}
}

func (r *Router) routeCommit(command *link.Command) (gone bool) {
	t := r.transactions.open(command.Tx)
	if command.Op == link.EndBranch {
		t.legs.add(r.Home())
	}
	if t.state == working && len(t.legs) <= 1 {
		r.postToAll(t.legs, command)
		return true
	}
	refusal, over := t.step(r, *command)
	if refusal == nil {
		return over
	}
	if !isBlocked(refusal) {
		r.postToAll(t.legs, &link.Command{Op: link.Abort, Tx: command.Tx, Outcome: command.Outcome})
	}
	r.answer(command, nil, refusal)
	return true
}

// Forget drops what the router knows of a transaction whose Commit or EndBranch is done and was not Blocked.
func (r *Router) Forget(tx uint64) { r.transactions.remove(tx) }
