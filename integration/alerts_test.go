package integration_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/collector/chdb/chdbtest"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// The healthy clients live under the same thresholds as the sick ones. Those leave room for a loaded machine.
const briefThresholds = `
poll-interval: 250ms
alerts:
  - disk-filling: off # Other tests write to the same disk.
  - depth-rising: 5s
    inflow: 5s
    oldest-message: 5s
    no-consumer: 5s
    unacknowledged: 5s
    not-reading: 5s
    old-twin: 5s
    resolve-after: 2s
    within: 5s
    silent: 8s
    new-queues: 30
  - queue: sick.zombie.>
    oldest-message: off
    depth-rising: off
    inflow: off
  - client: "*-mortal"
    lifetime: 3s
  - client: "*-expected"
    absent: 5s
  - {client: sick-expected, expected: true}
  - {client: healthy-expected, expected: true}
`

// keepSending sends ten messages a second until stop is called or the test ends.
func keepSending(t *testing.T, address, queue string, headers ...string) (stop func()) {
	c := stomptest.Dial(t, address, headers...)
	return chdbtest.Background(t, func(ctx context.Context) {
		for ticks := time.Tick(100 * time.Millisecond); ctx.Err() == nil && c.Write(stomptest.Message(queue, "x")) == nil; {
			<-ticks
		}
	})
}

// hostless drops the host header, which ActiveMQ would give as the client's address.
type hostless struct{ net.Conn }

func (h hostless) Write(p []byte) (int, error) {
	_, err := h.Conn.Write(bytes.Replace(p, []byte("host:localhost\n"), nil, 1))
	return len(p), err
}

// join adds a consumer that must acknowledge.
func join(t *testing.T, address, id, queue string, headers ...string) *stomptest.Client {
	c := stomptest.Over(t, hostless{dialSocket(t, address)}, "client-id", id)
	c.Subscribe(queue, append(headers, "ack", "client-individual")...)
	return c
}

// keepWorking acknowledges all that comes, until the test ends.
func keepWorking(t *testing.T, c *stomptest.Client) {
	chdbtest.Background(t, func(ctx context.Context) {
		context.AfterFunc(ctx, func() { _ = c.Conn.Close() })
		for f, err := c.Read(); err == nil; f, err = c.Read() {
			_ = c.Write(frame.New(frame.Ack, "id", f.Get("ack"))) // the next read fails too
		}
	})
}

// startHealthyClients makes traffic that comes near each rule and must trip none.
func startHealthyClients(t *testing.T, address string) {
	stomptest.Dial(t, address, "client-id", "healthy-expected")
	stomptest.Dial(t, address, "client-id", "healthy-mortal").Disconnect()
	for _, id := range []string{"healthy-older", "healthy-newer"} {
		keepWorking(t, join(t, address, id, "/queue/healthy.busy"))
		join(t, address, id+"-quiet", "/queue/healthy.empty")
	}
	keepSending(t, address, "/queue/healthy.busy")
}

// startSickClients trips each rule that Sluice and ActiveMQ have in common, and returns a cure for two.
func startSickClients(t *testing.T, address string) (cure func()) {
	stomptest.Dial(t, address, "client-id", "sick-mortal")
	hoarder := join(t, address, "sick-hoarder", "/queue/sick.zombie.hoard")
	hoarder.Send("/queue/sick.zombie.hoard", "x")
	held := hoarder.Receive()

	join(t, address, "sick-twin", "/queue/sick.zombie.twins", "activemq.prefetchSize", "1")
	keepWorking(t, join(t, address, "healthy-successor", "/queue/sick.zombie.twins"))
	keepSending(t, address, "/queue/sick.zombie.twins")

	keepSending(t, address, "/queue/sick.backlog")
	picky := join(t, address, "healthy-picky", "/queue/sick.poison")
	picky.Send("/queue/sick.poison", "x", "persistent", "true")
	picky.Nack(picky.Receive())
	return func() {
		hoarder.Ack(held)
		keepWorking(t, join(t, address, "healthy-rescuer", "/queue/sick.backlog"))
	}
}

const (
	everZombies = "SELECT DISTINCT client_id, reason FROM zombie_sightings WHERE client_id NOT LIKE 'sick%'"
	everFired   = "SELECT rule, subject FROM alerts WHERE state = 'firing' AND subject NOT LIKE '%.DLQ' ORDER BY rule, subject"
)

// pager stands for Alertmanager. It fails its first request.
type pager struct {
	sync.Mutex
	asked bool
	heard []string
}

