package fanout

import (
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway/route"
)

// inlet is the part of the feed that comes from one shard.
type inlet struct {
	uplink   *route.Uplink
	commands []link.Command // for the leader, at the end of the batch

	next              uint64              // Lower keys have been seen.
	long              map[uint64]*Message // by key, those that are not acknowledged while a subscriber may fetch their chunks
	received, granted uint64              // bytes on this attachment
}

// Resume says that a new attachment to a shard has begun, on which credit counts from zero.
func (f *Feed) Resume(u *route.Uplink) {
	if f.inlets[u.Shard()] == nil {
		f.inlets[u.Shard()] = &inlet{uplink: u, long: map[uint64]*Message{}}
	}
	in := f.inlets[u.Shard()]
	in.received, in.granted = 0, 0
}

func acknowledgement(tag link.Tag) link.Command {
	return link.Command{Op: link.Settle, ID: link.Feed, Tag: tag, Count: 1, Outcome: link.Ack, Flags: link.Deferrable}
}

func (in *inlet) acknowledge(tag link.Tag) {
	if last := len(in.commands) - 1; last >= 0 && in.commands[last].Op == link.Settle && route.Continues(&in.commands[last], link.Feed, tag) {
		in.commands[last].Count++
	} else {
		in.commands = append(in.commands, acknowledgement(tag))
	}
}

// grant lets the leader send a window ahead, once an eighth of the last one has come.
func (in *inlet) grant(window uint64) {
	if in.received+window*7/8 >= in.granted {
		in.granted = in.received + window
		in.commands = append(in.commands, link.Command{Op: link.Credit, ID: link.Feed, Count: 1 << 62, Bytes: in.granted})
	}
}

func (in *inlet) flush() {
	in.uplink.Submit(in.commands...)
	clear(in.commands)
	in.commands = in.commands[:0]
}

// sweep forgets the long messages that are settled.
func (in *inlet) sweep() {
	for key, m := range in.long {
		if m.users.Load() == 0 {
			delete(in.long, key)
		}
	}
}
