package simulation

import (
	"io"
	"log"
	"log/slog"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/internal/state/statetest"
	"github.com/sluicemq/sluice/engine/link"
)

const (
	tick          = 50
	electionTicks = 8
)

// replica drives Raft and the state as package replica does. Entry n is segment n of its log.
type replica struct {
	world *world
	shard link.ShardID
	node  int

	// On disk.
	log          *raft.MemoryStorage
	checkpoint   statetest.Store
	checkpointed uint64

	// In memory. raft is nil while the node is down, and life counts its starts.
	raft        *raft.RawNode
	life        int
	syncing     bool
	silence     int
	state       *state.State
	applied     uint64
	appliedTerm uint64
	unsaved     func()
	unsavedAt   uint64

	leader   *dispatch.Leader
	elapsed  time.Duration
	term     uint64
	proposed uint64
	againAt  int64 // when the leader goes on with unfinished work
	cutAt    int64 // until when an entry that nobody waits for stays open, or zero
}

func newReplica(w *world, shard link.ShardID, node int) *replica {
	r := &replica{world: w, shard: shard, node: node, log: raft.NewMemoryStorage(), checkpoint: statetest.Store{}, checkpointed: 1}
	check(r.log.ApplySnapshot(&raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{
		Index: new(uint64(1)), Term: new(uint64(1)), ConfState: &raftpb.ConfState{Voters: []uint64{1, 2, 3}}}}))
	check(r.log.SetHardState(&raftpb.HardState{Term: new(uint64(1)), Commit: new(uint64(1))}))
	r.start()
	return r
}

func position(index uint64) seglog.Pos { return seglog.At(uint32(index), 1) }

// later runs a step unless the node has crashed meanwhile, and then all that follows from it.
func (r *replica) later(delay int64, step func()) {
	life := r.life
	r.world.after(delay, func() {
		if r.life == life {
			step()
			r.advance()
		}
	})
}

func (r *replica) start() {
	var err error
	r.raft, err = raft.NewRawNode(&raft.Config{ID: uint64(r.node + 1), Storage: r.log, ElectionTick: electionTicks, HeartbeatTick: 1,
		PreVote: true, CheckQuorum: true, StepDownOnRemoval: true, DisableProposalForwarding: true, MaxSizePerMsg: 1 << 20, MaxInflightMsgs: 16,
		Logger: &raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)}})
	check(err)
	r.applied, r.appliedTerm, r.syncing = 1, 0, false
	r.restore()
	r.later(r.world.random.Int64N(tick), r.tick)
}

func (r *replica) stop() { r.raft, r.leader, r.life = nil, nil, r.life+1 }

// restore undoes whatever a leader did ahead of the log.
func (r *replica) restore() {
	var err error
	r.state, err = state.Restore(r.checkpoint)
	check(err)
	r.leader, r.unsaved = nil, nil
	for index := r.checkpointed + 1; index <= r.applied; index++ {
		r.replay(r.entry(index))
	}
}

func (r *replica) entry(index uint64) *raftpb.Entry {
	entries, err := r.log.Entries(index, index+1, 1)
	check(err)
	return entries[0]
}

func (r *replica) replay(e *raftpb.Entry) {
	if e.GetType() == raftpb.EntryNormal && e.GetIndex() > r.checkpointed {
		check(r.state.Apply(e.Data))
	}
}

// tick gives Raft's own timers, whose jitter has no seed, only to a leader.
func (r *replica) tick() {
	r.later(tick, r.tick)
	if r.world.oneIn(15) && r.unsaved == nil && r.applied > r.checkpointed {
		r.saveCheckpoint()
	}
	if r.raft.BasicStatus().RaftState == raft.StateLeader {
		r.raft.Tick()
		r.silence = 0
	} else {
		r.silence++
	}
	if r.silence > electionTicks {
		_ = r.raft.ForgetLeader()
		if r.world.oneIn(4) {
			_ = r.raft.Campaign()
		}
	}
}

func (r *replica) saveCheckpoint() {
	r.unsavedAt = r.applied
	if r.leader != nil {
		r.cut()
		r.unsavedAt = r.proposed
	}
	changes, at := r.state.Checkpoint(), r.unsavedAt
	r.unsaved = func() {
		r.checkpoint.Write(changes)
		r.checkpointed, r.unsaved = at, nil
		r.state.Checkpointed()
	}
}

