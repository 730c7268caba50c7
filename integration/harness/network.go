package harness

import (
	"bytes"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
)

// Network is relays between the nodes of a cluster. It fails as a real one does: nothing is refused or reset,
// and nothing arrives.
type Network struct {
	relays map[*Server]string

	mu      sync.Mutex
	changed *sync.Cond
	blocked func(from, to *Server) bool
}

// FoundOnNetwork starts three nodes that reach each other through relays, and waits until they are ready. Node
// number i, from zero, gets flags(i), unless that is nil.
func FoundOnNetwork(t testing.TB, flags func(i int) []string) (*Cluster, *Network) {
	t.Helper()
	n := &Network{relays: map[*Server]string{}}
	n.changed = sync.NewCond(&n.mu)
	t.Cleanup(n.Heal)
	peers := []string{FreeAddress(t), FreeAddress(t), FreeAddress(t)}
	cluster := Found(t, 0)
	var accepting []func()
	for i, relay := range peers {
		listener, err := net.Listen("tcp", relay)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = listener.Close() })
		own := []string{"--advertise", relay, "--peers", strings.Join(peers, ",")}
		if flags != nil {
			own = append(own, flags(i)...)
		}
		node := cluster.Launch(own...)
		n.relays[node] = relay
		address := node.Cluster
		accepting = append(accepting, func() {
			for caller, err := listener.Accept(); err == nil; caller, err = listener.Accept() {
				go n.carry(caller, node, address)
			}
		})
	}
	for _, accept := range accepting {
		go accept()
	}
	for _, node := range cluster.Nodes {
		node.AwaitReady()
	}
	return cluster, n
}

// Address is where a gateway reaches a node over the network. At the node's own address nothing is ever blocked.
func (n *Network) Address(node *Server) string { return n.relays[node] }

// Block holds up all bytes on the ways that it picks, until Heal. A gateway is nil.
func (n *Network) Block(blocked func(from, to *Server) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.blocked = blocked
	n.changed.Broadcast()
}

// CutOff parts a node from all others.
func (n *Network) CutOff(node *Server) (heal func()) {
	n.Block(func(from, to *Server) bool { return from == node || to == node })
	return n.Heal
}

// Heal lets everything through again.
func (n *Network) Heal() { n.Block(nil) }

func (n *Network) carry(near net.Conn, node *Server, address string) {
	defer near.Close()
	far, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	var opening []byte
	var caller *Server
	go func() {
		defer far.Close()
		_, _ = io.Copy(writerFunc(func(b []byte) (int, error) {
			n.pass(func() (from, to *Server) {
				if !bytes.Contains(opening, []byte("}")) {
					opening = append(opening, b...)
					caller = n.greeter(opening)
				}
				return caller, node
			})
			return far.Write(b)
		}), near)
	}()
	_, _ = io.Copy(writerFunc(func(b []byte) (int, error) {
		n.pass(func() (from, to *Server) { return node, caller })
		return near.Write(b)
	}), far)
}

// greeter finds the node that gives its own address in a greeting.
func (n *Network) greeter(opening []byte) *Server {
	for node, relay := range n.relays {
		if bytes.Contains(opening, []byte(relay)) {
			return node
		}
	}
	return nil
}

// pass waits until a way, which it works out under the lock, is open.
func (n *Network) pass(way func() (from, to *Server)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for from, to := way(); n.blocked != nil && n.blocked(from, to); {
		n.changed.Wait()
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }
