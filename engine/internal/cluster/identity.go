package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sluicemq/sluice/engine/internal/vfs"
)

const (
	identityName = "identity.json"
	homeName     = "shard-0"
)

var errRemoved = errors.New("this node has been removed from its cluster: to add it again, start it with an empty --data and --join")

// identity is what a node remembers about itself. Its id is random, so a node that has lost its directory is
// a new one, and cannot be taken for a voter that has forgotten its promises.
type identity struct {
	Node string
	// Replica is the one in the directory homeName, or zero if whatever is there is left over.
	Replica uint64
	Roster  roster
}

// loadIdentity reads a node's identity, or makes one for a new directory.
func loadIdentity(dir string) (id identity, err error) {
	path := filepath.Join(dir, identityName)
	text, err := os.ReadFile(path)
	_, homeErr := os.Stat(filepath.Join(dir, homeName))
	const wayOut = "restore the directory, or empty it and let the node join its cluster again"
	switch {
	case errors.Is(err, fs.ErrNotExist) && homeErr == nil:
		return id, fmt.Errorf("%s is missing: %s", path, wayOut)
	case errors.Is(err, fs.ErrNotExist):
		id.Node = newID()
		if err := (vfs.OS{}).MakeDir(dir); err != nil {
			return id, err
		}
		return id, id.save(dir)
	case err != nil:
		return id, err
	case !id.decode(text):
		return id, fmt.Errorf("%s is damaged: %s", path, wayOut)
	case id.Roster.hasRemoved(id.Node):
		return id, errRemoved
	case id.Replica != 0 && homeErr != nil:
		return id, fmt.Errorf("%w: %s", homeErr, wayOut)
	}
	return id, nil
}

// sealed is the file. It has a checksum because one wrong digit could tell the node to delete its replica.
type sealed struct {
	Checksum uint32
	Identity json.RawMessage
}

func (id *identity) decode(text []byte) (intact bool) {
	var file sealed
	return json.Unmarshal(text, &file) == nil && crc32.ChecksumIEEE(file.Identity) == file.Checksum &&
		json.Unmarshal(file.Identity, id) == nil
}

func (id *identity) save(dir string) error {
	inner := encode(id)
	text := append(encode(sealed{crc32.ChecksumIEEE(inner), inner}), '\n')
	return vfs.Replace(vfs.OS{}, filepath.Join(dir, identityName), func(file vfs.File) error { return file.Write(0, text) })
}

func encode(value any) []byte {
	text, _ := json.Marshal(value) // ours are plain data, which cannot fail
	return text
}
