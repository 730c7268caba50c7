package dispatch

// Roster returns the list of the cluster's members, or nil. Only package cluster knows what it says.
func (l *Leader) Roster() []byte { return l.log.Catalog[catalogKey(keyRoster)] }

// SetRoster replaces that list.
func (l *Leader) SetRoster(roster []byte) { l.log.Set(catalogKey(keyRoster), roster) }

// Vacate says that the process on a seat has surely ended, so that its edge, if it is away, is not waited for.
func (l *Leader) Vacate(seat string) {
	for _, e := range l.edges {
		if e.seat == seat && e.deadline != 0 {
			e.deadline = l.now
		}
	}
	l.expireEdges()
}
