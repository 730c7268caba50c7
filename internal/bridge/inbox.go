package bridge

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/sluicemq/sluice/internal/client"
)

const (
	// prefetch is how many messages of one item may be unacknowledged at the source.
	prefetch = 4096
	// MemoryBudget bounds the bytes of all messages in the bridge.
	MemoryBudget = 256 << 20
	// leastCost also bounds their number, to well below that of the keys which Sluice remembers.
	leastCost = 8 << 10
)

func cost(m *client.Message) int64 {
	if m.Model == nil {
		return leastCost
	}
	return min(max(int64(len(m.Model.Head)+len(m.Model.Body)), leastCost), MemoryBudget)
}

// inbox takes a subscription's messages from its connection's reader, which waits while the budget is used up.
type inbox struct {
	budget *semaphore.Weighted
	life   context.Context
	ready  chan struct{}

	mu       sync.Mutex
	messages []*client.Message
	drawn    int64
	closed   bool
}

func newInbox(life context.Context, budget *semaphore.Weighted) *inbox {
	return &inbox{budget: budget, life: life, ready: make(chan struct{}, 1)}
}

func (in *inbox) put(m *client.Message) {
	if in.budget.Acquire(in.life, cost(m)) != nil {
		return // The session is over, so the message goes back to the source.
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.closed {
		in.budget.Release(cost(m))
		return
	}
	in.drawn += cost(m)
	in.messages = append(in.messages, m)
	if len(in.messages) == 1 {
		in.signal()
	}
}

func (in *inbox) signal() {
	select {
	case in.ready <- struct{}{}:
	default:
	}
}

func (in *inbox) take(most int) (messages []*client.Message) {
	in.mu.Lock()
	defer in.mu.Unlock()
	count := min(most, len(in.messages))
	messages = append(messages, in.messages[:count]...)
	clear(in.messages[:count])
	in.messages = in.messages[count:]
	if len(in.messages) > 0 {
		in.signal()
	}
	return messages
}

// release gives back the cost of messages that were taken.
func (in *inbox) release(cost int64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.drawn -= cost
	in.budget.Release(cost)
}

func (in *inbox) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.budget.Release(in.drawn)
	in.messages, in.drawn, in.closed = nil, 0, true
}
