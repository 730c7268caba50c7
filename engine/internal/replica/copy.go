package replica

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/sluicemq/sluice/engine/internal/checkpoint"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/vfs"
)

// Copy is the directory of a stopped replica, which nothing here changes.
type Copy struct {
	ID uint64
	// Last is the end of its log, committed or not. Its Index is zero if the replica has yet to be sent any data.
	Last seglog.Mark
	// Written is when its log last changed.
	Written time.Time
	Bytes   int64

	dir    string // of the generation
	files  []string
	term   uint64
	voters []uint64 // It is empty if they were changing.
}

// Examine checks a stopped replica's checkpoint and the log that follows it.
func Examine(dir string, id uint64) (Copy, error) {
	d := &disk{fs: vfs.Untouched{}, dir: dir, id: id}
	if err := d.loadState(); err != nil {
		return Copy{}, err
	}
	c := Copy{ID: id, dir: d.path(d.state.generation), term: d.state.vote.term}
	path := filepath.Join(c.dir, checkpointName)
	stored, err := checkpoint.ReadNote(path)
	if err != nil {
		return c, err
	}
	n, err := decodeNote(stored)
	if err != nil {
		return c, &seglog.DamageError{Path: path, Cause: err.Error()}
	}
	c.voters = n.members.confState().Voters
	log, err := seglog.Open(d.fs, c.dir, n.Checkpoint, func(e seglog.Entry) {
		if raftpb.EntryType(e.Kind) == raftpb.EntryConfChange {
			c.voters = nil
		}
	})
	if err != nil {
		return c, err
	}
	defer log.Close()
	c.Last = log.Last()
	return c, c.listFiles(n)
}

// listFiles leaves out the segments that nothing refers to.
func (c *Copy) listFiles(n note) error {
	entries, err := os.ReadDir(c.dir)
	for _, entry := range entries {
		name := entry.Name()
		segment := seglog.File{Name: name}.Segment()
		needed := seglog.IsFileName(name) && (n.Live[segment] > 0 || segment >= n.Mark.Next.Segment())
		if !needed && name != checkpointName {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		c.files = append(c.files, name)
		c.Bytes += info.Size()
		if needed && segment >= n.Mark.Next.Segment() {
			c.Written = info.ModTime()
		}
	}
	return err
}

// Compare orders copies as Raft orders candidates. The greatest of a majority has every entry that was ever committed.
// A longer log of an earlier term comes first, since what it has beyond the other was never committed.
func (c Copy) Compare(other Copy) int {
	return cmp.Or(cmp.Compare(c.Last.Term, other.Last.Term), cmp.Compare(c.Last.Index, other.Last.Index))
}

// IsMajority reports whether some replicas are a majority of the voters that this copy knows.
func (c Copy) IsMajority(replicas []uint64) bool {
	absent := slices.DeleteFunc(slices.Clone(c.voters), func(id uint64) bool { return slices.Contains(replicas, id) })
	return 2*len(absent) < len(c.voters)
}

// CloneTo makes a new directory with the copy's data, for OpenStopped.
func (c Copy) CloneTo(ctx context.Context, dir string, id uint64, progress func(bytes int64)) error {
	d := &disk{fs: vfs.OS{}, dir: dir, id: id}
	to, err := d.makeGeneration(1)
	for _, name := range c.files {
		err = cmp.Or(err, ctx.Err())
		if err == nil {
			err = cloneFile(filepath.Join(c.dir, name), filepath.Join(to, name), progress)
		}
	}
	if err != nil {
		return err
	}
	return d.saveState(1, vote{term: c.term})
}

// cloneFile leaves the work to the kernel, which shares the blocks on a file system that can.
func cloneFile(from, to string, progress func(bytes int64)) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	n, err := io.Copy(target, source)
	progress(n)
	return errors.Join(err, target.Sync(), target.Close())
}

// Stopped is a replica that is being made the only one of a new group, without running. Every entry of its log counts
// as committed: any of them may have been confirmed, and one that was not may be stored all the same.
type Stopped struct {
	disk *disk
	self Member
	term uint64
}

// OpenStopped opens a directory that CloneTo has made, or makes an empty one. Close must follow.
func OpenStopped(dir string, self Member) (*Stopped, error) {
	config := Config{Dir: dir, ID: self.ID, Founders: []Member{self}, Log: slog.New(slog.DiscardHandler)}
	if err := config.complete(); err != nil {
		return nil, err
	}
	d, err := openDisk(config)
	if err != nil {
		return nil, err
	}
	return &Stopped{disk: d, self: self, term: max(d.state.vote.term, d.current.log.Last().Term) + 1}, nil
}

// Load gives a machine the checkpoint and all the entries that follow it.
func (s *Stopped) Load(m Machine) error {
	g := s.disk.current
	return g.replay(m, g.opened, g.log.Last().Index)
}

// Get returns a key's value in the checkpoint, or nil.
func (s *Stopped) Get(key []byte) ([]byte, error) { return s.disk.current.store.Get(key) }

// Read returns the bytes of some extents.
func (s *Stopped) Read(extents []seglog.Extent) ([][]byte, error) {
	return s.disk.current.log.Read(extents)
}

// Next is the term of the next entry, and the position of its data.
func (s *Stopped) Next() (term uint64, pos seglog.Pos) {
	return s.term, s.disk.current.log.Last().Data()
}

// Append adds an entry that the machine already reflects.
func (s *Stopped) Append(data []byte) error {
	log := s.disk.current.log
	return log.Append([]seglog.Entry{{Index: log.Last().Index + 1, Term: s.term, Data: data}})
}

// Save writes the machine's checkpoint at the end of the log, with this replica as the only member.
func (s *Stopped) Save(c Checkpoint) error {
	g := s.disk.current
	n := note{seglog.Checkpoint{Mark: g.log.Last(), SegmentSize: g.opened.SegmentSize, Live: c.Live}, membership{{s.self, true}}}
	if err := g.store.Write(n.encode(), c.changes); err != nil {
		return err
	}
	return s.disk.saveState(g.number, vote{term: s.term})
}

// Close closes the files.
func (s *Stopped) Close() error { return s.disk.close() }
