package integration_test

import (
	"bufio"
	"bytes"
	"math"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	amqpframe "github.com/sluicemq/sluice/gateway/amqp/frame"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/harness"
)

// tamper returns what to pass on in place of a frame.
type tamper func(frame []byte) []byte

// tamperingProxy stands before a listener. Each direction of each connection gets a tamper of its own.
func tamperingProxy(t *testing.T, address string, cut func() bufio.SplitFunc, newTamper func() tamper) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var copying sync.WaitGroup
	t.Cleanup(func() { _ = listener.Close(); copying.Wait() })
	copying.Go(func() {
		for outer, err := listener.Accept(); err == nil; outer, err = listener.Accept() {
			inner, err := net.Dial("tcp", address)
			if err != nil {
				_ = outer.Close()
				continue
			}
			for _, way := range [][2]net.Conn{{inner, outer}, {outer, inner}} {
				copying.Go(func() {
					defer way[1].Close()
					frames, change := bufio.NewScanner(way[0]), newTamper()
					for frames.Split(cut()); frames.Scan(); {
						_, _ = way[1].Write(change(bytes.Clone(frames.Bytes())))
					}
				})
			}
		}
	})
	return listener.Addr().String()
}

func cutSTOMP() bufio.SplitFunc {
	parser := frame.Parser{Inline: math.MaxInt32}
	return func(data []byte, _ bool) (int, []byte, error) {
		n, _, err := parser.Next(data)
		if n == 0 {
			return 0, nil, err
		}
		return n, data[:n], err
	}
}

func cutAMQP() bufio.SplitFunc {
	return func(data []byte, _ bool) (int, []byte, error) {
		if n := len(amqpframe.PlainHeader); len(data) >= n && bytes.HasPrefix(data, []byte("AMQP")) {
			return n, data[:n], nil
		}
		f, err := amqpframe.Cut(data, math.MaxUint32)
		if f.Size == 0 {
			return 0, nil, err
		}
		return f.Size, data[:f.Size], nil
	}
}

// atThird changes the third frame that has a mark near its start.
func atThird(mark string, change tamper) func() tamper {
	return func() tamper {
		seen := 0
		return func(f []byte) []byte {
			if bytes.Contains(f[:min(len(f), 12)], []byte(mark)) {
				seen++
				if seen == 3 {
					return change(f)
				}
			}
			return f
		}
	}
}

// swapping holds the third marked frame back until another frame has passed.
func swapping(mark string) func() tamper {
	return func() tamper {
		var held []byte
		hold := atThird(mark, func(f []byte) []byte { held = f; return nil })()
		return func(f []byte) []byte {
			f = hold(f)
			if f != nil {
				f, held = append(f, held...), nil
			}
			return f
		}
	}
}

func replacing(old, replacement string) func() tamper {
	return func() tamper {
		return func(f []byte) []byte { return bytes.Replace(f, []byte(old), []byte(replacement), 1) }
	}
}

func TestBenchFindsEachFaultOfABroker(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	drop, repeat := func([]byte) []byte { return nil }, func(f []byte) []byte { return slices.Concat(f, f) }
	alter := func(f []byte) []byte { f[len(f)-2] ^= 1; return f }
	const message, transfer, disposition = "MESSAGE\n", "\x00\x53\x14", "\x00\x53\x15"
	const stall = " --timeout 10s"
	var checks []func() // all run at once, for some have to wait for their time-out
	for name, c := range map[string]struct {
		scheme, side, args string // side is the flag that names the proxy
		tamper             func() tamper
		want               string
	}{
		"STOMP drop":    {"stomp", "--consume-from", "transient" + stall, atThird(message, drop), "lost: 1 of 20 deliveries never came, such as message 3 of producer 1"},
		"AMQP drop":     {"amqp", "--consume-from", "transient" + stall, atThird(transfer, drop), "lost: 1 of 20 deliveries"},
		"fan-out drop":  {"stomp", "--consume-from", "fanout --connections 1" + stall, atThird(message, drop), "lost: 1 of 400 deliveries"},
		"STOMP repeat":  {"stomp", "--consume-from", "transient", atThird(message, repeat), "repeated: message 3 of producer 1 came twice"},
		"AMQP repeat":   {"amqp", "--consume-from", "transient", atThird(transfer, repeat), "repeated: message 3 of producer 1 came twice"},
		"STOMP alter":   {"stomp", "--consume-from", "durable", atThird(message, alter), "altered: "},
		"AMQP alter":    {"amqp", "--consume-from", "durable", atThird(transfer, alter), "altered: "},
		"STOMP reorder": {"stomp", "--consume-from", "transient", swapping(message), "reordered: message 3 of producer 1 came after message 4"},
		"AMQP reorder":  {"amqp", "--consume-from", "transient", swapping(transfer), "reordered: message 3 of producer 1 came after message 4"},
		"no receipt":    {"stomp", "--server", "durable" + stall, atThird("RECEIPT\n", drop), "unconfirmed: the broker has not confirmed 1 of 20"},
		"no outcome":    {"amqp", "--server", "durable --window 1" + stall, atThird(disposition, drop), "unconfirmed: the broker has not confirmed 1 of 3"},
		"two receipts":  {"stomp", "--server", "durable", atThird("RECEIPT\n", repeat), `the receipt "2" twice`},
		"no selector":   {"stomp", "--consume-from", "selectors --count 200", replacing("\nselector:", "\nx:"), "whose selector does not match"},
		"no group":      {"stomp", "--server", "groups --groups 3 --count 200", replacing("\nJMSXGroupID:", "\nx:"), "than the rest of its group"},
		"no delay":      {"stomp", "--server", "delayed --delay 1s --rate 20 --count 1000", replacing("\nAMQ_SCHEDULED_DELAY:", "\nx:"), "early: "},
		"move repeated": {"stomp", "--server", "receive-send --count 5", atThird("ACK\n", drop), " consumer"}, // misrouted or repeated, by who gets it first
		"reply altered": {"stomp", "--server", "request-reply", atThird(message, alter), "altered: a request or a reply"},
		"ack ignored":   {"stomp", "--consume-from", "durable", atThird("ACK\n", drop), "repeated: 1 messages that had been consumed came again"},
	} {
		address, cut := node.STOMP, cutSTOMP
		if c.scheme == "amqp" {
			address, cut = node.AMQP, cutAMQP
		}
		direct, proxy := c.scheme+"://"+address, c.scheme+"://"+tamperingProxy(t, address, cut, c.tamper)
		p := harness.Start(t, append([]string{"bench", "--count", "20", "--server", direct, "--consume-from", direct, c.side, proxy}, strings.Fields(c.args)...)...)
		checks = append(checks, func() {
			if p.Wait() != 1 || !strings.Contains(p.Stderr(), c.want) {
				t.Errorf("%s: got %q, want the status 1 and %q", name, p.Stderr(), c.want)
			}
		})
	}
	for _, check := range checks {
		check()
	}
}

func TestBenchReportsARefusal(t *testing.T) {
	t.Parallel()
	node := harness.Node(t, "--config", harness.File(t, "policies:\n  - queue: '>'\n    max-length: 10\n    overflow: reject\n"))
	for _, server := range []string{"stomp://" + node.STOMP, "amqp://" + node.AMQP} {
		p := harness.Start(t, "bench", "backlog", "--count", "100", "--server", server)
		if p.Wait() != 1 || !strings.Contains(p.Stderr(), "the broker says: ") || !strings.Contains(p.Stderr(), "max-length") {
			t.Errorf("%s: want the status 1 and the broker's reason", server)
		}
	}
}
