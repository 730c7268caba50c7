// Package openwiretest is an OpenWire client for tests that choose each command themselves.
package openwiretest

import (
	"errors"
	"net"
	"time"

	wire "github.com/sluicemq/sluice/gateway/openwire/frame"
	"github.com/sluicemq/sluice/integration/harness"
)

// Client is one connection. Its ID is also its client id.
type Client struct {
	ID     string
	Socket net.Conn

	encoder wire.Encoder
	reader  *wire.Reader
	out     []byte
	last    int32
}

// LogIn opens a connection on a socket. The user may be empty.
func LogIn(socket net.Conn, user, password string) (*Client, error) {
	c := &Client{ID: "ID:" + socket.LocalAddr().String(), Socket: socket, reader: wire.NewReader(socket, 1<<20)}
	ours := &wire.WireFormatInfo{Format: wire.Format{Version: wire.MaxVersion}}
	c.out = c.encoder.Append(nil, ours)
	if err := c.flush(); err != nil {
		return nil, err
	}
	first, err := c.reader.Read()
	theirs, ok := first.(*wire.WireFormatInfo)
	if !ok {
		return nil, errors.Join(errors.New("the server does not answer in OpenWire"), err)
	}
	c.encoder.Format, _ = wire.Negotiate(ours, theirs)
	c.reader.Format = c.encoder.Format
	return c, c.Ask(&wire.ConnectionInfo{ID: c.ID, ClientID: c.ID, User: user, Password: password})
}

func (c *Client) flush() error {
	_ = c.Socket.SetDeadline(time.Now().Add(harness.Patience)) // If this fails, so does the write.
	_, err := c.Socket.Write(c.out)
	c.out = c.out[:0]
	return err
}

// Post queues a command that asks for no answer. The next Ask writes it.
func (c *Client) Post(command wire.Command) { c.append(command, false) }

func (c *Client) append(command wire.Command, answered bool) {
	c.last++
	*command.Head() = wire.Header{CommandID: c.last, ResponseRequired: answered}
	c.out = c.encoder.Append(c.out, command)
}

// Ask waits for the answer to a command, and passes over whatever comes before that.
func (c *Client) Ask(command wire.Command) error {
	c.append(command, true)
	if err := c.flush(); err != nil {
		return err
	}
	for {
		next, err := c.reader.Read()
		if err != nil {
			return err
		}
		if answer, ok := next.(*wire.Response); ok && answer.Correlation == c.last {
			if answer.Err != nil {
				return answer.Err
			}
			return nil
		}
	}
}

// Producer opens a session and a producer for a queue. It returns an empty message of that producer, with the sequence number 1.
func (c *Client) Producer(queue string) (*wire.Message, error) {
	to, producer := wire.Destination{Type: wire.Queue, Name: queue}, wire.ID{Connection: c.ID, Session: int64(c.last), Value: 1}
	first := &wire.Message{Type: wire.PlainMessage, Producer: producer, Destination: to, Persistent: true, ID: wire.MessageID{Producer: producer, Sequence: 1}}
	return first, errors.Join(
		c.Ask(&wire.SessionInfo{ID: wire.ID{Connection: c.ID, Session: producer.Session}}),
		c.Ask(&wire.ProducerInfo{ID: producer, Destination: to}),
	)
}

// Send sends an empty message to a queue through a new producer, in a transaction unless that is the zero value.
func (c *Client) Send(queue string, tx wire.TransactionID) error {
	m, err := c.Producer(queue)
	m.Transaction = tx
	return errors.Join(err, c.Ask(m))
}
