// Package replica keeps a Machine in step with its peers, and on disk. A lone node is a group of one voter.
//
// One goroutine, Run's, owns Raft and the machine. It hands batches of entries to a writer goroutine and goes on
// working and replicating while that one syncs; whatever the machine gathers meanwhile is the next entry. An
// entry counts as committed here only once it is durable both locally and on a majority. Checkpoints,
// reclaiming and snapshots run in the background. A lack of space makes writes wait, as package budget decides.
// Any other failure of the disk ends the replica.
//
// Run's goroutine touches the disk only to load the machine: when the replica starts, steps down or installs a
// snapshot. While the machine leads, it does no I/O at all.
package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/sluicemq/sluice/engine/internal/budget"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/transport"
)

const (
	tickEvery      = 50 * time.Millisecond
	ticksPerSecond = int(time.Second / tickEvery)
	heartbeatTicks = 2
	// stopTicks bounds a clean stop's wait for its last commit and its successor.
	stopTicks = 5 * ticksPerSecond
)

var (
	// ErrNotLeader answers a request that only the leader can serve. A change that was under way when the
	// leadership ended may still take effect.
	ErrNotLeader = errors.New("this node is not the leader")
	// ErrStopped answers a request to a replica whose Run has ended.
	ErrStopped = errors.New("the replica has stopped")
)

// Replica is one member of a shard's Raft group. Any goroutine may call its exported methods. It drives Raft and
// the machine itself, and leaves each other job to a part that owns the state for it.
type Replica struct {
	id        uint64
	shard     uint64
	log       *slog.Logger
	clock     Clock
	transport *transport.Transport
	disk      *disk
	board     *board
	loop      *loop
	wake      chan struct{}
	inbox     chan *raftpb.Message

	// The rest belongs to Run's goroutine.
	machine  Machine
	raft     *raft.RawNode
	port     *transport.Port // It is nil without a transport.
	timer    <-chan time.Time
	ticks    int
	stopping bool
	// applied is the last committed entry that the machine and members reflect.
	applied seglog.Mark
	members membership
	lead    *leadership // It is nil unless the machine leads.
	// offered is a snapshot that Raft is being asked to accept.
	offered *generation

	election election
	linger   linger
	cache    cache
	catchUp  *catchUp
	writer   *writer
	upkeep   *upkeep
	auditor  auditor
	sender   *snapshotSender
}

// Open recovers or creates a replica's directory and restores the machine. Only Run closes it again.
func Open(config Config, machine Machine) (*Replica, error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	disk, err := openDisk(config)
	if err != nil {
		return nil, err
	}
	r := &Replica{
		id: config.ID, shard: config.Shard, log: config.Log, clock: config.Clock, transport: config.Transport,
		disk: disk, board: &board{}, loop: newLoop(), machine: machine,
		wake: make(chan struct{}, 1), inbox: make(chan *raftpb.Message, 64),
		election: election{random: rand.New(rand.NewPCG(config.Seed, config.ID)), vote: disk.state.vote},
		cache:    cache{originals: map[entryID]*raftpb.Entry{}},
	}
	r.catchUp = &catchUp{disk: disk, loop: r.loop, arrived: r.promptFollowers}
	r.writer = newWriter(disk, r.board, r.deliver)
	r.upkeep = newUpkeep(disk, r.loop, machine)
	r.auditor = auditor{disk: disk, loop: r.loop, machine: machine}
	r.sender = newSnapshotSender(config, disk, r.upkeep, r.auditor, r.loop)
	if err := r.start(); err != nil {
		return nil, errors.Join(err, disk.close())
	}
	r.publish()
	return r, nil
}

func (r *Replica) start() (err error) {
	if err := r.adopt(r.disk.current); err != nil {
		return err
	}
	if r.transport == nil && (len(r.members) != 1 || r.members[0].ID != r.id) {
		return fmt.Errorf("the replica in %s is part of a cluster: give this node its cluster address", r.disk.dir)
	}
	r.raft, err = raft.NewRawNode(&raft.Config{
		ID:                        r.id,
		Storage:                   storage{r},
		Applied:                   r.applied.Index,
		Logger:                    raftLogger{r.log},
		AsyncStorageWrites:        true,
		ElectionTick:              electionTicks,
		HeartbeatTick:             heartbeatTicks,
		PreVote:                   true,
		CheckQuorum:               true,
		DisableProposalForwarding: true,
		MaxSizePerMsg:             1 << 20 / standInScale,
		MaxCommittedSizePerReady:  applyBatch / standInScale,
		MaxInflightMsgs:           64,
		MaxInflightBytes:          maxInflight / standInScale,
	})
	return err
}

