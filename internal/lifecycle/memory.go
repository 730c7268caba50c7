package lifecycle

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"
)

const (
	// Messages pass through a heap that keeps little, so by default a gateway would spend a quarter of its time
	// collecting. With a ballast, which is never touched and takes no memory, the heap may grow by 32 MiB and half of
	// what it holds.
	ballast       = 64 << 20
	growthPercent = 50

	lookEvery = 500 * time.Millisecond
	// A process is at rest if it has allocated less than this part of its heap between two looks.
	restShare = 100
	// worthReturning is how much must have been allocated since the last time.
	worthReturning = 64 << 20
)

var untouched atomic.Int64 // the ballast, if there is one

// MemoryInUse is what the Go runtime holds of the system's memory.
func MemoryInUse() int64 {
	absent := untouched.Load()
	m := read("/memory/classes/total:bytes", "/memory/classes/heap/released:bytes")
	return m[0] - m[1] - absent
}

// softLimit leaves an eighth of maxMemory for the program's code and what else the runtime does not count. Nothing holds
// back what destinations and connections take, so it stays well above what is in use, or the collector would never rest.
func softLimit(maxMemory int64) int64 {
	m := read("/gc/heap/live:bytes", "/memory/classes/total:bytes",
		"/memory/classes/heap/objects:bytes", "/memory/classes/heap/free:bytes", "/memory/classes/heap/released:bytes")
	live := m[0]
	overhead := m[1] - m[2] - m[3] - m[4] // The limit also counts stacks, the runtime's tables and the gaps between objects.
	return max(ballast+maxMemory-maxMemory/8, overhead+live+(live-ballast)/6)
}

// read returns the runtime's metrics of these names, all from one moment.
func read(names ...string) []int64 {
	samples := make([]metrics.Sample, len(names))
	for i, name := range names {
		samples[i].Name = name
	}
	metrics.Read(samples)
	values := make([]int64, len(names))
	for i, sample := range samples {
		values[i] = int64(sample.Value.Uint64())
	}
	return values
}

// Memory is a part that paces the garbage collector, and gives garbage back to the system when a burst of work is
// over. Go collects only while a program allocates, so a broker at rest would stay at its peak size for minutes.
// Near maxMemory, the collector works harder rather than let garbage take the process past it.
func Memory(maxMemory int64) Part {
	return Part{Name: "memory", Run: func(ctx context.Context) error {
		paced := os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == ""
		if paced {
			defer debug.SetMemoryLimit(debug.SetMemoryLimit(softLimit(maxMemory)))
			debug.SetGCPercent(growthPercent)
			defer runtime.KeepAlive(make([]byte, ballast))
			untouched.Store(ballast)
			defer untouched.Store(0)
		}
		var before, returnedAt int64
		for looks := time.Tick(lookEvery); ; {
			select {
			case <-ctx.Done():
				return nil
			case <-looks:
			}
			if paced {
				debug.SetMemoryLimit(softLimit(maxMemory))
			}
			m := read("/gc/heap/allocs:bytes", "/memory/classes/heap/objects:bytes")
			allocated, heap := m[0], m[1]
			if allocated-before < heap/restShare && allocated-returnedAt > max(worthReturning, heap/4) {
				debug.FreeOSMemory()
				returnedAt = allocated
			}
			before = allocated
		}
	}}
}
