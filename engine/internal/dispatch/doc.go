// Package dispatch is the broker: it takes the edges' commands, makes every decision about messages, and
// tells the edges what to deliver. Queue semantics exist here and nowhere else.
//
// A Leader lives for one term. It acts on a command at once, through a state.Journal, without waiting for
// the log. What it has to say about the result waits in an outbox until the log has caught up. So each
// decision sees the exact effect of all earlier ones, and no client hears of anything that a crash could
// undo. If the term ends first, the Leader and its state are thrown away together.
//
// A Leader does no I/O, is told the time, and belongs to one goroutine. When it needs a page or a body that is
// not in memory, it asks its Loader, leaves that queue alone, and carries on with the others.
//
// All work draws on one budget of time (turns.go), and one of room on disk (disk.go).
//
// The Leader itself only coordinates. Its parts, which parts.go lists, each own one kind of state, and reach one
// another through methods. They share the term (term.go), which has the journal, the clock and the budget of time,
// and they pass the broker's objects between them: queues, edges, connections, producers and consumers.
//
// To follow a message, read command.go, producer.go, topics.go, store.go, balancer.go, deliver.go and settle.go.
package dispatch
