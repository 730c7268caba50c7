// Package placement decides which nodes hold the replicas of each shard, and which of them leads it. It does no
// I/O and reads no clock.
//
// The leader of the home shard writes the target into the Roster with Arrange. The leader of each shard then asks
// Situation.Next for one safe step at a time toward it.
package placement

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/link"
)

const defaultReplicas = 3

// ErrRemoved refuses a node that was once a member.
var ErrRemoved = errors.New("this node has been removed from its cluster: to add it again, start it with an empty --data and --join")

// Roster is the cluster's members. One that has been shared never changes. The zero value is "no cluster yet".
type Roster struct {
	Cluster  string
	Name     string `json:",omitempty"` // It is empty unless an operator has given one.
	Version  uint64
	Replicas int // How many replicas each shard is to have.
	Members  []Member
	Removed  []string
	Former   []string // The clusters from whose members' directories this one was restored.
	Shards   []Shard  // They are indexed by id.
	// ShardCount is how many shards are wanted besides home. Zero is one for each node, unless there is only one.
	ShardCount int
	// Rebalancing asks for the moves that are due to start without the usual wait, until none is left.
	Rebalancing bool
}

// Shard says where a shard's replicas are.
type Shard struct {
	// Wanted are the nodes that ought to hold it, and Leader is the one that ought to lead it, if that matters.
	Wanted []string
	Leader string
	// Holders has the Raft id of each node's replica. No id is given twice, so a node that is told another
	// may delete what it has.
	Holders     map[string]uint64
	LastReplica uint64
	// Founders are the first voters, from which each of them starts its log.
	Founders []replica.Member
}

// Member is a node in the roster.
type Member struct {
	ID, Name, Address string
	// Draining asks for its replicas to move away, and Leaving for it to be removed after that.
	Draining, Leaving bool
	// Remote says that it has a copy of every shard, and never a vote. It is so for as long as it is a member.
	Remote bool
}

// MayVote reports whether a member can be given replicas that count.
func (m Member) MayVote() bool { return !m.Draining && !m.Remote }

// copiesAll reports whether a member is to have a copy of every shard, besides those that are wanted.
func (m Member) copiesAll() bool { return m.Remote && !m.Draining }

// Holder is a member with the Raft id of its replica of one shard, or zero if it has none.
type Holder struct {
	Member
	Replica uint64
}

// AsReplica has the node's id in place of an address, so that Raft need not hear of a node that moves.
func (h Holder) AsReplica() replica.Member {
	return replica.Member{ID: h.Replica, Name: h.Name, Address: h.ID}
}

// NewRoster founds a cluster. Zero stands for the default number of replicas, or of shards.
func NewRoster(id string, founders []Member, replicas, shards int) Roster {
	r := Roster{Cluster: id, Version: 1, Replicas: cmp.Or(replicas, defaultReplicas), ShardCount: shards, Members: founders}
	r.Arrange(Outlook{})
	return r
}

// Title is what the cluster is called. It is empty for a single node that has not been given a name.
func (r Roster) Title() string {
	if r.Name == "" && len(r.Members) > 1 {
		return fmt.Sprintf("sluice-%.8s", r.Cluster)
	}
	return r.Name
}

// ShardIDs lists the shards in order.
func (r Roster) ShardIDs() iter.Seq[link.ShardID] {
	return func(yield func(link.ShardID) bool) {
		for id := range link.ShardID(len(r.Shards)) {
			if !yield(id) {
				return
			}
		}
	}
}

// Replica returns the id of a node's replica of a shard, or zero.
func (r Roster) Replica(shard link.ShardID, node string) uint64 {
	if int(shard) >= len(r.Shards) {
		return 0
	}
	return r.Shards[shard].Holders[node]
}

// HeldBy lists the shards of which a node has a replica.
func (r Roster) HeldBy(node string) (shards []link.ShardID) {
	for shard := range r.ShardIDs() {
		if r.Replica(shard, node) != 0 {
			shards = append(shards, shard)
		}
	}
	return shards
}

