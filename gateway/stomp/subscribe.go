package stomp

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// The prefetch of a subscription that names none, as in ActiveMQ.
const (
	queuePrefetch   = 1000
	topicPrefetch   = 32767
	durablePrefetch = 100
	browserPrefetch = 500
)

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

	opening        []byte // what each of its frames begins with, in 1.2's escaping
	mode           ackMode
	browser        bool
	transformation string

	unwrapper message.Unwrapper // of the message under way
}

// durableName is the name of a durable or shared subscription.
type durableName struct {
	name            string
	durable, shared bool
}

func (c *connection) subscribe(f *frame.Frame) error {
	f = f.Clone() // the subscription outlives the input
	s := &subscription{conn: c, opening: []byte("MESSAGE\n"), transformation: f.Get(advisory.HeaderTransformation)}
	key, err := c.subscriptionKey(f, s)
	if err != nil {
		return err
	}
	var known bool
	if s.mode, known = ackModes[cmp.Or(f.Get("ack"), "auto")]; !known {
		return fmt.Errorf("ack mode %.40q is none of auto, client and client-individual", f.Get("ack"))
	}
	wanted, err := c.describeSubscription(f, s)
	if err != nil {
		return err
	}
	how := session.Consuming{Subscription: wanted, AutoAck: s.mode == ackAuto || s.browser, Ledger: &c.ledger, Receiver: s}
	s.consumer = c.Subscribe(how, c.receipt(f))
	c.subscriptions[key] = s
	return nil
}

// subscriptionKey is the id, or for a 1.0 subscription without one, something that no id can be.
func (c *connection) subscriptionKey(f *frame.Frame, s *subscription) (string, error) {
	id, err := required(f, "id")
	switch {
	case len(c.subscriptions) >= c.Limits().MaxLinks:
		return "", fmt.Errorf("this connection has %d subscriptions, which is the limit: open another, or raise max-links", len(c.subscriptions))
	case err != nil && c.version == frame.V10:
		c.unnamed++
		return "\x00" + strconv.Itoa(c.unnamed), nil
	case err == nil && c.subscriptions[id] != nil:
		return "", fmt.Errorf("subscription id %.100q is in use on this connection", id)
	}
	s.opening = message.AppendHeader(s.opening, "subscription", id)
	return id, err
}

func (c *connection) describeSubscription(f *frame.Frame, s *subscription) (wanted link.Subscription, err error) {
	if s.sources, err = c.destinationOf(f); err != nil {
		return wanted, err
	}
	name, err := c.durableNameOf(f)
	if err != nil {
		return wanted, err
	}
	if s.browser = isTrue(f.Get("browser")); s.browser && c.version == frame.V10 {
		return wanted, errors.New("browsing needs STOMP 1.1 or later: connect with accept-version:1.2")
	}
	wanted = link.Subscription{
		Sources:       s.sources,
		Selector:      f.Get("selector"),
		NoLocal:       isTrue(f.Get("activemq.noLocal")),
		Exclusive:     isTrue(f.Get("activemq.exclusive")),
		Retroactive:   isTrue(f.Get("activemq.retroactive")),
		Browser:       s.browser,
		MarkReplayEnd: isTrue(f.Get(advisory.SubscribeReplayEnd)),
		Name:          name.name,
		Durable:       name.durable,
		Shared:        name.shared,
		Global:        name.shared, // a client id belongs to one connection, so it cannot be what they share
	}
	wanted.Prefetch, err = prefetch(f, &wanted)
	return wanted, err
}

func (c *connection) destinationOf(f *frame.Frame) ([]message.Address, error) {
	header, err := required(f, "destination")
	if err != nil {
		return nil, err
	}
	header, _, _ = strings.Cut(header, "?consumer.") // options for JMS clients, which ActiveMQ ignores in STOMP
	return c.resolve(header)
}

func (c *connection) durableNameOf(f *frame.Frame) (durableName, error) {
	own, shared := f.Get("activemq.subscriptionName"), f.Get("sluice.shared")
	switch {
	case own != "" && shared != "":
		return durableName{}, errors.New("activemq.subscriptionName cannot go with sluice.shared: add sluice.durable:true instead")
	case own != "" && c.clientID == "":
		return durableName{}, fmt.Errorf("durable subscription %.100q needs a client-id header on CONNECT", own)
	case shared != "":
		return durableName{name: shared, shared: true, durable: isTrue(f.Get("sluice.durable"))}, nil
	}
	return durableName{name: own, durable: own != ""}, nil
}

func prefetch(f *frame.Frame, wanted *link.Subscription) (int, error) {
	const header = "activemq.prefetchSize"
	switch text, found := f.Lookup(header); {
	case found:
		n, err := wholeNumber(frame.Header{Name: header, Value: text})
		if n < 0 {
			err = fmt.Errorf("%s is %d, but must be at least 0", header, n)
		}
		return int(min(n, math.MaxInt32)), err
	case wanted.Browser:
		return browserPrefetch, nil
	case wanted.Name != "":
		return durablePrefetch, nil
	case wanted.Sources[0].IsTopic():
		return topicPrefetch, nil
	}
	return queuePrefetch, nil
}

// unsubscribe ends a subscription. A frame that names a durable one deletes it instead, which the leader refuses
// while it is attached: a client that repeats its SUBSCRIBE headers must not lose its backlog.
func (c *connection) unsubscribe(f *frame.Frame) error {
	name, err := c.durableNameOf(f)
	if err != nil {
		return err
	}
	if name.durable {
		c.Forget(name.name, name.shared, c.receiptOrRefusal(f))
		return nil
	}
	keys, err := c.subscriptionsNamedBy(f)
	if err != nil {
		return err
	}
	for _, key := range keys {
		c.subscriptions[key].consumer.Close(link.Release, false, session.Reply{})
		delete(c.subscriptions, key)
	}
	c.unsubscribedAt = c.ledger.Next()
	c.confirm(f)
	return nil
}

// subscriptionsNamedBy goes by id, or in 1.0 also by destination.
func (c *connection) subscriptionsNamedBy(f *frame.Frame) (keys []string, err error) {
	id, err := required(f, "id")
	switch {
	case err == nil && c.subscriptions[id] == nil:
		return nil, noSubscription(id)
	case err == nil:
		return []string{id}, nil
	case c.version > frame.V10:
		return nil, err
	}
	sources, err := c.destinationOf(f)
	if err != nil {
		return nil, err
	}
	for key, s := range c.subscriptions {
		if slices.Equal(s.sources, sources) {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("this connection has no subscription to %.100q", f.Get("destination"))
	}
	return keys, nil
}

func noSubscription(id string) error {
	return fmt.Errorf("this connection has no subscription with id %.100q", id)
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
	c.Out = append(c.version.Respell(out, len(c.Out)), '\n', 0)
}
