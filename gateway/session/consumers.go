package session

import (
	"slices"

	"github.com/sluicemq/sluice/engine/link"
)

// consumers is a connection's consumers, and what they have in common.
type consumers struct {
	byID       map[uint64]*Consumer
	regrant    []*Consumer // whose credit at the leader may be out of date
	closing    []*Consumer // whose Unsubscribe waits for the writer
	afterClose []func()    // steps that wait until closing is empty
	passage    *passage    // that no consumer is using

	deliveries uint64 // how many have been held, which orders them across ledgers
	held       int    // how many still are
	queued     int    // the memory of deliveries that have not begun, and of the chunks of those that have
}

// grantCredit brings the leaders up to date, once for a whole batch.
func (all *consumers) grantCredit() {
	for _, k := range all.regrant {
		k.credit.stale = false
		k.credit.grant()
	}
	clear(all.regrant)
	all.regrant = all.regrant[:0]
}

func (all *consumers) finishClosing() {
	if len(all.closing) == 0 {
		return
	}
	all.closing = slices.DeleteFunc(all.closing, (*Consumer).unsubscribe)
	if len(all.closing) == 0 {
		for _, step := range all.afterClose {
			step()
		}
		all.afterClose = nil
	}
}

// blameOldest charges a failure to the message that the client was most likely working on. Those from queues and
// those from the feed have one each, since listeners to topics often acknowledge nothing.
func (all *consumers) blameOldest() {
	for _, atLeader := range [...]bool{true, false} {
		var oldest *held
		for _, k := range all.byID {
			for h := range k.holdings {
				if h.atLeader() != atLeader {
					continue
				}
				if oldest == nil || h.order < oldest.order {
					oldest = h
				}
				break
			}
		}
		if oldest != nil {
			oldest.consumer.ledger.Settle(oldest.number, oldest.number, link.Lose, nil)
		}
	}
}

// dependOn reports whether a consumer would get nothing without a shard.
func (all *consumers) dependOn(shard link.ShardID) bool {
	for _, k := range all.byID {
		if s := k.credit.source(shard); s != nil && !s.retired && (k.hasOneSource() || shard == link.Home && k.hasTopic()) {
			return true
		}
	}
	return false
}

// Describe looks up a durable subscription by name, with the client id unless global. then counts as a Reply.
func (c *Conn) Describe(name string, global bool, then func(link.Subscription, *link.Error)) {
	query(c, link.Command{Op: link.Describe, Data: durable(c, name, global)}, then)
}

// Forget deletes a durable subscription that has no consumer.
func (c *Conn) Forget(name string, global bool, reply Reply) {
	command := link.Command{Op: link.Forget, Data: durable(c, name, global)}
	if len(c.consumers.closing) == 0 {
		c.replies.request(command, reply)
		return
	}
	// Its consumer may be one whose Unsubscribe still waits for the writer.
	reply = c.replies.keep(reply)
	q := c.replies.newQuestion(func(_ []byte, err *link.Error) { c.replies.tell(reply, err) })
	c.consumers.afterClose = append(c.consumers.afterClose, func() {
		c.router.Issue(command)
		c.replies.bind(q)
	})
}

// durable encodes what names a durable subscription.
func durable(c *Conn, name string, global bool) []byte {
	return link.Encode(link.Subscription{Connection: c.id, Name: name, Global: global, Durable: true})
}
