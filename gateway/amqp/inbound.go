package amqp

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/gateway/session"
)

// A sender's credit and its unanswered sends together come to about creditBytes, judged by the size of its messages so
// far. That keeps the connection busy, and bounds what waits here while a queue is full.
const (
	creditBytes = 4 << 20
	firstCredit = 1000
	minCredit   = 16
	maxCredit   = 16384
)

// inbound is a link on which the client sends: to destinations, through the relay, or to the coordinator.
type inbound struct {
	endpoint
	producer    *session.Producer
	relay       *session.Relay
	coordinator bool
	scheme      message.Scheme // of a bare name in a relayed message
	// second is AMQP's receiver settle mode "second": the client settles once it has our outcome.
	second    bool
	canReject bool // the client understands the rejected outcome

	deliveryCount, credit uint32
	unanswered            uint32
	usualSize             int64 // a moving average

	receiving bool // a delivery has begun
	receipt   receipt
	settled   bool
	size      int64
	problem   *fault // why the rest of the delivery is passed over
	intake    intake
}

func (ch *channel) attachInbound(a *attach) {
	c, target := ch.conn, &a.target
	l := &inbound{endpoint: endpoint{ch: ch, handle: a.handle}, scheme: target.scheme(), second: a.recvMode == settleSecond,
		canReject:     len(a.source.outcomes) == 0 || slices.Contains(a.source.outcomes, amqptype.Rejected.String()),
		deliveryCount: a.deliveryCount, credit: firstCredit, usualSize: creditBytes / firstCredit}
	l.intake.conn, l.intake.route = c, l.route
	l.intake.longest, l.intake.body.Checker.Depth = min(maxFront, cmp.Or(c.Limits().MaxHeaderSize, maxFront)), c.Limits().MaxNesting
	ch.links[a.handle] = l
	ours := target.append
	reply := session.Then(func(err *link.Error) {
		answer(l, a, ours, refusal(err))
		l.sendFlow(l.deliveryCount, l.credit, false)
	})
	switch {
	case target.kind == amqptype.Coordinator:
		l.coordinator, ours = true, appendCoordinator
		c.Barrier(reply)
	case target.kind != amqptype.Target:
		refuse(l, a, faultf(invalidField, "a sending link needs a target: give one without an address to route each message by its to"))
	case target.address == "" && !target.dynamic:
		l.relay = c.NewRelay(l, func(name string) ([]message.Address, error) { return c.names().Targets(name, message.Queue) })
		c.Barrier(reply)
	default:
		l.materialize(target)
		if destinations, err := c.names().Targets(target.address, target.scheme()); err != nil {
			refuse(l, a, faultf(invalidField, "%v", err))
		} else {
			l.producer = c.OpenProducer(destinations, l, reply)
		}
	}
}

func (l *inbound) release(_ bool, reply session.Reply) {
	l.intake.reset()
	switch {
	case l.producer != nil:
		l.producer.Close(reply)
	case l.relay != nil:
		l.relay.Close(reply)
	default:
		l.abortTransactions()
		l.barrier(reply)
	}
}

func (l *inbound) onFlow(f flow) {
	if f.echo {
		l.ch.conn.inTurn(func() { l.sendFlow(l.deliveryCount, l.credit, false) })
	}
}

func (l *inbound) onTransfer(t *transfer, payload []byte) {
	if l.stopped || !l.receiving && !l.beginDelivery(t) {
		return
	}
	l.settled = l.settled || t.settled
	l.receipt.settle = l.receipt.settle || t.settleFirst
	if t.state.transactional && l.receipt.transaction == 0 {
		l.receipt.transaction = t.state.transaction
		l.countPartial(1)
	}
	l.size += int64(len(payload))
	switch limit := l.ch.conn.Limits().MaxMessageSize; {
	case t.hasID && t.id != l.receipt.id:
		expel(l, faultf(illegalState, "delivery %d began before delivery %d was complete", t.id, l.receipt.id))
		return
	case l.size > limit:
		expel(l, faultf(messageSizeExceeded, "the message is over the limit of %d bytes: split it, or raise the broker's limit", limit))
		return
	case t.aborted:
		l.countPartial(-1)
	default:
		if l.problem == nil {
			l.problem = l.intake.take(payload, !t.more)
			if l.problem != nil {
				l.intake.reset()
			}
		}
		if t.more {
			return
		}
		l.endDelivery()
	}
	l.receiving = false
	l.intake.reset()
	l.renewCredit()
}

