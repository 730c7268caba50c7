package route

import (
	"cmp"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway/internal/fifo"
)

const (
	// CommandCost is the memory that a command takes besides its Data, here and in the leader's inbox.
	CommandCost = 256
	// leastCost keeps a window of small messages short work, for a newcomer waits behind them.
	leastCost = 1024
)

// Volatile marks a Send that a leader may deliver without logging it, and which is therefore never sent twice.
// The flag does not travel.
const Volatile link.Flags = 1 << 7

// outstanding is the commands that one shard has yet to do.
type outstanding struct {
	done  uint64                  // as the leader last said
	kept  fifo.Queue[keptCommand] // numbered from done+1
	bytes int                     // of kept
	// behind has, by connection, the commands up to done that the leader has passed over. They take no room in the window.
	behind map[uint64]*fifo.Queue[keptCommand]
}

type keptCommand struct {
	link.Command
	from      *Leg   // nil if no connection waits for it
	place     uint64 // on that leg
	number    uint64 // among the commands of that connection, or one of the marks such as probe
	volatile  bool
	submitted bool // A leader may have acted on it.
	dropped   bool // It was left out when the link resumed.
}

func (k *keptCommand) cost() int { return max(CommandCost+len(k.Data), leastCost) }

// answeredEarly is for the goroutine that calls Receive.
func (k *keptCommand) answeredEarly() bool { return k.from != nil && k.place <= k.from.early }

// laggards has, for each connection that the leader says is behind, the number of its first command that is not done.
type laggards map[uint64]uint64

func (l laggards) include(command *keptCommand) bool {
	if len(l) == 0 {
		return false
	}
	first, found := l[command.From]
	return found && command.Seq >= first
}

// add keeps a command, and makes it ready to travel by giving it the shard's number in place of the connection's.
func (o *outstanding) add(command *link.Command) *keptCommand {
	kept := o.kept.Extend()
	kept.Command = *command
	kept.number = command.Seq
	kept.volatile = command.Flags&Volatile != 0
	command.Seq = o.done + uint64(o.kept.Len())
	command.Flags &^= Volatile
	kept.Seq, kept.Flags = command.Seq, command.Flags
	o.bytes += kept.cost()
	return kept
}

func (o *outstanding) empty() bool { return o.kept.Len() == 0 && len(o.behind) == 0 }

// find returns the command with a number, unless it is done.
func (o *outstanding) find(seq uint64) (keptCommand, bool) {
	if seq > o.done && seq <= o.done+uint64(o.kept.Len()) {
		return *o.kept.At(int(seq - o.done - 1)), true
	}
	for _, commands := range o.behind {
		if i := commands.Search(func(k *keptCommand) bool { return k.Seq >= seq }); i < commands.Len() && commands.At(i).Seq == seq {
			return *commands.At(i), true
		}
	}
	return keptCommand{}, false
}

// progress says that a leg's commands are done up to a place, which frees so many more bytes.
type progress struct {
	leg   *Leg
	place uint64
	bytes int
}

func addProgress(dst []progress, kept *keptCommand) []progress {
	if kept.from == nil {
		return dst
	}
	if len(dst) == 0 || dst[len(dst)-1].leg != kept.from {
		dst = append(dst, progress{leg: kept.from})
	}
	last := &dst[len(dst)-1]
	last.place = kept.place
	last.bytes += kept.cost()
	return dst
}

// finish forgets the commands up to seq, except those of laggards, and appends to dst how far that takes each connection.
func (o *outstanding) finish(dst []progress, seq uint64, except laggards) []progress {
	for from, commands := range o.behind {
		for commands.Len() > 0 && commands.At(0).Seq <= seq && !except.include(commands.At(0)) {
			dst = addProgress(dst, commands.At(0))
			commands.Pop()
		}
		if commands.Len() == 0 {
			delete(o.behind, from)
		}
	}
	for ; o.done < seq && o.kept.Len() > 0; o.done++ {
		kept := o.kept.At(0)
		o.bytes -= kept.cost()
		if except.include(kept) {
			o.putBehind(kept)
		} else {
			dst = addProgress(dst, kept)
		}
		o.kept.Pop()
	}
	return dst
}

func (o *outstanding) putBehind(kept *keptCommand) {
	if o.behind == nil {
		o.behind = map[uint64]*fifo.Queue[keptCommand]{}
	}
	if o.behind[kept.From] == nil {
		o.behind[kept.From] = &fifo.Queue[keptCommand]{}
	}
	o.behind[kept.From].Push(*kept)
}

// all lists the commands by number.
func (o *outstanding) all() (all []*keptCommand) {
	for _, commands := range o.behind {
		all = slices.AppendSeq(all, commands.All)
	}
	slices.SortFunc(all, func(a, b *keptCommand) int { return cmp.Compare(a.Seq, b.Seq) })
	return slices.AppendSeq(all, o.kept.All)
}
