package dispatch

import "github.com/sluicemq/sluice/advisory"

// Record returns a named value of the catalogue, or nil. Only the package that set it knows what it says.
func (l *Leader) Record(name string) []byte { return l.log.Catalog[catalogKey(keyRecord)+name] }

// SetRecord replaces a record, or removes it if value is empty.
func (l *Leader) SetRecord(name string, value []byte) {
	if key := catalogKey(keyRecord) + name; len(value) == 0 {
		l.log.Unset(key)
	} else {
		l.log.Set(key, value)
	}
}

// Roster returns the list of the cluster's members, or nil. Only package cluster knows what it says.
func (l *Leader) Roster() []byte { return l.log.Catalog[catalogKey(keyRoster)] }

// SetRoster replaces that list.
func (l *Leader) SetRoster(roster []byte) { l.log.Set(catalogKey(keyRoster), roster) }

// RosterKey is where the catalogue has the cluster's members, which a restored backup must not know.
const RosterKey = string(keyRoster)

// AdviseProfile publishes news of a profile, or of a process on it.
func (l *Leader) AdviseProfile(info advisory.ProfileInfo) {
	l.advise(notice{topic: advisory.ProfileTopic, body: info,
		headers: []string{advisory.HeaderProfile, info.Profile, advisory.HeaderEvent, string(info.Event)}})
}
