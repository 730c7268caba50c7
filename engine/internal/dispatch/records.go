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

// AdviseProfile publishes news of a profile, or of a process on it.
func (l *Leader) AdviseProfile(info advisory.ProfileInfo) {
	l.advise(notice{topic: advisory.ProfileTopic, body: info,
		headers: []string{advisory.HeaderProfile, info.Profile, advisory.HeaderEvent, string(info.Event)}})
}
