package route

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway/internal/fifo"
)

// Uplink numbers an edge's commands for one shard, and keeps them until they are done.
type Uplink struct {
	edge  *Edge
	shard link.ShardID
	down  atomic.Bool // The outage has lasted too long to be waited out.

	mu         sync.Mutex      // taken last
	attachment link.Attachment // nil until resumed
	expired    bool
	sent       outstanding
	waiters    fifo.Line // for room in the window
	outage     error     // why there is no leader
	downSince  time.Time

	// These belong to the goroutine that calls Receive.
	welcomed bool
	term     uint64                 // the highest that a leader has had
	deposed  bool                   // The present leader's is lower.
	answers  fifo.Queue[link.Event] // to commands that are not done yet
	laggards laggards               // the exceptions to the next Done
	progress []progress
	replies  []link.Command // for Flush to send
}

// Shard is the shard to which the uplink leads.
func (u *Uplink) Shard() link.ShardID { return u.shard }

// Hello introduces the next attachment.
func (u *Uplink) Hello() link.Hello {
	c := &u.edge.config
	return link.Hello{Shard: u.shard, Edge: c.ID, Resume: u.welcomed, Seat: c.Seat, Name: c.Name}
}

// Submit sends commands of the edge's own, which come from no connection.
func (u *Uplink) Submit(commands ...link.Command) {
	if len(commands) > 0 {
		u.submit(nil, commands)
	}
}

// submit numbers and sends a batch. The leg's connection is locked, unless from is nil.
func (u *Uplink) submit(from *Leg, commands []link.Command) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.expired {
		return
	}
	for i := range commands {
		command := &commands[i]
		if from != nil {
			command.From = uint64(from.router.id)
		}
		if !command.Op.Numbered() {
			continue
		}
		kept := u.sent.add(command)
		kept.submitted = u.attachment != nil
		if from != nil && kept.number != unawaited {
			from.submitted++
			kept.from, kept.place = from, from.submitted
			from.router.inFlight += kept.cost()
		}
	}
	if u.attachment != nil {
		u.attachment.Submit(commands)
	}
}

// Receive takes an event that concerns the link itself, and passes over any other. It holds the connections that it
// has news for. Flush must follow a batch of events, and Resume must follow a Welcome.
func (u *Uplink) Receive(event *link.Event) {
	switch event.Kind {
	case link.Answer:
		u.keepAnswer(event)
	case link.Behind:
		u.laggards[event.ID] = event.Count
	case link.Acted:
		if kept, ok := u.command(event.Count); ok && kept.from != nil && !u.deposed {
			kept.from.hold().acted(&kept, event)
		}
	case link.Done, link.Welcome:
		u.term = max(u.term, event.ID)
		u.deposed = event.ID < u.term
		u.deliverAnswers(event.Count)
		u.finish(event.Count)
	case link.Fence:
		u.replies = append(u.replies, link.Command{Op: link.Fenced, Count: event.Count})
	case link.Parting:
		u.recall()
	default:
	}
}

// Flush sends what the leader expects in return for the events that have been received.
func (u *Uplink) Flush() {
	u.Submit(u.replies...)
	u.replies = u.replies[:0]
}

// keepAnswer keeps an Answer until its command is done, for until then another leader could decide otherwise.
// Only a place on the feed is taken at once, so that the subscriber misses nothing.
func (u *Uplink) keepAnswer(event *link.Event) {
	u.answers.Push(*event)
	if kept, ok := u.command(event.Count); ok && kept.Op == link.Subscribe && event.Code == 0 && kept.from != nil {
		kept.from.hold().client.Fed(kept.ID, u.shard, event.Data)
	}
}

func (u *Uplink) deliverAnswers(done uint64) {
	var seen uint64
	for u.answers.Len() > 0 && u.answers.At(0).Count <= done {
		answer := u.answers.Pop()
		if kept, ok := u.command(answer.Count); ok && kept.from != nil {
			kept.from.hold().answered(&kept, &answer)
		}
		seen = answer.Count
	}
	if seen != 0 {
		u.replies = append(u.replies, link.Command{Op: link.Seen, Count: seen})
	}
}

func (u *Uplink) command(seq uint64) (keptCommand, bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.sent.find(seq)
}

func (u *Uplink) finish(done uint64) {
	u.mu.Lock()
	u.progress = u.sent.finish(u.progress[:0], done, u.laggards)
	u.callNext()
	u.mu.Unlock()
	clear(u.laggards)
	for _, p := range u.progress {
		p.leg.hold().finished(p)
	}
	clear(u.progress)
}

// Full returns a turn to wait for if more than limit bytes are on their way, and else nil. PassOn must follow the wait.
func (u *Uplink) Full(limit int) fifo.Turn {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.sent.bytes <= limit {
		return nil
	}
	return u.waiters.Join()
}

// PassOn ends the wait for a turn, and lets the next in line go on if there is still room.
func (u *Uplink) PassOn(t fifo.Turn) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.waiters.Leave(t)
	u.callNext()
}

func (u *Uplink) callNext() {
	if u.sent.bytes <= u.edge.config.Window && len(u.waiters) > 0 {
		u.waiters.Call(0)
	}
}

// Idle reports whether every command is done.
func (u *Uplink) Idle() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.sent.empty()
}

// Outage returns why there is no leader, or nil.
func (u *Uplink) Outage() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.outage
}

// MarkDown marks the shard as down if it has been without a leader for too long. It returns the reason that once.
func (u *Uplink) MarkDown() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.outage == nil || u.down.Load() || u.outageLength() < u.edge.config.LeaderTimeout {
		return nil
	}
	u.down.Store(true)
	return u.outage
}

// Leaderless returns the refusal that clients get, if there has been no leader for at least so long.
func (u *Uplink) Leaderless(patience time.Duration) *link.Error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.outage == nil || u.outageLength() < patience {
		return nil
	}
	what := "the broker"
	if u.shard != link.Home {
		what = fmt.Sprintf("shard %d, which has this destination,", u.shard)
	}
	return link.Errorf(link.Unavailable, "%s has had no leader for %v (%v): connect again later or to another node",
		what, u.outageLength().Round(100*time.Millisecond), u.outage)
}

func (u *Uplink) outageLength() time.Duration { return u.edge.config.Now().Sub(u.downSince) }

// expire drops what is kept, and all that is submitted later.
func (u *Uplink) expire() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.expired = true
	u.attachment = nil
	u.sent = outstanding{}
	u.down.Store(true)
	u.callNext()
}
