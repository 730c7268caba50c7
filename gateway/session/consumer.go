package session

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/selector"
	"github.com/sluicemq/sluice/gateway/fanout"
	"github.com/sluicemq/sluice/gateway/internal/fifo"
	"github.com/sluicemq/sluice/gateway/route"
)

// Consuming says how a consumer takes its messages.
type Consuming struct {
	// Subscription is passed to the leader, with Connection filled in. Unless Explicit is set, its Prefetch is the
	// most unacknowledged deliveries, and zero delivers nothing.
	link.Subscription
	Explicit bool // Credit comes from SetCredit and AddCredit, and starts at zero.
	AutoAck  bool // A message is acknowledged when it has been written to the socket, and is never held.
	// Prefetches says that the client keeps deliveries that its application has not seen. When the connection is
	// lost, the delivery count rises only for the oldest, and for those that Consumer.Saw has covered.
	Prefetches bool
	// Whole, if it is set, picks the long messages that are to be delivered in one piece, with a Body and no Chunks.
	Whole    func(*message.Message) bool
	Ledger   *Ledger
	Receiver Receiver
}

// Consumer is one subscription or receiving link.
type Consumer struct {
	Receiver Receiver // as given to Subscribe

	c        *Conn
	id       uint64
	ledger   *Ledger
	names    []message.Address
	selector *selector.Selector
	terms    []byte // the encoded subscription

	autoAck, browser, noLocal, places bool

	state     consumerState
	farewell  *farewellTerms // set when it is closed
	dismissed bool           // The protocol has closed it, and wants to hear no more of it.
	browsing  bool           // The client is yet to hear that there is no more.
	awake     bool           // It is in line for the writer.
	reported  link.Progress
	begun     int64 // how many deliveries have begun

	credit      credit
	transfer    transfer
	queued      fifo.Queue[queuedDelivery] // from the leader, and not yet begun
	queuedBytes int
	subscriber  *fanout.Subscriber // its part in the feed, if it has one

	held      int                // deliveries in the ledger
	numbers   fifo.Queue[uint64] // of what it holds, and of some that it no longer does
	unseen    uint64             // the number from which the application has not seen what is held
	unwritten int                // auto-acknowledged deliveries in the present write
	run       route.Run
}

type consumerState uint8

const (
	subscribing consumerState = iota
	active                    // The client has had the reply, so deliveries may begin.
	stopped                   // It takes no more messages.
	closed                    // It is unsubscribed, or will be when the writer is done with it.
)

type queuedDelivery struct {
	data        []byte
	from        message.Address
	tag         link.Tag
	count       uint32
	redelivered bool
	copied      bool // It no longer points into the link's buffer.
}

// farewellTerms is how a consumer is to be unsubscribed.
type farewellTerms struct {
	outcome link.Outcome
	flags   link.Flags
	reply   *question
}

// Subscribe opens a consumer, which can be used at once. The reply comes before any delivery. A refusal closes the
// consumer and goes to the reply or, if that is zero, to Receiver.Cancelled.
func (c *Conn) Subscribe(how Consuming, reply Reply) *Consumer {
	k := &Consumer{
		Receiver: how.Receiver, c: c, id: c.edge.newID(), ledger: how.Ledger, names: how.Sources,
		autoAck: how.AutoAck, browser: how.Browser, noLocal: how.NoLocal, places: how.Places, browsing: how.Browser,
	}
	k.credit = credit{k: k, explicit: how.Explicit, prefetch: how.Prefetch, sources: []source{{Leg: c.router.Home()}}}
	k.transfer = transfer{k: k, wantsWhole: how.Whole}
	if !how.Prefetches {
		k.unseen = math.MaxUint64
	}
	reply = c.replies.expect(reply)
	if reply.To == nil {
		reply = Then(k.tellCancelled)
	}
	if err := k.compile(&how.Subscription); err != nil {
		k.state = closed
		c.replies.refuse(reply, err)
		return k
	}
	put(&c.consumers.byID, k.id, k)
	c.edge.listen(k.id, k)
	c.edge.budget.consumers.Add(1)
	how.Connection = c.id
	k.terms = link.Encode(how.Subscription)
	c.replies.ask(link.Command{Op: link.Subscribe, ID: k.id, Data: k.terms}, func(_ []byte, err *link.Error) {
		switch {
		case err == nil && k.state == subscribing:
			k.state = active
			k.Wake()
		case err != nil && len(k.credit.sources) > 1: // An earlier leader has sent it to other shards.
			k.close(link.Release, false, Reply{})
		case err != nil && k.state != closed:
			k.state = closed
			k.forget()
		}
		c.replies.tell(reply, err)
	})
	k.credit.grant()
	k.credit.grantLater() // The consumers that come with it may leave it less.
	return k
}