func (p *pager) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.Lock()
	defer p.Unlock()
	var alerts []struct {
		Labels, Annotations map[string]string
		StartsAt, EndsAt    time.Time
	}
	if err := json.NewDecoder(r.Body).Decode(&alerts); err != nil || !p.asked {
		p.asked = true
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	for _, a := range alerts {
		if !a.StartsAt.IsZero() && a.Annotations["summary"] != "" {
			p.heard = append(p.heard, fmt.Sprint(a.Labels["alertname"], " ", a.Labels["subject"], " ended:", a.EndsAt.After(a.StartsAt)))
		}
	}
}

func (p *pager) await(t *testing.T, alert string) {
	t.Helper()
	harness.Eventually(t, func() error {
		p.Lock()
		defer p.Unlock()
		if !slices.Contains(p.heard, alert) {
			return fmt.Errorf("the webhook has not had %q", alert)
		}
		return nil
	})
}

func TestEachAlertAndZombieIsFoundAndHealthyTrafficIsNot(t *testing.T) {
	t.Parallel()
	node, pager := harness.Node(t), new(pager)
	webhook := httptest.NewServer(pager)
	t.Cleanup(webhook.Close)
	listener := stomptest.Dial(t, node.STOMP)
	listener.Subscribe("/topic/ActiveMQ.Advisory.Alert", "selector", "sluiceRule = 'no_consumer'")
	startHealthyClients(t, node.STOMP)
	config := harness.File(t, briefThresholds)
	collect := harness.Launch(t, "collect", "--broker", "stomp://"+node.STOMP+"?name=mq", "--config", config, "--alert-webhook", webhook.URL).AwaitReady()

	cure := startSickClients(t, node.STOMP)
	deaf, feeder := stomptest.Dial(t, node.STOMP, "client-id", "sick-deaf"), stomptest.Dial(t, node.STOMP)
	_ = deaf.Conn.(*net.TCPConn).SetReadBuffer(4096) // the test only takes more bytes without it
	deaf.Subscribe("/queue/sick.zombie.deaf")
	for range 100 {
		feeder.Send("/queue/sick.zombie.deaf", strings.Repeat("x", 100_000))
	}
	awaitRows(t, collect, "SELECT client_id, reason, destination FROM zombies ORDER BY client_id", "sick-deaf not_reading queue://sick.zombie.deaf",
		"sick-hoarder unacknowledged queue://sick.zombie.hoard", "sick-mortal past_lifetime ", "sick-twin old_twin queue://sick.zombie.twins")
	fired := []string{
		"client_absent sick-expected", "dead_letters queue://sick.poison", "depth_rising queue://sick.backlog", "inflow queue://sick.backlog",
		"no_consumer queue://sick.backlog", "oldest_message queue://sick.backlog",
		"zombie sick-deaf", "zombie sick-hoarder", "zombie sick-mortal", "zombie sick-twin",
	}
	awaitRows(t, collect, everFired, fired...)

	cure()
	var queues []string
	for i := range 31 {
		queues = append(queues, fmt.Sprint("/queue/burst.", i))
	}
	feeder.Subscribe(strings.Join(queues, ","))
	const ended = "SELECT rule FROM alerts WHERE state = 'resolved' ORDER BY rule"
	awaitRows(t, collect, ended, "dead_letters", "depth_rising", "inflow", "new_queues", "no_consumer", "oldest_message", "zombie")

	t.Log("each outlet has heard of both the beginning and the end")
	for _, state := range []string{"firing", "resolved"} {
		collect.AwaitLog(`msg="alert ` + state + `" rule=no_consumer broker=mq subject=queue://sick.backlog`)
		pager.await(t, fmt.Sprint("no_consumer queue://sick.backlog ended:", state == "resolved"))
		var alert advisory.AlertInfo
		for alert.Subject != "queue://sick.backlog" {
			alert, _ = advisory.DecodeAlert(listener.Receive().Body)
		}
		if alert.State != state {
			t.Errorf("the topic has %+v, want it %s", alert, state)
		}
	}
	awaitRows(t, collect, everZombies)

	node.Signal(syscall.SIGSTOP)
	awaitRows(t, collect, everFired, slices.Sorted(slices.Values(append(fired, "broker_silent mq", "new_queues mq")))...)
	node.Signal(syscall.SIGCONT)
	pager.await(t, "broker_silent mq ended:true")

	if err := os.WriteFile(config, []byte(briefThresholds+"  - {client: healthy-expected, lifetime: 1s}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	collect.Signal(syscall.SIGHUP)
	awaitRows(t, collect, everZombies, "healthy-expected past_lifetime")
}

func TestOnlyAWellFormedAlertIsAdvised(t *testing.T) {
	t.Parallel()
	c := stomptest.Dial(t, harness.Node(t).STOMP)
	c.Post(stomptest.Message("/queue/"+advisory.StatisticsAlert, `{"ConnectionInfo":{"clientId":"forged"}}`, "receipt", "1"))
	expectText(t, c.Expect(frame.Error).Get("message"), "unreadable alert")
}
