package link

import (
	"math/bits"
	"strings"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/audit"
)

// RecordID is the id of the audit record of a connection's consumer, which edge and leader both know.
func RecordID(connection message.ConnectionID, id uint64) uint64 {
	return uint64(connection) ^ bits.Reverse64(id)
}

// IsCommand reports whether the client is one of Sluice's own commands, by its word.
func (c *Connection) IsCommand() bool { return strings.HasPrefix(c.ClientID, audit.CommandClient) }

// Record describes what a client does, for the audit log. It has no ID and no Time yet.
func (c *Connection) Record(action string, targets ...message.Address) audit.Record {
	names := make([]string, len(targets))
	for i, target := range targets {
		names[i] = string(target)
	}
	protocol, _, _ := strings.Cut(c.Protocol, "/") // Not every record knows the version.
	r := audit.Record{Peer: strings.TrimPrefix(c.Peer, "tcp://"), Via: protocol, Action: action, Target: strings.Join(names, ","),
		Arguments: map[string]string{"client_id": c.ClientID}, Outcome: audit.Started}
	if c.Verified { // A name that nobody has checked proves nothing.
		r.User = c.User
	}
	return r
}
