package replica

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/sluicemq/sluice/engine/internal/seglog"
)

const (
	// maxUncommitted holds back a leader whose disk is faster than its followers.
	maxUncommitted = 32 << 20
	// maxInflight bounds what a follower has been sent and has not yet stored.
	maxInflight = 16 << 20
	// maxLinger is how long an entry that nobody waits for stays open.
	maxLinger = 5 * time.Millisecond
	// shortSegment is where a segment ends while the ballast is low. Only one that has ended can be reclaimed.
	shortSegment = 1 << 20
)

// leadership is what a replica keeps for as long as its machine leads.
type leadership struct {
	term  uint64
	since int // The tick at which it began.
	// tail follows the last entry proposed, which the machine already reflects.
	tail seglog.Mark
	// paused is set once the machine has had its last Work, for a handover or a stop.
	paused   bool
	handover *handover
	changes  []*change
	changing *change        // The change that has been proposed and not yet applied.
	heard    map[uint64]int // The tick at which each follower last spoke.
	// caughtUp is what was committed at the last tick. A follower that has it is keeping pace.
	caughtUp uint64
	commits  timeline
}

// handover passes the leadership on, once all that the machine has written is committed. A leader whose disk has
// stalled cannot wait for that, and need not: Raft hands over only to a follower that has stored every entry.
type handover struct {
	to       uint64
	deadline int // The tick at which to give up. It is zero until Raft has been asked.
	result   result
}

// result takes the one answer to a request, if anybody wants it.
type result chan error

func (r result) set(err error) {
	select {
	case r <- err:
	default:
	}
}

func (r *Replica) leadIfElected() {
	if r.lead != nil || r.stopping || r.election.leader != r.id || r.applied.Term != r.election.vote.term {
		return
	}
	r.lead = &leadership{
		term: r.applied.Term, since: r.ticks, tail: r.applied, caughtUp: r.applied.Index,
		heard: map[uint64]int{},
	}
	r.machine.Lead(r.clock.Now(), r.lead.term)
	r.publish()
}

// resignIfDeposed undoes what the machine did ahead of the log, once Raft no longer leads.
func (r *Replica) resignIfDeposed() error {
	l := r.lead
	if l == nil || r.election.leader == r.id && r.election.vote.term == l.term {
		return nil
	}
	r.lead = nil
	r.publish()
	for _, c := range append(l.changes, l.changing) {
		if c != nil {
			c.result.set(ErrNotLeader)
		}
	}
	if h := l.handover; h != nil && h.deadline != 0 {
		h.result.set(nil)
	} else if h != nil {
		h.result.set(ErrNotLeader)
	}
	if err := r.upkeep.abandonCapture(); err != nil {
		return err
	}
	return r.restoreMachine()
}

// feed lets a leading machine work, and logs what it has written if the disk is free. It reports whether that
// has given Raft or the machine more to do. With gather, goroutines that have input ready may first add it: the
// one that woke the replica is often just the first of several.
func (r *Replica) feed(gather bool) (more bool, err error) {
	l := r.lead
	if l == nil {
		return false, nil
	} else if l.paused {
		return r.advanceHandover(), nil
	}
	if err := r.work(); err != nil {
		return false, err
	}
	if r.writer.busy() || r.cache.recentBytes > maxUncommitted && !r.allCommitted() {
		return false, nil
	}
	some, deferrable := r.machine.Pending()
	if deferrable && !r.linger.over {
		r.linger.start(r.clock)
		return false, nil
	}
	if some && gather {
		runtime.Gosched()
		if err := r.work(); err != nil {
			return false, err
		}
	}
	before := l.tail
	if err := r.cut(); err != nil {
		return false, err
	}
	r.upkeep.checkpointIfDue(l.tail, r.applied, r.members)
	err = r.proposeChange()
	return l.tail != before, err
}

func (r *Replica) work() error { return r.machine.Work(r.clock.Now(), r.lead.tail.Data()) }

// linger keeps an entry that nobody waits for open, so that it can share a sync with the next.
type linger struct {
	timer <-chan time.Time // It is nil unless an entry is being kept open.
	over  bool
}

// start runs the timer, unless it runs already.
func (l *linger) start(clock Clock) {
	if l.timer == nil {
		l.timer = clock.After(maxLinger)
	}
}

func (r *Replica) cut() error {
	r.linger = linger{}
	data := r.machine.Cut()
	if len(data) == 0 {
		return nil
	}
	if err := r.propose(raftpb.EntryNormal, data); err != nil {
		return err
	}
	if r.lead.tail.Next.Offset() >= shortSegment && r.disk.budget.BallastIsLow() {
		if err := r.propose(raftpb.EntryNormal, []byte(seglog.Terminator)); err != nil {
			return err
		}
	}
	return r.dispatch(r.raft.Ready()) // The write begins now, so that it need not wait while a checkpoint is captured.
}

func (r *Replica) allCommitted() bool { return r.lead == nil || r.lead.tail == r.applied }

// pause gives the machine its last Work and Cut.
func (r *Replica) pause() error {
	if r.lead.paused {
		return nil
	}
	r.lead.paused = true
	if err := r.work(); err != nil {
		return err
	}
	return r.cut()
}

// TransferLeadership makes another voter the leader: the given one, or for zero the most up to date. The
// machine gets no Work meanwhile.
func (r *Replica) TransferLeadership(ctx context.Context, to uint64) error {
	return r.ask(ctx, func(answer result) error {
		if to == 0 {
			to = r.successor()
		}
		switch m, _ := r.members.find(to); {
		case to == r.id:
			answer.set(nil)
		case to == 0:
			answer.set(fmt.Errorf("member %d has no other voter within reach to hand the leadership to", r.id))
		case !m.voter || !r.reachable(to):
			answer.set(fmt.Errorf("member %d cannot lead: it must be a voter that the leader can reach", to))
		case r.lead.paused:
			answer.set(fmt.Errorf("member %d is already handing the leadership over", r.id))
		default:
			r.handOver(to, answer)
			return r.pause()
		}
		return nil
	})
}

