package replica

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"log/slog"
	"maps"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/sluicemq/sluice/engine/internal/budget"
	"github.com/sluicemq/sluice/engine/internal/checkpoint"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/vfs"
	"github.com/sluicemq/sluice/engine/packed"
)

const (
	stateName        = "state"
	generationPrefix = "generation-"
	format           = 1
)

// disk is a replica's directory: a state file, and the generation that it names.
type disk struct {
	dir   string
	id    uint64
	state state // The state file as it was when the replica was opened.
	fence func() error
	log   *slog.Logger

	// Every write draws on the budget, through the file system or the account for its purpose.
	budget                         *budget.Disk
	fs, logFS, packFS, copyFS      vfs.FS
	recording, compacting, copying budget.Account
	// giveUp fails the writes that wait for room, now and from now on.
	giveUp context.CancelFunc

	// mu lets any goroutine use current. Run's goroutine replaces it, while no write is under way.
	mu      sync.RWMutex
	current *generation
}

type state struct {
	generation uint64
	vote       vote
}

func newDisk(c Config) *disk {
	ctx, giveUp := context.WithCancel(context.Background())
	d := &disk{dir: c.Dir, id: c.ID, fence: c.Fence, log: c.Log, budget: c.Disk, giveUp: giveUp}
	d.recording = c.Disk.Account(ctx, budget.Recording)
	d.compacting = c.Disk.Account(ctx, budget.Compacting)
	d.copying = c.Disk.Account(ctx, budget.Copying)
	d.fs = d.recording.FS(c.FS)
	d.packFS = d.compacting.FS(c.FS)
	d.copyFS = d.copying.FS(c.FS)
	d.logFS = c.Disk.Account(ctx, budget.Logging).FS(c.FS)
	return d
}

func openDisk(c Config) (*disk, error) {
	d := newDisk(c)
	if err := d.fs.MakeDir(d.dir); err != nil {
		return nil, err
	}
	// A process that was killed may have replaced the state file without making that durable.
	if err := d.fs.SyncDir(d.dir); err != nil {
		return nil, err
	}
	err := d.loadState()
	if errors.Is(err, fs.ErrNotExist) {
		err = d.create(c)
	}
	if err != nil {
		return nil, err
	}
	d.current, err = d.openGeneration(d.state.generation)
	if err != nil {
		return nil, err
	}
	if err := d.sweep(d.state.generation); err != nil {
		return nil, errors.Join(err, d.close())
	}
	if d.fence != nil {
		d.current.log.StopRecycling()
	}
	return d, nil
}

// owned fails if the files may be another process's by now.
func (d *disk) owned() error {
	if d.fence == nil {
		return nil
	}
	return d.fence()
}

func (d *disk) path(generation uint64) string {
	return filepath.Join(d.dir, generationPrefix+strconv.FormatUint(generation, 10))
}

// create starts a new directory. Founders begin after an entry that never existed, so that whoever joins later
// is sent a snapshot, and learns the membership from it.
func (d *disk) create(c Config) error {
	first := note{Checkpoint: seglog.Checkpoint{Mark: seglog.Mark{Next: seglog.Start}, SegmentSize: c.SegmentSize}}
	for _, m := range c.Founders {
		first.members = first.members.with(member{m, true})
		first.Mark.Index, first.Mark.Term = 1, 1
	}
	_, zero := first.members.find(0)
	if _, self := first.members.find(d.id); len(c.Founders) > 0 && !self || zero || len(first.members) != len(c.Founders) {
		return fmt.Errorf("the founders need different IDs other than zero, this replica's (%d) among them", d.id)
	}
	if used, err := d.used(); err != nil {
		return err
	} else if used {
		return &seglog.DamageError{Path: filepath.Join(d.dir, stateName), Cause: "the file is missing"}
	}
	d.state = state{generation: 1, vote: vote{term: first.Mark.Term}}
	if err := d.recording.Do(func() error { return d.makeFirstGeneration(first) }); err != nil {
		return err
	}
	return d.saveState(1, d.state.vote)
}

func (d *disk) makeFirstGeneration(first note) error {
	dir, err := d.makeGeneration(1)
	if err != nil {
		return err
	}
	store, err := checkpoint.Open(filepath.Join(dir, checkpointName))
	if err != nil {
		return err
	}
	noChanges := func(func(key, value []byte) bool) {}
	return errors.Join(store.Write(first.encode(), noChanges), store.Close(), d.fs.SyncDir(dir))
}

