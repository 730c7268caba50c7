package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/stats"
	"github.com/sluicemq/sluice/internal/waits"
)

// figuresOf describes a destination as this shard sees it.
func (sts *statistics) figuresOf(d *queue) stats.Figures {
	f := stats.Figures{Consumers: sts.consumers.count(d), Connected: sts.consumers.connected(d), Producers: sts.producers.count(d.address)}
	sts.addMessages(&f, d)
	f.Histograms = d.reportWaits(sts.now)
	return f
}

// noteWait counts a wait that ends now, if the queue is one that clients name.
func (q *queue) noteWait(stage waits.Stage, wait, now int64) {
	if q.histograms == nil {
		if q.role != asDestination {
			return
		}
		q.histograms = new(waits.Recent)
	}
	q.histograms.Add(stage, wait, now)
}

// reportWaits also frees the histograms of a queue that has gone idle.
func (q *queue) reportWaits(now int64) waits.Report {
	if q.histograms == nil {
		return ""
	}
	report := q.histograms.Report(now)
	if report == "" {
		q.histograms = nil
	}
	return report
}

// addMessages counts, for a topic, what waits in the subscriptions that name it first.
func (sts *statistics) addMessages(f *stats.Figures, d *queue) {
	for c, n := range d.Counters {
		f.Counters[c] += n
	}
	if !d.topic {
		addBacklog(f, d)
		return
	}
	for q := range sts.cohorts.queuesOf(d) {
		if q.address == d.address && !q.topic {
			addBacklog(f, q)
		}
	}
}

func addBacklog(f *stats.Figures, q *queue) {
	messages, bytes, since := q.depth()
	f.Messages += messages
	f.Bytes += bytes
	f.InFlight += q.inFlight.messages
	f.Oldest = index.Earlier(f.Oldest, since)
	f.Waits.Merge(q.waits)
}

// heldByPlainSubscribers counts the messages of a topic that wait for the acknowledgement of those who name it alone.
func (sts *statistics) heldByPlainSubscribers(d *queue) (held int64) {
	if !d.topic {
		return 0
	}
	for _, c := range sts.consumers.naming(d.address) {
		if len(c.fed) == 1 {
			held += max(c.reported.Delivered-c.reported.Acked, 0)
		}
	}
	return held
}

// baseTotals is the part of the shard's totals that belongs to no destination.
func (sts *statistics) baseTotals() stats.Figures {
	jobs := sts.scheduler.jobs()
	return stats.Figures{Counters: jobs.Counters, Scheduled: jobs.Length, DiskBytes: sts.DiskBytes()}
}

// addTotals adds up the whole shard. A destination that goes meanwhile leaves its counts to the base totals. Those have
// been read by then, so it is counted here all the same.
func (sts *statistics) addTotals(f *stats.Figures) task {
	*f = sts.baseTotals()
	return each(sts.term, slices.DeleteFunc(sts.directory.all(), func(d *queue) bool { return d.gone }), func(d *queue) {
		if d.gone {
			f.Merge(&stats.Figures{Counters: d.Counters})
		} else {
			sts.addMessages(f, d)
		}
	})
}

// workload is what a consumer has had from this shard's queues.
func (c *consumer) workload() stats.Workload {
	w := stats.Workload{Progress: c.progress, Held: c.held, Window: c.window()}
	for _, r := range c.receivers {
		waiting, _, _ := r.queue.depth()
		w.Pending += waiting - r.queue.held
	}
	for _, d := range c.offers {
		w.Pending += d.free()
	}
	return w
}
