package session

import "github.com/sluicemq/sluice/engine/link"

// account is a connection's part in the budget. The connection's parts count their own memory under its lock, and the
// account posts the sums to the budget once for each hold of that.
type account struct {
	c        *Conn
	arriving int // what uploads and the protocol keep of messages that are not complete
	posted   usage
	warned   bool // The log has said that the connection holds too much.
}

// Keep counts bytes that the protocol keeps of a message that is still arriving, or with a negative number lets them go.
func (c *Conn) Keep(bytes int) { c.account.arriving += bytes }

// unfinished is the memory that cannot be freed until the client has sent more.
func (a *account) unfinished() int { return a.c.reader.unread + a.arriving }

func (a *account) unsentReplies() int { return len(a.c.Out) + a.c.replies.len()*replyCost }

func (a *account) usage() (now usage) {
	c := a.c
	if c.registration == deregistered && c.reader.state == hungUp {
		return now
	}
	now = usage{
		forSending: int64(c.router.InFlight()),
		forParked:  int64(c.producers.parkedBytes),
		forOutput:  int64(c.writer.writing + c.consumers.queued + a.unsentReplies()),
		forHeld:    int64(c.consumers.held+c.txs.settled) * heldCost,
		forSpare:   int64(c.producers.spare) * spareCost,
	}
	input := forInput
	if c.reader.state == paused {
		input = forParked
	}
	now[input] += int64(c.reader.buffers + a.arriving)
	return now
}

// maySpare reports whether there is room for another spare producer.
func (a *account) maySpare() bool {
	return int64(a.c.producers.spare+1)*spareCost <= a.posted[forSpare]+a.c.edge.budget.free(forSpare)
}

// post brings the budget up to date with the connection.
func (a *account) post() {
	now := a.usage()
	for u, before := range &a.posted {
		if now[u] != before {
			a.c.edge.budget.used[u].Add(now[u] - before)
		}
	}
	a.posted = now
}

// closeIfHogging closes a connection that keeps more than its part of memory that has run out, and shows no sign of giving it back.
func (a *account) closeIfHogging() {
	c, b := a.c, a.c.edge.budget
	hogs := func(u use) bool { return b.overdrawn(u) && a.posted[u] > b.evenPart(u) }
	var fault string
	switch {
	case c.phase != serving:
		return
	case !c.reader.heldUp() && a.unfinished() > b.shortFrame() && b.permits.wanted() && c.now.Sub(c.reader.heard) > stuckAfter:
		fault = "has stopped in the middle of a message"
	case a.unfinished() > 2*MaxInput && hogs(forInput):
		fault = "sends too many long messages at once"
	case !c.writer.began.IsZero() && c.now.Sub(c.writer.began) > stuckAfter && hogs(forOutput):
		fault = "has stopped reading"
	case c.txs.settled > c.consumers.held && hogs(forHeld):
		fault = "acknowledges too many messages in open transactions"
	default:
		return
	}
	c.edge.config.Log.Warn("closed a client to stay within max-memory", "peer", c.socket.RemoteAddr(), "reason", "it "+fault)
	c.dismiss(link.Errorf(link.OverLimit, "the broker is out of memory for clients, and this one %s: connect again, or raise max-memory", fault), link.Release)
	c.timers.hangUpIn(stuckAfter)
	c.reader.dropPermit()
}

// holdsTooMuch reports whether a consumer must settle a delivery before it gets another, whatever its prefetch or credit.
func (a *account) holdsTooMuch(k *Consumer) bool {
	if a.c.consumers.held < a.c.writer.mayHold || k.held == 0 {
		return false
	}
	a.warn()
	return true
}

func (a *account) warn() {
	if c := a.c; !a.warned {
		a.warned = true
		c.edge.config.Log.Warn("a client gets no more messages until it acknowledges some: lower its prefetch, or raise max-memory",
			"peer", c.socket.RemoteAddr(), "unacknowledged", c.consumers.held)
	}
}