func (k *Consumer) compile(s *link.Subscription) *link.Error {
	if refusal := k.c.checkRoom(s.Sources); refusal != nil {
		return refusal
	}
	compiled, err := selector.CompileWithin(strings.Clone(s.Selector), k.c.Limits().MaxSelectorDepth)
	if err != nil {
		return link.Errorf(link.Invalid, "%v", err)
	}
	k.selector = compiled.Converting(s.Converts)
	return nil
}

func (k *Consumer) hasTopic() bool { return slices.ContainsFunc(k.names, message.Address.IsTopic) }

func (k *Consumer) hasOneSource() bool { return len(k.names) == 1 && !k.names[0].IsPattern() }

func (k *Consumer) hasOneQueue() bool { return k.hasOneSource() && !k.hasTopic() }

// joinFeed gives the consumer the part in the feed that a leader's answer describes.
func (k *Consumer) joinFeed(shard link.ShardID, answer []byte) {
	if k.state >= stopped {
		return
	}
	subscribed, err := link.Decode[link.Subscribed](answer)
	if err != nil {
		k.cancel(link.Errorf(link.Unavailable, "the leader's answer to the subscription is unreadable: %v", err))
		return
	}
	terms := fanout.Terms{Subscribed: subscribed, ID: k.id, Selector: k.selector, NoLocal: k.noLocal, AutoAck: k.autoAck, Prefetch: k.credit.prefetch}
	if k.credit.explicit {
		terms.Prefetch = math.MaxInt
	}
	if k.subscriber == nil {
		k.subscriber = k.c.topics.Subscribe(feedConsumer{k}, terms)
	}
	k.subscriber.Join(shard, subscribed.From)
}

func (k *Consumer) conn() *Conn { return k.c }

func (k *Consumer) hear(event *link.Event) {
	s := k.credit.source(route.ShardOf(event.Tag))
	switch event.Kind {
	case link.Elsewhere:
		k.credit.follow(event)
	case link.Deliver:
		s.received++
		s.receivedBytes += uint64(len(event.Data))
		if k.state >= stopped {
			return // It goes back with the Unsubscribe.
		}
		k.countQueued(1, len(event.Data))
		k.queued.Push(queuedDelivery{
			data: event.Data, from: event.From, tag: event.Tag,
			count: uint32(min(event.Count, math.MaxUint32)), redelivered: event.Redelivered,
		})
		if k.credit.explicit {
			k.credit.grantLater() // It may be one too many.
		}
	case link.Drained:
		k.credit.drained(s)
	case link.Browsed:
		s.browsed = true
	case link.Fetched:
		k.transfer.fetched(event)
	case link.Cancelled:
		k.cancel(&link.Error{Code: event.Code, Text: string(event.Data)})
	default:
	}
	k.Wake()
}

func (k *Consumer) countQueued(deliveries, bytes int) {
	k.queuedBytes += bytes
	k.c.consumers.queued += deliveries*heldCost + bytes
}

// Wake says that a Receiver that was not Ready, or had stalled, can go on. It is cheap and always harmless.
func (k *Consumer) Wake() { k.c.writer.wake(k) }

