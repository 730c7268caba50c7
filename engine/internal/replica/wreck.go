package replica

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/sluicemq/sluice/engine/internal/checkpoint"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/vfs"
)

// Wreck is the directory of a lone replica that is stopped and may be damaged. Only Rebuild changes it. As a
// View, it is what remains of the checkpoint.
type Wreck struct {
	*seglog.Wreck
	// Findings lists the damage that has been met so far.
	Findings []*seglog.DamageError
	// Partial says that the checkpoint lacks values which the log cannot make up for.
	Partial bool

	disk   *disk
	self   Member
	note   note
	values map[string][]byte
	keys   []string
}

// OpenWreck reads the state file and the checkpoint. Replay must follow.
func OpenWreck(dir string, self Member) (*Wreck, error) {
	w := &Wreck{disk: &disk{fs: vfs.OS{}, dir: dir, id: self.ID}, self: self}
	if err := w.findGeneration(); err != nil {
		return nil, err
	}
	remains, err := checkpoint.Salvage(w.checkpointPath())
	if err != nil {
		return nil, err
	}
	w.note, err = decodeNote(remains.Note)
	placed := err == nil
	if !placed && remains.Damage == nil {
		remains.Damage = &seglog.DamageError{Path: w.checkpointPath(), Cause: err.Error()}
	}
	w.note.SegmentSize = cmp.Or(w.note.SegmentSize, seglog.DefaultSegmentSize)
	w.Wreck, err = seglog.OpenWreck(w.disk.fs, filepath.Dir(w.checkpointPath()), w.note.SegmentSize)
	if err != nil {
		return nil, err
	}
	w.values = remains.Values
	if remains.Damage != nil {
		earliest := w.Earliest()
		w.Findings = append(w.Findings, remains.Damage)
		w.Partial = earliest.Next != seglog.Start
		if !w.Partial {
			w.values = nil // The log has it all.
		}
		if !w.Partial || !placed {
			w.note.Mark = earliest
		}
	}
	w.keys = slices.Sorted(maps.Keys(w.values))
	w.Findings = append(w.Findings, w.Inspect(w.note.Mark)...)
	return w, nil
}

// findGeneration takes the oldest if the state file is lost. A newer one is a snapshot that may not be whole.
func (w *Wreck) findGeneration() error {
	err := w.disk.loadState()
	if errors.Is(err, fs.ErrNotExist) {
		err = &seglog.DamageError{Path: filepath.Join(w.disk.dir, stateName), Cause: "the file is missing"}
	}
	damage, ok := errors.AsType[*seglog.DamageError](err)
	if !ok {
		return err
	}
	names, err := w.disk.generationsBut(0)
	var numbers []uint64
	for name := range names {
		if n, err := strconv.ParseUint(strings.TrimPrefix(name, generationPrefix), 10, 64); err == nil {
			numbers = append(numbers, n)
		}
	}
	if len(numbers) == 0 {
		return cmp.Or(err, fmt.Errorf("nothing is left in %s to repair: restore a backup", w.disk.dir))
	}
	w.Findings = append(w.Findings, damage)
	w.disk.state.generation = slices.Min(numbers)
	return nil
}

func (w *Wreck) checkpointPath() string {
	return filepath.Join(w.disk.path(w.disk.state.generation), checkpointName)
}

// Get implements View.
func (w *Wreck) Get(key []byte) []byte { return w.values[string(key)] }

// Scan implements View.
func (w *Wreck) Scan(prefix []byte, visit func(key, value []byte) error) error {
	first, _ := slices.BinarySearch(w.keys, string(prefix))
	for _, key := range w.keys[first:] {
		if !strings.HasPrefix(key, string(prefix)) {
			break
		} else if err := visit([]byte(key), w.values[key]); err != nil {
			return err
		}
	}
	return nil
}

// Replay shows the machine's entries that follow the checkpoint. One that is damaged may have no data.
func (w *Wreck) Replay(visit func(data []byte, damage *seglog.DamageError)) error {
	last := &w.note.Mark
	return w.Wreck.Replay(*last, func(e seglog.Entry, damage *seglog.DamageError) {
		last.Index, last.Term = max(last.Index, e.Index), max(last.Term, e.Term)
		if damage != nil {
			w.Findings = append(w.Findings, damage)
		}
		if raftpb.EntryType(e.Kind) == raftpb.EntryNormal && len(e.Data) != len(seglog.Terminator) {
			visit(e.Data, damage)
		}
	})
}

// Rebuild replaces the checkpoint by one with the machine's whole state. The log starts again in a new segment,
// so the old ones are from then on read only where that state refers to them. After a crash it can be repeated.
func (w *Wreck) Rebuild(whole Checkpoint) error {
	next, err := w.Abandon()
	if err != nil {
		return err
	}
	// Entries that are lost may have been of a later term than any that is left.
	term := max(w.disk.state.vote.term, w.note.Mark.Term) + 1
	w.note.Mark = seglog.Mark{Index: w.note.Mark.Index + 1, Term: term, Next: next}
	w.note.Live = whole.Live
	w.note.members = membership{{w.self, true}}
	if err := w.disk.saveState(w.disk.state.generation, vote{term: term}); err != nil {
		return err
	}
	path := w.checkpointPath()
	temp := path + vfs.TempSuffix
	if err := os.RemoveAll(temp); err != nil {
		return err
	}
	store, err := checkpoint.Open(temp)
	if err != nil {
		return err
	}
	if err := errors.Join(store.Write(w.note.encode(), whole.changes), store.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp, path); err != nil {
		return err
	}
	return w.disk.fs.SyncDir(filepath.Dir(path))
}
