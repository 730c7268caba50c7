package main

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/grafana/grafana-plugin-sdk-go/backend"

	"github.com/sluicemq/sluice/integration/harness"
)

var drawings = flag.String("draw", "", "draw the dashboards into this `folder`")

// TestDraw makes pictures for a person to judge: a cluster under `sluice demo`, with a failover and a gap.
func TestDraw(t *testing.T) {
	if *drawings == "" {
		t.Skip("this takes minutes: run make draw")
	}
	must(t, os.MkdirAll(*drawings, 0o755))
	cluster := harness.Found(t, 3)
	gateway := cluster.Gateway()
	collector := harness.Launch(t, "collect", "--broker", "stomp://"+gateway.STOMP, "--config", harness.File(t, `
poll-interval: 1s
alerts:
  - {depth-rising: 30s, inflow: 30s, no-consumer: 20s, unacknowledged: 20s, old-twin: 20s}
`)).AwaitReady()
	began := time.Now()
	harness.Start(t, "demo", "--stomp", "stomp://"+gateway.STOMP, "--amqp", "amqp://"+gateway.AMQP)

	time.Sleep(40 * time.Second)
	leader := cluster.Leader()
	leader.Kill()
	time.Sleep(15 * time.Second)
	leader.Restart()
	time.Sleep(20 * time.Second)
	collector.Stop()
	time.Sleep(10 * time.Second)
	collector.Restart()
	time.Sleep(50 * time.Second)

	launch(t, backend.DataSourceInstanceSettings{URL: collector.URL("")}).
		browse(t, "browser/draw.ts", "DRAWINGS="+*drawings, fmt.Sprint("FROM=", began.UnixMilli()), "QUEUE=queue://demo.invoices")
}
