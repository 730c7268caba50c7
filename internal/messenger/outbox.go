package messenger

import "cmp"

// Outbox sends messages ahead of the broker's confirms, by a window. After one error, all its methods fail.
type Outbox struct {
	write   func(Message) error
	confirm func() error // waits for that of the oldest message which lacks one

	written, confirmed int
	failure            error
}

// Post sends a message.
func (o *Outbox) Post(m Message) error {
	if o.failure != nil {
		return o.failure
	}
	if err := o.write(m); err != nil {
		o.failure = cmp.Or(o.Flush(), err) // the refusal of an earlier message says more
		return o.failure
	}
	o.written++
	return o.awaitAllBut(window)
}

// Flush returns once the broker has confirmed every message.
func (o *Outbox) Flush() error { return o.awaitAllBut(0) }

func (o *Outbox) awaitAllBut(unconfirmed int) error {
	for o.failure == nil && o.confirmed < o.written-unconfirmed {
		o.failure = o.confirm()
		if o.failure == nil {
			o.confirmed++
		}
	}
	return o.failure
}

// drain returns how many of the messages that feed posts are confirmed.
func (o *Outbox) drain(feed func(*Outbox) error) (int, error) {
	unfed := feed(o)
	err := cmp.Or(o.Flush(), unfed)
	return o.confirmed, err
}
