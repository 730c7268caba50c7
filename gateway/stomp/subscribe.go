package stomp

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// unnamed is the key of the subscriptions that came without an id. It cannot clash, since no id holds NUL.
const unnamed = "\x00"

type ackMode uint8

const (
	ackAuto ackMode = iota
	ackCumulative
	ackIndividual
)

var ackModes = map[string]ackMode{"auto": ackAuto, "client": ackCumulative, "client-individual": ackIndividual}

// subscription is one SUBSCRIBE. It is the session.Receiver of its consumer.
type subscription struct {
	conn     *connection
	consumer *session.Consumer
	sources  []message.Address

	opening []byte // what each of its frames begins with, in 1.2's escaping
	mode    ackMode
	browser bool
	stored  bool // It takes messages in the stored form.
	// shared marks a subscription that is shared by RabbitMQ's x-queue-name.
	shared         bool
	transformation string
	// keeper is set if the broker made this subscription for replies. It acknowledges in the client's place.
	keeper *replyQueue

	chosen chosenIDs
}

func (c *connection) subscribe(f *frame.Frame) error {
	f = f.Clone() // the subscription outlives the input
	s := &subscription{conn: c, opening: []byte("MESSAGE\n"), transformation: f.Get(advisory.HeaderTransformation)}
	id, err := c.subscriptionID(f)
	if err != nil {
		return err
	}
	if id != unnamed {
		s.opening = message.AppendHeader(s.opening, "subscription", id)
	}
	var known bool
	s.mode, known = ackModes[cmp.Or(strings.TrimSpace(f.Get("ack")), "auto")]
	if !known {
		return fmt.Errorf("ack mode %.40q is none of auto, client and client-individual", f.Get("ack"))
	}
	wanted, err := c.termsOf(f)
	if err != nil {
		return err
	}
	s.sources, s.browser, s.shared = wanted.Sources, wanted.Browser, wanted.Shared && f.Get("sluice.shared") == ""
	c.claimReplies(s.sources)
	answer := c.receiptOrRefusal(f)
	how := session.Consuming{Subscription: wanted, AutoAck: s.mode == ackAuto || s.browser, Whole: needsWhole, Ledger: &c.ledger, Receiver: s}
	s.stored = isTrue(f.Get(StoredHeader))
	if s.stored && s.browser {
		how.Exports = true
		how.Whole = func(*message.Message) bool { return true } // A long message may be consumed while it is being browsed.
	}
	s.consumer = c.Subscribe(how, session.Then(func(err *link.Error) {
		if err != nil {
			c.remove(id, func(other *subscription) bool { return other == s })
		}
		c.Replied(answer.Number, answer.Text, err)
	}))
	c.subscriptions[id] = append(c.subscriptions[id], s) // ActiveMQ lets several have one id
	return nil
}

func (c *connection) subscriptionID(f *frame.Frame) (string, error) {
	id, err := required(f, "id")
	if err != nil && (c.version == frame.V10 || c.names.Dialect == dialect.RabbitMQ) {
		return unnamed, nil
	}
	return id, err
}

// remove forgets some of the subscriptions that have an id.
func (c *connection) remove(id string, which func(*subscription) bool) {
	if rest := slices.DeleteFunc(c.subscriptions[id], which); len(rest) > 0 {
		c.subscriptions[strings.Clone(id)] = rest
	} else {
		delete(c.subscriptions, id)
	}
}

// unsubscribe ends a subscription, if it is there: it may have gone with the client's last connection.
//
// If the frame names a durable subscription with ActiveMQ's header, it deletes that instead. The leader refuses this
// while the subscription is attached, so that a client which repeats its SUBSCRIBE headers does not lose its backlog.
// With RabbitMQ's header, one frame both detaches and deletes.
func (c *connection) unsubscribe(f *frame.Frame) error {
	var named link.Subscription
	if ownName(f) == "" || c.clientID != "" {
		if err := c.readName(f, &named); err != nil {
			return err
		}
	}
	if named.Durable {
		c.Forget(named.Name, named.Global, c.receiptOrRefusal(f))
		return nil
	}
	id, err := c.subscriptionID(f)
	if err != nil {
		return err
	}
	end := func(s *subscription) bool {
		s.consumer.Close(link.Release, isDurable(f) && s.shared, session.Reply{})
		return true
	}
	if id != unnamed {
		c.remove(id, end)
	} else if err := c.readSources(f, &named); err != nil {
		return err
	} else {
		for id := range c.subscriptions {
			c.remove(id, func(s *subscription) bool { return slices.Equal(s.sources, named.Sources) && end(s) })
		}
	}
	c.confirm(f)
	return nil
}

// Ready implements session.Receiver.
func (s *subscription) Ready() bool { return true }

// Drained implements session.Receiver. STOMP never drains.
func (s *subscription) Drained() {}

// Cancelled implements session.Receiver.
func (s *subscription) Cancelled(err *link.Error) { s.conn.end(errorFrame(err)) }

// Browsed implements session.Receiver.
func (s *subscription) Browsed() {
	c := s.conn
	out := append(append(c.Out, s.opening...), "browser:end\nmessage-id:0\n"...)
	out = c.appendTemporary(s.appendAck(out, 0), "destination:", s.sources[0])
	c.Out = append(append(c.version.Respell(out, len(c.Out)), '\n'), frame.End...)
}
