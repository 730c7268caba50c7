package source

import (
	"context"
	"crypto/rand"
	"crypto/tls"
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
	dialLimit    = 5 * time.Second
	silenceLimit = 20 * time.Second
	// The collector writes far more often than it promises, since ActiveMQ allows no lateness.
	heartBeat    = "20000,5000"
	beatInterval = 2 * time.Second
	// A NoConsumer advisory or a mirror's copy is a whole message, which ActiveMQ allows to be 100 MiB.
	maxBody = 101 << 20
)

// client is a STOMP connection. One goroutine may read while another writes.
type client struct {
	conn     net.Conn
	server   server
	id       string // random, so that no other client can pass for this one
	frames   *frame.Reader
	version  frame.Version
	isSluice bool
	wrote    time.Time
}

// dial connects and logs in.
func dial(ctx context.Context, s server) (*client, error) {
	conn, err := (&net.Dialer{Timeout: dialLimit}).DialContext(ctx, "tcp", s.address)
	if err != nil {
		return nil, err
	}
	if s.tls != nil {
		conn = tls.Client(conn, s.tls)
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	c := &client{conn: conn, server: s, id: "sluice-collector-" + rand.Text(), frames: frame.NewReader(impatientReader{conn}, maxBody)}
	if err := c.logIn(); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("no STOMP session with %s: %w", s.address, err)
	}
	return c, nil
}

func (c *client) logIn() error {
	s := c.server
	host, _, _ := net.SplitHostPort(s.address)
	headers := []string{"accept-version", "1.0,1.1,1.2", "host", host, "heart-beat", heartBeat, "client-id", c.id}
	if s.user != "" {
		headers = append(headers, "login", s.user, "passcode", s.password)
	}
	// A TLS handshake reads as part of the first write.
	if err := errors.Join(c.conn.SetReadDeadline(time.Now().Add(dialLimit)), c.write(frame.New(frame.Connect, headers...))); err != nil {
		return err
	}
	switch answer, err := c.read(); {
	case err != nil:
		return err
	case answer.Command != frame.Connected:
		return fmt.Errorf("it answers CONNECT with %.20q", answer.Command)
	default:
		c.version, c.isSluice = c.frames.Version(), strings.Contains(strings.ToLower(answer.Get("server")), "sluice")
		return nil
	}
}

// read returns an ERROR frame as an error.
func (c *client) read() (*frame.Frame, error) {
	f, err := c.frames.Read()
	switch {
	case errors.Is(err, io.EOF):
		return nil, errors.New("it closed the connection")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, fmt.Errorf("it has been silent for %v", silenceLimit)
	case err == nil && f.Command == frame.Error:
		return nil, fmt.Errorf("it says %.300q", f.Get("message"))
	}
	return f, err
}

// beat sends a heart-beat if one is due.
func (c *client) beat(now time.Time) error {
	if c == nil || now.Sub(c.wrote) < beatInterval {
		return nil
	}
	return c.write()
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
	c.wrote = time.Now()
	if err := c.conn.SetWriteDeadline(c.wrote.Add(silenceLimit)); err != nil {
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
