package source

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/sluicemq/sluice/collector/history"
)

// Sink takes rows without blocking, as a history.Recorder does.
type Sink interface {
	AddEvent(history.Event) bool
	HasRoom() bool
	AddStats(history.DestinationStats)
}

// Source watches one broker.
type Source struct {
	broker Broker
	names  *Names
	sink   Sink
	log    *slog.Logger

	mu    sync.Mutex
	state error
}

// New does not connect yet. The sources that share a sink must share names.
func New(broker Broker, names *Names, sink Sink, log *slog.Logger) *Source {
	return &Source{broker: broker, names: names, sink: sink, log: log.With("broker", broker.Address), state: errConnecting}
}

var errConnecting = errors.New("connecting")

// Ready returns nil once the broker's present state has been read, for as long as it is being watched.
func (s *Source) Ready() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state == nil || errors.Is(s.state, errStandby) {
		return nil
	}
	return fmt.Errorf("broker %s is not being watched: %w", s.broker.Address, s.state)
}

// setState logs only changes.
func (s *Source) setState(state error) {
	s.mu.Lock()
	previous := s.state
	s.state = state
	s.mu.Unlock()
	switch {
	case fmt.Sprint(state) == fmt.Sprint(previous):
	case state == nil && errors.Is(previous, errConnecting):
		s.log.Debug("watching broker")
	case state == nil:
		s.log.Info("watching broker")
	case errors.Is(state, errStandby):
		s.log.Info("broker is already watched at another address; standing by")
	default:
		s.log.Warn("cannot watch broker; retrying", "error", state)
	}
}

// Run watches until ctx ends.
func (s *Source) Run(ctx context.Context) {
	const firstPause, longestPause = 100 * time.Millisecond, 2 * time.Second
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		began := time.Now()
		err := s.watch(ctx)
		if ctx.Err() != nil {
			return
		}
		s.setState(err)
		if time.Since(began) > longestPause {
			pause = firstPause
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}