// adopt starts afresh from a generation's checkpoint.
func (r *Replica) adopt(g *generation) error {
	r.applied = g.opened.Mark
	r.cache.forgetRecent()
	r.upkeep.adopt(g)
	r.setMembers(g.opened.members)
	return r.restoreMachine()
}

// Run works until ctx ends or the replica fails, and then closes it. When ctx ends, a leader first commits
// what its machine has taken and hands over to a peer, and any replica writes a last checkpoint.
func (r *Replica) Run(ctx context.Context) (err error) {
	defer func() { err = errors.Join(err, r.close()) }()
	defer func() {
		if ctx.Err() != nil && budget.IsShortage(err) {
			r.log.Warn("stopped without a last write; nothing that was confirmed is lost", "reason", err)
			err = nil
		}
	}()
	defer catchFatal(&err)
	defer context.AfterFunc(ctx, r.disk.giveUp)()
	if r.transport != nil {
		r.port, err = r.transport.Attach(r.shard, r.id, newHandler(r), r.log)
		if err != nil {
			return err
		}
		r.port.SetMembers(r.members.addresses())
		r.loop.background.Go(func() { keepAlive{r.id, r.port, r.board, r.disk.budget, r.clock, r.log}.run(r.loop.alive) })
	}
	r.loop.background.Go(func() { r.writer.run(r.loop.alive) })
	r.campaignSoon(0)
	for stop := ctx.Done(); !r.stopping; {
		if err := r.step(stop); err != nil {
			return err
		}
	}
	return r.stop()
}

// step waits for one event and does all that follows from it.
func (r *Replica) step(stop <-chan struct{}) (err error) {
	select {
	case <-r.wake:
		// Raft has nothing new unless the machine writes, and transient messages depend on this being cheap.
		if proposed, err := r.feed(true); err != nil || !proposed {
			return err
		}
	case m := <-r.inbox:
		err = r.receive(m)
	case err = <-r.writer.done:
		runtime.Gosched() // This lets input that arrived at the same moment join the next entry.
		err = r.writer.finished(err)
	case <-r.timer:
		r.tick()
	case <-r.linger.timer:
		r.linger = linger{over: true}
	case call := <-r.loop.calls:
		err = call()
	case err = <-r.upkeep.saving.done:
		err = r.upkeep.saving.finish(err)
	case err = <-r.upkeep.reclaiming.done:
		err = r.upkeep.reclaiming.finish(err)
	case <-stop:
		r.stopping = true
	}
	if err != nil {
		return err
	}
	return r.settle()
}

// settle lets Raft and the machine act until neither has more to do.
func (r *Replica) settle() error {
	for {
		if err := r.drainRaft(); err != nil {
			return err
		}
		if r.lead == nil {
			r.upkeep.checkpointIfDue(r.applied, r.applied, r.members)
			return nil
		}
		if more, err := r.feed(false); err != nil || !more {
			return err
		}
	}
}

func (r *Replica) tick() {
	r.ticks++
	r.timer = r.clock.After(tickEvery)
	r.tickElection()
	r.tickLeadership()
	r.upkeep.tick(r.stopping, r.oldestNeeded)
	r.catchUp.tick()
	if r.ticks%auditEvery == firstAudit && len(r.members) > 1 { // A lone replica has nobody to heal from.
		r.auditor.begin(r.upkeep.saved.Live)
	}
	r.publish()
}

func (r *Replica) stop() error {
	deadline := r.ticks + stopTicks
	waitFor := func(done func() bool) error {
		err := r.settle()
		for err == nil && !done() && r.ticks < deadline {
			err = r.step(nil)
		}
		return err
	}
	if r.lead != nil {
		if err := r.pause(); err != nil {
			return err
		}
		if err := waitFor(r.allCommitted); err != nil {
			return err
		}
	}
	if to := r.successor(); r.lead != nil && to != 0 {
		r.handOver(to, nil)
		// Our vote may be needed, so we stay until there is a new leader or the attempt has failed.
		decided := func() bool { return r.lead != nil && r.lead.handover == nil || r.lead == nil && r.election.leader != 0 }
		if err := waitFor(decided); err != nil {
			return err
		}
	}
	if err := r.upkeep.saving.wait(); err != nil || !r.allCommitted() {
		return err
	}
	r.upkeep.checkpoint(r.applied, r.applied, r.members)
	return r.upkeep.saving.wait()
}

func (r *Replica) close() error {
	r.loop.end()
	r.disk.giveUp()
	if r.port != nil {
		r.port.Close()
	}
	r.loop.background.Wait()
	r.lead = nil
	r.election.leader = 0
	r.publish()
	return r.disk.close()
}

// Wake asks a leader to call its machine's Work soon. It never blocks.
func (r *Replica) Wake() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}
