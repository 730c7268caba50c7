package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/ledger"
	"github.com/sluicemq/sluice/engine/internal/placement"
	"github.com/sluicemq/sluice/engine/internal/rebalance"
	"github.com/sluicemq/sluice/engine/internal/wire"
	"github.com/sluicemq/sluice/engine/link"
)

// request is for a shard's leader. An empty one reads the roster.
type request struct {
	Shard  link.ShardID // It is the home shard for every request but Queues.
	Queues bool

	Register  *placement.Member
	proposal  // It goes with Register.
	Steer     *placement.Member
	Release   *releasing
	Renew     *renewal
	Rebalance bool
	Move      *rebalance.Move
	Ledger    *ledgerSwap
}

// proposal is a node's settings for the whole cluster. One that is zero changes nothing.
type proposal struct {
	Name             string
	Replicas, Shards int
}

// releasing says that a node's replica is no longer in its Raft group, and so may be deleted.
type releasing struct {
	Shard link.ShardID
	Node  string
	planBasis
}

// planBasis is the roster and the leadership from which a step was planned.
type planBasis struct{ Version, Term uint64 }

type response struct {
	Roster placement.Roster
	Queues []admin.Queue
	Ledger ledger.Stored
	// A Refusal is final. After a Failure the request is worth repeating.
	Refusal, Failure string
}

func (n *Node) serveRequest(ctx context.Context, conn net.Conn, _ wire.Greeting) {
	_ = conn.SetDeadline(time.Now().Add(requestPatience)) // If this fails, so does the read.
	var q request
	if wire.Receive(conn, &q) == nil {
		_ = wire.Send(conn, n.carryOut(ctx, q)) // If this fails, the caller asks again.
	}
}

func (n *Node) carryOut(ctx context.Context, q request) (a response) {
	held, err := n.slots.held(q.Shard)
	switch {
	case err != nil:
	case q.Ledger != nil:
		return n.swapLedger(ctx, *q.Ledger)
	case q.Queues:
		a.Queues, err = n.slots.all()[q.Shard].listQueues(ctx)
	case q.Move != nil:
		err = n.startMove(ctx, held, *q.Move)
	default:
		p := n.watcher.view()
		return n.editRoster(ctx, func(r *placement.Roster) error { return n.amend(r, q, p) })
	}
	if err != nil && q.Move != nil && !transient(err) {
		a.Refusal = err.Error()
	} else if err != nil {
		a.Failure = err.Error()
	}
	return a
}

func (n *Node) amend(r *placement.Roster, q request, p view) error {
	switch {
	case q.Register != nil:
		if err := n.admit(*q.Register); err != nil {
			return err
		}
		r.Name = cmp.Or(q.Name, r.Name)
		r.Replicas = cmp.Or(q.Replicas, r.Replicas)
		r.ShardCount = cmp.Or(q.Shards, r.ShardCount)
		return r.Register(*q.Register)
	case q.Steer != nil:
		return r.SetCourse(q.Steer.ID, q.Steer.Draining, q.Steer.Leaving)
	case q.Renew != nil:
		r.Renew(q.Renew.Shard, q.Renew.Node, q.Renew.Replica)
	case q.Rebalance:
		r.Rebalancing = true
	case q.Release != nil:
		// A leader that has been deposed cannot know that its successor has not taken the replica back.
		shard := q.Release.Shard
		if leader := p.leader(shard); leader == nil || q.Release.planBasis != (planBasis{r.Version, leader.Shards[shard].Term}) {
			return errStalePlan
		}
		delete(r.Shards[shard].Holders, q.Release.Node)
	}
	return nil
}

// editRoster changes and rearranges the roster in one step, if this node leads home, and answers with the
// committed result.
func (n *Node) editRoster(ctx context.Context, edit func(*placement.Roster) error) response {
	home, err := n.slots.held(link.Home)
	if err != nil {
		return response{Failure: err.Error()}
	}
	p := n.watcher.view()
	var a response
	err = home.EditRoster(ctx, func(stored []byte) []byte {
		if stored == nil {
			stored = encode(p.Roster) // The founders agreed on it before there was a log.
		}
		err := json.Unmarshal(stored, &a.Roster)
		if err == nil {
			err = edit(&a.Roster)
		}
		if err != nil {
			a.Refusal = err.Error()
			return stored
		}
		a.Roster.Arrange(p.outlook(n.config.ReplaceAfter))
		a.Roster.Prune()
		if !bytes.Equal(encode(a.Roster), stored) {
			a.Roster.Version++
		}
		return encode(a.Roster)
	})
	if err == nil && a.Refusal == "" {
		err = n.watcher.adopt(a.Roster)
	}
	if err != nil {
		return response{Failure: err.Error()}
	}
	return a
}
