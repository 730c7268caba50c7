package replica

import (
	"context"
	"log/slog"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/sluicemq/sluice/engine/internal/budget"
	"github.com/sluicemq/sluice/engine/internal/transport"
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

// keepAlive speaks for a replica that misses its ticks.
type keepAlive struct {
	id     uint64
	port   *transport.Port
	board  *board
	budget *budget.Disk
	clock  Clock
	log    *slog.Logger
}

func (k keepAlive) run(ctx context.Context) {
	var last *standing
	var late time.Duration
	for {
		select {
		case <-k.clock.After(keepAliveEvery):
		case <-ctx.Done():
			return
		}
		if now := k.board.standing.Load(); now != last {
			last = now
			late = 0
			continue
		}
		late += keepAliveEvery
		if late == hungAfter {
			k.log.Error("this replica has not come back from one piece of work, and others may lead in its place", "for", hungAfter)
		} else if late < hungAfter && k.budget.Stuck() < diskPatience {
			k.send(last)
		}
	}
}

func (k keepAlive) send(s *standing) {
	for _, m := range s.members {
		switch {
		case m.ID == k.id:
		case s.leader == k.id:
			k.port.Send(bareMessage(raftpb.MsgHeartbeat, m.ID, s.term))
		case s.leader == m.ID:
			k.port.Send(bareMessage(raftpb.MsgHeartbeatResp, m.ID, s.term))
		}
	}
}

func bareMessage(kind raftpb.MessageType, to, term uint64) *raftpb.Message {
	return &raftpb.Message{Type: &kind, To: &to, Term: &term}
}
