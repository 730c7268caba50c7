package shard

import (
	"context"
	"runtime"
	"sync"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
)

// term is one leadership, with the inbox through which other goroutines reach it.
type term struct {
	shard  *Shard
	number uint64
	leader *dispatch.Leader // made by the first Work
	life   context.Context
	cancel context.CancelFunc

	mu     sync.Mutex
	over   bool
	calls  []func(*dispatch.Leader)
	active []*attachment // with news for the leader

	taken []*attachment // The replica's goroutine swaps it with active.
}

// attachment is the in-process form of the link.
type attachment struct {
	term  *term
	hello link.Hello
	sink  link.Sink

	// Under the term's lock.
	commands       []link.Command
	listed, closed bool

	// For the replica's goroutine.
	port    *dispatch.Port
	batch   []link.Command
	closing bool
}

// Attach implements link.Leader.
func (s *Shard) Attach(_ context.Context, hello link.Hello, sink link.Sink) (link.Attachment, error) {
	a := &attachment{term: s.currentTerm(), hello: hello, sink: sink}
	if a.term == nil || !a.notify(nil, false) {
		return nil, ErrNotLeader
	}
	return a, nil
}

func (a *attachment) Submit(commands []link.Command) { a.notify(commands, false) }

func (a *attachment) Close() { a.notify(nil, true) }

func (a *attachment) notify(commands []link.Command, closing bool) bool {
	t := a.term
	t.mu.Lock()
	if t.over || a.closed {
		t.mu.Unlock()
		return false
	}
	a.commands, a.closed = append(a.commands, commands...), closing
	wake := !a.listed
	if wake {
		a.listed, t.active = true, append(t.active, a)
	}
	t.mu.Unlock()
	if wake {
		t.shard.Wake()
	}
	return true
}

func (t *term) post(call func(*dispatch.Leader)) bool {
	t.mu.Lock()
	over := t.over
	if !over {
		t.calls = append(t.calls, call)
	}
	t.mu.Unlock()
	t.shard.Wake()
	return !over
}

func (t *term) takeInbox() {
	t.mu.Lock()
	calls := t.calls
	t.calls, t.active, t.taken = nil, t.taken[:0], t.active
	for _, a := range t.taken {
		a.listed, a.closing, a.commands, a.batch = false, a.closed, a.batch, a.commands
	}
	t.mu.Unlock()

	for _, call := range calls {
		call(t.leader)
	}
	for _, a := range t.taken {
		if a.port == nil {
			a.port = t.leader.Attach(a.hello, a.sink)
		}
		a.batch = t.leader.Submit(a.port, a.batch)
		if a.closing {
			t.leader.Detach(a.port)
		}
	}
	clear(t.taken)
}

func (t *term) end() {
	t.mu.Lock()
	t.over = true
	t.mu.Unlock()
	for _, a := range t.active {
		if a.port == nil && !a.closed {
			a.sink.Closed(ErrNotLeader)
		}
	}
	if t.leader != nil {
		t.leader.End(ErrNotLeader)
	}
	t.cancel()
}

// Load implements dispatch.Loader. The leader bounds how many run at once.
func (t *term) Load(load *dispatch.Load) {
	t.shard.workers.Go(func() {
		// Goroutines that wake each other share one time slice, so on one core a long scan would shut out the rest.
		runtime.Gosched()
		load.Err = t.shard.read(load)
		t.post(func(l *dispatch.Leader) { l.Loaded(load) })
	})
}

func (s *Shard) read(load *dispatch.Load) (err error) {
	for _, key := range load.Keys {
		value, err := s.Get(key)
		if err != nil {
			return err
		}
		load.Results = append(load.Results, value)
	}
	if len(load.Extents) == 0 {
		return nil
	}
	load.Results, err = s.Read(load.Extents)
	if err != nil {
		return err
	}
	for i, stored := range load.Results {
		var intact bool
		load.Results[i], intact = state.Unseal(stored)
		if stored != nil && !intact {
			return s.Damage(load.Extents[i])
		}
	}
	return nil
}