func (l *inbound) beginDelivery(t *transfer) bool {
	switch {
	case !t.hasID:
		expel(l, faultf(invalidField, "the first transfer of a delivery has no delivery-id"))
		return false
	case l.credit == 0:
		expel(l, faultf(transferLimit, "delivery %d came without link credit", t.id))
		return false
	}
	l.deliveryCount, l.credit = l.deliveryCount+1, l.credit-1
	l.receiving, l.receipt, l.settled, l.size, l.problem = true, receipt{id: t.id, settle: !l.second}, false, 0, nil
	if t.format != 0 {
		l.problem = faultf(notImplemented, "message-format %#x is unknown: send standard messages", t.format)
	}
	return true
}

func (l *inbound) endDelivery() {
	l.usualSize += (l.size - l.usualSize) / 16
	f := l.problem
	switch {
	case f != nil:
	case l.coordinator:
		f = l.control()
	default:
		f = l.submit()
	}
	switch {
	case f == nil:
		l.countPartial(-1)
	case l.settled || !l.canReject:
		expel(l, f)
	default:
		r := l.receipt
		if f.condition == unknownTransaction {
			r.transaction = 0
		}
		l.ch.conn.inTurn(func() { l.ch.sendVerdict(r, f) })
	}
}

// submit hands the message to its producer.
func (l *inbound) submit() *fault {
	tx, f := l.ch.conn.work(l.receipt.transaction)
	if f != nil {
		return f
	}
	producer := l.intake.producer
	if producer == nil {
		producer, f = l.route()
		if f != nil {
			return f
		}
	}
	var reply session.Reply
	if !l.settled {
		reply = session.Reply{To: l, Number: l.receipt.pack()}
		l.unanswered++
	}
	producer.Send(&l.intake.message, l.intake.upload, tx, reply)
	l.intake.upload = nil
	return nil
}

func (l *inbound) route() (*session.Producer, *fault) {
	switch {
	case l.producer != nil:
		return l.producer, nil
	case l.relay == nil:
		return nil, faultf(invalidField, "a message to the coordinator must fit into one frame")
	case l.intake.to == "":
		return nil, faultf(invalidField, "the link has no address and the message has no to: set one of them")
	}
	producer, err := l.relay.Producer(l.ch.conn.qualify(&l.ch.conn.scratch, l.intake.to, cmp.Or(l.intake.toScheme, l.scheme)))
	if err != nil {
		return nil, faultf(invalidField, "%v", err)
	}
	return producer, nil
}

// Replied tells the client how a send went.
func (l *inbound) Replied(number uint64, _ string, err *link.Error) {
	l.unanswered--
	if err == nil {
		l.ch.sendAccepted(unpackReceipt(number))
	} else {
		l.reject(unpackReceipt(number), refusal(err))
	}
	l.renewCredit()
}

func (l *inbound) reject(r receipt, f *fault) {
	if l.canReject {
		l.ch.sendVerdict(r, f)
	} else {
		expel(l, f)
	}
}

// Refused ends the link, which is the one way to tell a client about a message that it has settled.
func (l *inbound) Refused(err *link.Error) { expel(l, refusal(err)) }

// Unblocked lets the client send again.
func (l *inbound) Unblocked() { l.renewCredit() }

func (l *inbound) renewCredit() {
	full := uint32(min(max(creditBytes/(l.usualSize+1), minCredit), maxCredit))
	if l.credit+l.unanswered > full/2 || l.stopped ||
		l.producer != nil && l.producer.Blocked() || l.relay != nil && l.relay.Blocked() {
		return
	}
	l.credit = full - l.unanswered
	l.sendFlow(l.deliveryCount, l.credit, false)
}
