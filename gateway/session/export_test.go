package session

import (
	"maps"
	"slices"
	"time"
	"unsafe"
)

// Memory is all that the edge has counted against its budget.
func (e *Edge) Memory() int64 {
	bytes := e.currentIdentity().feed.Bytes()
	for u := range uses {
		bytes += e.budget.used[u].Load()
	}
	return bytes
}

// Drawn has each of the budget's counts. All are zero without clients.
func (e *Edge) Drawn() (counts []int64) {
	b := e.budget
	for u := range uses {
		counts = append(counts, b.used[u].Load())
	}
	feed := e.currentIdentity().feed
	b.permits.mu.Lock()
	defer b.permits.mu.Unlock()
	permits := int64(newBudget(e.config.Limits.MaxMemory).permits.free - b.permits.free)
	return append(counts, feed.Bytes(), permits, b.consumers.Load(), b.busyConsumers.Load(), b.gatherings.Load())
}

// ConsumerSize is what the edge keeps for a consumer at rest, but for its names and terms.
const ConsumerSize = unsafe.Sizeof(Consumer{}) + unsafe.Sizeof(source{})

// Producers lists the ids of those that are open.
func (e *Edge) Producers() (ids []uint64) {
	e.each(func(c *Conn) { ids = slices.AppendSeq(ids, maps.Keys(c.producers.byID)) })
	slices.Sort(ids)
	return ids
}

// LookAtRelays has them close their unused producers now, and not again until the next call.
func (e *Edge) LookAtRelays() {
	e.each(func(c *Conn) {
		for r := range c.producers.relays {
			r.lookedAt = time.Time{}
			r.keepUp()
			r.lookedAt = c.now.Add(time.Hour)
		}
	})
}
