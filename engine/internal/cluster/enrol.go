package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/placement"
	"github.com/sluicemq/sluice/engine/internal/wire"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/internal/backoff"
)

// enrol gets the node into a roster, and keeps its entry there true.
func (n *Node) enrol(ctx context.Context) {
	proposed := proposal{n.config.ClusterName, n.config.Replicas, n.config.Shards} // It is made once, so that nodes that disagree do not take turns.
	refusal := ""
	for {
		news := n.watcher.changed.next()
		p := n.watcher.view()
		switch entry := p.Find(n.self.ID); {
		case p.Cluster == "":
			n.found(p)
		case p.HasRemoved(n.self.ID):
			return
		case entry == nil || entry.Name != n.self.Name || entry.Address != n.self.Address || proposed != proposal{}:
			if err := n.ask(ctx, request{Register: &n.self, proposal: proposed}); err == nil {
				proposed = proposal{}
			} else if !errors.Is(err, admin.ErrUnavailable) && err.Error() != refusal {
				refusal = err.Error()
				n.config.Log.Warn("the cluster refuses this node", "reason", refusal)
			}
		}
		if !backoff.Sleep(ctx, reportEvery, news) {
			return
		}
	}
}

// found makes the first roster, if that falls to this node: of the peers, the one with the lowest id does it,
// once all have said that they have no cluster. The others hear of it like of any other roster.
func (n *Node) found(p view) {
	founders, err := n.founders(p)
	if err == nil && slices.MinFunc(founders, byID).ID == n.self.ID {
		_ = n.watcher.adopt(n.firstRoster(founders)) // It fails only if another roster has just arrived.
	}
}

func (n *Node) firstRoster(founders []placement.Member) placement.Roster {
	r := placement.NewRoster(newID(), founders, n.config.Replicas, n.config.Shards)
	r.Name = n.config.ClusterName
	return r
}

func byID(a, b placement.Member) int { return strings.Compare(a.ID, b.ID) }

// founders lists the peers, or says why they cannot found a cluster yet.
func (n *Node) founders(p view) (founders []placement.Member, err error) {
	if len(n.config.Peers) == 0 {
		return nil, fmt.Errorf("waiting to join: %w", p.whyLeaderless(link.Home))
	}
	var faults []string
	for _, address := range n.config.Peers {
		switch seen := p.at(address); {
		case seen.fault != nil:
			faults = append(faults, fmt.Sprintf("%s: %v", address, seen.fault))
		case !slices.Equal(slices.Sorted(slices.Values(seen.Peers)), slices.Sorted(slices.Values(n.config.Peers))):
			faults = append(faults, fmt.Sprintf("%s has other --peers: give all the same", address))
		case !slices.ContainsFunc(founders, func(m placement.Member) bool { return m.ID == seen.Node }):
			founders = append(founders, placement.Member{ID: seen.Node, Name: seen.Name, Address: seen.Address})
		}
	}
	if len(faults) > 0 {
		return nil, fmt.Errorf("waiting for all of --peers to found the cluster%s", inBrackets(faults))
	} else if !slices.ContainsFunc(founders, func(m placement.Member) bool { return m.ID == n.self.ID }) {
		return nil, fmt.Errorf("this node (%s) is not among --peers: list it on every founder, or use --join", n.self.Address)
	}
	return founders, nil
}

// checkSeeds refuses to start a node that is a cluster by itself and is told to be part of another. It would
// otherwise serve its own data to clients that expect the other's.
func (n *Node) checkSeeds() error {
	if r := n.saved.Load(); len(r.Members) != 1 || r.Find(n.self.ID) == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), silence)
	defer cancel()
	for _, address := range n.watcher.seeds {
		if address == n.self.Address {
			continue
		}
		switch conn, err := n.watcher.dial(ctx, address, forReports); {
		case errors.Is(err, wire.ErrRestored):
			return fmt.Errorf("cannot join %s: %w", address, err)
		case errors.Is(err, wire.ErrOtherCluster):
			return fmt.Errorf("cannot join %s: %w: two clusters cannot merge, so start this node with an empty --data, or without --join and --peers", address, err)
		case err == nil:
			_ = conn.Close()
		}
	}
	return nil
}
