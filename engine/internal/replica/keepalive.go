package replica

import (
	"time"

	"go.etcd.io/raft/v3/raftpb"
)

// Run's goroutine does the machine's work as well as Raft's, so a busy replica would look like a dead one. While it misses
// its ticks, another goroutine therefore sends the heartbeats, or the answers to them, in its place. They say only that
// the sender is alive in its term, and neither carry nor confirm entries.
const (
	keepAliveEvery = heartbeatTicks * tickEvery
	// A replica that has missed its ticks for hungAfter is taken to be hung, and is left to be replaced.
	hungAfter = 10 * time.Second
	// One whose disk has been stuck for diskPatience is more likely waiting for that than working.
	diskPatience = 500 * time.Millisecond
)

// standing is a replica's place in its group at one tick. Each tick makes a new one.
type standing struct {
	term, leader uint64
	members      membership
}

func (r *Replica) noteStanding() {
	status := r.raft.BasicStatus()
	r.board.standing.Store(&standing{status.GetTerm(), status.Lead, r.members})
}

// keepAlive runs until the replica ends.
func (r *Replica) keepAlive() {
	var last *standing
	var late time.Duration
	for {
		select {
		case <-r.clock.After(keepAliveEvery):
		case <-r.alive.Done():
			return
		}
		if now := r.board.standing.Load(); now != last {
			last, late = now, 0
			continue
		}
		late += keepAliveEvery
		if late == hungAfter {
			r.log.Error("this replica has not come back from one piece of work, and others may lead in its place", "for", hungAfter)
		} else if late < hungAfter && r.disk.budget.Stuck() < diskPatience {
			r.speakFor(last)
		}
	}
}

func (r *Replica) speakFor(s *standing) {
	for _, m := range s.members {
		switch {
		case m.ID == r.id:
		case s.leader == r.id:
			r.port.Send(&raftpb.Message{Type: raftpb.MsgHeartbeat.Enum(), To: &m.ID, Term: &s.term})
		case s.leader == m.ID:
			r.port.Send(&raftpb.Message{Type: raftpb.MsgHeartbeatResp.Enum(), To: &m.ID, Term: &s.term})
		}
	}
}
