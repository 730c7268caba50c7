package integration_test

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// Without a ClickHouse, this is the answer to a caller who is let in.
const admittedToHistory = "history is unavailable"

func awaitHistoryAnswer(t *testing.T, collect *harness.Server, user, want string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if got := callAs(t, collect, user, "POST /sql SELECT 1"); !strings.Contains(got, want) {
			return errors.New(got)
		}
		return nil
	})
}

func TestACollectorAsksForTheLoginThatItsBrokerAsksFor(t *testing.T) {
	t.Parallel()
	broker := url.URL{Scheme: "stomp", User: url.UserPassword("eye", passwordOf("eye")), Host: harness.FreeAddress(t)}
	collect := harness.Launch(t, "collect", "--broker", broker.String(), "--clickhouse", "http://"+harness.FreeAddress(t))
	for _, request := range []string{"POST /sql SELECT 1", "POST /console/chart {}"} {
		expectText(t, callAs(t, collect, "", request), "401")
	}
	expectText(t, callAs(t, collect, "stranger", "POST /sql SELECT 1"), "401")
	expectText(t, callAs(t, collect, "eye", "POST /sql SELECT 1"), admittedToHistory)
}

func TestACollectorWithoutALoginIsOpenOnlyWhileItsBrokerIs(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	node.Stop()
	collect := harness.Launch(t, "collect", "--broker", "stomp://"+node.STOMP, "--clickhouse", "http://"+harness.FreeAddress(t))
	restartAlone := func() {
		node.Stop()
		collect.Kill()
		collect.Relaunch()
	}
	expectText(t, callAs(t, collect, "", "POST /sql SELECT 1"), "403", "has not answered yet", "--allow-anonymous")

	node.Restart()
	awaitHistoryAnswer(t, collect, "", admittedToHistory)
	restartAlone()
	expectText(t, callAs(t, collect, "", "POST /sql SELECT 1"), admittedToHistory)

	node.Restart()
	expectText(t, runAs(t, node, "root", passwordOf("root")+"\n", "user", "add", "root", "--admin"), "status 0")
	awaitHistoryAnswer(t, collect, "", "has users")
	restartAlone()
	expectText(t, callAs(t, collect, "", "POST /sql SELECT 1"), "403", "has users")
}

func TestIdleQueuesStayInTheHistoryAndItsAlerts(t *testing.T) {
	t.Parallel()
	up := harness.Up(t, append(quickPolls, "--config", harness.File(t, "alerts:\n  - oldest-message: 3s\n"))...)
	client := stomptest.Dial(t, up.STOMP)
	client.Send("/queue/idle", "x")
	client.Send("/queue/deleted", "x")
	awaitRows(t, up, "SELECT subject FROM open_alerts WHERE rule = 'oldest_message' ORDER BY subject", "queue://deleted", "queue://idle")
	awaitRows(t, up, "SELECT count() FROM idle_destinations WHERE until - opened > 2 AND depth = 1", "2")
	awaitRows(t, up, "SELECT count() > 8, countIf(raw != '') <= 2 FROM destination_stats WHERE destination = 'queue://idle'", "1 1")

	expectText(t, runAs(t, up, "", "", "delete", "deleted"), "status 0")
	awaitRows(t, up, "SELECT destination, depth, oldest_age_seconds > 3, in_rate < 1 FROM queues", "queue://idle 1 1 1")
	client.Send("/queue/idle", "x")
	awaitRows(t, up, "SELECT max(depth), sum(enqueued_delta) >= 1 FROM destination_minutes WHERE destination = 'queue://idle'", "2 1")
	awaitRows(t, up, "SELECT depth FROM destination_totals WHERE destination = 'queue://' ORDER BY time DESC LIMIT 1", "2")
}

func TestTheHistoryKeepsWhyAMessageWasRejected(t *testing.T) {
	t.Parallel()
	up := harness.Up(t, quickPolls...)
	client := stomptest.Dial(t, up.STOMP)
	client.Send("/queue/orders", "x")
	receiver := amqptest.Dial(t, up.AMQP).Receiver("orders", 1)
	if err := receiver.Link.RejectMessage(t.Context(), receiver.Receive(), &amqp.Error{Condition: "shop:no-price", Description: "it's <free>"}); err != nil {
		t.Fatal(err)
	}
	awaitRows(t, up, `SELECT destination, reason LIKE '%shop:no-price%it''s <free>%' FROM events WHERE kind = 'message_dead_lettered'`, "queue://orders 1")
}

// peakMemory is the most bytes that a process has had in memory. Like max-memory, it leaves out the pages of program files.
func peakMemory(t *testing.T, pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	kiB := func(field string) (n int) {
		_, rest, _ := strings.Cut(string(status), field)
		if _, err := fmt.Sscan(rest, &n); err != nil {
			t.Fatal(err)
		}
		return n
	}
	return (kiB("VmHWM:") - kiB("RssFile:")) << 10
}

func TestHeavyQueriesAreRefusedWithinTheNodesMemoryWhileRecordingGoesOn(t *testing.T) {
	t.Parallel()
	up := harness.Up(t, quickPolls...)
	var queries sync.WaitGroup
	for range 8 {
		queries.Go(func() {
			if _, err := up.SQL("SELECT uniqExact(toString(number)) FROM numbers(1e9)"); !strings.Contains(fmt.Sprint(err), "raise --max-memory") {
				t.Errorf("got %v", err)
			}
		})
	}
	visit(t, up.STOMP, "a", 20)
	queries.Wait()
	awaitRows(t, up, visits, "a 20 20 40")
	if strings.Contains(up.Stderr(), "takes no history") {
		t.Error("recording was held up")
	}
	if peak := peakMemory(t, childOf(t, up)); peak > 384<<20 { // which leaves 128 MiB to a broker with so little to do
		t.Errorf("ClickHouse took %d MiB", peak>>20)
	}
}
