package replica_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/transport"
)

// group is a cluster on loopback TCP, whose nodes can be cut off.
type group struct {
	t     *testing.T
	nodes map[uint64]*node
	sent  map[uint64]*atomic.Int64 // It counts the bytes that went to each node.
	// narrow, unless zero, is a node to which long writes make next to no progress.
	narrow atomic.Uint64

	mu       sync.Mutex
	owners   map[string]uint64 // It says which node has each address.
	isolated map[uint64]bool
	conns    map[net.Conn][2]uint64
}

func newGroup(t *testing.T, founders int) *group {
	g := &group{
		t: t, nodes: map[uint64]*node{}, sent: map[uint64]*atomic.Int64{},
		owners: map[string]uint64{}, isolated: map[uint64]bool{}, conns: map[net.Conn][2]uint64{},
	}
	var members []replica.Member
	for range founders {
		_, m := g.add()
		members = append(members, m)
	}
	for _, n := range g.nodes {
		n.config.Founders = members
	}
	return g
}

func startGroup(t *testing.T, founders int) *group {
	g := newGroup(t, founders)
	for _, n := range g.nodes {
		n.start()
	}
	return g
}

// add makes a node that is not yet running or a member.
func (g *group) add() (*node, replica.Member) {
	id := uint64(len(g.nodes) + 1)
	n := newNode(g.t, id, id)
	n.config.Transport = transport.New(func(ctx context.Context, address string) (net.Conn, error) {
		return g.dial(ctx, id, address)
	})
	g.mu.Lock()
	g.nodes[id], g.sent[id] = n, &atomic.Int64{}
	g.mu.Unlock()
	return n, g.listen(n)
}

// listen gives a node a new address, and cuts off its old one.
func (g *group) listen(n *node) replica.Member {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(g.t, err)
	g.t.Cleanup(func() { _ = listener.Close() })
	serve := n.config.Transport.Serve
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { _ = serve(conn) }()
		}
	}()
	g.mu.Lock()
	defer g.mu.Unlock()
	id, address := n.config.ID, listener.Addr().String()
	maps.DeleteFunc(g.owners, func(_ string, owner uint64) bool { return owner == id })
	g.owners[address] = id
	return replica.Member{ID: id, Name: fmt.Sprint("n", id), Address: address}
}

func (g *group) dial(ctx context.Context, from uint64, address string) (net.Conn, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	to := g.owners[address]
	if to == 0 || g.isolated[from] || g.isolated[to] {
		return nil, errors.New("no route")
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	g.conns[conn] = [2]uint64{from, to}
	if g.narrow.Load() == to {
		conn = narrowConn{conn}
	}
	return countingConn{conn, g.sent[to]}, nil
}

type narrowConn struct{ net.Conn }

func (c narrowConn) Write(b []byte) (int, error) {
	if len(b) < 1000 {
		return c.Conn.Write(b)
	}
	for i := range b {
		time.Sleep(10 * time.Millisecond)
		if _, err := c.Conn.Write(b[i : i+1]); err != nil {
			return i, err
		}
	}
	return len(b), nil
}

type countingConn struct {
	net.Conn
	sent *atomic.Int64
}

func (c countingConn) Write(b []byte) (int, error) {
	c.sent.Add(int64(len(b)))
	return c.Conn.Write(b)
}

func (g *group) isolate(n *node) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.isolated[n.config.ID] = true
	for conn, ends := range g.conns {
		if g.isolated[ends[0]] || g.isolated[ends[1]] {
			_ = conn.Close()
			delete(g.conns, conn)
		}
	}
}

func (g *group) heal() {
	g.mu.Lock()
	defer g.mu.Unlock()
	clear(g.isolated)
}

// leader waits for a node that leads and is not cut off.
func (g *group) leader() (leader *node) {
	g.t.Helper()
	eventually(g.t, "there is a leader", func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		for id, n := range g.nodes {
			if n.running() && !g.isolated[id] && n.Status().Leading {
				leader = n
			}
		}
		return leader != nil
	})
	return leader
}

func (g *group) follower() *node {
	return g.nodes[g.leader().config.ID%uint64(len(g.nodes))+1]
}

// atLeader repeats a request for as long as it meets a change of leader, which a loaded machine can cause.
func (g *group) atLeader(request func(*node) error) error {
	for began := time.Now(); ; {
		if err := request(g.leader()); !errors.Is(err, replica.ErrNotLeader) || time.Since(began) > patience {
			return err
		}
	}
}

func (g *group) fill(l ledger, count, keep int) {
	g.t.Helper()
	must(g.t, g.atLeader(func(n *node) error { return l.fill(n, count, keep) }))
}

// load keeps confirmed traffic going until the function that it returns is called.
func (g *group) load(l ledger, nodes ...*node) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			n := nodes[i%len(nodes)]
			if s := n.Status(); s.Leading {
				_ = l.fill(n, 4, 10)
			} else if s.Leader == 0 {
				time.Sleep(time.Millisecond)
			}
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	g.t.Cleanup(stop)
	return stop
}

// converge waits until the running nodes reach each other and have the same items at the same positions, and
// checks them.
func (g *group) converge(l ledger) {
	g.t.Helper()
	// A deposed leader may not know it yet, so the model is one that can still confirm.
	var want map[uint64]seglog.Extent
	must(g.t, g.atLeader(func(n *node) error {
		if err := l.fill(n, 4, 1); err != nil {
			return err
		}
		want = n.shelf.contents()
		return n.do(op{id: 0})
	}))
	for id, n := range g.nodes {
		if n.running() {
			eventually(g.t, fmt.Sprintf("node %d matches the leader", id), func() bool {
				return maps.Equal(n.shelf.contents(), want)
			})
			must(g.t, l.verify(n))
			eventually(g.t, fmt.Sprintf("node %d reaches the others", id), func() bool {
				return !slices.ContainsFunc(n.Status().Members, func(m replica.MemberStatus) bool {
					return g.nodes[m.ID].running() && !m.Reachable
				})
			})
		}
	}
}

// join makes a running node a voter.
func (g *group) join(m replica.Member) {
	g.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	must(g.t, g.atLeader(func(n *node) error { return n.AddLearner(ctx, m) }))
	must(g.t, g.atLeader(func(n *node) error { return n.Promote(ctx, m.ID) }))
}
