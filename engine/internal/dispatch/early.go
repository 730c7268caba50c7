package dispatch

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

const (
	// An edge keeps a command until it is done, so the open entry is closed once this many bytes of commands have been
	// answered ahead of it. Each counts as leastEarlyCost at least, as it does in the edge's window.
	maxEarlyCost   = 128 << 10
	leastEarlyCost = 1 << 10

	// unreported is what a connection awaits while the Done for its last command has yet to be queued.
	unreported seglog.Pos = math.MaxUint64
)

// early decides which commands are answered before the log has caught up: see "Early answers" in package link. Such a
// command is logged like any other, but its entry is left open to share a later sync.
//
// If the term ends first, the command must come out the same when the next leader gets it again. Three rules see to that:
//
//  1. It makes or ends only what belongs to its own connection, or commits what the log has already decided (vote.go).
//     Its edge sends a connection's commands in order.
//  2. It relies on nothing uncommitted but that connection's other early commands.
//  3. Until every edge is back, a new leader gives nobody the sole use of a client id that others may have,
//     drops no message for want of a temporary destination, and takes no queue from its shard. See edges.allBack.
type early struct {
	*term
	connections *connections
	directory   *directory
	store       *store
	topics      *topics

	recent *connection                // Most commands come from the same connection as the one before.
	late   []*connection              // those that await a Done which has yet to be queued
	freed  map[clientClaim]seglog.Pos // where client ids were lately given up
}

// clientClaim is a client id, and whether its holder shuts all others out.
type clientClaim struct {
	id   string
	sole bool
}

// moment is how things stood before a command.
type moment struct {
	from           *connection // It is nil for the edge's own commands, and until the connection is open.
	consumer       *consumer   // the one that a Settle or Unsubscribe names
	held           int64       // what that consumer held
	voted          bool        // This shard had voted on the transaction that a Commit names.
	busy           bool        // The connection had consumers or XA branches, whose end others may be waiting for.
	logged, events int         // the lengths of the open entry and of what the edge's outbox held
	deferrable     int
}

func (ea *early) before(m *moment, e *edge, c *link.Command) {
	if id := message.ConnectionID(c.From); ea.recent == nil || ea.recent.id != id || ea.recent.closed {
		ea.recent = ea.connections.find(id)
	}
	*m = moment{from: ea.recent, logged: ea.log.Len(), events: len(e.outbox.held), deferrable: ea.deferrable}
	switch c.Op {
	case link.Settle, link.Unsubscribe:
		m.consumer = e.consumers[c.ID]
		if m.consumer != nil {
			m.held = m.consumer.held
		}
	case link.Commit:
		m.voted = e.transactions[c.Tx] != nil && e.transactions[c.Tx].status.stage == voted
	case link.CloseConnection, link.Vacate:
		m.busy = m.from != nil && len(m.from.consumers)+len(m.from.openBranches) > 0
	default:
	}
}

// after follows a numbered command. It answers it early if that is safe, and says whether anyone waits for the open entry.
func (ea *early) after(m *moment, e *edge, c *link.Command, refused bool) {
	conn := m.from
	if conn == nil && c.Op == link.OpenConnection {
		conn = ea.connections.find(message.ConnectionID(c.From))
	}
	if conn != nil && conn.edge == e && !refused && max(conn.awaits, ea.lastingAt) < ea.committed && ea.bearsRepeating(m, conn, c) {
		ea.answer(m, e, c)
		return
	}
	if conn != nil && conn.awaits != unreported {
		conn.awaits = unreported
		ea.late = append(ea.late, conn)
	}
	if c.Flags&link.Deferrable == 0 {
		ea.hurry()
	} else if ea.deferrable == m.logged {
		ea.deferrable = ea.log.Len()
	}
}

// noteReported follows the queuing of every edge's Done.
func (ea *early) noteReported() {
	for _, conn := range ea.late {
		conn.awaits = ea.log.Written()
	}
	ea.late = dropFirst(ea.late, len(ea.late))
}

// bearsRepeating reports whether a command that has been acted on keeps to the first two rules.
func (ea *early) bearsRepeating(m *moment, conn *connection, c *link.Command) bool {
	unlogged := ea.log.Len() == m.logged
	switch c.Op {
	case link.Send:
		return unlogged && c.Flags&link.Confirm == 0 && c.Tx == 0 && conn.edge.lastProducer.unsecured
	case link.Settle:
		return unlogged && c.Outcome == link.Ack && c.Tx == 0 && m.consumer != nil && m.held-m.consumer.held == int64(c.Count)
	case link.Commit:
		return m.voted
	case link.Sync:
		return ea.store.storedAt < ea.committed
	case link.OpenConnection:
		return m.from == nil && (!ea.atHome() || !mayHaveRival(&conn.Connection) && !ea.justFreed(conn.ClientID, conn.Sole))
	case link.CloseConnection, link.Vacate:
		return !m.busy
	case link.CreateTemporary:
		return !unlogged && ea.watchersHearAtOnce(message.Address(c.Data))
	case link.DeleteTemporary, link.OpenProducer, link.CloseProducer:
		return true
	case link.Locate: // The parts of a composite must agree across shards, which a repeat on one cannot check.
		return conn.producers[c.ID] != nil && len(conn.producers[c.ID].addresses) == 1
	case link.Subscribe:
		return conn.edge.consumers[c.ID].isOrdinary() || conn.edge.consumers[c.ID].watchesTemporaries()
	case link.Unsubscribe: // Another connection may want the subscription's name next.
		return m.consumer != nil && !m.consumer.Durable && !m.consumer.Shared
	default:
		return false
	}
}

