package integration_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func TestWaitsAreCountedOnceAndShownEverywhere(t *testing.T) {
	t.Parallel()
	o, node := shardedOperator(t)
	alerts := harness.File(t, "alerts:\n  - {slow-delivery: 250ms, disk-filling: off}\n")
	collect := harness.Launch(t, "collect", append(quickPolls, "--broker", "stomp://"+o.server.STOMP, "--config", alerts)...).AwaitReady()
	client := stomptest.Dial(t, o.server.STOMP)
	began := time.Now()
	// pass has a message wait for its delivery, and then for its acknowledgement.
	pass := func() {
		client.Send("/queue/orders", "")
		time.Sleep(300 * time.Millisecond)
		worker := stomptest.Dial(t, o.server.STOMP)
		worker.Subscribe("/queue/orders", "ack", "client-individual")
		m := worker.Receive()
		time.Sleep(100 * time.Millisecond)
		worker.Ack(m)
		worker.Disconnect()
	}
	expectCount := func(count int) {
		t.Helper()
		for _, table := range []string{"wait_stats", "wait_hours"} {
			awaitRows(t, collect, "SELECT stage, sumArray(mapValues(histogram)) FROM "+table+" GROUP BY stage ORDER BY stage",
				fmt.Sprint("acknowledgement ", count), fmt.Sprint("delivery ", count))
		}
	}
	pass()
	expectCount(1)
	awaitRows(t, collect, fmt.Sprintf(`SELECT destination, stage FROM waits WHERE p50_seconds = max_seconds
		AND p99_seconds BETWEEN if(stage = 'delivery', 0.29, 0.09) AND %f ORDER BY stage`, time.Since(began).Seconds()),
		"queue://orders acknowledgement", "queue://orders delivery")
	awaitRows(t, collect, "SELECT rule, subject FROM open_alerts", "slow_delivery queue://orders")
	expectText(t, callAs(t, o.server, "", "GET /metrics"), `sluice_queue_wait_seconds{quantile="0.99",queue="orders",stage="delivery"} `)
	if w := o.queue("orders").Waits["delivery"]; w.Messages != 1 || w.Max < 290 {
		t.Errorf("the API has %+v", w)
	}

	t.Log("a new collector's session counts nothing again, and a new leader's histograms add to the old")
	collect.Stop()
	collect.Restart()
	awaitRows(t, collect, "SELECT count() FROM watches FINAL", "2")
	pass()
	expectCount(2)
	node.Kill()
	node.Restart()
	pass()
	expectCount(3)
}
