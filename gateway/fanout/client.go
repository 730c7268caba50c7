package fanout

import (
	"math"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/selector"
)

// backlogCost is the memory of one reference to a message.
const backlogCost = 16

// crowd is the size from which an audience takes milliseconds to be written to.
const crowd = 256

// Conn is what subscribers need of their connection. Except for Hold, it is called with the connection locked.
type Conn interface {
	// Hold locks the connection, unless it is held already, until the end of the feed's batch.
	Hold()
	// Now is the time in Unix milliseconds.
	Now() int64
	// Issue sends a command to the leader.
	Issue(link.Command)
	// Then takes a step when the commands issued so far are done.
	Then(step func())
	// After takes a step later.
	After(d time.Duration, step func())
}

// Consumer is what delivers a Subscriber's messages. It is called with the connection locked.
type Consumer interface {
	// Wake says that there is something to deliver.
	Wake()
	// Held is the number of deliveries that the client has yet to settle.
	Held() int
	// Cancel closes the consumer, which must make the subscriber Leave.
	Cancel(reason *link.Error)
}

// Client is what the subscribers of one connection have in common.
type Client struct {
	feed *Feed
	conn Conn
	id   message.ConnectionID

	backlog, posted int           // messages in all backlogs, now and as the feed has counted them
	behind          int           // the number of subscribers that their audiences wait for
	crowded         bool          // The last message came from an audience that is a crowd.
	lossy           []*Subscriber // those that have lost messages since the last Flush
}

// NewClient makes a connection's part in the feed. Any goroutine may call it.
func (f *Feed) NewClient(id message.ConnectionID, conn Conn) Client {
	return Client{feed: f, conn: conn, id: id}
}

// Terms say what a subscriber takes, and how.
type Terms struct {
	link.Subscribed
	ID       uint64 // of the consumer
	Selector *selector.Selector
	NoLocal  bool
	AutoAck  bool
	// Prefetch is how many deliveries the client holds at most. It is math.MaxInt for one that grants credit itself.
	Prefetch int
}

// Subscribe gives a consumer its part in the feed. Only a batch may call it.
func (c *Client) Subscribe(consumer Consumer, terms Terms) *Subscriber {
	if terms.MaxPending <= 0 {
		terms.MaxPending = math.MaxInt64
	}
	s := &Subscriber{client: c, consumer: consumer, terms: terms}
	s.caughtUp()
	c.feed.join(s)
	return s
}

// Awaited reports whether messages are being held back until one of the connection's subscribers catches up.
func (c *Client) Awaited() bool { return c.behind > 0 }

// InCrowd reports whether the connection has messages to deliver that go to very many subscribers.
func (c *Client) InCrowd() bool { return c.crowded && c.backlog > 0 }

// Flush tells the leader of lost messages, and the feed of the backlogs. It must come before the connection is unlocked.
func (c *Client) Flush() {
	for _, s := range c.lossy {
		s.adviseLosses()
	}
	c.lossy = nil
	if c.backlog != c.posted {
		c.feed.backlogBytes.Add(int64(c.backlog-c.posted) * backlogCost)
		c.posted = c.backlog
	}
}
