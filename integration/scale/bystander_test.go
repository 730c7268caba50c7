//go:build linux

package scale

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/harness"
)

// hog is work with which one client could take a broker for itself.
type hog struct {
	name, row string
	size      int // ten times the usual
	// prepare sets the scene, and returns the work beside which a bystander is timed.
	prepare func(*rig) (work func())
}

var hogs = []hog{
	{"QueueSelectors", "N `LIKE` selectors on a queue, and a burst", 5000, likeSelectors("/queue/q")},
	{"TopicSelectors", "N `LIKE` selectors on a topic, and a burst", 5000, likeSelectors("/topic/t")},
	{"OfflineDurables", "N offline durable subscriptions, and 3N messages", 5000, offlineDurables},
	{"SlowReader", "Reading N MB of a 30 MB/s topic at 12 MB/s", 150, slowReader},
	{"Commit", "Committing N messages", 3_000_000, func(r *rig) func() {
		return func() { r.dial().transact(0, r.size, "/queue/q") }
	}},
	{"Wildcards", "30 wildcards over N queues", 50_000, wildcardsOverQueues},
	{"Browsers", "N browsers of 10,000 messages", 200, browsers},
	{"LongSends", "Six sends of N MB at once", 99, longSends},
	{"Flood", "One connection sends N messages", 3_000_000, func(r *rig) func() {
		return func() { r.dial().send(r.size, tiny, to("/queue/q")) }
	}},
	{"FanOut", "1,000 messages to N subscribers of a topic", 10_000, fanOut},
	{"WideFanOut", "50 messages to N connections on a topic", 10_000, wideFanOut},
	{"Prefetch", "A consumer takes N messages at once, and leaves", 200_000, hugePrefetch},
	{"OpenWireConnections", "N OpenWire connections open, each with a producer, and drop", 10_000, openWireConnections},
	{"XABranches", "N XA branches are prepared, listed, recovered and committed", 20_000, xaBranches},
	{"XACommit", "One XA branch of N messages", 1_000_000, xaCommit},
	{"Keys", "N messages with duplicate keys, then their queue's deletion", 2_000_000, duplicateKeys},
	{"Forwarding", "2,000 messages forwarded to N queues, through selectors", 250, forwarding},
	{"ExportImport", "Export and import of N messages", 500_000, exportAndImport},
	{"Jobs", "Search, list and cancel N jobs", 1_000_000, jobLists},
	{"Watchers", "Jolokia's and the XML list of N queues", 50_000, activeMQWatchers},
}

func BenchmarkBystander(b *testing.B) {
	for _, h := range hogs {
		b.Run(h.name, func(b *testing.B) {
			atSizes(b, func(r *rig) { r.watch(h.row, h.prepare(r)) }, h.size/10, h.size)
		})
	}
}

// The bound allows for a busy machine. BenchmarkBystander gives the real waits.
func TestNoClientStallsABystanderOrCausesAnElection(t *testing.T) {
	const patience = 5 * time.Second
	for _, h := range hogs {
		t.Run(h.name, func(t *testing.T) {
			r := &rig{TB: t, size: h.size / 10, nodes: harness.Found(t, 3).Nodes}
			r.node = r.nodes[0]
			r.awaitShards()
			r.guard(func() {
				work, before := h.prepare(r), r.elections()
				if longest := r.longestWait(work); longest > patience {
					t.Errorf("a bystander waited %v", longest)
				}
				if after := r.elections(); after > before {
					t.Errorf("the nodes saw %d new leaders", after-before)
				}
			})
		})
	}
}

func (r *rig) elections() (n int) {
	for _, node := range r.nodes {
		n += strings.Count(node.Stderr(), `"new leader"`)
	}
	return n
}

// watch notes a bystander's longest wait during some work.
func (r *rig) watch(row string, work func()) {
	r.begin()
	longest := r.longestWait(work)
	r.note(row, "%s, %d MB", lasting(longest), r.peak())
}

// longestWait has the bystander use a temporary queue, which shares the home shard with the topics.
func (r *rig) longestWait(work func()) time.Duration {
	return slices.Max(r.besideLiveTraffic(work, "/temp-queue/bystander", "/topic/bystander"))
}

// besideLiveTraffic returns, sorted, how long persistent messages took through other destinations during some work.
func (r *rig) besideLiveTraffic(work func(), destinations ...string) (waits []time.Duration) {
	// With a thread for each client, the bystander does not wait for the others here.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(32))
	c := r.dial()
	live := func(dst []byte, i int) []byte {
		return frame.V12.AppendHeader(dst, "destination", destinations[i%len(destinations)])
	}
	c.subscribe(len(destinations), live)
	var done atomic.Bool
	r.together(func() {
		defer done.Store(true)
		work()
	}, func() {
		for ; len(waits) == 0 || !done.Load(); time.Sleep(time.Millisecond) {
			began := time.Now()
			c.postMessage(len(waits), small, live)
			c.post(frame.Ack, "id", c.take().Get("ack"))
			waits = append(waits, time.Since(began))
		}
	})
	c.unsubscribe(len(destinations))
	slices.Sort(waits)
	return waits
}

