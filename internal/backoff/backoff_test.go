package backoff

import (
	"context"
	"slices"
	"testing"
	"time"
)

func TestPausesDoubleUpToTheMaximumUntilReset(t *testing.T) {
	b := Backoff{First: 3, Max: 20}
	got := []time.Duration{b.Next(), b.Next(), b.Next(), b.Next(), b.Next()}
	b.Reset()
	got = append(got, b.Next())
	if want := []time.Duration{3, 6, 12, 20, 20, 3}; !slices.Equal(got, want) {
		t.Errorf("the pauses are %v, want %v", got, want)
	}
}

func TestSleepEndsWhenWokenOrCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	wake := make(chan struct{})
	close(wake)
	if !Sleep(ctx, time.Hour, wake) {
		t.Error("a sleep that was woken says that its context has ended")
	}
	cancel()
	if b := (Backoff{First: time.Hour, Max: time.Hour}); b.Wait(ctx) {
		t.Error("a wait says to go on after its context has ended")
	}
}
