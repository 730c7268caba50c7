package seglog

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/sluicemq/sluice/engine/internal/vfs"
)

// FuzzPack gives any table a right checksum.
func FuzzPack(f *testing.F) {
	const content = "what survives"
	f.Add(le.AppendUint32(le.AppendUint32(le.AppendUint32(nil, 100), uint32(len(content))), packPreambleSize+rowSize+4), uint32(105), uint8(8))
	f.Fuzz(func(t *testing.T, rows []byte, offset uint32, length uint8) {
		dir, count := t.TempDir(), len(rows)/rowSize
		pack := append(encodePackPreamble(1, count), rows[:count*rowSize]...)
		pack = append(le.AppendUint32(pack, checksum(pack)), content...)
		if err := os.WriteFile(filepath.Join(dir, fileName(1, packSuffix)), pack, 0o600); err != nil {
			t.Fatal(err)
		}
		w, err := OpenWreck(vfs.OS{}, dir, DefaultSegmentSize)
		if err != nil {
			t.Fatal(err)
		}
		defer w.Close()
		if got := w.Read(Extent{At(1, offset), uint32(length)}); got != nil && (len(got) != int(length) || !bytes.Contains(pack, got)) {
			t.Fatalf("asked for %d bytes, and got %q", length, got)
		}
	})
}
