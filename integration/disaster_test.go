package integration_test

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sluicemq/sluice/engine"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// onThePage returns the arguments of a command that docs/disaster.md must have, with the test's own paths and
// addresses in place of the page's.
func onThePage(t *testing.T, command string, oldAndNew ...string) []string {
	t.Helper()
	page, err := os.ReadFile("../docs/disaster.md")
	if err != nil || !strings.Contains(string(page), command+"\n") {
		t.Fatalf("the page does not say %q (%v)", command, err)
	}
	args := strings.Fields(command)[1:]
	for i := range args {
		args[i] = strings.NewReplacer(oldAndNew...).Replace(args[i])
	}
	return args
}

func launchFromThePage(t *testing.T, command string, oldAndNew ...string) *harness.Server {
	t.Helper()
	args := onThePage(t, command, oldAndNew...)
	return harness.Launch(t, args[0], args[1:]...)
}

// fingerprint has the content and the time of change of all that is in a directory.
func fingerprint(t *testing.T, dir string) map[string]string {
	t.Helper()
	prints := map[string]string{}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		var content []byte
		if err == nil && !entry.IsDir() && entry.Name() != "ballast" {
			content, err = os.ReadFile(path)
		}
		if err == nil {
			prints[path] = fmt.Sprint(info.ModTime(), info.Size(), sha256.Sum256(content))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return prints
}

func TestTheDisasterPageBringsBackAClusterThatLostItsMajority(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3)
	gateway, survivor := cluster.Gateway(), cluster.Nodes[2]
	space, err := engine.MeasureDisk(survivor.Data, 0)
	if err != nil {
		t.Fatal(err)
	}
	join := onThePage(t, "sluice node --name dr1 --cluster dr1:7000 --remote --join mq1:7000,mq2:7000,mq3:7000",
		"dr1:7000", harness.FreeAddress(t), "mq1:7000,mq2:7000,mq3:7000", cluster.Addresses())
	// Its disk counts as nearly full, which must hold no producer back.
	remote := harness.Launch(t, join[0], append(join[1:], "--min-free-disk", fmt.Sprint(space.Free*3/2))...).AwaitReady()
	alerts := harness.File(t, "alerts:\n  - remote-lag: 1s\n")
	collect := harness.Launch(t, "collect", append(quickPolls, "--broker", "stomp://"+gateway.STOMP, "--config", alerts)...).AwaitReady()
	fillQueues(t, gateway, 3, "first")

	t.Log("the remote replica falls behind, which everything shows")
	remote.Signal(syscall.SIGSTOP)
	fillQueues(t, gateway, 3, "second")
	awaitRows(t, collect, "SELECT subject FROM open_alerts WHERE rule = 'remote_lag'", "dr1")
	awaitOutput(t, []string{"remote", "down (", " s behind", "3 of 3 replicas: dr1 is down"}, func() string { return statusOf(t, gateway) })
	expectText(t, callAs(t, gateway, "", "GET /metrics"), `node="dr1"} 0`, "sluice_remote_lag_seconds{")

	t.Log("two nodes die just after a confirm, and a client's next message waits in the gateway")
	cluster.Nodes[0].Kill()
	fillQueues(t, gateway, 3, "third")
	client := stomptest.Dial(t, gateway.STOMP)
	client.Send("/queue/q0,/queue/q1,/queue/q2", "last")
	cluster.Nodes[1].Kill()
	awaitNotReady(t, gateway, "no leader")
	client.Post(frame.New(frame.Begin, "transaction", "t"), stomptest.Message("/queue/q0", "never confirmed", "transaction", "t"),
		stomptest.Message("/queue/q1", "never confirmed", "transaction", "t"), frame.New(frame.Commit, "transaction", "t"))
	restored := filepath.Join(t.TempDir(), "restored")
	paths := []string{"/var/lib/sluice/data", survivor.Data, "/mnt/dr1/data", remote.Data, "/var/lib/sluice/restored", restored, "mq3:7000", survivor.Cluster}
	restore := onThePage(t, "sluice restore /var/lib/sluice/data /mnt/dr1/data --data /var/lib/sluice/restored", paths...)
	expectFailure(t, harness.Start(t, restore...), "is in use by node n3", "stop it first")

	survivor.Kill()
	remote.Kill()
	before := []map[string]string{fingerprint(t, survivor.Data), fingerprint(t, remote.Data)}
	check := harness.Run(t, onThePage(t, "sluice restore /var/lib/sluice/data /mnt/dr1/data --check", paths...)...)
	expectText(t, check.Stdout(), survivor.Data, remote.Data, "newest", "Shard 3 may lack")
	expectText(t, harness.Run(t, restore...).Stdout(), restored+" now has 12 messages", "Restart each gateway")
	if !maps.Equal(before[0], fingerprint(t, survivor.Data)) || !maps.Equal(before[1], fingerprint(t, remote.Data)) {
		t.Error("the restore has changed a member's directory")
	}
	first := launchFromThePage(t, "sluice node --name mq3 --data /var/lib/sluice/restored --cluster mq3:7000", paths...).AwaitReady()

	t.Log("the old gateway and an old member are told what to do")
	awaitNotReady(t, gateway, "was restored from this process's", "restart this process with --nodes "+first.Cluster)
	old := cluster.Nodes[0]
	old.Relaunch()
	awaitNotReady(t, old, "was restored from this process's", "an empty --data and --join "+first.Cluster)
	first.AwaitLog("it belongs to the cluster that this one was restored from")
	old.Kill()

	gateway.Kill()
	args := onThePage(t, "sluice gateway --nodes mq3:7000", paths...)
	gateway = harness.Launch(t, args[0], append(args[1:], "--stomp", gateway.STOMP)...).AwaitReady()
	for _, node := range cluster.Nodes[:2] {
		launchFromThePage(t, "sluice node --name mq1 --data /var/lib/sluice/new --cluster mq1:7000 --join mq3:7000",
			"/var/lib/sluice/new", t.TempDir(), "mq1:7000", node.Cluster, "mq1", node.Name, "mq3:7000", first.Cluster)
	}
	awaitOutput(t, []string{"3 of 3 replicas."}, func() string { return statusOf(t, gateway) })
	first.Stop()
	for q := range 3 {
		expectQueue(t, gateway, fmt.Sprint("/queue/q", q), "first", "second", "third", "last")
	}
	stomptest.Dial(t, gateway.STOMP, "client-id", "afterwards")
	awaitRows(t, collect, "SELECT count() FROM connections WHERE client_id = 'afterwards'", "1")
}

