package session

import (
	"sync/atomic"
	"time"
)

// use is something for which the edge keeps memory on its clients' behalf.
type use uint8

const (
	forInput   use = iota // read buffers, and messages that are still arriving
	forSending            // commands that a leader has yet to do
	forParked             // sends that wait for a full queue, and input that waits behind them
	forOutput             // deliveries and replies that the socket has yet to take
	forHeld               // deliveries that the client has yet to settle, here and at the leader
	forSpare              // producers that relays keep only to save opening them again, here and at the leader
	uses
)

// usage is bytes for each use.
type usage [uses]int64

// shares has the part of max-memory, in 32nds, past which a use holds clients back. Each has its own, so that stuck
// clients of one kind cannot starve another kind. Only topics borrow, for they can give memory back at once.
var shares = usage{forInput: 3, forSending: 3, forParked: 4, forOutput: 4, forHeld: 6, forSpare: 4}

const (
	// Topics may have what the other uses leave of allUses, and at least leastForTopics. These are 32nds too.
	allUses, leastForTopics = 20, 2
	// backlogShare is the part of that which may be subscribers' references to messages.
	backlogShare = 1

	// fullWindow is how many bytes of commands may be on their way to a shard, given the memory, before heavy senders wait.
	fullWindow = 8 << 20

	heldCost  = 192 // the edge's and the leader's record of a delivery
	replyCost = 64
	spareCost = 1280

	// stuckAfter is how long a client may sit on memory that has run out before it is closed.
	stuckAfter = 2 * time.Second
)

// budget is the memory that an edge may keep for its clients. A connection may have, of each share, as much as is still
// free, and so one alone never takes it all. When little is free, each may still have its even part of half the share.
type budget struct {
	unit int64 // a 32nd of max-memory
	used [uses]atomic.Int64

	connections, consumers, busyConsumers atomic.Int64
	gatherings                            atomic.Int64 // long bodies that are being put together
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

// topicLimit is what plain subscribers may keep now.
func (b *budget) topicLimit() int64 {
	left := allUses * b.unit
	for u := range uses {
		left -= b.used[u].Load()
	}
	return max(left, leastForTopics*b.unit)
}

// beginGathering reports whether a long body may be put together now. One at a time may take more than is free, for no
// message must be too long to be delivered.
func (b *budget) beginGathering(cost int64) bool {
	others := b.gatherings.Add(1) - 1
	if cost*(others+1) <= b.free(forOutput) || others == 0 && !b.overdrawn(forOutput) {
		return true
	}
	b.gatherings.Add(-1)
	return false
}
