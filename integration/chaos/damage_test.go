//go:build linux

package chaos_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

const letters = 20

func letter(n int) string { return fmt.Sprintf("letter %02d", n) }

func post(t *testing.T, node *harness.Server) {
	client := stomptest.Dial(t, node.STOMP)
	for n := range letters {
		client.Send("/queue/post", letter(n), "persistent", "true")
	}
	client.Disconnect()
}

func collect(t *testing.T, node *harness.Server, but int) {
	client := stomptest.Dial(t, node.STOMP)
	client.Subscribe("/queue/post")
	for n := range letters {
		if n != but {
			client.ReceiveText(letter(n))
		}
	}
}

// smudge changes one byte of a letter on a node's disk, and returns the file.
func smudge(t *testing.T, node *harness.Server, n int) (file string) {
	harness.Eventually(t, func() error {
		err := filepath.WalkDir(filepath.Join(node.Data, "engine"), func(path string, _ fs.DirEntry, err error) error {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(letter(n))) {
				file, err = path, os.WriteFile(path, bytes.Replace(content, []byte(letter(n)), []byte("L"+letter(n)[1:]), 1), 0o600)
			}
			return err
		})
		if err == nil && file == "" {
			err = fmt.Errorf("%s does not have %s", node.Data, letter(n))
		}
		return err
	})
	return file
}

func requireOutput(t *testing.T, p *harness.Process, status int, texts ...string) {
	t.Helper()
	got := p.Wait()
	for _, text := range texts {
		if got != status || !strings.Contains(p.Stdout()+p.Stderr(), text) {
			t.Fatalf("%s ended with status %d; want %d, and %q", p, got, status, text)
		}
	}
}

func TestLoneNodeNamesItsDamageAndRepairSavesTheRest(t *testing.T) {
	node := harness.Node(t)
	post(t, node)
	requireOutput(t, harness.Start(t, "repair", node.Data), 1, node.Data)
	node.Kill()
	requireOutput(t, harness.Start(t, "repair", node.Data), 0, "is sound, with 20 messages")
	file := smudge(t, node, 7)
	requireOutput(t, harness.Start(t, "repair", "--dry-run", node.Data), 1, "nothing was changed")
	requireOutput(t, harness.Start(t, "node", "--data", node.Data, "--stomp", "0", "--amqp", "0", "--http", "0"), 1, file+" is damaged at offset", "sluice repair")
	requireOutput(t, harness.Start(t, "repair", node.Data), 0, `a message of "queue://post"`, "is repaired, with 19 messages")
	node.Restart()
	collect(t, node, 7)
}

func TestTornTailIsCutWithALineInTheLog(t *testing.T) {
	node := harness.Node(t)
	post(t, node)
	node.Kill()
	node.Restart()
	if strings.Contains(node.Stderr(), "cut off") {
		t.Error("a log that was whole is said to have been cut")
	}
	node.Stop()
	// With the checkpoint of before, a last write that is not whole is one that a crash has torn.
	files := filepath.Join(node.Data, "engine", "shard-0", "generation-1")
	checkpoint, err := os.ReadFile(filepath.Join(files, "checkpoint.db"))
	must(t, err)
	node.Restart()
	stomptest.Dial(t, node.STOMP).Send("/queue/post", letter(letters), "persistent", "true")
	node.Kill()
	must(t, os.WriteFile(filepath.Join(files, "checkpoint.db"), checkpoint, 0o600))
	segment := filepath.Join(files, "0000000001.seg")
	log, err := os.ReadFile(segment)
	must(t, err)
	must(t, os.Truncate(segment, int64(bytes.Index(log, []byte(letter(letters))))))
	node.Restart()
	node.AwaitLog("its last write is not whole")
	node.AwaitLog(segment)
	collect(t, node, -1)
}

func TestDamagedReplicaWaitsForAMajorityAndThenHeals(t *testing.T) {
	cluster := harness.Found(t, 3)
	victim, others := cluster.Nodes[0], cluster.Nodes[1:]
	post(t, victim)
	for _, node := range cluster.Nodes {
		node.Kill()
	}
	smudge(t, victim, 3)
	requireOutput(t, harness.Start(t, "repair", victim.Data), 1, "part of a cluster")
	victim.Relaunch()
	victim.AwaitLog("replica is damaged")
	victim.Kill()
	victim.Relaunch()
	victim.AwaitLog("waits for a majority")
	for _, node := range others {
		node.Relaunch()
	}
	victim.AwaitLog("installed a snapshot")
	victim.AwaitReady()
	for _, node := range others { // so that only the healed copy is left
		requireOutput(t, harness.Start(t, "cluster", "drain", node.Name, "--url", victim.HTTP), 0, "")
	}
	collect(t, victim, -1)
}
