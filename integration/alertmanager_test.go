package integration_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// Alertmanager ends no alert by itself within a test, so an end is always the collector's doing.
const alertmanagerConfig = `global: {resolve_timeout: 1h}
route: {receiver: test, group_by: ['...'], group_wait: 0s, group_interval: 200ms}
receivers:
  - {name: test, webhook_configs: [{url: %q}]}
`

// startAlertmanager returns the notifications that a real Alertmanager sends, each in a line.
func startAlertmanager(t *testing.T, address string) <-chan string {
	notifications := make(chan string, 100)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var group struct {
			Status                          string
			CommonLabels, CommonAnnotations map[string]string
		}
		if err := json.NewDecoder(r.Body).Decode(&group); err == nil {
			notifications <- fmt.Sprint(group.Status, " ", group.CommonLabels, " ", group.CommonAnnotations["summary"])
		}
	}))
	t.Cleanup(receiver.Close)
	harness.StartProgram(t, "prometheus-alertmanager", "", "--web.listen-address="+address, "--cluster.listen-address=",
		"--storage.path="+t.TempDir(), "--config.file="+harness.File(t, fmt.Sprintf(alertmanagerConfig, receiver.URL)))
	return notifications
}

func TestAnAlertFiresAndResolvesInAlertmanager(t *testing.T) {
	t.Parallel()
	harness.Need(t, "Debian's prometheus-alertmanager", "prometheus-alertmanager", "--version")
	address := harness.FreeAddress(t)
	up := harness.Up(t, "--name", "mq", "--alert-webhook", "http://"+address+"/api/v2/alerts",
		"--config", harness.File(t, "poll-interval: 250ms\nalerts: [{no-consumer: 1s, resolve-after: 1s, silent: off, disk-filling: off}]"))
	const queue = `/queue/büro "1"`
	c := stomptest.Dial(t, up.STOMP)
	c.Send(queue, "x", "persistent", "true")
	up.AwaitLog("cannot deliver alerts")

	notifications := startAlertmanager(t, address)
	expect := func(status string) {
		t.Helper()
		want := status + ` map[alertname:no_consumer broker:mq subject:queue://büro "1"] no consumer for `
		select {
		case got := <-notifications:
			if !strings.HasPrefix(got, want) {
				t.Fatalf("Alertmanager sent %q, want %q", got, want)
			}
		case <-time.After(harness.Patience):
			t.Fatalf("Alertmanager has not sent %q", want)
		}
	}
	expect("firing")

	t.Log("the alert outlasts a restart, and then ends")
	up.Stop()
	up.Restart()
	c = stomptest.Dial(t, up.STOMP)
	c.Subscribe(queue)
	expect("resolved")

	t.Log("it fires anew")
	c.Disconnect()
	stomptest.Dial(t, up.STOMP).Send(queue, "x")
	expect("firing")
}
