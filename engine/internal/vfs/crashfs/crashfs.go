// Package crashfs is a file system for tests that can lose power.
//
// It passes everything to real files and remembers what has been synced. After a power cut, Reboot leaves the
// files as a disk might have: each unsynced write is kept, dropped or torn at sectors, and each unsynced name
// is kept or undone, in any combination. Files that are written past it, as bbolt's are, are left alone.
package crashfs

import (
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/sluicemq/sluice/engine/internal/vfs"
)

const sector = 512

// ErrPowerCut is the error of every change after Cut.
var ErrPowerCut = errors.New("the power is cut")

// FS implements vfs.FS.
type FS struct {
	mu     sync.Mutex
	random *rand.Rand
	// names and durable map paths to contents: as they are now, and as of the last SyncDir.
	names, durable map[string]*inode
	failure        error
	grace          int    // So many changes still succeed before the failure.
	trigger        string // If it is set, grace is counted from this step.
}

type inode struct {
	synced  []byte
	pending []edit
}

// edit writes data at offset, or truncates there if data is nil.
type edit struct {
	offset int
	data   []byte
}

func (e edit) apply(content []byte) []byte {
	end := e.offset + len(e.data)
	content = append(content, make([]byte, max(0, end-len(content)))...)
	if e.data == nil {
		return content[:end]
	}
	copy(content[e.offset:], e.data)
	return content
}

// New returns a file system whose losses follow from the seed.
func New(seed uint64) *FS {
	return &FS{random: rand.New(rand.NewPCG(seed, 0)), names: map[string]*inode{}, durable: map[string]*inode{}}
}

// FailAfter lets so many more changes succeed, and fails all later ones with err until Reboot.
// A nil error ends a failure and loses nothing more, as when only the process starts again.
func (f *FS) FailAfter(changes int, err error) { f.FailAt("", changes, err) }

// FailAt is FailAfter, counting from the next step of a kind. A step is a verb and a file's name without its
// digits, such as "sync .seg" or "rename state.tmp".
func (f *FS) FailAt(step string, changes int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.trigger, f.grace, f.failure = step, changes, err
}

// Cut cuts the power now.
func (f *FS) Cut() { f.FailAfter(0, ErrPowerCut) }

// Failed reports whether a change has been refused.
func (f *FS) Failed() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failure != nil && f.grace < 0
}

// Reboot loses what was not synced and restores the power. No file may be in use.
func (f *FS) Reboot() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	all := maps.Clone(f.names)
	maps.Copy(all, f.durable)
	var err error
	for _, path := range slices.Sorted(maps.Keys(all)) {
		node := f.durable[path]
		if f.random.IntN(2) == 0 {
			node = f.names[path]
		}
		if node == nil {
			err = errors.Join(err, os.RemoveAll(path))
		} else {
			err = errors.Join(err, os.WriteFile(path, f.remains(node), 0o600))
		}
	}
	clear(f.names)
	clear(f.durable)
	f.failure, f.trigger = nil, ""
	return err
}

func (f *FS) remains(node *inode) []byte {
	content := slices.Clone(node.synced)
	for _, e := range node.pending {
		switch fate := f.random.IntN(4); {
		case fate == 0:
			content = e.apply(content)
		case fate > 1:
			for len(e.data) > 0 {
				n := min(len(e.data), sector-e.offset%sector)
				if f.random.IntN(3) > 0 {
					content = edit{e.offset, e.data[:n]}.apply(content)
				}
				e = edit{e.offset + n, e.data[n:]}
			}
		}
	}
	return content
}

// change runs one step that alters the disk, unless it is time to fail.
func (f *FS) change(verb, path string, step func() error) error {
	return f.changeOr(verb, path, step, func() {})
}

// changeOr runs botch if this is the step at which the disk fails.
func (f *FS) changeOr(verb, path string, step func() error, botch func()) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.trigger == verb+" "+strings.Trim(filepath.Base(path), "0123456789") {
		f.trigger = ""
	}
	if f.trigger == "" {
		f.grace--
	}
	if f.failure == nil || f.grace >= 0 {
		return step()
	} else if f.grace == -1 {
		botch()
	}
	return f.failure
}

