package cluster

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/replica"
)

const defaultReplicas = 3

// roster is the cluster's members. One that has been shared never changes. The zero value is "no cluster yet".
type roster struct {
	Cluster  string
	Version  uint64
	Replicas int // how many are wanted
	Members  []member
	Removed  []string
	// Founders are the first voters, from which each of them starts its log.
	Founders    []replica.Member
	LastReplica uint64
}

// member is a node in the roster.
type member struct {
	ID, Name, Address string
	// Replica is the Raft id of its replica, or zero. No id is given twice, so a node that is told another
	// may delete what it has.
	Replica uint64
	// Draining asks for its replica to move away, and Leaving for it to be removed after that.
	Draining, Leaving bool
}

func newID() string {
	var b [8]byte
	_, _ = rand.Read(b[:]) // never fails
	return hex.EncodeToString(b[:])
}

// asReplica has the node's id in place of an address, so that Raft need not hear of a node that moves.
func (m member) asReplica() replica.Member {
	return replica.Member{ID: m.Replica, Name: m.Name, Address: m.ID}
}

func newRoster(founders []member, replicas int) roster {
	r := roster{Cluster: newID(), Version: 1, Replicas: replicas}
	for _, m := range founders {
		r.add(m)
		if m = *r.find(m.ID); m.Replica != 0 {
			r.Founders = append(r.Founders, m.asReplica())
		}
	}
	return r
}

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

func (r roster) where(holds func(member) bool) []member {
	return slices.DeleteFunc(slices.Clone(r.Members), func(m member) bool { return !holds(m) })
}

func (r roster) hasRemoved(id string) bool { return slices.Contains(r.Removed, id) }

func (r *roster) add(m member) {
	holders := r.where(func(m member) bool { return m.Replica != 0 && !m.Draining })
	if r.Members = append(r.Members, m); len(holders) < r.Replicas {
		r.assign(m.ID)
	}
}

func (r *roster) assign(id string) {
	r.LastReplica++
	r.find(id).Replica = r.LastReplica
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
	r.add(member{ID: node.ID, Name: node.Name, Address: node.Address})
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
		gone := m.Leaving && m.Replica == 0
		if gone {
			r.Removed = append(r.Removed, m.ID)
		}
		return !gone
	})
}
