package dispatch

import (
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

type answer struct {
	seq  uint64
	code link.Code
	data []byte
}

func (a answer) event() link.Event {
	return link.Event{Kind: link.Answer, Count: a.seq, Code: a.code, Data: a.data}
}

// answer is logged, so that an edge that misses it in a failover gets it from the next leader.
func (es *edges) answer(e *edge, c *link.Command, code link.Code, data []byte) {
	a := answer{seq: c.Seq, code: code, data: data}
	e.answers = append(e.answers, a)
	es.log.Set(answerKey(e.id, a.seq), append([]byte{byte(code)}, data...))
	es.tell(e, a.event())
}

// forgetAnswers forgets the first so many.
func (es *edges) forgetAnswers(e *edge, seen int) {
	for _, a := range e.answers[:seen] {
		es.log.Unset(answerKey(e.id, a.seq))
	}
	e.answers = dropFirst(e.answers, seen)
}

func (es *edges) reportProgress(e *edge) {
	if e.unreported {
		es.withoutHurry(func() { es.tellProgress(e, link.Done, nil) }) // The commands have said whether anyone waits.
	}
}

func (es *edges) reportAll() {
	for _, e := range es.list {
		es.reportProgress(e)
	}
}

func (es *edges) tellProgress(e *edge, kind link.Kind, data []byte) {
	for _, g := range sortedValues(e.laggards) {
		es.tell(e, link.Event{Kind: link.Behind, ID: g.connection, Count: g.seq + 1})
	}
	es.tell(e, link.Event{Kind: kind, ID: es.Term, Count: e.seq, Data: data})
	e.unreported = false
}

// logProgress puts the edge's numbers into the same entry as the effects of its commands.
func (es *edges) logProgress(e *edge) {
	if !e.unlogged || e.departed {
		return
	}
	w := packed.Writer(nil).Uint(e.seq).String(string(e.subject))
	for _, g := range sortedValues(e.laggards) {
		w = w.Uint(g.connection).Uint(g.seq)
	}
	es.log.Set(progressKey(e.id), w)
	e.unlogged = false
}

func (es *edges) logAll() {
	for _, e := range es.list {
		es.logProgress(e)
	}
}

// recoverProgress reads what logProgress wrote.
func (es *edges) recoverProgress(e *edge, value []byte) {
	in := packed.NewReader(value)
	e.seq = in.Uint()
	e.subject = message.Address(in.String())
	for in.More() {
		es.intake.addLaggard(e, in.Uint(), in.Uint())
	}
}

func (e *edge) noteProgress() { e.unreported, e.unlogged = true, true }
