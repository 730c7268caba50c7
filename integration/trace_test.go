package integration_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/collector/tracing"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// awaitTrace waits until `sluice trace --json` has these lines, each cut down to its event, destination, user and state.
func awaitTrace(t *testing.T, server *harness.Server, search string, want ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		var got []string
		for text := range strings.Lines(runAs(t, server, "eye", "", "trace", "--json", search)) {
			var line struct{ Event, Destination, User, Peer, State string }
			if json.Unmarshal([]byte(text), &line) != nil {
				continue
			}
			if line.User != "" && !strings.HasPrefix(line.Peer, "127.0.0.1:") {
				return fmt.Errorf("this step has no peer: %s", text)
			}
			got = append(got, strings.Join(strings.Fields(fmt.Sprintln(line.Event, line.Destination, line.User, line.State)), " "))
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("the trace of %s is\n%q, want\n%q", search, got, want)
		}
		return nil
	})
}

func TestTraceTellsWhereAMessageWentAndWhoSentItThere(t *testing.T) {
	t.Parallel()
	users := usersSection("root, admin: true", "shop, admin: true", "worker, admin: true", "eye, monitor: true", "nobody, receive: ['topic://ActiveMQ.Advisory.>']")
	up := harness.Up(t, "--config", harness.File(t, users+"\npolicies:\n  - {queue: orders, trace-headers: region}\n"))
	shop, worker := dialAs(t, up, "shop"), dialAs(t, up, "worker")

	shop.Send("/queue/orders", "secret-body", "orderId", "secret-4711", "region", "<b>EU</b>", "correlation-id", "secret-a=b", "JMSXGroupID", "secret-group")
	worker.Subscribe("/queue/orders", "ack", "client-individual")
	m := worker.Receive()
	way := []string{"sent queue://orders shop", "delivered queue://orders worker"}
	for _, search := range []string{"orderId=secret-4711", "secret-a=b", "secret-group", m.Get("message-id")} {
		awaitTrace(t, up, search, append(way, "now queue://orders held")...)
	}

	worker.Nack(m, "requeue", "false")
	worker.Disconnect()
	for _, command := range [][]string{{"replay", "ActiveMQ.DLQ"}, {"move", "orders", "aside"}, {"purge", "aside"}} {
		expectText(t, runAs(t, up, "root", "", command...), "status 0")
	}
	awaitTrace(t, up, "orderId=secret-4711", append(way, "failed queue://orders worker", "dead_lettered queue://orders",
		"replayed queue://ActiveMQ.DLQ root", "moved queue://orders root", "purged queue://aside root", "now queue://aside purged")...)
	expectText(t, runAs(t, up, "eye", "", "trace", "orderId=secret-4711"), "region=<b>EU</b>", "Now: purged from queue://aside", "status 0")

	shop.Send("/queue/doomed", "", "orderId", "1")
	expectText(t, runAs(t, up, "root", "", "delete", "doomed"), "status 0")
	awaitTrace(t, up, "orderId=1", "sent queue://doomed shop", "purged queue://doomed root", "now queue://doomed purged")

	reader := dialAs(t, up, "worker")
	reader.Subscribe("/topic/news")
	shop.Send("/topic/news", "", "orderId", "2")
	awaitTrace(t, up, "orderId=2", "sent topic://news shop", "delivered topic://news worker", "acknowledged topic://news worker", "now topic://news acknowledged")

	digest, _, _ := strings.Cut(runAs(t, up, "eye", "", "trace", "--digest", "orderId=2"), "\n")
	expectText(t, callAs(t, up, "eye", "POST /sql SELECT count() FROM trace WHERE message IN (SELECT message FROM trace_digests WHERE digest IN ("+digest+"))"), "200 3")
	expectText(t, runAs(t, up, "eye", "", "trace", "orderId=3"), `no message has had "orderId=3" since`, "status 1")
	expectText(t, callAs(t, up, "nobody", "GET /api/v1/trace?q=x"), "403")
	expectText(t, runAs(t, up, "nobody", "", "sql", "SELECT * FROM trace"), `sluice: user "nobody" lacks the monitor role`, "status 1")
	listener := dialAs(t, up, "nobody")
	listener.Post(frame.New(frame.Subscribe, "id", "1", "destination", "/topic/ActiveMQ.Advisory.Trace"))
	expectError(t, listener, "monitor")
	for query, refusal := range map[string]string{"": "say what to look for", "q=x&limit=0": "from 1 to 1000", "q=a=" + strings.Repeat("x", 257): "256 bytes"} {
		expectText(t, callAs(t, up, "eye", "GET /api/v1/trace?"+query), "400", refusal)
	}
	shop.Post(frame.New("secret-rest")) // So comes the rest of a body that holds a NUL and has no content-length.
	awaitOutput(t, []string{"not a STOMP command"}, func() string { return callAs(t, up, "eye", "POST /sql SELECT reason FROM events") })
	awaitOutput(t, []string{"200 stomp"}, func() string {
		return callAs(t, up, "eye", "POST /sql SELECT via FROM audit WHERE action = 'receive' AND via = 'stomp'")
	})
	for _, table := range []string{"trace", "events", "audit"} {
		if rows := callAs(t, up, "eye", "POST /sql SELECT * FROM "+table); strings.Contains(rows, "secret-") {
			t.Errorf("%s has a secret:\n%s", table, rows)
		}
	}
}

