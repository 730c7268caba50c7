package ledger

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/internal/access"
)

// File is a node's config file, or the profile that stands in for it.
type File struct {
	// ID is the same each time that node reads it.
	ID string
	// Only says that the cluster has never had another node, and Shared that its nodes take turns on a shared store.
	Only, Shared bool
	Origin       admin.Origin
}

// Effect is what came of reading a section, by users' names or policies' patterns.
type Effect struct {
	Applied []string
	// Overruled are the entries on which the file and the cluster now differ.
	Overruled []string
}

// read compares a section with the file's last reading. now is nil if the file lacks the section, which then says
// nothing. fromFiles names the entries in force that no command has set.
func (l *Ledger) read(s *section, f File, now entries, fromFiles []string) (edited, late []string) {
	last, known := s.Files[f.ID]
	switch {
	case known:
	case now == nil && !l.record.Upgraded:
		return nil, nil
	case !s.knows(now) && (f.Only || f.Shared && !l.record.Upgraded):
		// The node was upgraded or restored, or is a standby, and its file is newer than the one that is in force.
		last.Entries = entries{}
		for _, name := range fromFiles {
			last.Entries[name] = "unknown"
		}
	case l.record.Upgraded:
		last.Entries = now // Nothing tells whether this file is older or newer than what is in force.
	}
	said := now != nil
	if !said {
		now = last.Entries
	}
	edited, late = s.compare(last, now)
	s.remember(f.ID, now)
	if said && !known {
		late = append(late, fromFiles...) // This reports, once, the entries that the file lacks.
	}
	return edited, late
}

// ReadUsers applies the edits to a file's users, which are nil if it has no such section. It is slow, if they
// have passwords.
func (l *Ledger) ReadUsers(f File, seeds *[]access.Seed) (Effect, error) {
	var now entries
	wanted := access.Users{}
	if seeds != nil {
		now = entries{}
		l.record.Salt = cmp.Or(l.record.Salt, rand.Text())
		for _, seed := range *seeds {
			u := seed.Hashed(l.record.Salt)
			now[u.Name] = userDigest(u)
			if old := l.Users[u.Name]; old != nil && old.Hash != u.Hash && seed.HasPasswordOf(old) {
				u.Hash = old.Hash // A new hash would close the user's connections.
			}
			wanted[u.Name] = u
		}
	}
	seeded := slices.DeleteFunc(slices.Collect(maps.Keys(l.Users)), func(name string) bool { return !l.Users[name].Seeded })
	edited, late := l.read(&l.record.Users, f, now, seeded)
	differs := func(name string) bool { return userDigest(wanted[name]) != userDigest(l.Users[name]) }
	effect := effectOf(now, edited, late, differs)
	for _, name := range edited {
		delete(l.Users, name)
		if u := wanted[name]; u != nil {
			l.Users[name] = u
		}
	}
	return effect, l.Users.CheckSize()
}

func userDigest(u *access.User) string {
	if u == nil {
		return ""
	}
	sorted := func(patterns []message.Address) []message.Address { return slices.Sorted(slices.Values(patterns)) }
	return digest(u.Name, fmt.Sprintf("%s %t %t %q %q %q", u.Hash, u.Admin, u.Monitor, sorted(u.Send), sorted(u.Receive), sorted(u.Manage)))
}

// ReadPolicies applies the edits to a file's policies, which are nil if it has no such section.
func (l *Ledger) ReadPolicies(f File, set *policy.Set) (Effect, error) {
	var now entries
	var wanted policy.Written
	if set != nil {
		now = entries{}
		wanted = set.Written()
	}
	for pattern, settings := range wanted {
		now[string(pattern)] = digest(string(pattern), fmt.Sprintf("%q", settings))
	}
	inForce := l.policies.Written()
	var fromFiles []string
	for pattern, settings := range inForce {
		source := l.record.Origins[pattern].Source
		if source != admin.FromCommand {
			fromFiles = append(fromFiles, string(pattern))
		}
		if source == "" && samePolicy(settings, wanted[pattern]) {
			l.setOrigin(pattern, f.Origin) // An earlier release took it from a file like this one.
		}
	}
	edited, late := l.read(&l.record.Policies, f, now, fromFiles)
	differs := func(name string) bool {
		return !samePolicy(wanted[message.Address(name)], inForce[message.Address(name)])
	}
	return effectOf(now, edited, late, differs), l.EditPolicies(f.Origin, func(policies policy.Written) error {
		for _, name := range edited {
			pattern := message.Address(name)
			delete(policies, pattern)
			if settings := wanted[pattern]; settings != nil {
				policies[pattern] = settings
			}
		}
		return nil
	})
}

// effectOf sums up a reading, given the entries that differed from those in force before the edits.
func effectOf(now entries, edited, late []string, differs func(name string) bool) (e Effect) {
	names := slices.Concat(slices.Collect(maps.Keys(now)), edited, late)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if !differs(name) {
			continue
		}
		if _, applied := slices.BinarySearch(edited, name); applied {
			e.Applied = append(e.Applied, name)
		} else {
			e.Overruled = append(e.Overruled, name)
		}
	}
	return e
}
