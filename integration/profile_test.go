package integration_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

const mirrorPolicy = "policies:\n  - queue: orders\n    mirror: true\n"

// manage runs a command against a server, and returns all that it printed, with its runs of spaces made single.
func manage(t testing.TB, server *harness.Server, status int, args ...string) string {
	t.Helper()
	p := harness.Run(t, append(args, "--url", server.HTTP)...)
	if p.Wait() != status {
		t.Fatalf("%s ended with status %d, want %d", p, p.Wait(), status)
	}
	return strings.Join(strings.FieldsFunc(p.Stdout()+p.Stderr(), func(r rune) bool { return r == ' ' }), " ")
}

func putProfile(t testing.TB, server *harness.Server, name, text string) string {
	t.Helper()
	return manage(t, server, 0, "profile", "put", name, harness.File(t, text))
}

func awaitStatus(t *testing.T, server *harness.Server, wanted ...string) {
	t.Helper()
	awaitOutput(t, wanted, func() string { return manage(t, server, 0, "cluster", "status") })
}

// profileNews reads the advisories about processes.
type profileNews struct {
	t testing.TB
	c *stomptest.Client
}

func watchProfiles(t testing.TB, server *harness.Server) profileNews {
	c := stomptest.Dial(t, server.STOMP)
	c.Subscribe("/topic/ActiveMQ.Advisory.Profile", "selector", "sluiceEvent NOT LIKE 'profile%'", "transformation", advisory.AdvisoryJSON)
	return profileNews{t, c}
}

func (n profileNews) expect(kind advisory.Kind, process string) advisory.ProfileInfo {
	n.t.Helper()
	m := n.c.Receive()
	event, err := advisory.Decode(m.Get, m.Body)
	info, _ := event.Body.(advisory.ProfileInfo)
	if err != nil || event.Kind != kind || info.Process != process {
		n.t.Fatalf("got %s (%v), want %s of %s", m.Body, err, kind, process)
	}
	return info
}

// mirrors reports whether mirrorPolicy is in force.
func mirrors(t testing.TB, server *harness.Server) bool {
	t.Helper()
	const topic = "/topic/VirtualTopic.Mirror.orders"
	c := stomptest.Dial(t, server.STOMP)
	defer c.Conn.Close()
	c.Subscribe(topic)
	c.Send("/queue/orders", "copy")
	c.Send(topic, "end")
	return string(c.Receive().Body) == "copy"
}

func awaitMirroring(t testing.TB, server *harness.Server, want bool) {
	t.Helper()
	harness.Eventually(t, func() error {
		if mirrors(t, server) != want {
			return fmt.Errorf("mirroring is not %v", want)
		}
		return nil
	})
}

// takes reports whether a server accepts a message of 2 KiB.
func takes(t testing.TB, server *harness.Server) bool {
	t.Helper()
	c := stomptest.Dial(t, server.STOMP)
	c.Post(stomptest.Message("/queue/size", strings.Repeat("x", 2048), "receipt", "r"))
	answer, err := c.Read()
	return err == nil && answer.Command == frame.Receipt
}

