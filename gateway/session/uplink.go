package session

import (
	"crypto/rand"
	"encoding/binary"
	"sync"

	"github.com/sluicemq/sluice/engine/link"
)

const (
	// window is how many bytes of commands may be on their way before senders wait. Others wait at twice
	// as much, so that acknowledgements get past a flood of messages.
	window      = 8 << 20
	commandCost = 96
)

// uplink numbers an edge's commands for one shard, and keeps them until they are done.
type uplink struct {
	mu         sync.Mutex      // taken last
	attachment link.Attachment // nil until resumed
	expired    bool
	done       uint64
	kept       fifo[keptCommand] // numbered from done+1
	bytes      int
	room       chan struct{} // closed when the window opens
}

type keptCommand struct {
	link.Command
	from   *Conn  // nil for the edge's own
	number uint64 // among the commands of that connection
	// volatile marks a Send that a leader may deliver without logging it, and which is therefore never sent twice.
	volatile  bool
	submitted bool
	dropped   bool // it was left out of a resume
}

// volatile is set by connections on such Sends. It does not travel.
const volatile link.Flags = 1 << 7

func randomID() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // never fails
	return binary.LittleEndian.Uint64(b[:]) | 1
}

// submit numbers and sends a batch of a connection, whose lock is held, or of the edge itself.
func (u *uplink) submit(from *Conn, commands []link.Command) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.expired {
		return
	}
	for i := range commands {
		command := &commands[i]
		if !command.Op.Numbered() {
			continue
		}
		kept := keptCommand{from: from, volatile: command.Flags&volatile != 0, submitted: u.attachment != nil}
		if kept.number = command.Seq; kept.number == unawaited {
			kept.from = nil
		}
		command.Seq = u.done + uint64(u.kept.len) + 1
		command.Flags &^= volatile
		kept.Command = *command
		u.kept.push(kept)
		u.bytes += commandCost + len(command.Data)
	}
	if u.attachment != nil {
		u.attachment.Submit(commands)
	}
}

// full returns a channel to wait on if more than limit bytes are kept.
func (u *uplink) full(limit int) <-chan struct{} {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.bytes <= limit {
		return nil
	}
	if u.room == nil {
		u.room = make(chan struct{})
	}
	return u.room
}

func (u *uplink) idle() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.kept.len == 0
}

// command returns the command with a number, unless it is done.
func (u *uplink) command(seq uint64) (keptCommand, bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if seq <= u.done || seq > u.done+uint64(u.kept.len) {
		return keptCommand{}, false
	}
	return *u.kept.at(int(seq - u.done - 1)), true
}

// progress says that so many more of a connection's commands are done.
type progress struct {
	conn *Conn
	done int
}

// finish forgets the commands up to seq, and appends to dst how far that takes each connection.
func (u *uplink) finish(dst []progress, seq uint64) []progress {
	u.mu.Lock()
	defer u.mu.Unlock()
	for ; u.done < seq && u.kept.len > 0; u.done++ {
		kept := u.kept.pop()
		u.bytes -= commandCost + len(kept.Data)
		if last := len(dst) - 1; last >= 0 && dst[last].conn == kept.from {
			dst[last].done++
		} else if kept.from != nil {
			dst = append(dst, progress{kept.from, 1})
		}
	}
	if u.bytes <= window {
		u.makeRoom()
	}
	return dst
}

func (u *uplink) makeRoom() {
	if u.room != nil {
		close(u.room)
		u.room = nil
	}
}

// resume goes on over a new attachment, in the order that package link lays down.
func (u *uplink) resume(attachment link.Attachment, held claims) {
	u.mu.Lock()
	defer u.mu.Unlock()
	var commands []link.Command
	for kept := range u.kept.all {
		if kept.Op == link.Settle && kept.ID != link.Feed {
			commands = append(commands, link.Command{Op: link.Claim, ID: kept.ID, Tag: kept.Tag, Count: kept.Count})
		}
	}
	commands = append(commands, held.runs...)
	for i := range u.kept.len {
		kept := u.kept.at(i)
		switch {
		case !kept.volatile || !kept.submitted:
			commands = append(commands, kept.Command)
		case i == u.kept.len-1: // something must bring the Done that covers the gap
			commands = append(commands, link.Command{Op: link.Sync, Seq: kept.Seq})
		}
		kept.submitted, kept.dropped = true, kept.volatile && kept.submitted
	}
	attachment.Submit(append(commands, link.Command{Op: link.Resumed}))
	u.attachment = attachment
}

// recall takes back the commands that a parting leader has not acted on, so that even volatile ones go again.
func (u *uplink) recall() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.attachment = nil
	for kept := range u.kept.all {
		kept.submitted = kept.dropped
	}
}

func (u *uplink) detach() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.attachment = nil
}

// expire drops what is kept, and all that is submitted later.
func (u *uplink) expire() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.expired, u.attachment, u.kept, u.bytes = true, nil, fifo[keptCommand]{}, 0
	u.makeRoom()
}

// claims are the Claim commands for one shard.
type claims struct {
	shard link.ShardID
	runs  []link.Command
}

func (c *claims) add(consumer uint64, tag link.Tag) {
	switch last, local := len(c.runs)-1, withoutShard(tag); {
	case shardOf(tag) != c.shard:
	case last >= 0 && continues(&c.runs[last], consumer, local):
		c.runs[last].Count++
	default:
		c.runs = append(c.runs, link.Command{Op: link.Claim, ID: consumer, Tag: local, Count: 1})
	}
}

// continues reports whether a delivery comes right after the run that a Settle or Claim names.
func continues(run *link.Command, consumer uint64, tag link.Tag) bool {
	return run.ID == consumer && run.Tag.Queue == tag.Queue && run.Tag.Key+run.Count == tag.Key
}
