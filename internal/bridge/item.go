package bridge

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/message"
)

// Item names something that the bridge moves: a queue, a durable subscription, a topic's live traffic, or the jobs.
type Item struct {
	// Address is a queue or a topic. The scheduler's topic stands for the jobs.
	Address message.Address
	// Subscription names a durable subscription to the topic, together with ClientID unless it is shared by all clients.
	ClientID, Subscription string
}

// jobs is the item of the scheduled messages.
var jobs = Item{Address: message.SchedulerTopic}

func (i Item) isQueue() bool { return !i.Address.IsTopic() }
func (i Item) isTopic() bool { return i.Address.IsTopic() && i.Subscription == "" && i != jobs }

// canonical is the same for all spellings of a subscription's list of topics.
func (i Item) canonical() Item {
	if i.Subscription == "" {
		return i
	}
	var topics []string
	for topic := range strings.SplitSeq(string(i.Address), ",") {
		topics = append(topics, strings.TrimPrefix(strings.TrimSpace(topic), string(message.Topic)))
	}
	slices.Sort(topics)
	i.Address = message.Topic.Address(strings.Join(slices.Compact(topics), ","))
	return i
}

// String is the item as ParseChoice reads it.
func (i Item) String() string {
	switch {
	case i.Subscription == "":
		return string(i.Address)
	case i.ClientID == "":
		return string(i.Address) + "?subscription=" + url.QueryEscape(i.Subscription)
	}
	return string(i.Address) + "?client-id=" + url.QueryEscape(i.ClientID) + "&subscription=" + url.QueryEscape(i.Subscription)
}

// Choice is an argument that picks items.
type Choice struct {
	Item
	// Into is where the messages go in place of the destination or subscription of the same name.
	Into message.Address
	// Selector is that of a subscription which the source does not list. It is nil unless it was given.
	Selector *string
}

// ParseChoice reads a queue's name or pattern, /topic/NAME, or /topic/NAME?client-id=ID&subscription=NAME. The option
// to=DESTINATION may follow any of them.
func ParseChoice(text string) (c Choice, err error) {
	name, query, _ := strings.Cut(text, "?")
	c.Address, err = parseAddress(name)
	if err != nil {
		return c, err
	}
	options, err := url.ParseQuery(query)
	if err != nil {
		return c, fmt.Errorf("%.200q: %w", text, err)
	}
	for option := range options {
		switch value := options.Get(option); option {
		case "client-id":
			c.ClientID = value
		case "subscription":
			c.Subscription = value
		case "selector":
			c.Selector = &value
		case "to":
			c.Into, err = parseAddress(value)
		default:
			err = fmt.Errorf("there is no option %.40q: see client-id, subscription, selector and to", option)
		}
		if err != nil {
			return c, fmt.Errorf("%.200q: %w", text, err)
		}
	}
	return c, c.check(text)
}

func (c Choice) check(text string) error {
	switch {
	case c.Subscription == "" && (c.ClientID != "" || c.Selector != nil), c.Subscription != "" && c.isQueue():
		return fmt.Errorf("%.200q: write a durable subscription as /topic/NAME?client-id=ID&subscription=NAME", text)
	case c.Into.IsPattern(), c.Into != "" && c.Item == jobs:
		return fmt.Errorf("%.200q: the option to names one destination, and does not apply to jobs", text)
	case c.Address.IsAdvisory(), c.Address.IsStatistics():
		return fmt.Errorf("%.200q belongs to its broker, and cannot be moved", text)
	}
	return nil
}

func parseAddress(text string) (message.Address, error) {
	kind, name, err := dialect.ActiveMQ.Split(text, dialect.Kind{Scheme: message.Queue})
	address := kind.Scheme.Address(name)
	if err == nil && address.IsTemporary() {
		err = fmt.Errorf("%.200q is temporary, and ends with its connection", text)
	}
	return address, cmp.Or(err, address.Check())
}

// covers reports whether the choice picks an item. A topic's pattern is one item, and a queue's picks many.
func (c Choice) covers(i Item) bool {
	return c.Item == i || c.isQueue() && i.isQueue() && c.Address.Matches(i.Address)
}

// Stock is an item as a broker has it.
type Stock struct {
	Item
	// Selector and NoLocal are a subscription's. Attaching with any others would empty it.
	Selector string
	NoLocal  bool
	Count    Count

	into     message.Address
	queue    string // It is the name by which Artemis knows a subscription.
	named    bool   // Its terms are the user's, since the source does not list them.
	obstacle string // It says why the item cannot be moved.
}

// Count is how many messages an item holds, those that consumers have not acknowledged included.
type Count struct {
	Least int64
	Exact bool
}

func exactly(n int64) Count { return Count{n, true} }

func (c Count) String() string {
	switch {
	case c.Exact:
		return fmt.Sprint(c.Least)
	case c.Least > 0:
		return fmt.Sprint(c.Least, "+")
	}
	return "?"
}
