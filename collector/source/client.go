package source

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

const (
	// clientIDPrefix is how collectors know their own connections, and each other's.
	clientIDPrefix = "sluice-collector-"
	// The collector writes at each poll, far more often than it promises, since ActiveMQ allows no lateness.
	heartBeat    = "60000,5000"
	silenceLimit = 20 * time.Second
	// A NoConsumer advisory is a copy of a message, which ActiveMQ allows to be 100 MiB.
	maxBody = 101 << 20
)

// client is a STOMP connection. One goroutine may read while others write.
type client struct {
	conn     net.Conn
	frames   *frame.Reader
	version  frame.Version
	isSluice bool
}

// dial connects and logs in. The end of ctx closes the connection.
func dial(ctx context.Context, broker Broker) (*client, error) {
	conn, err := (&net.Dialer{Timeout: silenceLimit}).DialContext(ctx, "tcp", broker.Address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	c := &client{conn: conn, frames: frame.NewReader(impatientReader{conn}, maxBody)}
	host, _, _ := net.SplitHostPort(broker.Address)
	headers := []string{"accept-version", "1.0,1.1,1.2", "host", host, "heart-beat", heartBeat, "client-id", clientIDPrefix + rand.Text()}
	if broker.User != "" {
		headers = append(headers, "login", broker.User, "passcode", broker.Password)
	}
	if err := c.write(frame.New(frame.Connect, headers...)); err != nil {
		return nil, err
	}
	answer, err := c.read()
	if err != nil {
		return nil, fmt.Errorf("no STOMP session: %w", err)
	}
	if answer.Command != frame.Connected {
		return nil, fmt.Errorf("it answers CONNECT with %.20q", answer.Command)
	}
	c.version, c.isSluice = c.frames.Version(), strings.HasPrefix(strings.ToLower(answer.Get("server")), "sluice")
	return c, nil
}

// read returns an ERROR frame as an error.
func (c *client) read() (*frame.Frame, error) {
	f, err := c.frames.Read()
	switch {
	case errors.Is(err, io.EOF):
		return nil, errors.New("it closed the connection")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, fmt.Errorf("it has been silent for %v", silenceLimit)
	case err != nil:
		return nil, err
	case f.Command == frame.Error:
		return nil, fmt.Errorf("it says %.300q", f.Get("message"))
	}
	return f, nil
}

// write sends a heart-beat if there are no frames.
func (c *client) write(frames ...*frame.Frame) error {
	var data []byte
	for _, f := range frames {
		data = f.Append(data, c.version)
	}
	if data == nil {
		data = []byte{'\n'}
	}
	if err := c.conn.SetWriteDeadline(time.Now().Add(silenceLimit)); err != nil {
		return err
	}
	_, err := c.conn.Write(data)
	return err
}

// impatientReader fails when not even a heart-beat arrives.
type impatientReader struct{ conn net.Conn }

func (r impatientReader) Read(p []byte) (int, error) {
	if err := r.conn.SetReadDeadline(time.Now().Add(silenceLimit)); err != nil {
		return 0, err
	}
	return r.conn.Read(p)
}
