package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

// waits sums up how long consumed messages were in a queue, in milliseconds, since this leader took over.
type waits struct {
	count, total, shortest, longest int64
}

func (w *waits) add(wait int64) { w.merge(waits{1, wait, wait, wait}) }

func (w *waits) merge(other waits) {
	if w.count == 0 || other.count > 0 && other.shortest < w.shortest {
		w.shortest = other.shortest
	}
	w.count, w.total, w.longest = w.count+other.count, w.total+other.total, max(w.longest, other.longest)
}

// figures is the statistics of one destination, or the sum of several.
type figures struct {
	counters             state.Counters
	size, bytes, flying  int64
	oldest               int64
	scheduled, disk      int64 // of a whole shard
	consumers, producers int
	waits                waits
}

// add counts, for a topic, what waits in the subscriptions that name it first.
func (f *figures) add(l *Leader, d *queue) {
	f.consumers, f.producers = f.consumers+l.consumerCount(d), f.producers+l.senders[d.address]
	f.addMessages(l, d)
}

func (f *figures) addMessages(l *Leader, d *queue) {
	for c, n := range d.Counters {
		f.counters[c] += n
	}
	if !d.topic {
		f.addBacklog(d)
		return
	}
	for q := range l.queuesOf(d) {
		if q.address == d.address && !q.topic {
			f.addBacklog(q)
		}
	}
}

func (f *figures) addBacklog(q *queue) {
	messages, bytes, since := q.depth()
	f.size, f.bytes, f.flying = f.size+messages, f.bytes+bytes, f.flying+q.flying.messages
	f.oldest = index.Earlier(f.oldest, since)
	f.waits.merge(q.waits)
}

// heldByPlainSubscribers counts the messages of a topic that wait for the acknowledgement of those who name it alone.
func (l *Leader) heldByPlainSubscribers(d *queue) (held int64) {
	if !d.topic {
		return 0
	}
	for _, c := range l.listeners.exact[d.address] {
		if len(c.fed) == 1 {
			held += max(c.reported.Delivered-c.reported.Acked, 0)
		}
	}
	return held
}

// merge adds another shard's figures, if there are any. Home alone counts consumers and producers.
func (f *figures) merge(other *figures) {
	if other == nil {
		return
	}
	for c, n := range other.counters {
		f.counters[c] += n
	}
	f.size, f.bytes, f.flying, f.scheduled = f.size+other.size, f.bytes+other.bytes, f.flying+other.flying, f.scheduled+other.scheduled
	f.oldest, f.disk = index.Earlier(f.oldest, other.oldest), f.disk+other.disk
	f.waits.merge(other.waits)
}

func (f *figures) fields() []*int64 {
	fields := []*int64{&f.size, &f.bytes, &f.flying, &f.oldest, &f.scheduled, &f.disk, &f.waits.count, &f.waits.total, &f.waits.shortest, &f.waits.longest}
	for c := range f.counters {
		fields = append(fields, &f.counters[c])
	}
	return fields
}

func (f *figures) append(w packed.Writer) packed.Writer {
	for _, n := range f.fields() {
		w = w.Int(*n)
	}
	return w
}

func readFigures(in *packed.Reader) (f figures) {
	for _, n := range f.fields() {
		*n = in.Int()
	}
	return f
}

// addTotals adds up the whole shard. A destination that goes meanwhile leaves its counts to the schedule, which has
// been read by then, so it is still counted.
func (l *Leader) addTotals(f *figures) task {
	f.merge(&figures{counters: l.schedule.Counters, scheduled: l.schedule.Length, disk: l.DiskBytes()})
	return each(l, slices.DeleteFunc(slices.Clone(l.names.list), func(d *queue) bool { return d.gone }), func(d *queue) {
		if d.gone {
			f.merge(&figures{counters: d.Counters})
		} else {
			f.addMessages(l, d)
		}
	})
}

// The broker's totals must not fall, so the schedule, which always exists, keeps the counts that belong to
// no destination, or to one that has gone.

func (l *Leader) countLoss(address message.Address, counter state.Counter, n int64) {
	d := l.destinations[address]
	if d == nil {
		d = l.schedule
	}
	l.log.Count(d.Queue, counter, n)
}

func (l *Leader) retireCounters(d *queue) {
	if l.atHome() && !d.address.IsAdvisory() && !d.address.IsTemporary() {
		l.surveys.removals.add(d.address)
	}
	for c, n := range d.Counters {
		l.log.Count(l.schedule.Queue, state.Counter(c), n)
	}
	if !d.topic {
		l.log.Count(l.schedule.Queue, state.Dropped, d.Length)
	}
}

// countOnTopic credits a topic with the deliveries of a subscriber that names it and nothing else.
func (l *Leader) countOnTopic(sources []message.Address, dispatched, dequeued int64) {
	if d := l.destinations[sources[0]]; d != nil && len(sources) == 1 {
		l.log.Count(d.Queue, state.Dispatched, dispatched)
		l.log.Count(d.Queue, state.Dequeued, dequeued)
	}
}

func (l *Leader) takeReport(c *consumer, data []byte) {
	now, err := link.Decode[link.Progress](data)
	if err != nil {
		return
	}
	// What was delivered before this leader took over has been counted by the last one.
	if len(c.fed) > 0 && (c.since >= l.started || c.reported != (link.Progress{})) {
		l.countOnTopic(c.fed, now.Delivered-c.reported.Delivered, now.Acked-c.reported.Acked)
	}
	c.reported, c.slow = now, c.slow && now.Pending > 0
}
