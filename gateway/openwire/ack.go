package openwire

import (
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
	"github.com/sluicemq/sluice/gateway/session"
)

// deliveries numbers a connection's deliveries. A message's BrokerSequence, which clients hand back, is its number plus
// a base. The base rises with time, so that a client which has reconnected cannot name a new delivery by an old id.
type deliveries struct {
	session.Ledger
	base int64
	held []uint64 // a buffer that is used again

	dispatch frame.MessageDispatch // these two are used again, so that delivering allocates nothing
	message  frame.Message
}

func (d *deliveries) start(now int64, id message.ConnectionID) {
	const perMillisecond = 1 << 20
	d.base = now*perMillisecond + int64(id%perMillisecond)
}

// release lets go of what the last dispatch points to.
func (d *deliveries) release() { d.message, d.dispatch = frame.Message{}, frame.MessageDispatch{} }

// number is the delivery that a BrokerSequence stands for, if that is one of this connection's.
func (d *deliveries) number(sequence int64) (number uint64, known bool) {
	number = uint64(sequence - d.base)
	return number, number < d.Next()
}

var aliasSeed = maphash.MakeSeed()

// alias is the name by which the ledger finds a message that the client had on an earlier connection too. It is
// zero if there was no such connection.
func (c *connection) alias(id *frame.MessageID) message.ID {
	if !c.client.Reconnect {
		return message.ID{}
	}
	return message.ID{Origin: message.ConnectionID(maphash.Comparable(aliasSeed, id.Producer)), Number: uint64(id.Sequence)}
}

// find returns the delivery that an id names. It is stale if the client got the id on an earlier connection.
func (k *consumer) find(id *frame.MessageID) (number uint64, found, stale bool) {
	d := &k.conn.deliveries
	if number, known := d.number(id.BrokerSequence); known {
		return number, true, false
	}
	number, found = d.Find(k.Consumer, k.conn.alias(id))
	return number, found, true
}

// noteSeen records that the deliveries in a range have left the client's prefetch.
func (k *consumer) noteSeen(first, last uint64) {
	from, _ := slices.BinarySearch(k.prefetched, first)
	to, _ := slices.BinarySearch(k.prefetched, last+1)
	if from == 0 {
		k.prefetched = k.prefetched[to:]
	} else {
		k.prefetched = slices.Delete(k.prefetched, from, to)
	}
	if room := k.room(); room > k.Credit() {
		k.AddCredit(room - k.Credit())
	}
}

func (c *connection) acknowledge(ack *frame.MessageAck) (refusal *frame.Exception) {
	if ack.Kind > frame.AckExpired {
		return exceptionf(generalException, "an acknowledgement has the unknown type %d", ack.Kind)
	}
	// A message is still the client's after these, whatever becomes of its transaction.
	settles := ack.Kind != frame.AckDelivered && ack.Kind != frame.AckRedelivered
	var t *transaction
	if settles {
		t, refusal = c.transactionOf(ack.Transaction)
	}
	switch k := c.consumers[local(ack.Consumer)]; {
	case refusal != nil:
	case k != nil:
		refusal = k.acknowledge(ack, settles, t)
	default:
		t.doom(exceptionf(rolledBack, "consumer %v was closed before it acknowledged message %v", ack.Consumer, ack.Last))
	}
	if refusal == nil {
		c.Barrier(c.confirmation(ack))
	}
	return refusal
}