// Used is the room that a node's replicas take, given the size of each, without any that it is about to delete.
func (r Roster) Used(node string, sizes map[link.ShardID]int64) (bytes int64) {
	for _, shard := range r.HeldBy(node) {
		bytes += sizes[shard]
	}
	return bytes
}

// Holders lists the members that pass a test, each with its replica of a shard.
func (r Roster) Holders(shard link.ShardID, passes func(Holder) bool) (list []Holder) {
	for _, m := range r.Members {
		if h := (Holder{m, r.Replica(shard, m.ID)}); passes(h) {
			list = append(list, h)
		}
	}
	return list
}

// Holds is the test for Holders that passes the members which have a replica.
func Holds(h Holder) bool { return h.Replica != 0 }

// HoldsLocally is Holds, but passes no remote replica.
func HoldsLocally(h Holder) bool { return Holds(h) && !h.Remote }

// Find returns a member, or nil.
func (r Roster) Find(id string) *Member {
	if i := slices.IndexFunc(r.Members, func(m Member) bool { return m.ID == id }); i >= 0 {
		return &r.Members[i]
	}
	return nil
}

// Named finds the member that a user means.
func (r Roster) Named(text string) (Member, error) {
	found := r.Where(func(m Member) bool { return text == m.ID || text == m.Name || text == m.Address })
	switch len(found) {
	case 0:
		return Member{}, fmt.Errorf("%w %.80q: give a name, address or id from `sluice cluster status`", admin.ErrNoMember, text)
	case 1:
		return found[0], nil
	}
	return Member{}, fmt.Errorf("%d members are known as %.80q: give an id from `sluice cluster status`", len(found), text)
}

// Where lists the members that pass a test.
func (r Roster) Where(passes func(Member) bool) []Member {
	return slices.DeleteFunc(slices.Clone(r.Members), func(m Member) bool { return !passes(m) })
}

// HasRemoved reports whether a node was once a member, and may never be one again.
func (r Roster) HasRemoved(id string) bool { return slices.Contains(r.Removed, id) }

// assign gives a node a new, empty replica of a shard.
func (r *Roster) assign(shard link.ShardID, node string) {
	p := &r.Shards[shard]
	p.LastReplica++
	p.Holders[node] = p.LastReplica
}

// Renew replaces a node's replica by an empty one, unless that has been done. The new one has a new Raft id, so the
// old one is removed, and the new one votes only once it has the data, like that of a node which has lost its directory.
func (r *Roster) Renew(shard link.ShardID, node string, replica uint64) {
	if replica != 0 && r.Replica(shard, node) == replica {
		r.assign(shard, node)
	}
}

// Register adds a node, or notes its new name and address.
func (r *Roster) Register(node Member) error {
	if r.HasRemoved(node.ID) {
		return ErrRemoved
	}
	if known := r.Find(node.ID); known != nil {
		known.Name, known.Address = node.Name, node.Address
		return nil
	}
	for i := range r.Members {
		// The same node has come back without its directory.
		if old := &r.Members[i]; old.Name == node.Name && old.Address == node.Address {
			old.Draining, old.Leaving = true, true
		}
	}
	r.Members = append(r.Members, Member{ID: node.ID, Name: node.Name, Address: node.Address, Remote: node.Remote})
	return nil
}

// SetCourse says whether a member is to drain, and whether it is then to leave.
func (r *Roster) SetCourse(id string, draining, leaving bool) error {
	m := r.Find(id)
	switch others := r.Where(func(m Member) bool { return m.ID != id && m.MayVote() }); {
	case m == nil && leaving:
	case m == nil:
		return errors.New("that member has just been removed")
	case draining && len(others) == 0:
		return fmt.Errorf("%s is the last member that can hold the data: join another node first", m.Name)
	default:
		m.Draining = draining
		m.Leaving = leaving || draining && m.Leaving
	}
	return nil
}

// Prune removes the members that are leaving and hold nothing any more.
func (r *Roster) Prune() {
	gone := func(m Member) bool { return m.Leaving && len(r.HeldBy(m.ID)) == 0 }
	for _, m := range r.Where(gone) {
		r.Removed = append(r.Removed, m.ID)
	}
	r.Members = r.Where(func(m Member) bool { return !gone(m) })
}
