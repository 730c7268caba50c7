package checkpoint

import (
	"bytes"
	"fmt"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"testing"

	"github.com/sluicemq/sluice/engine/internal/vfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string) *Store {
	s, err := Open(path)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// span sets the keys from first up to end.
func span(first, end int, value []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for i := first; i < end; i++ {
			if !yield(fmt.Appendf(nil, "k%05d", i), value) {
				return
			}
		}
	}
}

func TestCopyHoldsTheKeysAndTheNote(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "a"))
	must(t, s.Write([]byte("one"), span(8, 22, []byte("v"))))
	must(t, s.Write([]byte("two"), span(11, 19, nil)))
	var stream bytes.Buffer
	path := filepath.Join(t.TempDir(), "b")
	must(t, s.Scan(func(v *View) error {
		_, err := v.WriteTo(&stream)
		must(t, err)
		return Import(vfs.OS{}, path, &stream, v.Size())
	}))
	must(t, open(t, path).Scan(func(v *View) error {
		found := map[string]string{"note": string(v.Note())}
		err := v.Scan([]byte("k0001"), func(key, value []byte) error {
			found[string(key)] = string(value)
			return nil
		})
		if !maps.Equal(found, map[string]string{"note": "two", "k00010": "v", "k00019": "v"}) {
			t.Errorf("found %v", found)
		}
		return err
	}))
}

func TestEmptiedFileShrinks(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "a"))
	must(t, s.Write([]byte("full"), span(0, 3000, make([]byte, 4000))))
	if s.Sparse() {
		t.Error("a full file is sparse")
	}
	must(t, s.Write([]byte("emptied"), span(1, 3000, nil)))
	if !s.Sparse() {
		t.Fatal("an emptied file is not sparse")
	}
	must(t, s.Shrink())
	must(t, s.Write([]byte("again"), span(1, 2, []byte("v"))))
	if value, err := s.Get([]byte("k00000")); err != nil || len(value) != 4000 || s.Size() > 2*growBy {
		t.Errorf("the survivor has %d bytes (%v), and the file %d", len(value), err, s.Size())
	}
}

func TestScanLeavesNothingResident(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /proc")
	}
	s := open(t, filepath.Join(t.TempDir(), "a"))
	must(t, s.Write([]byte("full"), span(0, 3000, make([]byte, 4000))))
	must(t, s.Scan(func(v *View) error { return v.Scan(nil, func(_, _ []byte) error { return nil }) }))
	smaps, err := os.ReadFile("/proc/self/smaps")
	must(t, err)
	rss := regexp.MustCompile(`(?s)` + regexp.QuoteMeta(s.path) + `.*?Rss: +(\d+)`).FindSubmatch(smaps)
	if kB, err := strconv.Atoi(string(rss[1])); err != nil || kB > 1024 {
		t.Errorf("%s kB of the file are resident", rss[1])
	}
}
