package lifecycle_test

import (
	"bytes"
	"math"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/lifecycle"
)

var burst []byte

// pace runs the part until the test ends, and returns once it has set its limit.
func pace(t *testing.T, maxMemory int64) {
	t.Setenv("GOGC", "")
	t.Setenv("GOMEMLIMIT", "")
	var running sync.WaitGroup
	running.Go(func() { _ = lifecycle.Memory(maxMemory).Run(t.Context()) })
	t.Cleanup(running.Wait)
	for debug.SetMemoryLimit(-1) == math.MaxInt64 {
		time.Sleep(time.Millisecond)
	}
}

func TestMemoryGoesBackToTheSystemAfterABurst(t *testing.T) {
	const size = 96 << 20
	burst = bytes.Repeat([]byte{1}, size)
	if used := lifecycle.MemoryInUse(); used < size {
		t.Fatalf("%d bytes are in use", used)
	}
	burst = nil
	pace(t, 512<<20)
	for deadline := time.Now().Add(20 * time.Second); lifecycle.MemoryInUse() > size/3; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d bytes are still in use", lifecycle.MemoryInUse())
		}
	}
}

func TestGarbageCollectionRestsWhenAHeapWithGapsIsPastTheLimit(t *testing.T) {
	kept := make([][]byte, 200<<10)
	for i := range kept {
		kept[i] = make([]byte, 1<<10)
	}
	for i := 0; i < len(kept); i += 3 {
		kept[i] = nil
	}
	pace(t, 64<<20)
	runtime.GC()
	time.Sleep(2 * time.Second) // The limit follows what is live.
	runtime.GC()
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	if heap.NextGC < heap.HeapAlloc+8<<20 {
		t.Errorf("a heap of %d MiB is collected again at %d MiB", heap.HeapAlloc>>20, heap.NextGC>>20)
	}
	runtime.KeepAlive(kept)
}
