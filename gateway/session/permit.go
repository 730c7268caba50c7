package session

import (
	"sync"
	"time"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/internal/fifo"
)

const (
	// permitSize is what a reader needs to get through a message of any length.
	permitSize = largeInput + message.ChunkSize
	// permitTurn is how long a busy reader keeps its permit while others wait for one.
	permitTurn = time.Second
)

// permits lets a few readers finish their long frames while memory for input is short. Half-read frames free nothing
// until they are whole, so without it they could fill the budget and wait for each other for ever.
type permits struct {
	mu         sync.Mutex // taken last
	free       int
	line       fifo.Line
	newestNext bool
}

// take returns nil with a permit, or else the turn that brings one.
func (p *permits) take() fifo.Turn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.free == 0 {
		return p.line.Join()
	}
	p.free--
	return nil
}

// giveBack returns a permit, or gives up the turn for one. The line is served from both ends, so that a newcomer does
// not wait until a crowd of stuck clients has been found out, one permit at a time.
func (p *permits) giveBack(t fifo.Turn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch waiting := p.line.Leave(t); {
	case waiting:
	case len(p.line) == 0:
		p.free++
	case p.newestNext:
		p.newestNext = false
		p.line.Call(len(p.line) - 1)
	default:
		p.newestNext = true
		p.line.Call(0)
	}
}

// wanted reports whether a reader is waiting.
func (p *permits) wanted() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.line) > 0
}

// shortFrame is how much of a frame any reader may keep without a permit.
func (b *budget) shortFrame() int {
	return int(min(max(b.evenPart(forInput), smallInput/2), borrowAbove))
}

// ampleForInput reports whether readers may take what memory they like. Much of what they read may have to be parked.
func (b *budget) ampleForInput() bool {
	return b.free(forInput) > b.share(forInput)/2 && b.free(forParked) > -b.share(forParked)/2
}

// ration chooses the buffer and the length of the next read, and waits for a permit if the frame needs one.
func (r *reader) ration(in *input) {
	c, b, most := r.c, r.c.edge.budget, MaxInput
	r.ample = b.ampleForInput()
	if r.ample {
		r.dropPermit()
	} else {
		short := b.shortFrame()
		if c.account.unfinished() > short && r.permitted.IsZero() && c.phase == serving {
			r.awaitPermit()
		}
		// Short reads stop near the end of a message, where the permit can be given up.
		if r.permitted.IsZero() || time.Since(r.permitted) > permitTurn && b.permits.wanted() {
			most = short
		}
		if c.account.unfinished() <= short && (most == short || !in.busy) {
			r.dropPermit()
			most = short
		}
		r.ample = !r.permitted.IsZero()
	}
	in.arrange(r.ample, most)
	if size := in.size(); size != r.buffers {
		r.buffers = size
		c.account.post()
	}
}

func (r *reader) awaitPermit() {
	permits := &r.c.edge.budget.permits
	t := permits.take()
	if t != nil {
		r.awaitTurn(t)
	}
	if r.c.phase != serving {
		permits.giveBack(t)
	} else {
		r.permitted = time.Now()
	}
}

func (r *reader) dropPermit() {
	if !r.permitted.IsZero() {
		r.permitted = time.Time{}
		r.c.edge.budget.permits.giveBack(nil)
	}
}
