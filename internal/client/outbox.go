package client

import (
	"cmp"
	"context"
)

// Window is how many messages an Outbox sends ahead of their confirms. It suits a prefetch too.
const Window = 256

// Outbox sends messages ahead of the broker's confirms, and counts those up to the first failure. After a failure,
// all its methods fail.
type Outbox struct {
	Conn   *Conn
	Window int // Zero stands for the constant.

	unconfirmed []Confirm
	confirmed   int
	failure     error
}

// Send waits only while the window is full.
func (o *Outbox) Send(ctx context.Context, m *Message) error {
	if o.failure != nil {
		return o.failure
	}
	confirm, err := o.Conn.Send(m)
	if err != nil {
		o.failure = cmp.Or(o.Flush(ctx), err) // The refusal of an earlier message says more.
		return o.failure
	}
	o.unconfirmed = append(o.unconfirmed, confirm)
	return o.awaitAllBut(ctx, cmp.Or(o.Window, Window))
}

// Flush returns once the broker has confirmed every message.
func (o *Outbox) Flush(ctx context.Context) error { return o.awaitAllBut(ctx, 0) }

// Confirmed counts the messages whose confirms have been waited for.
func (o *Outbox) Confirmed() int { return o.confirmed }

func (o *Outbox) awaitAllBut(ctx context.Context, count int) error {
	for o.failure == nil && len(o.unconfirmed) > count {
		o.failure = o.unconfirmed[0](ctx)
		if o.failure == nil {
			o.unconfirmed = o.unconfirmed[1:]
			o.confirmed++
		}
	}
	return o.failure
}
