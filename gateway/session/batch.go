package session

import (
	"sync"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

const arenaSize = 64 << 10

// batching gathers the commands that are issued under one hold of the lock. A connection counts its
// numbered commands itself, so that it can wait for one before the uplink has numbered it.
type batching struct {
	batch        *batch
	issued, done uint64
	unsynced     bool   // a message was sent that may not be on disk
	era          uint64 // while it lasts, only Settles have been added, so any of them may grow
}

// batch is borrowed for one hold of the lock, so that an idle connection has none.
type batch struct {
	commands []link.Command
	routed   [][]link.Command // by leg
	arena    []byte           // what has been handed out never changes; the collector frees it
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func (c *Conn) openBatch() *batch {
	if c.batch == nil {
		c.batch = batches.Get().(*batch)
	}
	return c.batch
}

func (c *Conn) issue(command link.Command) { c.add(&command) }

// add is issue without a copy on the way.
func (c *Conn) add(command *link.Command) {
	b := c.openBatch()
	b.commands = append(b.commands, *command)
	if command.Op.Numbered() {
		c.issued++
		b.commands[len(b.commands)-1].Seq = c.issued
	}
	if command.Op != link.Settle {
		c.era++
	}
}

func (c *Conn) sync() {
	c.issue(link.Command{Op: link.Sync, ID: uint64(c.id)})
	c.unsynced = false
}

// settle tells the leader an outcome, by lengthening the consumer's last Settle if it can.
func (k *Consumer) settle(tag link.Tag, outcome link.Outcome, tx uint64) {
	c := k.c
	if k.runEra == c.era && c.batch != nil {
		if run := &c.batch.commands[k.run]; run.Outcome == outcome && run.Tx == tx && continues(run, k.id, tag) {
			run.Count++
			return
		}
	}
	c.issue(link.Command{Op: link.Settle, ID: k.id, Tag: tag, Count: 1, Outcome: outcome, Tx: tx})
	k.run, k.runEra = len(c.batch.commands)-1, c.era
}

// rule is settle for an outcome that may have a reason.
func (k *Consumer) rule(tag link.Tag, outcome ruling, tx uint64) {
	if outcome.reason == "" {
		k.settle(tag, outcome.Outcome, tx)
		return
	}
	k.c.issue(link.Command{Op: link.Settle, ID: k.id, Tag: tag, Count: 1, Outcome: outcome.Outcome, Tx: tx, Data: []byte(outcome.reason)})
}

func (c *Conn) closeBatch() {
	b := c.batch
	clear(b.commands)
	b.commands = b.commands[:0]
	c.batch = nil
	c.era++
	batches.Put(b)
}

// encode returns a message in its stored form.
func (b *batch) encode(m *message.Message) []byte {
	size := m.MaxLen()
	if size > arenaSize/8 || m.Schedule != nil {
		// Appending the body to a slice without room for it spares clearing the memory first.
		head := *m
		head.Body = nil
		return append(head.Append(nil), m.Body...)
	}
	start := b.reserve(size)
	b.arena = m.Append(b.arena)
	return b.arena[start:len(b.arena):len(b.arena)]
}

func (b *batch) clone(text string) string {
	start := b.reserve(len(text))
	b.arena = append(b.arena, text...)
	return packed.Text(b.arena[start:])
}

func (b *batch) reserve(size int) (start int) {
	if cap(b.arena)-len(b.arena) < size {
		b.arena = make([]byte, 0, max(size, arenaSize))
	}
	return len(b.arena)
}
