package openwire

import (
	"cmp"

	"github.com/sluicemq/sluice/gateway/openwire/frame"
)

// replay guards the transactions that a client repeats after it has reconnected.
//
// Such a client repeats their sends but not their acknowledgements, and drops an acknowledgement that it makes while it
// is disconnected. To commit the rest would have the message processed twice. The only sign of the loss is a gap in the
// ids of its commands, which rise by one across all its sockets.
type replay struct {
	over       bool  // A transaction has been resolved, so any that begins from now on is new.
	highest    int32 // of the ids so far
	lastResume int32 // the id that followed the latest gap
}

// replayed is what is known of a transaction that may have begun on an earlier socket.
type replayed struct {
	begin int32 // the id of its first command
	// consuming is the id of the command that opened the oldest consumer of a session that has sent in it, or zero.
	consuming int32
	// onlyReceives says that it is a local one and has no send. Since the client begins one on demand, it has received.
	onlyReceives bool
}

// note follows the commands of a client that has reconnected.
func (r *replay) note(command frame.Command) {
	id := command.Head().CommandID
	if id > r.highest+1 {
		r.lastResume = id
	}
	r.highest = max(r.highest, id)
	if info, ok := command.(*frame.TransactionInfo); ok {
		r.over = r.over || info.Step == frame.CommitOnePhase || info.Step == frame.CommitTwoPhase || info.Step == frame.Rollback
	}
}

func (c *connection) noteBegin(info *frame.TransactionInfo, t *transaction) {
	if c.client.Reconnect && !c.replay.over && t.replayed == nil {
		t.replayed = &replayed{begin: info.CommandID, onlyReceives: info.ID.Type == frame.LocalTransaction}
	}
}

func (c *connection) noteSend(m *frame.Message, t *transaction) {
	if t == nil || t.replayed == nil {
		return
	}
	t.replayed.onlyReceives = false
	for id, k := range c.consumers {
		if id.Session == m.Producer.Session {
			t.replayed.consuming = min(cmp.Or(t.replayed.consuming, k.opening), k.opening)
		}
	}
}

// lacksAcknowledgement reports whether a transaction may have lost one with an earlier socket.
func (c *connection) lacksAcknowledgement(t *transaction) bool {
	r := t.replayed
	return r != nil && (r.consuming != 0 || r.onlyReceives) && c.replay.lastResume > max(r.begin, r.consuming)
}
