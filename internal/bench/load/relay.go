package load

import (
	"bytes"
	"context"

	"github.com/sluicemq/sluice/internal/client"
)

// Relay moves messages from one address to another, each in a transaction of its own.
type Relay struct {
	conn   *Conn
	sender Sender
	bodies [][]byte // These have been received, and not yet sent.
	moved  int64
}

// OpenRelay connects and subscribes.
func OpenRelay(ctx context.Context, server client.Server, from, to string, options Options) (r *Relay, err error) {
	r = new(Relay)
	options.Transact, options.Ack, options.Marks = true, true, []Marks{{}}
	options.Deliver = func(batch []Delivery) {
		for _, d := range batch {
			r.bodies = append(r.bodies, bytes.Clone(d.Body))
		}
	}
	r.conn, err = Open(ctx, server, options)
	if err != nil {
		return nil, err
	}
	senders, err := r.conn.Senders(to)
	if err == nil {
		r.sender, err = senders[0], r.conn.Subscribe(Subscription{Address: from})
	}
	if err != nil {
		r.conn.Drop()
		return nil, err
	}
	return r, nil
}

// Move waits for a message, sends its body on and acknowledges it, and returns once that is committed.
func (r *Relay) Move() error {
	err := r.conn.await("a subscription or a new transaction", func() {}, func() int {
		defer r.conn.flush() // Ready may have asked for a transaction.
		if !r.sender.Ready() {
			return 1
		}
		return 1 - len(r.bodies)
	})
	if err != nil {
		return err
	}
	r.moved++
	return r.conn.await("a commit", func() {
		r.sender.Send(0, r.bodies[0], nil)
		r.bodies = r.bodies[1:]
		r.sender.Commit()
	}, func() int { return int(r.moved - r.sender.Confirmed()) })
}

// Close ends the connection.
func (r *Relay) Close() error { return r.conn.Close() }
