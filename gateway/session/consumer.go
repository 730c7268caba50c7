package session

import (
	"bytes"
	"math"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/selector"
)

// Consuming says how a consumer takes its messages.
type Consuming struct {
	// Subscription is passed to the leader, with Connection filled in. Unless Explicit is set, its Prefetch is the
	// most unacknowledged deliveries, and zero delivers nothing.
	link.Subscription
	Explicit bool // credit comes from SetCredit, and starts at zero
	AutoAck  bool // a message is acknowledged when it has been written to the socket, and is never held
	Ledger   *Ledger
	Receiver Receiver
}

// Consumer is one subscription or receiving link.
type Consumer struct {
	Receiver Receiver // as given to Subscribe

	c        *Conn
	id       uint64
	ledger   *Ledger
	selector *selector.Selector
	names    []message.Address

	autoAck, browser, noLocal bool

	terms   []byte // the encoded subscription
	narrow  bool   // it names one queue and nothing else
	onTopic bool
	sources []source

	subscribed bool // the client knows, so deliveries may begin
	stopped    bool // it takes no more
	closed     bool
	dismissed  bool // by the protocol, which wants to hear no more of it
	farewell   *unsubscription

	crediting
	transfer
	queued      fifo[queuedDelivery] // from the leader, and not yet begun
	queuedBytes int
	subscriber  *subscriber // its part in the feed, if it has one
	browsing    bool        // the client is yet to hear that there is no more
	awake       bool
	moved       bool // a delivery began since the last upkeep
	reported    link.Progress

	held    int
	numbers fifo[uint64] // of what it holds, and of some that it no longer does
	flying  int
	run     int // its last Settle in the batch, while runEra lasts
	runEra  uint64
}

type queuedDelivery struct {
	data        []byte
	from        message.Address
	tag         link.Tag
	count       uint32
	redelivered bool
	copied      bool
}

// unsubscription is the end of a consumer, which may have to wait for the writer.
type unsubscription struct {
	outcome  link.Outcome
	flags    link.Flags
	question question
}

// Subscribe opens a consumer, which can be used at once. The reply comes before any delivery. A refusal closes the
// consumer and goes to the reply or, if that is zero, to Receiver.Cancelled.
func (c *Conn) Subscribe(how Consuming, reply Reply) *Consumer {
	k := &Consumer{
		Receiver: how.Receiver, c: c, id: c.edge.lastID.Add(1), ledger: how.Ledger, names: how.Sources,
		autoAck: how.AutoAck, browser: how.Browser, noLocal: how.NoLocal,
		browsing: how.Browser, sources: []source{{leg: c.home()}},
		crediting: crediting{explicit: how.Explicit, prefetch: how.Prefetch},
	}
	if reply.To == nil {
		reply = Then(func(err *link.Error) {
			if err != nil {
				k.tellCancelled(err)
			}
		})
	} else {
		c.secure(reply)
	}
	if err := k.prepare(&how.Subscription); err != nil {
		k.stopped, k.closed = true, true
		c.refuse(reply, err)
		return k
	}
	put(&c.consumers, k.id, k)
	c.edge.listen(k.id, k)
	c.edge.budget.consumers.Add(1)
	how.Connection, reply = c.id, c.keep(reply)
	k.terms, k.onTopic = link.Encode(how.Subscription), slices.ContainsFunc(how.Sources, message.Address.IsTopic)
	k.narrow = len(how.Sources) == 1 && !k.onTopic && !how.Sources[0].IsPattern()
	c.ask(link.Command{Op: link.Subscribe, ID: k.id, Data: k.terms}, func(_ []byte, err *link.Error) {
		k.subscribed = err == nil
		if k.subscribed {
			k.Wake()
		} else if !k.closed {
			k.stopped, k.closed = true, true
			k.forget()
		}
		c.tell(reply, err)
	})
	k.grant()
	k.thirst() // the consumers that come with it may leave it less
	return k
}

