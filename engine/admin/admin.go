// Package admin is the JSON API under /api/v1/cluster and /api/v1/profiles: its documents, its handler and its client.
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
}

// Course is what is to become of a member.
type Course int

// The courses.
const (
	Stay  Course = iota
	Drain        // its replica moves away
	Leave        // it drains, and is then removed
)

// Status is the cluster as one process sees it.
type Status struct {
	Cluster  string `json:"cluster"`
	Replicas int    `json:"replicas"` // how many are wanted
	Leader   string `json:"leader"`   // a member's id, or empty
	// Problem says why there is no leader, or why replicas cannot move.
	Problem string   `json:"problem,omitempty"`
	Members []Member `json:"members"`
	// Processes are those on profiles. The command adds them, from ProfilesPath, since only a leader knows them.
	Processes []Process `json:"processes,omitempty"`
}

// Role is a member's part in replication.
type Role string

// The roles.
const (
	Leader    Role = "leader"
	Follower  Role = "follower"
	Learner   Role = "learner" // its replica has no vote, because it is arriving or going
	NoReplica Role = "none"
)

// Member is one node.
type Member struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	Address  string `json:"address"`
	Role     Role   `json:"role"`     // in the home shard
	Replicas int    `json:"replicas"` // how many it holds
	Up       bool   `json:"up"`
	Ready    bool   `json:"ready"`
	Draining bool   `json:"draining"`
	Leaving  bool   `json:"leaving"`
	Bytes    int64  `json:"bytes"` // of its replica on disk
	Lag      uint64 `json:"lag"`   // committed log entries that its replica lacks
	// Copied and ToCopy count the bytes of a snapshot that is on its way to it.
	Copied  int64  `json:"copied"`
	ToCopy  int64  `json:"to_copy"`
	Problem string `json:"problem,omitempty"` // why it is not up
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

// Voters counts the replicas that have a vote.
func (s Status) Voters() (count int) {
	for _, m := range s.Members {
		if m.Role == Leader || m.Role == Follower {
			count++
		}
	}
	return count
}
