package link

import (
	"cmp"
	"errors"
	"sync"
)

var errClosed = errors.New("the leader closed the link")

// Inbox is a Sink that keeps events for another goroutine.
type Inbox struct {
	// Wake is signalled when there is something to Swap. It needs room for one.
	Wake chan struct{}

	mu     sync.Mutex
	events []Event
	closed error
}

// Events implements Sink.
func (in *Inbox) Events(events []Event) {
	in.mu.Lock()
	in.events = append(in.events, events...)
	in.mu.Unlock()
	in.signal()
}

// Closed implements Sink.
func (in *Inbox) Closed(reason error) {
	in.mu.Lock()
	in.closed = cmp.Or(reason, errClosed)
	in.mu.Unlock()
	in.signal()
}

func (in *Inbox) signal() {
	select {
	case in.Wake <- struct{}{}:
	default:
	}
}

// Swap trades a used slice, or nil, for the events that have come. After an error there are no more.
func (in *Inbox) Swap(used []Event) (events []Event, closed error) {
	clear(used)
	in.mu.Lock()
	defer in.mu.Unlock()
	events, in.events = in.events, used[:0]
	return events, in.closed
}
