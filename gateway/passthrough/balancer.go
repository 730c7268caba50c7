package passthrough

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	lookEvery = time.Second
	// abandonAfter is how long a node may be down before its clients are disconnected. A frozen node would
	// otherwise leave them hanging.
	abandonAfter = 3 * time.Second
)

// balancer chooses nodes, and keeps count of what each has.
type balancer struct {
	cluster          Cluster
	leastConnections bool

	mu    sync.Mutex
	nodes map[string]*node
	turns uint64
}

type node struct {
	tunnels  map[*tunnel]struct{}
	lastTurn uint64
	lastUp   time.Time
}

// tunnel is a connection to a node. It counts from the moment that the node is chosen.
type tunnel struct {
	net.Conn // It is nil until it is connected.
	balancer *balancer
	member   string
}

// candidates lists the members that are fittest to take a client, and says why if those are not ready. Even
// such a node is worth a try, since it tells the client the reason in the client's own protocol.
func (b *balancer) candidates() ([]Member, error) {
	members, problem := b.cluster.Members()
	where := func(fit func(Member) bool) []Member {
		return slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return !fit(m) })
	}
	if staying := where(func(m Member) bool { return m.Ready && !m.Draining }); len(staying) > 0 {
		return staying, nil
	} else if ready := where(func(m Member) bool { return m.Ready }); len(ready) > 0 {
		return ready, nil
	}
	return where(func(m Member) bool { return m.Up }), fmt.Errorf("no node is ready: %s", cmp.Or(problem, "they are starting"))
}

// choose takes one of the candidates, and returns the rest.
func (b *balancer) choose(candidates []Member) (*tunnel, []Member) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, m := range candidates {
		if b.nodes[m.ID] == nil {
			b.nodes[m.ID] = &node{tunnels: map[*tunnel]struct{}{}, lastUp: time.Now()}
		}
	}
	slices.SortStableFunc(candidates, func(x, y Member) int {
		first, second := b.nodes[x.ID], b.nodes[y.ID]
		if b.leastConnections && len(first.tunnels) != len(second.tunnels) {
			return len(first.tunnels) - len(second.tunnels)
		}
		return cmp.Compare(first.lastTurn, second.lastTurn)
	})
	t := &tunnel{balancer: b, member: candidates[0].ID}
	b.turns++
	chosen := b.nodes[t.member]
	chosen.lastTurn = b.turns
	chosen.tunnels[t] = struct{}{}
	return t, candidates[1:]
}

// watch closes the tunnels to nodes that have gone, until ctx ends, and then all.
func (b *balancer) watch(ctx context.Context) {
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
		members, _ := b.cluster.Members()
		b.mu.Lock()
		for id, n := range b.nodes {
			if slices.ContainsFunc(members, func(m Member) bool { return m.ID == id && m.Up }) {
				n.lastUp = time.Now()
			}
			if ctx.Err() != nil || time.Since(n.lastUp) >= abandonAfter {
				n.abandon()
			}
		}
		b.mu.Unlock()
	}
}

func (n *node) abandon() {
	for t := range n.tunnels {
		if t.Conn != nil {
			_ = t.Conn.Close()
		}
	}
}

func (t *tunnel) connect(conn net.Conn) {
	t.balancer.mu.Lock()
	defer t.balancer.mu.Unlock()
	t.Conn = conn
}

func (t *tunnel) Close() error {
	t.balancer.mu.Lock()
	defer t.balancer.mu.Unlock()
	delete(t.balancer.nodes[t.member].tunnels, t)
	if t.Conn == nil {
		return nil
	}
	return t.Conn.Close()
}
