package powerloss_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// Messages pass quickly through one queue, so that segments are recycled, and linger in another, so that
// segments are packed.
const (
	quick   = "/queue/t.quick"
	slow    = "/queue/t.slow"
	backlog = 40
)

// ledger is what a client has been told. A message that is not in it must not be in the broker.
type ledger struct {
	// sure is true for a confirmed message, and false while its send or its acknowledgement is unconfirmed.
	sure      map[int]bool
	last      int
	confirmed int
}

func newLedger() *ledger { return &ledger{sure: map[int]bool{}} }

func body(n int) string { return fmt.Sprintf("<%d>%s", n, strings.Repeat(".", n*37%900)) }

func number(m *frame.Frame) (int, error) {
	n, _ := strconv.Atoi(m.Get("n"))
	if string(m.Body) != body(n) {
		return 0, fmt.Errorf("message %d is corrupt: %.40q", n, m.Body)
	}
	return n, nil
}

func (l *ledger) send(destination string) *frame.Frame {
	l.last++
	l.sure[l.last] = false
	n := strconv.Itoa(l.last)
	return stomptest.Message(destination, body(l.last), "n", n, "receipt", n, "persistent", "true")
}

// exchange writes frames and notes their receipts. It returns the messages that came meanwhile.
func (l *ledger) exchange(c *client, frames ...*frame.Frame) (messages []*frame.Frame, err error) {
	if err := c.Write(frames...); err != nil {
		return nil, err
	}
	for waiting := len(frames); waiting > 0; {
		f, err := c.Read()
		switch {
		case err != nil:
			return nil, err
		case f.Command == frame.Message:
			messages = append(messages, f)
			continue
		case f.Command != frame.Receipt:
			return nil, fmt.Errorf("got %s %q", f.Command, f.Headers)
		}
		waiting--
		if n, _ := strconv.Atoi(f.Get("receipt-id")); n > 0 {
			l.sure[n] = true
			l.confirmed++
		} else {
			delete(l.sure, -n)
		}
	}
	return messages, nil
}

// trade sends and acknowledges for as long as more says so.
func (l *ledger) trade(c *client, more func() bool) error {
	frames := []*frame.Frame{frame.New(frame.Subscribe, "id", "s", "destination", "/queue/t.*", "ack", "client-individual", "receipt", "0")}
	deadline := time.Now().Add(patience)
	for held := []*frame.Frame(nil); more(); frames = nil {
		if time.Now().After(deadline) {
			return errors.New("gave up trading: what was waited for did not come")
		}
		for range rand.N(8) {
			frames = append(frames, l.send(quick))
		}
		frames = append(frames, l.send([]string{quick, quick, slow}[rand.N(3)]))
		for i := 0; i < len(held); i++ {
			if m := held[i]; m.Get("destination") == quick || len(held) > backlog && rand.N(backlog) == 0 {
				n, err := number(m)
				if err != nil {
					return err
				}
				l.sure[n], held, i = false, slices.Delete(held, i, i+1), i-1
				frames = append(frames, frame.New(frame.Ack, "id", m.Get("ack"), "receipt", strconv.Itoa(-n)))
			}
		}
		messages, err := l.exchange(c, frames...)
		held = append(held, messages...)
		if err != nil {
			return err
		}
	}
	return nil
}

func times(n int) func() bool {
	return func() bool {
		n--
		return n >= 0
	}
}

// browse lists the messages in some queues, and checks their order.
func browse(c *client, queues ...string) (found map[int]bool, err error) {
	found = map[int]bool{}
	for _, queue := range queues {
		err = c.Write(frame.New(frame.Subscribe, "id", queue, "destination", queue, "browser", "true"))
		for last := 0; err == nil; {
			var m *frame.Frame
			m, err = c.Read()
			if err != nil || m.Get("browser") == "end" {
				break
			}
			before := last
			last, err = number(m)
			if err == nil && last <= before {
				err = fmt.Errorf("message %d comes after %d in %s", last, before, queue)
			}
			found[last] = true
		}
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// audit compares the queues with the ledger. What was in doubt is settled by what they show.
func (l *ledger) audit(c *client) error {
	found, err := browse(c, quick, slow)
	if err != nil {
		return err
	}
	for _, n := range slices.Sorted(maps.Keys(l.sure)) {
		if l.sure[n] && !found[n] {
			return fmt.Errorf("confirmed message %d is lost", n)
		}
	}
	for n := range found {
		if _, known := l.sure[n]; !known {
			return fmt.Errorf("message %d is back after it had gone", n)
		}
	}
	l.sure = found
	return nil
}
