package session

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
