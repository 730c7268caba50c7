//go:build linux

package scale

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/integration/harness"
)

func BenchmarkTransactionsAcrossShards(b *testing.B) {
	onNodes(b, 3, transactions("Three nodes: transactions of N messages over three shards"), 10, 100)
}

func BenchmarkVirtualTopicAcrossShards(b *testing.B) {
	onNodes(b, 3, virtualTopic("Three nodes: copies to N queues of a virtual topic"), 10, 100)
}

func BenchmarkQueuesAcrossShards(b *testing.B) {
	onNodes(b, 3, func(r *rig) {
		c, queues := r.dial(), to("/queue/q#", itself)
		r.rate("Three nodes: make N queues by sending to each", r.size, func() { c.send(r.size, small, queues) })
		c.postSubscriptions(r.size, queues)
		r.rate("Three nodes: subscribe to each and drain it", r.size, func() { c.receive(r.size, 1, sortedBy(itself)) })
	}, 1000, 10_000)
}

func BenchmarkTopicsAcrossShards(b *testing.B) {
	onNodes(b, 3, func(r *rig) {
		topics := to("/topic/t.#", itself)
		plain, durable, wide := r.dial(), r.dial("client-id", "durable"), r.dial()
		r.rate("Three nodes: make N topics by subscribing to each", r.size, func() { plain.subscribe(r.size, topics) })
		r.rate("Three nodes: subscribe to each durably", r.size, func() {
			durable.subscribe(r.size, lines("destination:/topic/t.#\nactivemq.subscriptionName:#", itself, itself))
		})
		wide.subscribe(1, to("/topic/t.*"))
		r.rate("Three nodes: send to each, for those two and a wildcard", 3*r.size, func() {
			r.dial().send(r.size, small, topics)
			plain.receive(r.size, 1, sortedBy(itself))
			durable.receive(r.size, 1, sortedBy(itself))
			wide.receive(r.size, 1, func(d delivery) bool { return d.subscription == 0 })
		})
		for row, path := range map[string]string{"topics by name": "/topics", "deepest topics": "/topics?sort=messages", "deepest subscriptions": "/subscriptions?sort=messages"} {
			r.once("Three nodes: list the first 100 "+row, func() {
				if page := ask[admin.Page[struct{}]](r, http.MethodGet, path); page.Total != int64(r.size) {
					r.Fatalf("%s lists %d, want %d", path, page.Total, r.size)
				}
			})
		}
	}, 1000, 10_000)
}

// BenchmarkCatchUp grows a lone node to three, of which two need a snapshot. The backlog is then read without it.
func BenchmarkCatchUp(b *testing.B) {
	atSizes(b, func(r *rig) {
		r.node.Stop()
		var cluster *harness.Cluster
		r.onOneCore(func() { cluster = harness.Found(r, 1) })
		r.node, r.nodes = cluster.Nodes[0], cluster.Nodes
		r.dial().send(r.size, kibibyte, to("/queue/deep"))
		r.rate("Two new nodes catch up with N messages of 1 KiB", 2*r.size, func() {
			r.onOneCore(func() {
				cluster.Join()
				cluster.Join()
			})
			r.nodes = cluster.Nodes
			r.node.AwaitMembers("n1 n2 n3", "")
		})
		r.node.Kill()
		r.node = r.nodes[1]
		r.drain("/queue/deep", r.size)
	}, 1e5, 1e6)
}

// awaitShards waits until a new cluster has a shard for queues on each node.
func (r *rig) awaitShards() {
	harness.Eventually(r, func() error {
		status, err := r.node.Status()
		if err == nil && (len(status.Shards) <= len(r.nodes) || len(status.Moves) > 0 ||
			slices.ContainsFunc(status.Shards, func(s admin.Shard) bool { return status.Name(s.Leader) == "" })) {
			err = fmt.Errorf("the shards are %+v", status.Shards)
		}
		return err
	})
}
