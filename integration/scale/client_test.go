//go:build linux

package scale

import (
	"bytes"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// The lengths of bodies. Each begins with its message's number, and goes on with filler.
const (
	tiny     = 16
	small    = 128
	kibibyte = 1024

	numberLen = 10
)

var filler = bytes.Repeat([]byte("0123456789abcdef"), kibibyte/16)

// client is a STOMP connection that costs less than the broker does: it writes in batches, and copies no frame.
// It panics with a failure, so that it can be used on any goroutine under guard.
type client struct {
	conn    net.Conn
	parser  frame.Parser
	in, out []byte
	at      int
}

// head appends the header lines that are particular to frame number i.
type head func(dst []byte, i int) []byte

// lines makes a head from a pattern in which each # stands for what the next function makes of the frame's number.
func lines(pattern string, numbers ...func(int) int) head {
	parts := strings.Split(pattern+"\n", "#")
	return func(dst []byte, i int) []byte {
		for n, number := range numbers {
			dst = strconv.AppendInt(append(dst, parts[n]...), int64(number(i)), 10)
		}
		return append(dst, parts[len(numbers)]...)
	}
}

func to(pattern string, numbers ...func(int) int) head {
	return lines("destination:"+pattern, numbers...)
}

func itself(i int) int { return i }

// among scatters numbers over 0 to n-1, so that each run of n has every one once.
func among(n int) func(int) int { return func(i int) int { return i * 1_000_003 % n } }

func (r *rig) dial(headers ...string) *client {
	return newClient(stomptest.Dial(r, r.node.STOMP, headers...).Conn)
}

func newClient(conn net.Conn) *client {
	return &client{conn: conn, parser: frame.Parser{Version: frame.V12, Inline: 1 << 20}}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// guard turns a client's panic into the benchmark's failure.
func (r *rig) guard(job func()) {
	defer func() {
		if failure := recover(); failure != nil {
			r.Error(failure)
		}
	}()
	job()
}

// together runs jobs side by side.
func (r *rig) together(jobs ...func()) {
	var running sync.WaitGroup
	for _, job := range jobs {
		running.Go(func() { r.guard(job) })
	}
	running.Wait()
	if r.Failed() {
		r.FailNow()
	}
}

// post adds a frame without a body to the batch.
func (c *client) post(command frame.Command, headers ...string) {
	c.out = append(append(c.out, command...), '\n')
	for ; len(headers) > 0; headers = headers[2:] {
		c.out = frame.V12.AppendHeader(c.out, headers[0], headers[1])
	}
	c.out = append(c.out, "\n\x00"...)
}

// postMessage adds persistent message number i to the batch.
func (c *client) postMessage(i, size int, h head) {
	c.out = append(h(append(c.out, "SEND\npersistent:true\n"...), i), '\n')
	c.out = append(append(strconv.AppendInt(c.out, int64(1e9+i), 10), filler[numberLen:size]...), 0)
	if len(c.out) >= 64<<10 {
		c.flush()
	}
}

func (c *client) flush() {
	if len(c.out) > 0 {
		check(c.conn.SetWriteDeadline(time.Now().Add(stomptest.Patience)))
		_, err := c.conn.Write(c.out)
		check(err)
		c.out = c.out[:0]
	}
}

// next returns a frame that is good until the next call. It writes the batch before it waits.
func (c *client) next(want frame.Command) *frame.Frame {
	for {
		n, found, err := c.parser.Next(c.in[c.at:])
		check(err)
		c.at += n
		if found {
			if c.parser.Frame.Command != want {
				panic(fmt.Errorf("got %s, want %s", &c.parser.Frame, want))
			}
			return &c.parser.Frame
		}
		c.flush()
		c.in, c.at = slices.Grow(c.in[:copy(c.in, c.in[c.at:])], min(2*len(c.in)+1024, 256<<10)), 0
		check(c.conn.SetReadDeadline(time.Now().Add(stomptest.Patience)))
		n, err = c.conn.Read(c.in[len(c.in):cap(c.in)])
		check(err)
		c.in = c.in[:len(c.in)+n]
	}
}

// confirm waits until the broker has acted on all that was posted.
func (c *client) confirm() {
	c.post(frame.Begin, "transaction", "barrier")
	c.post(frame.Commit, "transaction", "barrier", "receipt", "barrier")
	c.next(frame.Receipt)
}

// send returns once messages 0 to count-1 are confirmed.
func (c *client) send(count, size int, h head) {
	for i := range count {
		c.postMessage(i, size, h)
	}
	c.confirm()
}

// postSubscriptions adds subscriptions with the ids 0 to count-1 to the batch.
func (c *client) postSubscriptions(count int, h head) {
	for i := range count {
		c.out = frame.AppendNumber(append(c.out, "SUBSCRIBE\nack:client-individual\n"...), "id:", int64(i))
		c.out = append(h(c.out, i), "\n\x00"...)
	}
}

// subscribe is for sources that have nothing to deliver yet.
func (c *client) subscribe(count int, h head) {
	c.postSubscriptions(count, h)
	c.confirm()
}

func (c *client) unsubscribe(count int) {
	for i := range count {
		c.post(frame.Unsubscribe, "id", strconv.Itoa(i))
	}
	c.confirm()
}

// delivery is a message as a consumer gets it.
type delivery struct {
	*frame.Frame
	number, subscription int
}

func (c *client) take() delivery { return deliveryOf(c.next(frame.Message)) }

func deliveryOf(f *frame.Frame) delivery {
	if len(f.Body) < tiny || !bytes.Equal(f.Body[numberLen:], filler[numberLen:len(f.Body)]) {
		panic(fmt.Errorf("the body of %s was never sent", f))
	}
	number, err := strconv.Atoi(string(f.Body[:numberLen]))
	check(err)
	subscription, err := strconv.Atoi(f.Get("subscription"))
	check(err)
	return delivery{f, number - 1e9, subscription}
}

// receive takes and acknowledges each of the messages 0 to count-1 a number of times, and has each delivery judged.
func (c *client) receive(count, copies int, right func(delivery) bool) {
	c.settle(frame.Ack, count, copies, right)
}

func (c *client) settle(answer frame.Command, count, copies int, right func(delivery) bool) {
	seen := make([]uint16, count)
	for range count * copies {
		d := c.take()
		seen[d.number]++
		if int(seen[d.number]) > copies || !right(d) {
			panic(fmt.Errorf("%s is repeated, out of order or for another consumer", d.Frame))
		}
		c.post(answer, "id", d.Get("ack"))
	}
	c.confirm()
}

// inOrder wants the numbers of each subscription's messages to rise.
func inOrder() func(delivery) bool {
	var next []int
	return func(d delivery) bool {
		next = append(next, make([]int, max(0, d.subscription+1-len(next)))...)
		rises := d.number >= next[d.subscription]
		next[d.subscription] = d.number + 1
		return rises
	}
}

// sortedBy wants each message to reach the subscription that a function of its number names, in order.
func sortedBy(subscription func(int) int) func(delivery) bool {
	ordered := inOrder()
	return func(d delivery) bool { return d.subscription == subscription(d.number) && ordered(d) }
}

// stream times small messages from a new producer to a consumer that has subscribed.
func (r *rig) stream(row string, count int, h head, consumer *client, copies int, right func(delivery) bool) {
	producer := r.dial()
	r.rate(row, count*copies, func() {
		r.together(func() { producer.send(count, small, h) }, func() { consumer.receive(count, copies, right) })
	})
}

// drain receives a queue's backlog, which must be in order.
func (r *rig) drain(queue string, count int) {
	c := r.dial()
	c.postSubscriptions(1, to(queue))
	c.receive(count, 1, inOrder())
	c.unsubscribe(1)
}
