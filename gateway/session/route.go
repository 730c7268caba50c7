package session

import (
	"slices"

	"github.com/sluicemq/sluice/engine/link"
)

// routing takes a connection's commands to the shards, as link.ShardID describes. To the rest of the session
// there seems to be one leader: commands go in order, and one is done when it and all before it are done
// everywhere. A command that cannot go yet holds back those behind it.
type routing struct {
	legs    []*leg             // home first
	pending fifo[link.Command] // with the connection's own numbers as their Seq
	routed  uint64             // the last command that has gone
	waiting bool               // the first pending command has gone in part, or is sleeping
	asleep  bool
	paths   map[uint64]*path
	recent  *path
	// givenUp says that the client has been told of a shard that is down, so nothing need wait for such a shard.
	givenUp bool
}

// leg is a connection's part on one shard.
type leg struct {
	*router
	index   int
	awaited fifo[uint64] // for each command that is not done there, the connection's command that waits for it
	ignored int          // commands before those, which nothing waits for any more
	reply   link.Event   // the answer to the last probe

	suspended bool // between attachments, when credit would get lost
	loose     bool // messages have gone that may not be on disk
	poked     bool // unnumbered commands have gone that no barrier covers yet
	leisurely bool // the leader has been told that nobody waits for the last command
}

// path is the shards on which a producer, consumer, upload or transaction has a part. Having none means home.
type path struct {
	id   uint64
	legs []*leg
	*producerPath
	producer uint64 // of an upload
	stage    commitStage
}

// Besides the connection's own numbers, a command's Seq can tell the uplink one of these.
const (
	aside     = 0              // its answer is of no interest
	probe     = unknownYet - 2 // its answer goes to its leg
	unawaited = unknownYet - 3 // nor is it waited for
)

// The edge keeps a delivery's shard in the top of its tag.
const shardShift = 48

func shardOf(tag link.Tag) link.ShardID { return link.ShardID(tag.Queue >> shardShift) }

func onShard(shard link.ShardID) link.Tag { return link.Tag{Queue: uint64(shard) << shardShift} }

func withoutShard(tag link.Tag) link.Tag {
	return link.Tag{Queue: tag.Queue & (1<<shardShift - 1), Key: tag.Key}
}

func (c *Conn) home() *leg { return c.legs[0] }

func (c *Conn) findLeg(shard link.ShardID) *leg {
	for _, l := range c.legs {
		if l.shard == shard {
			return l
		}
	}
	return nil
}

// leg registers the connection on a shard at first use.
func (c *Conn) leg(shard link.ShardID) *leg {
	l := c.findLeg(shard)
	if l == nil {
		l = &leg{router: c.edge.routerTo(c.home().identity, shard), index: len(c.legs)}
		c.legs = append(c.legs, l)
		c.inform(l, link.Command{Op: link.OpenConnection, ID: uint64(c.id), Data: link.Encode(link.Connection{})})
	}
	return l
}

func (c *Conn) path(id uint64) *path {
	if c.recent == nil || c.recent.id != id {
		if len(c.paths) == 0 || c.paths[id] == nil {
			return nil
		}
		c.recent = c.paths[id]
	}
	return c.recent
}

func (c *Conn) openPath(id uint64) *path {
	p := c.path(id)
	if p == nil {
		p = &path{id: id}
		put(&c.paths, id, p)
	}
	return p
}

func (c *Conn) closePath(id uint64) (legs []*leg) {
	if p := c.path(id); p != nil {
		legs = p.legs
	}
	delete(c.paths, id)
	c.recent = nil
	return legs
}

func (p *path) add(l *leg) {
	if !slices.Contains(p.legs, l) {
		p.legs = append(p.legs, l)
	}
}

// post puts a command into the batch for a shard. The connection's next command is not done before it is.
func (c *Conn) post(l *leg, command *link.Command) {
	b := c.openBatch()
	for len(b.routed) <= l.index {
		b.routed = append(b.routed, nil)
	}
	b.routed[l.index] = append(b.routed[l.index], *command)
	if !command.Op.Numbered() {
		l.poked = true
		return
	}
	l.leisurely = command.Flags&link.Leisurely != 0
	switch {
	case c.givenUp && l.down.Load():
		b.routed[l.index][len(b.routed[l.index])-1].Seq = unawaited
	case command.Seq != unawaited:
		l.awaited.push(c.routed + 1)
	}
}

// inform posts a command that only keeps a shard's books, and need not be waited for if that is down.
func (c *Conn) inform(l *leg, command link.Command) {
	command.Seq = aside
	if l.down.Load() {
		command.Seq = unawaited
	}
	c.post(l, &command)
}

// probe posts a command whose answer is in the leg once that is idle.
func (c *Conn) probe(l *leg, command link.Command) {
	command.Seq, l.reply = probe, link.Event{}
	c.post(l, &command)
}

func (l *leg) idle() bool { return l.awaited.len == 0 }

func allIdle(legs []*leg) bool {
	return !slices.ContainsFunc(legs, func(l *leg) bool { return !l.idle() })
}