func TestProfilesAreVersionedAndOutliveAKill(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	profile := func(status int, args ...string) string {
		t.Helper()
		return manage(t, node, status, append([]string{"profile"}, args...)...)
	}
	expectText(t, profile(0, "list"), "default 1")
	expectText(t, putProfile(t, node, "edge", "log-level: warn\n"), "version 1")
	expectText(t, putProfile(t, node, "edge", "log-level: debug\n"), "version 2")
	expectText(t, putProfile(t, node, "edge", "log-level: debug\n"), "unchanged")
	expectText(t, profile(1, "put", "edge", harness.File(t, "name: x\nlog-level: loud\n")), "line 2: log-level")
	expectText(t, profile(1, "put", "edge", harness.File(t, strings.Repeat("#", admin.MaxProfileSize+1))), "256 KiB")
	expectText(t, profile(1, "put", "../edge", harness.File(t, "")), "no name for a profile")
	expectText(t, profile(0, "diff", "edge"), "-log-level: warn\n+log-level: debug")
	expectText(t, profile(0, "diff", "edge", harness.File(t, "log-level: error\n")), "-log-level: debug\n+log-level: error")
	expectText(t, profile(0, "rollback", "edge"), "version 3")

	node.Kill()
	node.Restart()
	expectText(t, profile(0, "get", "edge"), "log-level: warn")
	expectText(t, profile(0, "get", "edge", "2"), "log-level: debug")
	expectText(t, profile(0, "history", "edge"), "\n1 ", "\n2 ", "rollback to 1")
	expectText(t, profile(1, "rollback", "edge", "9"), "versions 1 to 3")
	expectText(t, profile(1, "delete", "default"), "cannot be deleted")
	profile(0, "delete", "edge")
	expectText(t, profile(1, "get", "edge"), `no profile "edge"`)
}

func TestPuttingAProfileSaysWhenNoProcessUsesIt(t *testing.T) {
	t.Parallel()
	node := harness.Node(t, "--profile", "default", "--name", "n")
	awaitStatus(t, node, "n node default 1")
	expectText(t, putProfile(t, node, "edge", "log-level: warn\n"), "No process uses it", "--profile edge")
	if said := putProfile(t, node, "default", "log-level: warn\n"); strings.Contains(said, "No process") {
		t.Errorf("the node uses the profile, yet put said %q", said)
	}
}

func TestAProfileKeepsItsLastTwentyVersions(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	for i := range 25 {
		request, _ := http.NewRequest(http.MethodPut, node.URL(admin.ProfilesPath+"/default"), strings.NewReader(fmt.Sprint("name: n", i)))
		if response, err := http.DefaultClient.Do(request); err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusOK {
			t.Fatal(response, err)
		}
	}
	expectText(t, manage(t, node, 1, "profile", "get", "default", "6"), "versions 7 to 26")
	expectText(t, manage(t, node, 0, "profile", "get", "default", "7"), "name: n5")
}

func TestAGatewayStartsOnItsProfileOrOnItsLocalCopyOrNotAtAll(t *testing.T) {
	t.Parallel()
	node := harness.Member(t, "n").AwaitReady()
	refusedStart(t, `no profile "edge"`, "gateway", "--nodes", node.Cluster, "--profile", "edge")
	putProfile(t, node, "edge", "max-message-size: 1KiB\n")
	gateway := harness.Gateway(t, node, "--profile", "edge", "--name", "g")
	if takes(t, gateway) || !takes(t, harness.Gateway(t, node, "--profile", "edge", "--max-message-size", "1MiB")) {
		t.Fatal("the profile must apply, and a flag must win over it")
	}

	gateway.Stop()
	manage(t, node, 0, "profile", "delete", "edge")
	gateway.Restart()
	expectText(t, gateway.Stderr(), "level=WARN", "using the local copy")
	awaitStatus(t, node, "g gateway edge local copy the cluster lacks the profile")
	if takes(t, gateway) {
		t.Fatal("the local copy does not apply")
	}

	gateway.Stop()
	putProfile(t, node, "edge", "max-message-size: 1MiB\n")
	node.Stop()
	lacking := harness.Start(t, "gateway", "--nodes", node.Cluster, "--profile", "other")
	gateway.Relaunch()
	expectText(t, gateway.Stderr(), "using the local copy", "cannot be reached")
	if lacking.Wait() != 1 {
		t.Error("a gateway started with neither the cluster nor a copy")
	}
	expectText(t, lacking.Stderr(), `profile "other"`, "no local copy")
	node.Restart()
	awaitStatus(t, node, "g gateway edge 1 restart required: max-message-size")
}