func (k *Consumer) prepare(s *link.Subscription) *link.Error {
	if refusal := k.c.checkRoom(s.Sources); refusal != nil {
		return refusal
	}
	var err error
	k.selector, err = selector.CompileWithin(strings.Clone(s.Selector), k.c.Limits().MaxSelectorDepth)
	if err != nil {
		return link.Errorf(link.Invalid, "%v", err)
	}
	k.selector = k.selector.Converting(s.Converts)
	return nil
}

func (k *Consumer) conn() *Conn { return k.c }

func (k *Consumer) hear(event *link.Event) {
	s := k.source(shardOf(event.Tag))
	switch event.Kind {
	case link.Elsewhere:
		k.follow(link.ShardID(event.Count))
	case link.Deliver:
		s.received++
		s.receivedBytes += uint64(len(event.Data))
		if k.stopped {
			return // it goes back with the Unsubscribe
		}
		k.countQueued(1, len(event.Data))
		k.queued.push(queuedDelivery{
			data: event.Data, from: event.From, tag: event.Tag,
			count: uint32(min(event.Count, math.MaxUint32)), redelivered: event.Redelivered,
		})
		if k.explicit {
			k.thirst() // it may be one too many
		}
	case link.Drained:
		k.leaderDrained(s)
	case link.Browsed:
		s.browsed = true
	case link.Fetched:
		k.fetched(event)
	case link.Cancelled:
		k.cancel(&link.Error{Code: event.Code, Text: string(event.Data)})
	default:
	}
	k.Wake()
}

func (k *Consumer) countQueued(deliveries, bytes int) {
	k.queuedBytes += bytes
	k.c.account.queued += deliveries*heldCost + bytes
}

// Wake says that a Receiver that was not Ready, or had stalled, can go on. It is cheap and always harmless.
func (k *Consumer) Wake() {
	k.c.stirred = true
	if !k.awake {
		k.awake = true
		k.c.awake.push(k)
	}
}

// waiting is how many messages are here and have not begun.
func (k *Consumer) waiting() int {
	if s := k.subscriber; s != nil {
		return k.queued.len + s.backlog.len + s.again.len
	}
	return k.queued.len
}

// Close ends the consumer, giving outcome (usually Release) to what the client holds. With forget, its durable
// subscription is deleted too. On a consumer that is closed already it is just a Barrier.
func (k *Consumer) Close(outcome link.Outcome, forget bool, reply Reply) {
	k.c.secure(reply)
	k.dismissed = true
	k.close(outcome, forget, reply)
}

func (k *Consumer) close(outcome link.Outcome, forget bool, reply Reply) {
	c := k.c
	if k.closed {
		c.Barrier(reply)
		return
	}
	k.stop()
	k.closed, reply = true, c.keep(reply)
	k.farewell = &unsubscription{outcome: outcome, question: question{then: func(_ []byte, err *link.Error) { c.tell(reply, err) }}}
	if forget {
		k.farewell.flags = link.Delete
	}
	if !k.finishClosing() {
		c.closing = append(c.closing, k)
	}
	c.await(awaited{Reply: Reply{To: &k.farewell.question}})
}

// stop takes the credit back, so that what the consumer returns does not come to it again, and drops what waits.
func (k *Consumer) stop() {
	if k.stopped {
		return
	}
	k.stopped = true
	for i := range k.sources {
		k.allow(&k.sources[i], 0, 0)
	}
	k.countQueued(-k.queued.len, -k.queuedBytes)
	k.queued = fifo[queuedDelivery]{}
	if k.subscriber != nil {
		k.subscriber.leave()
	}
}

// finishClosing unsubscribes, unless the writer is still busy with the consumer's messages.
func (k *Consumer) finishClosing() (finished bool) {
	if k.flying > 0 || k.c.underway == k {
		return false
	}
	k.dropTransfer(k.farewell.outcome)
	k.ledger.settleOldest(k, math.MaxUint64, k.farewell.outcome, nil)
	k.c.pose(link.Command{Op: link.Unsubscribe, ID: k.id, Flags: k.farewell.flags}, &k.farewell.question)
	k.forget()
	return true
}