// flush routes and submits what has been issued, and reports whether that has made any command done.
func (c *Conn) flush() (advanced bool) {
	if c.batch == nil && c.pending.len == 0 && !slices.ContainsFunc(c.legs, c.dawdles) {
		return false
	}
	b := c.openBatch()
	for c.pending.len > 0 && c.pass(c.pending.at(0)) {
		c.pending.pop()
	}
	for i := range b.commands {
		if command := &b.commands[i]; c.pending.len > 0 || !c.pass(command) {
			c.pending.push(*command)
		}
	}
	if !c.asleep {
		c.locateAhead()
	}
	for _, l := range c.legs {
		if c.dawdles(l) {
			c.inform(l, link.Command{Op: link.Sync, ID: uint64(c.id)})
		}
	}
	for i, commands := range b.routed {
		if len(commands) > 0 {
			c.legs[i].uplink.submit(c, commands)
			clear(commands)
			b.routed[i] = commands[:0]
		}
	}
	c.closeBatch()
	return c.advance()
}

// waits reports whether anything is to follow once the connection's commands are done.
func (c *Conn) waits() bool { return c.replies.len > 0 || c.pending.len > 0 || len(c.chores) > 0 }

// dawdles reports whether a shard is taking its time over what the connection has come to wait for.
func (c *Conn) dawdles(l *leg) bool { return l.leisurely && !l.idle() && c.waits() }

func (c *Conn) pass(command *link.Command) bool {
	c.waiting = c.asleep || !c.route(command)
	if c.waiting {
		return false
	}
	if command.Op.Numbered() {
		c.routed++
	}
	return true
}

// advance works out how far the connection's commands are done, and reports whether that is further than before.
func (c *Conn) advance() bool {
	done := c.routed
	for _, l := range c.legs {
		if !l.idle() {
			done = min(done, *l.awaited.at(0)-1)
		}
	}
	before := c.done
	c.done = max(c.done, done)
	return c.done > before
}

// finished says that a shard has done so many more of the connection's commands.
func (c *Conn) finished(shard link.ShardID, commands int) {
	l := c.findLeg(shard)
	ignored := min(commands, l.ignored)
	l.ignored -= ignored
	for range commands - ignored {
		l.awaited.pop()
	}
	c.advance()
}

// route reports whether the command has gone. If not, it is called again, with waiting set, whenever
// something has happened.
func (c *Conn) route(command *link.Command) (gone bool) {
	switch command.Op {
	case link.Send, link.Stage:
		return c.routeMessage(command)
	case link.Settle, link.Credit, link.Drain, link.Fetch:
		l, local := c.leg(shardOf(command.Tag)), *command
		local.Tag = withoutShard(local.Tag)
		if local.Tx != 0 {
			c.openPath(local.Tx).add(l)
		} else if local.Outcome == link.Ack && !c.waits() {
			local.Flags |= link.Leisurely
		}
		c.post(l, &local)
	case link.Sync:
		c.routeSync(nil)
	case link.Subscribe, link.CreateTemporary:
		// What follows may go to another shard, and must find the subscription, or the reply's queue, in place.
		if !c.waiting {
			c.post(c.home(), command)
		}
		return !c.edge.sharded.Load() || c.home().idle() || c.subscribesNext()
	case link.OpenProducer:
		if command.Data != nil { // locateAhead may have sent it
			c.post(c.home(), command)
			command.Data = nil
		}
	case link.Commit:
		return c.routeCommit(command)
	case link.Abort:
		c.postToAll(c.closePath(command.Tx), command)
	case link.Discard:
		c.postToAll(c.closePath(command.Upload), command)
	case link.Unlocate:
		c.unlocate(c.path(command.ID))
	case link.Unsubscribe, link.CloseProducer:
		c.routeEnding(command, c.closePath(command.ID))
	case link.CloseConnection:
		c.routeEnding(command, c.legs)
	default:
		c.post(c.home(), command)
	}
	return true
}

// subscribesNext reports whether the first pending command is followed by a Subscribe, which can do the waiting
// for both.
func (c *Conn) subscribesNext() bool {
	for i := 1; i < min(c.pending.len, 4); i++ {
		if op := c.pending.at(i).Op; op != link.Credit {
			return op == link.Subscribe
		}
	}
	return false
}

func (c *Conn) postToAll(legs []*leg, command *link.Command) {
	for _, l := range legs {
		c.post(l, command)
	}
}

func (c *Conn) routeEnding(command *link.Command, legs []*leg) {
	c.post(c.home(), command)
	for _, l := range legs {
		if l != c.home() {
			c.inform(l, *command)
		}
	}
}

// routeSync makes a barrier of each shard that needs one. A confirmed Send is one on its own shard, and then
// only loose messages count on the others.
func (c *Conn) routeSync(confirmed *leg) {
	for _, l := range c.legs {
		command := link.Command{Op: link.Sync, ID: uint64(c.id)}
		switch {
		case l == confirmed:
		case l.loose:
			c.post(l, &command)
		case l.poked && confirmed == nil:
			c.inform(l, command)
		default:
			continue
		}
		l.loose, l.poked = false, false
	}
}

// checkShards ends a connection that would otherwise hang on a shard that is down.
func (c *Conn) checkShards() {
	for _, l := range c.legs {
		l.awaited.trim()
		// A client that is yet to log in is refused when it does, in words that its protocol allows.
		if !l.down.Load() || c.stage == greeting || c.edge.sharded.Load() && l.idle() && !c.consumesFrom(l.shard) {
			continue
		}
		if refusal := l.leaderless(0); refusal != nil {
			c.dismiss(refusal, link.Release)
			c.giveUp(l)
		}
	}
	c.pending.trim()
}

func (c *Conn) giveUp(l *leg) {
	c.givenUp, l.ignored = true, l.ignored+l.awaited.len
	l.awaited.truncate(0)
	c.advance()
}
