package load

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strconv"

	"github.com/sluicemq/sluice/engine/packed"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/internal/client"
)

// stomp speaks STOMP 1.1 and 1.2. Every receipt but the last is a number.
type stomp struct {
	*Conn
	parser        frame.Parser
	midFrame      bool // The parser has begun a frame.
	layout        layout
	receipts      answers
	marks         [][]byte // For each of Options.Marks, it has the header lines.
	senders       int
	subscriptions []Subscription
	held          [][]byte // Each is an ACK that waits for a transaction, without its end.
}

const lastReceipt = "bye"

func newSTOMP(c *Conn) protocol { return &stomp{Conn: c, parser: frame.Parser{Inline: math.MaxInt32}} }

func (s *stomp) write(f *frame.Frame) { s.out = f.Append(s.out, s.parser.Version) }

func (s *stomp) greet() {
	var headers []string
	if s.Durable {
		headers = []string{"client-id", s.Name}
	}
	s.asked++
	s.write(s.server.ConnectFrame(headers...))
}

// request writes a frame whose receipt the owner waits for.
func (s *stomp) request(command frame.Command, headers ...string) {
	s.asked++
	s.write(frame.New(command, append(headers, "receipt", fmt.Sprint(s.receipts.expect(s.onAnswer)))...))
}

func (s *stomp) subscribe(to Subscription) {
	id, prefetch := strconv.Itoa(len(s.subscriptions)), strconv.Itoa(s.Prefetch)
	headers := []string{"id", id, "destination", to.Address, "activemq.prefetchSize", prefetch, "prefetch-count", prefetch}
	window := -1
	if s.Ack {
		headers, window = append(headers, "ack", "client-individual"), min(s.Prefetch*s.Size, math.MaxInt32)
	}
	headers = append(headers, "consumer-window-size", strconv.Itoa(window)) // Without it, Artemis takes the prefetch for bytes.
	if to.Selector != "" {
		headers = append(headers, "selector", to.Selector)
	}
	if s.Durable {
		headers = append(headers, "activemq.subscriptionName", id)
	}
	s.subscriptions = append(s.subscriptions, to)
	s.request(frame.Subscribe, headers...)
}

func (s *stomp) leave() {
	for i := 0; s.Durable && s.Discard && i < len(s.subscriptions); i++ {
		id := strconv.Itoa(i)
		s.request(frame.Unsubscribe, "id", id)
		s.request(frame.Unsubscribe, "id", id, "activemq.subscriptionName", id)
	}
	s.write(frame.New(frame.Disconnect, "receipt", lastReceipt))
}

func (s *stomp) consume(input []byte) (used int, err error) {
	for err == nil && used < len(input) {
		switch rest, l := input[used:], &s.layout; {
		case s.midFrame || rest[0] != '\n' && !l.fits(rest, s.Ack):
			var n int
			n, err = s.parse(rest)
			if s.midFrame {
				return used + n, err
			}
			used += n
		case rest[0] == '\n':
			used++
		default:
			used += l.end
			err = s.onBody(packed.Text(l.subscription.of(rest)), rest[l.bodyAt:l.end-1])
			if s.Ack && !s.leaving {
				s.out = append(append(append(s.out, "ACK\nid:"...), l.ack.of(rest)...), "\n\n\x00"...)
			}
		}
	}
	return used, err
}

func (s *stomp) parse(input []byte) (int, error) {
	n, found, err := s.parser.Next(input)
	s.midFrame = !found
	if !found {
		return n, err
	}
	f := &s.parser.Frame
	if f.Command == frame.Message && s.parser.Version == frame.V12 && input[0] == messageStart[0] && !s.Transact {
		s.layout.learn(input[:n], len(f.Body))
	}
	return n, s.onFrame(f)
}

func (s *stomp) onFrame(f *frame.Frame) error {
	switch {
	case s.parser.Streaming():
		return errOversize
	case f.Command == frame.Message:
		return s.onMessage(f)
	case f.Command == frame.Receipt:
		return s.onReceipt(f.Get("receipt-id"))
	case f.Command == frame.Connected:
		s.parser.Version = frame.Highest(f.Get("version"))
		s.asked--
		return nil
	}
	return client.Refusal(cmp.Or(f.Get("message"), string(f.Body)))
}

