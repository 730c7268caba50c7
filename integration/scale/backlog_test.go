//go:build linux

package scale

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/harness"
)

func BenchmarkBacklogOfKibibytes(b *testing.B)    { atSizes(b, backlog("1 KiB", kibibyte), 1e6, 1e7) }
func BenchmarkBacklogOfTinyMessages(b *testing.B) { atSizes(b, backlog("16 B", tiny), 1e6, 1e7) }

func backlog(label string, size int) func(*rig) {
	return func(r *rig) {
		r.rate("Fill a queue with N messages of "+label, r.size, func() { r.dial().send(r.size, size, to("/queue/deep")) })
		r.node.Kill()
		r.restart("Restart with them after kill -9, " + label)
		r.rate("Browse them with a selector, "+label, r.size, func() {
			c := r.dial()
			c.postSubscriptions(1, to("/queue/deep\nbrowser:true\nselector:absent = 1"))
			if f := c.next(frame.Message); f.Get("browser") != "end" {
				r.Fatalf("%s does not match", f)
			}
			c.unsubscribe(1)
		})
		r.rate("Drain them, "+label, r.size, func() { r.drain("/queue/deep", r.size) })
	}
}

// BenchmarkDeepQueue takes a backlog through all that can be done to one, beside live traffic on another queue.
func BenchmarkDeepQueue(b *testing.B) {
	atSizes(b, func(r *rig) {
		fill := func() { r.dial().send(r.size, small, to("/queue/deep\nn:#", itself)) }
		step := func(row string, work func()) {
			var waits []time.Duration
			r.rate(row, r.size, func() { waits = r.besideLiveTraffic(work, "/queue/live") })
			results.extend(row, "; live "+lasting(waits[len(waits)*99/100]))
		}
		fill()
		step("Browse N messages", func() {
			c, ordered := r.dial(), inOrder()
			c.postSubscriptions(1, to("/queue/deep\nbrowser:true"))
			for range r.size {
				d := c.take()
				c.post(frame.Ack, "id", d.Get("ack"))
				if !ordered(d) {
					panic(fmt.Errorf("%s is out of order", d.Frame))
				}
			}
		})
		step("Select the last of N", func() {
			c := r.dial()
			c.postSubscriptions(1, to(fmt.Sprint("/queue/deep\nselector:n = ", r.size-1)))
			if d := c.take(); d.number != r.size-1 {
				panic(fmt.Errorf("%s does not match", d.Frame))
			}
			c.post(frame.Disconnect, "receipt", "bye")
			c.next(frame.Receipt)
		})
		step("Move N", func() { r.clear(admin.Clearing{Action: admin.Moving, Queue: "queue://deep", Target: "queue://moved"}) })
		step("Dead-letter N by NACK", func() {
			c := r.dial()
			c.postSubscriptions(1, to("/queue/moved"))
			c.settle(frame.Nack, r.size, 1, inOrder())
			c.unsubscribe(1)
			r.awaitDepth("ActiveMQ.DLQ", r.size)
		})
		step("Replay N", func() { r.clear(admin.Clearing{Action: admin.Replaying, Queue: "queue://ActiveMQ.DLQ"}) })
		step("Drain N", func() { r.drain("/queue/moved", r.size) })
		fill()
		step("Purge N", func() { r.clear(admin.Clearing{Action: admin.Purging, Queue: "queue://deep"}) })
	}, 2e5, 2e6)
}

func (r *rig) api() admin.Client {
	return admin.Client{URLs: []*url.URL{{Scheme: "http", Host: r.node.HTTP}}}
}

func ask[T any](r *rig, method, path string) T {
	answer, err := admin.Ask[T](r.Context(), r.api(), method, path, nil)
	check(err)
	return answer
}

// clear must get through N messages.
func (r *rig) clear(what admin.Clearing) {
	outcome, err := r.api().Clear(r.Context(), what, func(admin.Outcome) {})
	check(err)
	if outcome.Count != int64(r.size) {
		panic(fmt.Errorf("the %s took %d messages, want %d", what.Action, outcome.Count, r.size))
	}
}

func (r *rig) awaitDepth(queue string, depth int) {
	harness.Eventually(r, func() error {
		d, err := admin.Ask[admin.Destination](r.Context(), r.api(), http.MethodGet, admin.PathOf("queues", queue), nil)
		if err == nil && d.Messages != int64(depth) {
			err = fmt.Errorf("%s holds %d messages, want %d", queue, d.Messages, depth)
		}
		return err
	})
}
