package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/internal/placement"
	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/wire"
	"github.com/sluicemq/sluice/engine/link"
)

// view is what a watcher knows at one moment.
type view struct {
	placement.Roster
	peers       []peer // They are in the order of their addresses, so this process's own node is first.
	callers     map[string]string
	lastSeen    map[string]time.Time
	leaderships map[link.ShardID]leadership
}

// up returns the peer of a node that is reporting, or nil.
func (p view) up(node string) *peer {
	if i := slices.IndexFunc(p.peers, func(s peer) bool { return s.fault == nil && s.Node == node }); i >= 0 {
		return &p.peers[i]
	}
	return nil
}

// at returns the peer of an address.
func (p view) at(address string) peer {
	if i := slices.IndexFunc(p.peers, func(s peer) bool { return s.address == address }); i >= 0 {
		return p.peers[i]
	}
	return peer{address: address, fault: errUntried}
}

// leader returns the node that leads a shard, or nil. One that is frozen or cut off may still claim to, for an older term.
func (p view) leader(shard link.ShardID) (best *peer) {
	for i, s := range p.peers {
		if term := s.Shards[shard].Term; s.fault == nil && term != 0 && (best == nil || term > best.Shards[shard].Term) {
			best = &p.peers[i]
		}
	}
	if best == nil || int(shard) >= len(p.Shards) {
		return nil
	}
	if first := p.up(best.Node); first.Address == best.Address {
		return first
	}
	return best // The first one is a deposed node on the same shared store.
}

// locate returns the best known address of a node, or "".
func (p view) locate(node string) string {
	if seen := p.up(node); seen != nil {
		return seen.address
	} else if address, ok := p.callers[node]; ok {
		return address
	} else if m := p.Find(node); m != nil {
		return m.Address
	}
	return ""
}

// absence is how long a member has been down.
func (p view) absence(m placement.Member) time.Duration {
	if p.up(m.ID) != nil {
		return 0
	}
	return time.Since(p.lastSeen[m.ID])
}

// fault says why a member is not reporting.
func (p view) fault(m placement.Member) error {
	if fault := p.at(p.locate(m.ID)).fault; fault != nil {
		return fault
	}
	return errors.New("another node has its address")
}

// whyLeaderless explains why a shard has no leader.
func (p view) whyLeaderless(shard link.ShardID) error {
	if p.Cluster == "" {
		var faults []string
		for _, s := range p.peers {
			if s.fault != nil {
				faults = append(faults, fmt.Sprintf("%s: %v", s.address, s.fault))
			}
		}
		return fmt.Errorf("no member of a cluster has answered%s", inBrackets(faults))
	}
	for _, s := range p.peers {
		if errors.Is(s.fault, wire.ErrRestored) {
			return fmt.Errorf("%s: %w", s.address, s.fault)
		}
	}
	voters, faults := p.voterFaults(shard)
	switch up := voters - len(faults); {
	case up <= voters/2:
		return fmt.Errorf("only %d of %d replicas can be reached, and nothing is confirmed without a majority%s", up, voters, inBrackets(faults))
	case voters == 1:
		return errors.New("the node is still recovering its log")
	}
	return fmt.Errorf("the replicas have yet to elect a leader%s", inBrackets(faults))
}

// voterFaults counts a shard's voters, and says why each that is missing is.
func (p view) voterFaults(shard link.ShardID) (voters int, faults []string) {
	for _, h := range p.Holders(shard, placement.HoldsLocally) {
		if s, known := p.replicaOf(shard, h.Member); known && !s.Voter {
			continue
		}
		voters++
		if p.up(h.ID) == nil {
			faults = append(faults, fmt.Sprintf("%s at %s: %v", h.Name, h.Address, p.fault(h.Member)))
		}
	}
	return voters, faults
}

func (p view) hasMajority(shard link.ShardID) bool {
	voters, faults := p.voterFaults(shard)
	return voters-len(faults) > voters/2
}

func inBrackets(list []string) string {
	if len(list) == 0 {
		return ""
	}
	return " (" + strings.Join(list, "; ") + ")"
}

// replicaOf returns a member's place in the Raft group as the leader knows it, or else the replica that has
// come furthest. known is false if no replica has said.
func (p view) replicaOf(shard link.ShardID, m placement.Member) (status replica.MemberStatus, known bool) {
	witness := p.leader(shard)
	if witness == nil {
		for i, s := range p.peers {
			if r := s.Shards[shard]; len(r.Group) > 0 && (witness == nil || r.Applied > witness.Shards[shard].Applied) {
				witness = &p.peers[i]
			}
		}
	}
	if witness == nil {
		return status, false
	}
	return placement.FindReplica(witness.Shards[shard].Group, p.Replica(shard, m.ID)), true
}

func countVoters(group []replica.MemberStatus) (voters int) {
	for _, m := range group {
		if m.Voter {
			voters++
		}
	}
	return voters
}
