//go:build linux

package scale

import (
	"strconv"
	"testing"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

func BenchmarkTransactions(b *testing.B) {
	atSizes(b, transactions("Transactions of N messages, from 50 producers"), 1, 100)
}

// transactions has each producer wait for each commit, and send to three queues in turn.
func transactions(row string) func(*rig) {
	return func(r *rig) {
		const producers = 50
		each := min(400, 10_000/r.size) * r.size
		c := r.dial()
		c.subscribe(3, to("/queue/q#", itself))
		jobs := []func(){func() { c.receive(producers*each, 1, func(d delivery) bool { return d.subscription == d.number%3 }) }}
		for n := range producers {
			p := r.dial()
			jobs = append(jobs, func() {
				for i := 0; i < each; i += r.size {
					p.transact(n*each+i, r.size, "/queue/q#", func(i int) int { return i % 3 })
				}
			})
		}
		r.rate(row, producers*each, func() { r.together(jobs...) })
	}
}

func (c *client) transact(first, count int, destination string, numbers ...func(int) int) {
	name := strconv.Itoa(first)
	h := to(destination+"\ntransaction:"+name, numbers...)
	c.post(frame.Begin, "transaction", name)
	for i := range count {
		c.postMessage(first+i, small, h)
	}
	c.post(frame.Commit, "transaction", name, "receipt", name)
	c.next(frame.Receipt)
}

func BenchmarkLongTransaction(b *testing.B) {
	atSizes(b, func(r *rig) {
		r.rate("One transaction of N messages", r.size, func() { r.dial().transact(0, r.size, "/queue/q") })
		r.drain("/queue/q", r.size)
	}, 1e5, 1e6)
}
