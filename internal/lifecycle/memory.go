package lifecycle

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	lookEvery = 500 * time.Millisecond
	// A process is at rest if it has allocated less than this part of its heap between two looks.
	restShare = 100
	// worthReturning is how much must have been allocated since the last time.
	worthReturning = 64 << 20
)

// ReturnMemory is a part that gives garbage back to the system when a burst of work is over. Go collects only
// while a program allocates, so a broker at rest would stay at its peak size for minutes.
func ReturnMemory() Part {
	return Part{Name: "memory", Run: func(ctx context.Context) error {
		samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}}
		var before, returnedAt uint64
		for looks := time.Tick(lookEvery); ; {
			select {
			case <-ctx.Done():
				return nil
			case <-looks:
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
