package dispatch

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/selector"
)

// filter is a subscription with its selector compiled.
type filter struct {
	link.Subscription
	selector *selector.Selector
}

// terms is what consumers of a queue have in common if any of them may be given a message in place of another.
type terms struct {
	selector string
	converts bool
	priority int
	// but is the connection whose messages they pass over, if they do.
	but message.ConnectionID
}

func (t terms) key() string { return fmt.Sprint(t.priority, t.but, t.converts, " ", t.selector) }

// onQueue returns the terms on which a consumer reads a destination, with the selector that stands for them.
func (f *filter) onQueue() (terms, *selector.Selector) {
	t := terms{selector: f.Selector, converts: f.Converts && f.selector != nil, priority: f.Priority}
	if !f.NoLocal {
		return t, f.selector
	}
	t.but = f.Connection
	return t, f.selector.NotFrom(f.Connection)
}

func newFilter(info link.Subscription) (*filter, error) {
	compiled, err := selector.Compile(info.Selector)
	info.Sources = distinct(info.Sources)
	return &filter{Subscription: info, selector: compiled.Converting(info.Converts)}, err
}

func (f *filter) sameTerms(other *filter) bool {
	return slices.Equal(f.Sources, other.Sources) && f.Selector == other.Selector && f.NoLocal == other.NoLocal
}

func (f *filter) takesAll() bool { return f.selector == nil && !f.NoLocal }

// selector is that of a subscription's queue, or nil.
func (q *queue) selector() *selector.Selector {
	if q.filter == nil {
		return nil
	}
	return q.filter.selector
}

// compileFilter sets the filter of a subscription's or a cohort's queue from its spec.
func (q *queue) compileFilter() error {
	info, malformed := link.Decode[link.Subscription](q.subscription)
	compiled, err := newFilter(info)
	q.filter = compiled
	q.advisories = !slices.ContainsFunc(info.Sources, func(a message.Address) bool { return !a.IsAdvisory() })
	return cmp.Or(malformed, err)
}
