package dispatch

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// producer sends to a fixed list of destinations.
type producer struct {
	registration
	id         uint64
	connection *connection
	addresses  []message.Address
	carried    []message.Address // those of them that it sends to through this shard

	targets    []*queue // the destinations, then their mirrors
	targetedAt uint64
	vanished   int64 // temporary destinations among them that have gone
	statistics bool
	blocked    bool
	unsecured  bool
}

func (p *producer) key() string { return catalogKey(keyProducer, p.connection.edge.id, p.id) }

func (l *Leader) openProducer(e *edge, c *link.Command) *link.Error {
	info, err := link.Decode[link.Producer](c.Data)
	if err != nil {
		return invalid(err)
	}
	conn, refusal := l.owner(e, info.Connection)
	if refusal == nil && l.atHome() {
		refusal = cmp.Or(l.permitTargets(conn, info.Targets), l.checkTargets(info.Targets))
	}
	if refusal != nil {
		return refusal
	}
	p := l.addProducer(conn, c.ID, l.register(c.Data), info)
	l.log.Set(p.key(), p.encode(0))
	for _, address := range p.addresses {
		if !p.statistics && l.atHome() {
			_, _ = l.destination(address, conn) // a temporary one may have gone
			l.adviseProducer(p, address, false)
		}
	}
	return nil
}

func (l *Leader) checkTargets(targets []message.Address) *link.Error {
	if len(targets) == 0 {
		return link.Errorf(link.Invalid, "a message needs a destination")
	}
	for _, address := range targets {
		switch err := address.Check(); {
		case err != nil:
			return invalid(err)
		case address.IsStatistics():
			return checkStatistics(targets)
		case address.IsAdvisory():
			return link.Errorf(link.Forbidden, "only the broker sends to advisory topic %q", address.Name())
		case address.IsPattern():
			return link.Errorf(link.Invalid, "cannot send to %q: wildcards are for subscribing", address)
		case address.IsTemporary() && !strings.HasPrefix(address.Name(), "ID:"):
			return link.Errorf(link.NotFound, "%q is no name that a broker gives to a temporary destination: use the request's reply-to as it is", address)
		}
	}
	return l.checkRoomFor(targets)
}

func (l *Leader) addProducer(conn *connection, id uint64, r registration, info link.Producer) *producer {
	r.payload = slices.Clone(r.payload)
	p := &producer{registration: r, id: id, connection: conn, addresses: distinct(info.Targets)}
	p.statistics, p.carried = p.addresses[0].IsStatistics(), p.addresses
	if info.Routed {
		p.carried = info.Carried
	}
	conn.edge.producers[id] = p
	put(&conn.producers, id, p)
	for _, address := range p.addresses {
		tally(l.senders, address, 1)
	}
	return p
}

func (l *Leader) closeProducer(p *producer) {
	conn := p.connection
	if p.unsecured {
		l.secure(conn)
	}
	delete(conn.producers, p.id)
	delete(conn.edge.producers, p.id)
	conn.edge.lastProducer = nil
	l.log.Unset(p.key())
	l.wakeMoving()
	for _, address := range p.addresses {
		tally(l.senders, address, -1)
		if !p.statistics {
			l.adviseProducer(p, address, true)
		}
	}
}

// findTargets looks the producer's destinations up again if any may have changed.
func (l *Leader) findTargets(p *producer) *link.Error {
	if p.targetedAt == l.version && !slices.ContainsFunc(p.targets, func(d *queue) bool { return d.gone }) {
		return nil
	}
	p.targets, p.targetedAt, p.vanished = p.targets[:0], 0, 0
	if len(p.carried) == 0 {
		return link.Errorf(link.NotFound, "none of the message's destinations is on shard %d", l.Shard)
	}
	for _, address := range p.carried {
		if d, gone := l.destination(address, p.connection); gone == nil {
			p.targets = append(p.targets, d)
		} else {
			p.vanished++
		}
	}
	for _, d := range p.targets {
		if d.rules.Mirror && d.phase < away && !d.topic {
			mirror, _ := l.destination(message.Topic.Address(mirrorPrefix+d.address.Name()), nil)
			p.targets = append(p.targets, mirror)
		}
	}
	p.targetedAt = l.version
	return nil
}

