// Package profile keeps named, versioned config files in the home shard's catalogue, and the list of the
// processes that run on them. It does not read the files.
//
// A Server is the leader's side. A process keeps one stream open to it (Follow), on which each pings the other:
// the process with its state, and the server with the profile whenever that has changed. Registrations are in the
// catalogue too, so a change of leader makes no news, and a process that dies during one is still missed.
package profile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/dispatch"
)

// Every replica has the catalogue in memory, hence the limits.
const (
	keptVersions = 20
	mostProfiles = 200
	mostBytes    = 32 << 20

	libraryRecord = "profiles"
	firstText     = "# Settings for every node and gateway that is started with --profile default.\n"
)

// First is the default profile as every cluster has it at first.
func First() admin.Profile {
	return admin.Profile{Name: admin.DefaultProfile, Version: 1, Bytes: len(firstText), Text: firstText}
}

// library is the profiles of one leadership. It belongs to the replica's goroutine.
type library struct {
	*dispatch.Leader
	histories map[string][]admin.Profile // The texts are left out, since each is a record of its own.
}

// missing is an admin.ErrNoProfile. Its text is what follows that error's.
type missing string

func (m missing) Error() string { return admin.ErrNoProfile.Error() + " " + string(m) }
func (missing) Unwrap() error   { return admin.ErrNoProfile }

func openLibrary(l *dispatch.Leader) (library, error) {
	first := First()
	first.Text = ""
	s := library{l, map[string][]admin.Profile{first.Name: {first}}}
	return s, load(l, libraryRecord, &s.histories)
}

func load(l *dispatch.Leader, record string, into any) error {
	if data := l.Record(record); data != nil {
		return json.Unmarshal(data, into)
	}
	return nil
}

func store(l *dispatch.Leader, record string, value any) {
	data, _ := json.Marshal(value) // The values are plain data, which always encodes.
	l.SetRecord(record, data)
}

func textRecord(p admin.Profile) string { return fmt.Sprintf("profile/%s/%d", p.Name, p.Version) }

func (s library) do(q admin.ProfileRequest) (a admin.ProfileAnswer, err error) {
	switch q.Op {
	case admin.Put:
		return s.put(admin.Profile{Name: q.Name, Text: q.Text})
	case admin.List:
		for _, name := range slices.Sorted(maps.Keys(s.histories)) {
			a.Profiles = append(a.Profiles, s.histories[name][len(s.histories[name])-1])
		}
		return a, nil
	}
	p, err := s.get(q.Name, q.Version)
	if err != nil {
		return a, err
	}
	switch q.Op {
	case admin.Get:
		return admin.ProfileAnswer{Profiles: []admin.Profile{p}}, nil
	case admin.History:
		return admin.ProfileAnswer{Profiles: slices.Clone(s.histories[q.Name])}, nil
	case admin.Rollback:
		return s.put(admin.Profile{Name: q.Name, Text: p.Text, Restores: p.Version})
	case admin.Delete:
		return s.delete(q.Name)
	}
	return a, fmt.Errorf("the leader's release cannot %.20q a profile", q.Op)
}

// get returns a version with its text, or for zero the newest.
func (s library) get(name string, version int) (p admin.Profile, err error) {
	history := s.histories[name]
	if len(history) == 0 {
		return p, missing(fmt.Sprintf("%q: `sluice profile list` shows those that it has", name))
	}
	oldest, newest := history[0].Version, history[len(history)-1].Version
	version = cmp.Or(version, newest)
	if version < oldest || version > newest {
		return p, missing(fmt.Sprintf("%q in version %d: it has versions %d to %d", name, version, oldest, newest))
	}
	p = history[version-oldest]
	p.Text = string(s.Record(textRecord(p)))
	if p.Time.IsZero() {
		p.Text = firstText
	}
	return p, nil
}

func (s library) put(p admin.Profile) (a admin.ProfileAnswer, err error) {
	last, absent := s.get(p.Name, 0)
	text := p.Text
	if absent == nil && last.Text == text {
		last.Text = ""
		return admin.ProfileAnswer{Profiles: []admin.Profile{last}, Unchanged: true}, nil
	}
	p.Version = last.Version + 1
	p.Time = time.Now().UTC().Truncate(time.Second)
	p.Bytes = len(text)
	p.Text = ""
	history := append(slices.Clone(s.histories[p.Name]), p)
	dropped := history[:max(0, len(history)-keptVersions)]
	switch {
	case absent != nil && len(s.histories) >= mostProfiles:
		return a, fmt.Errorf("the cluster has its limit of %d profiles: delete one", mostProfiles)
	case size(slices.Collect(maps.Values(s.histories))...)+p.Bytes-size(dropped) > mostBytes:
		return a, fmt.Errorf("the profiles with their histories have their limit of %d MiB: delete one", mostBytes>>20)
	}
	s.SetRecord(textRecord(p), []byte(text))
	s.histories[p.Name] = history[len(dropped):]
	s.save(dropped, advisory.ProfileChanged, p)
	return admin.ProfileAnswer{Profiles: []admin.Profile{p}}, nil
}

func size(histories ...[]admin.Profile) (bytes int) {
	for _, p := range slices.Concat(histories...) {
		bytes += p.Bytes
	}
	return bytes
}

func (s library) delete(name string) (a admin.ProfileAnswer, err error) {
	if name == admin.DefaultProfile {
		return a, fmt.Errorf("the profile %q cannot be deleted: put an empty file in its place", name)
	}
	history := s.histories[name]
	delete(s.histories, name)
	s.save(history, advisory.ProfileDeleted, history[len(history)-1])
	return admin.ProfileAnswer{Profiles: history[len(history)-1:]}, nil
}

// save ends a change that has dropped some versions.
func (s library) save(dropped []admin.Profile, event advisory.Kind, p admin.Profile) {
	for _, old := range dropped {
		s.SetRecord(textRecord(old), nil)
	}
	store(s.Leader, libraryRecord, s.histories)
	s.AdviseProfile(advisory.ProfileInfo{Event: event, Profile: p.Name, Version: int64(p.Version)})
}
