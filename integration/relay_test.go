package integration_test

import (
	"bytes"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/sluicemq/sluice/integration/harness"
)

// relays stand between the nodes of a cluster, to part one from the rest as a failed network does: nothing is
// refused or reset, and nothing arrives. A gateway that is given the nodes' own addresses still reaches all.
type relays struct {
	of map[*harness.Server]string

	mu      sync.Mutex
	changed *sync.Cond
	cut     string // the relay of the node that is cut off
}

func foundBehindRelays(t testing.TB) (*harness.Cluster, *relays) {
	t.Helper()
	r := &relays{of: map[*harness.Server]string{}}
	r.changed = sync.NewCond(&r.mu)
	t.Cleanup(func() { r.setCut("") })
	peers := []string{harness.FreeAddress(t), harness.FreeAddress(t), harness.FreeAddress(t)}
	cluster := harness.Found(t, 0)
	for _, relay := range peers {
		listener, err := net.Listen("tcp", relay)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { listener.Close() })
		node := cluster.Launch("--advertise", relay, "--peers", strings.Join(peers, ","))
		r.of[node] = relay
		go func(target string) {
			for caller, err := listener.Accept(); err == nil; caller, err = listener.Accept() {
				go r.carry(caller, relay, target)
			}
		}(node.Cluster)
	}
	for _, node := range cluster.Nodes {
		node.AwaitReady()
	}
	return cluster, r
}

func (r *relays) cutOff(node *harness.Server) (heal func()) {
	r.setCut(r.of[node])
	return func() { r.setCut("") }
}

func (r *relays) setCut(relay string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut = relay
	r.changed.Broadcast()
}

func (r *relays) carry(caller net.Conn, relay, target string) {
	defer caller.Close()
	node, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	var opening []byte // a node gives its own address in its greeting
	pass := func(to net.Conn) writerFunc {
		return func(b []byte) (int, error) {
			r.mu.Lock()
			if to == node && !bytes.Contains(opening, []byte("}")) {
				opening = append(opening, b...)
			}
			for r.cut != "" && (r.cut == relay || bytes.Contains(opening, []byte(r.cut))) {
				r.changed.Wait()
			}
			r.mu.Unlock()
			return to.Write(b)
		}
	}
	go func() {
		defer node.Close()
		_, _ = io.Copy(pass(node), caller)
	}()
	_, _ = io.Copy(pass(caller), node)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }
