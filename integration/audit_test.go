package integration_test

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func TestAuditOutlastsACrashAndAnAbsentCollector(t *testing.T) {
	t.Parallel()
	users := usersSection("root, admin: true", "app, send: orders")
	file := harness.File(t, users)
	node := harness.Node(t, "--shards", "2", "--name", "n1", "--config", file)
	front := harness.Gateway(t, node)
	call := func(user, request, want string) {
		t.Helper()
		expectText(t, callAs(t, front, user, request), want)
	}
	run := func(input string, args ...string) string {
		t.Helper()
		said := runAs(t, front, "root", input, append([]string{"SLUICE_STOMP=" + front.STOMP}, args...)...)
		expectText(t, said, "status 0")
		return said
	}
	app := dialAs(t, front, "app")
	for range 5 {
		app.Send("/queue/orders", "private body", "card", "private header")
	}
	app.Post(stomptest.Message("/queue/payroll", ""))
	app.Expect(frame.Error)
	call("app", "POST /api/v1/queues/orders/purge", "403")
	call("app", "GET /api/v1/backup", "403")
	call("root", "GET /api/v1/queues", "200")
	call("root", "GET /api/v1/queues/orders/messages?limit=2", "200")
	exported, _, _ := strings.Cut(run("", "export", "orders"), "Exported")
	run(exported, "import", "--to", "copy")
	node.AwaitLog("action=import")
	run("", "send", "notes", "private body", "--count", "3")
	node.AwaitLog("action=send target=queue://notes")
	run("", "receive", "notes", "--count", "2")
	node.AwaitLog("action=receive")
	call("root", `POST /api/v1/queues/orders/move {"to": "held", "limit": 2}`, "200")
	run("", "purge", "orders")
	call("root", "DELETE /api/v1/queues/held", "200")
	call("root", `POST /api/v1/queues/copy/messages {"body": "private body"}`, "200")
	call("root", "PUT /api/v1/topics/news", "200")
	call("root", `POST /api/v1/queues/copy/purge {"selector": "\nlevel=INFO msg=forged"}`, "400")
	call("root", `POST /api/v1/users/bob {"password": "private password", "grant": {"admin": true}}`, "200")
	call("root", `PATCH /api/v1/policies/orders {"set": {"max-length": 9}}`, "200")
	call("root", "PUT /api/v1/profiles/edge log-level: private", "400")
	call("root", "PUT /api/v1/profiles/edge log-level: warn", "200")
	call("root", "POST /api/v1/cluster/rebalance", "202")
	run("", "backup", filepath.Join(t.TempDir(), "backup"))
	dialAs(t, front, "root").Send("/topic/ActiveMQ.Scheduler.Management", "", "AMQ_SCHEDULER_ACTION", "REMOVEALL")
	if err := os.WriteFile(file, []byte(users+"policies:\n  - {queue: jobs, max-length: 5}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	node.Signal(syscall.SIGHUP)
	node.AwaitLog("action=reload")
	node.AwaitLog("action=apply_policies")
	call("nobody", "GET /api/v1/queues", "401")
	node.AwaitLog("action=login")
	call("root", "POST /api/v1/queues/copy/pause", "200")
	log := node.Stderr()
	node.Kill()
	node.Restart()

	collect := harness.Launch(t, "collect", "--allow-anonymous", "--broker", "stomp://"+url.UserPassword("root", passwordOf("root")).String()+"@"+node.STOMP).AwaitReady()
	awaitRows(t, collect, `SELECT user, action, target, count, outcome, toJSONString(mapSort(mapFilter((k, v) -> k NOT IN ('message_id', 'client_id'), arguments)))
		FROM audit_records FINAL WHERE peer LIKE '127.0.0.1:%' ORDER BY time, revision FORMAT TSVRaw`,
		`app send queue://payroll 0 refused {}`,
		`app purge queue://orders 0 refused {}`,
		`app backup  0 refused {}`,
		`root browse queue://orders 2 done {"limit":"2"}`,
		`root export queue://orders 5 done {}`,
		`root import queue://copy 5 done {}`,
		`root send queue://notes 3 done {}`,
		`root receive queue://notes 2 done {}`,
		`root move queue://orders 2 done {"limit":"2","to":"held"}`,
		`root purge queue://orders 3 done {}`,
		`root delete queue://held 2 done {}`,
		`root send queue://copy 1 done {}`,
		`root declare topic://news 0 done {}`,
		`root purge queue://copy 0 failed {"selector":"\nlevel=INFO msg=forged"}`,
		`root add_user bob 0 done {"grant":"{\"admin\":true}","password":"(hidden)"}`,
		`root set_policy queue://orders 0 done {"set":"{\"max-length\":9}"}`,
		`root put_profile edge 0 failed {}`,
		`root put_profile edge 0 done {}`,
		`root rebalance  0 done {}`,
		`root backup  0 done {}`,
		`root cancel_jobs topic://ActiveMQ.Scheduler.Management 0 done {}`,
		` login  1 refused {}`,
		`root pause queue://copy 0 done {}`)
	awaitRows(t, collect, "SELECT via, action, count, outcome FROM audit WHERE startsWith(target, 'n1:') ORDER BY action",
		"file apply_policies 1 done", "file apply_users 2 done", "signal reload 0 done")
	stored, err := collect.SQL("SELECT * FROM audit_records")
	if all := stored + log; err != nil || strings.Contains(all, "private") || strings.Contains(all, "s3cret") || strings.Contains(log, "\nlevel=INFO msg=forged") {
		t.Errorf("a secret or a forged line is on record (%v):\n%s", err, all)
	}
	expectText(t, log, "msg=audit user=root", "action=purge target=queue://orders count=3 outcome=done")

	collect.Kill()
	collect.Restart()
	expectText(t, callAs(t, node, "root", "POST /api/v1/queues/copy/resume"), "200")
	awaitRows(t, collect, "SELECT action FROM audit WHERE action IN ('pause', 'resume') ORDER BY time", "pause", "resume")
}