func (l *Leader) send(e *edge, c *link.Command) *link.Error {
	p := e.lastProducer
	if p == nil || p.id != c.ID {
		p = e.producers[c.ID]
		if p == nil {
			l.discard(e, c.Upload)
			return link.Errorf(link.NotFound, "the message was not taken, because its destination was refused")
		}
		e.lastProducer = p
	}
	if p.blocked && c.Tx == 0 && c.Flags&link.Retry == 0 {
		return errStillBlocked
	}
	refusal := l.take(p, c)
	if refusal == later {
		return later
	}
	blocked := refusal != nil && refusal.Code == link.Blocked
	if c.Tx == 0 {
		l.setBlocked(p, blocked)
	}
	if c.Upload != 0 && !blocked {
		l.discard(e, c.Upload)
	}
	if c.Flags&link.Confirm != 0 && len(p.connection.unsecured) > 0 {
		l.secure(p.connection)
	}
	return refusal
}

// take gives a message to each of the producer's targets, or to none.
func (l *Leader) take(p *producer, c *link.Command) *link.Error {
	m := &l.sending
	if err := m.Decode(c.Data); err != nil {
		return invalid(err)
	}
	if p.statistics {
		return l.answerStatistics(p, m)
	}
	if p.addresses[0] == message.SchedulerTopic {
		return l.manageJobs(c, m)
	}
	if refusal := l.findTargets(p); refusal != nil {
		return refusal
	}
	due, refusal := l.firstDue(m)
	if refusal == nil && c.Upload != 0 {
		refusal = attachChunks(m, p.connection.edge.uploads[c.Upload])
	}
	switch {
	case refusal != nil:
	case !l.admits(c):
		refusal = l.holdBack(p, c)
	case c.Tx == 0:
		refusal = l.admit(p, c, m, due != 0)
	default:
		refusal = l.admitStaged(p, c, m)
	}
	if refusal != nil {
		return refusal
	}
	if p.vanished > 0 { // a requester that stops waiting is no fault of the responder's
		l.countLoss("", state.Dropped, p.vanished)
	}
	loose := !m.Persistent && c.Flags&link.Confirm == 0 && c.Upload == 0
	if loose && !p.unsecured {
		p.unsecured, p.connection.unsecured = true, append(p.connection.unsecured, p)
	}
	for i, d := range p.targets {
		var parcel parcel
		if i == 0 && c.Upload == 0 && m.To == d.address {
			parcel = l.wrap(m, c.Data)
		} else {
			m.To = d.address
			parcel = l.rewrap(m)
		}
		if due != 0 {
			l.log.Count(d.Queue, state.Scheduled, 1)
			d, parcel.ref.Due = l.schedule, due
		}
		switch {
		case c.Tx != 0:
			l.stageSend(l.transaction(p.connection.edge, c.Tx), d, &parcel)
		case due != 0:
			l.enqueue(d, &parcel)
		default:
			parcel.loose = loose
			l.publish(d, &parcel)
		}
		if i+1 < len(p.targets) && parcel.ref.Pos != 0 && parcel.amendment == nil {
			l.lastRead = storedMessage{parcel.ref.Extent(), parcel.data} // for the other targets to share
		}
	}
	return nil
}

// stage keeps a chunk as a message of no length of its own, so that the chunk list is always in memory.
func (l *Leader) stage(e *edge, c *link.Command) {
	upload := e.uploads[c.Upload]
	if upload == nil {
		upload = l.create(spec{role: asUpload, edge: e.id, number: c.Upload})
	}
	if l.diskFull != "" && !e.courier {
		l.spoilUpload(upload)
		return
	}
	at := l.log.Body(c.Data)
	p := parcel{ref: index.Ref{Pos: at.Pos, Size: at.Len, Time: l.now}}
	p.chunks = append(p.chunks, at)
	l.enqueue(upload, &p)
}

func attachChunks(m *message.Message, upload *queue) *link.Error {
	if upload == nil {
		return link.Errorf(link.NotFound, "the message's body was not staged")
	}
	if upload.verdict == spoiled {
		return link.Errorf(link.OverLimit, "a disk of the broker was nearly full while this long message came: send it again later")
	}
	if upload.Bytes() > math.MaxInt32 {
		return link.Errorf(link.OverLimit, "a message of %d bytes is too long: no setting allows more than 2 GiB", upload.Bytes())
	}
	for _, k := range slices.Sorted(maps.Keys(upload.Chunks)) {
		m.Chunks = append(m.Chunks, chunkAt(upload.Chunks[k][0]))
	}
	return nil
}

func (l *Leader) discard(e *edge, upload uint64) {
	if q := e.uploads[upload]; q != nil {
		delete(e.uploads, upload)
		l.drop(q)
	}
}

func distinct(addresses []message.Address) []message.Address {
	if len(addresses) < 2 {
		return addresses
	}
	seen := map[message.Address]bool{}
	return slices.DeleteFunc(addresses, func(a message.Address) bool {
		repeated := seen[a]
		seen[a] = true
		return repeated
	})
}
