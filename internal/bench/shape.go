package bench

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/bench/load"
	"github.com/sluicemq/sluice/internal/units"
)

// Limits on a shape, which keep the load's own memory within reason.
const (
	maxSize    = 1 << 30
	maxClients = 1_000_000
	maxGroups  = 100_000
	maxTallies = 20_000_000
	maxSetting = 1_000_000_000
)

// Shape is what a scenario sends, and how. AddFlags explains the fields.
type Shape struct {
	Kind                                            Kind
	Destinations, Producers, Consumers, Connections int
	Size                                            int
	Persistent, Ack                                 bool
	Window, Prefetch, Ahead, Rate, Count            int

	Selectors, Wildcards                       bool
	Transaction, Priorities, Groups, Reconnect int
	Delay                                      time.Duration
}

// Kind is a kind of destination.
type Kind string

// The kinds. Each consumer of any but a queue gets every message.
const (
	Queue        Kind = "queue"
	Topic        Kind = "topic"
	DurableTopic Kind = "durable-topic"
	VirtualTopic Kind = "virtual-topic"
)

// AddFlags makes a flag of each field.
func (s *Shape) AddFlags(f *pflag.FlagSet) {
	f.StringVar((*string)(&s.Kind), "kind", string(s.Kind), "send to a `KIND` of destination: queue, topic, durable-topic or virtual-topic")
	f.Var(number{&s.Size, units.Size}, "size", "make each body of this `SIZE`, such as 100 or 4KiB")
	for _, flag := range []struct {
		field      *int
		name, help string
	}{
		{&s.Destinations, "destinations", "use `N` destinations"},
		{&s.Producers, "producers", "give each destination `N` producers"},
		{&s.Consumers, "consumers", "give each destination `N` consumers"},
		{&s.Connections, "connections", "let the producers share `N` connections, and the consumers as many; 0 is one each"},
		{&s.Window, "window", "let each producer have `N` sends unconfirmed; 0 asks for no confirms"},
		{&s.Prefetch, "prefetch", "give each consumer a prefetch or credit of `N`"},
		{&s.Ahead, "ahead", "let each producer be `N` messages ahead of its consumers; 0 is any number"},
		{&s.Rate, "rate", "send `N` messages a second in all; 0 is as many as the broker takes"},
		{&s.Count, "count", "send `N` messages in all, with no warm-up; 0 goes by --duration"},
		{&s.Transaction, "transaction", "send in transactions of `N` messages, and wait for each commit"},
		{&s.Priorities, "priorities", "use `N` priorities in turn"},
		{&s.Groups, "groups", "use `N` message groups in turn"},
		{&s.Reconnect, "reconnect", "let each producer connect anew after every `N` messages"},
	} {
		f.Var(number{flag.field, units.Count}, flag.name, flag.help)
	}
	f.BoolVar(&s.Persistent, "persistent", s.Persistent, "mark messages as persistent")
	f.BoolVar(&s.Ack, "ack", s.Ack, "acknowledge each message")
	f.BoolVar(&s.Selectors, "selectors", s.Selectors, "let each consumer select its own part of the messages")
	f.BoolVar(&s.Wildcards, "wildcards", s.Wildcards, "subscribe to topics with a wildcard")
	f.DurationVar(&s.Delay, "delay", s.Delay, "have the broker hold each message back for `DURATION`")
}

// number is a flag that is read as settings are.
type number struct {
	field *int
	parse func(string) (int64, error)
}

func (n number) Type() string   { return "int" }
func (n number) String() string { return strconv.Itoa(*n.field) }

func (n number) Set(text string) error {
	value, err := n.parse(text)
	*n.field = int(value)
	if value > max(maxSetting, maxSize) {
		return errors.New("it is over a billion")
	}
	return err
}

func (s *Scenario) check() error {
	confirmed := s.Window > 0 || s.Transaction > 0
	for _, rule := range []struct {
		broken bool
		advice string
	}{
		{!slices.Contains([]Kind{Queue, Topic, DurableTopic, VirtualTopic}, s.Kind), "--kind is queue, topic, durable-topic or virtual-topic"},
		{min(s.Destinations, s.Producers, s.Consumers, s.Prefetch) < 1, "--destinations, --producers, --consumers and --prefetch are at least 1"},
		{s.Size < stampLen || s.Size > maxSize, fmt.Sprintf("--size is from %d, which the checks need, to 1GiB", stampLen)},
		{s.Destinations*max(s.Producers, s.Consumers) > maxClients, "there can be at most a million producers and as many consumers, over all destinations"},
		{s.Priorities > int(message.MaxPriority)+1 || s.Groups > maxGroups, "--priorities is at most 10, and --groups 100,000"},
		{float64(s.Destinations*s.Producers)*float64(s.audiences())*float64(s.lanes()) > maxTallies,
			"there are too many orders to check: lower --producers, --consumers, --destinations or --groups"},
		{s.Delay != 0 && s.Delay < time.Millisecond, "--delay is at least 1ms"},
		{s.Ahead > 0 && s.Ahead < s.Transaction, "a --transaction must fit in --ahead, for its messages are not delivered until it ends"},
		{s.Selectors && s.Kind == VirtualTopic, "--selectors would leave messages in the queues of a virtual topic"},
		{s.Wildcards && s.Kind != Topic && s.Kind != DurableTopic, "--wildcards needs --kind topic or durable-topic"},
		{s.Reconnect > 0 && (!confirmed || s.Connections > 0), "--reconnect needs confirms, and a connection for each producer: set --window, and --connections 0"},
		{s.MeasuresMemory() && s.Count == 0, "--count is at least 1"},
		{s.plan == backlogging && (s.Kind != Queue || !confirmed || s.Ahead > 0), "a backlog needs --kind queue, a --window, and --ahead 0"},
	} {
		if rule.broken {
			return errors.New(rule.advice)
		}
	}
	return nil
}

// audiences is how many times each message is delivered.
func (s *Shape) audiences() int {
	if s.Kind == Queue || s.Selectors {
		return 1
	}
	return s.Consumers
}

// lanes is how many combinations of priority, group and selector value a producer's messages take in turn. Order is
// promised only within one such lane.
func (s *Shape) lanes() int { return max(s.Priorities, 1) * max(s.Groups, 1) * s.parts() }

func (s *Shape) parts() int {
	if s.Selectors {
		return s.Consumers
	}
	return 1
}

// part is the consumer that selects a lane.
func (s *Shape) part(lane int) int { return lane % s.parts() }

// group is a lane's group. A group has only one part, or its consumer would not select all of it.
func (s *Shape) group(lane int) int { return lane % (s.parts() * max(s.Groups, 1)) }

func (s *Shape) marks() []load.Marks {
	marks := make([]load.Marks, s.lanes())
	for lane := range marks {
		if s.Selectors {
			marks[lane].Part = partName(s.part(lane))
		}
		if s.Groups > 0 {
			marks[lane].Group = fmt.Sprint("g", s.group(lane))
		}
		if s.Priorities > 0 {
			marks[lane].Priority = new(uint8(lane / (len(marks) / s.Priorities)))
		}
	}
	return marks
}

func partName(part int) string { return fmt.Sprint("p", part) }
