package ledger

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
)

// Every replica has the record in memory, hence the limits.
const (
	keptFiles = 100
	keptEdits = 10_000
)

// entries is a section of a file: for each user's name or policy's pattern, a digest of all that the entry says.
type entries map[string]string

// digest stands for an entry. Digests are stored, so the same entry must give the same one in every release.
func digest(name, text string) string {
	sum := sha256.Sum256([]byte(name + "\x00" + text))
	return base64.RawStdEncoding.EncodeToString(sum[:12])
}

func (e entries) digest() string { return digest("", fmt.Sprintf("%q", map[string]string(e))) }

// section is what the nodes' files have said of the users, or of the policies.
type section struct {
	// Edits counts the entries that files have added, changed or removed.
	Edits int64 `json:",omitzero"`
	// Made has the number of the latest edit that gave each digest, be it of an entry or of a whole section.
	Made  map[string]int64   `json:",omitzero"`
	Files map[string]reading `json:",omitzero"`
}

// reading is a file as it was last read.
type reading struct {
	Entries entries
	Edits   int64 // So many edits had been made by then.
}

// knows reports whether some node's file has ever said exactly this.
func (s *section) knows(now entries) bool {
	_, known := s.Made[now.digest()]
	return known
}

// compare returns the names whose entries were edited since a file's last reading. An edit that another file has
// made meanwhile is late: the file is only catching up, and something newer may be in force by now.
func (s *section) compare(last reading, now entries) (edited, late []string) {
	either := entries{}
	maps.Copy(either, last.Entries)
	maps.Copy(either, now)
	if s.Made == nil {
		s.Made = map[string]int64{}
	}
	for _, name := range slices.Sorted(maps.Keys(either)) {
		edit, present := now[name]
		if !present {
			edit = digest(name, "")
		}
		switch {
		case last.Entries[name] == now[name]:
		case s.Made[edit] > last.Edits:
			late = append(late, name)
		default:
			s.Edits++
			s.Made[edit] = s.Edits
			edited = append(edited, name)
		}
	}
	return edited, late
}

// remember makes these entries a file's last reading.
func (s *section) remember(file string, now entries) {
	maps.DeleteFunc(s.Made, func(_ string, number int64) bool { return number <= s.Edits-keptEdits })
	if !s.knows(now) {
		s.Made[now.digest()] = s.Edits
	}
	delete(s.Files, file)
	if len(s.Files) >= keptFiles {
		stalest := slices.MinFunc(slices.Sorted(maps.Keys(s.Files)), func(a, b string) int { return int(s.Files[a].Edits - s.Files[b].Edits) })
		delete(s.Files, stalest)
	}
	if s.Files == nil {
		s.Files = map[string]reading{}
	}
	s.Files[file] = reading{Entries: now, Edits: s.Edits}
}
