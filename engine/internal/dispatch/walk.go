package dispatch

import (
	"maps"
	"slices"

	"github.com/sluicemq/sluice/engine/message"
)

// task is long work for monitoring. It does what the present turn allows, keeps its place, and is called again.
type task func() (done bool)

func once(do func()) task {
	return func() bool {
		do()
		return true
	}
}

// sequence does tasks one after the other.
func sequence(tasks ...task) task {
	return func() bool {
		for len(tasks) > 0 && tasks[0]() {
			tasks = tasks[1:]
		}
		return len(tasks) == 0
	}
}

// each visits items, one at each step.
func each[T any](l *Leader, items []T, visit func(T)) task {
	return func() bool {
		for ; len(items) > 0 && l.hasRoom(); items = items[1:] {
			visit(items[0])
		}
		return len(items) == 0
	}
}

// eachDestination visits those that a name or a pattern covers now, unless they have gone when their turn comes.
func (l *Leader) eachDestination(pattern message.Address, visit func(*queue)) task {
	var candidates []*queue
	if pattern.IsPattern() {
		candidates = l.names.candidates(pattern)
	} else if d := l.destinations[pattern]; d != nil {
		candidates = append(candidates, d)
	}
	return each(l, candidates, func(d *queue) {
		if !d.gone && pattern.Matches(d.address) {
			visit(d)
		}
	})
}

// eachOfConnections visits the consumers or the producers of the connections that are open now, oldest first.
func eachOfConnections[T any](l *Leader, of func(*connection) map[uint64]T, visit func(T)) task {
	connections, rest := l.connectionsInOrder(), once(func() {})
	return func() bool {
		for ; rest(); connections = connections[1:] {
			if len(connections) == 0 || !l.hasRoom() {
				return len(connections) == 0
			}
			conn := connections[0]
			rest = each(l, slices.Sorted(maps.Keys(of(conn))), func(id uint64) {
				if item, open := of(conn)[id]; open && l.connections[conn.id] == conn {
					visit(item)
				}
			})
		}
		return false
	}
}

func (l *Leader) eachConsumer(visit func(*consumer)) task {
	return eachOfConnections(l, func(c *connection) map[uint64]*consumer { return c.consumers }, visit)
}

func (l *Leader) eachProducer(visit func(*producer)) task {
	return eachOfConnections(l, func(c *connection) map[uint64]*producer { return c.producers }, visit)
}
