package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

const (
	// recentLimit bounds the applied entries that a leader keeps in memory for followers just behind it.
	recentLimit   = 8 << 20
	entryOverhead = 128
)

// recent holds the newest entries from the moment that they are to be stored, so that they are applied and sent without being read back.
type recent struct {
	entries []*raftpb.Entry
	bytes   int
}

func weight(entries ...*raftpb.Entry) (bytes int) {
	for _, e := range entries {
		bytes += entryOverhead + len(e.Data)
	}
	return bytes
}

func (c *recent) add(entries []*raftpb.Entry) {
	if len(entries) == 0 {
		return
	}
	for n := len(c.entries); n > 0 && c.entries[n-1].GetIndex() >= entries[0].GetIndex(); n-- {
		c.bytes -= weight(c.entries[n-1])
		c.entries = c.entries[:n-1]
	}
	c.entries, c.bytes = append(c.entries, entries...), c.bytes+weight(entries...)
}

func (c *recent) find(id entryID) *raftpb.Entry {
	if len(c.entries) == 0 {
		return nil
	}
	if i := id.index - c.entries[0].GetIndex(); i < uint64(len(c.entries)) && c.entries[i].GetTerm() == id.term {
		return c.entries[i]
	}
	return nil
}

func (c *recent) trim(applied uint64, forFollowers bool) {
	for len(c.entries) > 0 && c.entries[0].GetIndex() <= applied && (!forFollowers || c.bytes > recentLimit) {
		c.bytes -= weight(c.entries[0])
		c.entries[0] = nil
		c.entries = c.entries[1:]
	}
}

// entries returns durable entries from lo up to but not including hi, at least one and about maxBytes at most.
func (r *Replica) entries(lo, hi, maxBytes uint64) ([]*raftpb.Entry, error) {
	if cached := r.recent.entries; len(cached) > 0 && lo >= cached[0].GetIndex() {
		cached = cached[lo-cached[0].GetIndex():]
		n := uint64(1)
		for size := weight(cached[0]); n < hi-lo && uint64(size) < maxBytes; n++ {
			size += weight(cached[n])
		}
		return slices.Clone(cached[:n]), nil
	}
	stored, err := r.disk.current.log.Entries(lo, hi, maxBytes)
	entries := make([]*raftpb.Entry, len(stored))
	for i, e := range stored {
		entries[i] = &raftpb.Entry{Index: new(e.Index), Term: new(e.Term), Type: new(raftpb.EntryType(e.Kind)), Data: e.Data}
	}
	return entries, err
}

// storage shows Raft what is on disk.
type storage struct{ r *Replica }

func (s storage) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	v := s.r.election.vote
	return &raftpb.HardState{Term: &v.term, Vote: &v.candidate, Commit: new(s.r.disk.current.committed)}, s.r.members.confState(), nil
}

func (s storage) FirstIndex() (uint64, error) { return s.r.disk.current.log.Base().Index + 1, nil }
func (s storage) LastIndex() (uint64, error)  { return s.r.disk.current.log.Last().Index, nil }

func (s storage) Term(index uint64) (uint64, error) {
	if term, ok := s.r.disk.current.log.Term(index); ok {
		return term, nil
	}
	return 0, raft.ErrUnavailable
}

func (s storage) Entries(lo, hi, maxBytes uint64) ([]*raftpb.Entry, error) {
	entries, err := s.r.entries(lo, hi, min(maxBytes, math.MaxUint64/standInScale)*standInScale)
	if err != nil {
		panic(fatal{err})
	}
	return s.r.originals.standIns(entries), nil
}

// Snapshot waits for the files to stand still.
func (s storage) Snapshot() (*raftpb.Snapshot, error) {
	if u := &s.r.upkeep; !u.reclaiming.running && !u.shrinking {
		return u.saved.snapshot(), nil
	}
	return nil, raft.ErrSnapshotTemporarilyUnavailable
}

// fatal carries an error out through Raft, which has no way to fail but to panic.
type fatal struct{ error }

func catchFatal(err *error) {
	switch cause := recover().(type) {
	case nil:
	case fatal:
		*err = cause.error
	default:
		panic(cause)
	}
}

// raftLogger keeps Raft's narration to the debug level. The replica logs what an operator needs.
type raftLogger struct{ log *slog.Logger }

func (l raftLogger) Infof(format string, v ...any) {
	if l.log.Enabled(context.Background(), slog.LevelDebug) {
		l.log.Debug("raft", "says", fmt.Sprintf(format, v...))
	}
}

func (raftLogger) Debug(...any)                       {}
func (raftLogger) Debugf(string, ...any)              {}
func (l raftLogger) Info(v ...any)                    { l.Infof("%s", fmt.Sprint(v...)) }
func (l raftLogger) Warning(v ...any)                 { l.Info(v...) }
func (l raftLogger) Warningf(format string, v ...any) { l.Infof(format, v...) }
func (l raftLogger) Error(v ...any)                   { l.log.Error("raft", "says", fmt.Sprint(v...)) }
func (l raftLogger) Errorf(format string, v ...any)   { l.Error(fmt.Sprintf(format, v...)) }
func (l raftLogger) Fatal(v ...any)                   { l.Panic(v...) }
func (l raftLogger) Fatalf(format string, v ...any)   { l.Panicf(format, v...) }
func (raftLogger) Panic(v ...any)                     { panic(fatal{errors.New("raft: " + fmt.Sprint(v...))}) }
func (l raftLogger) Panicf(format string, v ...any)   { l.Panic(fmt.Sprintf(format, v...)) }
