package cluster

import (
	"errors"
	"fmt"

	"github.com/sluicemq/sluice/engine/internal/placement"
)

// The nodes on a shared store take turns at being one member, each at an address of its own. Its one replica
// must never have a peer: a takeover shares files that a follower might have to cut.

var errSharedStore = errors.New("a node on a shared store cannot be part of a cluster")

// checkAlone refuses to run a member of a cluster from a shared store.
func (n *Node) checkAlone() error {
	if r := n.directory.identity.Roster; n.config.Fence != nil && len(n.config.Peers)+len(n.config.Join)+max(len(r.Members)-1, 0) > 0 {
		return fmt.Errorf("%w: start it without --peers and --join, on a --data that has no other members", errSharedStore)
	}
	return nil
}

// admit refuses another node that asks to join a shared store.
func (n *Node) admit(node placement.Member) error {
	if n.config.Fence != nil && node.ID != n.self.ID {
		return fmt.Errorf("%w: run a standby with --shared-store on the same --data instead", errSharedStore)
	}
	return nil
}
