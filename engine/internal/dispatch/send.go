package dispatch

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/trace"
)

// findTargets looks the producer's destinations up again if any may have changed.
func (ps *producers) findTargets(p *producer) *link.Error {
	if p.targetedAt == ps.topics.epoch() && !slices.ContainsFunc(p.targets, func(d *queue) bool { return d.gone }) {
		return nil
	}
	p.outlets = p.outlets[:0]
	p.direct = p.direct[:0]
	p.targets = p.targets[:0]
	p.targetedAt = 0
	p.vanished = 0
	if len(p.carried) == 0 {
		return link.Errorf(link.NotFound, "none of the message's destinations is on shard %d", ps.Shard)
	}
	for _, address := range p.carried {
		if d, gone := ps.directory.provide(address, p.connection); gone == nil {
			ps.addOutlet(p, d)
		} else {
			p.vanished++
		}
	}
	if p.vanished == 0 {
		p.targetedAt = ps.topics.epoch()
	}
	return nil
}

func (ps *producers) send(e *edge, c *link.Command) *link.Error {
	p := e.lastProducer
	if p == nil || p.id != c.ID {
		p = e.producers[c.ID]
		if p == nil {
			ps.discard(e, c.Upload)
			return link.Errorf(link.NotFound, "the message was not taken, because its destination was refused")
		}
		e.lastProducer = p
	}
	if p.blocked && c.Tx == 0 && c.Flags&link.Retry == 0 {
		return errStillBlocked
	}
	if ps.votes.holdBack(p, c) {
		return later
	}
	var refusal *link.Error
	if c.Count == 0 {
		refusal = ps.take(p, c)
	} else {
		refusal = ps.takeOnce(p, c)
	}
	if refusal == later {
		return later
	}
	blocked := refusal != nil && refusal.Code == link.Blocked
	if c.Tx == 0 {
		ps.setBlocked(p, blocked)
	}
	if c.Upload != 0 && !blocked {
		ps.discard(e, c.Upload)
	}
	if c.Flags&link.Confirm != 0 && len(p.connection.unsecured) > 0 {
		ps.secure(p.connection)
	}
	return refusal
}

// takeOnce is take for a message with a sequence number. It passes over one that has been taken before.
func (ps *producers) takeOnce(p *producer, c *link.Command) *link.Error {
	if ps.senders.isRepeat(p, c) {
		if c.Flags&link.RefuseRepeat != 0 {
			return link.Errorf(link.Invalid, link.Repeated)
		}
		for _, address := range p.carried {
			ps.directory.countLoss(address, state.Duplicates, 1)
		}
		ps.traceRepeat(p, c)
		return nil
	}
	refusal := ps.take(p, c)
	switch {
	case refusal == later, refusal != nil && refusal.Code == link.Blocked: // The edge keeps later messages behind it.
	case refusal != nil:
		ps.senders.noteRefused(p, c)
	case c.Tx == 0:
		ps.senders.noteTaken(p, c, 0)
	default:
		ps.senders.noteTaken(p, c, ps.transactions.provide(p.connection.edge, c.Tx).ID)
	}
	return refusal
}

func (ps *producers) traceRepeat(p *producer, c *link.Command) {
	for _, address := range p.carried {
		if d := ps.directory.find(address); d != nil && ps.sending.Decode(c.Data) == nil {
			ps.tracer.noteAndDescribe(d, p.connection, &ps.sending, trace.Step{Event: trace.Duplicate, Reason: "its producer has sent it before"})
		}
	}
}

// take gives a message to each of the producer's targets, or to none.
func (ps *producers) take(p *producer, c *link.Command) *link.Error {
	m := &ps.sending
	if err := m.Decode(c.Data); err != nil {
		return invalid(err)
	}
	if p.statistics {
		return ps.statistics.request(p.connection, p.addresses[0], m)
	}
	if p.addresses[0] == message.SchedulerTopic {
		return ps.scheduler.request(p.connection, c, m)
	}
	if refusal := ps.findTargets(p); refusal != nil {
		return refusal
	}
	if p.vanished > 0 && c.Flags&link.Early == 0 && !ps.edges.allBack() { // The destination's edge may yet make it again.
		return later
	}
	placements, refusal := ps.place(p, m)
	if refusal != nil {
		return refusal
	}
	how := sending{by: p.connection, keyed: m.Key.IsSet()}
	if !how.keyed || slices.ContainsFunc(placements, placement.isNew) { // A mere repeat needs no room.
		how.due, refusal = ps.admit(p, c, m, placements)
	}
	if refusal != nil {
		return refusal
	}
	if p.vanished > 0 { // That a requester has stopped waiting is no fault of the responder's.
		ps.directory.countLoss("", state.Dropped, p.vanished)
	}
	if c.Upload == 0 {
		how.encoded = c.Data
	}
	if c.Tx != 0 {
		how.tx = ps.transactions.provide(p.connection.edge, c.Tx)
	}
	// A key that outlasted its message would turn the next attempt away.
	how.unlogged = !m.Persistent && c.Flags&link.Confirm == 0 && c.Upload == 0 && !how.keyed
	if how.unlogged && !p.unsecured {
		p.unsecured = true
		p.connection.unsecured = append(p.connection.unsecured, p)
	}
	ps.distribute(placements, m, &how)
	return nil
}

