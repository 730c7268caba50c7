package stomp

import (
	"time"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/session"
)

// On RabbitMQ, a request whose reply-to is /temp-queue/NAME subscribes its sender to that queue. On ActiveMQ the
// client subscribes for itself, at any time. The dialect chooses between the two. Outside RabbitMQ's dialect, a client
// that has connected to the virtual host "/" gets a moment to subscribe, and after that the broker subscribes for it.
// Its latest replies are then kept, so that they can be delivered again if it does subscribe later.
const (
	subscribePatience = time.Second
	keptReplies       = 500
)

// replyQueue is a temporary destination that the connection has named in a reply-to, or has subscribed to.
type replyQueue struct {
	// claimed says that the client has subscribed for itself.
	claimed bool
	// implied is the subscription that the broker has made for the client.
	implied  *subscription
	received int
	// keptFrom is the number of the oldest delivery that is kept.
	keptFrom uint64
}

// awaitReplies is for a temporary destination that the connection has named in a reply-to.
func (c *connection) awaitReplies(address message.Address) {
	if !c.impliesReplies || c.replyQueues[address] != nil || address.IsTopic() {
		return
	}
	q := c.addReplyQueue(address)
	if c.names.Dialect == dialect.RabbitMQ {
		c.implySubscription(address, q, nil)
		return
	}
	c.After(subscribePatience, func() {
		if !q.claimed {
			c.implySubscription(address, q, q)
		}
	})
}

func (c *connection) addReplyQueue(address message.Address) *replyQueue {
	if c.replyQueues == nil {
		c.replyQueues = map[message.Address]*replyQueue{}
	}
	c.replyQueues[address] = &replyQueue{}
	return c.replyQueues[address]
}

// implySubscription gives the subscription the queue's private name as its id. Without a keeper it keeps nothing.
func (c *connection) implySubscription(address message.Address, q, keeper *replyQueue) {
	s := &subscription{conn: c, opening: c.appendTemporary([]byte("MESSAGE\n"), "subscription:", address), keeper: keeper}
	wanted := link.Subscription{Sources: []message.Address{address}, Prefetch: 2*keptReplies + 1}
	// A client that has not asked for the subscription must not be closed for its refusal, as when it is closing already.
	s.consumer = c.Subscribe(session.Consuming{Subscription: wanted, AutoAck: keeper == nil, Whole: needsWhole, Ledger: &c.ledger, Receiver: s},
		session.Then(func(*link.Error) {}))
	q.implied = s
}

// keep notes a delivery, and now and then acknowledges the older ones.
func (q *replyQueue) keep(ledger *session.Ledger, number uint64) {
	q.received++
	if q.received%keptReplies != 0 {
		return
	}
	if q.received > keptReplies {
		ledger.SettleThrough(q.keptFrom, link.Ack, nil)
	}
	q.keptFrom = number
}

// claimReplies ends the implied subscriptions to the sources of a SUBSCRIBE.
func (c *connection) claimReplies(sources []message.Address) {
	for _, address := range sources {
		if _, own := c.PrivateName(address); !own || !c.impliesReplies {
			continue
		}
		q := c.replyQueues[address]
		if q == nil {
			q = c.addReplyQueue(address)
		}
		if q.implied != nil {
			q.implied.consumer.Close(link.Release, false, session.Reply{})
		}
		q.claimed, q.implied = true, nil
	}
}
