package cluster

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/link"
)

const defaultReplicas = 3

// roster is the cluster's members. One that has been shared never changes. The zero value is "no cluster yet".
type roster struct {
	Cluster  string
	Version  uint64
	Replicas int // how many are wanted
	Members  []member
	Removed  []string
	Shards   []placement // by id
	// ShardCount is how many shards are wanted besides home. Zero is one for each node, unless there is only one.
	ShardCount int
	// Rebalancing asks for the moves that are due to start without the usual wait, until none is left.
	Rebalancing bool
}

// placement says where a shard's replicas are.
type placement struct {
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

// member is a node in the roster.
type member struct {
	ID, Name, Address string
	// Draining asks for its replicas to move away, and Leaving for it to be removed after that.
	Draining, Leaving bool
}

func newID() string {
	var b [8]byte
	_, _ = rand.Read(b[:]) // never fails
	return hex.EncodeToString(b[:])
}

// holder is a member with its replica of one shard, which may be zero.
type holder struct {
	member
	Replica uint64
}

// asReplica has the node's id in place of an address, so that Raft need not hear of a node that moves.
func (h holder) asReplica() replica.Member {
	return replica.Member{ID: h.Replica, Name: h.Name, Address: h.ID}
}

// newRoster founds a cluster. Zero stands for the default number of replicas, or of shards.
func newRoster(founders []member, replicas, shards int) roster {
	r := roster{Cluster: newID(), Version: 1, Replicas: cmp.Or(replicas, defaultReplicas), ShardCount: shards, Members: founders}
	r.arrange(outlook{})
	return r
}

func (r roster) shardIDs() iter.Seq[link.ShardID] {
	return func(yield func(link.ShardID) bool) {
		for id := range link.ShardID(len(r.Shards)) {
			if !yield(id) {
				return
			}
		}
	}
}

// replica returns the id of a node's replica of a shard, or zero.
func (r roster) replica(shard link.ShardID, node string) uint64 {
	if int(shard) >= len(r.Shards) {
		return 0
	}
	return r.Shards[shard].Holders[node]
}

func (r roster) heldBy(node string) (shards []link.ShardID) {
	for shard := range r.shardIDs() {
		if r.replica(shard, node) != 0 {
			shards = append(shards, shard)
		}
	}
	return shards
}

// holders lists the members that pass a test, each with its replica of a shard.
func (r roster) holders(shard link.ShardID, passes func(holder) bool) (list []holder) {
	for _, m := range r.Members {
		if h := (holder{m, r.replica(shard, m.ID)}); passes(h) {
			list = append(list, h)
		}
	}
	return list
}

func holds(h holder) bool { return h.Replica != 0 }

// find returns a member, or nil.
func (r roster) find(id string) *member {
	if i := slices.IndexFunc(r.Members, func(m member) bool { return m.ID == id }); i >= 0 {
		return &r.Members[i]
	}
	return nil
}

// named finds the member that a user means.
func (r roster) named(text string) (member, error) {
	found := r.where(func(m member) bool { return text == m.ID || text == m.Name || text == m.Address })
	switch len(found) {
	case 0:
		return member{}, fmt.Errorf("%w %.80q: give a name, address or id from `sluice cluster status`", admin.ErrNoMember, text)
	case 1:
		return found[0], nil
	}
	return member{}, fmt.Errorf("%d members are known as %.80q: give an id from `sluice cluster status`", len(found), text)
}

func (r roster) where(passes func(member) bool) []member {
	return slices.DeleteFunc(slices.Clone(r.Members), func(m member) bool { return !passes(m) })
}

func (r roster) hasRemoved(id string) bool { return slices.Contains(r.Removed, id) }

// assign gives a node a new, empty replica of a shard.
func (r *roster) assign(shard link.ShardID, node string) {
	p := &r.Shards[shard]
	p.LastReplica++
	p.Holders[node] = p.LastReplica
}

// register adds a node, or notes its new name and address.
func (r *roster) register(node member) error {
	if r.hasRemoved(node.ID) {
		return errRemoved
	}
	if known := r.find(node.ID); known != nil {
		known.Name, known.Address = node.Name, node.Address
		return nil
	}
	for i := range r.Members {
		// The same node has come back without its directory.
		if old := &r.Members[i]; old.Name == node.Name && old.Address == node.Address {
			old.Draining, old.Leaving = true, true
		}
	}
	r.Members = append(r.Members, member{ID: node.ID, Name: node.Name, Address: node.Address})
	return nil
}

// setCourse says whether a member is to drain, and whether it is then to leave.
func (r *roster) setCourse(id string, draining, leaving bool) error {
	m := r.find(id)
	switch others := r.where(func(m member) bool { return m.ID != id && !m.Draining }); {
	case m == nil && leaving:
	case m == nil:
		return errors.New("that member has just been removed")
	case draining && len(others) == 0:
		return fmt.Errorf("%s is the last member that can hold the data: join another node first", m.Name)
	default:
		m.Draining, m.Leaving = draining, leaving || draining && m.Leaving
	}
	return nil
}

// prune removes the members that are leaving and hold nothing any more.
func (r *roster) prune() {
	r.Members = r.where(func(m member) bool {
		gone := m.Leaving && len(r.heldBy(m.ID)) == 0
		if gone {
			r.Removed = append(r.Removed, m.ID)
		}
		return !gone
	})
}
