package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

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

// Entries is asked for entries to apply, and for entries to send. Those that have been applied can only be for a
// follower, and if they are on disk alone it returns none for now. Raft then sends an empty message or nothing.
// Entries that have not been applied are in memory, but for those that the replica found on disk when it started.
func (s storage) Entries(lo, hi, maxBytes uint64) ([]*raftpb.Entry, error) {
	r := s.r
	maxBytes = min(maxBytes, math.MaxUint64/standInScale) * standInScale
	entries := r.cache.get(lo, hi, maxBytes)
	if entries == nil && lo <= r.applied.Index {
		entries = r.catchUp.take(lo, min(hi, r.applied.Index+1), maxBytes)
	} else if entries == nil {
		var err error
		entries, err = r.disk.current.entries(lo, hi, maxBytes)
		if err != nil {
			panic(fatal{err})
		}
	}
	return r.cache.standIns(entries), nil
}

// Snapshot gives none while files are being rewritten or deleted.
func (s storage) Snapshot() (*raftpb.Snapshot, error) {
	if s.r.upkeep.changingFiles() {
		return nil, raft.ErrSnapshotTemporarilyUnavailable
	}
	return s.r.upkeep.saved.snapshot(), nil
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
