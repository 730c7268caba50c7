package integration_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/oauth2-proxy/mockoidc"

	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

const consoleDir = "../dashboards/console"

// findChromium returns the browser's path, once it has seen that what drives it is installed too.
func findChromium(t testing.TB) string {
	t.Helper()
	chromium, noBrowser := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	_, noDriver := os.Stat(filepath.Join(consoleDir, "node_modules", "playwright-core"))
	if err := errors.Join(noBrowser, noDriver); err != nil && os.Getenv("CI") == "" {
		t.Skip("needs chromium on PATH or in CHROMIUM, and `npm ci` in dashboards/console, which `make test` runs")
	} else if err != nil {
		t.Fatal(err)
	}
	return chromium
}

// walk runs one of the browser's tests in dashboards/console/test.
func walk(t *testing.T, chromium, name string, variables ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 8*harness.Patience)
	defer cancel()
	npm := exec.CommandContext(ctx, "npm", "run", "--silent", "walk")
	npm.Dir, npm.WaitDelay = consoleDir, time.Second
	npm.Env = slices.Concat(os.Environ(), variables, []string{"CHROMIUM=" + chromium, "WALK=" + name})
	output, err := npm.CombinedOutput()
	t.Logf("%s", output)
	if err != nil {
		t.Fatal(err)
	}
}

// The walk itself is dashboards/console/test/walk.ts. This sets its stage, and checks what it left behind.
// It is not parallel, since a browser and two ClickHouses would starve the other tests of a small machine.
func TestConsoleInChromium(t *testing.T) {
	chromium := findChromium(t)
	up := harness.Up(t, "--config", harness.File(t, impatientAlerts+"\npolicies: [{queue: twins.*, dead-letter-queue: twins.dead}, {queue: stock.in, dead-letter-queue: stock.dead}]\n"))
	startDemo(t, up)
	shop := stomptest.Dial(t, up.STOMP)
	for _, region := range []string{"eu", "us", "eu"} {
		shop.Send("/queue/parcels", "for "+region, "region", region)
	}
	shop.Send("/queue/refunds", "refund 1")
	shop.Subscribe("/queue/refunds", "ack", "client-individual")
	shop.Nack(shop.Receive())
	shop.Disconnect()
	operator{t, up}.feed("one id", "send", "/queue/twins.a,/queue/twins.b,/queue/twins.c", "--ttl", "1s")
	reject(t, up, "stock.in")

	node := harness.Node(t)
	filler := stomptest.Dial(t, node.STOMP)
	for i := range 60 {
		filler.Post(stomptest.Message(fmt.Sprint("/queue/many.", i), "one"))
	}
	filler.Request(stomptest.Message("/queue/many.59", "the deepest"))
	gateway := harness.Gateway(t, node)
	collect := harness.Launch(t, "collect", "--broker", "stomp://"+node.STOMP, "--poll-interval", "500ms").AwaitReady()

	walk(t, chromium, "walk", "DESCRIPTION="+longDescription, "ALONE="+harness.Node(t).URL(""),
		"UP="+up.URL(""), "NODE_URL="+node.URL(""), "GATEWAY="+gateway.URL(""), "COLLECT="+collect.URL(""))

	awaitRows(t, up, "SELECT countIf(close_reason LIKE '%closed from the console%') FROM connections WHERE client_id = 'demo-shipping-old'", "1")
	awaitRows(t, up, "SELECT destination, depth FROM queues WHERE destination NOT LIKE '%.%' ORDER BY destination",
		"queue://parcels 0", "queue://parked 1", "queue://refunds 1")
}

func TestConsoleShowsNothingStaleAsLive(t *testing.T) {
	chromium := findChromium(t)
	node := harness.Node(t, "--config", harness.File(t, "policies: [{queue: small, max-length: 1}]"))
	stomptest.Dial(t, node.STOMP, "client-id", "client-a").Send("/queue/orders", "first")
	stomptest.Dial(t, node.STOMP, "client-id", "client-b")
	collect := harness.Launch(t, "collect", "--broker", "stomp://"+node.STOMP, "--poll-interval", "500ms").AwaitReady()
	three := harness.Found(t, 3)
	walk(t, chromium, "trouble", "NODE_URL="+node.URL(""), fmt.Sprint("NODE_PID=", node.PID()),
		"COLLECT="+collect.URL(""), fmt.Sprint("COLLECT_PID=", collect.PID()), "THREE="+three.Nodes[0].URL(""))
	node.Wait() // The walk has killed it.
}

func TestConsoleLogsInAndOut(t *testing.T) {
	chromium := findChromium(t)
	p := startProvider(t)
	p.QueueUser(&mockoidc.MockUser{Subject: "1", PreferredUsername: "bob", Groups: []string{"watchers"}})
	users := usersSection("root, admin: true", "shop, send: orders") + "  - {name: 'group:watchers', monitor: true}\n"
	node := harness.Node(t, "--config", harness.File(t, users), "--oidc-issuer", p.Issuer(), "--oidc-client-id", p.ClientID,
		"--oidc-client-secret", p.ClientSecret, "--oidc-scopes", "groups", "--oidc-user-claim", "preferred_username")
	expectText(t, callAs(t, node, "root", fmt.Sprintf(`POST /api/v1/users/eye {"password":%q,"grant":{"monitor":true}}`, passwordOf("eye"))), "200")
	dialAs(t, node, "shop").Send("/queue/orders", "first")
	walk(t, chromium, "logins", "NODE_URL="+node.URL(""), "PROVIDER="+p.Addr(), "PASSWORD="+passwordOf(""))
}

// BenchmarkConsole reports how long each page takes to load in a new browser window, with so many queues, each with
// a consumer on a connection of its own. Run it with -benchtime 1x.
func BenchmarkConsole(b *testing.B) {
	chromium := findChromium(b)
	for _, queues := range []int{1000, 10_000} {
		b.Run(strconv.Itoa(queues), func(b *testing.B) {
			up := harness.Up(b)
			for q := range queues {
				stomptest.Dial(b, up.STOMP).Subscribe(fmt.Sprint("/queue/q", q))
			}
			awaitRows(b, up, "SELECT count() FROM subscriptions", strconv.Itoa(queues))
			browse := exec.CommandContext(b.Context(), "npm", "run", "--silent", "time")
			browse.Dir, browse.Stderr, browse.Env = consoleDir, b.Output(), append(os.Environ(), "CHROMIUM="+chromium, "UP="+up.URL(""))
			output, err := browse.Output()
			if err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(0, "ns/op")
			for line := range strings.Lines(string(output)) {
				var page string
				var millis float64
				if _, err := fmt.Sscan(line, &page, &millis); err != nil {
					b.Fatal(err)
				}
				b.ReportMetric(millis, "ms-"+page)
			}
		})
	}
}
