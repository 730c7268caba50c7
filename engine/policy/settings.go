package policy

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // so that every node knows the zone that one has accepted
	"unicode"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/units"
)

const (
	maxRetain          = 1000
	maxDuplicateWindow = 10_000_000
	ownName            = "{name}" // in the name of a dead-letter queue or of a target, that of the destination which the message leaves
	either             = message.Scheme("")
)

// settings lists what a policy can say. Keys are stored in the log, so one may be added but never renamed.
var settings = []setting{
	define("max-length", either, count, func(r *Rules) *int64 { return &r.MaxLength }),
	define("max-bytes", either, size, func(r *Rules) *int64 { return &r.MaxBytes }),
	define("overflow", either, overflow, func(r *Rules) *Overflow { return &r.Overflow }),
	define("max-failures", either, upTo(math.MaxInt32), func(r *Rules) *int { return &r.MaxFailures }),
	define("nack-retries", either, upTo(math.MaxInt32), func(r *Rules) *int { return &r.NackRetries }),
	define("backoff", either, duration, func(r *Rules) *time.Duration { return &r.Backoff }),
	define("max-backoff", either, duration, func(r *Rules) *time.Duration { return &r.MaxBackoff }),
	define("dead-letter-queue", either, queueName, func(r *Rules) *message.Address { return &r.DeadLetterQueue }),
	define("duplicate-window", either, upTo(maxDuplicateWindow), func(r *Rules) *int { return &r.DuplicateWindow }),
	define("declare", either, onOff, func(r *Rules) *bool { return &r.Declare }),
	define(ForwardKey, either, forwarding, func(r *Rules) **Forwarding { return &r.Forward }),
	define("forward-only", either, onOff, func(r *Rules) *bool { return &r.ForwardOnly }),
	define("mirror", message.Queue, onOff, func(r *Rules) *bool { return &r.Mirror }),
	define("together", either, label, func(r *Rules) *string { return &r.Together }),
	define("remove-idle-after", either, duration, func(r *Rules) *time.Duration { return &r.RemoveIdleAfter }),
	define("time-zone", either, zone, func(r *Rules) **time.Location { return &r.TimeZone }),
	define("retain", message.Topic, upTo(maxRetain), func(r *Rules) *int { return &r.Retain }),
	define("max-pending", message.Topic, bound, func(r *Rules) *int64 { return &r.MaxPendingBytes }),
	define("slow-subscriber", message.Topic, dropForSlow, func(r *Rules) *bool { return &r.DropForSlow }),
	define("advise-delivered", either, onOff, func(r *Rules) *bool { return &r.AdviseDelivered }),
	define("advise-consumed", either, onOff, func(r *Rules) *bool { return &r.AdviseConsumed }),
	define("advise-no-consumer", either, onOff, func(r *Rules) *bool { return &r.AdviseNoConsumer }),
	define("trace", either, offOn, func(r *Rules) *bool { return &r.Untraced }),
	define("trace-headers", either, names, func(r *Rules) *[]string { return &r.TraceHeaders }),
}

// Keys lists the settings that a policy can have.
func Keys() []string {
	keys := make([]string, len(settings))
	for i, s := range settings {
		keys[i] = s.key
	}
	return keys
}

// setting ties a key to a field of Rules.
type setting struct {
	key    string
	only   message.Scheme
	parse  func(into *Rules, text string) error
	format func(from *Rules) string
	assign func(into, from *Rules)
}

func define[T any](key string, only message.Scheme, n notation[T], field func(*Rules) *T) setting {
	return setting{
		key:    key,
		only:   only,
		parse:  func(into *Rules, text string) (err error) { *field(into), err = n.parse(text); return err },
		format: func(from *Rules) string { return n.format(*field(from)) },
		assign: func(into, from *Rules) { *field(into) = *field(from) },
	}
}

// notation reads one kind of value from text, and writes each value in a single spelling that it can read again.
type notation[T any] struct {
	parse  func(string) (T, error)
	format func(T) string
}