// used reports whether the directory holds more than an interrupted create can have left.
func (d *disk) used() (bool, error) {
	others, err := d.generationsBut(1)
	if err != nil || len(others) > 0 {
		return true, err
	}
	files, err := d.fs.List(d.path(1))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	delete(files, checkpointName)
	return len(files) > 0, err
}

func (d *disk) generationsBut(number uint64) (map[string]int64, error) {
	names, err := d.fs.List(d.dir)
	maps.DeleteFunc(names, func(name string, _ int64) bool {
		return !strings.HasPrefix(name, generationPrefix) || name == filepath.Base(d.path(number))
	})
	return names, err
}

// sweep deletes every generation but one.
func (d *disk) sweep(keep uint64) error {
	others, err := d.generationsBut(keep)
	for name := range others {
		err = errors.Join(err, d.fs.Remove(filepath.Join(d.dir, name)))
	}
	return err
}

func (d *disk) makeGeneration(number uint64) (dir string, err error) {
	dir = d.path(number)
	if err := d.fs.Remove(dir); err != nil {
		return "", err
	}
	return dir, d.fs.MakeDir(dir)
}

func (d *disk) loadState() error {
	path := filepath.Join(d.dir, stateName)
	data, err := vfs.ReadFile(d.fs, path)
	if err != nil {
		return err
	}
	r, ok := unseal(data)
	if !ok {
		return &seglog.DamageError{Path: path, Cause: "it fails its checksum"}
	}
	if found := r.Uint(); found != format {
		return fmt.Errorf("%s holds data of format %d, and this release reads format %d: run a newer one", d.dir, found, format)
	}
	if id := r.Uint(); id != d.id {
		return fmt.Errorf("%s belongs to member %d, not %d: give each node its own data directory", d.dir, id, d.id)
	}
	d.state = state{r.Uint(), vote{r.Uint(), r.Uint()}}
	return nil
}

func (d *disk) saveState(generation uint64, v vote) error {
	data := seal(packed.Writer{}.Uint(format).Uint(d.id).Uint(generation).Uint(v.term).Uint(v.candidate))
	return vfs.Replace(d.fs, filepath.Join(d.dir, stateName), func(file vfs.File) error { return file.Write(0, data) })
}

// swap closes the current generation and puts next in its place.
func (d *disk) swap(next *generation) error {
	d.mu.Lock()
	old := d.current
	d.current = next
	d.mu.Unlock()
	return old.close()
}

func (d *disk) close() error { return d.swap(nil) }

// use lends the current generation to any goroutine.
func (d *disk) use(read func(*generation) error) error {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if d.current == nil {
		return ErrStopped
	}
	return read(d.current)
}

// whileCurrent runs one step of long work on any goroutine, unless a snapshot has replaced the generation.
func (d *disk) whileCurrent(ctx context.Context, g *generation, step func() error) error {
	return d.use(func(current *generation) error {
		if current != g || ctx.Err() != nil {
			return context.Canceled
		}
		return step()
	})
}

// cramped reports whether the disk is nearly full.
func (d *disk) cramped() bool { return d.budget.Level() >= budget.Low }

// seal appends a checksum.
func seal(fields []byte) []byte {
	return binary.LittleEndian.AppendUint32(fields, crc32.Checksum(fields, crc32.MakeTable(crc32.Castagnoli)))
}

func unseal(data []byte) (fields packed.Reader, ok bool) {
	n := max(len(data)-4, 0)
	if !bytes.Equal(seal(data[:n:n]), data) {
		return packed.Reader{}, false
	}
	return packed.NewReader(data[:n]), true
}

// Read returns the bytes of extents that are committed, or nil for one that has been reclaimed.
func (r *Replica) Read(extents []seglog.Extent) (data [][]byte, err error) {
	err = r.disk.use(func(g *generation) error {
		data, err = g.log.Read(extents)
		return err
	})
	return data, err
}

// Get returns a key's value in the last checkpoint, or nil.
func (r *Replica) Get(key []byte) (value []byte, err error) {
	err = r.disk.use(func(g *generation) error {
		value, err = g.store.Get(key)
		return err
	})
	return value, err
}

// Locate says in which file and at what offset a byte is kept, for an error message.
func (r *Replica) Locate(pos seglog.Pos) string {
	where := fmt.Sprintf("segment %d, offset %d", pos.Segment(), pos.Offset())
	_ = r.disk.use(func(g *generation) error {
		where = g.log.Locate(pos)
		return nil
	})
	return where
}
