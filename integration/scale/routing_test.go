//go:build linux

package scale

import (
	"testing"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// flow is how many messages a shape passes when their number is not what it varies.
const flow = 100_000

func BenchmarkQueueSelectors(b *testing.B) {
	atSizes(b, selectors("N consumers of a queue, each selecting a value", "/queue/q", ""), 100, 1000)
}

func BenchmarkSelectorsOnABacklog(b *testing.B) {
	atSizes(b, func(r *rig) {
		c := r.dial()
		c.send(5*flow, small, to("/queue/q\nregion:#", among(r.size)))
		c.postSubscriptions(r.size, to("/queue/q\nselector:region = #", itself))
		r.rate("N such consumers come to a backlog of 500k", 5*flow, func() { c.receive(5*flow, 1, sortedBy(among(r.size))) })
	}, 100, 1000)
}

func BenchmarkTopicSelectors(b *testing.B) {
	atSizes(b, selectors("N subscribers of a topic, each selecting a value", "/topic/t", ""), 1000, 10_000)
}

func BenchmarkDurableSelectors(b *testing.B) {
	atSizes(b, selectors("N durable subscribers, each selecting a value", "/topic/t", "\nactivemq.subscriptionName:s#"), 100, 1000)
}

func selectors(row, destination, naming string) func(*rig) {
	return func(r *rig) {
		numbers := []func(int) int{itself}
		if naming != "" {
			numbers = append(numbers, itself)
		}
		c := r.dial("client-id", "c")
		c.subscribe(r.size, to(destination+"\nselector:weight > 2 AND region = 'r#'"+naming, numbers...))
		r.stream(row, flow, to(destination+"\nweight:3\nregion:r#", among(r.size)), c, 1, sortedBy(among(r.size)))
	}
}

func BenchmarkRangeSelectors(b *testing.B) {
	atSizes(b, func(r *rig) {
		c := r.dial()
		c.subscribe(r.size, to("/topic/t\nselector:price BETWEEN 1#0 AND 1#9", itself, itself))
		r.stream("N subscribers of a topic, each selecting a range", flow/10, to("/topic/t\nprice:1#5", among(r.size)), c, 1, sortedBy(among(r.size)))
	}, 100, 1000)
}

func BenchmarkTopicWildcards(b *testing.B) { atSizes(b, wildcards("topic"), 1000, 10_000) }
func BenchmarkQueueWildcards(b *testing.B) { atSizes(b, wildcards("queue"), 1000, 10_000) }

func wildcards(kind string) func(*rig) {
	return func(r *rig) {
		c, names := r.dial(), to("/"+kind+"/shop.s#.orders.new", among(r.size))
		r.dial().send(r.size, tiny, to("/"+kind+"/other.s#.orders.new", itself))
		r.rate("Subscribe to N "+kind+" wildcards, among N "+kind+"s", r.size, func() { c.subscribe(r.size, to("/"+kind+"/shop.s#.*.>", itself)) })
		r.stream("Send through those "+kind+" wildcards", 2*flow, names, c, 1, sortedBy(among(r.size)))
	}
}

func BenchmarkConsumers(b *testing.B) {
	atSizes(b, func(r *rig) {
		c, queue := r.dial(), to("/queue/q")
		c.subscribe(r.size, to("/queue/q\nactivemq.prefetchSize:10"))
		r.stream("N consumers of a queue", 2*flow, queue, c, 1, inOrder())
		r.dial().send(10*r.size, small, queue)
		for range 10 * r.size {
			c.take()
		}
		r.rate("Those consumers leave, each with 10 messages", r.size, func() {
			c.post(frame.Disconnect, "receipt", "bye")
			c.next(frame.Receipt)
		})
		r.drain("/queue/q", 10*r.size)
	}, 1000, 10_000)
}

// BenchmarkWorkers has each consumer wait for the broker after each message, while the others are busy.
func BenchmarkWorkers(b *testing.B) {
	atSizes(b, func(r *rig) {
		const count = flow / 5
		busy, c := r.dial(), r.dial()
		busy.subscribe(r.size, to("/queue/q\nactivemq.prefetchSize:1"))
		r.dial().send(r.size, small, to("/queue/q"))
		r.dial().send(count, small, to("/queue/q"))
		c.postSubscriptions(1, to("/queue/q\nactivemq.prefetchSize:1"))
		r.rate("A consumer with a prefetch of 1, beside N that are busy", count, func() { c.receive(count, 1, inOrder()) })
	}, 1000, 10_000)
}

func BenchmarkGroups(b *testing.B) {
	atSizes(b, func(r *rig) {
		c, group, owners, ordered := r.dial(), among(r.size), map[int]int{}, inOrder()
		c.subscribe(100, to("/queue/q"))
		r.stream("N groups over 100 consumers", 5*flow, to("/queue/q\nJMSXGroupID:g#", group), c, 1, func(d delivery) bool {
			if _, owned := owners[group(d.number)]; !owned {
				owners[group(d.number)] = d.subscription
			}
			return owners[group(d.number)] == d.subscription && ordered(d)
		})
	}, 10, 100_000)
}

// BenchmarkShortGroups ends each group with its fourth message, while a stuck consumer's group waits in front.
func BenchmarkShortGroups(b *testing.B) {
	atSizes(b, func(r *rig) {
		stuck, c := r.dial(), r.dial()
		stuck.subscribe(1, to("/queue/q\nactivemq.prefetchSize:1"))
		r.dial().send(r.size, small, to("/queue/q\nJMSXGroupID:stuck"))
		c.subscribe(10, to("/queue/q"))
		short := to("/queue/q\nJMSXGroupID:g#\nJMSXGroupSeq:#", func(i int) int { return i / 4 }, func(i int) int { return []int{1, 2, 3, -1}[i%4] })
		r.stream("Groups of four that end, behind N messages of a stuck group", flow, short, c, 1, inOrder())
	}, 1000, 10_000)
}

func BenchmarkPriorities(b *testing.B) {
	atSizes(b, func(r *rig) {
		c, priority, last := r.dial(), among(10), 0
		r.rate("Fill and drain N messages of ten priorities", r.size, func() {
			c.send(r.size, small, to("/queue/q\npriority:#", priority))
			c.postSubscriptions(1, to("/queue/q"))
			c.receive(r.size, 1, func(d delivery) bool {
				before := last
				last = (9-priority(d.number))*r.size + d.number
				return last >= before
			})
		})
	}, 1e5, 1e6)
}

func BenchmarkDurableSubscriptions(b *testing.B) {
	atSizes(b, func(r *rig) {
		const count = 2000
		durable := to("/topic/t\nactivemq.subscriptionName:s#", itself)
		c := r.dial("client-id", "c")
		c.subscribe(r.size, durable)
		r.stream("Copies to N durable subscribers", count, to("/topic/t"), c, r.size, inOrder())
		c.unsubscribe(r.size)
		r.rate("Copies kept for them while offline", count*r.size, func() { r.dial().send(count, small, to("/topic/t")) })
		c.postSubscriptions(r.size, durable)
		r.rate("They all catch up", count*r.size, func() { c.receive(count, r.size, inOrder()) })
	}, 100, 1000)
}

func BenchmarkVirtualTopic(b *testing.B) {
	atSizes(b, virtualTopic("Copies to N queues of a virtual topic"), 10, 100)
}

func virtualTopic(row string) func(*rig) {
	return func(r *rig) {
		c := r.dial()
		c.subscribe(r.size, to("/queue/Consumer.c#.VirtualTopic.t", itself))
		r.stream(row, 5*flow/r.size, to("/topic/VirtualTopic.t"), c, r.size, inOrder())
	}
}
