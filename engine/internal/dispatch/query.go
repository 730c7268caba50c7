package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/internal/stats"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

const (
	maxQueries    = 256
	maxOwnQueries = 16       // of one connection
	queryPatience = 2000     // how many milliseconds home waits for another shard's figures
	figuresPiece  = 32 << 10 // how many bytes of figures go into one event
)

// Each item of a Figures event begins with one of these.
const (
	destinationItem = iota // The broker's totals are the item of the empty address.
	consumerItem
	partItem // the part of a durable subscription that has no consumer there
)

// statistics answers clients' requests for statistics at home, and home's requests for figures on the other shards.
type statistics struct {
	*term
	auditor       *auditor
	auditLog      *auditLog
	advisor       *advisor
	agenda        *agenda
	cohorts       *cohorts
	connections   *connections
	consumers     *consumers
	couriers      *couriers
	directory     *directory
	producers     *producers
	scheduler     *scheduler
	settings      *settings
	site          site
	subscriptions *subscriptions
	topics        *topics

	pending  []*query // oldest first
	asked    uint64   // the number of clients' queries in this term
	turn     int
	removals removals
	reset    state.Counters // the broker's totals when a client last reset them
}

// query is one request. At home it first waits for the figures of the other shards. The queues of a shard that
// does not answer are left out of the replies, rather than shown as empty.
type query struct {
	id          uint64      // Ids rise, also from term to term.
	asker       *connection // It is nil if home asks.
	changesOnly bool
	deadline    int64
	silent      map[link.ShardID]bool // the shards that have not answered
	awaited     int                   // how many of them are expected to
	queues      map[message.Address]*stats.Figures
	consumers   map[consumerName]*stats.Workload
	parts       map[subscriptionName]*stats.Workload
	plan        func() task // It is called once the figures are in, and returns work.
	work        task
}

type consumerName struct{ edge, id uint64 }

// crowded reports whether a connection's next request has to wait.
func (sts *statistics) crowded(asker *connection) bool {
	own := 0
	for _, q := range sts.pending {
		own += int(number(q.asker == asker))
	}
	return own >= maxOwnQueries || len(sts.pending) >= maxQueries
}

// start adds a client's query, and asks the shards that may have a part in the answer.
func (sts *statistics) start(q *query, asked message.Address) {
	sts.asked++
	q.id = sts.Term<<32 | sts.asked
	q.deadline = sts.now + queryPatience
	sts.pending = append(sts.pending, q)
	if subject, pattern := stats.SubjectOf(asked); subject == stats.Audit || subject == stats.Destinations && asked.IsTopic() && !spreads(pattern) {
		return
	}
	for _, shard := range sts.site.others() {
		put(&q.silent, shard, true)
		if sts.couriers.connected(shard) {
			q.awaited++
			sts.couriers.post(shard, "", opQuery, append(numbers(q.id), asked...))
		}
	}
}

// work goes on with the queries for one turn. They take turns at going first, so that a long one delays no other.
func (sts *statistics) work() {
	for len(sts.pending) > 0 {
		due, before := sts.due(), len(sts.pending)
		sts.turn++
		for i := range due {
			if q := due[(sts.turn+i)%len(due)]; sts.advance(q) {
				sts.pending = without(sts.pending, q)
			}
		}
		if len(sts.pending) == before {
			return
		}
	}
}

// due lists the queries that can go on. Those of one asker keep their order. So do all that look for changes, since
// each leaves its id in the destinations.
func (sts *statistics) due() (due []*query) {
	askers, changes := map[*connection]bool{}, false
	for _, q := range sts.pending {
		first := !askers[q.asker] && (!q.changesOnly || !changes)
		if first && (q.awaited == 0 || sts.now >= q.deadline) {
			due = append(due, q)
		}
		askers[q.asker] = true
		changes = changes || q.changesOnly
	}
	return due
}

func (sts *statistics) advance(q *query) (done bool) {
	if !sts.hasRoom() {
		return false
	}
	if q.work == nil {
		sts.agenda.run() // The figures must show the effects of what came before the request.
		q.awaited = 0
		q.work = q.plan()
	}
	return q.work()
}

// answerHome sends home this shard's figures in pieces, of which the last is empty.
func (sts *statistics) answerHome(e *edge, id uint64, asked message.Address) {
	var w packed.Writer
	flush := func(atLeast int) {
		if len(w) >= atLeast {
			if !e.departed {
				sts.tell(e, link.Event{Kind: link.Figures, ID: id, Data: w})
			}
			w = nil
		}
	}
	subject, pattern := stats.SubjectOf(asked)
	gather := func() task {
		switch subject {
		case stats.Broker:
			var totals stats.Figures
			return series(sts.addTotals(&totals), once(func() { w = totals.Append(w.Byte(destinationItem).String("")) }))
		case stats.Subscriptions:
			return series(sts.connections.eachConsumer(func(c *consumer) {
				load := c.workload()
				w = load.Append(w.Byte(consumerItem).Uint(c.edge.id).Uint(c.id))
				flush(figuresPiece)
			}), sts.eachOffline(func(q *queue, load *stats.Workload) {
				w = load.Append(q.subscriptionName().append(w.Byte(partItem)))
				flush(figuresPiece)
			}))
		case stats.Destinations:
			return sts.directory.each(pattern, func(d *queue) {
				f := sts.figuresOf(d)
				w = f.Append(w.Byte(destinationItem).String(string(d.address)))
				flush(figuresPiece)
			})
		default:
			return series()
		}
	}
	sts.pending = append(sts.pending, &query{plan: func() task {
		return series(gather(), once(func() {
			flush(1)
			flush(0)
		}))
	}})
}

// takeFigures adds a piece that answerHome has sent to the query that waits for it.
func (sts *statistics) takeFigures(from link.ShardID, id uint64, data []byte) {
	i := slices.IndexFunc(sts.pending, func(q *query) bool { return q.id == id && q.work == nil && q.silent[from] })
	if i < 0 {
		return
	}
	q := sts.pending[i]
	if len(data) == 0 {
		delete(q.silent, from)
		q.awaited--
	}
	for in := packed.NewReader(data); in.More(); {
		switch in.Byte() {
		case destinationItem:
			address := message.Address(in.String())
			f := stats.ReadFigures(&in)
			f.Merge(q.queues[address])
			put(&q.queues, address, &f)
		case partItem:
			name := readDurableName(&in)
			w := stats.ReadWorkload(&in)
			w.Merge(q.parts[name])
			put(&q.parts, name, &w)
		default:
			name := consumerName{in.Uint(), in.Uint()}
			w := stats.ReadWorkload(&in)
			w.Merge(q.consumers[name])
			put(&q.consumers, name, &w)
		}
	}
}