func TestATypedHeaderIsFoundByItsTextAfterACrash(t *testing.T) {
	t.Parallel()
	up := harness.Up(t)
	sender := amqptest.Dial(t, up.AMQP).Sender("orders")
	sender.Send(&amqp.Message{Value: "", ApplicationProperties: map[string]any{"orderId": int32(4711)},
		Properties: &amqp.MessageProperties{MessageID: amqp.UUID{0xab}, CorrelationID: uint64(991)}})
	sender.Send(&amqp.Message{Value: "", Properties: &amqp.MessageProperties{MessageID: []byte{0xfe, 1}, CorrelationID: []byte("request-7")}})
	up.Kill()
	up.Restart()
	for _, search := range []string{"orderId=4711", "AB000000-0000-0000-0000-000000000000", "991", "JMSCorrelationID=991", "ID:AMQP_ULONG:991", "message-id=fe01", "request-7"} {
		awaitOutput(t, []string{"Now: waiting in queue://orders"}, func() string { return harness.Run(t, "trace", search, "--url", up.URL("")).Stdout() })
	}
}

// sightings is what the consumers have seen of each message, by its id.
type sightings struct {
	mu         sync.Mutex
	deliveries map[string]int
	rejected   map[string]bool
}

func (s *sightings) note(id string, rejected bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deliveries[id]++
	s.rejected[id] = rejected
}

// check compares a message's trace with that. Only a delivery may be missing or unseen, and only in a gap.
func (s *sightings) check(m tracing.Message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var got []string
	deliveries := 0
	for _, step := range m.Steps {
		if step.Event == "delivered" && step.ClientID == "consumer" {
			deliveries++
		} else {
			got = append(got, step.Event+" "+step.ClientID)
		}
	}
	for _, c := range m.Now {
		got = append(got, c.State)
	}
	want := []string{"sent producer", "acknowledged consumer", "acknowledged"}
	if s.rejected[m.ID] {
		want = []string{"sent producer", "failed consumer", "dead_lettered ", "waiting"}
	}
	if seen := s.deliveries[m.ID]; !slices.Equal(got, want) || seen == 0 || deliveries != seen && len(m.Gaps) == 0 {
		return fmt.Errorf("%s has %q and %d deliveries, want %q and %d: %+v", m.ID, got, deliveries, want, seen, m)
	}
	return nil
}

func TestTheTraceAgreesWithTheClientsWhenLeadersAreKilled(t *testing.T) {
	t.Parallel()
	const queues, lot = 6, 600 // Each lot is one search.
	cluster := harness.Found(t, 3)
	gateway := cluster.Gateway()
	collect := harness.Launch(t, "collect", "--broker", "stomp://"+gateway.STOMP).AwaitReady()
	producer, consumer := stomptest.Dial(t, gateway.STOMP, "client-id", "producer"), stomptest.Dial(t, gateway.STOMP, "client-id", "consumer")
	for q := range queues {
		consumer.Subscribe(fmt.Sprint("/queue/q", q), "ack", "client-individual")
	}

	seen := sightings{deliveries: map[string]int{}, rejected: map[string]bool{}}
	go func() {
		for f, err := consumer.Read(); err == nil; f, err = consumer.Read() {
			answer, rejected := frame.New(frame.Ack, "id", f.Get("ack")), strings.HasSuffix(string(f.Body), "07")
			if rejected {
				answer = frame.New(frame.Nack, "id", f.Get("ack"), "requeue", "false")
			}
			seen.note(f.Get("message-id"), rejected)
			_ = consumer.Write(answer) // The check shows what is missing.
		}
	}()
	var confirmed atomic.Int64
	var stopping atomic.Bool
	sendFailed := make(chan error, 1)
	go func() {
		var err error
		for n := 0; err == nil && (n%lot != 0 || !stopping.Load()); time.Sleep(2 * time.Millisecond) {
			for range queues {
				err = errors.Join(err, producer.Write(stomptest.Message(fmt.Sprint("/queue/q", n%queues), strconv.Itoa(n), "lot", strconv.Itoa(n/lot), "receipt", "r")))
				n++
			}
			for i := 0; i < queues && err == nil; i++ {
				_, err = producer.Read()
				confirmed.Add(1)
			}
		}
		sendFailed <- err
	}()
	flow := func() {
		goal := confirmed.Load() + lot/2
		harness.Eventually(t, func() error {
			if n := confirmed.Load(); n < goal {
				return fmt.Errorf("only %d of %d are confirmed", n, goal)
			}
			return nil
		})
	}
	for range 2 {
		flow()
		leader := cluster.Leader()
		leader.Kill()
		flow()
		leader.Restart()
	}
	stopping.Store(true)
	if err := <-sendFailed; err != nil {
		t.Fatal(err)
	}

	for n := range confirmed.Load() / lot {
		harness.Eventually(t, func() error {
			var answer tracing.Answer
			text := callAs(t, collect, "", fmt.Sprint("GET /api/v1/trace?limit=1000&q=lot=", n))
			if err := json.Unmarshal([]byte(strings.TrimPrefix(text, "200 ")), &answer); err != nil || len(answer.Messages) != lot {
				return fmt.Errorf("lot %d has %d messages, and the gaps %v: %.200s", n, len(answer.Messages), answer.Gaps, text)
			}
			for _, m := range answer.Messages {
				if err := seen.check(m); err != nil {
					return err
				}
			}
			return nil
		})
	}
	awaitRows(t, collect, "SELECT DISTINCT startsWith(reason, 'a leader failed') FROM trace_gaps", "1")
}
