package alert

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/units"
	"github.com/sluicemq/sluice/internal/waits"
)

// limits are the thresholds for one subject. Zero turns a rule off.
type limits struct {
	depthRising, inflow, oldestMessage, noConsumer time.Duration
	inflowRatio                                    float64
	deadLetters, newQueues                         int64
	within                                         time.Duration // Both counts are over this time.
	slow                                           [len(waits.Stages{})]time.Duration

	unacknowledged, notReading, oldTwin, lifetime time.Duration
	absent, silent, remoteLag, resolveAfter       time.Duration

	nodeDown, tooFewReplicas, diskStalled, diskFilling, certificateExpiring time.Duration
}

var defaults = limits{
	depthRising: 5 * time.Minute, inflow: 5 * time.Minute, inflowRatio: 2, oldestMessage: 15 * time.Minute, noConsumer: 5 * time.Minute,
	deadLetters: 1, newQueues: 50, within: time.Minute, slow: [...]time.Duration{waits.Delivery: 5 * time.Minute, waits.Acknowledgement: 0},
	unacknowledged: 2 * time.Minute, notReading: 2 * time.Minute, oldTwin: 2 * time.Minute,
	absent: time.Minute, silent: 30 * time.Second, remoteLag: 30 * time.Second, resolveAfter: time.Minute,
	nodeDown: 30 * time.Second, tooFewReplicas: time.Minute, diskStalled: 10 * time.Second, diskFilling: 4 * time.Hour, certificateExpiring: 14 * 24 * time.Hour,
}

// scope is the patterns, besides that of the broker, by which a threshold can differ.
type scope uint8

const (
	byBroker      scope = 0
	byDestination scope = 1
	byClient      scope = 2
	byAny               = byDestination | byClient
)

type threshold struct {
	key   string
	scope scope
	parse func(text string) (func(*limits), error)
}

var thresholds = []threshold{
	define("depth-rising", byDestination, orOff(span), func(l *limits) *time.Duration { return &l.depthRising }),
	define("inflow", byDestination, orOff(span), func(l *limits) *time.Duration { return &l.inflow }),
	define("inflow-ratio", byDestination, ratio, func(l *limits) *float64 { return &l.inflowRatio }),
	define("oldest-message", byDestination, orOff(span), func(l *limits) *time.Duration { return &l.oldestMessage }),
	define("slow-delivery", byDestination, orOff(span), func(l *limits) *time.Duration { return &l.slow[waits.Delivery] }),
	define("slow-acknowledgement", byDestination, orOff(span), func(l *limits) *time.Duration { return &l.slow[waits.Acknowledgement] }),
	define("no-consumer", byDestination, orOff(span), func(l *limits) *time.Duration { return &l.noConsumer }),
	define("dead-letters", byDestination, orOff(count), func(l *limits) *int64 { return &l.deadLetters }),
	define("new-queues", byBroker, orOff(count), func(l *limits) *int64 { return &l.newQueues }),
	define("within", byDestination, span, func(l *limits) *time.Duration { return &l.within }),
	define("unacknowledged", byAny, orOff(span), func(l *limits) *time.Duration { return &l.unacknowledged }),
	define("not-reading", byAny, orOff(span), func(l *limits) *time.Duration { return &l.notReading }),
	define("old-twin", byAny, orOff(span), func(l *limits) *time.Duration { return &l.oldTwin }),
	define("lifetime", byClient, orOff(span), func(l *limits) *time.Duration { return &l.lifetime }),
	define("absent", byClient, orOff(span), func(l *limits) *time.Duration { return &l.absent }),
	define("silent", byBroker, orOff(span), func(l *limits) *time.Duration { return &l.silent }),
	define("remote-lag", byBroker, orOff(span), func(l *limits) *time.Duration { return &l.remoteLag }),
	define("node-down", byBroker, orOff(span), func(l *limits) *time.Duration { return &l.nodeDown }),
	define("too-few-replicas", byBroker, orOff(span), func(l *limits) *time.Duration { return &l.tooFewReplicas }),
	define("disk-stalled", byBroker, orOff(span), func(l *limits) *time.Duration { return &l.diskStalled }),
	define("disk-filling", byBroker, orOff(span), func(l *limits) *time.Duration { return &l.diskFilling }),
	define("certificate-expiring", byBroker, orOff(span), func(l *limits) *time.Duration { return &l.certificateExpiring }),
	define("resolve-after", byAny, span, func(l *limits) *time.Duration { return &l.resolveAfter }),
}

