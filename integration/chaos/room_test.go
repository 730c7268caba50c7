//go:build linux

package chaos_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

var quarterMiB = strings.Repeat("x", mib/4)

// store sends so many MiB to each of the queues, in turns, so that they share their segments.
func store(t *testing.T, s *harness.Server, size int, queues ...string) {
	client := stomptest.Dial(t, s.STOMP)
	for range 4 * size {
		for _, queue := range queues {
			client.Send("/queue/"+queue, quarterMiB, "persistent", "true")
		}
	}
	client.Disconnect()
}

func purge(t *testing.T, s *harness.Server, queue string) {
	t.Helper()
	requireOutput(t, harness.Start(t, "purge", queue, "--url", s.HTTP), 0, "Purged")
}

func (d disk) awaitFree(bytes int64) {
	d.t.Helper()
	harness.Eventually(d.t, func() error {
		if free := d.space().Free; free < bytes {
			return fmt.Errorf("only %d MiB are free", free/mib)
		}
		return nil
	})
}

// awaitProblem waits until a node's /readyz, and the status that a witness gives, both say what is wrong with it.
func awaitProblem(t *testing.T, node, witness *harness.Server, problem string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if err := node.Ready(); err == nil || !strings.Contains(err.Error(), problem) {
			return errors.Join(fmt.Errorf("/readyz does not say %q", problem), err)
		}
		status, err := witness.Status()
		if err == nil && !strings.Contains(status.Find(node.Name)[0].Problem, problem) {
			err = fmt.Errorf("the status has %+v", status.Members)
		}
		return err
	})
	node.AwaitLog(problem)
}

func TestNodeStartsAndFreesSpaceOnADiskThatIsFullToTheLastByte(t *testing.T) {
	d := newDisk(t, 1024*mib)
	node := harness.Node(t, d.flags()...)
	post(t, node)
	store(t, node, 70, "kept", "unwanted")
	d.fill(0)
	collect(t, node, -1)
	node.Stop()
	d.fill(0)
	node.Restart()
	node.Kill()
	d.fill(0)
	node.Restart()
	held := stomptest.Dial(t, node.STOMP)
	held.Post(stomptest.Message("/queue/late", "held", "receipt", "r"))
	node.AwaitLog("holding producers")
	purge(t, node, "unwanted") // which leaves no segment empty, so that only packing frees space
	d.awaitFree(50 * mib)
	d.unfill()
	held.Expect(frame.Receipt)
	held.Subscribe("/queue/kept")
	for range 4 * 70 {
		held.ReceiveText(quarterMiB)
	}
}

func TestClientsThatComeAndGoDoNotUseUpTheBallastOfASmallDisk(t *testing.T) {
	d := newDisk(t, 256*mib)
	node := harness.Node(t, d.flags()...)
	store(t, node, 2, "kept", "unwanted")
	d.fill(0)
	client := stomptest.Dial(t, node.STOMP)
	long := "k = '" + strings.Repeat("x", 8<<10) + "'"
	for range 3000 { // The log takes half as much again as the ballast has.
		client.Post(frame.New(frame.Subscribe, "id", "s", "destination", "/queue/idle", "selector", long))
		client.Request(frame.New(frame.Unsubscribe, "id", "s"))
	}
	purge(t, node, "unwanted")
	node.Kill()
	node.Restart()
	client = stomptest.Dial(t, node.STOMP)
	client.Subscribe("/queue/kept")
	for range 4 * 2 {
		client.ReceiveText(quarterMiB)
	}
}

func TestLogWaitsForAFileDescriptorAndGoesOn(t *testing.T) {
	node := harness.Node(t)
	store(t, node, 63, "bulk")
	client := stomptest.Dial(t, node.STOMP)
	var usual unix.Rlimit
	must(t, unix.Prlimit(node.PID(), unix.RLIMIT_NOFILE, nil, &usual))
	must(t, unix.Prlimit(node.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Max: usual.Max}, nil)) // not even a spare one helps
	for range 4 {                                                                            // the last of which ends the segment
		client.Send("/queue/bulk", quarterMiB, "persistent", "true")
	}
	client.Post(stomptest.Message("/queue/bulk", "last", "persistent", "true", "receipt", "r"))
	node.AwaitLog("no file descriptors left")
	must(t, unix.Prlimit(node.PID(), unix.RLIMIT_NOFILE, &usual, nil))
	client.Expect(frame.Receipt)
}

