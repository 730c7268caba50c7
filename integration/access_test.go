package integration_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
	"github.com/sluicemq/sluice/internal/access"
)

// passwordOf holds what STOMP, Basic logins and URLs each find awkward.
func passwordOf(user string) string { return `s3cret:\ é@` + user }

// usersSection lists users written as "name, key: value, ...". Their hashes are cheap.
func usersSection(users ...string) string {
	text := "users:\n"
	for _, user := range users {
		name, _, _ := strings.Cut(user, ",")
		text += fmt.Sprintf("  - {name: %s, password-hash: %q}\n", user, access.HashWith(passwordOf(name), 1))
	}
	return text
}

func withUsers(t *testing.T, users ...string) string { return harness.File(t, usersSection(users...)) }

func loginOf(user string) []string { return []string{"login", user, "passcode", passwordOf(user)} }

func dialAs(t *testing.T, s *harness.Server, user string, headers ...string) *stomptest.Client {
	t.Helper()
	return stomptest.Dial(t, s.STOMP, append(loginOf(user), headers...)...)
}

// answerTo writes some bytes, and returns all that comes back before the server hangs up.
func answerTo(conn net.Conn, request string) string {
	_, _ = io.WriteString(conn, request) // a refusal may come sooner
	answer, _ := io.ReadAll(conn)        // and may end in a reset
	return string(answer)
}

// runAs runs an admin command, and returns what it printed with its exit status.
func runAs(t *testing.T, s *harness.Server, user, input string, args ...string) string {
	t.Helper()
	env := []string{"SLUICE_URL=" + s.HTTP, "SLUICE_USER=" + user, "SLUICE_PASSWORD=" + passwordOf(user)}
	p := harness.StartProgram(t, harness.Binary(t), input, append(env, args...)...)
	status := p.Wait()
	return fmt.Sprintf("%s%sstatus %d", p.Stdout(), p.Stderr(), status)
}

// callAs makes a request such as "POST /sql SELECT 1", and returns the status with the body.
func callAs(t *testing.T, s *harness.Server, user, request string) string {
	t.Helper()
	parts := append(strings.SplitN(request, " ", 3), "")
	r, err := http.NewRequestWithContext(t.Context(), parts[0], s.URL(parts[1]), strings.NewReader(parts[2]))
	if err != nil {
		t.Fatal(err)
	}
	if user != "" {
		r.SetBasicAuth(user, passwordOf(user))
	}
	return fetchText(http.DefaultClient, r)
}

func fetchText(client *http.Client, r *http.Request) string {
	response, err := client.Do(r)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body) // what is missing shows
	return fmt.Sprintf("%d %s", response.StatusCode, body)
}