func TestARestoreSaysWhatEachDirectoryLacksAndRefusesStrangers(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3)
	stranger, early, late := harness.Node(t), cluster.Nodes[0], cluster.Nodes[1]
	fillQueues(t, late, 3, "first")
	early.Stop()
	fillQueues(t, late, 3, "second")
	lostShard := shardsOfQueues(t, late)["q2"]
	for _, node := range append(cluster.Others(early), stranger) {
		node.Kill()
	}
	restore := func(args ...string) *harness.Process { return harness.Run(t, append([]string{"restore"}, args...)...) }
	data := filepath.Join(t.TempDir(), "data")
	expectFailure(t, restore(early.Data, stranger.Data, "--data", data), "name the members of one cluster only")
	expectFailure(t, restore(early.Data, t.TempDir(), "--data", data), "is not a node's data directory")
	expectFailure(t, restore(early.Data, harness.File(t, "x"), "--data", data), "is not a directory")
	expectFailure(t, restore(early.Data, "--data", late.Data), "is not empty")
	expectFailure(t, restore(early.Data, "--data", filepath.Join(early.Data, "new")), "is inside")
	expectFailure(t, harness.Start(t, "node", "--data", early.Data, "--cluster", "0", "--stomp", "0", "--amqp", "0", "--http", "0",
		"--remote", "--join", late.Cluster), "cannot become a remote replica")

	folder := filepath.Join("engine", fmt.Sprint("shard-", lostShard))
	if err := os.RemoveAll(filepath.Join(early.Data, folder)); err != nil {
		t.Fatal(err)
	} else if err := os.WriteFile(filepath.Join(late.Data, folder, "state"), []byte("ruined"), 0o600); err != nil {
		t.Fatal(err)
	}
	expectText(t, restore(early.Data, late.Data, "--data", data).Stdout(),
		"Shard 0 has all that it confirmed", fmt.Sprintf("Shard %d is missing", lostShard), "fails its checksum", "now has 4 messages")
	if check := harness.Run(t, "repair", "--dry-run", data); check.Wait() != 0 {
		t.Errorf("the restored directory is not sound: %s%s", check.Stdout(), check.Stderr())
	}
	node := harness.Node(t, "--data", data)
	client := stomptest.Dial(t, node.STOMP)
	client.Subscribe("/queue/q0")
	if m := client.ReceiveText("first"); m.Get("redelivered") == "true" {
		t.Error("a message of a shard that lacks nothing is marked as redelivered")
	}
	expectQueue(t, node, "/queue/q1", "first", "second")
	expectQueue(t, node, "/queue/q2")
}