// admit completes a message, checks that there is room for it, and returns when it is due.
func (ps *producers) admit(p *producer, c *link.Command, m *message.Message, placements []placement) (due int64, refusal *link.Error) {
	due, refusal = ps.scheduler.firstDue(m)
	if refusal == nil && c.Upload != 0 {
		refusal = attachChunks(m, p.connection.edge.uploads[c.Upload])
	}
	switch {
	case refusal != nil:
	case !ps.disk.admits(c):
		refusal = ps.disk.holdBack(p, c)
	case c.Tx == 0:
		refusal = ps.limits.admit(p, c, m, placements, due != 0)
	case m.Recipient != nil:
		refusal = link.Errorf(link.Invalid, "a message with %s cannot be part of a transaction", message.ToSubscription)
	default:
		refusal = ps.limits.admitStaged(p, c, m)
	}
	return due, refusal
}

// sending says how a message is to be stored.
type sending struct {
	encoded  []byte       // the message as it came, unless it has been changed since
	due      int64        // when it is to be published, or zero for now
	tx       *transaction // the transaction that it is part of, or nil
	keyed    bool         // It uses its key up.
	unlogged bool

	by        *connection // its sender
	relayed   bool        // It is only moving from another queue.
	described bool        // The trace has what it can be found by.
}

// distribute stores the copies of a message that has been admitted.
func (ps *producers) distribute(placements []placement, m *message.Message, how *sending) {
	if len(placements) == 1 && !how.keyed && how.encoded != nil && m.Recipient == nil { // Most messages are stored just as they came.
		if pl := &placements[0]; pl.to == pl.from && m.To == pl.to.address {
			parcel := ps.cache.wrap(m, how.encoded)
			ps.storeCopy(pl.to, &parcel, how)
			return
		}
	}
	to, named := m.To, m.SentTo
	for i, pl := range placements {
		pl.from.lastUsed = ps.now
		if pl.repeat {
			ps.log.Count(pl.from.Queue, state.Duplicates, 1)
			ps.tracer.noteAndDescribe(pl.from, how.by, m, trace.Step{Event: trace.Duplicate, Reason: usedKey})
			continue
		}
		if how.keyed && (i == 0 || placements[i-1].from != pl.from) {
			ps.useKey(placements[i:], m.Key, how.tx)
		}
		if pl.to == nil {
			ps.log.Count(pl.from.Queue, state.Dropped, 1)
			ps.tracer.noteAndDescribe(pl.from, how.by, m, trace.Step{Event: trace.Dropped, Reason: "it is forward-only, and no target takes it"})
			continue
		}
		if m.Recipient != nil {
			ps.storeForRecipient(pl, m, how)
			continue
		}
		m.To, m.SentTo = pl.to.address, named
		if pl.forwarded {
			m.SentTo = cmp.Or(named, pl.from.address)
		}
		var parcel parcel
		if i == 0 && how.encoded != nil && !pl.forwarded && m.To == to {
			parcel = ps.cache.wrap(m, how.encoded)
		} else {
			parcel = ps.cache.rewrap(m)
		}
		ps.storeCopy(pl.to, &parcel, how)
		if i+1 < len(placements) {
			ps.cache.share(&parcel)
		}
	}
}

// useKey uses a message's key up at the outlet of the first placement, now or when its transaction commits.
func (ps *producers) useKey(placements []placement, key message.Key, tx *transaction) {
	first := placements[0]
	if tx == nil {
		ps.duplicates.add(first.window(), key)
		return
	}
	copies := 0
	for copies < len(placements) && placements[copies].from == first.from && placements[copies].to != nil {
		copies++
	}
	ps.transactions.stageKey(tx, first.from, key, copies)
}

func (ps *producers) storeCopy(d *queue, parcel *parcel, how *sending) {
	ps.tracer.stored(d, parcel, how)
	if how.due != 0 {
		ps.log.Count(d.Queue, state.Scheduled, 1)
		d = ps.scheduler.jobs()
		parcel.ref.Due = how.due
	}
	switch {
	case how.tx != nil:
		ps.transactions.stageSend(how.tx, d, parcel)
	case how.due != 0:
		ps.store.enqueue(d, parcel)
	default:
		parcel.unlogged = how.unlogged
		ps.topics.publish(d, parcel)
	}
}

// storeForRecipient gives a topic message to one subscription, whatever that selects.
func (ps *producers) storeForRecipient(pl placement, m *message.Message, how *sending) {
	m.Recipient = nil
	parcel := ps.cache.rewrap(m)
	ps.tracer.stored(pl.to, &parcel, how)
	ps.topics.countArrival(pl.from, &parcel)
	ps.topics.countArrival(pl.to, &parcel)
	ps.store.enqueue(pl.to, &parcel)
}

// setBlocked is logged, or the next leader would let a later message overtake one that was turned away.
func (ps *producers) setBlocked(p *producer, blocked bool) {
	if p.blocked != blocked {
		p.blocked = blocked
		ps.log.Set(p.key(), p.encode(number(blocked)))
	}
}

// secure logs what a connection has sent and is still unlogged, so that a receipt can cover it.
func (ps *producers) secure(conn *connection) {
	for _, p := range conn.unsecured {
		p.unsecured = false
		for _, target := range p.targets {
			for _, q := range ps.topics.boundTo(target) {
				ps.store.spill(q)
			}
		}
	}
	clear(conn.unsecured)
	conn.unsecured = conn.unsecured[:0]
}
