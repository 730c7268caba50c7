package replica

import (
	"bytes"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/sluicemq/sluice/engine/internal/seglog"
)

func FuzzNote(f *testing.F) {
	n := note{seglog.Checkpoint{Mark: seglog.Mark{Index: 9, Term: 2, Next: seglog.Start}, Live: map[uint32]int64{1: 5}}, membership{{Member{1, "n", "a"}, true}}}
	f.Add(n.encode()[:len(n.encode())-4])
	f.Fuzz(func(t *testing.T, fields []byte) {
		if n, err := decodeNote(seal(bytes.Clone(fields))); err == nil {
			if again, err := decodeNote(n.encode()); err != nil || !reflect.DeepEqual(n, again) {
				t.Fatalf("%+v came back as %+v (%v)", n, again, err)
			}
		}
	})
}

func FuzzManifest(f *testing.F) {
	for _, name := range []string{"0000000001.seg", "0000000002.pack", "../state"} {
		f.Add(manifest{2, 4096, []seglog.File{{Name: name, Size: 20}}}.encode())
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		m, _ := readManifest(bytes.NewReader(stream))
		for _, file := range m.files {
			if file.Name != filepath.Base(file.Name) || file.Name == checkpointName {
				t.Fatalf("a snapshot may write to %q", file.Name)
			}
		}
	})
}
