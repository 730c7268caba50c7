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

var untouched atomic.Uint64 // the ballast, if there is one

// MemoryInUse is what the Go runtime holds of the system's memory.
func MemoryInUse() int64 {
	absent := untouched.Load()
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64() - absent)
}

// softLimit leaves an eighth of maxMemory for the program's code and what else the runtime does not count. Nothing holds
// back what destinations and connections take, so it stays well above what is in use, or the collector would never rest.
func softLimit(maxMemory int64) int64 {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	live, stacks := int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64())
	return max(ballast+maxMemory-maxMemory/8, live+(live-ballast)/4+stacks)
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
		samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}}
		var before, returnedAt uint64
		for looks := time.Tick(lookEvery); ; {
			select {
			case <-ctx.Done():
				return nil
			case <-looks:
			}
			if paced {
				debug.SetMemoryLimit(softLimit(maxMemory))
			}
			metrics.Read(samples)
			allocated, heap := samples[0].Value.Uint64(), samples[1].Value.Uint64()
			if allocated-before < heap/restShare && allocated-returnedAt > max(worthReturning, heap/4) {
				debug.FreeOSMemory()
				returnedAt = allocated
			}
			before = allocated
		}
	}}
}
