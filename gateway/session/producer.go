package session

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/internal/fifo"
	"github.com/sluicemq/sluice/gateway/route"
	"github.com/sluicemq/sluice/internal/audit"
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
	load      load            // what its messages are to the reader
	outlet    *outlet
	refusal   *link.Error // of the producer itself
	lastSend  uint64      // as a command of the connection
	uploads   int         // that are open
	closing   bool        // It is to be closed at the leader once none of its sends can come back.
	listed    bool        // It is among its connection's tasks.
	spare     bool        // Its relay keeps it on the budget, and max-links does not count it.
	used      bool        // It has been asked for since its relay last looked.

	flow     flow
	parked   fifo.Queue[parkedSend]
	returned []parkedSend // from the present round
	round    int          // the number of sends in the present round
	room     int          // the number that the next may have
}

// flow is how a producer's sends go.
type flow uint8

const (
	flowing flow = iota
	blocked      // They are parked, and go in rounds.
	forcing      // The present round goes past the queue's limit, so only a full disk can send it back.
)

// producers is a connection's producers, and what they have in common.
type producers struct {
	byID        map[uint64]*Producer
	spare       int                 // how many of those are spare
	relays      map[*Relay]struct{} // that have spare ones
	lastMessage uint64
	records     map[message.Address]*audit.Record // how the audit record of the sends to each destination will end
	parkedBytes int
	uploads     map[*Upload]struct{} // of which a chunk has gone to the leader
	uploadBytes int                  // what all uploads keep in memory
}

// atRest reports whether all sends are done.
func (all *producers) atRest() bool {
	for _, p := range all.byID {
		if !p.atRest() {
			return false
		}
	}
	return true
}

func (all *producers) parkTooMuch(b *budget) bool {
	return all.parkedBytes > 0 && (all.parkedBytes > maxParked || b.free(forParked) < 0)
}

type parkedSend struct {
	command link.Command
	reply   Reply
}

func (s *parkedSend) cost() int { return route.CommandCost + len(s.command.Data) }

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
	return c.OpenNamedProducer(link.OwnID{}, targets, sender, reply)
}

// OpenNamedProducer is OpenProducer for a client that gives its producers ids of its own.
func (c *Conn) OpenNamedProducer(own link.OwnID, targets []message.Address, sender Sender, reply Reply) *Producer {
	return newProducer(c, own, targets, &outlet{sender: sender}, reply)
}

func newProducer(c *Conn, own link.OwnID, targets []message.Address, o *outlet, reply Reply) *Producer {
	p := &Producer{c: c, id: c.edge.newID(), outlet: o, load: queueMessages, refusal: c.checkRoom(targets)}
	if p.refusal != nil {
		p.closing = true
		c.replies.refuse(reply, p.refusal)
		return p
	}
	if c.edge.config.Gate.Tokens != nil && slices.Contains(targets, tokenQueue) {
		p.refusal = errNoToken // The leader hears nothing of this producer.
		p.closing = true
		c.Barrier(reply)
		return p
	}
	for _, target := range targets {
		p.targets = append(p.targets, target.Clone())
		if target.IsTopic() {
			p.load = topicMessages
		}
	}
	p.composite = message.Composite(targets)
	put(&c.producers.byID, p.id, p)
	c.edge.listen(p.id, p)
	reply = c.replies.expect(reply)
	c.router.OpenProducer(p.id, own, p.targets)
	c.replies.bind(c.replies.newQuestion(func(_ []byte, err *link.Error) {
		if err != nil {
			p.retire()
		}
		c.replies.tell(reply, err)
	}))
	return p
}

// atRest reports whether all that the producer has issued is done.
func (p *Producer) atRest() bool { return p.lastSend <= p.c.router.Done() }

// Send sends m, at once or in tx. It sets m.ID, m.To, m.SentTo and, if that is zero, m.Timestamp, and keeps nothing of m. The
// body is m.Body, of any length, or else all that was written to body, which Send uses up. A reply outside a
// transaction is a confirm. Without a reply, a refusal goes to the Sender. body and tx may be nil.
func (p *Producer) Send(m *message.Message, body *Upload, tx *Tx, reply Reply) {
	p.SendOnce(0, 0, m, body, tx, reply)
}

