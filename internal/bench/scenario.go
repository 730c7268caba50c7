package bench

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/sluicemq/sluice/internal/config"
)

// Scenario is a named shape of load.
type Scenario struct {
	Name, About string
	Shape
	Changes []string // It lists the differences from the named shape, each as flag=value.

	plan   plan
	series series // It is set if the plan is repeating.
}

// plan is the order in which a run does things.
type plan int

const (
	streaming   plan = iota // Consumers take messages as they come.
	backlogging             // All is sent before any consumer starts.
	idling                  // Consumers wait a while before anything is sent.
	repeating               // One client makes one round trip after another.
)

// Default is what runs if nothing is named.
var Default = []string{"transient", "durable", "latency-persistent"}

func transient(s Shape) Shape {
	s.Size, s.Prefetch, s.Ahead = cmp.Or(s.Size, 128), cmp.Or(s.Prefetch, 10_000), cmp.Or(s.Ahead, 10_000)
	return s
}

func durable(s Shape) Shape {
	s.Persistent, s.Ack = true, true
	s.Size, s.Window, s.Prefetch, s.Ahead = cmp.Or(s.Size, 1<<10), cmp.Or(s.Window, 1000), cmp.Or(s.Prefetch, 1000), cmp.Or(s.Ahead, 5000)
	return s
}

func roundTrip(name, about string, series series, s Shape) Scenario {
	s.Size, s.Window, s.Prefetch, s.Ack = 1<<10, 1, 10, true
	return Scenario{Name: name, About: about, Shape: s, plan: repeating, series: series}
}

// Sets are the names that stand for several scenarios.
var Sets = []struct {
	Name      string
	Scenarios []Scenario
}{
	{"standard", []Scenario{
		{Name: "transient", About: "one to one, 128 B, neither confirmed nor acknowledged", Shape: transient(Shape{})},
		{Name: "durable", About: "one to one, 1 KiB, persistent, 1,000 unconfirmed, acknowledged", Shape: durable(Shape{})},
		{Name: "fanout", About: "a topic with 20 subscribers, 256 B", Shape: transient(Shape{Kind: Topic, Consumers: 20, Size: 256, Prefetch: 2000, Ahead: 2000})},
		{Name: "many-queues", About: "100 queues over 4 + 4 connections, 512 B, persistent",
			Shape: durable(Shape{Destinations: 100, Connections: 4, Size: 512, Window: 50, Prefetch: 100, Ahead: 100})},
		{Name: "durable-sync", About: "16 producers that wait for each confirm, 4 consumers", Shape: durable(Shape{Producers: 16, Consumers: 4, Window: 1, Ahead: 250})},
		{Name: "large", About: "one to one, 256 KiB, persistent", Shape: durable(Shape{Size: 256 << 10, Window: 32, Prefetch: 32, Ahead: 128})},
		{Name: "latency-transient", About: "transient, at 5,000 a second", Shape: transient(Shape{Rate: 5000})},
		{Name: "latency-persistent", About: "durable, at 1,000 a second", Shape: durable(Shape{Rate: 1000})},
	}},
	{"memory", []Scenario{
		{Name: "backlog", About: "4 producers store 1,000,000 messages of 1 KiB, then one consumer takes them", plan: backlogging,
			Shape: Shape{Producers: 4, Count: 1_000_000, Size: 1 << 10, Persistent: true, Window: 1000, Ack: true, Prefetch: 1000}},
		{Name: "idle", About: "10,000 connections that wait on 100 queues", plan: idling,
			Shape: Shape{Destinations: 100, Consumers: 100, Count: 1000, Size: 128, Prefetch: 10}},
	}},
	{"features", []Scenario{
		{Name: "selectors", About: "durable, to 10 consumers that each select a tenth", Shape: durable(Shape{Consumers: 10, Selectors: true})},
		{Name: "transactions", About: "durable, from 4 producers that commit every 100 messages", Shape: durable(Shape{Producers: 4, Transaction: 100})},
		{Name: "priorities", About: "durable, with 10 priorities", Shape: durable(Shape{Priorities: 10})},
		{Name: "groups", About: "durable, in 100 groups over 4 consumers", Shape: durable(Shape{Consumers: 4, Groups: 100})},
		{Name: "delayed", About: "durable, 128 B, each held back for 100 ms", Shape: durable(Shape{Size: 128, Delay: 100 * time.Millisecond, Ahead: 100_000})},
		{Name: "durable-subscriptions", About: "durable, to a topic with 4 durable subscriptions", Shape: durable(Shape{Kind: DurableTopic, Consumers: 4})},
		{Name: "virtual-topics", About: "durable, to a virtual topic with 4 queues", Shape: durable(Shape{Kind: VirtualTopic, Consumers: 4})},
		{Name: "wildcards", About: "10,000 topics, each with a subscriber that has a wildcard",
			Shape: transient(Shape{Kind: Topic, Wildcards: true, Destinations: 10_000, Connections: 4, Prefetch: 100, Ahead: 10})},
		{Name: "prefetch-1", About: "durable, to 4 consumers that take one message at a time", Shape: durable(Shape{Consumers: 4, Prefetch: 1})},
		{Name: "churn", About: "durable, from 16 producers that connect anew for each message", Shape: durable(Shape{Producers: 16, Reconnect: 1})},
	}},
	{"round-trips", []Scenario{
		roundTrip("connect-send", "connect, send one persistent message, wait for its confirm, disconnect", connectAndSend, Shape{Persistent: true}),
		roundTrip("connect-send-busy", "the same, beside a producer that waits for each confirm", connectAndSend, Shape{Persistent: true, Producers: 2}),
		roundTrip("subscribe", "subscribe to a queue and unsubscribe", subscribeAndLeave, Shape{}),
		roundTrip("request-reply", "a request, and its reply on a new temporary queue", requestAndReply, Shape{}),
		roundTrip("receive-send", "move a persistent message to another queue in a transaction", receiveAndSend, Shape{Persistent: true, Destinations: 2}),
	}},
}

