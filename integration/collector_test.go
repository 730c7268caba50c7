package integration_test

import (
	"errors"
	"net/url"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/harness"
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
	for _, request := range []string{"POST /sql SELECT 1", "GET /", "POST /console/chart {}"} {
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
