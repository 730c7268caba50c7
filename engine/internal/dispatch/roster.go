package dispatch

// Roster returns the list of the cluster's members, or nil. Only package cluster knows what it says.
func (l *Leader) Roster() []byte { return l.log.Catalog[catalogKey(keyRoster)] }

// SetRoster replaces that list.
func (l *Leader) SetRoster(roster []byte) { l.log.Set(catalogKey(keyRoster), roster) }