// Choose finds scenarios by their names or their sets'. It changes them by the flags of Shape.AddFlags that were given.
func Choose(names []string, given *pflag.FlagSet) (chosen []Scenario, err error) {
	var known []string
	byName := map[string][]Scenario{}
	for _, set := range Sets {
		for _, s := range set.Scenarios {
			known, byName[s.Name] = append(known, s.Name), []Scenario{s}
		}
		known, byName[set.Name] = append(known, set.Name), set.Scenarios
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no scenario %.40q: %s", name, config.Suggest(name, known))
		}
		for _, s := range byName[name] {
			if err := s.change(given); err != nil {
				return nil, fmt.Errorf("%s: %w", s.Name, err)
			}
			chosen = append(chosen, s)
		}
	}
	return chosen, nil
}

func (s *Scenario) change(given *pflag.FlagSet) (err error) {
	s.Kind, s.Destinations, s.Producers, s.Consumers = cmp.Or(s.Kind, Queue), max(s.Destinations, 1), max(s.Producers, 1), max(s.Consumers, 1)
	own := pflag.NewFlagSet(s.Name, pflag.ContinueOnError)
	s.AddFlags(own)
	given.Visit(func(f *pflag.Flag) {
		if mine := own.Lookup(f.Name); mine != nil && mine.Value.String() != f.Value.String() {
			err = cmp.Or(err, mine.Value.Set(f.Value.String()))
			s.Changes = append(s.Changes, f.Name+"="+f.Value.String())
			if s.IsRoundTrip() && !slices.Contains([]string{"size", "count", "persistent"}, f.Name) {
				err = cmp.Or(err, fmt.Errorf("a round trip takes --size, --count and --persistent, but not --%s", f.Name))
			}
		}
	})
	return cmp.Or(err, s.check())
}

// Catalogue lists the scenarios for a person.
func Catalogue() string {
	var text strings.Builder
	for _, set := range Sets {
		fmt.Fprintf(&text, "\n%s:\n", set.Name)
		for _, s := range set.Scenarios {
			fmt.Fprintf(&text, "  %-22s %s\n", s.Name, s.About)
		}
	}
	return strings.TrimSuffix(text.String(), "\n")
}

// MeasuresMemory reports whether the broker's memory is one of the scenario's main figures.
func (s Scenario) MeasuresMemory() bool { return s.plan == backlogging || s.plan == idling }

// IsRoundTrip reports whether the scenario's latency is that of a whole round trip.
func (s Scenario) IsRoundTrip() bool { return s.plan == repeating }
