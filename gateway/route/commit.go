package route

import (
	"cmp"
	"encoding/binary"

	"github.com/sluicemq/sluice/engine/link"
)

// A transaction with work on one shard is committed there with one command. One with work on several has a two-phase
// commit. Home is its coordinator, even if it has none of the work, and the other shards are its participants.
//
//	working ──► preparing ──► deciding ──► committed
//	   ▲            │             │
//	   └────────────┴─────────────┘ refused: to be aborted, or tried again if it was only Blocked
//
// Work on an XA branch ends in the same way, with EndBranch in place of Commit. Home then logs that it has the
// transaction, and the participants stay prepared until home tells them how the branch has ended.
//
// These hold throughout:
//
//  1. The transaction is committed if and only if home has logged that. The edge drives the steps, but decides nothing.
//  2. Home is asked only after every participant has logged that it is prepared.
//  3. A participant is told to commit only after home has, and to abort only while home has not and never will be
//     asked again. An edge that cannot learn home's decision tells it to ask home, as it would if the edge had died.
//  4. The connection's later commands wait until the last step is posted, and the Commit is not done before the
//     participants are. So each leg has one probe at a time, and the client's reply is a barrier on every shard.
//  5. No step has to be undone after a failover, since the uplinks have each command acted on exactly once.
type transaction struct {
	legs  legs // that have work
	state commitState
	stamp uint64 // when the edge first began to commit it
}

type commitState uint8

const (
	working    commitState = iota
	preparing              // The participants have been asked to prepare.
	deciding               // Home has been asked to commit.
	incomplete             // Some of the work never reached its shard, so it can only be aborted.
)

// step takes the commit as far as the shards' answers allow, and reports whether it is over.
func (t *transaction) step(r *Router, commit link.Command) (refusal *link.Error, over bool) {
	home := r.Home()
	if t.state == incomplete {
		return errIncomplete, true
	}
	if r.givenUp { // The client is not told either way, and the shards can agree without the edge.
		t.informParticipants(r, commit, link.Doubt)
		r.inform(home, link.Command{Op: link.Abort, Tx: commit.Tx, Outcome: link.Abandon})
		return nil, true
	}

	if t.state == working {
		t.stamp = cmp.Or(t.stamp, uint64(r.edge.config.Now().UnixMilli()))
		prepare := t.describe(link.Command{Op: link.Prepare, ID: commit.ID, Tx: commit.Tx, Flags: commit.Flags, Outcome: commit.Outcome})
		for l := range t.participants {
			r.probe(l, prepare)
		}
		t.state = preparing
	}

	if t.state == preparing {
		if !t.legs.idle() {
			return nil, false
		}
		if refusal := t.objection(); refusal != nil {
			t.state = working
			return refusal, true
		}
		r.probe(home, t.describe(commit))
		t.state = deciding
	}

	if !home.idle() {
		return nil, false
	}
	t.state = working
	refusal = refusalIn(&home.answer)
	if refusal == nil && commit.Op == link.Commit {
		t.informParticipants(r, commit, link.Commit)
	}
	return refusal, true
}

func (t *transaction) participants(yield func(*Leg) bool) {
	for _, l := range t.legs {
		if l.Shard() != link.Home && !yield(l) {
			return
		}
	}
}

func (t *transaction) informParticipants(r *Router, command link.Command, op link.Op) {
	command.Op = op
	command.Data = nil
	for l := range t.participants {
		r.inform(l, command)
	}
}

// describe completes a Prepare, or the Commit or EndBranch that home is to get.
func (t *transaction) describe(command link.Command) link.Command {
	command.Count = t.stamp
	if command.Op != link.EndBranch {
		for _, l := range t.legs {
			command.Data = binary.AppendUvarint(command.Data, uint64(l.Shard()))
		}
		return command
	}
	branch, _ := link.Decode[link.Branch](command.Data) // The edge itself has encoded it.
	for l := range t.participants {
		branch.Shards = append(branch.Shards, l.Shard())
	}
	command.Data = link.Encode(branch)
	return command
}

// objection is why a participant has not prepared, or nil if all have. A final refusal counts before Blocked.
func (t *transaction) objection() (refusal *link.Error) {
	for l := range t.participants {
		if refusal == nil || isBlocked(refusal) {
			refusal = cmp.Or(refusalIn(&l.answer), refusal)
		}
	}
	return refusal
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
