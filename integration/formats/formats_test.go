package formats_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

var write = flag.String("write", "", "first make this file in testdata, with the present release")

func TestMain(m *testing.M) { harness.Main(m) }

// backlog fills more than two pages of the index, so that one is cold.
const backlog = 600

var longBody = strings.Repeat("a long body ", 100_000)

// up keeps history for so long that the samples' does not expire.
func up(t *testing.T, flags ...string) *harness.Server {
	for _, kind := range []string{"events", "polls", "minutes", "hours"} {
		flags = append(flags, "--keep-"+kind, "18000d")
	}
	return harness.Up(t, append(flags, "--name", "sample", "--poll-interval", "1s")...)
}

func tar(t *testing.T, args ...string) {
	t.Helper()
	if output, err := exec.Command("tar", args...).CombinedOutput(); err != nil {
		t.Fatalf("tar: %v\n%s", err, output)
	}
}

func subscribeDurably(t *testing.T, s *harness.Server) *stomptest.Client {
	client := stomptest.Dial(t, s.STOMP, "client-id", "auditor")
	client.Subscribe("/topic/news", "activemq.subscriptionName", "all", "selector", "kept = 'yes'")
	return client
}

// writeSample leaves some of everything in the checkpoint, and some more in the log after it.
func writeSample(t *testing.T, archive string) {
	if _, err := os.Stat(archive); err == nil {
		t.Fatalf("%s exists, and a sample never changes", archive)
	}
	s := up(t, "--config", harness.File(t, "policies:\n  - queue: bounded\n    max-length: 1\n    overflow: reject\n"))
	subscribeDurably(t, s).Disconnect()
	shop := stomptest.Dial(t, s.STOMP, "client-id", "shop")
	for n := range backlog {
		shop.Send("/queue/orders", strconv.Itoa(n), "persistent", "true", "colour", "red")
	}
	shop.Send("/queue/long", longBody)
	shop.Send("/queue/bounded", "the only one")
	shop.Send("/queue/later", "not yet", "AMQ_SCHEDULED_DELAY", strconv.Itoa(1<<41))
	shop.Send("/topic/news", "passed over")
	shop.Send("/topic/news", "kept", "kept", "yes")
	shop.Send("/queue/bad", "refused", "persistent", "true")
	shop.Subscribe("/queue/bad", "ack", "client-individual")
	shop.Nack(shop.Receive())
	shop.Disconnect()
	typed := &amqp.Message{Value: map[string]any{"n": int64(7)}, ApplicationProperties: map[string]any{"rush": true}}
	amqptest.Dial(t, s.AMQP).Sender("typed").Send(typed)
	awaitHistory(t, s)
	s.Stop()

	node := harness.Launch(t, "node", "--data", s.Data, "--name", "sample").AwaitReady()
	last := stomptest.Dial(t, node.STOMP)
	last.Subscribe("/queue/orders", "ack", "client-individual", "activemq.prefetchSize", "2")
	last.Ack(last.ReceiveText("0"))
	last.Post(frame.New(frame.Begin, "transaction", "t"))
	last.Send("/queue/orders", "never committed", "transaction", "t")
	last.Send("/queue/orders", strconv.Itoa(backlog), "colour", "red")
	node.Kill()
	tar(t, "-czf", archive, "--owner=0", "--group=0", "--numeric-owner", "--exclude=*.log", "--exclude=./lock", "--exclude=./ballast", "-C", s.Data, ".")
}

func awaitHistory(t *testing.T, s *harness.Server) {
	for query, want := range map[string]string{
		"SELECT closed IS NOT NULL FROM connections WHERE client_id = 'shop'":                                             "1",
		"SELECT count() FROM events WHERE kind = 'destination_created' AND destination = 'queue://orders'":                "1",
		"SELECT count() > 0 FROM destination_stats WHERE destination = 'queue://orders' AND depth = 600 AND dequeued = 0": "1",
	} {
		harness.Eventually(t, func() error {
			if got, err := s.SQL(query); got != want {
				return fmt.Errorf("%s gives %q (%w)", query, got, err)
			}
			return nil
		})
	}
}

func TestEverySampleOpensWithAllThatItHeld(t *testing.T) {
	if *write != "" {
		writeSample(t, filepath.Join("testdata", *write))
	}
	samples, _ := filepath.Glob("testdata/format-*.tar.gz")
	if len(samples) == 0 {
		t.Fatal("there are no samples")
	}
	for _, archive := range samples {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			dir := t.TempDir()
			tar(t, "-xzf", archive, "-C", dir)
			restored := filepath.Join(t.TempDir(), "restored")
			if p := harness.Run(t, "restore", dir, "--data", restored); p.Wait() != 0 {
				t.Fatalf("it cannot be restored: %s", p.Stderr())
			}
			checkMessages(t, harness.Node(t, "--data", restored))

			s := up(t, "--data", dir)
			awaitHistory(t, s)
			checkMessages(t, s)
			if format, err := os.ReadFile(filepath.Join(dir, "format")); string(format) != "2\n" {
				t.Errorf("the directory is marked as format %q (%v), so an older release would misread it", format, err)
			}
		})
	}
}

func TestTheTopicsOfTheFirstSampleMoveToOtherShards(t *testing.T) {
	dir := t.TempDir()
	tar(t, "-xzf", "testdata/format-1.tar.gz", "-C", dir)
	node := harness.Node(t, "--data", dir, "--cluster", harness.FreeAddress(t), "--shards", "2")
	harness.Eventually(t, func() error {
		if p := harness.Run(t, "cluster", "move", "topic://news", "2", "--url", node.HTTP); p.Wait() != 0 {
			return errors.New(p.Stderr())
		}
		return nil
	})
	stomptest.Dial(t, node.STOMP).Send("/topic/news", "new", "kept", "yes")
	subscriber := subscribeDurably(t, node)
	subscriber.ReceiveText("kept")
	subscriber.ReceiveText("new")
}

func checkMessages(t *testing.T, s *harness.Server) {
	client := stomptest.Dial(t, s.STOMP)
	client.Subscribe("/queue/orders")
	for n := 1; n <= backlog; n++ {
		if m := client.ReceiveText(strconv.Itoa(n)); m.Get("colour") != "red" || n == 1 && m.Get("redelivered") != "true" {
			t.Fatalf("order %d has %q", n, m.Headers)
		}
	}
	client.Subscribe("/queue/long")
	client.ReceiveText(longBody)
	client.Subscribe("/queue/ActiveMQ.DLQ")
	client.ReceiveText("refused")
	client.Subscribe("/temp-queue/jobs")
	client.Send("/topic/ActiveMQ.Scheduler.Management", "", "AMQ_SCHEDULER_ACTION", "BROWSE", "reply-to", "/temp-queue/jobs")
	client.ReceiveText("not yet")
	client.Post(stomptest.Message("/queue/bounded", "one too many", "receipt", "r"))
	client.Expect(frame.Error)

	subscribeDurably(t, s).ReceiveText("kept")
	m := amqptest.Dial(t, s.AMQP).Receiver("typed", 1).Take()
	if got := fmt.Sprint(m.Value, m.ApplicationProperties); got != "map[n:7] map[rush:true]" {
		t.Errorf("the AMQP message has %s", got)
	}
}