// waiting is how many messages are here and have not begun.
func (k *Consumer) waiting() int {
	if s := k.subscriber; s != nil {
		return k.queued.Len() + s.Waiting()
	}
	return k.queued.Len()
}

// serve delivers until the write is full or the consumer has to wait.
func (k *Consumer) serve() {
	w, t := &k.c.writer, &k.transfer
	t.beginTurn()
	defer t.endTurn()
	for k.state < stopped {
		if w.full() {
			k.Wake()
			return
		}
		if !t.underWay() {
			t.begin()
		}
		if !t.underWay() {
			k.tellEnd()
			return
		}
		if more := t.proceed(); !more || w.underway != nil {
			return
		}
	}
}

// tellEnd tells the client that its browse or its drain is over, if it is.
func (k *Consumer) tellEnd() {
	if k.browsing && k.state == active && k.queued.Len() == 0 && k.credit.everywhere(func(s *source) bool { return s.browsed }) {
		k.endBrowse()
	}
	if k.state < stopped {
		k.credit.finishDrain()
	}
}

// endBrowse does not let a part of a queue pass for the whole, if the queue's shard has gone down meanwhile.
func (k *Consumer) endBrowse() {
	k.browsing = false
	k.endRecord()
	if k.hasOneQueue() && slices.ContainsFunc(k.credit.sources, func(s source) bool { return !s.retired && !s.browsed }) {
		k.cancel(link.Errorf(link.Unavailable, "the shard of %s has no leader, so the rest of it cannot be browsed: try again later", k.names[0]))
		return
	}
	k.Receiver.Browsed()
}

// settle tells the leader the outcome of a delivery, at once or in transaction tx.
func (k *Consumer) settle(tag link.Tag, outcome ruling, tx uint64) {
	if outcome.reason == "" {
		k.c.router.Settle(&k.run, k.id, tag, outcome.Outcome, tx)
		return
	}
	k.c.router.Issue(link.Command{Op: link.Settle, ID: k.id, Tag: tag, Count: 1, Outcome: outcome.Outcome, Tx: tx, Data: []byte(outcome.reason)})
}

// holdings yields the deliveries that the consumer holds, from the oldest.
func (k *Consumer) holdings(yield func(*held) bool) {
	for number := range k.numbers.All {
		if h := k.ledger.get(*number); h != nil && !yield(h) {
			return
		}
	}
}

// AppendHeld appends, in order, the numbers from first to last inclusive of the deliveries that the consumer holds.
func (k *Consumer) AppendHeld(dst []uint64, first, last uint64) []uint64 {
	for i := k.numbers.Search(func(number *uint64) bool { return *number >= first }); i < k.numbers.Len() && *k.numbers.At(i) <= last; i++ {
		if number := *k.numbers.At(i); k.ledger.get(number) != nil {
			dst = append(dst, number)
		}
	}
	return dst
}

// Saw says that the application has seen the deliveries up to a number. See Consuming.Prefetches.
func (k *Consumer) Saw(number uint64) { k.unseen = max(k.unseen, number+1) }

// Close ends the consumer, giving outcome (usually Release) to what the client holds. With forget, its durable
// subscription is deleted too. On a consumer that is closed already it is just a Barrier.
func (k *Consumer) Close(outcome link.Outcome, forget bool, reply Reply) {
	k.c.replies.secure(reply)
	k.dismissed = true
	k.close(outcome, forget, reply)
}

func (k *Consumer) close(outcome link.Outcome, forget bool, reply Reply) {
	c := k.c
	if k.state == closed {
		c.Barrier(reply)
		return
	}
	k.stop()
	k.state = closed
	reply = c.replies.keep(reply)
	k.farewell = &farewellTerms{outcome: outcome, reply: &question{then: func(_ []byte, err *link.Error) { c.replies.tell(reply, err) }}}
	if forget {
		k.farewell.flags = link.Delete
	}
	if done := k.unsubscribe(); !done {
		c.consumers.closing = append(c.consumers.closing, k)
	}
	c.replies.await(awaited{Reply: Reply{To: k.farewell.reply}})
}

