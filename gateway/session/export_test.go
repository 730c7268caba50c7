package session

// Memory is all that the edge has counted against its budget.
func (e *Edge) Memory() (bytes int64) {
	for u := range uses {
		bytes += e.budget.used[u].Load()
	}
	return bytes
}

// Drawn has each of the budget's counts. All are zero without clients.
func (e *Edge) Drawn() (counts [uses + 3]int64) {
	b := e.budget
	for u := range uses {
		counts[u] = b.used[u].Load()
	}
	b.permits.mu.Lock()
	defer b.permits.mu.Unlock()
	counts[uses] = int64(newBudget(e.config.Limits.MaxMemory).permits.free - b.permits.free)
	counts[uses+1], counts[uses+2] = b.consumers.Load(), b.busyConsumers.Load()
	return counts
}
