package integration_test

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/harness"
)

func TestReceiveTakesExactlyItsCountAndLeavesTheRest(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	numbers := func(from, to int) string {
		var lines strings.Builder
		for n := from; n <= to; n++ {
			fmt.Fprintln(&lines, n)
		}
		return lines.String()
	}
	for _, server := range []string{"stomp://" + node.STOMP, "amqp://" + node.AMQP, "ws://" + node.HTTP + "/ws", "amqp+ws://" + node.HTTP + "/ws"} {
		run := func(input string, args ...string) string {
			p := harness.StartProgram(t, harness.Binary(t), input, append(args, "numbers", "--server", server)...)
			if p.Wait() != 0 {
				t.Fatalf("%s failed", p)
			}
			return p.Stdout()
		}
		run(numbers(1, 700), "send", "--lines")
		if got := run("", "receive", "--count", "600"); got != numbers(1, 600) {
			t.Errorf("%s: got %q, want 1 to 600", server, got)
		}
		if got := run("", "receive", "--count", "100"); got != numbers(601, 700) {
			t.Errorf("%s: got %q, want 601 to 700", server, got)
		}
	}
}

func TestAnInterruptedSendSaysSo(t *testing.T) {
	t.Parallel()
	node := harness.Node(t, "--config", harness.File(t, "policies: [{queue: full, max-length: 1}]"))
	send := harness.Start(t, "send", "full", "x", "--count", "2", "--server", "stomp://"+node.STOMP)
	awaitOutput(t, []string{`"messages":1,`}, func() string { return callAs(t, node, "", "GET /api/v1/queues/full") })
	send.Signal(os.Interrupt)
	expectFailure(t, send, "interrupted")
}

func TestAPipeFromReceiveToSendLosesNothing(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows what is in a pipe")
	}
	t.Parallel()
	node := harness.Node(t, "--config", harness.File(t, "policies: [{queue: small, max-length: 10, overflow: reject}]"))
	o := operator{t, node}
	for _, server := range []string{"stomp://" + node.STOMP, "amqp://" + node.AMQP, "tcp://" + node.OpenWire} {
		// The second command starts only when the first has printed.
		pipe := func(receive, send string) string {
			script := fmt.Sprintf(`"$0" receive from --server %s %s | { until read -t 0; do sleep 0.01; done; "$0" send --server %[1]s %[3]s; }`, server, receive, send)
			p := harness.StartProgram(t, "bash", "", "TMPDIR="+t.TempDir(), "-c", script, harness.Binary(t))
			p.Wait()
			return p.Stderr()
		}
		o.feed(countedLines(1, 50), "send", "from", "--lines")
		expectText(t, pipe("--count 50", "to --lines --server stomp://"+harness.FreeAddress(t)), "cannot connect", "unacknowledged")
		o.holdsInOrder("from", countedLines(1, 50))

		expectText(t, pipe("--count 50", "small --lines"), "after 10 messages", "unacknowledged")
		o.holdsInOrder("small", countedLines(1, 10))
		left := int(o.queue("from").Messages)
		if left < 40 {
			t.Fatalf("%s: 10 of 50 messages arrived, but only %d are left", server, left)
		}

		kept := regexp.MustCompile(`kept in (\S+)`).FindStringSubmatch(pipe("--count 1 --raw", "small"))
		if kept == nil {
			t.Fatalf("%s: a body that was refused was not kept", server)
		} else if body, err := os.ReadFile(kept[1]); string(body) != fmt.Sprint(51-left) {
			t.Errorf("%s: the body was kept as %q (%v), want %d", server, body, err, 51-left)
		}

		long := strings.Repeat("longer than a pipe ", 10_000)
		o.feed(long, "send", "from")
		pipe(fmt.Sprint("--count ", left), "to --lines")
		o.holdsInOrder("from", "")
		if got := o.feed("", "receive", "to", "--count", fmt.Sprint(left)); got != countedLines(52-left, 50)+long+"\n" {
			t.Errorf("%s: the pipe moved %.300q", server, got)
		}
		o.feed("", "purge", "small")
	}
}
