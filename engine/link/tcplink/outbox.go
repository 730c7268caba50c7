package tcplink

import (
	"errors"
	"net"
	"sync"
	"time"

	"github.com/sluicemq/sluice/engine/packed"
)

// outbox takes items without blocking, for a goroutine to write. The link's own flow control bounds it.
type outbox[T any] struct {
	kind   byte
	encode func(packed.Writer, *T) packed.Writer
	wake   chan struct{}

	mu     sync.Mutex
	items  []T
	reason error // why nothing more is taken
}

func newOutbox[T any](kind byte, encode func(packed.Writer, *T) packed.Writer) *outbox[T] {
	return &outbox[T]{kind: kind, encode: encode, wake: make(chan struct{}, 1)}
}

func (o *outbox[T]) add(items []T) {
	o.mu.Lock()
	if o.reason == nil {
		o.items = append(o.items, items...)
	}
	o.mu.Unlock()
	o.signal()
}

// end has the reason sent behind what is waiting.
func (o *outbox[T]) end(reason error) {
	if reason == nil {
		reason = errors.New("the leader closed the link")
	}
	o.mu.Lock()
	if o.reason == nil {
		o.reason = reason
	}
	o.mu.Unlock()
	o.signal()
}

func (o *outbox[T]) signal() {
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// start starts the writer. stop closes the stream, waits for the writer, and returns why it had ended by itself, if it had.
func (o *outbox[T]) start(s *stream) (stop func() error) {
	result := make(chan error, 1)
	go func() {
		err := o.write(s)
		o.end(err)
		result <- err
	}()
	return func() error {
		s.close()
		o.end(net.ErrClosed)
		if err := <-result; !errors.Is(err, net.ErrClosed) {
			return err
		}
		return nil
	}
}

func (o *outbox[T]) write(s *stream) error {
	pings := time.NewTicker(pingInterval)
	defer pings.Stop()
	var items []T
	frame := make(packed.Writer, headerLen)
	for {
		ping := false
		select {
		case <-o.wake:
		case <-pings.C:
			ping = true
		}
		o.mu.Lock()
		items, o.items = o.items, items[:0]
		reason := o.reason
		o.mu.Unlock()
		for rest := items; len(rest) > 0 || ping; ping = false {
			for frame = frame[:headerLen]; len(rest) > 0 && len(frame) < frameTarget; rest = rest[1:] {
				frame = o.encode(frame, &rest[0])
			}
			if err := s.write(o.kind, frame); err != nil {
				// The reader may yet find the peer's own reason, so it gets a moment.
				time.AfterFunc(pingInterval, s.close)
				return err
			}
		}
		clear(items)
		if reason != nil {
			// The peer hangs up when it reads this. Closing first could reset the connection and lose it.
			if s.send(closeFrame, []byte(reason.Error())) == nil {
				time.AfterFunc(deadAfter, s.close)
			}
			return reason
		}
	}
}
