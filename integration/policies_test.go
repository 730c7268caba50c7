package integration_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func rewrite(t *testing.T, file, content string) {
	t.Helper()
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// reloadPolicies returns once the node has read its file again, and the cluster has acted on its policies.
func reloadPolicies(t *testing.T, node *harness.Server) {
	t.Helper()
	const read = "the configured policies have been read"
	before := strings.Count(node.Stderr(), read)
	node.Signal(syscall.SIGHUP)
	harness.Eventually(t, func() error {
		if strings.Count(node.Stderr(), read) == before {
			return fmt.Errorf("%s has not logged that %s", node, read)
		}
		return nil
	})
}

// inForce describes the policies in an answer of the API, one to a line.
func inForce(t *testing.T, answer string) string {
	t.Helper()
	var list admin.PolicyList
	if err := json.Unmarshal([]byte(strings.TrimPrefix(answer, "200")), &list); err != nil {
		t.Fatalf("the answer is %s", answer)
	}
	var lines []string
	for _, p := range list.Policies {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(p.Pattern, " ", p.Settings, " ", p.Source, " ", p.By)))
	}
	return strings.Join(lines, "\n")
}

func TestAnUnchangedConfigFileChangesNothing(t *testing.T) {
	t.Parallel()
	users := strings.SplitAfter(usersSection("root, admin: true", "bob", "cat"), "\n")
	old := strings.Join(users, "") + "policies: [{queue: a, max-length: 1}, {queue: b, max-length: 1}, {queue: c, max-length: 1}]\n"
	files := []string{harness.File(t, old), harness.File(t, old)}
	first := harness.Member(t, "first", "--config", files[0]).AwaitReady()
	second := harness.Member(t, "second", "--config", files[1], "--join", first.Cluster).AwaitReady()

	rewrite(t, files[0], users[0]+users[1]+users[3]+"policies: [{queue: a, max-length: 2}, {queue: c, max-length: 1}]\n")
	reloadPolicies(t, first)
	awaitOutput(t, []string{"401"}, func() string { return callAs(t, first, "bob", "GET /api/v1/whoami") })
	expectText(t, runAs(t, first, "root", "", "user", "remove", "cat"), "status 0")
	expectText(t, runAs(t, first, "root", "", "policy", "set", "c", "--max-length", "3"), "status 0")
	expectUnchanged := func(through *harness.Server) {
		t.Helper()
		want := "queue://a map[max-length:2] file first:" + files[0] + "\nqueue://c map[max-length:3] command root"
		if got := inForce(t, callAs(t, through, "root", "GET /api/v1/policies")); got != want {
			t.Errorf("the policies are\n%s\nwant\n%s", got, want)
		}
		if got := callAs(t, through, "root", "GET /api/v1/users"); strings.Count(got, `"name"`) != 1 {
			t.Errorf("the users are %s, want only root", got)
		}
	}

	for _, node := range []*harness.Server{second, first} {
		reloadPolicies(t, node)
		expectUnchanged(node)
		node.Stop()
		node.Restart()
		expectUnchanged(node)
	}
	second.AwaitLog(`entries="[bob cat]"`)
	expectUnchanged(harness.Member(t, "third", "--config", files[1], "--join", first.Cluster).AwaitReady())
}

func TestAnAdminChangesPoliciesThroughAGateway(t *testing.T) {
	t.Parallel()
	o, node := shardedOperator(t)
	expect := func(want string, args ...string) {
		t.Helper()
		if got := inForce(t, o.feed("", append(append([]string{"policy"}, args...), "--json")...)); got != want {
			t.Errorf("%v gave\n%s\nwant\n%s", args, got, want)
		}
	}
	o.sees("No policy applies", "policy", "list")
	o.sees("queue://orders.>  command", "policy", "set", "orders.>", "--max-length", "1", "--overflow", "reject", "--backoff", "90 s")
	o.feed("1", "send", "orders.us")
	o.isRefused("limit", "send", "orders.us", "2")
	expectText(t, callAs(t, node, "", `PATCH /api/v1/policies/orders.eu {"set": {"max-length": 5, "mirror": true}}`), "200")
	expect("queue://orders.> map[backoff:1m30s overflow:reject] command\nqueue://orders.eu map[max-length:5 mirror:true] command", "list", "/queue/orders.eu")

	o.isRefused("applies to topics only", "policy", "set", "orders.eu", "--retain", "1")
	o.isRefused("is not a count", "policy", "set", "orders.eu", "--max-length", "many")
	o.isRefused("name a setting", "policy", "set", "orders.eu")
	o.isRefused(`sets "backoff"`, "policy", "set", "orders.eu", "--unset", "backoff")
	o.isRefused("there is no policy", "policy", "remove", "/topic/orders.eu")
	o.isRefused("no policies section", "policy", "replace", harness.File(t, "log-level: warn"))
	expectText(t, callAs(t, node, "", `PUT /api/v1/policies {}`), "400")
	expectText(t, callAs(t, node, "", `PATCH /api/v1/policies/a {"set": {"max-lngth": 5}}`), "400", "max-lngth")
	o.feed("", "policy", "set", "orders.eu", "--unset", "max-length,mirror")
	expect("", "remove", "queue://orders.>")
	o.feed("2", "send", "orders.us")

	expect("topic://prices.* map[retain:1] command", "replace", harness.File(t, "policies:\n- topic: prices.*\n  retain: 1\n"))
	o.feed("last", "send", "/topic/prices.eu")
	late := stomptest.Dial(t, node.STOMP)
	late.Subscribe("/topic/prices.eu", "activemq.retroactive", "true")
	late.ReceiveText("last")
}

func TestAStandbyTakesOverWithItsFileAsItIsThen(t *testing.T) {
	t.Parallel()
	file := harness.File(t, "policies: [{queue: old, max-length: 1}]")
	p := startPair(t, "--config", file)
	rewrite(t, file, "policies: [{queue: new, max-length: 1}]")
	p.active.Kill()
	p.standby.AwaitReady()
	if got, want := inForce(t, callAs(t, p.standby, "", "GET /api/v1/policies")), "queue://new map[max-length:1] file b:"+file; got != want {
		t.Errorf("the policies are %q, want %q", got, want)
	}
}