func define[T any](key string, s scope, parse func(string) (T, error), field func(*limits) *T) threshold {
	return threshold{key, s, func(text string) (func(*limits), error) {
		value, err := parse(text)
		return func(l *limits) { *field(l) = value }, err
	}}
}

func orOff[T any](parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (off T, err error) {
		if strings.EqualFold(text, "off") {
			return off, nil
		}
		value, err := parse(text)
		if err != nil {
			err = fmt.Errorf("%w, or write off", err)
		}
		return value, err
	}
}

var span, count = positive(units.Duration), positive(units.Count)

func positive[T ~int64](parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (T, error) {
		value, err := parse(text)
		if err == nil && value == 0 {
			err = errors.New("it cannot be zero: raise it")
		}
		return value, err
	}
}

func ratio(text string) (float64, error) {
	if r, err := strconv.ParseFloat(text, 64); err == nil && r >= 1 {
		return r, nil
	}
	return 0, fmt.Errorf("%q is not a ratio: write a number from 1 up, such as 1.5", text)
}

// Entry sets thresholds for whatever matches all its patterns.
type Entry struct {
	broker, client glob
	destination    message.Address
	expected       bool
	changes        []func(*limits)
	keys           []threshold
}

// Settings change the default thresholds. A later entry overrides an earlier one.
type Settings []Entry

// Keys lists what an entry can say, besides its destination.
func Keys() []string {
	keys := []string{"broker", "client", "expected"}
	for _, t := range thresholds {
		keys = append(keys, t.key)
	}
	return keys
}

// SetDestination narrows the entry to the destinations that a pattern covers.
func (e *Entry) SetDestination(pattern message.Address) error {
	if e.destination != "" {
		return errors.New("an entry is about queues or topics, not both")
	}
	e.destination = pattern
	return pattern.Check()
}

// Set reads the value of one of Keys.
func (e *Entry) Set(key, text string) (err error) {
	switch i := slices.IndexFunc(thresholds, func(t threshold) bool { return t.key == key }); {
	case key == "broker":
		e.broker = newGlob(text)
	case key == "client":
		e.client = newGlob(text)
	case key == "expected":
		e.expected, err = units.Switch(text)
	case i < 0:
		err = errors.New("there is no such threshold")
	default:
		var change func(*limits)
		change, err = thresholds[i].parse(text)
		e.changes = append(e.changes, change)
		e.keys = append(e.keys, thresholds[i])
	}
	return err
}

// Check refuses a finished entry that could never apply.
func (e *Entry) Check() error {
	if e.expected && (e.client.text == "" || e.destination != "") {
		return errors.New(`expected needs "client: PATTERN" in its entry, and no queue or topic`)
	}
	for _, t := range e.keys {
		switch {
		case e.destination != "" && t.scope&byDestination == 0:
			return fmt.Errorf("%s does not go by queue or topic: move it to another entry", t.key)
		case e.client.text != "" && t.scope&byClient == 0:
			return fmt.Errorf("%s does not go by client: move it to another entry", t.key)
		}
	}
	return nil
}

// of works out the limits of a subject, which need have neither a destination nor a client.
func (s Settings) of(broker, destination, client string) limits {
	l := defaults
	for i := range s {
		e := &s[i]
		if e.broker.matches(broker) && e.client.matches(client) && (e.destination == "" || e.destination.Matches(message.Address(destination))) {
			l = l.with(e.changes)
		}
	}
	return l
}

// with changes a copy, so that the limits which no setting changes need no allocation.
func (l limits) with(changes []func(*limits)) limits {
	for _, change := range changes {
		change(&l)
	}
	return l
}

// glob is a name in which * stands for any text. The zero glob matches everything, even no name.
type glob struct {
	text string
	form *regexp.Regexp
}

func newGlob(text string) glob {
	return glob{text, regexp.MustCompile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(text, "*")), `\*`, `.*`) + `$`)}
}

func (g glob) matches(name string) bool {
	return g.form == nil || name != "" && g.form.MatchString(name)
}
