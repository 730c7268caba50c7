package cluster

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/sluicemq/sluice/engine/internal/placement"
	"github.com/sluicemq/sluice/engine/internal/vfs"
	"github.com/sluicemq/sluice/engine/link"
)

const (
	identityName = "identity.json"
	restoreOrAdd = "restore the directory, or empty it and let the node join its cluster again"
)

// identity is what a node remembers about itself. Its id is random, so a node that has lost its directory is
// a new one, and cannot be taken for a voter that has forgotten its promises.
type identity struct {
	Node string
	// Replicas says which is in each shard's folder. Zero means that whatever is there is left over.
	Replicas map[link.ShardID]uint64
	Roster   placement.Roster
}

// sealed is the identity's file. It has a checksum because one wrong digit could make the node delete its replica.
type sealed struct {
	Checksum uint32
	Identity json.RawMessage
}

// directory is a node's files: its identity, and a folder for each replica.
type directory struct {
	dir   string
	files vfs.FS

	mu       sync.Mutex
	identity identity
}

// openDirectory reads a node's identity, or makes one for a new directory.
func openDirectory(dir string, files vfs.FS) (*directory, error) {
	d := &directory{dir: dir, files: files}
	err := d.read()
	if errors.Is(err, fs.ErrNotExist) {
		return d, d.create()
	}
	return d, err
}

// readDirectory is for a node that is not running.
func readDirectory(dir string) (*directory, error) {
	d := &directory{dir: dir, files: vfs.OS{}}
	return d, d.read()
}

func (d *directory) readIdentity() error {
	d.identity.Replicas = map[link.ShardID]uint64{}
	path := filepath.Join(d.dir, identityName)
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var file sealed
	if json.Unmarshal(text, &file) != nil || crc32.ChecksumIEEE(file.Identity) != file.Checksum || json.Unmarshal(file.Identity, &d.identity) != nil {
		return fmt.Errorf("%s is damaged: %s", path, restoreOrAdd)
	}
	return nil
}

// read also checks that the node can run.
func (d *directory) read() error {
	if err := d.readIdentity(); err != nil {
		return err
	}
	if d.identity.Roster.HasRemoved(d.identity.Node) {
		return placement.ErrRemoved
	}
	for shard, replica := range d.identity.Replicas {
		if files, _ := os.ReadDir(d.path(shard)); replica != 0 && len(files) == 0 {
			return fmt.Errorf("%s is missing or empty: %s", d.path(shard), restoreOrAdd)
		}
	}
	return nil
}

func (d *directory) create() error {
	if _, err := os.Stat(d.path(link.Home)); err == nil {
		return fmt.Errorf("%s is missing: %s", filepath.Join(d.dir, identityName), restoreOrAdd)
	}
	if err := d.files.MakeDir(d.dir); err != nil {
		return err
	}
	return d.change(func(id *identity) { id.Node = newID() })
}

func (d *directory) path(shard link.ShardID) string {
	return filepath.Join(d.dir, fmt.Sprintf("shard-%d", shard))
}

func (d *directory) replica(shard link.ShardID) uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.identity.Replicas[shard]
}

// change edits the identity and saves it. The node cannot go on after an error.
func (d *directory) change(edit func(*identity)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	edit(&d.identity)
	inner := encode(d.identity)
	text := append(encode(sealed{crc32.ChecksumIEEE(inner), inner}), '\n')
	return vfs.Replace(d.files, filepath.Join(d.dir, identityName), func(file vfs.File) error { return file.Write(0, text) })
}

func encode(value any) []byte {
	text, _ := json.Marshal(value) // The values are plain data, which always encodes.
	return text
}

func newID() string {
	var b [8]byte
	_, _ = rand.Read(b[:]) // It never fails.
	return hex.EncodeToString(b[:])
}