func TestEachRightIsDenied(t *testing.T) {
	t.Parallel()
	node := harness.Node(t, "--config", withUsers(t, "root, admin: true", "eye, monitor: true", "all, send: '>', receive: '>'",
		"shop, send: ['queue://orders.>', 'Consumer.shop.>'], receive: ['queue://orders.*', 'topic://prices.>', 'Consumer.shop.>', topic://VirtualTopic.open]"))
	front := harness.Gateway(t, node)
	owner := dialAs(t, front, "root", "client-id", "owner")
	owner.Subscribe("/topic/salaries", "activemq.subscriptionName", "kept")
	owner.Disconnect()

	send := func(to string, headers ...string) *frame.Frame { return stomptest.Message(to, "x", headers...) }
	subscribe := func(to string, headers ...string) *frame.Frame {
		return frame.New(frame.Subscribe, append(headers, "id", "1", "destination", to)...)
	}
	const own, broker = "/temp-queue/own", "/queue/" + advisory.StatisticsBroker
	for _, c := range []struct {
		user    string
		request *frame.Frame
		refusal string
	}{
		{"shop", send("/queue/orders.eu"), ""},
		{"shop", send("/topic/orders.eu"), `no send right on "topic://orders.eu"`},
		{"shop", send("/queue/orders.eu,/queue/payroll"), `no send right on "queue://payroll"`},
		{"shop", subscribe("/topic/prices.*.gold"), ""},
		{"shop", subscribe("/queue/payroll", "browser", "true"), "no receive right"},
		{"shop", subscribe("/queue/orders.>"), `no receive right on "queue://orders.>"`},
		{"shop", subscribe("/topic/prices.a,/topic/salaries"), `no receive right on "topic://salaries"`},
		{"shop", subscribe("/queue/Consumer.shop.VirtualTopic.open"), ""},
		{"shop", subscribe("/queue/Consumer.shop.VirtualTopic.Mirror.payroll"), "which feeds that queue"},
		{"shop", send("/queue/Consumer.shop.VirtualTopic.>"), "which feeds that queue"},
		{"shop", subscribe("/topic/prices.a", "activemq.subscriptionName", "kept"), `no receive right on "topic://salaries"`},
		{"shop", frame.New(frame.Unsubscribe, "id", "kept", "activemq.subscriptionName", "kept"), `no receive right on "topic://salaries"`},
		{"shop", subscribe(own), ""},
		{"shop", send(own), `no send right on "temp-queue://`},
		{"all", send(own), ""},
		{"all", subscribe("/topic/ActiveMQ.Advisory.Connection"), "no receive right"},
		{"all", subscribe("/topic/>"), "also matches advisory topics"},
		{"all", send(broker, "reply-to", own), "lacks the monitor role"},
		{"all", send("/topic/ActiveMQ.Scheduler.Management", "AMQ_SCHEDULER_ACTION", "REMOVEALL"), "lacks the admin role"},
		{"shop", send("/queue/"+advisory.StatisticsDestination+"orders.eu", "reply-to", own), ""},
		{"shop", send("/queue/"+advisory.StatisticsDestination+">", "reply-to", own), "lacks the monitor role"},
		{"eye", subscribe("/topic/ActiveMQ.Advisory.>"), ""},
		{"eye", send(broker, "reply-to", own), ""},
		{"eye", send(broker, "reply-to", "/queue/orders.eu"), `no send right on "queue://orders.eu"`},
		{"eye", subscribe("/queue/orders.eu"), "no receive right"},
	} {
		t.Run(fmt.Sprint(c.user, " ", c.request.Command, " ", c.request.Get("destination")), func(t *testing.T) {
			client := dialAs(t, front, c.user, "client-id", "owner")
			if c.refusal == "" {
				client.Request(c.request)
			} else {
				client.Post(c.request)
				expectError(t, client, c.refusal)
			}
		})
	}
	root := dialAs(t, node, "root")
	root.Send("/queue/orders.eu", "last")
	root.Subscribe("/queue/orders.eu")
	root.ReceiveText("x") // and no part of the refused composite
	root.ReceiveText("last")

	for _, c := range [][3]string{
		{"", "GET /healthz", "200"},
		{"", "GET /api/v1/cluster", "401"},
		{"", "GET /", "200"},
		{"", "GET /console/about", "401"},
		{"shop", "POST /login", "403"},
		{"stranger", "GET /api/v1/whoami", "401"},
		{"shop", "GET /api/v1/whoami", `200 {"name":"shop"`},
		{"shop", "GET /api/v1/cluster", "403"},
		{"shop", "POST /sql SELECT 1", "403"},
		{"eye", "GET /api/v1/cluster", "200"},
		{"eye", "PUT /api/v1/cluster/members/a/drain", "403"},
		{"eye", "GET /api/v1/profiles", "403"},
		{"eye", `PATCH /api/v1/users/eye {"grant":{"admin":true}}`, "403"},
		{"root", "GET /api/v1/users", "200"},
	} {
		if got := callAs(t, front, c[0], c[1]); !strings.HasPrefix(got, c[2]) || strings.Contains(got, "pbkdf2") {
			t.Errorf("%s as %q got %s, want %s and no hash", c[1], c[0], got, c[2])
		}
	}
}

func TestLoginsOverBothProtocols(t *testing.T) {
	t.Parallel()
	node := harness.Node(t, "--config", withUsers(t, "root, admin: true", "shop, send: orders"))
	watcher := dialAs(t, node, "root")
	watcher.Subscribe("/topic/ActiveMQ.Advisory.LoginFailed")
	expectFailure := func(user, protocol string) {
		t.Helper()
		m := watcher.Receive()
		event, err := advisory.Decode(m.Get, m.Body)
		if err != nil || event.Kind != advisory.LoginFailed || event.Body != (advisory.LoginInfo{User: user, Count: 1}) || event.Protocol != protocol || event.Peer == "" {
			t.Fatalf("the advisory is %+v (%v)", event, err)
		}
	}

	stomptest.Dial(t, node.STOMP, "login", "shop", "passcode", `s3cret\c\\ é@shop`) // as go-stomp writes it
	for _, c := range [][3]string{
		{"login:shop\npasscode:s3cret\n", "the user name or the password is wrong", "shop"},
		{"login:s3cret\npasscode:shop\n", "the user name or the password is wrong", ""},
		{"login:(collector)\n", "needs a user name and a password", ""},
	} {
		expectText(t, answerTo(dialSocket(t, node.STOMP), "CONNECT\n"+c[0]+"\n\x00SEND\ndestination:/queue/orders\n\nsneaked\x00"), c[1])
		expectFailure(c[2], "stomp")
	}

	ctx := amqptest.Context(t)
	_, err := amqp.Dial(ctx, "amqp://"+node.AMQP, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain("shop", "s3cret")})
	expectText(t, fmt.Sprint(err), "auth failed with code 0x1")
	expectFailure("shop", "amqp")
	if got := answerTo(dialSocket(t, node.AMQP), "AMQP\x00\x01\x00\x00"); got != "AMQP\x03\x01\x00\x00" {
		t.Errorf("a plain header got %q, want the SASL header and no more", got)
	}
	session := amqpSession(t, "amqp://"+node.AMQP, &amqp.ConnOptions{SASLType: amqp.SASLTypePlain("shop", passwordOf("shop"))})
	_, err = session.NewReceiver(ctx, "orders", nil)
	expectText(t, fmt.Sprint(err), "amqp:unauthorized-access")
	relay, err := session.NewSender(ctx, "", nil)
	if err != nil {
		t.Fatal(err)
	}
	sendTo := func(address string) error {
		return relay.Send(ctx, &amqp.Message{Value: "by amqp", Properties: &amqp.MessageProperties{To: &address}}, nil)
	}
	expectText(t, fmt.Sprint(sendTo("payroll")), "amqp:unauthorized-access")
	if err := sendTo("orders"); err != nil {
		t.Fatal(err)
	}
	watcher.Subscribe("/queue/orders")
	watcher.ReceiveText("by amqp")
	if log := node.Stderr(); strings.Contains(log, "s3cret") || !strings.Contains(log, "login refused") {
		t.Errorf("the log should tell of failed logins, and of no password:\n%s", log)
	}
}