// stop takes the credit back, so that what the consumer returns does not come to it again, and drops what waits.
func (k *Consumer) stop() {
	if k.state >= stopped {
		return
	}
	k.state = stopped
	k.credit.revoke()
	k.countQueued(-k.queued.Len(), -k.queuedBytes)
	k.queued = fifo.Queue[queuedDelivery]{}
	if k.subscriber != nil {
		k.report()
		k.subscriber.Leave()
	}
}

// unsubscribe ends a closed consumer at the leader, unless the writer is still busy with its messages.
func (k *Consumer) unsubscribe() (done bool) {
	if k.unwritten > 0 || k.c.writer.underway == k {
		return false
	}
	outcome := k.farewell.outcome
	k.transfer.drop(outcome)
	if outcome == link.Abandon {
		k.ledger.settleBefore(k, k.unseen, link.Abandon, nil)
		outcome = link.Release
	}
	k.ledger.settleBefore(k, math.MaxUint64, outcome, nil)
	if k.browsing || k.c.login.byCommand {
		k.endRecord()
	}
	k.c.router.Issue(link.Command{Op: link.Unsubscribe, ID: k.id, Flags: k.farewell.flags})
	k.c.replies.bind(k.farewell.reply)
	k.forget()
	return true
}

func (k *Consumer) forget() {
	delete(k.c.consumers.byID, k.id)
	k.c.edge.ignore(k.id)
	k.c.edge.budget.consumers.Add(-1)
	k.credit.setBusy(false)
}

// cancel closes the consumer against the client's wish.
func (k *Consumer) cancel(reason *link.Error) {
	if k.state != closed {
		k.close(link.Release, false, Then(func(*link.Error) { k.tellCancelled(reason) }))
	}
}

func (k *Consumer) tellCancelled(reason *link.Error) {
	if reason != nil && !k.dismissed {
		k.Receiver.Cancelled(reason)
	}
}

// suspend claims what the consumer holds, and forgets what a new attachment has forgotten.
func (k *Consumer) suspend(claims *route.Claims) {
	k.credit.suspend(claims.Shard)
	k.transfer.suspend(claims)
	if k.browser {
		return
	}
	for h := range k.holdings {
		if h.atLeader() {
			claims.Add(k.id, h.tag)
		}
	}
	for d := range k.queued.All {
		claims.Add(k.id, d.tag)
	}
}

func (k *Consumer) resume() {
	k.reported = link.Progress{}
	k.credit.grantLater()
	k.Wake()
}

// keepUp gives back memory, above all the link's buffers that a few stuck messages would pin.
func (k *Consumer) keepUp() {
	idle := k.credit.keepUp()
	if k.subscriber != nil {
		k.subscriber.KeepUp(idle)
	}
	if k.state == active {
		k.report()
	}
	if k.waiting() > 0 && k.c.consumers.held >= k.c.writer.mayHold { // The budget may allow more by now.
		k.Wake()
	}
	if idle {
		k.queued.Trim()
		k.ledger.trim(k)
		k.transfer.trim()
	}
	for d := range k.queued.All {
		if !d.copied {
			d.data, d.from = bytes.Clone(d.data), d.from.Clone()
			d.copied = true
		}
	}
}

// report tells the leader what only the edge knows of the consumer, if that has changed. A busy consumer of a
// queue has nothing to tell.
func (k *Consumer) report() {
	c := k.c
	lasting := func(since time.Time) int64 {
		if since.IsZero() || c.now.Sub(since) < upkeepInterval {
			return 0
		}
		return since.UnixMilli()
	}
	var p link.Progress
	if k.subscriber != nil {
		p = k.subscriber.Progress()
	}
	if !c.reader.heldUp() {
		p.SilentSince = lasting(c.reader.heard)
	}
	p.StalledSince = lasting(c.writer.began)
	if p != k.reported {
		k.reported = p
		c.router.Issue(link.Command{Op: link.Report, ID: k.id, Data: link.Encode(p)})
	}
}
