package amqp

import (
	"bytes"
	"maps"
	"math"
	"slices"

	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/gateway/amqp/frame"
	"github.com/sluicemq/sluice/gateway/session"
)

const (
	// incomingWindow never holds a client up: link credit and the socket do that.
	incomingWindow = 1 << 20
	// maxLinks bounds the links of a connection, including those that we have detached and the client has not.
	maxLinks  = 1 << 16
	maxHandle = maxLinks - 1
)

// channel is an AMQP session.
type channel struct {
	conn   *connection
	number uint16
	links  map[uint32]anyLink
	begun  bool // our begin is out
	ending bool // input is ignored
	ended  bool // our end is out

	nextIncoming uint32 // the id of the client's next transfer frame
	announced    uint32 // nextIncoming when we last renewed the client's window
	nextOutgoing uint32
	window       uint32      // transfer frames that we may still send
	stalled      []*outbound // links that wait for window
	ledger       session.Ledger
}

func (c *connection) onBegin(number uint16, fields *amqptype.Reader) *fault {
	var b begin
	b.read(fields)
	switch {
	case fields.Err() != nil:
		return malformed(amqptype.Begin, fields.Err())
	case b.answers:
		return faultf(illegalState, "the begin on channel %d answers a session that we did not begin", number)
	case c.channels[number] != nil:
		return faultf(illegalState, "channel %d has a session already", number)
	}
	ch := &channel{conn: c, number: number, links: map[uint32]anyLink{},
		nextIncoming: b.nextOutgoing, announced: b.nextOutgoing, window: b.window}
	c.channels[number] = ch
	c.inTurn(func() {
		ch.begun = true
		ch.send(amqptype.Begin, func(w amqptype.Writer) amqptype.Writer {
			return w.Ushort(number).Uint(0).Uint(incomingWindow).Uint(math.MaxInt32).Uint(maxHandle)
		})
	})
	return nil
}

func (ch *channel) send(what amqptype.Descriptor, fields func(amqptype.Writer) amqptype.Writer) {
	if !ch.ended {
		ch.conn.send(ch.number, what, fields)
	}
}

func (ch *channel) onFrame(what amqptype.Descriptor, fields *amqptype.Reader, payload []byte) *fault {
	switch what {
	case amqptype.Transfer:
		var t transfer
		t.read(fields)
		if fields.Err() == nil {
			return ch.onTransfer(&t, payload)
		}
	case amqptype.Disposition:
		var d disposition
		d.read(fields)
		if fields.Err() == nil {
			ch.onDisposition(&d)
		}
	case amqptype.Flow:
		var f flow
		f.read(fields)
		if fields.Err() == nil {
			ch.onFlow(f)
		}
	default:
		var d detach
		d.read(fields)
		if fields.Err() == nil {
			ch.onDetach(d)
		}
	}
	return malformed(what, fields.Err())
}

// onAttach copies and checks the whole frame, because the answer quotes parts of it later.
func (ch *channel) onAttach(body []byte) *fault {
	if err := new(amqptype.Checker).Check(body); err != nil {
		return malformed(amqptype.Attach, err)
	}
	r := amqptype.NewReader(bytes.Clone(body))
	_, fields := r.Composite()
	a := new(attach)
	a.read(&fields)
	switch {
	case fields.Err() != nil:
		return malformed(amqptype.Attach, fields.Err())
	case a.handle > maxHandle:
		return faultf(framingError, "handle %d is above the handle-max of %d", a.handle, maxHandle)
	case ch.links[a.handle] != nil:
		return faultf(handleInUse, "handle %d of channel %d is attached already", a.handle, ch.number)
	case ch.conn.links == maxLinks:
		return faultf(resourceLimit, "the connection has %d links: detach some, or open another connection", maxLinks)
	}
	ch.conn.links++
	if a.receives {
		ch.attachOutbound(a)
	} else {
		ch.attachInbound(a)
	}
	return nil
}

// link finds an attached link, or ends the channel.
func (ch *channel) link(handle uint32) anyLink {
	l := ch.links[handle]
	if l == nil {
		ch.end(faultf(unattachedHandle, "handle %d is not attached", handle))
	}
	return l
}

func (ch *channel) onTransfer(t *transfer, payload []byte) *fault {
	ch.nextIncoming++
	if ch.nextIncoming-ch.announced >= incomingWindow/2 && ch.begun {
		ch.sendFlow(nil)
	}
	switch l := ch.link(t.handle).(type) {
	case *inbound:
		l.onTransfer(t, payload)
	case *outbound:
		return faultf(illegalState, "got a transfer on handle %d, where the client is the receiver", t.handle)
	}
	return nil
}

func (ch *channel) onFlow(f flow) {
	ch.window = frame.Remaining(f.window, f.nextIncoming, ch.nextOutgoing)
	if ch.window > 0 {
		for _, l := range ch.stalled {
			l.wake()
		}
		ch.stalled = slices.Delete(ch.stalled, 0, len(ch.stalled))
	}
	if !f.hasHandle {
		if f.echo {
			ch.conn.inTurn(func() { ch.sendFlow(nil) })
		}
	} else if l := ch.link(f.handle); l != nil && !l.base().stopped {
		l.onFlow(f)
	}
}

// linkState is a link's part of a flow.
type linkState struct {
	handle, deliveryCount, credit uint32
	drain                         bool
}

func (ch *channel) sendFlow(l *linkState) {
	ch.announced = ch.nextIncoming
	ch.send(amqptype.Flow, func(w amqptype.Writer) amqptype.Writer {
		w = w.Uint(ch.nextIncoming).Uint(incomingWindow).Uint(ch.nextOutgoing).Uint(math.MaxInt32)
		if l == nil {
			return w
		}
		return w.Uint(l.handle).Uint(l.deliveryCount).Uint(l.credit).Null().Bool(l.drain)
	})
}

func (ch *channel) onDetach(d detach) {
	if l := ch.link(d.handle); l != nil {
		delete(ch.links, d.handle)
		ch.conn.links--
		// A client that closes a link for an error has not asked to lose its subscription.
		finish(l, d.closed && !d.failed, func(f *fault) { l.base().sendDetach(d.closed || f != nil, f) })
	}
}

func (ch *channel) stopLinks() {
	for _, handle := range slices.Sorted(maps.Keys(ch.links)) {
		finish(ch.links[handle], false, nil)
	}
}

// end ends the channel, for a fault or at the client's wish.
func (ch *channel) end(f *fault) {
	if ch.ending {
		return
	}
	ch.ending = true
	ch.stopLinks()
	ch.conn.inTurn(func() {
		ch.send(amqptype.End, f.append)
		ch.ended = true
	})
}
