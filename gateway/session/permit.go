package session

import (
	"sync"
	"time"

	"github.com/sluicemq/sluice/engine/message"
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
	line       line
	newestNext bool
}

// take returns nil with a permit, or else the turn that brings one.
func (p *permits) take() turn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.free == 0 {
		return p.line.join()
	}
	p.free--
	return nil
}

// giveBack returns a permit, or gives up the turn for one. The line is served from both ends, so that a newcomer does
// not wait until a crowd of stuck clients has been found out, one permit at a time.
func (p *permits) giveBack(t turn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case t != nil && p.line.leave(t):
	case len(p.line) == 0:
		p.free++
	case p.newestNext:
		p.newestNext = false
		p.line.call(len(p.line) - 1)
	default:
		p.newestNext = true
		p.line.call(0)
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

// rationInput chooses the buffer and the length of the next read, and waits for a permit if the frame needs one.
func (c *Conn) rationInput(in *input) {
	b, most := c.edge.budget, MaxInput
	c.ample = b.ampleForInput()
	if c.ample {
		c.dropPermit()
	} else {
		short := b.shortFrame()
		if c.account.unfinished() > short && c.permitted.IsZero() && !c.ended {
			c.awaitPermit()
		}
		// Short reads stop near the end of a message, where the permit can be given up.
		if c.permitted.IsZero() || time.Since(c.permitted) > permitTurn && b.permits.wanted() {
			most = short
		}
		if c.account.unfinished() <= short && (most == short || !in.busy) {
			c.dropPermit()
			most = short
		}
		c.ample = !c.permitted.IsZero()
	}
	in.arrange(c.ample, most)
	if size := in.size(); size != c.account.buffers {
		c.account.buffers = size
		c.postUsage()
	}
}

func (c *Conn) awaitPermit() {
	permits := &c.edge.budget.permits
	t := permits.take()
	if t != nil {
		c.awaitTurn(t)
	}
	if c.ended {
		permits.giveBack(t)
	} else {
		c.permitted = time.Now()
	}
}

func (c *Conn) dropPermit() {
	if !c.permitted.IsZero() {
		c.permitted = time.Time{}
		c.edge.budget.permits.giveBack(nil)
	}
}
