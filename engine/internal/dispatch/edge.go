package dispatch

import (
	"cmp"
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
	graceAfterElection = 4000 // This default allows for an edge that has yet to notice that the old leader is gone.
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
	subject    message.Address // the destination that a courier's last opAddress named

	port         *Port // It is nil while the edge is away.
	input        input
	queuingSince int64               // when its input was last empty
	laggards     map[uint64]*laggard // by connection
	outbox       outbox

	// seq is the number of the last command that was acted on or set aside.
	seq                  uint64
	unreported, unlogged bool     // Its progress has changed since it was last reported, or logged.
	answers              []answer // the answers that the edge may not have seen, oldest first

	// resuming is set until the edge has claimed what it holds. Its queues hold back suspect messages.
	resuming  bool
	deadline  int64
	awaySince int64 // when it was last given a deadline
	departed  bool
	// dismissal says why it was dismissed, and cleanup is the steps of that dismissal which have yet to be done.
	dismissal string
	cleanup   []task
	// The number of the last Fence that it was sent, and of the last that it has answered.
	fences, fenced uint64

	connections  map[*connection]struct{}
	producers    map[uint64]*producer
	lastProducer *producer
	consumers    map[uint64]*consumer // The feed is one of them.
	feed         *queue
	uploads      map[uint64]*queue
	transactions map[uint64]*transaction
}

// edges has the session of every edge, and tells each how far its commands have come.
type edges struct {
	*term
	agenda       *agenda
	connections  *connections
	consumers    *consumers
	directory    *directory
	intake       *intake
	producers    *producers
	settings     *settings
	settler      *settler
	site         site
	store        *store
	tracer       *tracer
	transactions *transactions

	list []*edge
	back bool // See allBack.
}

// all lists the edges, including those that are being dismissed. The caller must not change the list.
func (es *edges) all() []*edge { return es.list }

// Port is one attachment of an edge.
type Port struct {
	sink link.Sink
	edge *edge
}

func (es *edges) add(id uint64, seat, name string) *edge {
	e := &edge{id: id, seat: seat, name: name,
		connections: map[*connection]struct{}{}, producers: map[uint64]*producer{}, consumers: map[uint64]*consumer{},
		uploads: map[uint64]*queue{}, transactions: map[uint64]*transaction{}}
	es.list = append(es.list, e)
	return e
}

func (es *edges) find(id uint64) *edge {
	if i := slices.IndexFunc(es.list, func(e *edge) bool { return e.id == id && !e.departed }); i >= 0 {
		return es.list[i]
	}
	return nil
}

// attach starts or resumes an edge's session.
func (es *edges) attach(hello link.Hello, sink link.Sink) *Port {
	e := es.find(hello.Edge)
	switch {
	case e == nil && hello.Resume:
		e = es.add(hello.Edge, "", hello.Name)
		e.departed = true
		e.port = &Port{sink: sink, edge: e}
		es.tell(e, link.Event{Kind: link.Expired})
		return e.port
	case e == nil:
		e = es.admit(hello)
	default:
		e.closePort(errReplaced)
		e.input = input{jobs: e.input.jobs}
		e.outbox = outbox{}
		for _, g := range e.laggards {
			g.input = input{jobs: g.jobs}
		}
		es.awaitClaims(e)
	}
	e.port = &Port{sink: sink, edge: e}
	e.deadline = 0
	for _, a := range e.answers {
		es.tell(e, a.event())
	}
	consumers := sortedValues(e.consumers)
	for _, c := range consumers {
		for _, r := range c.receivers {
			es.site.refer(r)
		}
		es.site.referToTopics(c)
	}
	es.tellProgress(e, link.Welcome, es.settings.description())
	for _, c := range consumers { // Only now can the edge answer with Joined.
		es.site.referToTopics(c)
	}
	if !hello.Resume {
		es.endClaims(e)
	}
	return e.port
}

func (es *edges) admit(hello link.Hello) *edge {
	if hello.Courier {
		hello.Seat = ""
	}
	for _, old := range es.list {
		if hello.Seat != "" && old.seat == hello.Seat && !old.departed {
			es.tracer.edgeLost(old)
			es.dismiss(old, old.name+advisory.Restarted)
		}
	}
	e := es.add(hello.Edge, hello.Seat, hello.Name)
	e.courier = hello.Courier
	es.log.Set(edgeKey(e.id), e.encode())
	if !e.courier {
		es.store.create(spec{role: asFeed, edge: e.id})
	}
	return e
}

func (e *edge) encode() []byte {
	w := packed.Writer(nil).String(e.seat).String(e.name).Uint(number(e.courier))
	if e.dismissal != "" {
		w = w.String(e.dismissal)
	}
	return w
}

// detach says that an attachment has ended. The edge keeps its session for a moment.
func (es *edges) detach(p *Port) {
	if e := p.edge; e.port == p {
		e.port = nil
		e.deadline = es.now + graceAfterLinkLoss
		e.awaySince = es.now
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
func (es *edges) awaitClaims(e *edge) {
	for _, c := range e.consumers {
		c.resetCredit()
		for _, r := range c.receivers {
			for _, lane := range r.queue.Lanes {
				lane.Suspect = lane.Delivered
			}
			if !e.resuming {
				r.queue.unclaimed++
			}
		}
	}
	es.settler.returnHeld(sortedValues(e.consumers), link.Unsent, false)
	e.resuming = true
}

func (es *edges) endClaims(e *edge) {
	if !e.resuming {
		return
	}
	// Whatever it has not claimed never reached it.
	e.resuming = false
	e.fenced = e.fences
	for _, c := range sortedValues(e.consumers) {
		for _, r := range c.receivers {
			r.queue.unclaimed--
			es.agenda.wake(r.queue)
		}
	}
}

func (es *edges) shiftDeadlines(by int64) {
	for _, e := range es.list {
		e.deadline = max(0, e.deadline+by)
	}
}

// closeAll ends every attachment. It says Parting to each edge that has been told all that was done for it.
func (es *edges) closeAll(reason error) {
	for _, e := range es.list {
		if e.port != nil && !e.unreported && len(e.outbox.held) == 0 && !e.resuming {
			e.port.sink.Events([]link.Event{{Kind: link.Parting}})
		}
		e.closePort(reason)
	}
}

// recover reads what edge.encode wrote.
func (es *edges) recover(id uint64, value []byte) {
	in := packed.NewReader(value)
	e := es.add(id, in.String(), in.String())
	e.courier = in.Uint() != 0
	if in.More() {
		e.dismissal = in.String()
	}
	e.resuming = true
	e.deadline = es.now + cmp.Or(es.ReconnectTimeout, graceAfterElection)
	e.awaySince = es.now
}
