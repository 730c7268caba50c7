package openwire

import (
	"strings"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
	"github.com/sluicemq/sluice/gateway/session"
)

// messageOverhead is what clients add to the length of a message's content and properties to get its share of a window.
const messageOverhead = 1024

// producer is one ProducerInfo.
type producer struct {
	conn     *connection
	id       frame.ID
	windowed bool // it waits for a ProducerAck for its asynchronous sends

	destination frame.Destination
	own         *session.Producer // for that destination, unless there is none or it was refused
	relay       *session.Relay    // for any other, once there has been one

	sender       uint64 // its link.SenderKey, once that has been needed
	lastSequence int64
}

func (c *connection) openProducer(info *frame.ProducerInfo) *frame.Exception {
	id := local(info.ID)
	if c.producers[id] != nil { // A client that has reconnected may say this twice.
		c.Barrier(c.confirmation(info))
		return nil
	}
	if limit := c.Limits().MaxLinks; len(c.producers) >= limit {
		return exceptionf(resourceAllocation, "the connection has %d producers: close some, open another connection, or raise max-links", limit)
	}
	p := &producer{conn: c, id: c.full(id), windowed: info.Window > 0}
	if info.Destination.Type == 0 {
		c.producers[id] = p
		c.answerAtOnce(info)
		return nil
	}
	targets, err := c.targets(string(info.Destination.Address()))
	if err != nil {
		return exceptionf(invalidDestination, "%v", err)
	}
	c.producers[id] = p
	number := replyNumber(info)
	p.destination = frame.Destination{Type: info.Destination.Type, Name: strings.Clone(info.Destination.Name)}
	p.own = c.OpenNamedProducer(id, targets, c, session.Then(func(err *link.Error) {
		if err != nil && c.producers[id] == p {
			c.closeProducer(id)
		}
		c.Replied(number, "", err)
	}))
	return nil
}

func (c *connection) closeProducer(id link.OwnID) {
	c.producers[id].close()
	delete(c.producers, id)
}

// close does nothing to nil.
func (p *producer) close() {
	if p == nil {
		return
	}
	if p.own != nil {
		p.own.Close(session.Reply{})
	}
	if p.relay != nil {
		p.relay.Close(session.Reply{})
	}
}

// producerOf finds who sends a message. A client that has reconnected does not hear that one of its producers was
// refused, and goes on using it, so each of that producer's sends is judged by itself.
func (c *connection) producerOf(m *frame.Message) *producer {
	if p := c.producers[local(m.Producer)]; p != nil {
		return p
	}
	if c.stray == nil {
		c.stray = &producer{conn: c}
	}
	return c.stray
}

// to returns the session's producer for a destination.
func (p *producer) to(destination frame.Destination) (*session.Producer, *frame.Exception) {
	c := p.conn
	if p.own != nil && destination == p.destination {
		return p.own, nil
	}
	if p.relay == nil {
		p.relay = c.NewRelay(c, c.targets)
	}
	target, err := p.relay.Producer(string(addressIn(&c.composer.to, destination)))
	if err != nil {
		return nil, exceptionf(invalidDestination, "%v", err)
	}
	return target, nil
}

// identify returns what the leader needs in order to drop a message that the client has sent before, or zeros if that
// cannot happen. Only a client that reconnects by itself repeats a send, and never one of a transaction that has committed.
func (p *producer) identify(m *frame.Message) (sender, sequence uint64) {
	c := p.conn
	if !c.client.FaultTolerant || m.Transaction.Type != 0 || m.ID.Producer != m.Producer || m.ID.Sequence < 1 {
		return 0, 0
	}
	if p.sender == 0 || p == c.stray {
		p.sender = link.SenderKey(c.User(), m.Producer.String())
	}
	if m.ID.Sequence <= p.lastSequence && !c.client.Reconnect { // Threads that share the producer have overtaken each other.
		return 0, 0
	}
	p.lastSequence = m.ID.Sequence
	return p.sender, uint64(m.ID.Sequence)
}

// reply is how the producer hears of a send: by a Response, by a ProducerAck, or not at all.
func (p *producer) reply(m *frame.Message) session.Reply {
	if p.windowed && !m.ResponseRequired {
		return session.Reply{To: p, Number: uint64(messageOverhead + len(m.Properties) + len(m.Content) + m.Omitted)}
	}
	return p.conn.confirmation(m)
}

// Replied implements session.Replier. It gives back a part of the window, even for a send that was refused.
func (p *producer) Replied(size uint64, _ string, err *link.Error) {
	p.conn.composer.ack = frame.ProducerAck{Producer: p.id, Size: int32(size)}
	p.conn.write(&p.conn.composer.ack)
	p.conn.Refused(err)
}

// longSend is a Message whose content is still arriving.
type longSend struct {
	target  *session.Producer
	upload  *session.Upload
	refusal *frame.Exception // if there is one, the content is read and dropped
}

func (l *longSend) append(piece []byte) {
	if l.refusal == nil {
		l.refusal = exceptionFor(l.upload.Append(piece))
	}
}

func (c *connection) send(m *frame.Message) *frame.Exception {
	p := c.producerOf(m)
	var long longSend
	if c.streaming != nil {
		long, c.streaming = *c.streaming, nil
	} else {
		long.target, long.refusal = p.to(m.Destination)
	}
	if c.decoder.Streaming() {
		c.beginLongSend(long)
		return nil
	}
	t, refusal := c.transactionOf(m.Transaction)
	if refusal == nil {
		refusal = long.refusal
	}
	if refusal == nil {
		refusal = c.composer.compose(m, c.User())
	}
	defer c.composer.release()
	if refusal == nil {
		c.noteSend(m, t)
		sender, sequence := p.identify(m)
		long.target.SendOnce(sender, sequence, &c.composer.message, long.upload, t.tx(), p.reply(m))
		return nil
	}
	if long.upload != nil {
		long.upload.Discard()
	}
	t.doom(refusal)
	if !m.ResponseRequired {
		c.Barrier(p.reply(m))
	}
	return refusal
}

func (c *connection) beginLongSend(long longSend) {
	if long.refusal == nil {
		long.upload = long.target.NewUpload()
	}
	c.streaming = &long
}
