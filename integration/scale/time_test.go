//go:build linux

package scale

import (
	"strconv"
	"testing"
	"time"
)

// scattered gives N messages times in no order: from when they should all have been sent, at 200,000 a second.
func scattered(n int) (at func(int) int, last time.Time) {
	spread := n / 200
	first, offset := int(time.Now().UnixMilli())+500+n/300, among(spread)
	return func(i int) int { return first + offset(i) }, time.UnixMilli(int64(first + spread))
}

func (r *rig) noteLateness(row string, last time.Time) {
	results.extend(row, "; last "+lasting(time.Since(last))+" late")
}

func BenchmarkDelayed(b *testing.B) {
	atSizes(b, func(r *rig) {
		const row = "N messages with scattered delays"
		c := r.dial()
		c.subscribe(1, to("/queue/q"))
		due, last := scattered(r.size)
		r.cost(row, r.size, func() {
			// The delay counts from a message's arrival, so it is due no sooner than this.
			delay := func(i int) int { return max(1, due(i)-int(time.Now().UnixMilli())) }
			r.dial().send(r.size, small, to("/queue/q\nAMQ_SCHEDULED_DELAY:#", delay))
			c.receive(r.size, 1, func(d delivery) bool {
				fired, _ := strconv.Atoi(d.Get("timestamp"))
				return fired >= due(d.number)
			})
		})
		r.noteLateness(row, last)
	}, 1e5, 1e6)
}

func BenchmarkExpiring(b *testing.B) {
	atSizes(b, func(r *rig) {
		const row = "N messages expire at scattered times, into the dead-letter queue"
		expires, last := scattered(r.size)
		r.cost(row, r.size, func() {
			r.dial().send(r.size, small, to("/queue/q\nexpires:#", expires))
			r.awaitDepth("ActiveMQ.DLQ", r.size)
		})
		r.noteLateness(row, last)
		r.awaitDepth("q", 0)
	}, 1e5, 1e6)
}
