package seglog

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sluicemq/sluice/engine/internal/vfs"
	"github.com/sluicemq/sluice/engine/internal/vfs/crashfs"
)

const testSegment = 8 << 10

var empty = Checkpoint{Mark: Mark{Next: Start}, SegmentSize: testSegment}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, fs vfs.FS, dir string, from Checkpoint) *Log {
	t.Helper()
	l, err := Open(fs, dir, from, func(Entry) {})
	must(t, err)
	t.Cleanup(l.Close)
	return l
}

// run makes entries whose data tells them apart.
func run(first, term uint64, count, size int) (entries []Entry) {
	for index := first; len(entries) < count; index++ {
		word := fmt.Appendf(nil, "[%d/%d]", index, term)
		entries = append(entries, Entry{index, term, uint32(index % 2), bytes.Repeat(word, size)[:size]})
	}
	return entries
}

func all(t testing.TB, l *Log) []Entry {
	t.Helper()
	entries, err := l.Entries(l.Base().Index+1, l.Last().Index+1, 1<<40)
	must(t, err)
	return entries
}

func sameEntry(a, b Entry) bool {
	return a.Index == b.Index && a.Term == b.Term && a.Kind == b.Kind && bytes.Equal(a.Data, b.Data)
}

func startsWith(entries, prefix []Entry) bool {
	return len(entries) >= len(prefix) && slices.EqualFunc(entries[:len(prefix)], prefix, sameEntry)
}

func extentsOf(entries []Entry, segmentSize uint32) (extents []Extent) {
	mark := empty.Mark
	for _, e := range entries {
		extents = append(extents, Extent{mark.Data(), uint32(len(e.Data))})
		mark = mark.After(e.Term, len(e.Data), segmentSize)
	}
	return extents
}

func TestPositionsFollowFromTheEntriesAlone(t *testing.T) {
	entries := slices.Concat(run(1, 1, 1500, 3), run(1501, 2, 2, 3*testSegment), run(1503, 2, 3, 0), run(1506, 5, 40, 700))
	for _, segmentSize := range []uint32{testSegment, DefaultSegmentSize} {
		for _, batch := range []int{37, len(entries)} {
			l := open(t, vfs.OS{}, t.TempDir(), Checkpoint{Mark: empty.Mark, SegmentSize: segmentSize})
			for some := range slices.Chunk(entries, batch) {
				must(t, l.Append(some))
			}
			data, err := l.Read(extentsOf(entries, segmentSize))
			must(t, err)
			for i, e := range entries {
				if term, _ := l.Term(e.Index); !bytes.Equal(data[i], e.Data) || term != e.Term {
					t.Fatalf("entry %d reads as %.20q of term %d", e.Index, data[i], term)
				}
			}
			some, err := l.Entries(1510, 1540, 2000)
			must(t, err)
			if len(some) != 3 || !startsWith(entries[1509:], some) {
				t.Errorf("2000 bytes from entry 1510 gave %d entries", len(some))
			}
		}
	}
}

// After a cut, the log is some prefix of the old entries or of the new, and at least what they have in common.
func TestPowerCutDuringAppendOrOverwriteLeavesAPrefix(t *testing.T) {
	for seed := range uint64(30) {
		fs, dir, random := crashfs.New(seed), t.TempDir(), rand.New(rand.NewPCG(seed, 1))
		l, term := open(t, fs, dir, empty), uint64(0)
		var old []Entry
		for range 12 {
			fs.FailAfter(random.IntN(25), crashfs.ErrPowerCut)
			var next []Entry
			var kept int
			for {
				term, kept = term+1, max(0, len(old)-random.IntN(3)*random.IntN(8))
				// Few sizes, so that a stale record often lies just where a new one is due.
				next = slices.Concat(old[:kept], run(uint64(kept+1), term, 1+random.IntN(8), 600<<random.IntN(2)))
				if l.Append(next[kept:]) != nil {
					break
				}
				old = next
			}
			l.Close()
			must(t, fs.Reboot())
			l = open(t, fs, dir, empty)
			found := all(t, l)
			if len(found) < kept || !startsWith(old, found) && !startsWith(next, found) {
				t.Fatalf("seed %d: %d entries came back, which are no prefix; %d were safe", seed, len(found), kept)
			}
			old = found
		}
	}
}

