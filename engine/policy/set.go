package policy

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

const defaultMaxBackoff = time.Minute

var (
	defaults = Rules{
		Overflow: Block,
		// The waits before the last failure add up to just over ten minutes, which outlasts most outages of a consumer's database.
		Redelivery:      link.Redelivery{MaxFailures: 20, Prompt: link.PromptRetries, Backoff: 2 * time.Second},
		DeadLetterQueue: message.Queue.Address("ActiveMQ.DLQ"),
		MaxPendingBytes: 64 << 20,
		DuplicateWindow: 100_000,
	}
	advisoryDefaults = func() Rules {
		r := defaults
		r.MaxLength, r.MaxBytes, r.Overflow, r.DropForSlow = 250_000, 256<<20, DropOldest, true
		r.Untraced = true
		return r
	}()
	sharedDefaults         = new(defaults).withBackoffLimit()
	sharedAdvisoryDefaults = new(advisoryDefaults).withBackoffLimit()
)

// Set is policies with different patterns. It never changes, so goroutines may share it. The zero Set gives
// every destination the defaults.
type Set struct {
	policies []Policy // the least specific first
}

// With returns the set with one more policy.
func (s Set) With(p Policy) (Set, error) {
	i, taken := slices.BinarySearchFunc(s.policies, p, bySpecificity)
	if taken {
		return s, fmt.Errorf("%s has a policy already: put its settings in one entry", p.pattern)
	}
	return Set{slices.Concat(s.policies[:i], []Policy{p}, s.policies[i:])}, nil
}

// Len is the number of policies.
func (s Set) Len() int { return len(s.policies) }

// For works out the rules of a destination. It visits every policy, so keep the result with the destination.
// Destinations that no policy covers share their rules, so the result must not be changed.
func (s Set) For(destination message.Address) *Rules {
	base, shared := &defaults, sharedDefaults
	if destination.IsAdvisory() {
		base, shared = &advisoryDefaults, sharedAdvisoryDefaults
	}
	var rules *Rules
	for i := range s.policies {
		if p := &s.policies[i]; p.covers(destination) {
			if rules == nil {
				rules = new(*base)
			}
			p.apply(rules)
		}
	}
	if rules == nil {
		return shared
	}
	rules.DeadLetterQueue = deadLetterQueue(rules.DeadLetterQueue, destination)
	return rules.withBackoffLimit()
}

// withBackoffLimit makes the first wait and the longest agree, and returns r.
func (r *Rules) withBackoffLimit() *Rules {
	if r.Backoff > 0 && r.MaxBackoff == 0 {
		r.MaxBackoff = max(defaultMaxBackoff, r.Backoff)
	}
	r.Backoff = min(r.Backoff, r.MaxBackoff)
	return r
}

// Declared lists the destinations that must always exist.
func (s Set) Declared() (addresses []message.Address) {
	for _, p := range s.policies {
		if p.values.Declare {
			addresses = append(addresses, p.pattern)
		}
	}
	return addresses
}

// deadLetterQueue fills in the destination's name. Dead letters must have somewhere to go, so a result that
// is too long or holds a subscription's wildcard gives way to the default.
func deadLetterQueue(template, destination message.Address) message.Address {
	queue := fillIn(template, destination)
	if queue.Check() != nil || queue.IsPattern() {
		return defaults.DeadLetterQueue
	}
	return queue
}

// Encode writes the set for the log: each pattern, its keys and values, and an empty key.
func (s Set) Encode() []byte {
	w := packed.Writer(nil).Uint(uint64(len(s.policies)))
	for _, p := range s.policies {
		w = w.String(string(p.pattern))
		for i, setting := range settings {
			if p.has(i) {
				w = w.String(setting.key).String(setting.format(&p.values))
			}
		}
		w = w.String("")
	}
	return w
}

// Decode reads what Encode wrote, and keeps no hold on data. No data is the zero Set.
func Decode(data []byte) (Set, error) {
	var set Set
	if len(data) == 0 {
		return set, nil
	}
	r := packed.NewReader(slices.Clone(data))
	for range r.Count() {
		p, err := New(message.Address(r.String()))
		for key := r.String(); err == nil && key != ""; key = r.String() {
			err = p.Set(key, r.String())
		}
		if err == nil {
			set, err = set.With(p)
		}
		if err != nil {
			return Set{}, fmt.Errorf("stored policies: %w", err)
		}
	}
	if r.Failed() || r.More() {
		return Set{}, errors.New("stored policies are damaged")
	}
	return set, nil
}
