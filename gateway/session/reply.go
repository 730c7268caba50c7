package session

import (
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway/internal/fifo"
	"github.com/sluicemq/sluice/gateway/route"
)

// replies keeps a connection's replies in order until the leader has done what came before them.
//
// A client may have seen a message, and spoken again, before the writer is back from the socket to
// acknowledge it. So while auto-acknowledged messages are being written, or a consumer's end waits for the
// writer, a gate is shut: new replies learn what they wait for only when it opens.
type replies struct {
	c         *Conn
	awaited   fifo.Queue[awaited]
	refusals  fifo.Queue[awaited]  // of Sends without a Reply
	gated     int                  // how many of the last replies are behind the gate
	questions map[uint64]*question // by the number of their command
}

type awaited struct {
	Reply
	after uint64 // the connection's last command when the reply was asked for
	due   uint64 // the command that must be done
	own   bool   // If the command after is refused, this reply says so.
	err   *link.Error
}

// question is a step of the session's own, which is taken even when the protocol no longer listens.
type question struct {
	then    func(result []byte, err *link.Error)
	command uint64 // whose answer it gets
	result  []byte
	err     *link.Error
}

func (q *question) Replied(uint64, string, *link.Error) { q.then(q.result, q.err) }

// Barrier replies when the leader has acted on all that came before.
func (c *Conn) Barrier(reply Reply) { c.replies.refuse(reply, nil) }

func (r *replies) len() int { return r.awaited.Len() }

// refuse gives a reply, in its turn, a result that the edge has decided.
func (r *replies) refuse(reply Reply, err *link.Error) {
	if reply.To != nil {
		r.await(awaited{Reply: r.expect(reply), err: err})
	}
}

// secure has earlier messages put on disk if the client is to get a reply.
func (r *replies) secure(reply Reply) {
	if reply.To != nil && r.c.router.Unsynced() {
		r.c.router.Sync()
	}
}

// keep makes a reply independent of the input.
func (r *replies) keep(reply Reply) Reply {
	reply.Text = r.c.router.Clone(reply.Text)
	return reply
}

// expect is secure and keep, for a reply to the command that is issued next.
func (r *replies) expect(reply Reply) Reply {
	r.secure(reply)
	return r.keep(reply)
}

func (r *replies) gateIsShut() bool {
	return len(r.c.writer.unwritten) > 0 || len(r.c.consumers.closing) > 0
}

// await puts a reply in line, behind the commands that have been issued.
func (r *replies) await(a awaited) {
	a.after = r.c.router.Issued()
	a.due = a.after
	if r.gated > 0 || r.gateIsShut() {
		a.due = route.Never
		r.gated++
	}
	r.awaited.Push(a)
}

// then takes a step when all that came before is done.
func (r *replies) then(step func()) {
	r.newQuestion(func([]byte, *link.Error) { step() })
}

// newQuestion puts a step in line. It gets the answer to the command that bind names, which may be issued later.
func (r *replies) newQuestion(then func(result []byte, err *link.Error)) *question {
	q := &question{then: then}
	r.await(awaited{Reply: Reply{To: q}})
	return q
}

// bind gives a question the answer to the command that was issued last.
func (r *replies) bind(q *question) {
	q.command = r.c.router.Issued()
	put(&r.questions, q.command, q)
}

// ask issues a command and takes a step with its answer.
func (r *replies) ask(command link.Command, then func(result []byte, err *link.Error)) {
	r.c.router.Issue(command)
	r.bind(r.newQuestion(then))
}

// request issues a command whose answer concerns the protocol alone.
func (r *replies) request(command link.Command, reply Reply) {
	reply = r.expect(reply)
	r.ask(command, func(_ []byte, err *link.Error) { r.tell(reply, err) })
}

// query issues a command and gives the protocol the payload of its answer.
func query[P link.Payload](c *Conn, command link.Command, then func(P, *link.Error)) {
	c.replies.ask(command, func(result []byte, refusal *link.Error) {
		payload, err := link.Decode[P](result)
		if refusal == nil && err != nil {
			refusal = link.Errorf(link.Unavailable, "the leader's answer is unreadable: %v", err)
		}
		if c.phase != silent {
			then(payload, refusal)
		}
	})
}

func (r *replies) tell(reply Reply, err *link.Error) {
	if reply.To != nil && r.c.phase != silent {
		reply.To.Replied(reply.Number, reply.Text, err)
	}
}

// find returns the reply to a Send or Commit, if it has one.
func (r *replies) find(command uint64) *awaited {
	i := r.awaited.Search(func(a *awaited) bool { return a.after >= command })
	if i < r.awaited.Len() && r.awaited.At(i).after == command && r.awaited.At(i).own {
		return r.awaited.At(i)
	}
	return nil
}

// noteRefusal has the refusal of a Send or Commit go to its reply or, if it has none, to otherwise.
func (r *replies) noteRefusal(command uint64, err *link.Error, otherwise Replier) {
	if a := r.find(command); a != nil {
		a.err = err
	} else {
		r.refusals.Push(awaited{Reply: Reply{To: otherwise}, after: command, err: err})
	}
}

// lift takes the reply to a blocked command out of the line, so that others can pass.
func (r *replies) lift(command uint64) (reply Reply) {
	if a := r.find(command); a != nil {
		reply = a.Reply
		a.Reply = Reply{}
	}
	return reply
}

// giveDue gives the replies that are due, and reports whether there were any.
func (r *replies) giveDue() (replied bool) {
	for ; r.gated > 0 && !r.gateIsShut(); r.gated-- {
		r.awaited.At(r.awaited.Len() - r.gated).due = r.c.router.Issued()
	}
	for {
		var a awaited
		switch {
		case r.refusals.Len() > 0 && (r.awaited.Len() == 0 || r.refusals.At(0).after <= r.awaited.At(0).after):
			a = r.refusals.Pop()
		case r.awaited.Len() > 0 && r.awaited.At(0).due <= r.c.router.Done():
			a = r.awaited.Pop()
		default:
			return replied
		}
		replied = true
		if q, ours := a.To.(*question); ours {
			delete(r.questions, q.command)
			q.Replied(0, "", nil)
		} else {
			r.tell(a.Reply, a.err)
		}
	}
}

func (r *replies) trim() {
	r.awaited.Trim()
	r.refusals.Trim()
}