// mayHaveRival reports whether a connection shuts others out of a client id that they may want. Those that begin
// with "ID:" are made up by JMS libraries, one for each connection.
func mayHaveRival(c *link.Connection) bool { return c.Sole && !strings.HasPrefix(c.ClientID, "ID:") }

// isOrdinary reports whether a consumer loses nothing, and changes nothing for others, by being registered a moment later.
func (c *consumer) isOrdinary() bool {
	return !c.Exclusive && !c.Browser && !c.AutoDelete && !c.connection.IsCommand() &&
		!slices.ContainsFunc(c.Sources, func(a message.Address) bool { return a.IsTopic() || a.IsWildcard() }) &&
		!slices.ContainsFunc(c.receivers, func(r *receiver) bool { return r.queue.transient })
}

// watchesTemporaries is true of the subscription that each of ActiveMQ's clients makes as it connects. It begins with a
// replay of what exists, so it too loses nothing by being late.
func (f *filter) watchesTemporaries() bool {
	return !f.Durable && !f.Shared && !slices.ContainsFunc(f.Sources, func(a message.Address) bool { return !isAboutTemporaries(a) })
}

var topicsAboutTemporaries = []message.Address{
	message.Address(advisory.DestinationTopic(string(message.TempQueue.Address(">")))),
	message.Address(advisory.DestinationTopic(string(message.TempTopic.Address(">")))),
}

func isAboutTemporaries(topic message.Address) bool {
	return slices.Contains(topicsAboutTemporaries, topic)
}

// watchersHearAtOnce reports whether the advisory of a new temporary destination waits for no sync. A request must not
// overtake it, for ActiveMQ's client refuses to reply to a destination that it has not heard of.
func (ea *early) watchersHearAtOnce(address message.Address) bool {
	return !slices.ContainsFunc(ea.topics.subscribersOf(message.Address(advisory.DestinationTopic(string(address)))), func(q *queue) bool {
		if q.role != asSubscription || !q.filter.watchesTemporaries() {
			return false
		}
		return q.UnloggedBytes() == 0 || q.gate >= ea.committed || q.receivers[0].consumer.gate >= ea.committed
	})
}

func (ea *early) answer(m *moment, e *edge, c *link.Command) {
	acted := link.Event{Kind: link.Acted, ID: c.From, Count: c.Seq}
	switch c.Op {
	case link.Locate:
		acted.Data = e.answers[len(e.answers)-1].data
	case link.CreateTemporary:
		ea.directory.find(message.Address(c.Data)).gate = 0
	case link.Subscribe:
		ea.openEarly(e.consumers[c.ID], e.outbox.held[m.events:])
	case link.Send, link.Settle:
		if last := len(e.outbox.ready) - 1; last >= 0 && e.outbox.ready[last].Kind == link.Acted && e.outbox.ready[last].ID == c.From && e.outbox.ready[last].Data == nil {
			e.outbox.ready = e.outbox.ready[:last] // The new one covers it.
		}
	default:
	}
	e.outbox.ready = append(e.outbox.ready, acted)
	ea.deferSince(m.logged, m.deferrable)
	if ea.log.Len() > 0 {
		ea.earlyCost += max(len(c.Data), leastEarlyCost)
	}
	if ea.earlyCost > maxEarlyCost {
		ea.hurry()
	}
}

// openEarly sends a new consumer to its shards, and lets it have unlogged messages at once.
func (ea *early) openEarly(c *consumer, told []link.Event) {
	for _, event := range told {
		if event.Kind == link.Elsewhere {
			c.edge.outbox.ready = append(c.edge.outbox.ready, event)
		}
	}
	c.gate = 0
	if c.subscription != nil {
		c.subscription.gate = 0
	}
}

// noteFreed follows the record that ends a connection's hold on its client id.
func (ea *early) noteFreed(claim clientClaim) {
	if claim.id != "" {
		put(&ea.freed, claim, ea.log.Written())
	}
}

// justFreed reports whether a new leader might still find the client id taken.
func (ea *early) justFreed(id string, sole bool) bool {
	return ea.freed[clientClaim{id, true}] >= ea.committed || sole && ea.freed[clientClaim{id, false}] >= ea.committed
}

func (ea *early) tick() {
	maps.DeleteFunc(ea.freed, func(_ clientClaim, at seglog.Pos) bool { return at < ea.committed })
}

// allBack reports whether this leader has acted on every command that an earlier one may have answered early, or has
// dismissed the edge that had it.
func (es *edges) allBack() bool {
	if !es.back {
		es.back = !slices.ContainsFunc(es.list, (*edge).mayRepeatEarly)
	}
	return es.back
}

func (e *edge) mayRepeatEarly() bool {
	if e.courier || e.departed {
		return false
	}
	if e.resuming {
		return true
	}
	for _, g := range e.laggards {
		if slices.ContainsFunc(g.commands[g.taken:], func(c link.Command) bool { return c.Flags&link.Early != 0 }) {
			return true
		}
	}
	return false
}
