package session

import (
	"bytes"
	"math"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// Producer sends to one destination or a composite.
//
// Once the leader has answered Blocked, sends are parked. They go again in rounds, each when the one before
// is done, so that those which come back can be put in front of the rest.
type Producer struct {
	c         *Conn
	id        uint64
	name      string // in its relay
	targets   []message.Address
	composite message.Address // the targets together, if there are several
	toTopic   bool
	outlet    *outlet
	refusal   *link.Error // of the producer itself
	lastSend  uint64      // as a command of the connection
	uploads   int         // that are open
	retiring  bool
	tended    bool

	blocked  bool
	parked   fifo[parkedSend]
	returned []parkedSend // from the present round
	round    int          // its size
	room     int          // what the next may hold
	forcing  bool         // the present round goes past the queue's limit, so only a full disk can send it back
}

type parkedSend struct {
	command link.Command
	reply   Reply
}

func (s *parkedSend) cost() int { return commandCost + len(s.command.Data) }

// outlet is the way to a Sender, which a relay's producers share.
type outlet struct {
	sender  Sender
	blocked int // producers
	closed  bool
}

// Replied passes on the refusal of a Send that had no Reply.
func (o *outlet) Replied(_ uint64, _ string, err *link.Error) {
	if !o.closed {
		o.sender.Refused(err)
	}
}

// OpenProducer opens a producer, which can be used at once. If it is refused, so are its sends, and it needs no Close.
func (c *Conn) OpenProducer(targets []message.Address, sender Sender, reply Reply) *Producer {
	return c.openProducer(targets, &outlet{sender: sender}, reply)
}

func (c *Conn) openProducer(targets []message.Address, o *outlet, reply Reply) *Producer {
	p := &Producer{c: c, id: c.edge.lastID.Add(1), outlet: o}
	p.refusal = c.checkRoom(targets)
	if p.refusal != nil {
		p.retiring = true
		c.refuse(reply, p.refusal)
		return p
	}
	for _, target := range targets {
		p.targets, p.toTopic = append(p.targets, target.Clone()), p.toTopic || target.IsTopic()
	}
	p.composite = message.Composite(targets)
	routed := c.edge.sharded.Load()
	if routed {
		c.openPath(p.id).producerPath = &producerPath{targets: p.targets}
	}
	put(&c.producers, p.id, p)
	c.edge.listen(p.id, p)
	c.secure(reply)
	reply = c.keep(reply)
	data := link.Encode(link.Producer{Connection: c.id, Targets: targets, Routed: routed})
	c.ask(link.Command{Op: link.OpenProducer, ID: p.id, Data: data}, func(_ []byte, err *link.Error) {
		if err != nil {
			p.retire()
		}
		c.tell(reply, err)
	})
	return p
}

// checkRoom says why the connection cannot have another producer or consumer for the addresses.
func (c *Conn) checkRoom(addresses []message.Address) *link.Error {
	switch {
	case c.ended:
		return link.Errorf(link.Unavailable, "the connection is closing")
	case len(c.producers)+len(c.consumers) >= c.Limits().MaxLinks:
		return link.Errorf(link.OverLimit, "the connection has %d producers and consumers: close some, open another connection, or raise max-links", c.Limits().MaxLinks)
	}
	return checkAddresses(addresses)
}

// Send sends m, at once or in tx. It sets m.ID, m.To, m.SentTo and, if that is zero, m.Timestamp, and keeps nothing of m. The
// body is m.Body, of any length, or else all that was written to body, which Send uses up. A reply outside a
// transaction is a confirm. Without a reply, a refusal goes to the Sender. body and tx may be nil.
func (p *Producer) Send(m *message.Message, body *Upload, tx *Tx, reply Reply) {
	c := p.c
	if body == nil && int64(len(m.Body)) > min(message.ChunkSize, c.edge.config.Limits.MaxMessageSize) {
		body = p.NewUpload()
		_ = body.Append(m.Body) // the upload remembers its refusal
	}
	if p.refusal != nil || body != nil && body.refusal != nil {
		p.refuseHere(body, tx, reply)
		return
	}
	c.lastMessage++
	m.ID, m.To, m.SentTo = message.ID{Origin: c.id, Number: c.lastMessage}, p.targets[0], p.composite
	if m.Timestamp == 0 {
		m.Timestamp = c.nowMilli
	}
	var send parkedSend // filled in place, for copying it is a measurable part of a small message's cost
	send.command.Op, send.command.ID = link.Send, p.id
	if reply.To != nil {
		send.reply = c.keep(reply)
	}
	if body == nil {
		send.command.Data = c.openBatch().encode(m)
	} else {
		whole := *m
		whole.Body, send.command.Upload = body.finish()
		send.command.Data = c.openBatch().encode(&whole)
		recycleChunk(whole.Body)
	}
	switch {
	case tx != nil:
		send.command.Tx, tx.worked = tx.id, true
	case reply.To != nil:
		send.command.Flags = link.Confirm
	case !m.Persistent && send.command.Upload == 0:
		send.command.Flags = volatile
	}
	c.sent, c.published = true, c.published || p.toTopic
	if p.blocked && tx == nil {
		p.parked.push(p.park(send))
	} else {
		p.issue(&send)
	}
}

func (p *Producer) issue(send *parkedSend) {
	c := p.c
	c.add(&send.command)
	p.lastSend = c.issued
	if send.command.Tx == 0 {
		c.unsynced = send.reply.To == nil
	}
	if send.reply.To != nil {
		c.await(awaited{Reply: send.reply, own: true})
	}
}

// refuseHere refuses a Send that the leader never sees, and with it the transaction.
func (p *Producer) refuseHere(body *Upload, tx *Tx, reply Reply) {
	err := p.refusal
	if err == nil {
		err = body.refusal
	}
	if body != nil {
		body.Discard()
	}
	if tx != nil {
		tx.spoilt = err
	}
	if reply.To == nil {
		reply.To = p.outlet
	}
	p.c.refuse(reply, err)
}

// bounce takes the leader's refusal of a Send.
func (p *Producer) bounce(send *keptCommand, err *link.Error) {
	c := p.c
	if err.Code == link.Blocked && send.Tx == 0 {
		command := send.Command
		command.Flags &= link.Confirm
		if send.volatile {
			command.Flags |= volatile
		}
		p.returned = append(p.returned, p.park(parkedSend{command, c.lift(send.number)}))
		if !p.blocked {
			p.blocked = true
			p.outlet.blocked++
			p.needTending()
		}
		return
	}
	if p.refusal != nil {
		err = p.refusal // it names the cause, where the Send's own names the consequence
	}
	if tx := c.txs[send.Tx]; tx != nil {
		tx.spoilt = err
	}
	if a := c.replyTo(send.number); a != nil {
		a.err = err
	} else {
		c.refusals.push(awaited{Reply: Reply{To: p.outlet}, after: send.number, err: err})
	}
}

// park counts a send that has to wait, and takes it out of the arena that it would pin.
func (p *Producer) park(send parkedSend) parkedSend {
	send.command.Data, send.reply.Text = bytes.Clone(send.command.Data), strings.Clone(send.reply.Text)
	p.c.account.parked += send.cost()
	return send
}

func (p *Producer) conn() *Conn { return p.c }

func (p *Producer) hear(event *link.Event) {
	switch c := p.c; {
	case event.Kind == link.Unblocked:
		p.room = int(min(max(event.Count, 1), math.MaxInt32))
	case event.Kind == link.Elsewhere && c.stage != closed:
		if c.path(p.id) == nil { // it was opened while home was the only shard
			c.openPath(p.id).producerPath = &producerPath{targets: p.targets, progress: located, carriers: c.legs[:1], bouncing: p.blocked}
		}
		c.issue(link.Command{Op: link.Unlocate, ID: p.id})
	}
}

func (p *Producer) needTending() {
	if !p.tended {
		p.tended = true
		p.c.chores = append(p.c.chores, p)
	}
}

func (p *Producer) tend() (finished bool) {
	c := p.c
	if p.lastSend > c.done {
		return false
	}
	if p.round > 0 && len(p.returned) == 0 {
		p.room, p.forcing = max(p.room, 2*p.round), false
	}
	for _, send := range slices.Backward(p.returned) {
		p.parked.pushFront(send)
	}
	p.returned, p.round = nil, 0
	if p.forcing && c.forced {
		p.refuseParked(errStopping)
	}
	if p.parked.len > 0 {
		p.retry()
		return false
	}
	if p.blocked {
		p.unblock()
	}
	if p.retiring {
		c.issue(link.Command{Op: link.CloseProducer, ID: p.id})
		delete(c.producers, p.id)
		c.edge.ignore(p.id)
	}
	p.tended = false
	return true
}

func (p *Producer) retry() {
	var flags link.Flags
	if p.mustPass() && (!p.forcing || p.room > 0) {
		p.room, p.forcing, flags = p.parked.len, true, link.Force
	}
	p.round, p.room = min(p.room, p.parked.len), 0
	for i := range p.round {
		send := p.parked.pop()
		p.c.account.parked -= send.cost()
		send.command.Flags |= flags
		if i == 0 {
			send.command.Flags |= link.Retry
		}
		p.issue(&send)
	}
}

func (p *Producer) refuseParked(err *link.Error) {
	for p.parked.len > 0 {
		send := p.parked.pop()
		p.c.account.parked -= send.cost()
		p.c.refuse(send.reply, err)
	}
}

// mustPass reports whether parked sends go into their queue past its limit, for lack of a better place.
func (p *Producer) mustPass() bool {
	c := p.c
	if b := c.edge.budget; c.forced || c.hungUp && b.used[forParked].Load() > b.share(forParked)/2 { // the dead must not crowd out the living
		return true
	}
	if !c.parksTooMuch() {
		return false
	}
	// The connection is not being read, so it cannot acknowledge the very messages that fill the queue.
	for _, k := range c.consumers {
		if k.held > 0 && slices.ContainsFunc(k.names, func(name message.Address) bool { return name.Matches(p.targets[0]) }) {
			return true
		}
	}
	return false
}

func (p *Producer) unblock() {
	o := p.outlet
	p.blocked, p.room = false, 0
	p.parked.trim()
	o.blocked--
	p.c.Barrier(Then(func(*link.Error) {
		if o.blocked == 0 && !o.closed && !p.c.ended {
			o.sender.Unblocked()
		}
	}))
}

// Blocked reports whether sends are waiting for a full queue. Sends are still taken, and wait in order, but past
// a bound the session stops reading, so a protocol that can should withhold credit.
func (p *Producer) Blocked() bool { return p.blocked }

// Close ends the producer. Blocked sends are still admitted, and get their replies, later.
func (p *Producer) Close(reply Reply) {
	p.outlet.closed = true
	p.retire()
	p.c.tendChores()
	p.c.Barrier(reply)
}

// retire has the producer closed at the leader once none of its sends can come back.
func (p *Producer) retire() {
	if !p.retiring && p.c.stage != closed {
		p.retiring = true
		p.needTending()
	}
}
