package session

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/sluicemq/sluice/engine/link"
)

const (
	// fullWindow is how many bytes of commands may be on their way, given the memory, before heavy senders wait. Others
	// wait at twice as much, so that acknowledgements and occasional messages get past a flood.
	fullWindow  = 8 << 20
	commandCost = 256 // here and in the leader's inbox
	// leastCost keeps a window of small messages short work, for a newcomer waits behind them.
	leastCost  = 1024
	longestRun = 4096 // deliveries in a Settle or Claim, so that each is short work for the leader
)

// uplink numbers an edge's commands for one shard, and keeps them until they are done.
type uplink struct {
	window int

	mu         sync.Mutex      // taken last
	attachment link.Attachment // nil until resumed
	expired    bool
	done       uint64
	kept       fifo[keptCommand] // numbered from done+1
	bytes      int               // of kept
	// behind has, by connection, the commands up to done that the leader has passed over. They take no room in the window.
	behind map[uint64]*fifo[keptCommand]
	line   line // of readers that wait for room in the window
}

// laggards has, for each connection that the leader says is behind, the number of its first command that is not done.
type laggards map[uint64]uint64

func (l laggards) include(command *keptCommand) bool {
	if len(l) == 0 {
		return false
	}
	first, found := l[command.From]
	return found && command.Seq >= first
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

func (k *keptCommand) cost() int { return max(commandCost+len(k.Data), leastCost) }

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
		if from != nil {
			command.From = uint64(from.id)
		}
		if !command.Op.Numbered() {
			continue
		}
		kept := u.kept.extend()
		kept.Command = *command
		kept.number, kept.volatile, kept.submitted = command.Seq, command.Flags&volatile != 0, u.attachment != nil
		if kept.number != unawaited {
			kept.from = from
		}
		command.Seq = u.done + uint64(u.kept.len)
		command.Flags &^= volatile
		kept.Seq, kept.Flags = command.Seq, command.Flags
		u.bytes += kept.cost()
		if kept.from != nil {
			from.account.sending += kept.cost()
		}
	}
	if u.attachment != nil {
		u.attachment.Submit(commands)
	}
}

// full returns a turn to wait for if more than limit bytes are kept. passOn must follow the wait.
func (u *uplink) full(limit int) turn {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.bytes <= limit {
		return nil
	}
	return u.line.join()
}

// passOn ends the wait for a turn, and lets the next reader go on if there is still room.
func (u *uplink) passOn(t turn) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.line.leave(t)
	u.callNext()
}

func (u *uplink) callNext() {
	if u.bytes <= u.window && len(u.line) > 0 {
		u.line.call(0)
	}
}

func (u *uplink) idle() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.kept.len == 0 && len(u.behind) == 0
}

// command returns the command with a number, unless it is done.
func (u *uplink) command(seq uint64) (keptCommand, bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if seq > u.done && seq <= u.done+uint64(u.kept.len) {
		return *u.kept.at(int(seq - u.done - 1)), true
	}
	for _, commands := range u.behind {
		if i := commands.search(func(k *keptCommand) bool { return k.Seq >= seq }); i < commands.len && commands.at(i).Seq == seq {
			return *commands.at(i), true
		}
	}
	return keptCommand{}, false
}

// progress says that so many more of a connection's commands are done.
type progress struct {
	conn        *Conn
	done, bytes int
}

func addProgress(dst []progress, kept *keptCommand) []progress {
	if kept.from == nil {
		return dst
	}
	if len(dst) == 0 || dst[len(dst)-1].conn != kept.from {
		dst = append(dst, progress{conn: kept.from})
	}
	last := &dst[len(dst)-1]
	last.done++
	last.bytes += kept.cost()
	return dst
}

// finish forgets the commands up to seq, except those of laggards, and appends to dst how far that takes each connection.
func (u *uplink) finish(dst []progress, seq uint64, except laggards) []progress {
	u.mu.Lock()
	defer u.mu.Unlock()
	for from, commands := range u.behind {
		for commands.len > 0 && commands.at(0).Seq <= seq && !except.include(commands.at(0)) {
			dst = addProgress(dst, commands.at(0))
			commands.pop()
		}
		if commands.len == 0 {
			delete(u.behind, from)
		}
	}
	for ; u.done < seq && u.kept.len > 0; u.done++ {
		kept := u.kept.at(0)
		u.bytes -= kept.cost()
		if except.include(kept) {
			u.putBehind(kept)
		} else {
			dst = addProgress(dst, kept)
		}
		u.kept.pop()
	}
	u.callNext()
	return dst
}

func (u *uplink) putBehind(kept *keptCommand) {
	if u.behind[kept.From] == nil {
		put(&u.behind, kept.From, &fifo[keptCommand]{})
	}
	u.behind[kept.From].push(*kept)
}

// unfinished lists all that is kept, by number.
func (u *uplink) unfinished() (all []*keptCommand) {
	for _, commands := range u.behind {
		all = slices.AppendSeq(all, commands.all)
	}
	slices.SortFunc(all, func(a, b *keptCommand) int { return cmp.Compare(a.Seq, b.Seq) })
	return slices.AppendSeq(all, u.kept.all)
}

// resume goes on over a new attachment, in the order that package link lays down.
func (u *uplink) resume(attachment link.Attachment, held claims) {
	u.mu.Lock()
	defer u.mu.Unlock()
	var claimed, again []link.Command
	all := u.unfinished()
	for i, kept := range all {
		if kept.Op == link.Settle && kept.ID != link.Feed {
			claimed = append(claimed, link.Command{Op: link.Claim, ID: kept.ID, Tag: kept.Tag, Count: kept.Count})
		}
		switch {
		case !kept.volatile || !kept.submitted:
			again = append(again, kept.Command)
		case i == len(all)-1: // something must bring the Done that covers the gap
			again = append(again, link.Command{Op: link.Sync, Seq: kept.Seq, From: kept.From})
		}
		kept.submitted, kept.dropped = true, kept.volatile && kept.submitted
	}
	attachment.Submit(slices.Concat(claimed, held.runs, again, []link.Command{{Op: link.Resumed}}))
	u.attachment = attachment
}

// recall takes back the commands that a parting leader has not acted on, so that even volatile ones go again.
func (u *uplink) recall() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.attachment = nil
	for _, kept := range u.unfinished() {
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
	u.expired, u.attachment, u.kept, u.behind, u.bytes = true, nil, fifo[keptCommand]{}, nil, 0
	u.callNext()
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
	return run.ID == consumer && run.Tag.Queue == tag.Queue && run.Tag.Key+run.Count == tag.Key && run.Count < longestRun
}