func flip(t testing.TB, path string, offset int64) {
	data, err := os.ReadFile(path)
	must(t, err)
	data[offset] ^= 0x10
	must(t, os.WriteFile(path, data, 0o600))
}

func TestDamageIsToldFromATornTail(t *testing.T) {
	entries := run(1, 1, 14, 1000) // Eight fill the first segment.
	extents := extentsOf(entries, testSegment)
	for victim, extent := range extents {
		for _, within := range []int64{-headerSize, -6, 500} {
			dir := t.TempDir()
			l := open(t, crashfs.New(0), dir, empty)
			for batch := range slices.Chunk(entries, 2) {
				must(t, l.Append(batch))
			}
			l.Close()
			path, at := l.files.path(extent.Pos.Segment(), segmentSuffix), int64(extent.Pos.Offset())
			flip(t, path, at+within)

			l, err := Open(crashfs.New(0), dir, empty, func(Entry) {})
			if victim >= len(entries)-2 {
				must(t, err)
				if l.Last().Index != uint64(victim) {
					t.Errorf("a tear in entry %d left %d entries", victim+1, l.Last().Index)
				}
				l.Close()
			} else if damage, ok := errors.AsType[*DamageError](err); !ok || damage.Path != path || damage.Offset != at-headerSize {
				t.Errorf("damage to entry %d at offset %d gave %v", victim+1, at-headerSize, err)
			}
		}
	}
}

func TestMissingOrMisplacedSegmentIsDamage(t *testing.T) {
	for _, spoil := range []func(second, third string) error{
		func(second, _ string) error { return os.Remove(second) },
		func(second, third string) error { return os.Rename(third, second) },
		func(_, third string) error { return os.Truncate(third, 5) },
	} {
		dir := t.TempDir()
		l := open(t, vfs.OS{}, dir, empty)
		must(t, l.Append(run(1, 1, 20, 1000)))
		must(t, spoil(l.files.path(2, segmentSuffix), l.files.path(3, segmentSuffix)))
		if _, err := Open(vfs.OS{}, dir, empty, func(Entry) {}); !errors.As(err, new(*DamageError)) {
			t.Errorf("got %v", err)
		}
	}
}

// FuzzRecords overwrites part of a log with anything. What opens must be a prefix of what was written.
func FuzzRecords(f *testing.F) {
	entries, source := run(1, 1, 6, 100), f.TempDir()
	l := open(f, vfs.OS{}, source, empty)
	for batch := range slices.Chunk(entries, 2) {
		must(f, l.Append(batch))
	}
	name := fileName(1, segmentSuffix)
	whole, err := os.ReadFile(filepath.Join(source, name))
	must(f, err)
	const record = headerSize + 100
	f.Add(uint16(0), []byte("not a log"), false)
	f.Add(uint16(preambleSize+record), bytes.Repeat([]byte{0xff}, headerSize), false)
	f.Add(uint16(preambleSize+5*record+7), []byte{}, true)
	f.Add(uint16(preambleSize+6*record), whole[preambleSize:][:record], false)
	f.Fuzz(func(t *testing.T, at uint16, junk []byte, cut bool) {
		data, dir := slices.Clone(whole), t.TempDir()
		start := int(at) % len(data)
		if n := copy(data[start:], junk); cut {
			data = data[:start+n]
		}
		must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		l, err := Open(crashfs.New(0), dir, empty, func(Entry) {})
		if errors.As(err, new(*DamageError)) {
			return
		}
		must(t, err)
		defer l.Close()
		if found := all(t, l); !startsWith(entries, found) || len(found) < min((start-preambleSize)/record, len(entries)) {
			t.Errorf("found %d entries", len(found))
		}
	})
}
