package history

import (
	"sync"
	"time"
)

const (
	// freshFor is how long after a flush has begun a reader is content with it.
	freshFor = 400 * time.Millisecond
	// readersPatience is how long a reader waits for a flush. Then it reads what there is.
	readersPatience = 2 * time.Second
)

// pace says when the spool's rows are due: once they have lingered, or are enough, or a reader wants them.
type pace struct {
	linger time.Duration
	enough int64 // bytes
	wake   chan struct{}

	mu      sync.Mutex
	flushed time.Time     // It is when the last flush began that has succeeded, or zero after a failure.
	wanted  chan struct{} // It is closed after the next flush, and nil while no reader waits for that.
}

// await has a flush made for a reader, unless the last one will do.
func (p *pace) await() {
	if done := p.request(); done != nil {
		select {
		case <-done:
		case <-time.After(readersPatience):
		}
	}
}

func (p *pace) request() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.flushed) < freshFor {
		return nil
	}
	if p.wanted == nil {
		p.wanted = make(chan struct{})
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
	return p.wanted
}

// round calls flush, and tells it whether the rows are due.
func (p *pace) round(last bool, waiting int64, flush func(due bool) (succeeded bool)) {
	began := time.Now()
	p.mu.Lock()
	readers := p.wanted
	p.wanted = nil
	due := last || readers != nil || waiting >= p.enough || began.Sub(p.flushed) >= p.linger
	p.mu.Unlock()

	succeeded := flush(due)

	p.mu.Lock()
	defer p.mu.Unlock()
	if !succeeded {
		p.flushed = time.Time{}
	} else if due {
		p.flushed = began
	}
	if readers != nil {
		close(readers)
	}
}
