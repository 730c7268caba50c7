// Package admin is the JSON API under /api/v1: its documents, its handler and its client.
package admin

import (
	"context"
	"errors"
)

// Path is where the API is served.
const Path = "/api/v1/cluster"

var (
	// ErrNoMember marks a request that names no member.
	ErrNoMember = errors.New("the cluster has no member")
	// ErrUnavailable marks a change that found no leader to make it. It may yet take effect.
	ErrUnavailable = errors.New("the cluster cannot be changed now")
)

// Cluster is what the API serves.
type Cluster interface {
	Status() Status
	// Steer records where a member, given by name, address or id, is to go. The leader then takes it there.
	Steer(ctx context.Context, member string, course Course) error
	// Queues asks each shard for its queues.
	Queues(ctx context.Context) ([]Queue, error)
	// Move starts to move a queue, and those that are kept with it, to another shard.
	Move(ctx context.Context, queue string, shard int) error
	// Rebalance has the moves that are due start without the usual wait.
	Rebalance(ctx context.Context) error
}

// Course is what is to become of a member.
type Course int

// A member stays, drains or leaves.
const (
	Stay  Course = iota
	Drain        // The member's replicas move away.
	Leave        // The member drains, and is then removed.
)

// Status is the cluster as one process sees it.
type Status struct {
	Cluster  string `json:"cluster"`
	Title    string `json:"name"`     // It is empty for a single node that has not been given a cluster's name.
	Replicas int    `json:"replicas"` // Each shard is to have so many.
	Leader   string `json:"leader"`   // It is the id of the member that leads the home shard, or empty.
	// Problem says why the home shard has no leader.
	Problem string       `json:"problem,omitempty"`
	Members []Member     `json:"members"`
	Shards  []Shard      `json:"shards"`
	Moves   []Relocation `json:"moves,omitempty"`
	// Rebalancing is set from a Rebalance until nothing is left to move.
	Rebalancing bool `json:"rebalancing"`
	// Certificates says when that of each node and gateway ends, in Unix milliseconds.
	Certificates map[string]int64 `json:"certificates,omitempty"`
	// Processes are those on profiles. The command adds them, from ProfilesPath, since only a leader knows them.
	Processes []Process `json:"processes,omitempty"`
}

// Role is a member's part in replication.
type Role string

// These are the roles that a member can have in a shard.
const (
	Leader    Role = "leader"
	Follower  Role = "follower"
	Learner   Role = "learner" // Its replica has no vote, because it is arriving or going.
	Remote    Role = "remote"  // It copies every shard, and never votes.
	NoReplica Role = "none"
)

// Member is one node.
type Member struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	Address   string `json:"address"`
	Role      Role   `json:"role"`     // This is its role in the home shard.
	Replicas  int    `json:"replicas"` // It holds so many replicas.
	Leads     int    `json:"leads"`    // So many of its replicas lead.
	Up        bool   `json:"up"`
	Ready     bool   `json:"ready"`
	Draining  bool   `json:"draining"`
	Leaving   bool   `json:"leaving"`
	Bytes     int64  `json:"bytes"` // Its replicas take so much of the disk.
	DiskLimit int64  `json:"disk_limit"`
	Crowded   bool   `json:"crowded"` // It is near its disk limit.
	Lag       uint64 `json:"lag"`     // Its replicas lack so many committed entries.
	Stalled   bool   `json:"stalled"` // It cannot write.
	// DiskRoom is how much more it can store before it holds producers back. While its disk is filling, FullIn is how many
	// milliseconds that will last.
	DiskRoom int64 `json:"disk_room"`
	FullIn   int64 `json:"full_in"`
	// Behind is, for a remote replica, the age in milliseconds of the oldest change that it lacks.
	Behind int64 `json:"behind"`
	// Copied and ToCopy count the bytes of a snapshot that is on its way to it.
	Copied  int64  `json:"copied"`
	ToCopy  int64  `json:"to_copy"`
	Problem string `json:"problem,omitempty"` // It says why the member is not up, or cannot write or catch up.
}

// Find returns the members that have this name, address or id.
func (s Status) Find(member string) (found []Member) {
	for _, m := range s.Members {
		if member == m.ID || member == m.Name || member == m.Address {
			found = append(found, m)
		}
	}
	return found
}

// Name returns the name of the member that has an id, or else the id.
func (s Status) Name(id string) string {
	if found := s.Find(id); len(found) > 0 {
		return found[0].Name
	}
	return id
}

// Voters counts the replicas that have a vote, in the shard that has the fewest.
func (s Status) Voters() int { return s.fewest(func(shard Shard) int { return len(shard.Voters) }) }

// ReplicasUp counts those of them that are at work, in the shard that has the fewest.
func (s Status) ReplicasUp() int { return s.fewest(func(shard Shard) int { return shard.Up }) }

func (s Status) fewest(of func(Shard) int) (count int) {
	for i, shard := range s.Shards {
		if i == 0 || of(shard) < count {
			count = of(shard)
		}
	}
	return count
}
