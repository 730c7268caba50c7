package integration_test

import (
	"fmt"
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
