package integration_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func TestEachLimitRefusesWithItsReason(t *testing.T) {
	t.Parallel()
	node := harness.Node(t, "--config", harness.File(t, "max-message-size: 4KiB\nmax-headers: 16\nmax-header-size: 2KiB\nmax-amqp-nesting: 5\n"+
		"max-selector-depth: 3\nmax-transaction-size: 1500\nmax-links: 2\nmax-destinations: 3\nlog-format: json\n"))
	send, kilobyte := stomptest.Message, strings.Repeat("x", 1000)
	subscribe := func(id string, more ...string) *frame.Frame {
		return frame.New(frame.Subscribe, append(more, "id", id, "destination", "/queue/a")...)
	}
	client := stomptest.Dial(t, node.STOMP)
	client.Send("/queue/a", kilobyte)
	client.Send("/queue/b", "")
	stomptest.Dial(t, node.STOMP).Send("/queue/c", "")
	for want, frames := range map[string][]*frame.Frame{
		"4096":                 {send("/queue/a", strings.Repeat(kilobyte, 5))},
		"limit of 16":          {send("/queue/a", "", strings.Fields(strings.Repeat("k v ", 17))...)},
		"limit of 2048":        {send("/queue/a", "", "a", kilobyte, "b", kilobyte, "c", kilobyte)},
		"limit of 3":           {subscribe("1", "selector", "a + 1 + 2 + 3 + 4 = 5")},
		"max-links":            {subscribe("1", "selector", "false"), subscribe("2", "selector", "false"), subscribe("3", "selector", "false")},
		"max-destinations":     {send("/queue/d", "")},
		"max-transaction-size": {frame.New(frame.Begin, "transaction", "t"), send("/queue/a", kilobyte, "transaction", "t"), send("/queue/a", kilobyte, "transaction", "t")},
	} {
		client := stomptest.Dial(t, node.STOMP)
		client.Post(frames...)
		expectError(t, client, want)
	}
	var nested any = "x"
	for range 6 {
		nested = []any{nested}
	}
	for want, m := range map[string]*amqp.Message{
		"more than 5 deep": {Value: nested},
		"limit of 2048":    {Value: "", ApplicationProperties: map[string]any{"k": strings.Repeat(kilobyte, 3)}},
	} {
		sender, err := amqptest.Dial(t, node.AMQP).Session.NewSender(amqptest.Context(t), "a", nil)
		if err == nil {
			err = sender.Send(amqptest.Context(t), m, nil)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if q := (operator{t, node}).queue("a"); q.Enqueued != 1 {
		t.Errorf("refused messages were taken: %+v", q.Counts)
	}
	node.Stop()
	for line := range strings.Lines(node.Stderr()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("the log has %q, which is not JSON", line)
		}
	}
}

func TestConnectionsAreLimitedInNumberAndInTimeToLogIn(t *testing.T) {
	t.Parallel()
	node := harness.Node(t, "--max-connections", "1", "--login-timeout", "2s")
	first := stomptest.Dial(t, node.STOMP)
	(operator{t, node}).isRefused("max-connections", "send", "a", "b")
	(operator{t, node}).isRefused("max-connections", "send", "a", "b", "--server", "amqp://"+node.AMQP)
	if f, err := frame.NewReader(dialSocket(t, node.STOMP), 1024).Read(); err != nil || !strings.Contains(f.Get("message"), "within 2s") {
		t.Errorf("a silent client got %v, %v", f, err)
	}
	first.Send("/queue/a", "still served")
}

func TestFullDiskHoldsProducersBackUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	disk := t.TempDir()
	if out, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", disk).CombinedOutput(); err != nil {
		if os.Getenv("CI") == "" {
			t.Skipf("cannot mount a small file system: %s", out)
		}
		t.Fatalf("cannot mount a small file system: %s", out)
	}
	t.Cleanup(func() { _ = exec.Command("umount", disk).Run() }) // if this fails, so does the removal
	node := harness.Node(t, "--data", filepath.Join(disk, "data"), "--min-free-disk", "128MiB")
	o, listener := operator{t, node}, stomptest.Dial(t, node.STOMP)
	listener.Subscribe("/topic/ActiveMQ.Advisory.FULL.Queue.>")
	o.feed("", "send", "small", "kept")

	// The pause keeps a disk as fast as memory from outrunning so small a reserve.
	producer, body := stomptest.Dial(t, node.STOMP), strings.Repeat("x", 400<<10)
	filling, stopFilling := context.WithCancel(t.Context())
	defer stopFilling()
	go func() { // apart, since the write that is held back may come before the log says so
		for filling.Err() == nil && producer.Write(stomptest.Message("/queue/bulk", body, "persistent", "true")) == nil {
			time.Sleep(2 * time.Millisecond)
		}
	}()
	node.AwaitLog("holding producers back")
	stopFilling()
	held := stomptest.Dial(t, node.STOMP)
	held.Post(stomptest.Message("/queue/small", "held", "receipt", "r"))
	if usage := listener.Receive().Get("usageName"); usage != "default:store" {
		t.Errorf("the advisory is about %q", usage)
	}
	held.ExpectNothing(200 * time.Millisecond)
	if p := o.start(body+body, "send", "long"); p.Wait() == 0 || !strings.Contains(p.Stderr(), "nearly full") {
		t.Errorf("a long message got %q", p.Stderr())
	}
	o.sees("kept", "receive", "small", "--count", "1")
	o.sees("Purged", "purge", "bulk")
	node.AwaitLog("action=purge target=queue://bulk")
	held.Expect(frame.Receipt)
	o.holdsInOrder("small", "held\n")
}

func TestNewerDataDirectoryIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	node.Stop()
	if format, err := os.ReadFile(filepath.Join(node.Data, "format")); string(format) != "2\n" {
		t.Errorf("the format file has %q (%v)", format, err)
	}
	newer := t.TempDir()
	if err := os.WriteFile(filepath.Join(newer, "format"), []byte("3\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	(operator{t, node}).isRefused("has format 3", "SLUICE_STOMP=0", "node", "--data", newer, "--amqp", "0", "--http", "0")
	if entries, _ := os.ReadDir(newer); len(entries) != 1 {
		t.Errorf("the directory now has %v", entries)
	}
}

func TestConfigCheckNamesTheFault(t *testing.T) {
	t.Parallel()
	o := operator{t, &harness.Server{}}
	o.sees("sound", "config", "check", harness.File(t, "\ufeffmax-message-size: 10 MiB\r\nmin-free-disk: 10MB\r\n"))
	o.isRefused("line 2", "config", "check", harness.File(t, "name: a\nmax-conections: 5\n"))
	o.isRefused("missing.pem", "config", "check", harness.File(t, "tls-cert: missing.pem\n"))
}
