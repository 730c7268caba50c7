package session

import (
	"slices"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

const (
	locateAgainAfter = 5 * time.Millisecond
	// A composite message that a full queue has blocked is tried again after this, since it has no one leader to ask.
	compositeRetry = 50 * time.Millisecond
	lookAhead      = 1024 // commands
)

// producerPath is a producer's way to its targets. The legs of its path are the shards that it is open on.
type producerPath struct {
	targets  []message.Address
	progress locateStage
	places   link.Placement // as home sees it
	answers  map[*leg]link.Placement
	carriers []*leg
	began    time.Time

	bouncing  bool   // a Send was Blocked, and so are the next until one is a Retry
	composite uint64 // the transaction of the Send that is on its way to several shards
}

type locateStage uint8

const (
	unlocated locateStage = iota
	askingHome
	askingShards
	located
)

// routeMessage routes a Send, or a chunk for one.
func (c *Conn) routeMessage(command *link.Command) (gone bool) {
	if command.Upload != 0 && c.openPath(command.Upload).stage == failed {
		c.turnBack(command, errIncomplete)
		return true
	}
	carriers, p := c.legs[:1], c.path(command.ID)
	if p != nil {
		if p.progress != located && !c.locate(p) {
			if p.progress == unlocated { // a queue is on its way somewhere
				c.asleep = true
				c.After(locateAgainAfter, func() { c.asleep = false })
			}
			return false
		}
		carriers = p.carriers
		if p.composite != 0 {
			return c.finishComposite(p, command)
		}
		if refusal, wait := c.hindrance(p, command); wait || refusal != nil {
			c.turnBack(command, refusal)
			return !wait
		}
	}
	switch {
	case command.Op == link.Stage:
		upload := c.openPath(command.Upload)
		upload.legs, upload.producer = carriers, command.ID
		c.postToAll(carriers, command)
		return true
	case command.Tx != 0:
		for _, l := range carriers {
			c.openPath(command.Tx).add(l)
		}
		c.postToAll(carriers, command)
	case len(carriers) > 1:
		c.startComposite(p, command)
		return false
	default:
		c.post(carriers[0], command)
		carriers[0].loose = true
		if command.Flags&link.Confirm != 0 {
			c.routeSync(carriers[0])
		}
	}
	if command.Upload != 0 {
		c.closePath(command.Upload)
	}
	return true
}

// hindrance is why a message of a producer that has looked for its targets must be refused here, or wait.
func (c *Conn) hindrance(p *path, command *link.Command) (refusal *link.Error, wait bool) {
	if len(p.carriers) == 0 {
		p.progress = unlocated
		return link.Errorf(link.Unavailable, "%s is moving to a shard that does not answer: send again later", p.targets[0]), false
	}
	for _, l := range p.carriers {
		if l.down.Load() {
			return l.leaderless(0), false
		}
	}
	if command.Op == link.Stage || command.Tx != 0 {
		return nil, false
	}
	p.bouncing = p.bouncing && command.Flags&link.Retry == 0
	// Statistics must show what the connection did before, and refusals must come in order.
	if (p.bouncing || len(p.carriers) > 1 || p.targets[0].IsStatistics()) && !allIdle(c.legs) {
		return nil, true
	}
	if p.bouncing {
		return link.Errorf(link.Blocked, "an earlier message is still waiting"), false
	}
	return nil, false
}

// turnBack answers a command as a leader would refuse it. A chunk is just dropped, so its Send will fail.
func (c *Conn) turnBack(command *link.Command, refusal *link.Error) {
	switch {
	case refusal == nil:
		return
	case command.Op == link.Stage:
		c.openPath(command.Upload).stage = failed
		return
	case command.Op == link.Send && command.Tx != 0:
		c.openPath(command.Tx).stage = failed // a Commit may be right behind
	}
	if command.Upload != 0 && refusal.Code != link.Blocked {
		c.postToAll(c.closePath(command.Upload), &link.Command{Op: link.Discard, Upload: command.Upload})
	}
	kept := keptCommand{Command: *command, number: command.Seq, volatile: command.Flags&volatile != 0}
	c.answered(&kept, &link.Event{Code: refusal.Code, Data: []byte(refusal.Text)})
}

// locate takes the next step in finding a producer's shards, and reports whether that is over. The producer
// then has no carriers if it has been in vain.
func (c *Conn) locate(p *path) (over bool) {
	home := c.home()
	switch p.progress {
	case unlocated:
		if p.began.IsZero() {
			p.began = c.now
		}
		p.carriers = c.legs[:1]
		if home.down.Load() {
			return true
		}
		p.progress, p.answers = askingHome, nil
		c.probe(home, link.Command{Op: link.Locate, ID: p.id})
	case askingHome:
		if p.answeredBy(home) {
			return c.askShards(p)
		}
	case askingShards, located:
		if !slices.ContainsFunc(p.carriers, func(l *leg) bool { return !p.answeredBy(l) }) {
			return c.compare(p)
		}
	}
	return false
}

func (c *Conn) askShards(p *path) (over bool) {
	p.places = p.answers[c.home()]
	if p.places == nil {
		p.progress = located // home has refused the producer, and will refuse its messages
		return true
	}
	p.progress, p.carriers = askingShards, nil
	for _, shard := range slices.Compact(slices.Sorted(slices.Values(p.places))) {
		if shard != link.Nowhere {
			p.carriers = append(p.carriers, c.leg(shard))
		}
	}
	if slices.ContainsFunc(p.carriers, func(l *leg) bool { return l.down.Load() }) {
		p.progress, p.began = unlocated, time.Time{}
		return true // the message is refused, and the next one asks again
	}
	for _, l := range p.carriers {
		if l == c.home() {
			continue
		}
		if !slices.Contains(p.legs, l) {
			p.add(l)
			c.inform(l, link.Command{Op: link.OpenProducer, ID: p.id,
				Data: link.Encode(link.Producer{Connection: c.id, Targets: p.targets, Routed: true})})
		}
		c.probe(l, link.Command{Op: link.Locate, ID: p.id})
	}
	return c.locate(p)
}

// compare checks that each shard takes just the targets that home says it has.
func (c *Conn) compare(p *path) (over bool) {
	agreed := !slices.Contains(p.places, link.Nowhere)
	for _, l := range p.carriers {
		agreed = agreed && slices.EqualFunc(p.answers[l], p.places, func(a, b link.ShardID) bool { return (a == l.shard) == (b == l.shard) })
	}
	p.progress, p.answers = located, nil
	if agreed {
		p.began = time.Time{}
		return true
	}
	c.unlocate(p)
	if c.givenUp || c.now.Sub(p.began) > c.Limits().LeaderTimeout {
		p.began = time.Time{}
		return true
	}
	return false
}

// locateAhead locates the producers of the Sends that are held back, so that a client which sends to many new
// queues does not wait for each in turn. Nothing that it passes can matter to opening a producer.
func (c *Conn) locateAhead() {
	for i := range min(c.pending.len, lookAhead) {
		switch command := c.pending.at(i); command.Op {
		case link.OpenProducer:
			c.route(command)
		case link.Send:
			if p := c.path(command.ID); p != nil && p.progress != located && p.id != c.pending.at(0).ID {
				c.locate(p)
			}
		case link.Sync, link.CloseProducer, link.Settle, link.Credit:
		default:
			return
		}
	}
}

// answeredBy reports whether a shard has said all that it will. It does not answer for a producer that it refused.
func (p *path) answeredBy(l *leg) bool { return p.answers[l] != nil || l.idle() }

// unlocate lets go of a producer's queues, unless a long message is partly there. The shard will ask again.
func (c *Conn) unlocate(p *path) {
	if p == nil || p.progress != located {
		return
	}
	for _, upload := range c.paths {
		if upload.producer == p.id {
			return
		}
	}
	for _, l := range p.carriers {
		c.inform(l, link.Command{Op: link.Unlocate, ID: p.id})
	}
	p.progress, p.carriers = unlocated, nil
}

// startComposite sends a message to several shards as a transaction of its own.
func (c *Conn) startComposite(p *path, command *link.Command) {
	p.composite = c.edge.lastID.Add(1)
	c.openPath(p.composite).legs = p.carriers
	c.postToAll(p.carriers, &link.Command{Op: link.Send, ID: p.id, Tx: p.composite, Upload: command.Upload, Data: command.Data})
	if command.Flags&link.Confirm != 0 {
		c.routeSync(nil)
	}
	c.finishComposite(p, command)
}

func (c *Conn) finishComposite(p *path, command *link.Command) (gone bool) {
	commit := link.Command{Op: link.Commit, ID: uint64(c.id), Tx: p.composite, Flags: command.Flags & link.Force, Outcome: link.Unsent}
	if command.Upload != 0 {
		commit.Flags = link.Force // its chunks are used up, so it could not be sent again
	}
	refusal, over := c.commitAcross(c.path(p.composite), commit)
	if !over {
		return false
	}
	legs := c.closePath(p.composite)
	p.composite = 0
	if refusal != nil {
		c.postToAll(legs, &link.Command{Op: link.Abort, Tx: commit.Tx})
		c.turnBack(command, refusal)
		if producer := c.producers[p.id]; producer != nil && refusal.Code == link.Blocked {
			c.After(compositeRetry, func() { producer.room = max(producer.room, 1) })
		}
	}
	c.closePath(command.Upload)
	return true
}
