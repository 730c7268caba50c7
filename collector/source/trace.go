package source

import (
	"cmp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/engine/message/trace"
	"github.com/sluicemq/sluice/internal/client"
)

const (
	// tracePrefetch is in batches of up to 128 KiB.
	tracePrefetch = 64
	// shardsApart is how far the times of two shards' batches may be out of order, in milliseconds.
	shardsApart = 1000

	traceKeysNote = "trace keys"
	// maxTraceKeys bounds the keys that a search tries. A cluster has one for life.
	maxTraceKeys = 32
)

// traceMark is how far a broker's steps have been spooled.
type traceMark struct {
	Sequence uint64 // of the last batch
	Until    int64  // the time of the latest step, in Unix milliseconds
}

// traceKeys are the keys of the brokers' digests. They stay in the spool's file, and never reach ClickHouse.
type traceKeys struct {
	mu   sync.Mutex
	keys []trace.Key
}

// TraceKeys returns the keys of the digests in the history.
func (shared *Shared) TraceKeys() []trace.Key {
	shared.traceKeys.mu.Lock()
	defer shared.traceKeys.mu.Unlock()
	return shared.traceKeys.keys
}

func (k *traceKeys) learn(recorder *history.Recorder, key trace.Key) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if slices.Contains(k.keys, key) {
		return nil
	}
	keys := slices.Concat(k.keys[max(0, len(k.keys)+1-maxTraceKeys):], []trace.Key{key})
	if err := recorder.Note(history.Notes{traceKeysNote: keys}); err != nil {
		return err
	}
	k.keys = keys
	return nil
}

// traceSubscription is one of its own, so that a flood of steps pushes out no advisory.
func (w *session) traceSubscription() client.Subscription {
	return client.Subscription{ID: traceID, From: "/topic/" + trace.Topic.Name(), Ack: client.AckCumulative, Prefetch: tracePrefetch,
		Durable: w.subscription + "-trace"}
}

// receiveSteps spools a batch of steps. One that it passes over becomes a gap when the next is taken.
func (w *session) receiveSteps(m *client.Message) error {
	if w.name == "" {
		if err := w.begin(m.Get(advisory.HeaderBrokerName), m.Get(advisory.HeaderBrokerID)); err != nil {
			return err
		}
	}
	w.unacknowledged[traceID] = m
	if fresh := w.bookmark.take(traceID+m.Get("message-id"), w.heard); !fresh || w.Recorder.Crowded() {
		return nil
	}
	var batch trace.Batch
	if err := batch.Read(m.Body, func(*trace.Entry) {}); err != nil {
		w.warnOnce("unreadable steps are left out of the trace: upgrade the collector", "error", err)
		return nil
	}
	if err := w.traceKeys.learn(w.Recorder, batch.Key); err != nil {
		return err
	}
	mark := &w.bookmark.Trace
	sequence, _ := strconv.ParseUint(m.Get(advisory.HeaderSequence), 10, 64) // Zero counts as a jump.
	if mark.Sequence != 0 && sequence != mark.Sequence+1 {
		w.addTraceGap(trace.Gap{Ended: cmp.Or(batch.Last, w.heard.UnixMilli()) + shardsApart,
			Reason: "the collector was away or behind for too long, or had no room"})
	}
	for _, gap := range batch.Gaps {
		w.addTraceGap(gap)
	}
	*mark = traceMark{sequence, max(mark.Until, batch.Last)}
	if batch.Last != 0 {
		w.batch.Steps = append(w.batch.Steps, history.Steps{Broker: w.name, Packed: m.Body})
	}
	return nil
}

// addTraceGap has a gap with no beginning begin after the latest step. Before the first step there is none.
func (w *session) addTraceGap(gap trace.Gap) {
	if gap.Began == 0 {
		gap.Began = w.bookmark.Trace.Until - shardsApart
	}
	if gap.Began > 0 {
		w.batch.TraceGaps = append(w.batch.TraceGaps, history.TraceGap{Broker: w.name, Began: time.UnixMilli(gap.Began),
			Ended: time.UnixMilli(gap.Ended), Destination: gap.Destination, Reason: gap.Reason})
	}
}
