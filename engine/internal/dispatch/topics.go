package dispatch

import (
	"maps"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/trace"
	"github.com/sluicemq/sluice/engine/selector"
)

// topics knows which queues get a message that is sent to a destination, and publishes it to them.
type topics struct {
	*term
	cache         *cache
	consumers     *consumers
	disk          *diskGuard
	followUps     *followUps
	store         *store
	subscriptions *subscriptions
	tracer        *tracer

	// subscribers files, under topic patterns, the queues that want a copy: subscriptions, cohorts, feeds and the
	// consumer queues of virtual topics.
	subscribers message.Trie[*queue]
	changes     uint64 // It rises whenever a binding may have changed.
	// interest counts the patterns among them that may cover advisory topics, which the other shards need to know.
	interest        map[message.Address]int
	interestChanges uint64
	advised         message.Trie[*queue] // Another shard has them here, without queues.
	tracing         bool                 // One of those is trace.Topic.
	matched, taking []*queue             // Their room is used again for each message.
}

// epoch is never zero, and changes whenever the queues that a destination's messages go to may have changed.
func (ts *topics) epoch() uint64 { return ts.changes + 1 }

// invalidate starts a new epoch.
func (ts *topics) invalidate() { ts.changes++ }

// traced reports whether anybody subscribes to the steps of messages.
func (ts *topics) traced() bool { return ts.tracing }

func (ts *topics) interestVersion() uint64 { return ts.interestChanges }

// advisoryPatterns lists the patterns that have subscribers and may cover advisory topics.
func (ts *topics) advisoryPatterns() []message.Address { return slices.Sorted(maps.Keys(ts.interest)) }

// adoptPatterns takes home's advisoryPatterns on another shard, so that hasSubscribers is true for them.
func (ts *topics) adoptPatterns(patterns []message.Address) {
	ts.advised = message.Trie[*queue]{}
	ts.tracing = slices.Contains(patterns, trace.Topic)
	for _, pattern := range patterns {
		ts.advised.Add(pattern, nil)
	}
}

func (ts *topics) noteInterest(pattern message.Address, n int) {
	if !ts.atHome() || isAboutTemporaries(pattern) { // Only home has temporary destinations.
		return
	}
	name := pattern.Name()
	if pattern.IsAdvisory() || pattern.IsPattern() && (name[0] == '*' || name[0] == '>' || strings.HasPrefix(name, "ActiveMQ.")) {
		before := len(ts.interest)
		tally(&ts.interest, pattern, n)
		ts.tracing = ts.interest[trace.Topic] > 0
		if len(ts.interest) != before {
			ts.interestChanges++
		}
	}
}

func (ts *topics) bind(pattern message.Address, q *queue) {
	ts.subscribers.Add(pattern, q)
	ts.noteInterest(pattern, 1)
	ts.invalidate()
}

func (ts *topics) unbind(pattern message.Address, q *queue) {
	ts.subscribers.Remove(pattern, q)
	ts.noteInterest(pattern, -1)
	ts.invalidate()
}

// bindings is the queues that get a message sent to a destination, each once.
type bindings struct {
	all        []*queue
	feeds      []*queue                // the feeds among them
	limited    []*queue                // the queues with a limit, which may turn a message away
	bySelector *selector.Index[*queue] // an index of all the queues, if several have selectors
	version    uint64
}

func (ts *topics) boundTo(d *queue) []*queue { return ts.bindingsOf(d).all }

func (ts *topics) feedsOf(d *queue) []*queue { return ts.bindingsOf(d).feeds }

func (ts *topics) bindingsOf(d *queue) *bindings {
	if d.bindings.version != ts.epoch() {
		ts.rebind(d)
	}
	return &d.bindings
}

