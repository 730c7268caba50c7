package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"sync"
	"time"

	"github.com/sluicemq/sluice/internal/backoff"
)

const (
	// SilenceLimit is how long a broker that was asked for heart-beats may send nothing.
	SilenceLimit = 20 * time.Second
	// The client beats far more often than it promises to, since ActiveMQ allows no lateness.
	beatInterval = 2 * time.Second
)

var errSilent = fmt.Errorf("the broker has been silent for %v", SilenceLimit)

// stream is the socket of any protocol. It keeps the heart-beats, and matches the broker's answers with numbered requests.
type stream struct {
	*Conn
	*output

	mu            sync.Mutex
	requests      uint32
	unanswered    map[uint32]chan error
	subscriptions map[string]*Subscription
}

func newStream(c *Conn) *stream {
	return &stream{Conn: c, output: newOutput(c), unanswered: map[uint32]chan error{}, subscriptions: map[string]*Subscription{}}
}

// Read fails when not even a heart-beat arrives.
func (s *stream) Read(p []byte) (int, error) {
	if s.options.HeartBeats {
		_ = s.socket.SetReadDeadline(time.Now().Add(SilenceLimit)) // If this fails, so does the read.
	}
	n, err := s.socket.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errSilent
	} else if errors.Is(err, io.EOF) {
		err = ErrClosed
	}
	return n, err
}

// start calls readFrame until it fails, and writes heart-beats if they are wanted.
func (s *stream) start(readFrame func() error, heartBeat []byte) {
	go func() {
		for s.life.Err() == nil {
			if err := readFrame(); err != nil {
				s.fail(err)
			}
		}
	}()
	if s.options.HeartBeats {
		go s.beat(beatInterval, heartBeat)
	}
}

func (s *stream) beat(interval time.Duration, heartBeat []byte) {
	for backoff.Sleep(s.life, interval, nil) {
		_ = s.write(heartBeat) // The loop ends with the connection.
	}
}

// expect numbers a request, and returns the way to wait for its answer.
func (s *stream) expect() (uint32, Confirm) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = s.requests%math.MaxInt32 + 1 // No request has the number zero.
	answer := make(chan error, 1)
	s.unanswered[s.requests] = answer
	return s.requests, func(ctx context.Context) error {
		if len(answer) > 0 { // It counts even if ctx has ended, so that a caller can look without waiting.
			return <-answer
		}
		select {
		case err := <-answer:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-s.life.Done():
		}
		if len(answer) > 0 { // It came before the end.
			return <-answer
		}
		return context.Cause(s.life)
	}
}

// answer passes on the outcome of a request, and reports whether one of that number was expected.
func (s *stream) answer(request uint32, outcome error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	answer, expected := s.unanswered[request]
	if expected {
		delete(s.unanswered, request)
		answer <- outcome
	}
	return expected
}

// register notes the name by which the broker will refer to a subscription.
func (s *stream) register(name string, subscription *Subscription) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subscriptions[name] = subscription
}

func (s *stream) unregister(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.subscriptions, name)
}

// subscription returns nil for a name that was never registered.
func (s *stream) subscription(name string) *Subscription {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.subscriptions[name]
}
