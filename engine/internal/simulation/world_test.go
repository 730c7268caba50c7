package simulation

import (
	"container/heap"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

const (
	nodes    = 4 // of which three found each shard
	shards   = 3
	edges    = 2
	visitors = 3 // on each edge at a time
	hosts    = nodes + edges
)

// world is the clock and the network. Times are milliseconds.
type world struct {
	random   *rand.Rand
	now      int64
	agenda   agenda
	planned  int
	cut      [hosts][hosts]bool // from, to
	calm     bool
	replicas [shards][nodes]*replica
	edges    [edges]*edge
	wires    []*wire
	lastEdge uint64
	history
	faults int
}

type happening struct {
	at    int64
	order int
	do    func()
}

type agenda []happening

func (a agenda) Len() int { return len(a) }
func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].order < a[j].order
}
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(x any)   { *a = append(*a, x.(happening)) }
func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

// violation is the panic of a broken promise.
type violation string

func fail(format string, args ...any) { panic(violation(fmt.Sprintf(format, args...))) }

func check(err error) {
	if err != nil {
		fail("%v", err)
	}
}

func newWorld(seed uint64) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 0)), now: 1_800_000_000_000,
		history: history{messages: map[string]*record{}, order: map[string]int{}, trace: fnv.New64a(),
			subscriptions: lastingSubscriptions(), sightings: map[message.Address]sighting{}}}
	for shard := range link.ShardID(shards) {
		for node := range nodes {
			w.replicas[shard][node] = newReplica(w, shard, node)
		}
	}
	for i := range edges {
		w.startEdge(i)
	}
	return w
}

func (w *world) after(delay int64, do func()) {
	w.planned++
	heap.Push(&w.agenda, happening{w.now + delay, w.planned, do})
}

func (w *world) run(span int64) {
	for end := w.now + span; w.now < end; {
		next := heap.Pop(&w.agenda).(happening)
		w.now = next.at
		next.do()
	}
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

// delay is mostly short, so that the long ones reorder things.
func (w *world) delay() int64 {
	if !w.calm && w.oneIn(25) {
		return w.random.Int64N(250)
	}
	return 1 + w.random.Int64N(3)
}

// packet loses, delays and repeats Raft's messages.
func (w *world) packet(from *replica, m *raftpb.Message) {
	to, copies := w.replicas[from.shard][m.GetTo()-1], 1
	if !w.calm && w.oneIn(12) {
		copies = 2 * w.random.IntN(2)
	}
	for range copies {
		w.after(w.delay(), func() {
			if !w.cut[from.node][to.node] {
				to.receive(m)
			}
		})
	}
}

// wire is a link: a stream each way, which keeps its order until it breaks. Its ends find that out apart.
type wire struct {
	world    *world
	from     int
	to       *replica
	sink     link.Sink
	submit   func([]link.Command)
	detach   func()
	up, down int64 // when the last thing sent each way arrives
	broken   bool
}

// dial reaches any replica that believes it leads, or fails.
func (w *world) dial(from int, hello link.Hello, sink link.Sink) *wire {
	for _, node := range w.random.Perm(nodes) {
		if r := w.replicas[hello.Shard][node]; r.leader != nil && !w.cut[from][node] && !w.cut[node][from] {
			l := &wire{world: w, from: from, to: r, sink: sink}
			w.wires = append(slices.DeleteFunc(w.wires, func(l *wire) bool { return l.broken }), l)
			r.accept(l, hello)
			return l
		}
	}
	return nil
}

func (l *wire) carry(last *int64, from, to int, arrive func()) {
	w := l.world
	*last = max(*last, w.now+w.delay())
	w.after(*last-w.now, func() {
		if w.cut[from][to] {
			l.Close()
		}
		if !l.broken {
			arrive()
		}
	})
}

func (l *wire) Submit(commands []link.Command) {
	commands = slices.Clone(commands)
	l.carry(&l.up, l.from, l.to.node, func() { l.submit(commands) })
}

func (l *wire) Events(events []link.Event) {
	events = slices.Clone(events)
	l.carry(&l.down, l.to.node, l.from, func() { l.sink.Events(events) })
}

func (l *wire) Closed(error) { l.carry(&l.down, l.to.node, l.from, l.Close) }

func (l *wire) Close() {
	if !l.broken {
		l.broken = true
		l.world.after(l.world.delay(), l.detach)
		l.world.after(l.world.delay(), func() { l.sink.Closed(nil) })
	}
}

func (w *world) breakWires(which func(*wire) bool) {
	for _, l := range slices.Clone(w.wires) {
		if which(l) {
			l.Close()
		}
	}
}

// stall holds up what a host's links carry for a while, without breaking them.
func (w *world) stall(host int) {
	for _, l := range w.wires {
		if l.from == host && !w.calm {
			l.up, l.down = max(l.up, w.now+w.random.Int64N(600)), max(l.down, w.now+w.random.Int64N(600))
		}
	}
}

func (w *world) leaderOf(shard link.ShardID) *replica {
	for _, r := range w.replicas[shard] {
		if r.leader != nil {
			return r
		}
	}
	return nil
}

// strike brings one fault or change, and plans the next.
func (w *world) strike() {
	if w.calm {
		return
	}
	w.after(w.random.Int64N(900), w.strike)
	w.faults++
	shard, host := link.ShardID(w.random.IntN(shards)), w.random.IntN(hosts)
	switch leader, kind := w.leaderOf(shard), w.random.IntN(10); {
	case kind == 0:
		w.partition(host)
	case kind == 1:
		w.breakWires(func(*wire) bool { return w.oneIn(2) })
	case kind == 2:
		w.edges[host%edges].die()
	case kind == 3:
		w.crash(host % nodes)
	case leader == nil:
	case kind == 4:
		w.crash(leader.node)
	case kind == 5:
		leader.changeMembers()
	case kind == 6:
		leader.raft.TransferLeader(uint64(host%nodes + 1))
		leader.advance()
	default:
		w.move(pick(w, queues), 1+shard%(shards-1))
	}
}

// strikeLeader kills or cuts off a leader that has just answered early, and perhaps kills an edge or keeps it from the next leader.
func (w *world) strikeLeader(leader *replica) {
	w.after(w.random.Int64N(60), func() {
		w.faults++
		if w.oneIn(3) {
			w.partition(leader.node)
		} else {
			w.crash(leader.node)
		}
		switch edge := w.random.IntN(edges); w.random.IntN(4) {
		case 0, 1:
			w.partition(nodes + edge)
		case 2:
			w.edges[edge].die()
		}
	})
}

// partition cuts a host off from some others for a while, in one direction or in both.
func (w *world) partition(host int) {
	in, out := w.random.IntN(3) > 0, w.random.IntN(3) > 0
	for other := range hosts {
		if other != host && !w.oneIn(4) {
			w.cut[other][host], w.cut[host][other] = in, out
		}
	}
	w.breakWires(func(l *wire) bool { return w.cut[l.from][l.to.node] || w.cut[l.to.node][l.from] })
	w.after(w.random.Int64N(2500), func() {
		for other := range hosts {
			w.cut[other][host], w.cut[host][other] = false, false
		}
	})
}

func (w *world) crash(node int) {
	w.breakWires(func(l *wire) bool { return l.from == node || l.to.node == node })
	downtime := w.random.Int64N(2000)
	for shard := range shards {
		if r := w.replicas[shard][node]; r.raft != nil {
			r.stop()
			w.after(downtime, r.start)
		}
	}
}