func (r *replica) receive(m *raftpb.Message) {
	if r.raft == nil {
		return
	}
	if t := m.GetType(); (t == raftpb.MsgApp || t == raftpb.MsgHeartbeat) && m.GetTerm() >= r.raft.BasicStatus().GetTerm() {
		r.silence = 0
	}
	_ = r.raft.Step(proto.CloneOf(m))
	r.advance()
}

// advance lets the leader work, and starts to sync what Raft has. A crash before the sync ends loses it.
func (r *replica) advance() {
	status := r.raft.BasicStatus()
	leads := status.RaftState == raft.StateLeader && status.LeadTransferee == 0
	if r.leader != nil && (!leads || status.GetTerm() != r.term) {
		r.leader.End(nil)
		r.restore()
	}
	if last, _ := r.log.LastIndex(); r.leader == nil && leads && r.appliedTerm == status.GetTerm() && r.applied == last && !r.syncing && !r.raft.HasReady() {
		r.lead(status.GetTerm())
	}
	if r.unsaved != nil && r.applied >= r.unsavedAt {
		r.unsaved()
	}
	if r.leader != nil {
		r.begin()
		check(r.leader.Work())
		if !r.syncing && !r.lingers() {
			r.cut()
		}
		if r.leader.Unfinished() && r.againAt <= r.world.now {
			r.againAt = r.world.now + 1
			r.whileLeading(1, func() {})
		}
	}
	if !r.syncing && r.raft.HasReady() {
		ready := r.raft.Ready()
		r.syncing = true
		r.later(r.world.delay()/4, func() { r.synced(ready) })
	}
}

// stopwatch ends the leader's turns at random.
func (r *replica) stopwatch() time.Duration {
	r.elapsed += time.Duration(r.world.random.Int64N(400)) * time.Microsecond
	return r.elapsed
}

func (r *replica) begin() { r.leader.Begin(r.world.now, position(r.proposed+1)) }

// lingers keeps an entry open for far longer than a real replica would, so that faults often find it there.
func (r *replica) lingers() bool {
	if _, deferrable := r.leader.Pending(); !deferrable {
		return false
	}
	if r.cutAt == 0 {
		r.cutAt = r.world.now + r.world.random.Int64N(200)
	}
	return r.world.now < r.cutAt
}

func (r *replica) cut() {
	r.cutAt = 0
	if data := r.leader.Cut(); data != nil {
		check(r.raft.Propose(data))
		r.proposed++
		r.begin()
	}
}

func (r *replica) synced(ready raft.Ready) {
	if !raft.IsEmptyHardState(ready.HardState) {
		check(r.log.SetHardState(ready.HardState))
	}
	check(r.log.Append(ready.Entries))
	for _, m := range ready.Messages {
		r.world.packet(r, m)
	}
	for _, e := range ready.CommittedEntries {
		if e.GetType() == raftpb.EntryConfChange {
			var change raftpb.ConfChange
			check(proto.Unmarshal(e.Data, &change))
			r.raft.ApplyConfChange(&change)
		}
		if r.leader == nil {
			r.replay(e)
		}
		r.applied, r.appliedTerm = e.GetIndex(), e.GetTerm()
	}
	if r.leader != nil {
		r.leader.Commit(position(r.applied + 1))
	}
	r.raft.Advance(ready)
	for _, m := range ready.Messages {
		if m.GetType() == raftpb.MsgSnap { // A late refusal can ask for the one that every replica began with.
			r.raft.ReportSnapshot(m.GetTo(), raft.SnapshotFinish)
		}
	}
	r.syncing = false
}

func (r *replica) lead(term uint64) {
	var err error
	r.term, r.proposed = term, r.applied
	r.leader, err = dispatch.New(dispatch.Config{Shard: r.shard, Term: term, Node: "n", Random: r.world.random.Uint64(), Loader: r, Dialer: r,
		Stopwatch: r.stopwatch, Log: slog.New(slog.DiscardHandler)}, r.state, r.world.now, position(r.proposed+1))
	check(err)
	if r.shard == link.Home {
		r.whileLeading(r.world.random.Int64N(1500), func() {
			r.world.stall(nodes + r.world.random.IntN(edges)) // Its subscribers are then late on the new shards.
			r.leader.SetShards([]dispatch.ShardLoad{{ID: 1}, {ID: 2}})
		})
	}
}

