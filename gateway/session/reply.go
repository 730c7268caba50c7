package session

import (
	"math"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
)

// replying keeps replies in order until the leader has done what came before them.
//
// A client may have seen a message, and spoken again, before the writer is back from the socket to
// acknowledge it. So while auto-acknowledged messages are being written, or a consumer's end waits for the
// writer, there is a gate: new replies learn what they wait for only when it opens.
type replying struct {
	replies   fifo[awaited]
	refusals  fifo[awaited] // of Sends without a Reply
	gated     int           // how many of the last replies
	questions map[uint64]*question
	closing   []*Consumer
	postponed []func() // until closing is empty
}

// unknownYet is what a reply behind the gate waits for.
const unknownYet = math.MaxUint64

type awaited struct {
	Reply
	after uint64 // the connection's last command when the reply was asked for
	due   uint64 // the command that must be done
	own   bool   // a refusal of command after is this reply's
	err   *link.Error
}

// question is a step of the session's own, which is taken even when the protocol no longer listens.
type question struct {
	then   func(result []byte, err *link.Error)
	result []byte
	err    *link.Error
}

func (q *question) Replied(uint64, string, *link.Error) { q.then(q.result, q.err) }

// Barrier replies when the leader has acted on all that came before.
func (c *Conn) Barrier(reply Reply) { c.refuse(reply, nil) }

// refuse gives a reply, in its turn, a result that the edge has decided.
func (c *Conn) refuse(reply Reply, err *link.Error) {
	if reply.To != nil {
		c.secure(reply)
		c.await(awaited{Reply: c.keep(reply), err: err})
	}
}

// secure has earlier messages put on disk if the client is to get a reply.
func (c *Conn) secure(reply Reply) {
	if c.unsynced && reply.To != nil {
		c.sync()
	}
}

// keep makes a reply independent of the input.
func (c *Conn) keep(reply Reply) Reply {
	if reply.Text != "" {
		reply.Text = c.openBatch().clone(reply.Text)
	}
	return reply
}

func (c *Conn) await(a awaited) {
	a.after, a.due = c.issued, c.issued
	if len(c.flying) > 0 || len(c.closing) > 0 || c.gated > 0 {
		a.due = unknownYet
		c.gated++
	}
	c.replies.push(a)
}

// then takes a step when all that came before is done.
func (c *Conn) then(step func()) {
	c.await(awaited{Reply: Reply{To: &question{then: func([]byte, *link.Error) { step() }}}})
}

// ask issues a command and takes a step with its answer.
func (c *Conn) ask(command link.Command, then func(result []byte, err *link.Error)) {
	q := &question{then: then}
	c.pose(command, q)
	c.await(awaited{Reply: Reply{To: q}})
}

func (c *Conn) pose(command link.Command, q *question) {
	c.issue(command)
	put(&c.questions, c.issued, q)
	number, then := c.issued, q.then
	q.then = func(result []byte, err *link.Error) {
		delete(c.questions, number)
		then(result, err)
	}
}

// request issues a command whose answer concerns the protocol alone.
func (c *Conn) request(command link.Command, reply Reply) {
	c.secure(reply)
	reply = c.keep(reply)
	c.ask(command, func(_ []byte, err *link.Error) { c.tell(reply, err) })
}

func (c *Conn) tell(reply Reply, err *link.Error) {
	if reply.To != nil && !c.mute {
		reply.To.Replied(reply.Number, reply.Text, err)
	}
}

// answered notes the leader's Answer to a command. It calls no protocol.
func (c *Conn) answered(command *keptCommand, answer *link.Event) {
	err := refusalIn(answer)
	switch q := c.questions[command.number]; {
	case q != nil:
		q.result, q.err = answer.Data, err
		if p := c.producers[command.ID]; p != nil && command.Op == link.OpenProducer {
			p.refusal = err
		}
	case err == nil:
	case command.Op == link.Send && c.producers[command.ID] != nil:
		c.producers[command.ID].bounce(command, err)
		if p := c.path(command.ID); p != nil && err.Code == link.Blocked {
			p.bouncing = true
		}
	case command.Op == link.Commit && c.txs[command.Tx] != nil:
		c.txs[command.Tx].bounce(command.number, err)
	default:
		c.edge.config.Log.Debug("the leader refused a command", "connection", c.id, "op", command.Op, "reason", err)
	}
}

func refusalIn(event *link.Event) *link.Error {
	if event.Code == 0 {
		return nil
	}
	return &link.Error{Code: event.Code, Text: string(event.Data)}
}

// replyTo finds the reply to a Send or Commit, if it has one.
func (c *Conn) replyTo(command uint64) *awaited {
	i := c.replies.search(func(a *awaited) bool { return a.after >= command })
	if i < c.replies.len && c.replies.at(i).after == command && c.replies.at(i).own {
		return c.replies.at(i)
	}
	return nil
}

// lift takes the reply to a blocked command out of the line, so that others can pass.
func (c *Conn) lift(command uint64) (reply Reply) {
	if a := c.replyTo(command); a != nil {
		reply, a.Reply = a.Reply, Reply{}
	}
	return reply
}

func (c *Conn) openGate() {
	if len(c.closing) > 0 {
		c.closing = slices.DeleteFunc(c.closing, (*Consumer).finishClosing)
	}
	if len(c.closing) > 0 {
		return
	}
	for _, step := range c.postponed {
		step()
	}
	c.postponed = nil
	if len(c.flying) > 0 {
		return
	}
	for ; c.gated > 0; c.gated-- {
		c.replies.at(c.replies.len - c.gated).due = c.issued
	}
}

// reply gives the replies that are due, and reports whether there were any.
func (c *Conn) reply() (replied bool) {
	for ; ; replied = true {
		var a awaited
		switch {
		case c.refusals.len > 0 && (c.replies.len == 0 || c.refusals.at(0).after <= c.replies.at(0).after):
			a = c.refusals.pop()
		case c.replies.len > 0 && c.replies.at(0).due <= c.done:
			a = c.replies.pop()
		default:
			return replied
		}
		if q, ours := a.To.(*question); ours {
			q.Replied(0, "", nil)
		} else {
			c.tell(a.Reply, a.err)
		}
	}
}
