package cluster

import (
	"fmt"
	"time"

	"github.com/sluicemq/sluice/engine/internal/placement"
	"github.com/sluicemq/sluice/engine/link"
)

// A remote replica is a member that is a learner of every shard for good. So no commit waits for it, and a leader keeps
// no more for it than for any follower that is away.

// checkRemote refuses to make a remote replica of a member that votes. One that is remote stays so, flag or not.
func (n *Node) checkRemote() error {
	if entry := n.directory.identity.Roster.Find(n.self.ID); entry != nil && n.config.Remote && !entry.Remote {
		return fmt.Errorf("the node in %s has a vote, and cannot become a remote replica: start it without --remote, or with an empty --data", n.config.Dir)
	}
	return nil
}

// behind is the age of the oldest committed entry that a member lacks, in any shard.
func (p view) behind(m placement.Member) (most time.Duration) {
	for shard := range p.ShardIDs() {
		if p.leader(shard) == nil {
			most = max(most, p.outOfTouch(shard))
			continue
		}
		r, _ := p.replicaOf(shard, m)
		most = max(most, r.Behind)
		if r.Match == 0 { // The leader has never heard from it, and knows nothing of the time before its own term.
			most = max(most, p.absence(m))
		}
	}
	return most
}

// outOfTouch is for how long no voter of a shard has been heard. The shard may have gone on meanwhile.
func (p view) outOfTouch(shard link.ShardID) (least time.Duration) {
	for i, h := range p.Holders(shard, placement.HoldsLocally) {
		if away := p.absence(h.Member); i == 0 || away < least {
			least = away
		}
	}
	return least
}