// foundWithOneSmallDisk returns a cluster with one shard of queues, and its node that has the small disk.
func foundWithOneSmallDisk(t *testing.T, d disk) (*harness.Cluster, *harness.Server) {
	cluster, _ := harness.FoundOnNetwork(t, func(i int) []string {
		if i == 0 {
			return append(d.flags(), "--shards", "1")
		}
		return []string{"--shards", "1"}
	})
	return cluster, cluster.Nodes[0]
}

func TestReturningNodeSaysWhenItHasNoRoomAndFreesWhatIsStale(t *testing.T) {
	d := newDisk(t, 640*mib)
	cluster, small := foundWithOneSmallDisk(t, d)
	other := cluster.Nodes[1]
	store(t, other, 200, "old")
	small.Stop()
	store(t, other, 130, "old") // so that the log which it lacks is deleted
	purge(t, other, "old")
	store(t, other, 330, "new")
	post(t, other)
	harness.Eventually(t, func() error {
		status, err := other.Status()
		if err == nil && slices.ContainsFunc(status.Members, func(m admin.Member) bool { return m.Bytes > 450*mib }) {
			err = fmt.Errorf("the others still have the old log: %+v", status.Members)
		}
		return err
	})

	d.fill(60 * mib) // so that even deleting its replica would not do
	small.Relaunch()
	awaitProblem(t, small, other, "no room for the snapshot")
	stomptest.Dial(t, other.STOMP).Send("/queue/new", "a node that is sent nothing holds nobody back")

	d.unfill()
	requireCopiedAfresh(t, cluster, small)
}

func TestReturningNodeThatHasNoRoomForTheLogTakesASnapshotInstead(t *testing.T) {
	d := newDisk(t, 640*mib)
	cluster, small := foundWithOneSmallDisk(t, d)
	other := cluster.Nodes[1]
	store(t, other, 300, "old")
	small.Stop()
	store(t, other, 100, "new")
	purge(t, other, "old") // which it would come to only after the new messages
	post(t, other)
	d.fill(10 * mib)
	small.Relaunch()
	requireCopiedAfresh(t, cluster, small)
}

func requireCopiedAfresh(t *testing.T, cluster *harness.Cluster, small *harness.Server) {
	small.AwaitLog("deleted and copied afresh")
	small.AwaitReady()
	for _, node := range cluster.Others(small) { // so that only the new copy is left
		requireOutput(t, harness.Start(t, "cluster", "drain", node.Name, "--url", small.HTTP), 0, "")
	}
	collect(t, small, -1)
}

func TestBackupGivesWayToAFullDisk(t *testing.T) {
	d := newDisk(t, 640*mib)
	node := harness.Node(t, d.flags()...)
	store(t, node, 70, "bulk")
	backup, err := http.Get(node.URL("/api/v1" + admin.BackupPath))
	must(t, err)
	defer backup.Body.Close()
	d.fill(0)
	purge(t, node, "bulk")
	d.awaitFree(50 * mib)
	node.AwaitLog("the backup kept space from being freed")
	if _, err := io.Copy(io.Discard, backup.Body); err == nil {
		t.Error("a part of the backup passed for the whole")
	}
}

func TestLeaderWhoseDiskStallsIsReplacedAndSaysWhy(t *testing.T) {
	if mounts != loopMounts {
		t.Skip("a disk that stalls needs root, loop devices, mkfs.ext4 and fsfreeze")
	}
	w := newWorld(t, 1)
	leader := w.Leader()
	client := stomptest.Dial(t, leader.STOMP) // its own clients go on too
	client.Subscribe("/queue/post")
	w.disks[leader].frozenDuring(func() {
		post(t, w.gateway)
		for n := range letters {
			client.ReceiveText(letter(n))
		}
		awaitProblem(t, leader, w.gateway, "its disk has stalled")
		leader.AwaitLog("handed the leadership over, because this node cannot write")
	})
	leader.AwaitReady()
}
