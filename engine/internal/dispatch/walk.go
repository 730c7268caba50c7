package dispatch

import (
	"maps"
	"slices"
)

// task is long work. It does what the present turn allows, remembers how far it has come, and is called again.
type task func() (done bool)

func once(do func()) task {
	return func() bool {
		do()
		return true
	}
}

// series does tasks one after the other.
func series(tasks ...task) task {
	return func() bool {
		for len(tasks) > 0 && tasks[0]() {
			tasks = tasks[1:]
		}
		return len(tasks) == 0
	}
}

// each visits items, one at each step.
func each[T any](t *term, items []T, visit func(T)) task {
	return func() bool {
		for ; len(items) > 0 && t.hasRoom(); items = items[1:] {
			visit(items[0])
		}
		return len(items) == 0
	}
}

// eachOfConnections visits the consumers or the producers of the connections that are open now, oldest first.
func eachOfConnections[T any](cns *connections, of func(*connection) map[uint64]T, visit func(T)) task {
	connections, rest := cns.inOrder(), once(func() {})
	return func() bool {
		for ; rest(); connections = connections[1:] {
			if len(connections) == 0 || !cns.hasRoom() {
				return len(connections) == 0
			}
			conn := connections[0]
			rest = each(cns.term, slices.Sorted(maps.Keys(of(conn))), func(id uint64) {
				if item, ok := of(conn)[id]; ok && cns.find(conn.id) == conn {
					visit(item)
				}
			})
		}
		return false
	}
}

func (cns *connections) eachConsumer(visit func(*consumer)) task {
	return eachOfConnections(cns, func(c *connection) map[uint64]*consumer { return c.consumers }, visit)
}

func (cns *connections) eachProducer(visit func(*producer)) task {
	return eachOfConnections(cns, func(c *connection) map[uint64]*producer { return c.producers }, visit)
}

// Walk goes on through a list for one turn, and writes nothing. It belongs to the Leader that began it.
type Walk func() (finished bool)

func walk[T any](t *term, items []T, visit func(T)) Walk {
	return func() bool {
		for inTime := true; inTime && len(items) > 0; inTime = t.turns.step() {
			visit(items[0])
			items = items[1:]
		}
		return len(items) == 0
	}
}
