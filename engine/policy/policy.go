// Package policy says how destinations behave. A Policy gives some settings to the queues or topics that
// match a pattern, a Set is all the policies of a cluster, and Rules is what a Set makes of one destination.
//
// Every policy that matches has its say, and for each setting the most specific pattern wins. The order in
// which policies are written therefore means nothing, and equal sets encode to equal bytes.
package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/message"
)

// Policy is some settings for the destinations that match a pattern.
type Policy struct {
	pattern message.Address
	given   uint64 // bit i is set if settings[i] has a value in values
	values  Rules
}

// New starts a policy that has no settings.
func New(pattern message.Address) (Policy, error) {
	if err := pattern.Check(); err != nil {
		return Policy{}, err
	}
	if pattern.IsTemporary() {
		return Policy{}, errors.New("temporary destinations take no policies")
	}
	return Policy{pattern: pattern}, nil
}

// Set gives a value, as a user writes it, to one of the settings that Keys lists.
func (p *Policy) Set(key, text string) error {
	i := slices.IndexFunc(settings, func(s setting) bool { return s.key == key })
	if i < 0 {
		return fmt.Errorf("policies have no setting %q", key)
	}
	if only := settings[i].only; only != "" && only != p.pattern.Scheme() {
		return fmt.Errorf("it applies to %ss only, not to %s", strings.TrimSuffix(string(only), "://"), p.pattern)
	}
	next := *p
	next.given |= 1 << i
	if err := settings[i].parse(&next.values, text); err != nil {
		return err
	}
	if err := next.check(); err != nil {
		return err
	}
	*p = next
	return nil
}

// check refuses settings that contradict each other or the pattern.
func (p *Policy) check() error {
	rules := advisoryDefaults
	rules.Backoff = 0 // the default gives way to any max-backoff
	p.apply(&rules)
	switch {
	case rules.MaxBackoff != 0 && rules.MaxBackoff < rules.Backoff:
		return fmt.Errorf("max-backoff (%s) is shorter than backoff (%s)", rules.MaxBackoff, rules.Backoff)
	case rules.DeadLetterQueue == p.pattern && p.pattern != defaults.DeadLetterQueue:
		return fmt.Errorf("%s cannot be its own dead-letter queue", p.pattern)
	case rules.Declare && !p.pattern.CanBeDeclared():
		return fmt.Errorf("only one ordinary queue or topic can be declared, and %s is none: give each a policy of its own", p.pattern)
	case !p.pattern.IsAdvisory():
		return nil
	case rules.Copies():
		return errors.New("advisories cannot be forwarded: to keep them, give their topic a durable subscription")
	case rules.Overflow != DropOldest || !rules.DropForSlow:
		return errors.New("advisory topics always drop their oldest, so that monitoring never slows messaging")
	case rules.MaxLength == 0 || rules.MaxBytes == 0:
		return errors.New("advisory topics are always bounded: give a limit above 0")
	case rules.AdviseDelivered || rules.AdviseConsumed || rules.AdviseNoConsumer:
		return errors.New("there are no advisories about advisories")
	case !rules.Untraced:
		return errors.New("advisories are never traced")
	}
	return nil
}

// covers reports whether the policy applies to a destination. Broad patterns such as ">" do not cover the advisory
// topics, whose limits the collector relies on.
func (p *Policy) covers(destination message.Address) bool {
	return p.pattern.Matches(destination) && p.pattern.IsAdvisory() == destination.IsAdvisory()
}

func (p *Policy) has(setting int) bool { return p.given&(1<<setting) != 0 }

func (p *Policy) apply(rules *Rules) {
	for i, s := range settings {
		if p.has(i) {
			s.assign(rules, &p.values)
		}
		if p.has(i) && s.key == "backoff" {
			rules.Prompt = 0 // a back-off that somebody has chosen begins with the first failure
		}
	}
}

// bySpecificity puts the less specific pattern first. That is the one with fewer literal segments, or else the one
// with the broader wildcard at the first segment where they differ.
func bySpecificity(a, b Policy) int {
	aLiterals, aRanks := specificity(a.pattern)
	bLiterals, bRanks := specificity(b.pattern)
	return cmp.Or(cmp.Compare(aLiterals, bLiterals), slices.Compare(aRanks, bRanks), cmp.Compare(a.pattern, b.pattern))
}

func specificity(pattern message.Address) (literals int, ranks []int) {
	const anyRest, anyOne, literal, end = 0, 1, 2, 3
	for segment := range strings.SplitSeq(pattern.Name(), ".") {
		switch segment {
		case ">":
			ranks = append(ranks, anyRest)
		case "*":
			ranks = append(ranks, anyOne)
		default:
			literals++
			ranks = append(ranks, literal)
		}
	}
	return literals, append(ranks, end)
}