func (k *consumer) acknowledge(ack *frame.MessageAck, settles bool, t *transaction) *frame.Exception {
	d := &k.conn.deliveries
	if ack.Kind == frame.AckConsumed {
		k.duplicates.cumulative = true
		k.settleDuplicates(true)
	}
	first, last, exact := k.rangeOf(ack)
	if first > last {
		t.doom(unmatched(ack))
		return nil
	}
	k.named = d.base + int64(last)
	if ack.Kind != frame.AckExpired && ack.Kind != frame.AckPoison { // The client may say those of a message as it arrives.
		k.Saw(last)
	}
	if !settles || k.holdsNothing {
		k.noteSeen(0, last)
		return nil
	}
	if ack.Kind == frame.AckConsumed && exact && !hasFirst(ack) && d.Holder(last) == k.Consumer { // There is nothing to check.
		k.noteSeen(0, last)
		d.SettleThrough(last, link.Ack, t.tx())
		return nil
	}
	d.held = k.AppendHeld(d.held[:0], first, last)
	switch {
	case t != nil && !exact && len(d.held) != int(ack.Count):
		t.doom(unmatched(ack))
		return nil
	case exact && hasFirst(ack) && ack.Count > 0 && len(d.held) > int(ack.Count):
		refusal := exceptionf(generalException, "an acknowledgement of %d messages, from %v to %v, spans %d: "+
			"acknowledge messages that are consumed out of order one by one", ack.Count, ack.First, ack.Last, len(d.held))
		t.doom(refusal)
		return refusal
	}
	k.noteSeen(first, last)
	for rest := d.held; len(rest) > 0; {
		run := 1
		for run < len(rest) && rest[run] == rest[0]+uint64(run) {
			run++
		}
		k.settle(rest[0], rest[run-1], ack, t.tx())
		rest = rest[run:]
	}
	return nil
}

func hasFirst(ack *frame.MessageAck) bool { return ack.First.Producer.Connection != "" }

func unmatched(ack *frame.MessageAck) *frame.Exception {
	return exceptionf(rolledBack, "message %v was delivered before the connection was lost, and has gone back to its queue", ack.Last)
}

// rangeOf returns the deliveries that an acknowledgement spans. first is above last if there are none. The range is
// exact unless the client got one of its ends on an earlier connection, where the order may have been another.
func (k *consumer) rangeOf(ack *frame.MessageAck) (first, last uint64, exact bool) {
	last, found, stale := k.find(&ack.Last)
	switch {
	case !found:
		return 1, 0, false
	case ack.Kind == frame.AckIndividual:
		return last, last, !stale
	case hasFirst(ack):
		first, _, firstStale := k.find(&ack.First)
		return min(first, last), max(first, last), !stale && !firstStale
	case ack.Kind == frame.AckPoison || ack.Kind == frame.AckExpired:
		return last, last, !stale
	}
	return 0, last, !stale
}

// settle acts on a run of deliveries, all of which are the consumer's.
func (k *consumer) settle(first, last uint64, ack *frame.MessageAck, tx *session.Tx) {
	d := &k.conn.deliveries
	switch cause := ack.PoisonCause; {
	case ack.Kind == frame.AckExpired:
		d.Settle(first, last, link.Expire, tx)
	case ack.Kind != frame.AckPoison:
		d.Settle(first, last, link.Ack, tx)
	case cause == nil:
		d.Reject(first, last, "", tx)
	case k.conn.client.Reconnect && strings.HasPrefix(cause.Message, duplicateCause):
		for number := first; number <= last; number++ {
			k.noteDuplicate(number, cause.Error())
		}
	default:
		d.Reject(first, last, cause.Error(), tx)
	}
}

const (
	duplicateCause = "Suppressing duplicate delivery"
	duplicateWait  = 5 * time.Second
)

// duplicates are deliveries that a client has refused as poison, because it had them before it reconnected.
//
// A consumer that acknowledges cumulatively does so only for what the application is done with, so only the
// acknowledgement was lost, and a dead letter would be a second copy. One that acknowledges individually may refuse a
// message that the application has yet to finish. So these wait until the consumer shows which kind it is.
type duplicates struct {
	cumulative bool
	numbers    []uint64
	reason     string
}

func (k *consumer) noteDuplicate(number uint64, reason string) {
	k.duplicates.numbers, k.duplicates.reason = append(k.duplicates.numbers, number), strings.Clone(reason)
	switch {
	case k.duplicates.cumulative:
		k.settleDuplicates(true)
	case len(k.duplicates.numbers) == 1:
		k.conn.After(duplicateWait, func() { k.settleDuplicates(false) })
	}
}

// settleDuplicates acknowledges those that wait if they are known to be consumed, and otherwise dead-letters them.
func (k *consumer) settleDuplicates(consumed bool) {
	d := &k.conn.deliveries
	for _, number := range k.duplicates.numbers {
		if consumed {
			d.Settle(number, number, link.Ack, nil)
		} else {
			d.Reject(number, number, k.duplicates.reason, nil)
		}
	}
	k.duplicates.numbers = nil
}
