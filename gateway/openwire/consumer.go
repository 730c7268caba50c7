package openwire

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/selector"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
	"github.com/sluicemq/sluice/gateway/session"
)

// consumer is one ConsumerInfo. It is the session.Receiver of the session's consumer.
//
// A client keeps up to its prefetch of deliveries that the application has yet to see. Any acknowledgement makes room
// for more, even one that leaves its messages unsettled. With a prefetch of zero, the client pulls each message.
type consumer struct {
	*session.Consumer
	conn         *connection
	id           frame.ID
	opening      int32 // the id of the command that opened it
	destination  frame.Destination
	holdsNothing bool // Its acknowledgements only make room, as a browser's do.

	prefetch   int
	prefetched []uint64 // the numbers of the deliveries that no acknowledgement has named, in order
	named      int64    // the BrokerSequence that the latest acknowledgement named

	pulling   bool
	pullTimer *time.Timer

	duplicates duplicates
	renderer
}

func (c *connection) openConsumer(info *frame.ConsumerInfo) *frame.Exception {
	id := local(info.ID)
	if c.consumers[id] != nil { // A client that has reconnected may say this twice.
		c.Barrier(c.confirmation(info))
		return nil
	}
	address := info.Destination.Address()
	terms := link.Subscription{
		Own: id, Selector: strings.TrimSpace(info.Selector), Browser: info.Browser, Exclusive: info.Exclusive, Retroactive: info.Retroactive,
		NoLocal: info.NoLocal && address.IsTopic(), Priority: int(int8(info.Priority)), Prefetch: int(max(info.Prefetch, 0)),
	}
	if info.Subscription != "" && address.IsTopic() {
		terms.Name, terms.Durable = info.Subscription, true
	}
	if _, err := selector.CompileWithin(terms.Selector, c.Limits().MaxSelectorDepth); err != nil {
		return exceptionf(invalidSelector, "%v", err)
	}
	text, fallback := spell(address)
	if err := c.names.Sources(text, fallback, &terms); err != nil {
		return exceptionf(invalidDestination, "%v", err)
	}
	k := &consumer{conn: c, id: c.full(id), opening: info.CommandID, destination: destinationOf(address), holdsNothing: terms.Browser,
		prefetch: terms.Prefetch}
	k.converter = converter{limit: c.Limits().MaxMessageSize, java: c.library.java}
	c.consumers[id] = k
	number := replyNumber(info)
	how := session.Consuming{Subscription: terms, Explicit: true, AutoAck: terms.Browser, Prefetches: true, Whole: needsWhole,
		Ledger: &c.deliveries.Ledger, Receiver: k}
	if watchesTemporaries(k, terms.Sources) {
		k.watchTemporaries(how, number)
	} else {
		k.Consumer = c.Subscribe(how, session.Then(func(err *link.Error) {
			if err != nil {
				k.forget()
			}
			if err != nil && err.Code == link.Forbidden && address.IsTemporary() { // It is another connection's.
				c.respond(number, exceptionf(invalidDestination, "%v", err))
				return
			}
			c.Replied(number, "", err)
		}))
	}
	k.SetCredit(uint32(k.prefetch), false)
	return nil
}

// controlConsumer changes a prefetch. A client that has reconnected opens its consumers with none, and raises it when it is ready.
func (c *connection) controlConsumer(control *frame.ConsumerControl) {
	if k := c.consumers[local(control.Consumer)]; k != nil {
		k.endPull()
		k.prefetch = int(max(control.Prefetch, 0))
		k.SetCredit(k.room(), false)
	}
	c.Barrier(c.confirmation(control))
}

// room is how many more deliveries the prefetch allows.
func (k *consumer) room() uint32 { return uint32(max(k.prefetch-len(k.prefetched), 0)) }

// closeConsumer gives back what a consumer holds. The delivery count rises only for what the application has seen.
func (c *connection) closeConsumer(id link.OwnID, info *frame.RemoveInfo) {
	k := c.consumers[id]
	if k == nil {
		return
	}
	k.forget()
	k.SetCredit(0, false) // so that what it gives back does not come to it again
	k.settleDuplicates(false)
	// For a session or a connection, the client names only the latest delivery of all its consumers.
	last, known := c.deliveries.number(info.LastDelivered)
	if known && (info.Kind == frame.ConsumerID || info.LastDelivered == k.named || c.deliveries.Holder(last) == k.Consumer) {
		k.noteSeen(0, last)
	}
	unseen := link.Unsent
	if info.LastDelivered == frame.UnknownDelivered || c.encoder.Version < 5 {
		unseen = link.Release
	}
	for _, number := range k.AppendHeld(nil, 0, math.MaxUint64) {
		if _, prefetched := slices.BinarySearch(k.prefetched, number); !prefetched {
			c.deliveries.Settle(number, number, link.Abandon, nil)
		}
	}
	k.Close(unseen, false, session.Reply{})
}

func (k *consumer) forget() {
	k.endPull()
	if id := local(k.id); k.conn.consumers[id] == k {
		delete(k.conn.consumers, id)
	}
}

// pull allows one delivery. When its time is up it drains the credit, so that an empty answer means an empty queue.
func (c *connection) pull(pull *frame.MessagePull) {
	defer c.Barrier(c.confirmation(pull))
	k := c.consumers[local(pull.Consumer)]
	if k == nil || k.prefetch > 0 {
		return
	}
	k.endPull()
	k.pulling = true
	k.SetCredit(1, pull.Timeout < 0)
	if pull.Timeout > 0 {
		var timer *time.Timer
		timer = c.After(time.Duration(min(pull.Timeout, math.MaxInt64/int64(time.Millisecond)))*time.Millisecond, func() {
			if k.pullTimer == timer {
				k.SetCredit(1, true)
			}
		})
		k.pullTimer = timer
	}
}

func (k *consumer) endPull() {
	if k.pullTimer != nil {
		k.pullTimer.Stop()
	}
	k.pulling, k.pullTimer = false, nil
}

// Ready implements session.Receiver.
func (k *consumer) Ready() bool { return true }

// Drained implements session.Receiver.
func (k *consumer) Drained() {
	if k.pulling {
		k.Browsed()
	}
}

// Browsed implements session.Receiver. A dispatch without a message says that there is none.
func (k *consumer) Browsed() {
	k.endPull()
	k.conn.write(&frame.MessageDispatch{Consumer: k.id, Destination: k.destination})
}

// Cancelled implements session.Receiver. The command that closes a consumer has no place for a reason, so that goes first.
func (k *consumer) Cancelled(err *link.Error) {
	k.forget()
	if c := k.conn; !c.reconnectsOver(err) {
		c.report(exceptionFor(err))
		c.write(&frame.ConsumerControl{Consumer: k.id, Destination: k.destination, Close: true})
	}
}
