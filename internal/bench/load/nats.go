package load

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"github.com/sluicemq/sluice/engine/packed"
	"github.com/sluicemq/sluice/internal/client"
)

// NATS is core NATS, which has no confirms, acknowledgements or transactions. Only this package speaks it.
const NATS client.Protocol = "NATS"

// nats waits for the server by way of PING, since nothing else is answered.
type nats struct {
	*Conn
	subscriptions int
}

func newNATS(c *Conn) protocol { return &nats{Conn: c} }

func (n *nats) request(format string, args ...any) {
	n.asked++
	n.out = append(fmt.Appendf(n.out, format, args...), "PING\r\n"...)
}

func (n *nats) greet() { n.request("CONNECT {\"verbose\":false}\r\n") }

func (n *nats) subscribe(to Subscription) {
	n.request("SUB %s %d\r\n", to.Address, n.subscriptions)
	n.subscriptions++
}

func (n *nats) leave() { n.request("") }

func (n *nats) consume(input []byte) (used int, err error) {
	for {
		line, rest, whole := bytes.Cut(input[used:], []byte{'\n'})
		verb, words, _ := bytes.Cut(bytes.TrimSuffix(line, []byte{'\r'}), []byte{' '})
		switch {
		case !whole:
			return used, nil
		case string(verb) == "MSG":
			subscription, size, err := n.readHead(words)
			if err != nil || len(rest)-len("\r\n") < size {
				return used, err
			}
			n.batch = append(n.batch, Delivery{subscription, rest[:size]})
			used += size + len("\r\n")
		case string(verb) == "PING":
			n.out = append(n.out, "PONG\r\n"...)
		case string(verb) == "PONG" && n.leaving:
			return used, errLeft
		case string(verb) == "PONG":
			n.asked--
		case string(verb) != "INFO":
			return used, client.Refusal(string(line))
		}
		used += len(line) + 1
	}
}

// readHead takes a message's subject, subscription and size.
func (n *nats) readHead(words []byte) (subscription, size int, err error) {
	_, numbers, _ := bytes.Cut(words, []byte{' '})
	first, second, _ := bytes.Cut(numbers, []byte{' '})
	subscription, firstErr := strconv.Atoi(packed.Text(first))
	size, err = strconv.Atoi(packed.Text(second))
	if firstErr != nil || err != nil || size < 0 || uint(subscription) >= uint(n.subscriptions) {
		return 0, 0, fmt.Errorf("the server sent a message that was never asked for: %.80q", words)
	}
	return subscription, size, nil
}

type natsSender struct {
	tally
	conn *nats
	head []byte
}

func (n *nats) sender(address string) Sender {
	return &natsSender{conn: n, head: fmt.Appendf(nil, "PUB %s %d\r\n", address, n.Size)}
}

func (s *natsSender) Ready() bool { return true }

func (s *natsSender) Send(_ int, head, tail []byte) {
	s.conn.out = append(append(append(append(s.conn.out, s.head...), head...), tail...), "\r\n"...)
}

func (s *natsSender) Commit() { s.conn.fail(errors.New("core NATS has no transactions")) }
