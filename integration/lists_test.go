package integration_test

import (
	"testing"

	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func TestCommandsPassOverAServerThatIsDown(t *testing.T) {
	t.Parallel()
	node, down := harness.Found(t, 1).Nodes[0], harness.FreeAddress(t)
	status := harness.Run(t, "cluster", "status", "--url", "failover:("+down+","+node.HTTP+")")
	expectText(t, status.Stdout(), "n1", "leader")
	expectFailure(t, harness.Run(t, "cluster", "status", "--url", down), "nothing answers at http://"+down)
}

func TestTheCollectorFollowsAFailoverListThereAndBack(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3)
	first, second, other := cluster.Nodes[0], cluster.Nodes[1], cluster.Nodes[2]
	collector := harness.Launch(t, "collect", "--broker", "failover:(stomp://"+first.STOMP+",stomp://"+second.STOMP+")").AwaitReady()
	for _, down := range []*harness.Server{first, second} {
		down.Kill()
		stomptest.Dial(t, other.STOMP, "client-id", "without-"+down.Name)
		awaitRows(t, collector, "SELECT node FROM connections WHERE client_id = 'without-"+down.Name+"'", other.Name)
		collector.AwaitReady()
		down.Restart()
	}
}
