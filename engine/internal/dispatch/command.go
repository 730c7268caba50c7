package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// execute hands a command to the part that acts on it. It returns a refusal, later, or nil.
func (l *Leader) execute(e *edge, c *link.Command) *link.Error {
	switch c.Op {
	case link.Send:
		return l.producers.send(e, c)
	case link.Stage:
		l.producers.stage(e, c)
	case link.Discard:
		l.producers.discard(e, c.Upload)
	case link.OpenConnection:
		if l.edges.dismissing() {
			return later
		}
		return l.connections.open(e, c)
	case link.CloseConnection, link.Vacate, link.Sync, link.CreateTemporary, link.DeleteTemporary:
		if conn := l.connections.find(message.ConnectionID(c.ID)); conn != nil && conn.edge == e {
			return l.executeOnConnection(conn, c)
		}
	case link.OpenProducer:
		return l.producers.open(e, c)
	case link.CloseProducer, link.Locate, link.Unlocate:
		if p := e.producers[c.ID]; p != nil {
			l.executeOnProducer(p, c)
		}
	case link.Vote:
		return l.transactions.promise(e, c, voted, spreadIn(c))
	case link.Prepare:
		return l.transactions.promise(e, c, prepared, spreadIn(c))
	case link.Doubt:
		l.transactions.doubt(e.transactions[c.Tx])
	case link.Forward:
		return l.couriers.execForward(e, c)
	case link.Subscribe:
		if l.edges.dismissing() || !l.couriers.hasHeard(c.Count) {
			return later
		}
		return l.consumers.subscribe(e, c)
	case link.Describe, link.Forget:
		return l.subscriptions.executeOnSubscription(e, c)
	case link.Unsubscribe, link.Settle, link.Bury, link.Advise, link.Witness, link.Credit, link.Drain, link.Claim, link.Report, link.Joined:
		if consumer := e.consumers[c.ID]; consumer != nil {
			return l.executeOnConsumer(consumer, c)
		}
	case link.Commit, link.Abort:
		return l.transactions.discharge(e, c)
	case link.EndBranch, link.PrepareBranch, link.CommitBranch, link.RollbackBranch, link.Recover:
		return l.branches.execute(e, c)
	case link.Fetch:
		l.loader.fetch(e, c)
	case link.Resumed:
		l.edges.endClaims(e)
	case link.Fenced:
		e.fenced = max(e.fenced, c.Count)
		l.mover.wakeAll()
	case link.Throttle:
		l.connections.throttle(message.ConnectionID(c.ID), c.Count)
	case link.Seen:
		l.edges.forgetAnswers(e, 1+slices.IndexFunc(e.answers, func(a answer) bool { return a.seq == c.Count }))
	case link.FailedLogin:
		return l.advisor.failedLogin(c)
	case link.Audit:
		if c.ID == 0 || e.producers[c.ID] != nil {
			l.auditor.take(c.Data)
		}
	case link.Leave:
		l.edges.dismiss(e, e.name+" was shut down")
	default:
		return link.Errorf(link.Invalid, "node %s does not know command %d: upgrade it", l.Node, c.Op)
	}
	return nil
}

func (l *Leader) executeOnConnection(conn *connection, c *link.Command) *link.Error {
	switch c.Op {
	case link.CloseConnection:
		if !l.connections.closeProducers(conn) {
			return later
		}
		l.connections.close(conn, string(c.Data))
	case link.Vacate:
		l.connections.vacate(conn)
	case link.CreateTemporary:
		return l.connections.createTemporary(conn, c)
	case link.DeleteTemporary:
		l.connections.deleteTemporary(conn, message.Address(c.Data))
	default:
		l.producers.secure(conn)
	}
	return nil
}

func (l *Leader) executeOnProducer(p *producer, c *link.Command) {
	switch c.Op {
	case link.Locate:
		l.producers.locate(p, c)
	case link.Unlocate:
		l.producers.carry(p, nil)
	default:
		l.producers.close(p)
	}
}

func (l *Leader) executeOnConsumer(consumer *consumer, c *link.Command) *link.Error {
	switch c.Op {
	case link.Settle:
		l.settler.settleRun(consumer, c)
	case link.Credit:
		l.dispatcher.grant(consumer, c.Count, c.Bytes)
	case link.Drain:
		l.dispatcher.drain(consumer)
	case link.Claim:
		return l.settler.claim(consumer, c)
	case link.Unsubscribe:
		return l.consumers.unsubscribe(consumer, c.Flags&link.Delete != 0)
	case link.Bury:
		return l.followUps.deadLetterFromFeed(c)
	case link.Joined:
		if shard := link.ShardID(c.Count); !slices.Contains(consumer.joined, shard) {
			consumer.joined = append(consumer.joined, shard)
		}
	case link.Witness:
		return l.tracer.witnessed(consumer, c.Data)
	case link.Advise:
		return l.consumers.takeNotice(consumer, c.Data)
	default:
		l.consumers.takeReport(consumer, c.Data)
	}
	return nil
}

func invalid(err error) *link.Error { return link.Errorf(link.Invalid, "%v", err) }
