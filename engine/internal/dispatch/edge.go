package dispatch

import (
	"errors"
	"slices"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

// How long an edge may stay away before its connections are closed, in milliseconds.
const (
	graceAfterLinkLoss = 1000
	graceAfterElection = 4000 // by default; the edge may still have to notice that the old leader is gone
)

var (
	errReplaced = errors.New("the edge attached again")
	errExpired  = errors.New("the edge's session has ended")
)

// edge is the session of one process that terminates clients' protocols.
type edge struct {
	id         uint64
	seat, name string
	courier    bool
	aim        message.Address // of a courier's errands

	port         *Port // nil while it is away
	input        input
	queuingSince int64               // when its input was last empty
	laggards     map[uint64]*laggard // by connection
	outbox       outbox

	// seq is the number of the last command that was acted on or set aside.
	seq                  uint64
	unreported, unlogged bool     // its progress is
	answers              []answer // those that the edge may not have seen, in the order in which they were given

	// resuming is set until the edge has claimed what it holds. Its queues hold back suspect messages.
	resuming bool
	deadline int64
	departed bool
	// farewell is why it was dismissed, and remains is what has yet to be done about that.
	farewell string
	remains  []func() (done bool)
	// The number of the last Fence that it was sent, and of the last that it has answered.
	fences, fenced uint64

	connections  map[*connection]struct{}
	producers    map[uint64]*producer
	lastProducer *producer
	consumers    map[uint64]*consumer // the feed among them
	feed         *queue
	uploads      map[uint64]*queue
	transactions map[uint64]*transaction
}

type answer struct {
	seq  uint64
	code link.Code
	data []byte
}

func (a answer) event() link.Event {
	return link.Event{Kind: link.Answer, Count: a.seq, Code: a.code, Data: a.data}
}

// Port is one attachment of an edge.
type Port struct {
	sink link.Sink
	edge *edge
}

func (l *Leader) addEdge(id uint64, seat, name string) *edge {
	e := &edge{id: id, seat: seat, name: name,
		connections: map[*connection]struct{}{}, producers: map[uint64]*producer{}, consumers: map[uint64]*consumer{},
		uploads: map[uint64]*queue{}, transactions: map[uint64]*transaction{}}
	l.edges = append(l.edges, e)
	return e
}

func (l *Leader) findEdge(id uint64) *edge {
	if i := slices.IndexFunc(l.edges, func(e *edge) bool { return e.id == id && !e.departed }); i >= 0 {
		return l.edges[i]
	}
	return nil
}

// Attach starts or resumes an edge's session.
func (l *Leader) Attach(hello link.Hello, sink link.Sink) *Port {
	e := l.findEdge(hello.Edge)
	switch {
	case e == nil && hello.Resume:
		e = l.addEdge(hello.Edge, "", hello.Name)
		e.departed, e.port = true, &Port{sink: sink, edge: e}
		l.tell(e, link.Event{Kind: link.Expired})
		return e.port
	case e == nil:
		e = l.admitEdge(hello)
	default:
		e.closePort(errReplaced)
		e.input, e.outbox = input{jobs: e.input.jobs}, outbox{}
		for _, g := range e.laggards {
			g.input = input{jobs: g.jobs}
		}
		l.awaitClaims(e)
	}
	e.port, e.deadline = &Port{sink: sink, edge: e}, 0
	for _, a := range e.answers {
		l.tell(e, a.event())
	}
	for _, c := range sortedValues(e.consumers) {
		for _, t := range c.taps {
			l.refer(t)
		}
	}
	l.tellProgress(e, link.Welcome, l.description())
	if !hello.Resume {
		l.endClaims(e)
	}
	return e.port
}

func (l *Leader) admitEdge(hello link.Hello) *edge {
	if hello.Courier {
		hello.Seat = ""
	}
	for _, old := range l.edges {
		if hello.Seat != "" && old.seat == hello.Seat && !old.departed {
			l.dismiss(old, old.name+advisory.Restarted)
		}
	}
	e := l.addEdge(hello.Edge, hello.Seat, hello.Name)
	e.courier = hello.Courier
	l.log.Set(edgeKey(e.id), e.encode())
	if l.atHome() && !e.courier {
		l.create(spec{role: asFeed, edge: e.id})
	}
	return e
}

func (e *edge) encode() []byte {
	w := packed.Writer(nil).String(e.seat).String(e.name).Uint(number(e.courier))
	if e.farewell != "" {
		w = w.String(e.farewell)
	}
	return w
}

// Detach says that an attachment has ended. The edge keeps its session for a moment.
func (l *Leader) Detach(p *Port) {
	if e := p.edge; e.port == p {
		e.port, e.deadline = nil, l.now+graceAfterLinkLoss
		for _, c := range e.consumers {
			c.resetCredit()
		}
	}
}

func (e *edge) closePort(reason error) {
	if e.port != nil {
		e.port.sink.Closed(reason)
		e.port = nil
	}
}

// awaitClaims forgets what the edge's consumers hold, since deliveries may have been lost on the way.
func (l *Leader) awaitClaims(e *edge) {
	for _, c := range e.consumers {
		c.resetCredit()
		for _, t := range c.taps {
			for _, lane := range t.queue.Lanes {
				lane.Suspect = lane.Delivered
			}
			if !e.resuming {
				t.queue.absent++
			}
		}
	}
	l.returnHeld(sortedValues(e.consumers), link.Unsent, false)
	e.resuming = true
}

func (l *Leader) endClaims(e *edge) {
	if !e.resuming {
		return
	}
	e.resuming, e.fenced = false, e.fences // what it did not claim never reached it
	for _, c := range sortedValues(e.consumers) {
		for _, t := range c.taps {
			t.queue.absent--
			l.wake(t.queue)
		}
	}
}

// answer is logged, so that an edge that misses it in a failover gets it from the next leader.
func (l *Leader) answer(e *edge, c *link.Command, code link.Code, data []byte) {
	a := answer{seq: c.Seq, code: code, data: data}
	e.answers = append(e.answers, a)
	l.log.Set(answerKey(e.id, a.seq), append([]byte{byte(code)}, data...))
	l.tell(e, a.event())
}

// forgetAnswers forgets the first so many.
func (l *Leader) forgetAnswers(e *edge, seen int) {
	for _, a := range e.answers[:seen] {
		l.log.Unset(answerKey(e.id, a.seq))
	}
	e.answers = dropFirst(e.answers, seen)
}

func (e *edge) noteProgress() { e.unreported, e.unlogged = true, true }

func (l *Leader) reportProgress(e *edge) {
	if e.unreported {
		leisure := l.leisure // the commands themselves have said whether anyone waits
		l.tellProgress(e, link.Done, nil)
		l.leisure = leisure
	}
}

func (l *Leader) tellProgress(e *edge, kind link.Kind, data []byte) {
	for _, g := range sortedValues(e.laggards) {
		l.tell(e, link.Event{Kind: link.Behind, ID: g.connection, Count: g.seq + 1})
	}
	l.tell(e, link.Event{Kind: kind, Count: e.seq, Data: data})
	e.unreported = false
}

// logProgress puts the edge's numbers into the same entry as the effects of its commands.
func (l *Leader) logProgress(e *edge) {
	if !e.unlogged || e.departed {
		return
	}
	w := packed.Writer(nil).Uint(e.seq).String(string(e.aim))
	for _, g := range sortedValues(e.laggards) {
		w = w.Uint(g.connection).Uint(g.seq)
	}
	l.log.Set(progressKey(e.id), w)
	e.unlogged = false
}
