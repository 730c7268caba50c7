package lifecycle_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/sluicemq/sluice/internal/lifecycle"
)

var burst []byte

func TestMemoryGoesBackToTheSystemAfterABurst(t *testing.T) {
	const size = 96 << 20
	burst = bytes.Repeat([]byte{1}, size)
	if used := lifecycle.MemoryInUse(); used < size {
		t.Fatalf("%d bytes are in use", used)
	}
	burst = nil
	go func() { _ = lifecycle.Memory(512 << 20).Run(t.Context()) }()
	for deadline := time.Now().Add(20 * time.Second); lifecycle.MemoryInUse() > size/3; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d bytes are still in use", lifecycle.MemoryInUse())
		}
	}
}