func (s *stomp) onReceipt(id string) error {
	if id == lastReceipt {
		return errLeft
	}
	n, err := strconv.ParseUint(id, 10, 32)
	if err != nil || !s.receipts.answer(uint32(n), uint32(n), nil) {
		return fmt.Errorf("the broker sent the receipt %.40q twice, or unasked", id)
	}
	return nil
}

func (s *stomp) onBody(subscription string, body []byte) error {
	n, err := strconv.Atoi(subscription)
	if err != nil || n < 0 || n >= len(s.subscriptions) {
		return fmt.Errorf("the broker sent a message for the subscription %.40q, which was never made", subscription)
	}
	s.batch = append(s.batch, Delivery{n, body})
	return nil
}

func (s *stomp) onMessage(f *frame.Frame) error {
	id := f.Get("subscription")
	if v := s.parser.Version; s.Ack && !s.leaving {
		start := len(s.out)
		s.out = append(s.out, "ACK\n"...)
		if v == frame.V12 {
			s.out = v.AppendHeader(s.out, "id", f.Get("ack"))
		} else {
			s.out = v.AppendHeader(v.AppendHeader(s.out, "subscription", id), "message-id", f.Get("message-id"))
		}
		if s.Transact {
			s.held, s.out = append(s.held, bytes.Clone(s.out[start:])), s.out[:start]
		} else {
			s.out = append(s.out, '\n', 0)
		}
	}
	return s.onBody(id, f.Body)
}

type stompSender struct {
	tally
	conn              *stomp
	id                int
	head              []byte // Each SEND begins with it.
	transaction       []byte // It is the header line that names the transaction.
	transactions      int64
	confirm, finished func([]byte)
}

func (s *stomp) sender(address string) Sender {
	v := s.parser.Version
	head := frame.AppendNumber(v.AppendHeader([]byte("SEND\n"), "destination", address), "content-length:", int64(s.Size))
	if s.Persistent {
		head = v.AppendHeader(head, "persistent", "true")
	}
	if s.Delay > 0 {
		head = frame.AppendNumber(head, delayProperty+":", s.Delay.Milliseconds())
	}
	for _, m := range s.Marks[len(s.marks):] {
		s.marks = append(s.marks, m.headers(v))
	}
	s.senders++
	sender := &stompSender{conn: s, id: s.senders, head: head}
	sender.confirm, sender.finished = sender.onConfirm, sender.onCommit
	return sender
}

func (m Marks) headers(v frame.Version) (lines []byte) {
	if m.Priority != nil {
		lines = frame.AppendNumber(lines, "priority:", int64(*m.Priority))
	}
	if m.Group != "" {
		lines = v.AppendHeader(lines, "JMSXGroupID", m.Group)
	}
	if m.Part != "" {
		lines = v.AppendHeader(lines, PartProperty, m.Part)
	}
	return lines
}

func (s *stompSender) Ready() bool { return !s.committing }

func (s *stompSender) Send(marks int, head, tail []byte) {
	c := s.conn
	if c.Transact {
		s.uncommitted++
		if s.uncommitted == 1 {
			s.begin()
		}
	}
	out := append(append(append(c.out, s.head...), c.marks[marks]...), s.transaction...)
	if c.Confirm {
		out = frame.AppendNumber(out, "receipt:", int64(c.receipts.expect(s.confirm)))
	}
	c.out = append(append(append(append(out, '\n'), head...), tail...), 0)
}

func (s *stompSender) begin() {
	s.transactions++
	s.transaction = frame.AppendNumber(s.transaction[:0], "transaction:", s.transactions*int64(s.conn.senders)+int64(s.id))
	s.conn.out = append(append(append(s.conn.out, "BEGIN\n"...), s.transaction...), '\n', 0)
}

func (s *stompSender) Commit() {
	c := s.conn
	s.committing = true
	if len(c.held) > 0 {
		c.out, c.held = append(append(append(c.out, c.held[0]...), s.transaction...), '\n', 0), c.held[1:]
	}
	out := append(append(c.out, "COMMIT\n"...), s.transaction...)
	c.out = append(frame.AppendNumber(out, "receipt:", int64(c.receipts.expect(s.finished))), '\n', 0)
}