// ask has a leader begin a request, and waits for the answer.
func (r *Replica) ask(ctx context.Context, begin func(result) error) error {
	answer := make(result, 1)
	err := r.loop.post(ctx, func() error {
		if r.lead == nil {
			answer.set(ErrNotLeader)
			return nil
		}
		return begin(answer)
	})
	if err != nil {
		return err
	}
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-r.loop.alive.Done():
		return ErrStopped
	}
}

// successor is the voter best placed to take over from this leader, or zero.
func (r *Replica) successor() (best uint64) {
	var match uint64
	r.withFollowers(func(id uint64, p tracker.Progress) {
		if !p.IsLearner && p.Match > match && r.reachable(id) {
			best, match = id, p.Match
		}
	})
	return best
}

// withFollowers visits each other member, if Raft leads.
func (r *Replica) withFollowers(visit func(id uint64, p tracker.Progress)) {
	if r.election.leader != r.id {
		return
	}
	r.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		if id != r.id {
			visit(id, p)
		}
	})
}

// promptFollowers sends a heartbeat to those that need the entry with the given index next. Their answer makes Raft
// ask for it again.
func (r *Replica) promptFollowers(index uint64) {
	r.withFollowers(func(id uint64, p tracker.Progress) {
		if p.Next == index {
			r.port.Send(bareMessage(raftpb.MsgHeartbeat, id, r.election.vote.term))
		}
	})
}

func (r *Replica) reachable(id uint64) bool {
	if id == r.id {
		return true
	}
	if r.port == nil || !r.port.Connected(id) {
		return false
	}
	return r.lead == nil || r.ticks-max(r.lead.since, r.lead.heard[id]) < electionTicks
}

func (r *Replica) handOver(to uint64, answer result) {
	if r.lead.handover == nil {
		r.lead.handover = &handover{to: to, result: answer}
	}
}

func (r *Replica) advanceHandover() bool {
	h := r.lead.handover
	if h == nil || h.deadline != 0 || !r.allCommitted() && !r.disk.budget.Stalled() {
		return false
	}
	h.deadline = r.ticks + electionTicks
	r.raft.TransferLeader(h.to)
	return true
}

func (r *Replica) tickLeadership() {
	l := r.lead
	if l == nil {
		return
	}
	l.caughtUp = r.applied.Index
	r.noteCommits()
	r.limitSnapshots()
	if h := l.handover; h != nil && h.deadline != 0 && r.ticks >= h.deadline {
		r.raft.TransferLeader(r.id) // This calls the transfer off.
		h.result.set(fmt.Errorf("member %d did not take the leadership in time: let it catch up, and try again", h.to))
		l.handover = nil
		l.paused = r.stopping
	}
}

// propose adds an entry to the log.
func (r *Replica) propose(kind raftpb.EntryType, data []byte) error {
	l := r.lead
	l.tail = r.after(l.tail, l.term, data)
	entry := &raftpb.Entry{Index: new(l.tail.Index), Term: &l.term, Type: &kind, Data: data}
	err := r.raft.Step(&raftpb.Message{Type: raftpb.MsgProp.Enum(), From: &r.id, Entries: r.cache.standIns([]*raftpb.Entry{entry})})
	if err != nil {
		return fmt.Errorf("propose an entry: %w", err)
	}
	return nil
}

// oldestNeeded is the first segment whose entries are worth keeping whole. A disk that is nearly full keeps next to
// nothing for the sake of others, who can be sent a snapshot instead.
func (r *Replica) oldestNeeded() uint32 {
	saved := r.upkeep.saved
	replay := saved.Mark.Next.Segment()
	if r.lead == nil && len(r.members) > 1 && !r.disk.cramped() {
		return replay - 1 // This replica may come to lead a follower that is slightly behind.
	}
	oldest := replay
	r.withFollowers(func(id uint64, p tracker.Progress) {
		var allowance uint32
		switch following := r.reachable(id) && !r.sender.wasRefusedBy(id); {
		case following && r.disk.cramped():
			allowance = 1
		case following:
			allowance = saved.catchUpSegments()
		case !r.disk.cramped():
			allowance = absentSegments
		}
		// One that is too far behind will be sent a snapshot, which it follows up from a recent segment.
		needs, _ := r.disk.current.log.SegmentAfter(p.Match)
		oldest = min(oldest, max(needs, replay-min(replay, allowance)))
	})
	return oldest
}

// catchUpSegments is how many segments are kept for a follower that is catching up.
func (n note) catchUpSegments() uint32 {
	var live int64
	for _, bytes := range n.Live {
		live += bytes
	}
	return laggingSegments + uint32(live/int64(n.SegmentSize))
}

// limitSnapshots breaks off a snapshot to a learner that keeps too much space from being freed, as one on a slow link
// does. It would end up further behind than the log is kept for it, or else hold producers back for want of room.
func (r *Replica) limitSnapshots() {
	if !r.upkeep.withheld {
		return
	}
	saved := r.upkeep.saved
	for id, t := range r.sender.transfers {
		grown := saved.Mark.Next.Segment() - t.segment
		if m, _ := r.members.find(id); !m.voter && (r.disk.cramped() || grown > saved.catchUpSegments()) {
			t.cancel(errTooSlow)
		}
	}
}