var (
	count       = notation[int64]{units.Count, decimal}
	size        = notation[int64]{units.Size, decimal}
	bound       = notation[int64]{parseBound, decimal}
	duration    = notation[time.Duration]{units.Duration, time.Duration.String}
	onOff       = notation[bool]{units.Switch, strconv.FormatBool}
	offOn       = notation[bool]{parseOff, func(off bool) string { return strconv.FormatBool(!off) }}
	names       = notation[[]string]{parseNames, func(names []string) string { return strings.Join(names, ",") }}
	queueName   = notation[message.Address]{parseQueueName, func(a message.Address) string { return string(a) }}
	label       = notation[string]{func(text string) (string, error) { return text, nil }, strings.Clone}
	zone        = notation[*time.Location]{parseZone, (*time.Location).String}
	forwarding  = notation[*Forwarding]{parseForwarding, (*Forwarding).String}
	overflow    = choice([]string{string(Block), string(Reject), string(DropOldest)}, Block, Reject, DropOldest)
	dropForSlow = choice([]string{"close", string(DropOldest)}, false, true)
)

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

func upTo(limit int64) notation[int] {
	return notation[int]{func(text string) (int, error) {
		n, err := units.Count(text)
		if n > limit {
			return 0, fmt.Errorf("%d is too many: the most is %d", n, limit)
		}
		return int(n), err
	}, strconv.Itoa}
}

func choice[T comparable](words []string, values ...T) notation[T] {
	return notation[T]{func(text string) (value T, err error) {
		i := slices.Index(words, strings.ToLower(text))
		if i < 0 {
			return value, fmt.Errorf("%q is not one of %s", text, strings.Join(words, ", "))
		}
		return values[i], nil
	}, func(value T) string { return words[slices.Index(values, value)] }}
}

func parseOff(text string) (bool, error) {
	on, err := units.Switch(text)
	return !on, err
}

// parseNames reads a list of headers' names, which commas or spaces part.
func parseNames(text string) ([]string, error) {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }), nil
}

func parseBound(text string) (int64, error) {
	n, err := units.Size(text)
	if err == nil && n == 0 {
		err = fmt.Errorf("%q would leave no room: give a size above 0", text)
	}
	return n, err
}

func parseZone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || zone == time.Local {
		return nil, fmt.Errorf("%q is not the name of a time zone: write it like Europe/Berlin or UTC", name)
	}
	return zone, nil
}

func parseQueueName(text string) (message.Address, error) {
	queue := readAddress(text)
	switch {
	case queue.Scheme() != message.Queue || queue.IsPattern() || queue.IsStatistics():
		return "", fmt.Errorf("%q does not name one ordinary queue: write it like DLQ.orders or DLQ.%s", text, ownName)
	case hasUnknownPlaceholder(text):
		return "", unknownPlaceholder(text)
	case queue.Name() == ownName:
		return "", fmt.Errorf("a queue cannot be its own dead-letter queue: write it like DLQ.%s", ownName)
	}
	return queue, queue.Check()
}

// readAddress takes a bare name for that of a queue.
func readAddress(text string) message.Address {
	if message.Address(text).Scheme() != "" {
		return message.Address(text)
	}
	if name, isTopic := strings.CutPrefix(text, "/topic/"); isTopic {
		return message.Topic.Address(name)
	}
	return message.Queue.Address(strings.TrimPrefix(text, "/queue/"))
}

func hasUnknownPlaceholder(text string) bool {
	return strings.ContainsAny(strings.ReplaceAll(text, ownName, ""), "{}")
}

func unknownPlaceholder(text string) error {
	return fmt.Errorf("%q holds an unknown placeholder: the only one is %s", text, ownName)
}

// fillIn puts a destination's name in place of each placeholder.
func fillIn(template, destination message.Address) message.Address {
	return message.Address(strings.ReplaceAll(string(template), ownName, destination.Name()))
}
