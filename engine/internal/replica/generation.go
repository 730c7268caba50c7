package replica

import (
	"errors"
	"fmt"
	"path/filepath"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/sluicemq/sluice/engine/internal/checkpoint"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/packed"
)

const checkpointName = "checkpoint.db"

// generation is a directory with a checkpoint and its log. A snapshot is received as the next one.
type generation struct {
	number uint64
	dir    string
	store  *checkpoint.Store
	log    *seglog.Log
	// opened is the checkpoint's note as it was when the generation was opened.
	opened note
	// committed is the last entry that was known to be committed when the generation was opened. Raft learns the
	// rest again, but must not campaign with a membership two changes old. A change is proposed only once the one
	// before it is committed, so the log itself shows enough.
	committed uint64
}

func (d *disk) openGeneration(number uint64) (*generation, error) {
	dir := d.path(number)
	path := filepath.Join(dir, checkpointName)
	var store *checkpoint.Store
	err := d.recording.Do(func() (err error) {
		store, err = checkpoint.Open(path)
		return err
	})
	if err != nil {
		return nil, err
	}
	g := &generation{number: number, dir: dir, store: store}
	err = store.Scan(func(v *checkpoint.View) (err error) {
		g.opened, err = decodeNote(v.Note())
		if err != nil {
			return &seglog.DamageError{Path: path, Cause: err.Error()}
		}
		return nil
	})
	if err == nil {
		g.committed = g.opened.Mark.Index
		lastChange := g.committed
		g.log, err = seglog.Open(d.logFS, dir, g.opened.Checkpoint, func(e seglog.Entry) {
			if raftpb.EntryType(e.Kind) == raftpb.EntryConfChange {
				g.committed = lastChange
				lastChange = e.Index
			}
		})
	}
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	switch tail := g.log.CutTail(); {
	case tail.Torn:
		d.log.Warn("cut off the end of the log: its last write is not whole, as a crash leaves one that was never confirmed",
			"file", tail.Path, "offset", tail.Offset, "cause", tail.Cause)
	case tail.Path != "":
		d.log.Info("cut off the end of the log: it holds no record, only scraps of a torn write or of the file's earlier use",
			"file", tail.Path, "offset", tail.Offset)
	}
	return g, nil
}

// entries reads those from lo up to but not including hi: at least one, and about maxBytes at most.
func (g *generation) entries(lo, hi, maxBytes uint64) ([]*raftpb.Entry, error) {
	stored, err := g.log.Entries(lo, hi, maxBytes)
	entries := make([]*raftpb.Entry, len(stored))
	for i, e := range stored {
		entries[i] = &raftpb.Entry{Index: new(e.Index), Term: new(e.Term), Type: new(raftpb.EntryType(e.Kind)), Data: e.Data}
	}
	return entries, err
}

// replay gives a machine the checkpoint, whose note is saved, and the entries that follow up to an index.
func (g *generation) replay(m Machine, saved note, upTo uint64) error {
	if err := g.store.Scan(func(v *checkpoint.View) error { return m.Restore(v) }); err != nil {
		return fmt.Errorf("restore the checkpoint in %s: %w", g.dir, err)
	}
	for mark := saved.Mark; mark.Index < upTo; {
		entries, err := g.entries(mark.Index+1, upTo+1, applyBatch)
		if err != nil {
			return err
		}
		for _, e := range entries {
			if err := g.apply(m, mark, e); err != nil {
				return err
			}
			mark = mark.After(e.GetTerm(), len(e.Data), saved.SegmentSize)
		}
	}
	return nil
}

// apply gives a machine the entry that follows a mark, if it is one of the machine's.
func (g *generation) apply(m Machine, before seglog.Mark, e *raftpb.Entry) error {
	if e.GetType() != raftpb.EntryNormal || len(e.Data) <= len(seglog.Terminator) {
		return nil
	}
	if err := m.Apply(before.Data(), e.Data); err != nil {
		return fmt.Errorf("apply the entry at %s: %w", g.log.Locate(before.Data()), err)
	}
	return nil
}

func (g *generation) close() error {
	g.log.Close()
	return g.store.Close()
}

// note is what the replica stores with the machine's state in each checkpoint.
type note struct {
	seglog.Checkpoint
	members membership
}

func (n note) encode() []byte {
	w := packed.Writer{}.Uint(n.Mark.Index).Uint(n.Mark.Term).Uint(uint64(n.Mark.Next)).Uint(uint64(n.SegmentSize))
	w = n.members.encode(w).Uint(uint64(len(n.Live)))
	for segment, live := range n.Live {
		w = w.Uint(uint64(segment)).Int(live)
	}
	return seal(w)
}

func decodeNote(data []byte) (n note, err error) {
	r, ok := unseal(data)
	n.Mark = seglog.Mark{Index: r.Uint(), Term: r.Uint(), Next: seglog.Pos(r.Uint())}
	n.SegmentSize = uint32(r.Uint())
	n.members = decodeMembership(&r)
	n.Live = map[uint32]int64{}
	for range r.Count() {
		segment := uint32(r.Uint())
		n.Live[segment] = r.Int()
	}
	if !ok || r.Failed() {
		return note{}, errors.New("its place in the log is missing or fails its checksum")
	}
	return n, nil
}

func (n note) snapshot() *raftpb.Snapshot {
	return &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{
		Index: &n.Mark.Index, Term: &n.Mark.Term, ConfState: n.members.confState(),
	}}
}
