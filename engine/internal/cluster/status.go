package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/placement"
	"github.com/sluicemq/sluice/engine/link"
)

// Status implements admin.Cluster. It does no I/O and needs no leader.
func (c *Client) Status() admin.Status {
	p := c.watcher.view()
	status := admin.Status{
		Cluster: p.Cluster, Title: p.Title(), Replicas: p.Replicas, Members: []admin.Member{}, Rebalancing: p.Rebalancing,
		Moves: slices.Concat(p.replicaMoves(), p.queueMoves()), Certificates: p.certificates(),
	}
	for shard := range p.ShardIDs() {
		status.Shards = append(status.Shards, p.shardStatus(shard))
	}
	if leader := p.leader(link.Home); leader != nil {
		status.Leader = leader.Node
	} else {
		status.Problem = p.whyLeaderless(link.Home).Error()
	}
	for _, m := range p.Members {
		row := admin.Member{ID: m.ID, Name: m.Name, Address: m.Address, Role: p.role(link.Home, m), Draining: m.Draining, Leaving: m.Leaving}
		if m.Remote {
			row.Behind = p.behind(m).Milliseconds()
		}
		seen := p.up(m.ID)
		if seen != nil {
			row.Up, row.Ready = true, seen.Ready
			row.Bytes, row.DiskLimit = p.Used(m.ID, seen.replicaBytes()), seen.DiskLimit
			row.Crowded = p.crowded(m.ID)
			row.Stalled, row.DiskRoom, row.FullIn = seen.Trouble != "", seen.DiskRoom, seen.FullIn.Milliseconds()
			row.Problem = cmp.Or(seen.Trouble, seen.shortage())
		} else {
			row.Problem = p.fault(m).Error()
		}
		for _, shard := range p.HeldBy(m.ID) {
			r, _ := p.replicaOf(shard, m)
			row.Replicas++
			row.Lag += r.Lag
			row.Copied += r.Snapshot.Done
			row.ToCopy += r.Snapshot.Total
			if status.Shards[shard].Leader == m.ID {
				row.Leads++
			}
		}
		status.Members = append(status.Members, row)
	}
	return status
}

func (p view) shardStatus(shard link.ShardID) admin.Shard {
	s := admin.Shard{ID: int(shard)}
	if leader := p.leader(shard); leader != nil {
		r := leader.Shards[shard]
		s = admin.Shard{ID: int(shard), Leader: leader.Node, Queues: r.Queues, Topics: r.Topics, Messages: r.Messages, Bytes: r.Backlog, Problem: r.Obstacle}
	} else {
		s.Problem = p.whyLeaderless(shard).Error()
	}
	for _, h := range p.Holders(shard, placement.HoldsLocally) {
		if p.role(shard, h.Member) == admin.Learner {
			continue
		}
		s.Voters = append(s.Voters, h.ID)
		if p.works(shard, h) {
			s.Up++
		}
	}
	return s
}

// works reports whether a replica can store what its shard's leader sends it.
func (p view) works(shard link.ShardID, h placement.Holder) bool {
	seen := p.up(h.ID)
	if seen == nil || !seen.stores(shard) {
		return false
	}
	_, open := seen.Shards[shard]
	r, _ := p.replicaOf(shard, h.Member)
	return open && (r.Reachable || p.leader(shard) == nil || p.leader(shard).Node == h.ID)
}

// replicaMoves lists the replicas and leaderships that are not where they ought to be.
func (p view) replicaMoves() (moves []admin.Relocation) {
	for shard := range p.ShardIDs() {
		wanted, leader := p.Shards[shard], p.leader(shard)
		if leader == nil {
			continue
		}
		for _, h := range p.Holders(shard, placement.HoldsLocally) {
			if r, _ := p.replicaOf(shard, h.Member); !slices.Contains(wanted.Wanted, h.ID) {
				moves = append(moves, admin.Relocation{Kind: admin.DropReplica, Shard: int(shard), Node: h.ID})
			} else if !r.Voter {
				moves = append(moves, admin.Relocation{Kind: admin.AddReplica, Shard: int(shard), Node: h.ID, Bytes: r.Snapshot.Total, Copied: r.Snapshot.Done})
			}
		}
		if wanted.Leader != "" && wanted.Leader != leader.Node {
			moves = append(moves, admin.Relocation{Kind: admin.MoveLeader, Shard: int(shard), Node: wanted.Leader})
		}
	}
	return moves
}

// queueMoves lists the queues that are on their way, and then those that are planned to go.
func (p view) queueMoves() (moves []admin.Relocation) {
	leaving := map[string]bool{}
	for shard := range p.ShardIDs() {
		if leader := p.leader(shard); leader != nil {
			for _, q := range leader.Shards[shard].Moving {
				if q.LeavingFor != 0 {
					leaving[q.Name] = true
					moves = append(moves, admin.Relocation{Kind: admin.MoveQueue, Queue: q.Name, From: q.Shard, Shard: q.LeavingFor, Bytes: q.Bytes})
				}
			}
		}
	}
	if home := p.leader(link.Home); home != nil {
		for _, m := range home.Planned {
			if !leaving[m.Queues[0]] {
				moves = append(moves, admin.Relocation{
					Kind: admin.MoveQueue, Planned: true, Queue: m.Queues[0], With: len(m.Queues) - 1, From: int(m.From), Shard: int(m.To), Bytes: m.Bytes,
				})
			}
		}
	}
	return moves
}

func (p view) role(shard link.ShardID, m placement.Member) admin.Role {
	r, known := p.replicaOf(shard, m)
	switch leader := p.leader(shard); {
	case m.Remote:
		return admin.Remote
	case p.Replica(shard, m.ID) == 0:
		return admin.NoReplica
	case leader != nil && leader.Node == m.ID:
		return admin.Leader
	case known && !r.Voter:
		return admin.Learner
	}
	return admin.Follower
}

// Steer implements admin.Cluster.
func (c *Client) Steer(ctx context.Context, name string, course admin.Course) error {
	p := c.watcher.view()
	if p.Cluster == "" {
		return fmt.Errorf("%w: %w", admin.ErrUnavailable, p.whyLeaderless(link.Home))
	}
	m, err := p.Named(name)
	if err != nil {
		return err
	}
	return c.ask(ctx, request{Steer: &placement.Member{ID: m.ID, Draining: course != admin.Stay, Leaving: course == admin.Leave}})
}

// Failover gives the address at which this process's node takes a protocol, and those of all the other nodes that
// are not remote. It gives none in a gateway, or while one is unknown, since a client would forget that node for good.
func (c *Client) Failover(protocol string) (own string, others []string) {
	p := c.watcher.view()
	for _, m := range p.Members {
		switch seen := p.up(m.ID); {
		case m.Remote:
		case seen == nil || seen.Clients[protocol] == "":
			return "", nil
		case seen.address == inProcess:
			own = seen.Clients[protocol]
		default:
			others = append(others, seen.Clients[protocol])
		}
	}
	return own, others
}
