// Package replica keeps a Machine in step with its peers, and on disk. A lone node is a group of one voter.
//
// One goroutine, Run's, owns Raft and the machine. It hands batches of entries to a writer goroutine and goes on
// working and replicating while that one syncs; whatever the machine gathers meanwhile is the next entry. An
// entry counts as committed here only once it is durable both locally and on a majority. Checkpoints,
// reclaiming and snapshots run in the background. A lack of space makes writes wait, as package budget decides.
// Any other failure of the disk ends the replica.
package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"sync"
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

// Replica is one member of a shard's Raft group. Any goroutine may call its methods.
type Replica struct {
	id        uint64
	shard     uint64
	log       *slog.Logger
	clock     Clock
	transport *transport.Transport
	disk      *disk
	board     board

	wake  chan struct{}
	inbox chan *raftpb.Message
	calls chan func() error
	// alive ends when Run's loop has, and stops all that runs in the background.
	alive      context.Context
	end        context.CancelFunc
	background sync.WaitGroup
	receiving  sync.Mutex

	// The rest belongs to Run's goroutine.
	machine   Machine
	raft      *raft.RawNode
	port      *transport.Port // nil without a transport
	timer     <-chan time.Time
	ticks     int
	linger    <-chan time.Time // for the open entry
	lingered  bool
	stopping  bool
	election  election
	writer    writer
	recent    recent
	originals originals
	upkeep    upkeep
	// applied is the last committed entry that the machine and members reflect.
	applied seglog.Mark
	members membership
	lead    *leadership // nil unless the machine leads
	// transfers are the snapshots being sent, by follower. A new leader may need one to commit anything.
	transfers map[uint64]*transfer
	// lacksRoom has the followers that refused their last snapshot.
	lacksRoom map[uint64]bool
	// offered is a snapshot that Raft is being asked to accept.
	offered *generation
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
		disk: disk, machine: machine, transfers: map[uint64]*transfer{}, lacksRoom: map[uint64]bool{},
		wake: make(chan struct{}, 1), inbox: make(chan *raftpb.Message, 64), calls: make(chan func() error),
		election:  election{random: rand.New(rand.NewPCG(config.Seed, config.ID)), vote: disk.state.vote},
		writer:    writer{todo: make(chan *write, 1), done: make(chan error, 1)},
		originals: originals{entries: map[entryID]*raftpb.Entry{}},
		upkeep:    upkeep{saving: newJob(), reclaiming: newJob()},
	}
	if err := r.start(); err != nil {
		return nil, errors.Join(err, disk.close())
	}
	r.alive, r.end = context.WithCancel(context.Background())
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
	r.applied, r.recent = g.opened.Mark, recent{}
	r.upkeep.saved, r.upkeep.reclaimer = g.opened, seglog.NewReclaimer(g.log)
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
		r.port, err = r.transport.Attach(r.shard, r.id, handler{r}, r.log)
		if err != nil {
			return err
		}
		r.port.SetMembers(r.members.addresses())
		r.background.Go(r.keepAlive)
	}
	r.background.Go(r.writeBatches)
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
		runtime.Gosched() // for input that came with the news to join the next entry
		err = r.written(err)
	case <-r.timer:
		r.tick()
	case <-r.linger:
		r.linger, r.lingered = nil, true
	case call := <-r.calls:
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
			r.checkpointIfDue(r.applied)
			return nil
		}
		if stirred, err := r.feed(false); err != nil || !stirred {
			return err
		}
	}
}

func (r *Replica) tick() {
	r.ticks++
	r.timer = r.clock.After(tickEvery)
	r.tickElection()
	r.tickLeadership()
	r.tickUpkeep()
	r.tickAudit()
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
		if err := waitFor(func() bool {
			return r.lead != nil && r.lead.handover == nil || r.lead == nil && r.election.leader != 0
		}); err != nil {
			return err
		}
	}
	if err := r.upkeep.saving.wait(); err != nil || !r.allCommitted() {
		return err
	}
	r.checkpoint(r.applied)
	return r.upkeep.saving.wait()
}

func (r *Replica) close() error {
	r.end()
	r.disk.giveUp()
	if r.port != nil {
		r.port.Close()
	}
	r.background.Wait()
	r.lead, r.election.leader = nil, 0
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

// post has Run's goroutine take up call, whose error ends the replica.
func (r *Replica) post(ctx context.Context, call func() error) error {
	select {
	case r.calls <- call:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-r.alive.Done():
		return ErrStopped
	}
}
