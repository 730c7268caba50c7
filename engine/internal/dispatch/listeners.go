package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/message"
)

// listeners files every consumer under its sources.
type listeners struct {
	exact    map[message.Address][]*consumer
	patterns message.Trie[*consumer]
}

func (l *listeners) add(source message.Address, c *consumer) {
	if source.IsPattern() {
		l.patterns.Add(source, c)
	} else {
		put(&l.exact, source, append(l.exact[source], c))
	}
}

func (l *listeners) remove(source message.Address, c *consumer) {
	if source.IsPattern() {
		l.patterns.Remove(source, c)
	} else {
		unlist(l.exact, source, c)
	}
}

// of lists a destination's consumers, once for each source that covers it.
func (l *listeners) of(address message.Address) []*consumer {
	return append(l.patterns.Match(nil, address), l.exact[address]...)
}

// ofTopicPatterns lists the consumers that have a wildcard on topics.
func (cs *consumers) ofTopicPatterns() (found []*consumer) {
	for _, e := range cs.edges.all() {
		for _, c := range sortedValues(e.consumers) {
			if slices.ContainsFunc(c.Sources, func(a message.Address) bool { return spreads(a) && a.IsPattern() }) {
				found = append(found, c)
			}
		}
	}
	return found
}

// connected counts the consumers that read a destination now, each of them once.
func (cs *consumers) connected(d *queue) int {
	if !d.topic {
		return d.readerCount()
	}
	var byPattern map[*consumer]bool
	for _, c := range cs.listeners.patterns.Match(nil, d.address) {
		if !slices.Contains(c.Sources, d.address) {
			put(&byPattern, c, true)
		}
	}
	return len(cs.naming(d.address)) + len(byPattern)
}

// count includes wildcard subscribers. A durable subscription counts as one, online or not.
func (cs *consumers) count(d *queue) int {
	if !d.topic {
		return d.readerCount()
	}
	count := cs.audience[d.address]
	for _, c := range cs.listeners.patterns.Match(nil, d.address) {
		count += int(number(!c.Durable))
	}
	for _, q := range cs.topics.boundTo(d) {
		switch {
		case q.filter == nil || !q.filter.Durable || slices.Contains(q.filter.Sources, d.address):
		case q.role == asCohort:
			count += int(q.cohort.spans.parked)
		default:
			count++
		}
	}
	return count
}