func TestALoneNodeStartsOnAProfileFromItsOwnStore(t *testing.T) {
	t.Parallel()
	refusedStart(t, `no profile "broker"`, "node", "--profile", "broker")
	first := harness.Node(t, "--profile", "default", "--name", "n")
	awaitStatus(t, first, "n node default 1 in force")
	putProfile(t, first, "broker", "max-message-size: 1KiB\n"+mirrorPolicy)
	first.Kill()

	node := harness.Node(t, "--data", first.Data, "--profile", "broker")
	if !mirrors(t, node) || takes(t, node) || strings.Contains(node.Stderr(), "local copy") {
		t.Error("the node is not on the profile from its first client on")
	}
}

func TestAChangeAppliesLiveOrAsksForARestart(t *testing.T) {
	t.Parallel()
	node := harness.Node(t, "--profile", "default", "--name", "n")
	awaitStatus(t, node, "n node default 1")
	news := watchProfiles(t, node)
	once := harness.Gateway(t, node, "--profile", "default", "--profile-once", "--name", "once")
	news.expect(advisory.ProcessRegistered, "once")

	putProfile(t, node, "default", "log-level: warn\nping-interval: 50ms\nmax-message-size: 1KiB\n"+mirrorPolicy)
	awaitMirroring(t, node, true)
	node.AwaitLog(`"restart required" settings=[max-message-size]`)
	if info := news.expect(advisory.RestartRequired, "n"); info.Keys != "max-message-size" || info.Version != 2 {
		t.Errorf("the advisory says %+v", info)
	}
	awaitStatus(t, node, "n node default 2 restart required: max-message-size", "once gateway default 1 fetched once")

	manage(t, node, 0, "profile", "rollback", "default")
	awaitMirroring(t, node, false)
	awaitStatus(t, node, "n node default 3 in force", "once gateway default 1 fetched once")
	if log := node.Stderr(); strings.Count(log, "the profile has changed") != 1 || strings.Contains(once.Stderr(), "changed") {
		t.Error("the node must have logged only the first change, which raised its log level, and the gateway neither")
	}
}

func TestAProcessThatMissesItsPingsIsDeregisteredAndReturnsByItself(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	news := watchProfiles(t, node)
	gateway := harness.Gateway(t, node, "--profile", "default", "--name", "g", "--ping-interval", "50ms", "--ping-timeout", "1500ms", "--reconnect-wait", "50ms")
	news.expect(advisory.ProcessRegistered, "g")
	news.c.ExpectNothing(2 * time.Second)

	gateway.Signal(syscall.SIGSTOP)
	expectText(t, news.expect(advisory.ProcessDeregistered, "g").Reason, "missed its pings")
	putProfile(t, node, "default", "max-message-size: 1KiB\n")
	gateway.Signal(syscall.SIGCONT)
	news.expect(advisory.ProcessRegistered, "g")
	news.expect(advisory.RestartRequired, "g")
	gateway.Stop()
	expectText(t, news.expect(advisory.ProcessDeregistered, "g").Reason, "stopped")

	gateway.Restart()
	news.expect(advisory.ProcessRegistered, "g")
	node.Signal(syscall.SIGSTOP)
	gateway.AwaitLog("the leader has missed its pings")
	node.Signal(syscall.SIGCONT)
	gateway.AwaitLog("in touch with the cluster's profiles again")
}

func TestProfilesAndRegistrationsOutliveALeaderAndLeaveMembershipAlone(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 1)
	putProfile(t, cluster.Nodes[0], "broker", "ping-interval: 100ms\nping-timeout: 3s\n")
	cluster.Join("--profile", "broker")
	cluster.Join("--profile", "broker")
	cluster.Nodes[0].Stop() // which hands the leadership to a node that is on the profile
	cluster.Nodes[0].Restart()
	cluster.Nodes[0].AwaitMembers("n1 n2 n3", "")
	gateway, leader := cluster.Gateway(), cluster.Leader()
	awaitStatus(t, gateway, "n2 node broker 1", "n3 node broker 1")
	victim := cluster.Nodes[max(slices.Index(cluster.Nodes, leader), 1)]

	news := watchProfiles(t, gateway)
	victim.Kill()
	news.expect(advisory.ProcessDeregistered, victim.Name)
	gateway.AwaitMembers("n1 n2 n3", "")
	putProfile(t, gateway, "broker", mirrorPolicy)
	awaitMirroring(t, gateway, true)
	victim.Restart()
	if info := news.expect(advisory.ProcessRegistered, victim.Name); info.Version != 2 {
		t.Errorf("the node came back on version %d", info.Version)
	}
}

