package integration_test

import (
	"fmt"
	"testing"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func TestForwardedCopiesReachQueuesOnEveryShardInOrder(t *testing.T) {
	t.Parallel()
	o, node := shardedOperator(t)
	o.feed("", "policy", "replace", harness.File(t, `policies:
  - queue: orders
    forward-only: true
    forward:
      - copy-a
      - queue://copy-b
      - topic://VirtualTopic.{name} where n > 100
  - {queue: copy-b, forward: copy-c; copy-a}
  - {queue: Consumer.one.VirtualTopic.orders, declare: true}
`))
	o.sees("Declared Consumer.two.VirtualTopic.>", "declare", "Consumer.two.VirtualTopic.>")
	client := stomptest.Dial(t, o.server.STOMP)
	for n := 1; n <= 150; n++ {
		client.Post(stomptest.Message("/queue/orders", fmt.Sprint(n), "n", fmt.Sprint(n)))
	}
	client.Request(frame.New(frame.Begin, "transaction", "t"))
	client.Send("/queue/orders", "151", "n", "151", "transaction", "t")
	client.Request(frame.New(frame.Commit, "transaction", "t"))
	node.Kill()
	node.Restart()

	shards := map[any]bool{}
	for _, queue := range []string{"copy-a", "copy-b", "copy-c"} {
		o.holdsInOrder(queue, countedLines(1, 151))
		shards[o.queue(queue).Shard] = true
	}
	if len(shards) != 2 {
		t.Errorf("the targets are on the shards %v, want both", shards)
	}
	o.holdsInOrder("Consumer.one.VirtualTopic.orders", countedLines(101, 151))
	o.holdsInOrder("Consumer.two.VirtualTopic.>", countedLines(101, 151))
	o.holdsInOrder("orders", "")
	o.isRefused("is declared by a policy", "delete", "Consumer.one.VirtualTopic.orders")
	o.isRefused("only one ordinary queue or topic", "declare", "orders.*")
}

func TestADeclaredQueueIsThereFromTheStartAndAfterAReload(t *testing.T) {
	t.Parallel()
	const first = "policies:\n  - {queue: Consumer.a.VirtualTopic.x, declare: true}\n"
	file := harness.File(t, first)
	node := harness.Node(t, "--config", file)
	client := stomptest.Dial(t, node.STOMP)
	client.Send("/topic/VirtualTopic.x", "one")
	rewrite(t, file, first+"  - {queue: Consumer.b.VirtualTopic.x, declare: true}\n")
	reloadPolicies(t, node)
	client.Send("/topic/VirtualTopic.x", "two")
	expectQueue(t, node, "/queue/Consumer.a.VirtualTopic.x", "one", "two")
	expectQueue(t, node, "/queue/Consumer.b.VirtualTopic.x", "two")
}