func amqpSession(t *testing.T, url string, options *amqp.ConnOptions) *amqp.Session {
	t.Helper()
	conn, err := amqp.Dial(amqptest.Context(t), url, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	session, err := conn.NewSession(amqptest.Context(t), nil)
	if err != nil {
		t.Fatal(err)
	}
	return session
}

func TestChangesToUsersApplyToLiveConnectionsAndLast(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	front := harness.Gateway(t, node)
	anonymous := stomptest.Dial(t, front.STOMP, "login", "root")
	expectText(t, runAs(t, node, "", "", "user", "add", "shop", "--no-password"), "must be an admin")
	expectText(t, runAs(t, node, "", passwordOf("root")+"\r\n", "user", "add", "root", "--admin"), "status 0")
	expectError(t, anonymous, "now has users")
	expectText(t, runAs(t, node, "", "", "user", "list"), "SLUICE_PASSWORD")
	expectText(t, runAs(t, node, "root", "", "user", "remove", "root"), "the last admin")

	expectText(t, runAs(t, node, "root", passwordOf("shop"), "user", "add", "shop", "--send", "/queue/a", "--receive", "queue://b"), "queue://a")
	sender, receiver, idle := dialAs(t, front, "shop"), dialAs(t, front, "shop"), dialAs(t, front, "shop")
	sender.Send("/queue/a", "")
	receiver.Subscribe("/queue/b")
	expectText(t, runAs(t, node, "root", "", "user", "revoke", "shop", "--send", "a"), "has no send pattern")
	expectText(t, runAs(t, node, "root", "", "user", "revoke", "shop", "--send", "queue://a"), "status 0")
	expectError(t, sender, "revoked")
	expectText(t, runAs(t, node, "root", "", "user", "grant", "shop", "--send", "b"), "status 0")
	idle.Send("/queue/b", "granted")
	receiver.ReceiveText("granted")

	node.Kill()
	node.Restart()
	expectText(t, callAs(t, node, "", "GET /api/v1/users"), "401")
	idle.Send("/queue/b", "after the restart")
	for body := ""; body != "after the restart"; { // the first may come again
		body = string(receiver.Receive().Body)
	}
	expectText(t, runAs(t, node, "root", "", "user", "revoke", "shop", "--receive", "queue://b"), "status 0")
	expectError(t, receiver, "revoked")
	expectText(t, runAs(t, node, "root", "", "user", "remove", "shop"), "status 0")
	expectError(t, idle, "was removed")
}

func TestSeededUsersFollowTheConfigFile(t *testing.T) {
	t.Parallel()
	root := usersSection("root, admin: true")
	file := harness.File(t, root+strings.TrimPrefix(usersSection("old", "renewed"), "users:\n"))
	node := harness.Node(t, "--config", file)
	stays, old, renewed := dialAs(t, node, "root"), dialAs(t, node, "old"), dialAs(t, node, "renewed")
	expectText(t, callAs(t, node, "root", "POST /api/v1/users/added {}"), "200")

	if err := os.WriteFile(file, []byte(root+strings.TrimPrefix(usersSection("renewed"), "users:\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	node.Signal(syscall.SIGHUP)
	expectError(t, old, "was removed")
	expectError(t, renewed, "new password")
	stays.Send("/queue/a", "")
	var list struct{ Users []access.User }
	if err := json.Unmarshal([]byte(strings.TrimPrefix(callAs(t, node, "root", "GET /api/v1/users"), "200")), &list); err != nil || len(list.Users) != 3 || list.Users[0].Name != "added" {
		t.Errorf("the users are %v (%v), want added, renewed and root", list.Users, err)
	}
}

func TestOffLoopbackNeedsUsersOrAnonymousAccessByName(t *testing.T) {
	t.Parallel()
	const advice = "sluice user add NAME --admin"
	refusedStart(t, advice, "collect", "--broker", "stomp://"+silentPort(t), "--http", "0.0.0.0:0")
	node := harness.Node(t)
	for _, kind := range []string{"--passthrough=false", "--passthrough"} {
		gateway := harness.Launch(t, "gateway", kind, "--nodes", node.Cluster, "--amqp", "0.0.0.0:0")
		// It waits a moment, in case users are being seeded.
		for began := time.Now(); gateway.Running() && time.Since(began) < harness.Patience; time.Sleep(50 * time.Millisecond) {
			if conn, err := net.Dial("tcp", gateway.STOMP); err == nil {
				if got := answerTo(conn, "CONNECT\n\n\x00DISCONNECT\n\n\x00"); conn.Close() == nil && strings.Contains(got, "CONNECTED") {
					t.Fatalf("a client got through %s", gateway)
				}
			}
		}
		if gateway.Wait() != 1 || !strings.Contains(gateway.Stderr(), advice) {
			t.Errorf("a gateway to a cluster without users said %q", gateway.Stderr())
		}
	}
	node.Stop()
	again := harness.Launch(t, "node", "--data", node.Data, "--amqp", "0.0.0.0:0")
	if again.Wait() != 1 || !strings.Contains(again.Stderr(), advice) {
		t.Errorf("a node whose store has no users said %q", again.Stderr())
	}

	underName := func(s *harness.Server, name string) string {
		_, port, _ := net.SplitHostPort(s.HTTP)
		return answerTo(dialSocket(t, "127.0.0.1:"+port), "GET /api/v1/whoami HTTP/1.0\r\nHost: "+name+"\r\n\r\n")
	}
	open := harness.Launch(t, "node", "--data", node.Data, "--http", "0.0.0.0:0", "--allow-anonymous", "--http-hosts", "mq.test")
	open.AwaitLog("anyone who reaches this process can do anything")
	expectText(t, underName(open, "mq.test"), "200 OK")
	expectText(t, underName(open, "rebound.test"), "403 Forbidden")
	open.Stop()

	seeded := harness.Launch(t, "node", "--data", node.Data, "--http", "0.0.0.0:0", "--config", withUsers(t, "root, admin: true"))
	seeded.AwaitLog("unencrypted")
	seeded.Stop()
	stored := harness.Launch(t, "node", "--data", node.Data, "--http", "0.0.0.0:0")
	stored.AwaitLog("unencrypted")
	expectText(t, underName(stored, "any.test"), "401 Unauthorized")
}

func TestHistoryWorksBehindLoginsAndKeepsNoSecret(t *testing.T) {
	t.Parallel()
	up := harness.Up(t, "--cluster", "0", "--log-level", "debug", "--config", withUsers(t, "eye, monitor: true", "shop, send: a"))
	dialAs(t, up, "shop").Send("/queue/a", "")
	expectText(t, callAs(t, up, "stranger", "POST /sql SELECT 1"), "401")
	harness.Eventually(t, func() error {
		kinds := runAs(t, up, "eye", "", "sql", "SELECT DISTINCT kind FROM events WHERE kind IN ('login_failed', 'producer_added') ORDER BY kind")
		if kinds != "login_failed\nproducer_added\nstatus 0" {
			return errors.New(kinds)
		}
		return nil
	})
	// A collector on its own takes the cluster's users. It needs no ClickHouse to refuse a caller.
	collector := harness.Launch(t, "collect", "--broker", "stomp://"+silentPort(t), "--clickhouse", "clickhouse://"+silentPort(t), "--nodes", up.Cluster)
	harness.Eventually(t, func() error {
		if got := callAs(t, collector, "shop", "POST /sql SELECT 1"); !strings.HasPrefix(got, "403") {
			return errors.New(got)
		}
		return nil
	})

	everything := callAs(t, up, "eye", "POST /sql SELECT * FROM events")
	up.Stop()
	if strings.Contains(everything+up.Stdout()+up.Stderr(), "s3cret") {
		t.Error("a password shows in the history or the log")
	}
	err := filepath.WalkDir(up.Data, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil && info.Mode()&fs.ModeSymlink == 0 && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		if content, _ := os.ReadFile(path); bytes.Contains(content, []byte("s3cret")) { // a folder has none
			t.Errorf("%s holds a password", path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