// Restore is SendOnce for a message that has been stored before. A queue keeps its ID and SentTo, and a repeat is refused.
func (p *Producer) Restore(sender, sequence uint64, m *message.Message, body *Upload, tx *Tx, reply Reply) {
	p.countOnRecord(audit.Import)
	id, sentTo := m.ID, m.SentTo
	p.stamp(m)
	if id != (message.ID{}) && p.load == queueMessages { // A topic needs to know the true publisher, to hold it back.
		m.ID = id
	}
	m.SentTo = cmp.Or(m.SentTo, sentTo)
	p.send(sequenced{sender, sequence, link.RefuseRepeat}, m, body, tx, reply)
}

// SendOnce is Send for a client that may send the message again on another connection. A destination that has taken
// this sequence number, or a higher one, from the same link.SenderKey confirms the message and drops it. Zero is no number.
func (p *Producer) SendOnce(sender, sequence uint64, m *message.Message, body *Upload, tx *Tx, reply Reply) {
	if p.c.login.byCommand {
		p.countOnRecord(audit.Send)
	}
	p.stamp(m)
	p.send(sequenced{sender: sender, sequence: sequence}, m, body, tx, reply)
}

func (p *Producer) stamp(m *message.Message) {
	c := p.c
	c.producers.lastMessage++
	m.ID = message.ID{Origin: c.id, Number: c.producers.lastMessage}
	m.SentTo = p.composite
	if m.Timestamp == 0 {
		m.Timestamp = c.nowMilli
	}
}

// sequenced is a message's place among those of its sender.
type sequenced struct {
	sender, sequence uint64
	flags            link.Flags
}

func (p *Producer) send(order sequenced, m *message.Message, body *Upload, tx *Tx, reply Reply) {
	c := p.c
	if body == nil && int64(len(m.Body)) > min(message.ChunkSize, c.edge.config.Limits.MaxMessageSize) {
		body = p.NewUpload()
		_ = body.Append(m.Body) // The upload remembers its refusal.
	}
	if p.refusal == errNoToken && body == nil {
		p.takeToken(m, reply)
		return
	}
	if p.refusal != nil || body != nil && body.refusal != nil {
		p.refuseHere(body, tx, reply)
		return
	}
	m.To = p.targets[0]
	var send parkedSend // It is filled in place, for copying it is a measurable part of a small message's cost.
	send.command.Op, send.command.ID = link.Send, p.id
	send.command.Bytes, send.command.Count, send.command.Flags = order.sender, order.sequence, order.flags
	if reply.To != nil {
		send.reply = c.replies.keep(reply)
	}
	if body == nil {
		send.command.Data = c.router.Encode(m)
	} else {
		whole := *m
		whole.Body, send.command.Upload = body.finish()
		send.command.Data = c.router.Encode(&whole)
		recycleChunk(whole.Body)
	}
	switch {
	case tx != nil:
		send.command.Tx = tx.id
		tx.worked = true
	case reply.To != nil:
		send.command.Flags |= link.Confirm
	case !m.Persistent && send.command.Upload == 0:
		send.command.Flags |= route.Volatile
	}
	c.reader.note(p.load)
	if p.Blocked() && tx == nil {
		p.parked.Push(p.park(send))
	} else {
		p.issue(&send)
	}
}

