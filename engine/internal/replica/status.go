package replica

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3/tracker"
)

// Status is a replica's view of its group, at most a tick old.
type Status struct {
	ID uint64
	// Leader is zero while none is known.
	Leader uint64
	Term   uint64
	// Leading says that this replica's machine leads, which follows shortly on its election.
	Leading bool
	// Applied and Checkpointed are indexes of entries.
	Applied, Checkpointed uint64
	// Members is sorted by ID and shared with other callers. It is empty until a new member has its snapshot.
	Members   []MemberStatus
	DiskBytes int64
	Syncs     Syncs
	// Snapshot is the one being received.
	Snapshot Progress
	// Shortage says why the replica cannot take the snapshot that it needs, if it cannot.
	Shortage string
	// SnapshotBytes is about what a member with no data would be sent.
	SnapshotBytes int64
	// Withheld says that a snapshot or a backup keeps dead segments from being deleted. Like SnapshotBytes, it may be
	// a second old.
	Withheld bool
	// Changed is closed as soon as Leader, Leading or the membership is no longer as shown here.
	Changed <-chan struct{}
}

// MemberStatus is how one member is doing. Only a leader knows the others' Match, Lag, Behind and Snapshot.
type MemberStatus struct {
	Member
	Voter, Reachable bool
	// Match is the last entry that the member has stored, and Lag how many committed ones it lacks.
	Match, Lag uint64
	// Behind is the age of the first of those, as far as this leader has been there to see.
	Behind time.Duration
	// Snapshot is the one being sent to it.
	Snapshot Progress
}

// Progress counts the bytes of a snapshot. It is zero when none is under way.
type Progress struct{ Done, Total int64 }

// Syncs counts the appends to the log since the replica was opened, each with its sync, and how long they took.
type Syncs struct {
	Count int64
	Time  time.Duration
}

// board is where Run's goroutine posts its status for the others.
type board struct {
	incoming atomic.Pointer[meter]
	shortage atomic.Pointer[string]
	standing atomic.Pointer[standing]

	mu      sync.Mutex
	status  Status
	syncs   Syncs
	members membership
	changed chan struct{}
}

// Status reports on the replica and its group.
func (r *Replica) Status() Status {
	r.board.mu.Lock()
	s := r.board.status
	s.Syncs = r.board.syncs
	r.board.mu.Unlock()
	if m := r.board.incoming.Load(); m != nil {
		s.Snapshot = m.progress()
	}
	if reason := r.board.shortage.Load(); reason != nil {
		s.Shortage = *reason
	}
	_ = r.disk.use(func(g *generation) error {
		s.DiskBytes = g.log.DiskBytes() + g.store.Size()
		return nil
	})
	return s
}

func (b *board) countSync(took time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.syncs = Syncs{b.syncs.Count + 1, b.syncs.Time + took}
}

func (r *Replica) publish() {
	s := Status{
		ID: r.id, Leader: r.election.leader, Term: r.election.vote.term, Leading: r.lead != nil,
		Applied: r.applied.Index, Checkpointed: r.upkeep.saved.Mark.Index, Members: r.memberStatus(),
		SnapshotBytes: r.upkeep.snapshotBytes, Withheld: r.upkeep.withheld,
	}
	now := r.raft.BasicStatus()
	r.board.standing.Store(&standing{now.GetTerm(), now.Lead, r.members})
	r.board.post(s, r.members)
}

// post replaces the status, and tells those who wait for a change of leader or of members.
func (b *board) post(s Status, members membership) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.changed == nil {
		b.changed = make(chan struct{})
	} else if s.Leader != b.status.Leader || s.Leading != b.status.Leading || !slices.Equal(members, b.members) {
		close(b.changed)
		b.changed = make(chan struct{})
	}
	if s.Applied != b.status.Applied {
		b.shortage.Store(nil) // The replica is catching up from a leader's log after all.
	}
	s.Changed = b.changed
	b.status, b.members = s, members
}

func (r *Replica) memberStatus() []MemberStatus {
	list := make([]MemberStatus, len(r.members))
	for i, m := range r.members {
		s := &list[i]
		*s = MemberStatus{Member: m.Member, Voter: m.voter, Reachable: r.reachable(m.ID)}
		if m.ID == r.id {
			s.Match = r.applied.Index
		}
		r.withFollowers(func(id uint64, p tracker.Progress) {
			if id != m.ID {
				return
			}
			s.Match = p.Match
			s.Lag = r.applied.Index - min(p.Match, r.applied.Index)
			s.Snapshot = r.sender.progress(id)
			if r.lead != nil {
				s.Behind = r.lead.commits.behind(p.Match, r.clock.Now())
			}
		})
	}
	return list
}