func TestAStandbyTakesOverWithTheProfileAsItIsByThen(t *testing.T) {
	t.Parallel()
	p := startPair(t, "--profile", "default")
	putProfile(t, p.active, "default", "max-message-size: 1KiB\n"+mirrorPolicy)
	awaitStatus(t, p.active, "a node default 2 restart required")
	p.active.Stop()
	p.swap()
	awaitStatus(t, p.active, "b node default 2 in force")
	if takes(t, p.active) || !mirrors(t, p.active) {
		t.Error("the new active node is not on the profile")
	}
}

func TestSecretsInAProfileReachItsProcessesAndNobodyElse(t *testing.T) {
	t.Parallel()
	const secret = "hunter2hunter2hunter2"
	node := harness.Node(t, "--log-level", "debug")
	gateway := harness.Gateway(t, node, "--profile", "default", "--log-level", "debug")
	awaitStatus(t, node, "gateway default 1")
	advisories := stomptest.Dial(t, node.STOMP)
	advisories.Subscribe("/topic/ActiveMQ.Advisory.Profile")
	text := fmt.Sprintf("cluster-secret: %s\nclickhouse: clickhouse://u:%[1]s@db:9000\n", secret)
	seen := []string{putProfile(t, node, "default", text)}
	awaitStatus(t, node, "restart required: cluster-secret")

	whole := func(m *frame.Frame) string { return fmt.Sprintf("%q %s", m.Headers, m.Body) }
	shown := manage(t, node, 0, "profile", "get", "default")
	expectText(t, shown, "cluster-secret: (hidden)")
	expectText(t, manage(t, node, 1, "profile", "put", "default", harness.File(t, shown)), "line 1: cluster-secret")
	seen = append(seen, shown, manage(t, node, 0, "profile", "diff", "default"), manage(t, node, 0, "profile", "diff", "default", "1", harness.File(t, text)),
		manage(t, node, 0, "cluster", "status", "--json"), manage(t, node, 1, "profile", "put", "x", harness.File(t, text+"cluster-secret: "+secret)),
		whole(advisories.Receive()), whole(advisories.Receive()), node.Stderr(), gateway.Stderr(), gateway.Stdout())
	for _, path := range []string{"", "/default", "/default/history"} {
		response, err := http.Get(gateway.URL(admin.ProfilesPath + path))
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		expectText(t, string(body), `"version":2`)
		seen = append(seen, string(body))
	}
	for _, output := range seen {
		if strings.Contains(output, "hunter2") {
			t.Errorf("the secret is in %q", output)
		}
	}
	path := filepath.Join(gateway.Data, "profiles", "default.yaml")
	kept, _ := os.ReadFile(path)
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 || string(kept) != text {
		t.Errorf("the local copy is %q (%v, %v)", kept, info, err)
	}
}

// BenchmarkProfileChange times `sluice profile put` until three nodes and a gateway have all taken the change.
func BenchmarkProfileChange(b *testing.B) {
	cluster := harness.Found(b, 3, "--profile", "default")
	gateway := cluster.Gateway("--profile", "default")
	var longest time.Duration
	for version := 2; b.Loop(); version++ {
		began := time.Now()
		putProfile(b, gateway, "default", fmt.Sprint("# ", version))
		for _, server := range append(cluster.Others(nil), gateway) {
			server.AwaitLog(fmt.Sprintf("version=%d\n", version))
		}
		longest = max(longest, time.Since(began))
	}
	b.ReportMetric(longest.Seconds(), "s-longest")
}
