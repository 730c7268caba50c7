package client

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
)

// maxPending is how many bytes may wait for the socket before the next send waits too.
const maxPending = 1 << 20

// output gathers frames from any goroutine, and writes all that have gathered during the previous write at once.
type output struct {
	conn *Conn

	lock    sync.Mutex
	changed sync.Cond
	pending []byte
	writing bool
}

func newOutput(c *Conn) *output {
	o := &output{conn: c}
	o.changed.L = &o.lock
	context.AfterFunc(c.life, func() {
		o.lock.Lock()
		defer o.lock.Unlock()
		o.changed.Broadcast()
	})
	go o.run()
	return o
}

// compose lets add append whole frames. It never waits for the socket, so that the reader may call it.
func (o *output) compose(add func([]byte) []byte) error {
	if o.conn.life.Err() != nil {
		return context.Cause(o.conn.life)
	}
	o.lock.Lock()
	defer o.lock.Unlock()
	if len(o.pending) == 0 {
		o.changed.Broadcast()
	}
	o.pending = add(o.pending)
	return nil
}

func (o *output) write(frames []byte) error {
	return o.compose(func(out []byte) []byte { return append(out, frames...) })
}

// awaitRoom is called before each message, which bounds what is pending.
func (o *output) awaitRoom() { o.await(func() bool { return len(o.pending) < maxPending }) }

// flush returns once the socket has taken everything.
func (o *output) flush() { o.await(func() bool { return len(o.pending) == 0 && !o.writing }) }

// await returns once a condition holds or the connection has ended.
func (o *output) await(condition func() bool) {
	o.lock.Lock()
	defer o.lock.Unlock()
	for !condition() && o.conn.life.Err() == nil {
		o.changed.Wait()
	}
}

func (o *output) run() {
	var frames []byte
	for o.conn.life.Err() == nil {
		o.await(func() bool { return len(o.pending) > 0 })
		frames = o.swap(frames[:0])
		o.send(frames)
		if cap(frames) > 4*maxPending {
			frames = nil
		}
		o.lock.Lock()
		o.writing = false
		o.changed.Broadcast()
		o.lock.Unlock()
	}
}

func (o *output) swap(spare []byte) (frames []byte) {
	o.lock.Lock()
	defer o.lock.Unlock()
	frames, o.pending = o.pending, spare
	o.writing = true
	o.changed.Broadcast()
	return frames
}

// send leaves a broken socket for the reader to report, since the reader may yet find the broker's reason in it.
func (o *output) send(frames []byte) {
	c := o.conn
	for len(frames) > 0 {
		if c.options.HeartBeats {
			_ = c.socket.SetWriteDeadline(time.Now().Add(SilenceLimit)) // If this fails, so does the write.
		}
		n, err := c.socket.Write(frames[:min(len(frames), maxPending)])
		if errors.Is(err, os.ErrDeadlineExceeded) {
			c.fail(fmt.Errorf("the broker has read nothing for %v", SilenceLimit))
		}
		if err != nil {
			return
		}
		frames = frames[n:]
	}
}
