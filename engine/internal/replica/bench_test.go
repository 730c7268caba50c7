package replica_test

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/vfs"
)

// echo is a machine that logs what it is sent and keeps nothing, so that only the replica is measured.
type echo struct {
	shelf
	entries chan []byte
	done    chan struct{}
	pending bool
}

func (e *echo) Lead(time.Time, uint64) { e.done <- struct{}{} }

func (*echo) Pending() (some, deferrable bool) { return true, false }

func (e *echo) Cut() (entry []byte) {
	select {
	case entry = <-e.entries:
		e.pending = entry != nil
		if !e.pending {
			e.done <- struct{}{}
		}
	default:
	}
	return entry
}

func (e *echo) Commit(seglog.Pos) {
	if e.pending {
		e.pending = false
		e.done <- struct{}{}
	}
}

func benchmarkRoundTrip(b *testing.B, entry []byte) {
	machine := &echo{entries: make(chan []byte, 1), done: make(chan struct{})}
	r, err := replica.Open(replica.Config{Dir: b.TempDir(), ID: 1, Founders: []replica.Member{{ID: 1}}}, machine)
	must(b, err)
	ctx, cancel := context.WithCancel(b.Context())
	ended := make(chan error)
	go func() { ended <- r.Run(ctx) }()
	<-machine.done
	b.SetBytes(int64(len(entry)))
	b.ReportAllocs()
	for b.Loop() {
		machine.entries <- entry
		r.Wake()
		<-machine.done
	}
	cancel()
	must(b, <-ended)
}

func BenchmarkWakeWithNothingToLog(b *testing.B) { benchmarkRoundTrip(b, nil) }
func BenchmarkCommit1KiB(b *testing.B)           { benchmarkRoundTrip(b, make([]byte, 1<<10)) }
func BenchmarkCommit1MiB(b *testing.B)           { benchmarkRoundTrip(b, make([]byte, 1<<20)) }

// BenchmarkBareSync is the floor for BenchmarkCommit1KiB.
func BenchmarkBareSync(b *testing.B) {
	file, err := vfs.OS{}.Create(filepath.Join(b.TempDir(), "file"))
	must(b, err)
	defer file.Close()
	data := make([]byte, 1<<10)
	for b.Loop() {
		must(b, file.Write(0, data))
		must(b, file.Sync())
	}
}
