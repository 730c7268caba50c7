// Package stats speaks the protocol of ActiveMQ's statistics plugin. It reads requests, and turns the plain figures
// that a shard's leader gathers into the maps that clients expect. It knows nothing of how they are gathered.
package stats

import (
	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/packed"
	"github.com/sluicemq/sluice/internal/waits"
)

// Waits sums up how long consumed messages were in a queue, in milliseconds, since its leader took over.
type Waits struct {
	count, total, shortest, longest int64
}

// Add counts one message.
func (w *Waits) Add(wait int64) { w.Merge(Waits{1, wait, wait, wait}) }

// Merge counts the messages of another queue.
func (w *Waits) Merge(other Waits) {
	if w.count == 0 || other.count > 0 && other.shortest < w.shortest {
		w.shortest = other.shortest
	}
	w.count += other.count
	w.total += other.total
	w.longest = max(w.longest, other.longest)
}

// Figures describes one destination, or the sum of several.
type Figures struct {
	Counters                  state.Counters
	Messages, Bytes, InFlight int64
	Oldest                    int64 // when the oldest message came, or zero
	Scheduled, DiskBytes      int64 // only in the totals of a shard
	Consumers, Producers      int   // As on ActiveMQ, a durable subscription is one consumer, online or not.
	Connected                 int   // the consumers that read it now
	Waits                     Waits
	Histograms                waits.Report // only of one queue
}

// Merge adds other figures, which may be nil. It leaves out their clients, because home alone counts those.
func (f *Figures) Merge(other *Figures) {
	if other == nil {
		return
	}
	for c, n := range other.Counters {
		f.Counters[c] += n
	}
	f.Messages += other.Messages
	f.Bytes += other.Bytes
	f.InFlight += other.InFlight
	f.Scheduled += other.Scheduled
	f.DiskBytes += other.DiskBytes
	f.Oldest = index.Earlier(f.Oldest, other.Oldest)
	f.Waits.Merge(other.Waits)
	f.Histograms += other.Histograms
}

// fields is an array, so that the figures of very many queues are passed on without an allocation for each.
func (f *Figures) fields() [10]*int64 {
	return [...]*int64{&f.Messages, &f.Bytes, &f.InFlight, &f.Oldest, &f.Scheduled, &f.DiskBytes,
		&f.Waits.count, &f.Waits.total, &f.Waits.shortest, &f.Waits.longest}
}

// Append writes the figures for another shard.
func (f *Figures) Append(w packed.Writer) packed.Writer {
	for _, n := range f.fields() {
		w = w.Int(*n)
	}
	for _, n := range f.Counters {
		w = w.Int(n)
	}
	return w.String(string(f.Histograms))
}

// ReadFigures reads what Figures.Append wrote.
func ReadFigures(in *packed.Reader) (f Figures) {
	for _, n := range f.fields() {
		*n = in.Int()
	}
	for c := range f.Counters {
		f.Counters[c] = in.Int()
	}
	f.Histograms = waits.Report(in.Bytes())
	return f
}

// Workload is what a consumer has had from one or more shards.
type Workload struct {
	link.Progress
	Held   int64 // deliveries that it has not settled
	Window int64 // what stands in for its prefetch, if it has stated none
}

// Merge adds another workload, which may be nil.
func (w *Workload) Merge(other *Workload) {
	if other == nil {
		return
	}
	w.Pending += other.Pending
	w.Delivered += other.Delivered
	w.Acked += other.Acked
	w.Held += other.Held
	w.Window = max(w.Window, other.Window)
	w.LastAck = max(w.LastAck, other.LastAck)
}

// Append writes the workload for another shard.
func (w *Workload) Append(to packed.Writer) packed.Writer {
	return to.Int(w.Pending).Int(w.Delivered).Int(w.Acked).Int(w.LastAck).Int(w.Held).Int(w.Window)
}

// ReadWorkload reads what Workload.Append wrote.
func ReadWorkload(in *packed.Reader) Workload {
	return Workload{Progress: link.Progress{Pending: in.Int(), Delivered: in.Int(), Acked: in.Int(), LastAck: in.Int()}, Held: in.Int(), Window: in.Int()}
}
