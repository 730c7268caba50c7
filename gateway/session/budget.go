package session

import (
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/engine/link"
)

// use is something for which the edge keeps memory on its clients' behalf.
type use uint8

const (
	forInput    use = iota // read buffers, and messages that are still arriving
	forSending             // commands that a leader has yet to do
	forParked              // sends that wait for a full queue, and input that waits behind them
	forOutput              // deliveries and replies that the socket has yet to take
	forHeld                // deliveries that the client has yet to settle, here and at the leader
	forBacklogs            // subscribers' references to topic messages
	forTopics              // those messages, which connections share
	uses
)

// usage is bytes for each use.
type usage [uses]int64

// shares has the part of max-memory, in 32nds, past which a use holds clients back. Each has its own, so that stuck
// clients of one kind cannot starve another kind. Only topics borrow, for they can give memory back at once.
var shares = usage{forInput: 3, forSending: 3, forParked: 4, forOutput: 4, forHeld: 6, forBacklogs: 1}

const (
	// Topics may have what the other uses leave of allUses, and at least leastForTopics. These are 32nds too.
	allUses, leastForTopics = 20, 2

	heldCost    = 192 // the edge's and the leader's record of a delivery
	replyCost   = 64
	backlogCost = 16

	// stuckAfter is how long a client may sit on memory that has run out before it is closed.
	stuckAfter = 2 * time.Second
)

// budget is the memory that an edge may keep for its clients. A connection may have, of each share, as much as is still
// free, and so one alone never takes it all. When little is free, each may still have its even part of half the share.
type budget struct {
	unit int64 // a 32nd of max-memory
	used [uses]atomic.Int64

	connections, consumers, busyConsumers atomic.Int64
	permits                               permits
}

func newBudget(maxMemory int64) *budget {
	b := &budget{unit: maxMemory / 32}
	b.permits.free = int(max(b.share(forInput)/2/permitSize, 1))
	return b
}

func (b *budget) share(u use) int64 { return shares[u] * b.unit }

// free is negative when a use is past its share.
func (b *budget) free(u use) int64 { return b.share(u) - b.used[u].Load() }

// evenPart is what a connection may have whatever the others do.
func (b *budget) evenPart(u use) int64 { return b.share(u) / 2 / max(b.connections.Load(), 1) }

// allowance is what a connection may have now.
func (b *budget) allowance(u use) int64 { return max(b.free(u), b.evenPart(u)) }

// overdrawn reports whether holding clients back has failed, since there are so many that even the least is too much.
func (b *budget) overdrawn(u use) bool { return b.used[u].Load() > 3*b.share(u) }

// window is that of each uplink.
func (b *budget) window() int { return int(min(fullWindow, b.share(forSending)/4)) }

// maySend is what a connection may have on its way to so many shards. All of it may come back to be parked, so it
// shrinks as what is parked nears twice its share.
func (b *budget) maySend(shards int) int64 {
	return min(int64(b.window()*shards), b.allowance(forSending), (b.free(forParked)+b.share(forParked))/8)
}

// topicBytes is what plain subscribers keep.
func (b *budget) topicBytes() int64 { return b.used[forTopics].Load() + b.used[forBacklogs].Load() }

// topicLimit is what they may keep now.
func (b *budget) topicLimit() int64 {
	left := allUses * b.unit
	for u := range forBacklogs {
		left -= b.used[u].Load()
	}
	return max(left, leastForTopics*b.unit)
}

// account is a connection's part in the budget. Its counts are kept under the connection's lock, and posted to the
// budget once for each hold of that.
type account struct {
	buffers    int // the capacity of the input's
	unread     int // input that the protocol has not taken
	arriving   int // what uploads and the protocol keep of messages that are not complete
	sending    int
	parked     int
	writing    int // the buffer of the present write
	queued     int // deliveries that have not begun, and chunks of those that have
	held       int // a number of deliveries
	backlogged int // a number of topic messages

	posted usage
	warned bool
}

// unfinished is the memory that cannot be freed until the client has sent more.
func (a *account) unfinished() int { return a.unread + a.arriving }

// Keep counts bytes that the protocol keeps of a message that is still arriving, or with a negative number lets them go.
func (c *Conn) Keep(bytes int) { c.account.arriving += bytes }

func (c *Conn) usage() (now usage) {
	a := &c.account
	if c.stage == closed && c.hungUp {
		return now
	}
	now = usage{
		forInput:    int64(a.buffers + a.arriving),
		forSending:  int64(a.sending),
		forParked:   int64(a.parked),
		forOutput:   int64(a.writing + a.queued + c.unsentReplies()),
		forHeld:     int64(a.held+c.txSettled) * heldCost,
		forBacklogs: int64(a.backlogged) * backlogCost,
	}
	if c.stalled {
		now[forInput], now[forParked] = 0, now[forParked]+now[forInput]
	}
	return now
}

func (c *Conn) unsentReplies() int { return len(c.Out) + c.replies.len*replyCost }

// postUsage brings the budget up to date with the connection.
func (c *Conn) postUsage() {
	now := c.usage()
	for u, before := range &c.account.posted {
		if now[u] != before {
			c.edge.budget.used[u].Add(now[u] - before)
		}
	}
	c.account.posted = now
}

// checkMemory closes a connection that keeps more than its part of memory that has run out, and shows no sign of giving it back.
func (c *Conn) checkMemory() {
	b, a := c.edge.budget, &c.account
	hogs := func(u use) bool { return b.overdrawn(u) && a.posted[u] > b.evenPart(u) }
	var fault string
	switch {
	case c.ended:
		return
	case !c.deaf && a.unfinished() > b.shortFrame() && b.permits.wanted() && c.now.Sub(c.heard) > stuckAfter:
		fault = "has stopped in the middle of a message"
	case a.unfinished() > 2*MaxInput && hogs(forInput):
		fault = "sends too many long messages at once"
	case !c.writeBegan.IsZero() && c.now.Sub(c.writeBegan) > stuckAfter && hogs(forOutput):
		fault = "has stopped reading"
	case c.txSettled > a.held && hogs(forHeld):
		fault = "acknowledges too many messages in open transactions"
	default:
		return
	}
	c.edge.config.Log.Warn("closed a client to stay within max-memory", "peer", c.socket.RemoteAddr(), "reason", "it "+fault)
	c.dismiss(link.Errorf(link.OverLimit, "the broker is out of memory for clients, and this one %s: connect again, or raise max-memory", fault), link.Release)
	c.hangUpIn(stuckAfter)
	c.dropPermit()
}

// holdsTooMuch reports whether a consumer must settle a delivery before it gets another, whatever its prefetch or credit.
func (k *Consumer) holdsTooMuch() bool {
	c := k.c
	if c.account.held < c.mayHold || k.held == 0 {
		return false
	}
	if !c.account.warned {
		c.account.warned = true
		c.edge.config.Log.Warn("a client gets no more messages until it acknowledges some: lower its prefetch, or raise max-memory",
			"peer", c.socket.RemoteAddr(), "unacknowledged", c.account.held)
	}
	return true
}
