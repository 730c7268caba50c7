package replica

import (
	"context"
	"math/rand/v2"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

// Only a leader's Raft is given ticks. A follower uses these timers instead, which a test can seed and which can be
// brought forward when the leader is known to be gone.
const (
	// electionTicks of silence, and up to half as many more, start an election.
	electionTicks = ticksPerSecond
	// leaseTicks of silence free a follower to vote for another, a little before any may ask.
	leaseTicks = electionTicks - 2
	// A pre-vote is repeated after retryTicks, and up to as many more. One that fails disturbs nobody.
	retryTicks = 2
	// stagger spaces out the campaigns of voters that learn at the same moment that their leader is gone.
	stagger = 20 * time.Millisecond
)

// vote is what Raft must remember besides its log.
type vote struct{ term, candidate uint64 }

type election struct {
	random  *rand.Rand
	vote    vote
	leader  uint64
	silent  int // The ticks since the timer was restarted.
	timeout int
}

// wait restarts the timer, which runs out after ticks and up to jitter more.
func (e *election) wait(ticks, jitter int) {
	e.silent = 0
	e.timeout = ticks + e.random.IntN(jitter+1)
}

func (r *Replica) heard(m *raftpb.Message) {
	if r.lead != nil {
		r.lead.heard[m.GetFrom()] = r.ticks
	}
	if t := m.GetType(); (t == raftpb.MsgApp || t == raftpb.MsgHeartbeat) && m.GetTerm() >= r.election.vote.term {
		r.election.wait(electionTicks, electionTicks/2)
	} else if t == raftpb.MsgVoteResp && m.GetReject() && r.election.leader == 0 {
		r.election.wait(retryTicks, 2*retryTicks) // The vote may be split.
	}
}

// voted gives a real election the time to finish.
func (e *election) voted(v vote) {
	e.vote = v
	e.wait(electionTicks, electionTicks/2)
}

// observe notes a change of leader.
func (r *Replica) observe(ready raft.Ready) {
	if ready.SoftState == nil || ready.Lead == r.election.leader {
		return
	}
	r.election.leader = ready.Lead
	if ready.Lead != r.id {
		r.sender.reset()
	}
	if len(r.members) != 1 {
		if ready.Lead == 0 {
			r.log.Warn("there is no leader: nothing is confirmed until a majority of the voters elects one")
		} else {
			leader, _ := r.members.find(ready.Lead)
			r.log.Info("new leader", "member", ready.Lead, "name", leader.Name)
		}
	}
	r.publish()
}

func (r *Replica) tickElection() {
	e := &r.election
	if e.leader == r.id {
		r.raft.Tick()
		if r.lead == nil && r.disk.budget.Stalled() {
			r.declineToLead()
		}
		return
	}
	e.silent++
	if e.silent >= leaseTicks && e.leader != 0 {
		_ = r.raft.ForgetLeader()
	}
	if self, _ := r.members.find(r.id); e.silent >= e.timeout && self.voter && !r.stopping && !r.disk.budget.Stalled() {
		e.wait(retryTicks, retryTicks)
		_ = r.raft.Campaign()
	}
}

// declineToLead is for a replica that was elected on a stalled disk, and so cannot begin to lead. It passes the
// leadership on once a majority of the voters has stored the first entry of its term.
func (r *Replica) declineToLead() {
	if r.raft.BasicStatus().GetCommit() > r.disk.current.log.Last().Index {
		if to := r.successor(); to != 0 {
			r.raft.TransferLeader(to)
		}
	}
}

// campaignSoon brings the next tick forward and makes it campaign, in turn with the voters other than absent.
func (r *Replica) campaignSoon(absent uint64) {
	var delay time.Duration
	for _, m := range r.members {
		if m.voter && m.ID != absent && m.ID < r.id {
			delay += stagger
		}
	}
	r.election.wait(1, 0)
	r.timer = r.clock.After(delay)
}

// handler is how the transport reaches the replica.
type handler struct {
	r *Replica
	*snapshotReceiver
}

func newHandler(r *Replica) handler {
	return handler{r, &snapshotReceiver{disk: r.disk, upkeep: r.upkeep, loop: r.loop, board: r.board, log: r.log, offer: r.offer}}
}

func (h handler) Deliver(ctx context.Context, m *raftpb.Message) {
	select {
	case h.r.inbox <- m:
	case <-ctx.Done():
	}
}

func (h handler) Gone(ctx context.Context, peer uint64) {
	_ = h.r.loop.post(ctx, func() error {
		if h.r.election.leader == peer {
			_ = h.r.raft.ForgetLeader()
			h.r.campaignSoon(peer)
		}
		return nil
	})
}