func (p *Producer) issue(send *parkedSend) {
	c := p.c
	c.router.Send(&send.command)
	p.lastSend = c.router.Issued()
	if send.reply.To != nil {
		c.replies.await(awaited{Reply: send.reply, own: true})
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
	p.c.replies.refuse(reply, err)
}

// bounce takes the leader's refusal of a Send.
func (p *Producer) bounce(send *link.Command, err *link.Error) {
	c := p.c
	if err.Code == link.Blocked && send.Tx == 0 {
		command := *send
		command.Flags &= link.Confirm | link.RefuseRepeat | route.Volatile
		p.returned = append(p.returned, p.park(parkedSend{command, c.replies.lift(send.Seq)}))
		if p.flow == flowing {
			p.flow = blocked
			p.outlet.blocked++
			p.enlist()
		}
		return
	}
	if p.refusal != nil {
		err = p.refusal // It names the cause, where the Send's own names the consequence.
	}
	if tx := c.txs.byID[send.Tx]; tx != nil {
		tx.spoilt = err
	}
	c.replies.noteRefusal(send.Seq, err, p.outlet)
}

// park counts a send that has to wait, and takes it out of the arena that it would pin.
func (p *Producer) park(send parkedSend) parkedSend {
	send.command.Data, send.reply.Text = bytes.Clone(send.command.Data), strings.Clone(send.reply.Text)
	p.c.producers.parkedBytes += send.cost()
	return send
}

func (p *Producer) conn() *Conn { return p.c }

func (p *Producer) hear(event *link.Event) {
	switch {
	case event.Kind == link.Unblocked:
		p.room = int(min(max(event.Count, 1), math.MaxInt32))
	case event.Kind == link.Elsewhere && p.c.registration != deregistered:
		p.c.router.Relocate(p.id, p.targets, p.Blocked())
	}
}

// tryAgain lets a parked send go, where no leader will say that there is room.
func (p *Producer) tryAgain() { p.room = max(p.room, 1) }

func (p *Producer) enlist() {
	if !p.listed {
		p.listed = true
		p.c.tasks = append(p.c.tasks, p)
	}
}

func (p *Producer) advance() (finished bool) {
	c := p.c
	if !p.atRest() {
		return false
	}
	if p.round > 0 && len(p.returned) == 0 {
		p.room = max(p.room, 2*p.round)
		p.flow = blocked
	}
	for _, send := range slices.Backward(p.returned) {
		p.parked.PushFront(send)
	}
	p.returned, p.round = nil, 0
	if p.flow == forcing && c.ending.forced {
		p.refuseParked(errStopping)
	}
	if p.parked.Len() > 0 {
		p.retry()
		return false
	}
	if p.Blocked() {
		p.unblock()
	}
	if p.closing {
		c.router.Issue(link.Command{Op: link.CloseProducer, ID: p.id})
		delete(c.producers.byID, p.id)
		c.edge.ignore(p.id)
		if p.spare {
			p.spare = false
			c.producers.spare--
		}
	}
	p.listed = false
	return true
}

func (p *Producer) retry() {
	var flags link.Flags
	if p.mustPass() && (p.flow != forcing || p.room > 0) {
		p.flow = forcing
		p.room = p.parked.Len()
		flags = link.Force
	}
	p.round = min(p.room, p.parked.Len())
	p.room = 0
	for i := range p.round {
		send := p.parked.Pop()
		p.c.producers.parkedBytes -= send.cost()
		send.command.Flags |= flags
		if i == 0 {
			send.command.Flags |= link.Retry
		}
		p.issue(&send)
	}
}

func (p *Producer) refuseParked(err *link.Error) {
	for p.parked.Len() > 0 {
		send := p.parked.Pop()
		p.c.producers.parkedBytes -= send.cost()
		p.c.replies.refuse(send.reply, err)
	}
}

// mustPass reports whether parked sends go into their queue past its limit, for lack of a better place.
func (p *Producer) mustPass() bool {
	c, b := p.c, p.c.edge.budget
	// The sends of clients that have gone must not take the memory from those that are still here.
	if c.ending.forced || c.reader.state == hungUp && b.used[forParked].Load() > b.share(forParked)/2 {
		return true
	}
	if !c.producers.parkTooMuch(b) {
		return false
	}
	// The connection is not being read, so it cannot acknowledge the very messages that fill the queue.
	for _, k := range c.consumers.byID {
		if k.held > 0 && slices.ContainsFunc(k.names, func(name message.Address) bool { return name.Matches(p.targets[0]) }) {
			return true
		}
	}
	return false
}

func (p *Producer) unblock() {
	o := p.outlet
	p.flow = flowing
	p.room = 0
	p.parked.Trim()
	o.blocked--
	p.c.Barrier(Then(func(*link.Error) {
		if o.blocked == 0 && !o.closed && p.c.phase == serving {
			o.sender.Unblocked()
		}
	}))
}

// Blocked reports whether sends are waiting for a full queue. Sends are still taken, and wait in order, but past
// a bound the session stops reading, so a protocol that can should withhold credit.
func (p *Producer) Blocked() bool { return p.flow != flowing }

// Close ends the producer. Blocked sends are still admitted, and get their replies, later.
func (p *Producer) Close(reply Reply) {
	p.outlet.closed = true
	p.retire()
	p.c.advanceTasks()
	p.c.Barrier(reply)
}

// retire has the producer closed at the leader once none of its sends can come back.
func (p *Producer) retire() {
	if !p.closing && p.c.registration != deregistered {
		p.closing = true
		p.enlist()
	}
}