func (ts *topics) rebind(d *queue) {
	var all []*queue
	if d.topic {
		all = slices.Compact(oldestFirst(ts.subscribers.Match(nil, d.address)))
	}
	if d.address == trace.Topic { // No wildcard covers it, or every listener to all advisories would be flooded.
		all = slices.DeleteFunc(all, func(q *queue) bool { return q.filter == nil || !slices.Contains(q.filter.Sources, d.address) })
	} else if !d.topic || d.rules.Retain > 0 {
		all = append(all, d)
	}
	fresh, selectors := bindings{all: all, version: ts.epoch()}, 0
	for _, q := range all {
		if (q.rules.MaxLength > 0 || q.rules.MaxBytes > 0) && (q == d || !d.passesOn()) {
			fresh.limited = append(fresh.limited, q)
		}
		if q.role == asFeed {
			fresh.feeds = append(fresh.feeds, q)
		}
		selectors += int(number(q.selector() != nil))
	}
	if slices.Equal(all, d.bindings.all) {
		fresh.bySelector = d.bindings.bySelector
	} else if selectors > matchAbove {
		fresh.bySelector = &selector.Index[*queue]{}
		for _, q := range all {
			fresh.bySelector.Add(q.selector(), q)
		}
	}
	d.bindings = fresh
}

// matching narrows a destination's queues down to those that may want a message, if that is in memory.
func (ts *topics) matching(d *queue, p *parcel) []*queue {
	r := ts.bindingsOf(d)
	if r.bySelector == nil {
		return r.all
	}
	m := p.message
	if m == nil {
		data := p.data
		if data == nil {
			data = ts.cache.read(&p.ref, p.amendment)
		}
		if data == nil {
			return r.all
		}
		m = ts.decode(data)
	}
	ts.taking = r.bySelector.Match(ts.taking[:0], m)
	return ts.taking
}

// hasSubscribers reports whether an advisory topic has any subscriber at home.
func (ts *topics) hasSubscribers(topic message.Address) bool {
	if ts.atHome() {
		return len(ts.subscribersOf(topic)) > 0
	}
	ts.matched = ts.advised.Match(ts.matched[:0], topic)
	return len(ts.matched) > 0
}

// subscribersOf returns a list that is good until the next call.
func (ts *topics) subscribersOf(topic message.Address) []*queue {
	ts.matched = ts.subscribers.Match(ts.matched[:0], topic)
	return ts.matched
}

// publish gives a message to every queue that is bound to a destination.
func (ts *topics) publish(d *queue, p *parcel) {
	d.lastUsed = ts.now
	if d.rules.Untraced {
		p.ref.Trace = 0
	}
	if d.passesOn() {
		ts.publishTo(d, p)
		return
	}
	if d.topic {
		ts.countArrival(d, p)
		if p.ref.Due != 0 && p.ref.Due <= ts.now {
			ts.log.Count(d.Queue, state.Expired, 1)
			ts.tracer.note(d, 0, nil, trace.Step{Message: p.ref.Trace, Event: trace.Expired})
			ts.followUps.add(d.address, p, adviseExpired)
			return
		}
	}
	if d.rules.AdviseDelivered {
		ts.followUps.add(d.address, p, adviseDelivered)
	}
	if d.rules.AdviseNoConsumer && p.ref.Flags&index.Persistent == 0 && ts.consumers.count(d) == 0 {
		ts.followUps.add(d.address, p, adviseNoConsumer)
	}
	for _, q := range ts.matching(d, p) {
		if taken := ts.publishTo(q, p); taken && q != d {
			ts.tracer.copied(d, q, p)
		}
	}
}

func (ts *topics) publishTo(q *queue, p *parcel) (taken bool) {
	p.ref.Flags &^= index.Unfiltered | index.Passing
	switch {
	case q.filter == nil || q.filter.takesAll():
	case p.message == nil:
		p.ref.Flags |= index.Unfiltered
	case !ts.subscriptions.passes(q, p.message):
		return false
	}
	if !ts.disk.mayAdd(q, p) {
		ts.tracer.note(q, index.LastKey, nil, trace.Step{Message: p.ref.Trace, Event: trace.Dropped, Reason: "the disk is full"})
		return false
	}
	p.ref.Note = 0
	switch {
	case q.passesOn():
		p.ref.Flags |= index.Passing
	case q.topic || q.role == asCohort:
		p.ref.Note = laneNote(p.lane) // It is kept in order of arrival, but handed on at its own priority.
	default:
		ts.countArrival(q, p)
	}
	ts.store.enqueue(q, p)
	return true
}

func (ts *topics) countArrival(q *queue, p *parcel) {
	q.publishedAt = ts.now
	ts.log.Count(q.Queue, state.Enqueued, 1)
	ts.log.Count(q.Queue, state.EnqueuedBytes, int64(p.ref.Size))
}
