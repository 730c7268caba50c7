package stomp

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// The prefetch of a subscription that names none, as in ActiveMQ.
const (
	queuePrefetch   = 1000
	topicPrefetch   = 32767
	durablePrefetch = 100
	browserPrefetch = 500

	unstated = -1
)

// optionHeaders gives ActiveMQ's option for the other headers that mean one.
var optionHeaders = map[string]string{
	"selector": "selector", "browser": "browser", "no-local": "noLocal", "x-priority": "priority", "exclusive": "exclusive",
	"prefetch-count": "prefetchSize", advisory.SubscribeReplayEnd: "replayEnd",
}

// queueArguments are the headers by which RabbitMQ's clients set up a queue, each with the way to do the same in
// Sluice.
var queueArguments = map[string]string{
	"x-message-ttl":             "give each message an expiration",
	"x-expires":                 "set the policy remove-idle-after",
	"x-max-length":              "set the policy max-length",
	"x-max-length-bytes":        "set the policy max-bytes",
	"x-overflow":                "set the policy overflow",
	"x-dead-letter-exchange":    "set the policy dead-letter-queue",
	"x-dead-letter-routing-key": "set the policy dead-letter-queue",
	"x-max-age":                 "there are no streams",
	"x-stream-offset":           "there are no streams",
	"x-stream-filter":           "there are no streams",
}

func checkQueueArguments(f *frame.Frame) error {
	for _, h := range f.Headers {
		if advice, found := queueArguments[h.Name]; found {
			return fmt.Errorf("Sluice does not take RabbitMQ's %s: %s", h.Name, advice) //nolint:staticcheck // a name
		}
		if h.Name == "x-queue-type" && h.Value == "stream" {
			return errors.New("x-queue-type is stream, but there are no streams: use a queue or a durable subscription")
		}
	}
	return nil
}

// termsOf reads what a SUBSCRIBE asks for, in the words of any of the brokers.
func (c *connection) termsOf(f *frame.Frame) (s link.Subscription, err error) {
	s.Prefetch, s.Converts = unstated, true
	if err := cmp.Or(checkQueueArguments(f), readOptions(f, &s), c.readSources(f, &s)); err != nil {
		return s, err
	}
	if s.Browser && c.version == frame.V10 {
		return s, errors.New("browsing needs STOMP 1.1 or later: connect with accept-version:1.2")
	}
	if err := c.readName(f, &s); err != nil {
		return s, err
	}
	if s.Sources[0].Scheme() == message.Queue {
		// A client of ActiveMQ that writes exclusive for activemq.exclusive must not lose its queue.
		s.AutoDelete = isTrue(f.Get("auto-delete")) || isTrue(f.Get("exclusive")) && c.names.Dialect == dialect.RabbitMQ
	}
	s.Prefetch = c.prefetch(f, &s)
	return s, nil
}

func readOptions(f *frame.Frame, s *link.Subscription) error {
	seen := map[string]bool{}
	for _, h := range f.Headers {
		option, found := strings.CutPrefix(h.Name, "activemq.")
		if !found {
			option = optionHeaders[h.Name]
		}
		if seen[option] {
			continue // of repeats, the first counts
		}
		seen[option] = true
		if _, err := dialect.SetOption(s, option, h.Value); err != nil {
			return fmt.Errorf("%s %w", h.Name, err)
		}
	}
	return nil
}

func (c *connection) readSources(f *frame.Frame, s *link.Subscription) error {
	destination, err := required(f, "destination")
	if err != nil {
		return err
	}
	scheme, err := routingScheme(f.Get("subscription-type"))
	return cmp.Or(err, c.names.Sources(destination, cmp.Or(scheme, message.Queue), s))
}

// routingScheme reads Artemis's word for the kind of a bare name.
func routingScheme(routingType string) (message.Scheme, error) {
	switch strings.ToUpper(strings.TrimSpace(routingType)) {
	case "", "ANYCAST":
		return message.Queue, nil
	case "MULTICAST":
		return message.Topic, nil
	}
	return "", fmt.Errorf("routing type %.40q is neither ANYCAST nor MULTICAST", routingType)
}

// ownName is the name of a durable subscription that belongs to the client id.
func ownName(f *frame.Frame) string {
	return cmp.Or(f.Get("activemq.subscriptionName"), f.Get("durable-subscription-name"), f.Get("durable-subscriber-name"))
}

// isDurable reads RabbitMQ's header, which has two names.
func isDurable(f *frame.Frame) bool { return isTrue(f.Get("durable")) || isTrue(f.Get("persistent")) }

// readName finds the durable or shared subscription that a frame names. A shared one is Global, which means that no
// client id is part of its name, since only one connection can have a client id.
func (c *connection) readName(f *frame.Frame, s *link.Subscription) error {
	own, shared := ownName(f), f.Get("sluice.shared")
	onTopic := slices.ContainsFunc(s.Sources, message.Address.IsTopic)
	outlasts := strings.EqualFold(f.Get("auto-delete"), "false")
	switch {
	case own != "" && shared != "":
		return errors.New("activemq.subscriptionName cannot go with sluice.shared: add sluice.durable:true instead")
	case own != "" && c.clientID == "" && onTopic:
		// As on ActiveMQ, no later connection can come back for it, so it may as well end with this one.
	case own != "":
		s.Name, s.Durable = own, true
	case shared != "":
		s.Name, s.Durable, s.Shared, s.Global = shared, isTrue(f.Get("sluice.durable")), true, true
	case onTopic && (f.Get("x-queue-name") != "" || isDurable(f) && outlasts):
		s.Name = cmp.Or(f.Get("x-queue-name"), f.Get("id")+"@"+f.Get("destination"))
		s.Durable, s.Shared, s.Global, s.Fixed = outlasts, true, true, true
	}
	return nil
}

func (c *connection) prefetch(f *frame.Frame, s *link.Subscription) int {
	_, counted := f.Lookup("prefetch-count")
	switch {
	case s.Prefetch == 0 && counted, s.Prefetch == unstated && c.names.Dialect == dialect.RabbitMQ:
		return math.MaxInt32 // no limit
	case s.Prefetch != unstated:
		return s.Prefetch
	case strings.TrimSpace(f.Get("consumer-window-size")) == "0": // Artemis's way to ask for one at a time
		return 1
	case s.Browser:
		return browserPrefetch
	case s.Name != "":
		return durablePrefetch
	case s.Sources[0].IsTopic():
		return topicPrefetch
	}
	return queuePrefetch
}
