// Package shard puts a replica, its state and, while it leads, a dispatch.Leader together. It is the border
// between the goroutines of the edges and the one goroutine of the replica.
package shard

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/internal/audit"
)

// ErrNotLeader refuses or ends an attachment to a replica that does not lead.
var ErrNotLeader = errors.New("this node does not lead the shard")

// Config describes a shard's replica on this node.
type Config struct {
	// Replica.Shard is the shard's number.
	Replica replica.Config
	// Others finds the leaders of the other shards. A cluster with one shard needs none.
	Others link.Leader
	Node   string
	// Nodes and Cluster are for statistics, and must not block.
	Nodes   func() []advisory.Node
	Cluster func() advisory.Cluster
	Log     *slog.Logger
	// ReconnectTimeout, unless zero, is how long a new leader waits for the last one's edges.
	ReconnectTimeout time.Duration
	Limits           dispatch.Limits
}

// Shard is one replica of a shard. It is a link.Leader for as long as it leads.
type Shard struct {
	*replica.Replica
	config  Config
	workers sync.WaitGroup
	// leaving counts the reasons to expect that the leadership will end soon.
	leaving atomic.Int32

	mu   sync.Mutex
	term *term // nil unless it leads
}

// Open recovers a shard from its directory. Run must follow.
func Open(config Config) (*Shard, error) {
	s := &Shard{config: config}
	var err error
	s.Replica, err = replica.Open(config.Replica, &machine{shard: s})
	return s, err
}

// Run works until ctx ends or the shard fails. Before a clean end it logs every message that is waiting.
func (s *Shard) Run(ctx context.Context) error {
	inner, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		s.leaving.Add(1)
		cancel()
	})()
	err := s.Replica.Run(inner)
	s.endTerm()
	s.workers.Wait()
	return err
}

// TransferLeadership hands over to another voter, or for zero to any, without losing a waiting message.
func (s *Shard) TransferLeadership(ctx context.Context, to uint64) error {
	s.leaving.Add(1)
	defer s.leaving.Add(-1)
	return s.Replica.TransferLeadership(ctx, to)
}

// SetPolicies makes a set the cluster's policies, and returns once that is committed. The shard must lead.
func (s *Shard) SetPolicies(ctx context.Context, set policy.Set) error {
	return s.do(ctx, func(l *dispatch.Leader) { l.SetPolicies(set) })
}

// do runs a function on the leader, and waits until its effects are committed.
func (s *Shard) do(ctx context.Context, f func(*dispatch.Leader)) error {
	done := make(chan struct{})
	t, record := s.currentTerm(), audit.From(ctx)
	if t == nil || !t.post(func(l *dispatch.Leader) {
		l.Audited(record, func() { f(l) })
		l.AfterCommit(func() { close(done) })
	}) {
		return ErrNotLeader
	}
	select {
	case <-done:
		return nil
	case <-t.life.Done():
		return ErrNotLeader
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Shard) id() link.ShardID { return link.ShardID(s.config.Replica.Shard) }

func (s *Shard) currentTerm() *term {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.term
}

func (s *Shard) endTerm() {
	s.mu.Lock()
	t := s.term
	s.term = nil
	s.mu.Unlock()
	if t != nil {
		t.end()
	}
}

// machine is the shard as its replica sees it.
type machine struct {
	shard *Shard
	state *state.State
	term  *term
}

func (m *machine) Restore(checkpoint replica.View) (err error) {
	m.shard.endTerm()
	m.term = nil
	m.state, err = state.Restore(checkpoint)
	return err
}

func (m *machine) Apply(pos seglog.Pos, data []byte) error {
	if err := m.state.Apply(data); err != nil {
		return fmt.Errorf("log entry at segment %d, offset %d: %w", pos.Segment(), pos.Offset(), err)
	}
	return nil
}

func (m *machine) Lead(_ time.Time, number uint64) {
	m.term = &term{shard: m.shard, number: number}
	m.term.life, m.term.cancel = context.WithCancel(context.Background())
	m.shard.mu.Lock()
	defer m.shard.mu.Unlock()
	m.shard.term = m.term
}

func (m *machine) Work(now time.Time, pos seglog.Pos) (err error) {
	s, t := m.shard, m.term
	if t.leader == nil {
		config := dispatch.Config{Shard: s.id(), Term: t.number, Node: s.config.Node, Nodes: s.config.Nodes, Cluster: s.config.Cluster,
			Random: rand.Uint64(), Secret: cryptorand.Text(), Loader: t, Dialer: t, Log: s.config.Log,
			DiskBytes: func() int64 { return s.Status().DiskBytes }}
		began := time.Now()
		config.Stopwatch = func() time.Duration { return time.Since(began) }
		config.ReconnectTimeout, config.Limits = s.config.ReconnectTimeout.Milliseconds(), s.config.Limits
		t.leader, err = dispatch.New(config, m.state, now.UnixMilli(), pos)
		if err != nil {
			return err
		}
	}
	t.leader.Begin(now.UnixMilli(), pos)
	t.takeInbox()
	err = t.leader.Work()
	if s.leaving.Load() > 0 {
		t.leader.Secure()
	}
	if t.leader.Unfinished() {
		s.Wake()
		runtime.Gosched() // On one core, the answers of this turn would otherwise wait until the goroutine is preempted.
	}
	return err
}

func (m *machine) Pending() (some, deferrable bool) { return m.term.leader.Pending() }

func (m *machine) Cut() []byte {
	if m.term.leader == nil {
		return nil
	}
	return m.term.leader.Cut()
}

func (m *machine) Commit(pos seglog.Pos) {
	if m.term.leader != nil {
		m.term.leader.Commit(pos)
	}
}

func (m *machine) Laden() bool { return m.state.Laden() }

func (m *machine) Checkpoint() replica.Checkpoint { return m.state.Checkpoint() }

func (m *machine) Checkpointed() { m.state.Checkpointed() }

func (*machine) Intact(stored []byte) bool { return state.Intact(stored) }

func (*machine) Survivors(checkpoint replica.View, segments map[uint32]bool, visit func(seglog.Extent)) error {
	return state.Survivors(checkpoint, segments, visit)
}
