package integration_test

import (
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/harness"
)

// impatientAlerts shortens the minutes that the demo's story takes.
const impatientAlerts = `
poll-interval: 500ms
alerts:
  - {depth-rising: 5s, inflow: 5s, no-consumer: 1s, unacknowledged: 2s, old-twin: 2s}
`

func startDemo(t testing.TB, broker *harness.Server) *harness.Process {
	t.Helper()
	return harness.Start(t, "demo", "--stomp", "stomp://"+broker.STOMP, "--amqp", "amqp://"+broker.AMQP)
}

func TestDemoTellsItsStoryAndLeavesCleanly(t *testing.T) {
	t.Parallel()
	up := harness.Up(t, "--config", harness.File(t, impatientAlerts))
	demo := startDemo(t, up)

	awaitRows(t, up, `SELECT DISTINCT rule, subject FROM alerts WHERE (rule, subject) IN (
		('dead_letters', 'queue://demo.payments'), ('depth_rising', 'queue://demo.invoices'), ('inflow', 'queue://demo.invoices'),
		('no_consumer', 'queue://demo.audit'), ('zombie', 'demo-shipping-old')) ORDER BY rule`,
		"dead_letters queue://demo.payments", "depth_rising queue://demo.invoices", "inflow queue://demo.invoices",
		"no_consumer queue://demo.audit", "zombie demo-shipping-old")
	awaitRows(t, up, "SELECT uniqExact(protocol), count() FROM connections WHERE client_id LIKE 'demo-orders-%'", "2 3")
	awaitOutput(t, []string{"demo-till", "dead_lettered", "the worker cannot make sense", "Now: waiting in queue://ActiveMQ.DLQ."},
		func() string { return harness.Run(t, "trace", "orderId=4711", "--url", up.URL("")).Stdout() })

	demo.Stop()
	awaitRows(t, up, "SELECT count() FROM connections WHERE closed IS NULL", "0")
	awaitRows(t, up, "SELECT uniqExact(protocol, close_reason) FROM connections WHERE client_id != 'demo-report'", "2")
	if log := demo.Stderr(); log != "" {
		t.Errorf("the demo complains: %s", log)
	}
}

func TestDemoSaysWhatIsWrongWithItsBroker(t *testing.T) {
	t.Parallel()
	for url, want := range map[string]string{
		"stomp://ann:hunter2@" + harness.FreeAddress(t): "run `sluice up` first",
		"http://ann:hunter2@127.0.0.1":                  "stomp://[user:password@]host:port",
	} {
		demo := harness.Run(t, "demo", "--stomp", url)
		if log := demo.Stderr(); demo.Wait() != 1 || !strings.Contains(log, want) || strings.Contains(log, "hunter2") {
			t.Errorf("with %s it exits with %d and says %q", url, demo.Wait(), log)
		}
	}
}
