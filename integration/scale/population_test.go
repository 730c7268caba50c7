//go:build linux

package scale

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func BenchmarkQueues(b *testing.B) {
	atSizes(b, func(r *rig) {
		c, queues := r.dial(), to("/queue/q#", itself)
		r.rate("Make N queues by sending to each", r.size, func() { c.send(r.size, small, queues) })
		r.rate("Send to each again", r.size, func() { c.send(r.size, small, queues) })
		c.conn.Close()
		time.Sleep(2 * time.Second) // for the last checkpoint
		// Long enough for a count of the queues, which is rarer where they are many.
		before, idle := r.cpu(), time.Second+time.Duration(r.size)*100*time.Microsecond
		time.Sleep(idle)
		r.note("Idle with them", "%s%% of a core", short((r.cpu()-before).Seconds()/idle.Seconds()*100))
		r.once("List the deepest 100", func() {
			if page := ask[admin.Page[admin.Destination]](r, http.MethodGet, "/queues?sort=messages"); page.Total != int64(r.size) {
				r.Fatalf("%d queues are listed, want %d", page.Total, r.size)
			}
		})
		r.rate("List them all, by pages of 1,000", r.size, func() {
			listed := 0
			for after := ""; listed == 0 || after != ""; {
				page := ask[admin.Page[admin.Destination]](r, http.MethodGet, "/queues?limit=1000&after="+after)
				listed, after = listed+len(page.Items), page.Next
				if len(page.Items) == 0 || (listed == r.size) != (after == "") {
					r.Fatalf("%d of %d queues are listed, and the next page is %q", listed, r.size, after)
				}
			}
		})
		r.once("Read /metrics", func() { r.get("/metrics") })
		r.rate("Statistics of each, over STOMP", r.size, func() {
			asker := r.dial()
			asker.post(frame.Subscribe, "id", "0", "destination", "/temp-queue/answers")
			asker.post(frame.Send, "destination", "/queue/ActiveMQ.Statistics.Destination.*", "reply-to", "/temp-queue/answers")
			for range r.size {
				asker.next(frame.Message)
			}
		})
		r.node.Stop()
		r.restart("Restart with them")
		c = r.dial()
		c.postSubscriptions(r.size, queues)
		r.rate("Subscribe to each and drain it", r.size, func() { c.receive(r.size, 2, func(d delivery) bool { return d.number == d.subscription }) })
		c.unsubscribe(r.size)
		r.rate("Delete 1,000 of them, one by one", 1000, func() {
			for i := range 1000 {
				ask[admin.Outcome](r, http.MethodDelete, fmt.Sprint("/queues/q", i))
			}
		})
	}, 10_000, 100_000)
}

// BenchmarkRounds has one sender go round queues that exist.
func BenchmarkRounds(b *testing.B) {
	atSizes(b, func(r *rig) {
		const count, batch = 200_000, 100
		c, queues := r.dial(), to("/queue/q#", among(r.size))
		send := func(count int) {
			for i := range count {
				c.postMessage(i, small, queues)
				if (i+1)%batch == 0 {
					c.confirm()
				}
			}
		}
		send(r.size)
		r.rate("Go round N queues, with a receipt for each 100 messages", count, func() { send(count) })
	}, 200, 2000)
}

// BenchmarkChurn has clients come and go beside N subscriptions that stay, while a listener takes the advisories.
func BenchmarkChurn(b *testing.B) {
	atSizes(b, func(r *rig) {
		const clients, rounds = 20, 200
		r.dial().subscribe(r.size, to("/topic/t"))
		r.dial().subscribe(r.size, to("/queue/q"))
		listener := r.dial()
		listener.post(frame.Subscribe, "id", "0", "destination", "/topic/ActiveMQ.Advisory.>")
		listener.flush()
		check(listener.conn.SetDeadline(time.Time{}))
		go func() { _, _ = io.Copy(io.Discard, listener.conn) }() // until the socket is closed
		repeat := func(row string, round func(c *client, i int)) {
			var jobs []func()
			for range clients {
				c := r.dial()
				jobs = append(jobs, func() {
					for i := range rounds {
						round(c, i)
					}
				})
			}
			r.rate(row, clients*rounds, func() { r.together(jobs...) })
		}
		repeat("Subscribe and unsubscribe, beside N subscribers", func(c *client, i int) {
			c.subscribe(1, to([]string{"/topic/t", "/queue/q"}[i%2]))
			c.unsubscribe(1)
		})
		repeat("Connect, send and disconnect, beside them", func(_ *client, i int) { r.visit(i) })
		server := r.dial()
		server.subscribe(1, to("/queue/requests"))
		r.together(func() { server.answer(clients * rounds) }, func() {
			repeat("Request and reply, each on a new temporary queue", (*client).request)
		})
	}, 1000, 10_000)
}

func (r *rig) visit(i int) {
	conn, err := net.DialTimeout("tcp", r.node.STOMP, stomptest.Patience)
	check(err)
	defer conn.Close()
	_, err = stomptest.LogIn(conn)
	check(err)
	c := newClient(conn)
	c.postMessage(i, small, to("/queue/visits"))
	c.post(frame.Disconnect, "receipt", "bye")
	c.next(frame.Receipt)
}

func (c *client) request(i int) {
	replies := "/temp-queue/r" + strconv.Itoa(i)
	c.post(frame.Subscribe, "id", "0", "destination", replies)
	c.postMessage(i, small, to("/queue/requests\nreply-to:"+replies))
	if d := c.take(); d.number != i {
		panic(fmt.Errorf("%s is not the reply to request %d", d.Frame, i))
	}
	c.post(frame.Unsubscribe, "id", "0")
}

func (c *client) answer(requests int) {
	for range requests {
		d := c.take()
		c.post(frame.Ack, "id", d.Get("ack"))
		c.postMessage(d.number, small, func(dst []byte, _ int) []byte { return frame.V12.AppendHeader(dst, "destination", d.Get("reply-to")) })
	}
	c.confirm()
}
