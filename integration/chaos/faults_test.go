//go:build linux

package chaos_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/harness"
)

const diskSize = 4 << 30 // of memory, but only what is used

// world is three nodes and a gateway, on a network that can fail.
type world struct {
	*harness.Cluster
	t       *testing.T
	network *harness.Network
	gateway *harness.Server
	random  *rand.Rand
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0))}
	w.Cluster, w.network = harness.FoundOnNetwork(t, func(int) []string {
		disk := t.TempDir()
		if ownMounts {
			must(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, fmt.Sprint("size=", diskSize)))
			t.Cleanup(func() { must(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
		}
		return []string{"--data", filepath.Join(disk, "data")}
	})
	w.gateway = harness.Launch(t, "gateway", "--nodes", w.network.Address(w.Nodes[0])+","+w.network.Address(w.Nodes[1])).AwaitReady()
	return w
}

// fault strikes, mostly at one node, and returns when it has been put right.
type fault struct {
	name   string
	strike func(w *world, node *harness.Server)
}

func (w *world) faults() []fault {
	faults := []fault{
		{"kill -9 of a node", func(w *world, node *harness.Server) { w.kill(node) }},
		{"kill -9 of the gateway", func(w *world, _ *harness.Server) { w.kill(w.gateway) }},
		{"kill -9 of all nodes", func(w *world, _ *harness.Server) { w.kill(w.Nodes...) }},
		{"SIGSTOP of a node", (*world).freeze},
		{"SIGSTOP of the gateway", func(w *world, _ *harness.Server) { w.freeze(w.gateway) }},
		{"partition", func(w *world, node *harness.Server) {
			w.block(func(from, to *harness.Server) bool { return from == node || to == node })
		}},
		{"one-way partition", (*world).blockOneWay},
		{"cut between two nodes", func(w *world, node *harness.Server) {
			w.block(func(from, to *harness.Server) bool { return from != nil && to != nil && from != node && to != node })
		}},
		{"rolling restart", (*world).roll},
		{"damaged replica", (*world).damage},
	}
	if !ownMounts {
		w.t.Log("no disk will fill up: that needs `unshare --map-root-user --mount`")
		return faults
	}
	return append(faults, fault{"full disk", (*world).fillDisk})
}

// linger lets a fault last, for less or more than it takes the others to notice.
func (w *world) linger() { time.Sleep(time.Duration(200+w.random.IntN(2800)) * time.Millisecond) }

func (w *world) kill(servers ...*harness.Server) {
	for _, s := range servers {
		s.Kill()
	}
	w.linger()
	for _, s := range servers {
		s.Relaunch()
	}
}

func (w *world) freeze(s *harness.Server) {
	s.Signal(syscall.SIGSTOP)
	w.linger()
	s.Signal(syscall.SIGCONT)
}

func (w *world) block(ways func(from, to *harness.Server) bool) {
	w.network.Block(ways)
	w.linger()
	w.network.Heal()
}

func (w *world) blockOneWay(node *harness.Server) {
	deaf := w.random.IntN(2) == 0
	w.block(func(from, to *harness.Server) bool { return deaf && to == node || !deaf && from == node })
}

func (w *world) roll(*harness.Server) {
	for _, node := range w.Nodes {
		node.Stop()
		node.Restart()
	}
}

// damage ruins one shard's checkpoint while the node is down.
func (w *world) damage(node *harness.Server) {
	node.Kill()
	paths, err := filepath.Glob(filepath.Join(node.Data, "engine", "shard-*", "generation-*", "checkpoint.db"))
	must(w.t, err)
	must(w.t, os.WriteFile(paths[w.random.IntN(len(paths))], make([]byte, 64<<10), 0o600))
	node.Relaunch()
	node.AwaitLog("replica is damaged")
}

// fillDisk leaves no room at all, and at once, so that the node's own guard comes too late. It may then stop.
func (w *world) fillDisk(node *harness.Server) {
	disk := filepath.Dir(node.Data)
	resize := func(size int64) error {
		return syscall.Mount("", disk, "", syscall.MS_REMOUNT, fmt.Sprint("size=", size))
	}
	harness.Eventually(w.t, func() error {
		var fs syscall.Statfs_t
		must(w.t, syscall.Statfs(disk, &fs))
		return resize(int64(fs.Blocks-fs.Bfree) * fs.Bsize)
	})
	w.linger()
	w.linger()
	node.Kill()
	must(w.t, resize(diskSize))
	node.Relaunch()
}
