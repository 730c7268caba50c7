package route

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

const arenaSize = 64 << 10

// batch gathers the commands that are issued until the next Flush. It is borrowed, so that an idle connection has none.
type batch struct {
	commands []link.Command
	routed   [][]link.Command // by leg
	arena    []byte           // What has been handed out never changes, and the garbage collector frees it.
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func (r *Router) openBatch() *batch {
	if r.batch == nil {
		r.batch = batches.Get().(*batch)
	}
	return r.batch
}

func (r *Router) closeBatch() {
	b := r.batch
	clear(b.commands)
	b.commands = b.commands[:0]
	r.batch = nil
	r.era++
	batches.Put(b)
}

// Issue adds a command to the batch. If it is of a numbered kind, Issued then returns its number.
func (r *Router) Issue(command link.Command) { r.add(&command) }

// Send is Issue for a Send. It takes a pointer, since copying is a measurable part of a small message's cost.
func (r *Router) Send(command *link.Command) {
	r.add(command)
	if command.Tx == 0 {
		r.unsynced = command.Flags&link.Confirm == 0
	}
}

func (r *Router) add(command *link.Command) {
	b := r.openBatch()
	if len(b.commands) == cap(b.commands) {
		b.commands = slices.Grow(b.commands, len(b.commands)) // Append alone would copy a long batch five times over.
	}
	b.commands = append(b.commands, *command)
	if command.Op.Numbered() {
		r.issued++
		b.commands[len(b.commands)-1].Seq = r.issued
	}
	if command.Op != link.Settle {
		r.era++
	}
}

// Sync issues a barrier that covers unnumbered commands too, and puts earlier messages on disk.
func (r *Router) Sync() {
	r.Issue(link.Command{Op: link.Sync, ID: uint64(r.id)})
	r.unsynced = false
}

// Unsynced reports whether a message has been sent that may not be on disk when all commands are done.
func (r *Router) Unsynced() bool { return r.unsynced }

// Run remembers where a consumer's last Settle is in the batch. The zero value is ready.
type Run struct {
	index int
	era   uint64
}

// Settle issues an outcome for one delivery, by lengthening the consumer's last Settle if it can.
func (r *Router) Settle(last *Run, consumer uint64, tag link.Tag, outcome link.Outcome, tx uint64) {
	if last.era == r.era {
		if run := &r.batch.commands[last.index]; run.Outcome == outcome && run.Tx == tx && Continues(run, consumer, tag) {
			run.Count++
			return
		}
	}
	r.Issue(link.Command{Op: link.Settle, ID: consumer, Tag: tag, Count: 1, Outcome: outcome, Tx: tx})
	*last = Run{index: len(r.batch.commands) - 1, era: r.era}
}

// Encode returns a message in its stored form, for the Data of a Send.
func (r *Router) Encode(m *message.Message) []byte {
	size := m.MaxLen()
	if size > arenaSize/8 || m.Schedule != nil {
		// Appending the body to a slice without room for it spares clearing the memory first.
		head := *m
		head.Body = nil
		return append(head.Append(nil), m.Body...)
	}
	b := r.openBatch()
	start := b.reserve(size)
	b.arena = m.Append(b.arena)
	return b.arena[start:len(b.arena):len(b.arena)]
}

// Clone copies a text that is needed only until a command is done, without an allocation of its own.
func (r *Router) Clone(text string) string {
	if text == "" {
		return ""
	}
	b := r.openBatch()
	start := b.reserve(len(text))
	b.arena = append(b.arena, text...)
	return unsafe.String(&b.arena[start], len(text))
}

func (b *batch) reserve(size int) (start int) {
	if cap(b.arena)-len(b.arena) < size {
		b.arena = make([]byte, 0, max(size, arenaSize))
	}
	return len(b.arena)
}
