package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

func (l *Leader) finish(e *edge, c *link.Command, refusal *link.Error) {
	e.noteProgress()
	if refusal != nil {
		l.answer(e, c, refusal.Code, []byte(refusal.Text))
		if c.Op == link.Send && c.Tx != 0 {
			l.spoil(l.transaction(e, c.Tx), refusal)
		}
	}
	if c.Op == link.Subscribe {
		l.reportProgress(e) // before the first delivery
	}
}

func (l *Leader) execute(e *edge, c *link.Command) *link.Error {
	switch c.Op {
	case link.Send:
		return l.send(e, c)
	case link.Stage:
		l.stage(e, c)
	case link.Discard:
		l.discard(e, c.Upload)
	case link.OpenConnection:
		if l.dismissing() {
			return later
		}
		return l.openConnection(e, c)
	case link.CloseConnection, link.Vacate, link.Sync, link.CreateTemporary, link.DeleteTemporary:
		if conn := l.connections[message.ConnectionID(c.ID)]; conn != nil && conn.edge == e {
			return l.executeOnConnection(conn, c)
		}
	case link.OpenProducer:
		return l.openProducer(e, c)
	case link.CloseProducer, link.Locate, link.Unlocate:
		if p := e.producers[c.ID]; p != nil {
			l.executeOnProducer(p, c)
		}
	case link.Prepare:
		return l.prepare(e, c)
	case link.Doubt:
		if tx := e.transactions[c.Tx]; tx != nil {
			l.doubt(tx)
		}
	case link.Forward:
		return l.runErrand(e, c)
	case link.Subscribe:
		if l.dismissing() {
			return later
		}
		return l.subscribe(e, c)
	case link.Describe, link.Forget:
		return l.executeOnSubscription(e, c)
	case link.Unsubscribe, link.Settle, link.Bury, link.Advise, link.Credit, link.Drain, link.Claim, link.Report:
		if consumer := e.consumers[c.ID]; consumer != nil {
			return l.executeOnConsumer(consumer, c)
		}
	case link.Commit, link.Abort:
		return l.discharge(e, c)
	case link.Fetch:
		l.fetch(e, c)
	case link.Resumed:
		l.endClaims(e)
	case link.Fenced:
		e.fenced = max(e.fenced, c.Count)
		l.wakeMoving()
	case link.Throttle:
		if conn := l.connections[message.ConnectionID(c.ID)]; conn != nil {
			l.tell(conn.edge, link.Event{Kind: link.Throttled, ID: c.ID, Count: c.Count})
		}
	case link.Seen:
		l.forgetAnswers(e, 1+slices.IndexFunc(e.answers, func(a answer) bool { return a.seq == c.Count }))
	case link.FailedLogin:
		return l.adviseFailedLogin(c)
	case link.Leave:
		l.dismiss(e, e.name+" was shut down")
	default:
		return link.Errorf(link.Invalid, "node %s does not know command %d: upgrade it", l.Node, c.Op)
	}
	return nil
}

func (l *Leader) executeOnConnection(conn *connection, c *link.Command) *link.Error {
	switch c.Op {
	case link.CloseConnection:
		if !l.closeProducers(conn) {
			return later
		}
		l.closeConnection(conn, string(c.Data))
	case link.Vacate:
		l.vacate(conn)
	case link.CreateTemporary:
		return l.createTemporary(conn, message.Address(c.Data))
	case link.DeleteTemporary:
		if q := l.destinations[message.Address(c.Data)]; q != nil && q.address.IsTemporary() && q.creator == conn.id {
			l.removeDestination(q)
		}
	default:
		l.secure(conn)
	}
	return nil
}

func (l *Leader) executeOnProducer(p *producer, c *link.Command) {
	switch c.Op {
	case link.Locate:
		l.locate(p, c)
	case link.Unlocate:
		l.carry(p, nil)
	default:
		l.closeProducer(p)
	}
}

func (l *Leader) executeOnConsumer(consumer *consumer, c *link.Command) *link.Error {
	switch c.Op {
	case link.Settle:
		l.settleRun(consumer, c)
	case link.Credit:
		l.grant(consumer, c.Count, c.Bytes)
	case link.Drain:
		l.drain(consumer)
	case link.Claim:
		return l.claim(consumer, c)
	case link.Unsubscribe:
		return l.unsubscribe(consumer, c.Flags&link.Delete != 0)
	case link.Bury:
		return l.bury(c)
	case link.Advise:
		return l.takeNotice(consumer, c.Data)
	default:
		l.takeReport(consumer, c.Data)
	}
	return nil
}

func invalid(err error) *link.Error { return link.Errorf(link.Invalid, "%v", err) }
