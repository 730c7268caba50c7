package lifecycle_test

import (
	"bytes"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/lifecycle"
)

var burst []byte

func TestMemoryGoesBackToTheSystemAfterABurst(t *testing.T) {
	const size = 96 << 20
	go func() { _ = lifecycle.ReturnMemory().Run(t.Context()) }()
	burst = bytes.Repeat([]byte{1}, size)
	burst = nil
	released := []metrics.Sample{{Name: "/memory/classes/heap/released:bytes"}}
	for deadline := time.Now().Add(20 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if metrics.Read(released); released[0].Value.Uint64() >= size {
			return
		}
	}
	t.Fatalf("only %d bytes were released", released[0].Value.Uint64())
}
