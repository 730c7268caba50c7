package cluster

import (
	"context"
	"fmt"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/link"
)

// Status implements admin.Cluster. It does no I/O and needs no leader.
func (c *Client) Status() admin.Status {
	p := c.survey.look()
	status := admin.Status{Cluster: p.Cluster, Replicas: p.Replicas, Members: []admin.Member{}}
	if leader := p.leader(link.Home); leader != nil {
		status.Leader, status.Problem = leader.Node, leader.Shards[link.Home].Obstacle
	} else {
		status.Problem = p.whyLeaderless(link.Home).Error()
	}
	for _, m := range p.Members {
		row := admin.Member{ID: m.ID, Name: m.Name, Address: m.Address, Role: p.role(link.Home, m), Draining: m.Draining, Leaving: m.Leaving}
		seen := p.up(m.ID)
		if seen != nil {
			row.Up, row.Ready = true, seen.Ready
		} else {
			row.Problem = p.fault(m).Error()
		}
		for _, shard := range p.heldBy(m.ID) {
			r, _ := p.replicaOf(shard, m)
			row.Replicas++
			row.Lag, row.Copied, row.ToCopy = row.Lag+r.Lag, row.Copied+r.Snapshot.Done, row.ToCopy+r.Snapshot.Total
			if seen != nil {
				row.Bytes += seen.Shards[shard].Bytes
			}
		}
		status.Members = append(status.Members, row)
	}
	return status
}

func (p picture) role(shard link.ShardID, m member) admin.Role {
	r, known := p.replicaOf(shard, m)
	switch leader := p.leader(shard); {
	case p.replica(shard, m.ID) == 0:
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
	p := c.survey.look()
	if p.Cluster == "" {
		return fmt.Errorf("%w: %w", admin.ErrUnavailable, p.whyLeaderless(link.Home))
	}
	m, err := p.named(name)
	if err != nil {
		return err
	}
	return c.ask(ctx, request{Steer: &member{ID: m.ID, Draining: course != admin.Stay, Leaving: course == admin.Leave}})
}

// Failover lists the AMQP addresses of the other nodes that are fit to take clients.
func (c *Client) Failover() (addresses []string) {
	p := c.survey.look()
	for _, m := range p.Members {
		if seen := p.up(m.ID); seen != nil && seen.address != inProcess && seen.Ready && !m.Draining && seen.AMQP != "" {
			addresses = append(addresses, seen.AMQP)
		}
	}
	return addresses
}
