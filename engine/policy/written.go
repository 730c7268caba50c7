package policy

import (
	"fmt"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/engine/message"
)

// Written is policies as text that can be shown and edited: for each pattern, the values of its settings.
type Written map[message.Address]map[string]string

// Written spells each value in one way, so that equal policies are written alike.
func (s Set) Written() Written {
	w := Written{}
	for _, p := range s.policies {
		w[p.pattern] = p.written(p.given)
	}
	return w
}

// Deciding is Written with only the settings that decide the rules of a destination.
func (s Set) Deciding(destination message.Address) Written {
	w := Written{}
	var decided uint64
	for _, p := range slices.Backward(s.policies) {
		if own := p.given &^ decided; own != 0 && p.covers(destination) {
			w[p.pattern] = p.written(own)
			decided |= own
		}
	}
	return w
}

func (p *Policy) written(which uint64) map[string]string {
	values := map[string]string{}
	for i, s := range settings {
		if which&(1<<i) != 0 {
			values[s.key] = s.format(&p.values)
		}
	}
	return values
}

// Parse checks the policies, and makes a Set of them.
func (w Written) Parse() (set Set, err error) {
	for _, pattern := range slices.Sorted(maps.Keys(w)) {
		p, err := New(pattern)
		if err != nil {
			return Set{}, err
		}
		for _, key := range slices.Sorted(maps.Keys(w[pattern])) {
			if err := p.Set(key, w[pattern][key]); err != nil {
				return Set{}, fmt.Errorf("%s of %s: %w", key, pattern, err)
			}
		}
		set.policies = append(set.policies, p)
	}
	slices.SortFunc(set.policies, bySpecificity)
	return set, nil
}
