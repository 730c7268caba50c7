//go:build linux

package chaos_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

const diskSize = 1024 * mib

// The flooded queue's dead letters stay apart from those that the history is judged by.
const (
	flooded     = "flood"
	floodPolicy = "policies:\n  - queue: flood\n    dead-letter-queue: flood.dead\n"
)

// world is three nodes and a gateway, on a network that can fail.
type world struct {
	*harness.Cluster
	t       *testing.T
	network *harness.Network
	gateway *harness.Server
	disks   map[*harness.Server]disk // empty without mounts
	random  *rand.Rand
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, disks: map[*harness.Server]disk{}, random: rand.New(rand.NewPCG(seed, 0))}
	var disks []disk
	w.Cluster, w.network = harness.FoundOnNetwork(t, func(i int) []string {
		flags := []string{"--config", harness.File(t, floodPolicy)}
		if mounts == noMounts {
			return flags
		}
		disks = append(disks, newDisk(t, diskSize))
		return append(flags, disks[i].flags()...)
	})
	for i, d := range disks {
		w.disks[w.Nodes[i]] = d
	}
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
	if mounts == noMounts {
		w.t.Log("no disk will fill up or stall: that needs `unshare --map-root-user --mount`")
		return faults
	}
	faults = append(faults, fault{"full disk", (*world).fillDisk}, fault{"filling disk with expiry", (*world).floodDisk})
	if mounts != loopMounts {
		w.t.Log("no disk will stall: that needs root, loop devices, mkfs.ext4 and fsfreeze")
		return faults
	}
	return append(faults, fault{"stalled disk", (*world).stallDisk})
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

// fillDisk leaves no room at all, and at once, so that the node's own guard comes too late. It must run on, and start again.
func (w *world) fillDisk(node *harness.Server) {
	d := w.disks[node]
	d.fill(0)
	w.linger()
	w.requireAlive()
	node.Kill()
	d.fill(0)
	node.Restart()
	d.unfill()
}

// floodDisk sends messages until producers are held back, and lets them all expire at once into a dead-letter queue.
func (w *world) floodDisk(node *harness.Server) {
	d := w.disks[node]
	d.fill(d.space().Reserve + 32*mib)
	producer, due := stomptest.Dial(w.t, w.gateway.STOMP), time.Now().Add(3*time.Second)
	message := stomptest.Message("/queue/"+flooded, quarterMiB, "persistent", "true", "expires", strconv.FormatInt(due.UnixMilli(), 10))
	var sending sync.WaitGroup
	sending.Go(func() {
		for sent := 0; sent < 4*64 && producer.Write(message) == nil; sent++ {
			time.Sleep(time.Millisecond)
		}
	})
	time.Sleep(time.Until(due))
	w.linger()
	d.fill(0)
	w.linger()
	purge(w.t, w.gateway, flooded)
	w.requireAlive()
	d.unfill()
	sending.Wait()
	producer.Disconnect()
	purge(w.t, w.gateway, flooded+".dead")
}

func (w *world) stallDisk(node *harness.Server) {
	w.disks[node].frozenDuring(func() {
		w.linger()
		w.linger()
	})
}

func (w *world) requireAlive() {
	for _, node := range w.Nodes {
		if !node.Running() {
			w.t.Fatalf("%s has ended", node.Name)
		}
	}
}
