package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

const (
	maxSurveys     = 256
	maxOwnSurveys  = 16       // of one connection
	surveyPatience = 2000     // milliseconds
	surveyPiece    = 32 << 10 // bytes
)

// surveys is the requests for statistics that a shard is working on.
type surveys struct {
	pending  []*survey // oldest first
	asked    uint64    // in this term
	turn     int
	removals removals
	reset    state.Counters // the broker's totals when a client last reset them
}

// survey is one request. At home it first waits for the figures of the other shards. The queues of a shard that
// does not answer are left out of the replies, rather than shown as empty.
type survey struct {
	id          uint64      // rises, also from term to term
	asker       *connection // nil if it is home that asks
	changesOnly bool
	deadline    int64
	silent      map[link.ShardID]bool
	awaited     int
	queues      map[message.Address]*figures // the broker's totals have no address
	consumers   map[consumerName]*workload
	plan        func() task // called once the figures are in
	work        task
}

type consumerName struct{ edge, id uint64 }

// workload is what a consumer has had from one or more shards.
type workload struct {
	link.Progress
	held int64
}

func (c *consumer) workload() workload {
	w := workload{Progress: c.progress, held: c.held}
	for _, t := range c.taps {
		w.Pending += t.queue.free()
	}
	return w
}

func (w *workload) add(other *workload) {
	if other != nil {
		w.Pending, w.Delivered, w.Acked = w.Pending+other.Pending, w.Delivered+other.Delivered, w.Acked+other.Acked
		w.LastAck, w.held = max(w.LastAck, other.LastAck), w.held+other.held
	}
}

// crowded reports whether a connection's next request has to wait.
func (all *surveys) crowded(asker *connection) bool {
	own := 0
	for _, s := range all.pending {
		own += int(number(s.asker == asker))
	}
	return own >= maxOwnSurveys || len(all.pending) >= maxSurveys
}

// startSurvey asks the shards that may have a part in the answer.
func (l *Leader) startSurvey(s *survey, asked message.Address) {
	l.surveys.asked++
	s.id, s.deadline = l.Term<<32|l.surveys.asked, l.now+surveyPatience
	l.surveys.pending = append(l.surveys.pending, s)
	if _, ofDestinations := subject(asked); ofDestinations && asked.IsTopic() {
		return
	}
	for _, shard := range l.shards {
		put(&s.silent, shard.ID, true)
		if l.couriers[shard.ID].welcomed {
			s.awaited++
			l.post(shard.ID, "", errandSurvey, append(numbers(s.id), asked...))
		}
	}
}

// answerSurveys works on the surveys for one turn. They take turns at going first, so that a long one delays no other.
func (l *Leader) answerSurveys() {
	all := &l.surveys
	for len(all.pending) > 0 {
		due, before := all.due(l.now), len(all.pending)
		all.turn++
		for i := range due {
			if s := due[(all.turn+i)%len(due)]; l.advance(s) {
				all.pending = without(all.pending, s)
			}
		}
		if len(all.pending) == before {
			return
		}
	}
}

// due lists the surveys that can go on. Those of one asker keep their order. So do all that look for changes, since
// each leaves its id in the destinations.
func (all *surveys) due(now int64) (due []*survey) {
	askers, changes := map[*connection]bool{}, false
	for _, s := range all.pending {
		first := !askers[s.asker] && (!s.changesOnly || !changes)
		if first && (s.awaited == 0 || now >= s.deadline) {
			due = append(due, s)
		}
		askers[s.asker], changes = true, changes || s.changesOnly
	}
	return due
}

func (l *Leader) advance(s *survey) (done bool) {
	if !l.hasRoom() {
		return false
	}
	if s.work == nil {
		l.serveQueues() // so that the figures show what came before the request
		s.awaited, s.work = 0, s.plan()
	}
	return s.work()
}

// answerSurvey sends home this shard's figures in pieces, of which the last is empty.
func (l *Leader) answerSurvey(e *edge, id uint64, asked message.Address) {
	var w packed.Writer
	flush := func(atLeast int) {
		if len(w) >= atLeast {
			if !e.departed {
				l.tell(e, link.Event{Kind: link.Figures, ID: id, Data: w})
			}
			w = nil
		}
	}
	gather := func() task {
		switch asked.Name() {
		case advisory.StatisticsBroker:
			var totals figures
			return sequence(l.addTotals(&totals), once(func() { w = totals.append(w.Byte(0).String("")) }))
		case advisory.StatisticsSubscription:
			return l.eachConsumer(func(c *consumer) {
				load := c.workload()
				w = w.Byte(1).Uint(c.edge.id).Uint(c.id).Int(load.Pending).Int(load.Delivered).Int(load.Acked).Int(load.LastAck).Int(load.held)
				flush(surveyPiece)
			})
		}
		pattern, _ := subject(asked)
		return l.eachDestination(pattern, func(d *queue) {
			var f figures
			f.add(l, d)
			w = f.append(w.Byte(0).String(string(d.address)))
			flush(surveyPiece)
		})
	}
	l.surveys.pending = append(l.surveys.pending, &survey{plan: func() task {
		return sequence(gather(), once(func() {
			flush(1)
			flush(0)
		}))
	}})
}

func (l *Leader) takeFigures(from link.ShardID, id uint64, data []byte) {
	i := slices.IndexFunc(l.surveys.pending, func(s *survey) bool { return s.id == id && s.work == nil && s.silent[from] })
	if i < 0 {
		return
	}
	s := l.surveys.pending[i]
	if len(data) == 0 {
		delete(s.silent, from)
		s.awaited--
	}
	for in := packed.NewReader(data); in.More(); {
		if in.Byte() == 0 {
			address := message.Address(in.String())
			f := readFigures(&in)
			f.merge(s.queues[address])
			put(&s.queues, address, &f)
			continue
		}
		name := consumerName{in.Uint(), in.Uint()}
		w := workload{Progress: link.Progress{Pending: in.Int(), Delivered: in.Int(), Acked: in.Int(), LastAck: in.Int()}, held: in.Int()}
		w.add(s.consumers[name])
		put(&s.consumers, name, &w)
	}
}