func (k *Consumer) forget() {
	delete(k.c.consumers, k.id)
	k.c.edge.ignore(k.id)
	k.c.edge.budget.consumers.Add(-1)
	k.setBusy(false)
}

// cancel closes the consumer against the client's wish.
func (k *Consumer) cancel(reason *link.Error) {
	if !k.closed {
		k.close(link.Release, false, Then(func(*link.Error) { k.tellCancelled(reason) }))
	}
}

func (k *Consumer) tellCancelled(reason *link.Error) {
	if !k.dismissed {
		k.Receiver.Cancelled(reason)
	}
}

func (k *Consumer) oldest(atLeader bool) *held {
	for number := range k.numbers.all {
		if h := k.ledger.get(*number); h != nil && h.atLeader() == atLeader {
			return h
		}
	}
	return nil
}

// suspend claims what the consumer holds, and forgets what a new attachment has forgotten.
func (k *Consumer) suspend(claims *claims) {
	if s := k.source(claims.shard); s != nil {
		s.ration = ration{}
	}
	if k.fetch.shard == claims.shard {
		k.setFetch(fetch{})
	}
	if k.browser {
		return
	}
	for number := range k.numbers.all {
		if h := k.ledger.get(*number); h != nil && h.atLeader() {
			claims.add(k.id, h.tag)
		}
	}
	if k.owesAck() {
		claims.add(k.id, k.tag)
	}
	for d := range k.queued.all {
		claims.add(k.id, d.tag)
	}
}

// keepUp gives back memory, above all the link's buffers that a few stuck messages would pin.
func (k *Consumer) keepUp() {
	if k.subscriber != nil {
		k.subscriber.keepUp()
	}
	if k.subscribed && !k.stopped {
		k.report()
	}
	k.thirst() // the budget may allow it more or less by now
	if k.waiting() > 0 && k.c.account.held >= k.c.mayHold {
		k.Wake()
	}
	if !k.moved {
		k.setBusy(false)
		k.queued.trim()
		k.ledger.entries.trim()
		k.ledger.oldest(k)
		k.numbers.trim()
	}
	if len(k.sources) > 1 && (k.browsing || k.drain == drainDue) { // a shard that it waits for may be down by now
		k.Wake()
	}
	k.moved = false
	for d := range k.queued.all {
		if !d.copied {
			d.data, d.from, d.copied = bytes.Clone(d.data), d.from.Clone(), true
		}
	}
}

// Describe looks up a durable subscription by name, with the client id unless global. then counts as a Reply.
func (c *Conn) Describe(name string, global bool, then func(link.Subscription, *link.Error)) {
	c.ask(c.aboutDurable(link.Describe, name, global), func(result []byte, refusal *link.Error) {
		subscription, err := link.Decode[link.Subscription](result)
		if refusal == nil && err != nil {
			refusal = link.Errorf(link.Unavailable, "the leader's description of the subscription is unreadable: %v", err)
		}
		if !c.mute {
			then(subscription, refusal)
		}
	})
}

// Forget deletes a durable subscription that has no consumer.
func (c *Conn) Forget(name string, global bool, reply Reply) {
	command := c.aboutDurable(link.Forget, name, global)
	if len(c.closing) == 0 {
		c.request(command, reply)
		return
	}
	// Its consumer may be one whose Unsubscribe still waits for the writer.
	reply = c.keep(reply)
	q := &question{then: func(_ []byte, err *link.Error) { c.tell(reply, err) }}
	c.postponed = append(c.postponed, func() { c.pose(command, q) })
	c.await(awaited{Reply: Reply{To: q}})
}

func (c *Conn) aboutDurable(op link.Op, name string, global bool) link.Command {
	return link.Command{Op: op, Data: link.Encode(link.Subscription{Connection: c.id, Name: name, Global: global, Durable: true})}
}