// track returns a path's inode. A file that was there before we were is taken to be durable.
func (f *FS) track(path string) (*inode, error) {
	if f.names[path] == nil {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		f.names[path] = &inode{synced: content}
		f.durable[path] = f.names[path]
	}
	return f.names[path], nil
}

// Open implements vfs.FS.
func (f *FS) Open(path string) (vfs.File, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	node, err := f.track(path)
	if err != nil {
		return nil, err
	}
	opened, err := vfs.OS{}.Open(path)
	return &file{opened, f, node, path}, err
}

// Create implements vfs.FS.
func (f *FS) Create(path string) (created vfs.File, err error) {
	err = f.change("create", path, func() error {
		if _, err := f.track(path); errors.Is(err, fs.ErrNotExist) {
			f.names[path] = &inode{}
		} else if err != nil {
			return err
		}
		node := f.names[path]
		node.pending = append(node.pending, edit{})
		opened, err := vfs.OS{}.Create(path)
		created = &file{opened, f, node, path}
		return err
	})
	return created, err
}

// Rename implements vfs.FS.
func (f *FS) Rename(from, to string) error {
	return f.change("rename", from, func() error {
		node, err := f.track(from)
		if err != nil {
			return err
		}
		_, _ = f.track(to) // It need not exist.
		f.names[to] = node
		delete(f.names, from)
		return os.Rename(from, to)
	})
}

// Link implements vfs.FS.
func (f *FS) Link(from, to string) error {
	return f.change("link", from, func() error {
		node, err := f.track(from)
		if err != nil {
			return err
		}
		f.names[to] = node
		return os.Link(from, to)
	})
}

// Remove implements vfs.FS. A directory goes at once and for good.
func (f *FS) Remove(path string) error {
	return f.change("remove", path, func() error {
		_, _ = f.track(path)
		delete(f.names, path)
		within := func(name string, _ *inode) bool { return strings.HasPrefix(name, path+string(filepath.Separator)) }
		maps.DeleteFunc(f.names, within)
		maps.DeleteFunc(f.durable, within)
		return os.RemoveAll(path)
	})
}

// MakeDir implements vfs.FS.
func (f *FS) MakeDir(path string) error {
	return f.change("mkdir", path, func() error { return os.MkdirAll(path, 0o700) })
}

// List implements vfs.FS.
func (f *FS) List(dir string) (map[string]int64, error) { return vfs.OS{}.List(dir) }

// SyncDir implements vfs.FS.
func (f *FS) SyncDir(dir string) error {
	return f.change("sync", dir, func() error {
		maps.DeleteFunc(f.durable, func(path string, _ *inode) bool { return filepath.Dir(path) == dir })
		for path, node := range f.names {
			if filepath.Dir(path) == dir {
				f.durable[path] = node
			}
		}
		return nil
	})
}

type file struct {
	vfs.File
	fs   *FS
	node *inode
	path string
}

// Write leaves a part behind when it fails.
func (f *file) Write(offset int64, parts ...[]byte) error {
	data := slices.Concat(parts...)
	write := func() error {
		if len(data) > 0 {
			f.node.pending = append(f.node.pending, edit{int(offset), data})
		}
		return f.File.Write(offset, data)
	}
	return f.fs.changeOr("write", f.path, write, func() {
		data = data[:f.fs.random.IntN(len(data)+1)]
		_ = write() // It fails anyway.
	})
}

func (f *file) Truncate(size int64) error {
	return f.fs.change("truncate", f.path, func() error {
		f.node.pending = append(f.node.pending, edit{offset: int(size)})
		return f.File.Truncate(size)
	})
}

// Sync fails with EIO as Linux does: the writes can still be read, but no later sync takes them to the disk.
func (f *file) Sync() error {
	return f.fs.changeOr("sync", f.path, func() error {
		for _, e := range f.node.pending {
			f.node.synced = e.apply(f.node.synced)
		}
		f.node.pending = nil
		return nil
	}, func() {
		if errors.Is(f.fs.failure, syscall.EIO) {
			f.node.pending = slices.DeleteFunc(f.node.pending, func(e edit) bool { return e.data != nil })
		}
	})
}
