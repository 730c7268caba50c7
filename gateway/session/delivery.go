package session

import (
	"bytes"
	"cmp"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// Delivery is a message on its way to a client. It is valid during Deliver only, and nothing in it may be changed.
type Delivery struct {
	Message     *message.Message // its BodyLen is the whole length; take the bytes from Body below
	From        message.Address  // the destination to show; always set
	Number      uint64           // in the consumer's Ledger
	Count       uint64           // earlier deliveries that count
	Redelivered bool

	Body   []byte // the next piece of the stored body: all of it, or (the rest of) one chunk
	Offset int64  // where Body starts within the stored body
	First  bool   // this is the first call for the message
	Last   bool   // Body reaches the end

	topic *topicMessage
}

// Slot names one encoding of a message.
type Slot uint8

// The encodings that are cached.
const (
	STOMP10 Slot = iota
	STOMP11
	STOMP12
	AMQP
	slots
)

// AppendOnce returns encode(dst), but for a topic message with several subscribers it runs encode once per slot and
// copies the result thereafter. What encode appends must depend on Message and From alone, never on the connection.
func (d *Delivery) AppendOnce(dst []byte, slot Slot, encode func(dst []byte) []byte) []byte {
	if d.topic == nil || !d.topic.fansOut {
		return encode(dst)
	}
	cache := &d.topic.encodings[slot]
	if cached := cache.Load(); cached != nil {
		return append(dst, *cached...)
	}
	start := len(dst)
	dst = encode(dst)
	encoded := bytes.Clone(dst[start:])
	cache.Store(&encoded)
	return dst
}

// transfer is the message that a consumer is delivering.
type transfer struct {
	delivery  Delivery // has a Message while it is under way
	decoded   message.Message
	tag       link.Tag
	nextChunk int
	fetch     fetch
}

// fetch is the one chunk that a consumer has asked for ahead of writing it.
type fetch struct {
	shard         link.ShardID
	pos           uint64
	size          int
	data          []byte
	asked, failed bool
}

func (k *Consumer) setFetch(f fetch) {
	k.c.account.queued += f.size - k.fetch.size
	k.fetch = f
}

// serve delivers until the write is full or the consumer has to wait.
func (k *Consumer) serve() {
	c := k.c
	for !k.stopped {
		if len(c.Out) >= c.writeSize {
			k.Wake()
			return
		}
		if k.delivery.Message == nil && !k.begin() {
			k.rest()
			return
		}
		if !k.proceed() || c.underway != nil {
			return
		}
	}
}

// continueMessage goes on with the message under way on a Serial connection, and begins no other.
func (k *Consumer) continueMessage() { k.proceed() }

// rest tells the client what it is due to hear between messages.
func (k *Consumer) rest() {
	if k.browsing && k.subscribed && k.queued.len == 0 && k.everywhere(func(s *source) bool { return s.browsed }) {
		k.browsing = false
		k.Receiver.Browsed()
	}
	if k.drain != notDraining && !k.stopped {
		k.finishDrain()
	}
}

// begin makes the next message the one under way, if there is one and the client can take it.
func (k *Consumer) begin() bool {
	for k.subscribed && k.waiting() > 0 && k.allowance() > 0 && !k.holdsTooMuch() && k.Receiver.Ready() {
		var found, wait bool
		// A consumer with both kinds of source takes from them in turn.
		if s := k.subscriber; k.queued.len == 0 || k.waiting() > k.queued.len && s.hasTurn {
			found, wait = s.begin()
		} else {
			found, wait = k.nextQueued()
		}
		if found || wait {
			return found
		}
	}
	return false
}

// nextQueued begins the first delivery from the leader, or gives it back, or has to wait for its first chunk.
func (k *Consumer) nextQueued() (found, wait bool) {
	m := &k.decoded
	var unfit link.Outcome
	switch {
	case m.Decode(k.queued.at(0).data) != nil:
		unfit = link.Reject
	case k.c.outdated(m):
		unfit = link.Expire // a leader whose clock is behind would send an Unsent one straight back
	case k.hasVanished(m):
		unfit = link.Fail // so that one which stays unreadable does not come round for ever
	case !k.canStart(m, shardOf(k.queued.at(0).tag)):
		return false, true
	}
	d := k.queued.pop()
	k.countQueued(-1, -len(d.data))
	k.thirst()
	if unfit != 0 {
		if !k.browser {
			k.settle(d.tag, unfit, 0)
		}
		return false, false
	}
	if k.subscriber != nil {
		k.subscriber.hasTurn = true
	}
	k.tag = d.tag
	k.start(m, cmp.Or(d.from, m.To), link.Attempts{Deliveries: d.count}, d.redelivered, nil)
	return true, false
}

func (c *Conn) outdated(m *message.Message) bool { return m.Expires != 0 && m.Expires <= c.nowMilli }

// canStart reports whether the start of a body is here, and has it fetched if not.
func (k *Consumer) canStart(m *message.Message, shard link.ShardID) bool {
	return len(m.Chunks) == 0 || k.have(m.Chunks[0], shard)
}

// hasVanished reports, once, that the leader no longer has a long body, as when a browsed message is consumed.
func (k *Consumer) hasVanished(m *message.Message) bool {
	if !k.fetch.failed || len(m.Chunks) == 0 || m.Chunks[0].Pos != k.fetch.pos {
		return false
	}
	k.setFetch(fetch{})
	return true
}

func (k *Consumer) start(m *message.Message, from message.Address, attempts link.Attempts, redelivered bool, topic *topicMessage) {
	l := k.ledger
	k.delivery = Delivery{
		Message: m, From: from, Number: l.next, Count: uint64(attempts.Deliveries), Redelivered: redelivered,
		Body: m.Body, First: true, Last: len(m.Chunks) == 0, topic: topic,
	}
	k.nextChunk, k.moved = 0, true
	if k.explicit {
		k.credit--
	}
	if !k.autoAck {
		k.c.lastTurn++
		l.add(held{number: l.next, turn: k.c.lastTurn, consumer: k, id: m.ID, tag: k.tag, topic: topicDelivery{topic, attempts}})
	}
	l.next++
}

// proceed offers the protocol the next piece of the message, and reports whether it could take more.
func (k *Consumer) proceed() bool {
	c, d := k.c, &k.delivery
	if len(d.Body) == 0 && !d.Last && !k.loadChunk() {
		return false
	}
	taken, complete := k.Receiver.Deliver(d)
	if d.Message == nil {
		return false // the protocol closed the consumer
	}
	if complete {
		c.underway = nil
		if k.owesAck() {
			c.flying = append(c.flying, flight{k, k.tag})
			k.flying++
		}
		k.endTransfer()
		return true
	}
	if c.Serial {
		c.underway = k
	}
	d.Body, d.Offset, d.First = d.Body[taken:], d.Offset+int64(taken), false
	if len(d.Body) > 0 || d.Last {
		return false
	}
	c.stirred = true
	return true
}

// owesAck reports whether the message under way is one that the session itself must settle with the leader.
func (k *Consumer) owesAck() bool {
	return k.delivery.Message != nil && k.autoAck && !k.browser && k.delivery.topic == nil
}

func (k *Consumer) endTransfer() {
	if topic := k.delivery.topic; topic != nil {
		topic.release(k.c)
	} else {
		k.decoded = message.Message{}
	}
	k.delivery = Delivery{}
}

// dropTransfer gives up on a message that is partly delivered.
func (k *Consumer) dropTransfer(outcome link.Outcome) {
	if k.owesAck() {
		if outcome == link.Ack {
			outcome = link.Release
		}
		k.settle(k.tag, outcome, 0)
	}
	k.endTransfer()
	k.setFetch(fetch{})
}

func (k *Consumer) loadChunk() bool {
	d := &k.delivery
	chunks, shard := d.Message.Chunks, link.Home
	if d.topic == nil {
		shard = shardOf(k.tag)
	}
	if !k.have(chunks[k.nextChunk], shard) {
		if k.fetch.failed {
			k.c.dismiss(link.Errorf(link.Unavailable, "message %v was removed from %s while it was being delivered: connect again",
				d.Message.ID, d.From), link.Release)
		}
		return false
	}
	d.Body = k.fetch.data
	k.setFetch(fetch{})
	k.nextChunk++
	d.Last = k.nextChunk == len(chunks)
	if !d.Last && k.c.edge.budget.allowance(forOutput) > k.c.account.posted[forOutput]+message.ChunkSize {
		k.have(chunks[k.nextChunk], shard)
	}
	return true
}

// have reports whether a chunk is here, and asks for it if need be.
func (k *Consumer) have(chunk message.Chunk, shard link.ShardID) bool {
	if k.fetch.asked && k.fetch.pos == chunk.Pos && k.fetch.shard == shard {
		return k.fetch.data != nil
	}
	k.setFetch(fetch{shard: shard, pos: chunk.Pos, size: int(chunk.Len), asked: !k.source(shard).suspended})
	if k.fetch.asked {
		k.c.issue(link.Command{Op: link.Fetch, ID: k.id, Tag: onShard(shard), Count: chunk.Pos, Bytes: uint64(chunk.Len)})
	}
	return false
}

func (k *Consumer) fetched(event *link.Event) {
	if !k.fetch.asked || k.fetch.pos != event.Count || k.fetch.shard != shardOf(event.Tag) {
		return
	}
	k.fetch.failed = event.Code != 0
	if !k.fetch.failed {
		k.fetch.data = event.Data
	}
}