// likeSelectors ends its burst with the one message that a selector takes.
func likeSelectors(destination string) func(*rig) func() {
	return func(r *rig) func() {
		c, producer := r.dial(), r.dial()
		c.subscribe(r.size, to(destination+"\nselector:k LIKE '%x#y%'", itself))
		return func() {
			producer.send(2*r.size, tiny, to(destination+"\nk:hello world"))
			producer.send(1, tiny, to(destination+"\nk:x0y"))
			c.receive(1, 1, sortedBy(itself))
		}
	}
}

func offlineDurables(r *rig) func() {
	c := r.dial("client-id", "c")
	c.subscribe(r.size, to("/topic/t\nactivemq.subscriptionName:s#", itself))
	c.unsubscribe(r.size)
	return func() { r.dial().send(3*r.size, small, to("/topic/t")) }
}

// atPace calls step for each of some messages of 1 KiB, at no more than so many bytes a second.
func atPace(count int, speed float64, step func(i int)) {
	began := time.Now()
	for i := range count {
		step(i)
		if i%64 == 0 {
			time.Sleep(time.Duration(float64(i*kibibyte)/speed*float64(time.Second)) - time.Since(began))
		}
	}
}

func slowReader(r *rig) func() {
	count, topic, c, producer := r.size*1000, to("/topic/t"), r.dial(), r.dial()
	c.post(frame.Subscribe, "id", "0", "destination", "/topic/t")
	c.confirm()
	return func() {
		r.together(func() {
			atPace(count, 30e6, func(i int) { producer.postMessage(i, kibibyte, topic) })
			producer.confirm()
		}, func() {
			atPace(count, 12e6, func(i int) {
				if d := c.take(); d.number != i {
					panic(fmt.Errorf("got %s, want message %d", d.Frame, i))
				}
			})
		})
	}
}

func wildcardsOverQueues(r *rig) func() {
	r.dial().send(r.size, tiny, to("/queue/w.#", itself))
	return func() {
		c := r.dial()
		c.postSubscriptions(30, to("/queue/w.>"))
		c.receive(r.size, 1, func(delivery) bool { return true })
		c.unsubscribe(30)
	}
}

func browsers(r *rig) func() {
	const depth = 10_000
	r.dial().send(depth, small, to("/queue/q"))
	return func() {
		c, ordered := r.dial(), inOrder()
		c.postSubscriptions(r.size, to("/queue/q\nbrowser:true"))
		for range r.size * (depth + 1) {
			if f := c.next(frame.Message); f.Get("browser") != "end" {
				if !ordered(deliveryOf(f)) {
					panic(fmt.Errorf("%s is out of order", f))
				}
				c.post(frame.Ack, "id", f.Get("ack"))
			}
		}
	}
}

func longSends(r *rig) func() {
	megabyte := bytes.Repeat([]byte{'x'}, 1e6)
	var sends []func()
	for range 6 {
		c := r.dial()
		sends = append(sends, func() {
			c.out = fmt.Appendf(c.out, "SEND\ndestination:/queue/q\nreceipt:r\ncontent-length:%d\n\n", r.size*len(megabyte))
			for range r.size {
				c.out = append(c.out, megabyte...)
				c.flush()
			}
			c.out = append(c.out, 0)
			c.next(frame.Receipt)
		})
	}
	return func() { r.together(sends...) }
}

func fanOut(r *rig) func() {
	const count, connections = 1000, 10
	producer := r.dial()
	jobs := []func(){func() { producer.send(count, tiny, to("/topic/t")) }}
	for range connections {
		c := r.dial()
		c.subscribe(r.size/connections, to("/topic/t\nactivemq.prefetchSize:10"))
		jobs = append(jobs, func() { c.receive(count, r.size/connections, inOrder()) })
	}
	return func() { r.together(jobs...) }
}

// wideFanOut sends each message once all have had the last, so that every one needs a write to every connection.
func wideFanOut(r *rig) func() {
	producer, subscribers := r.dial(), make([]*client, r.size)
	for i := range subscribers {
		subscribers[i] = r.dial()
		subscribers[i].post(frame.Subscribe, "id", "0", "destination", "/topic/t")
		subscribers[i].confirm()
	}
	return func() {
		for range 50 {
			producer.send(1, tiny, to("/topic/t"))
			for _, c := range subscribers {
				c.take()
			}
		}
	}
}

func hugePrefetch(r *rig) func() {
	r.dial().send(r.size, tiny, to("/queue/q"))
	return func() {
		c := r.dial()
		c.postSubscriptions(1, to("/queue/q\nactivemq.prefetchSize:100000000"))
		for range r.size {
			c.take()
		}
		c.post(frame.Disconnect, "receipt", "bye")
		c.next(frame.Receipt)
	}
}
