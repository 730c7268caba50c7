package session

import (
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway/route"
)

// callbacks is a connection as its route.Router and its fanout.Client see it. It keeps these methods from protocols.
type callbacks struct{ c *Conn }

func (b callbacks) Hold() { b.c.edge.holder.hold(b.c) }

func (b callbacks) Now() int64 { return b.c.nowMilli }

func (b callbacks) Issue(command link.Command) { b.c.router.Issue(command) }

func (b callbacks) Then(step func()) { b.c.replies.then(step) }

func (b callbacks) After(d time.Duration, step func()) { b.c.After(d, step) }

func (b callbacks) Waiting() bool { return b.c.replies.len() > 0 || len(b.c.tasks) > 0 }

// Answered calls no protocol. It only notes what the replies are to say.
func (b callbacks) Answered(command *link.Command, result []byte, refusal *link.Error) {
	c := b.c
	p, tx := c.producers.byID[command.ID], c.txs.byID[command.Tx]
	if command.Op == link.OpenProducer && p != nil {
		p.refusal = refusal
	}
	switch q := c.replies.questions[command.Seq]; {
	case q != nil:
		q.result, q.err = result, refusal
	case refusal == nil:
	case command.Op == link.Send && p != nil:
		p.bounce(command, refusal)
	case (command.Op == link.Commit || command.Op == link.EndBranch) && tx != nil:
		tx.bounce(command.Seq, refusal)
	default:
		c.edge.config.Log.Debug("the leader refused a command", "connection", c.id, "op", command.Op, "reason", refusal)
	}
}

func (b callbacks) Revoked(reason *link.Error) {
	b.c.After(0, func() { b.c.dismiss(reason, link.Release) })
}

func (b callbacks) Fed(consumer uint64, shard link.ShardID, terms []byte) {
	if k := b.c.consumers.byID[consumer]; k != nil {
		k.joinFeed(shard, terms)
	}
}

func (b callbacks) Unblocked(producer uint64) {
	if p := b.c.producers.byID[producer]; p != nil {
		p.tryAgain()
	}
}

func (b callbacks) Suspend(held *route.Claims) {
	for _, t := range b.c.txs.byID {
		t.claim(held)
	}
	b.c.writer.claim(held)
	for _, k := range b.c.consumers.byID {
		k.suspend(held)
	}
}

func (b callbacks) Resume() {
	for _, k := range b.c.consumers.byID {
		k.resume()
	}
	for _, p := range b.c.producers.byID {
		p.tryAgain()
	}
	for _, t := range b.c.txs.byID {
		t.tryAgain()
	}
}

// feedConsumer is a consumer as its fanout.Subscriber sees it.
type feedConsumer struct{ *Consumer }

func (k feedConsumer) Held() int { return k.held }

func (k feedConsumer) Cancel(reason *link.Error) { k.cancel(reason) }
