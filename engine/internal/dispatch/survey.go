package dispatch

import (
	"maps"
	"slices"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

const (
	maxSurveys     = 256
	surveyPatience = 2000      // milliseconds
	surveyPiece    = 256 << 10 // bytes
)

// survey is a statistics request at home that waits for the figures of the other shards. The queues of a
// shard that does not answer are left out of the replies, rather than shown as empty.
type survey struct {
	deadline  int64
	silent    map[link.ShardID]bool
	awaited   int
	queues    map[message.Address]*figures // the broker's totals have no address
	consumers map[consumerName]*workload
	reply     func() (finished bool) // set once the figures are in
	begin     func(*survey) func() bool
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

// startSurvey asks the shards that may have a part in the answer. begin is called when they have all spoken.
func (l *Leader) startSurvey(asked message.Address, begin func(*survey) func() bool) {
	s := &survey{deadline: l.now + surveyPatience, begin: begin}
	l.lastSurvey++
	id := l.Term<<32 | l.lastSurvey
	for _, shard := range l.shards {
		if asked.IsTopic() && asked.Name() != advisory.StatisticsBroker && asked.Name() != advisory.StatisticsSubscription {
			break
		}
		if put(&s.silent, shard.ID, true); l.couriers[shard.ID].welcomed {
			s.awaited++
			l.post(shard.ID, "", errandSurvey, append(numbers(id), asked...))
		}
	}
	put(&l.surveys, id, s)
}

// answerSurveys sends the replies that are due, as far as the entry has room.
func (l *Leader) answerSurveys() {
	if len(l.surveys) == 0 {
		return
	}
	l.serveQueues() // so that the figures show all that came before the request
	for _, id := range slices.Sorted(maps.Keys(l.surveys)) {
		s := l.surveys[id]
		if s.reply == nil && (s.awaited == 0 || l.now >= s.deadline) {
			s.reply = s.begin(s)
		}
		if s.reply == nil || !s.reply() {
			return // replies keep the order of their requests
		}
		delete(l.surveys, id)
	}
}

// answerSurvey sends figures in pieces, of which the last is empty.
func (l *Leader) answerSurvey(e *edge, id uint64, asked message.Address) {
	l.serveQueues()
	var w packed.Writer
	flush := func(atLeast int) {
		if len(w) >= atLeast {
			l.tell(e, link.Event{Kind: link.Surveyed, ID: id, Data: w})
			w = nil
		}
	}
	switch asked.Name() {
	case advisory.StatisticsBroker:
		totals := l.totals()
		w = totals.append(w.Byte(0).String(""))
	case advisory.StatisticsSubscription:
		for _, conn := range l.connections {
			for _, c := range conn.consumers {
				load := c.workload()
				w = w.Byte(1).Uint(c.edge.id).Uint(c.id).Int(load.Pending).Int(load.Delivered).Int(load.Acked).Int(load.LastAck).Int(load.held)
				flush(surveyPiece)
			}
		}
	default:
		for _, d := range l.destinationsLike(subject(asked)) {
			var f figures
			f.add(l, d)
			w = f.append(w.Byte(0).String(string(d.address)))
			flush(surveyPiece)
		}
	}
	flush(1)
	flush(0)
}

func (l *Leader) takeFigures(from link.ShardID, id uint64, data []byte) {
	s := l.surveys[id]
	if s == nil || !s.silent[from] {
		return
	}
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
