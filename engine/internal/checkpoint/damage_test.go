package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/sluicemq/sluice/engine/internal/seglog"
)

const keys = 400

// written returns a file's bytes after each of two writes. Every value is the same as the note.
func written(t *testing.T) (before, after []byte) {
	path := filepath.Join(t.TempDir(), "a")
	s := open(t, path)
	image := func(note string) []byte {
		must(t, s.Write([]byte(note), span(0, keys, []byte(note))))
		content, err := os.ReadFile(path)
		must(t, err)
		return content[:min(len(content), 128<<10)] // The rest is room to grow.
	}
	return image("the state before"), image("the state after")
}

func store(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "b")
	must(t, os.WriteFile(path, content, 0o600))
	return path
}

// requireWhole opens a file, which must have one whole state or none.
func requireWhole(t *testing.T, path string) error {
	s, err := Open(path)
	if err != nil {
		return err
	}
	defer s.Close()
	must(t, s.Scan(func(v *View) error {
		for key := range span(0, keys, nil) {
			if got := v.Get(key); v.Note() != nil && !bytes.Equal(got, v.Note()) {
				return fmt.Errorf("%s is %q in %q", key, got, v.Note())
			}
		}
		return nil
	}))
	return nil
}

// bbolt syncs a write's pages, and then one of the two pages that start the file.
func TestPowerCutInAWriteLeavesOneWholeState(t *testing.T) {
	before, after := written(t)
	const sector = 512
	heads := 2 * os.Getpagesize()
	for round := range 40 {
		torn, from, to := bytes.Clone(after), 0, heads
		if round%2 == 0 {
			copy(torn, before[:heads])
			from, to = heads, len(before)
		}
		for at := from; at < to; at += sector {
			if rand.N(2) == 0 {
				copy(torn[at:at+sector], before[at:])
			}
		}
		must(t, requireWhole(t, store(t, torn)))
	}
}

func TestDamagedValueIsNamedAndTheRestSalvaged(t *testing.T) {
	_, content := written(t)
	at := bytes.Index(content, []byte("k00200the state after")) + len("k00200")
	content[at] ^= 1
	path := store(t, content)
	if damage, ok := errors.AsType[*seglog.DamageError](requireWhole(t, path)); !ok || damage.Offset != int64(at) {
		t.Errorf("got %v, want damage at offset %d", damage, at)
	}
	if r, err := Salvage(path); err != nil || r.Damage == nil || len(r.Values) != keys-1 {
		t.Errorf("salvaged %d of %d values (%v, %v)", len(r.Values), keys, r.Damage, err)
	}
}

func TestDamageToAPageHeaderNeverHidesKeys(t *testing.T) {
	_, content := written(t)
	page := bytes.Index(content, []byte("k00200the state after")) &^ (os.Getpagesize() - 1)
	for at := page; at < page+32; at++ {
		damaged := bytes.Clone(content)
		damaged[at] ^= 0x41
		path := store(t, damaged)
		err := requireWhole(t, path)
		if _, named := errors.AsType[*seglog.DamageError](err); err != nil && !named {
			t.Errorf("byte %d: %v", at-page, err)
		}
		if r, err := Salvage(path); err != nil || len(r.Values) < keys/2 {
			t.Errorf("byte %d: salvaged %d of %d values (%v)", at-page, len(r.Values), keys, err)
		}
	}
}