// whileLeading runs a step later, if the present leadership lasts until then.
func (r *replica) whileLeading(delay int64, step func()) { r.world.after(delay, r.asLeader(step)) }

func (r *replica) asLeader(step func()) func() {
	leader := r.leader
	return func() {
		if r.leader == leader {
			r.begin()
			step()
			r.advance()
		}
	}
}

// changeMembers adds the node that is not a voter, or removes one if all are.
func (r *replica) changeMembers() {
	r.cut()
	if r.proposed != r.applied {
		return
	}
	voters, change := r.raft.Status().Config.Voters.IDs(), raftpb.ConfChangeRemoveNode
	id := uint64((r.node+1+r.world.random.IntN(nodes-1))%nodes + 1)
	for candidate := range uint64(nodes) {
		if _, votes := voters[candidate+1]; !votes {
			id, change = candidate+1, raftpb.ConfChangeAddNode
		}
	}
	check(r.raft.ProposeConfChange(&raftpb.ConfChange{Type: &change, NodeId: &id}))
	r.proposed++
}

func (r *replica) accept(l *wire, hello link.Hello) {
	var port *dispatch.Port
	var commands []link.Command
	submit := r.asLeader(func() { r.leader.Submit(port, commands) })
	l.submit = func(batch []link.Command) {
		commands = batch
		submit()
	}
	l.detach = r.asLeader(func() { r.leader.Detach(port) })
	r.begin()
	port = r.leader.Attach(hello, l)
}

// Load implements dispatch.Loader.
func (r *replica) Load(load *dispatch.Load) {
	r.whileLeading(r.world.delay(), func() {
		for _, key := range load.Keys {
			load.Results = append(load.Results, r.checkpoint.Get(key))
		}
		for _, at := range load.Extents {
			body, intact := state.Unseal(r.entry(uint64(at.Pos.Segment())).Data[at.Pos.Offset()-1:][:at.Len])
			load.Results = append(load.Results, body)
			if !intact {
				fail("%+v is not a body", at)
			}
		}
		r.leader.Loaded(load)
	})
}

// Dial implements dispatch.Dialer.
func (r *replica) Dial(to link.ShardID) {
	term := r.term
	r.later(20, func() {
		if r.leader != nil && r.term == term {
			(&courier{replica: r, leader: r.leader, to: to}).dial()
		}
	})
}

type courier struct {
	*replica
	leader *dispatch.Leader
	to     link.ShardID
}

func (c *courier) dial() {
	if c.replica.leader != c.leader {
		return
	}
	if l := c.world.dial(c.node, dispatch.CourierHello(c.shard, c.to), c); l != nil {
		c.leader.Reached(c.to, l)
	} else {
		c.world.after(tick, c.dial)
	}
}

func (c *courier) Events(events []link.Event) {
	if c.replica.leader == c.leader {
		c.asLeader(func() { c.leader.Heard(c.to, events) })()
	}
}

func (c *courier) Closed(error) {
	c.leader.Reached(c.to, nil)
	c.world.after(tick, c.dial)
}

// agree checks that all replicas of a shard that have applied the same entries have the same state.
func (w *world) agree(shard link.ShardID) {
	leader := w.leaderOf(shard)
	voters := leader.raft.Status().Config.Voters.IDs()
	for _, r := range append([]*replica{leader}, w.replicas[shard][:]...) {
		if _, votes := voters[uint64(r.node+1)]; !votes {
			continue
		}
		if r.unsaved != nil {
			r.unsaved()
		}
		r.checkpoint.Save(r.state)
		if r.checkpoint.String() != leader.checkpoint.String() {
			fail("shard %d differs:\nnode %d at entry %d\n%v\nnode %d at entry %d\n%v", shard, leader.node, leader.applied, leader.checkpoint, r.node, r.applied, r.checkpoint)
		}
	}
}
