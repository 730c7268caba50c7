//go:build linux

package scale

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/engine/admin"
	wire "github.com/sluicemq/sluice/gateway/openwire/frame"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/openwiretest"
)

func (r *rig) dialOpenWire() *openwiretest.Client {
	socket, err := net.Dial("tcp", r.node.OpenWire)
	check(err)
	r.Cleanup(func() { socket.Close() })
	c, err := openwiretest.LogIn(socket, "", "")
	check(err)
	return c
}

// command runs the sluice command, which must succeed, and returns what it printed.
func (r *rig) command(args ...string) string {
	p := harness.Start(r, args...)
	if p.Wait() != 0 {
		panic(fmt.Errorf("%s failed: %s", p, p.Stderr()))
	}
	return p.Stdout()
}

func openWireConnections(r *rig) func() {
	const dialers = 20
	return func() {
		clients := make([]*openwiretest.Client, r.size)
		var jobs []func()
		for first := range dialers {
			jobs = append(jobs, func() {
				for i := first; i < r.size; i += dialers {
					clients[i] = r.dialOpenWire()
					check(clients[i].Send("q", wire.TransactionID{}))
				}
			})
		}
		r.together(jobs...)
		for _, c := range clients {
			check(c.Socket.Close())
		}
		r.awaitDepth("q", r.size)
		harness.Eventually(r, func() error {
			if left := ask[admin.Destination](r, http.MethodGet, admin.PathOf("queues", "q")).Producers; left > 0 {
				return fmt.Errorf("%d producers are left", left)
			}
			return nil
		})
	}
}

func xaStep(branch int, step byte) *wire.TransactionInfo {
	return &wire.TransactionInfo{ID: wire.TransactionID{Type: wire.XATransaction, Format: 1, Global: strconv.Itoa(branch), Branch: "b"}, Step: step}
}

// prepareBranches leaves some XA branches prepared, each with some messages.
func prepareBranches(c *openwiretest.Client, branches, messages int) {
	m, err := c.Producer("q")
	check(err)
	for i := range branches {
		begin := xaStep(i, wire.Begin)
		c.Post(begin)
		m.Transaction = begin.ID
		for range messages {
			c.Post(m)
			m.ID.Sequence++
		}
		c.Post(xaStep(i, wire.End))
		stepInBatches(c, i, branches, wire.Prepare)
	}
}

// stepInBatches waits only for each hundredth branch's answer, and the last one's, so that many share a sync.
func stepInBatches(c *openwiretest.Client, branch, branches int, step byte) {
	if (branches-1-branch)%100 == 0 {
		check(c.Ask(xaStep(branch, step)))
	} else {
		c.Post(xaStep(branch, step))
	}
}

func xaBranches(r *rig) func() {
	return func() {
		c := r.dialOpenWire()
		prepareBranches(c, r.size, 1)
		check(c.Socket.Close())
		r.get("/api/v1/transactions?sort=oldest")
		c = r.dialOpenWire()
		check(c.Ask(&wire.TransactionInfo{Step: wire.Recover}))
		for i := range r.size {
			stepInBatches(c, i, r.size, wire.CommitTwoPhase)
		}
		r.awaitDepth("q", r.size)
	}
}

func xaCommit(r *rig) func() {
	return func() {
		c := r.dialOpenWire()
		prepareBranches(c, 1, r.size)
		check(c.Ask(xaStep(0, wire.CommitTwoPhase)))
		r.awaitDepth("q", r.size)
	}
}

func duplicateKeys(r *rig) func() {
	r.command("policy", "set", "q", "--duplicate-window", "10000000", "--url", r.node.HTTP)
	return func() {
		r.dial().send(r.size, tiny, to("/queue/q\n_AMQ_DUPL_ID:key-#", itself))
		r.awaitDepth("q", r.size)
		r.command("delete", "q", "--url", r.node.HTTP)
	}
}

func forwarding(r *rig) func() {
	const count = 2000
	targets := make([]string, r.size)
	for i := range targets {
		targets[i] = fmt.Sprintf("queue://copy.%d where k LIKE '%%o%%'", i)
	}
	r.command("policy", "set", "q", "--forward", strings.Join(targets, ";"), "--url", r.node.HTTP)
	return func() {
		r.dial().send(count, small, to("/queue/q\nk:hello world"))
		r.awaitDepth(fmt.Sprint("copy.", r.size-1), count)
	}
}

func exportAndImport(r *rig) func() {
	r.dial().send(r.size, tiny, to("/queue/q"))
	server, file := "stomp://"+r.node.STOMP, filepath.Join(r.TempDir(), "q.jsonl")
	return func() {
		check(os.WriteFile(file, []byte(r.command("export", "q", "--server", server)), 0o600))
		r.command("import", file, "--to", "copy", "--server", server)
		r.awaitDepth("copy", r.size)
	}
}

func jobLists(r *rig) func() {
	r.dial().send(r.size, tiny, to("/queue/q\nAMQ_SCHEDULED_DELAY:3600000"))
	return func() {
		r.command("jobs", "no-such-job", "--url", r.node.HTTP)
		r.command("jobs", "--limit", "10000", "--url", r.node.HTTP)
		if outcome := ask[admin.Outcome](r, http.MethodDelete, admin.PathOf("queues", "q")+"/jobs"); outcome.Count != int64(r.size) {
			panic(fmt.Errorf("%d jobs were cancelled, want %d", outcome.Count, r.size))
		}
	}
}

func activeMQWatchers(r *rig) func() {
	r.dial().send(r.size, tiny, to("/queue/w.#", itself))
	return func() {
		for path, mark := range map[string]string{
			"/admin/xml/queues.jsp": `<queue name="w.`,
			"/api/jolokia/read/org.apache.activemq:type=Broker,brokerName=b,destinationType=Queue,destinationName=w.*": `"Name":"w.`,
		} {
			if listed := bytes.Count(r.get(path), []byte(mark)); listed != r.size {
				panic(fmt.Errorf("%s lists %d queues, want %d", path, listed, r.size))
			}
		}
	}
}
