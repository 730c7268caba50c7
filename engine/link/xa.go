package link

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
)

// maxXIDPart is the XA specification's limit on a global transaction id and on a branch qualifier, in bytes.
const maxXIDPart = 64

// XID names a branch of an XA transaction. It has the format id in decimal, then the global transaction id and the
// branch qualifier in hexadecimal, with colons between them.
type XID string

// XIDs is the answer to Recover.
type XIDs []XID

// NewXID joins the three parts of an XID.
func NewXID(format int32, global, qualifier []byte) XID {
	return XID(fmt.Sprintf("%d:%x:%x", format, global, qualifier))
}

// Parts undoes NewXID. It fails if the XID is malformed or longer than XA allows.
func (x XID) Parts() (format int32, global, qualifier []byte, err error) {
	if parts := strings.Split(string(x), ":"); len(parts) == 3 {
		// Whatever cannot be parsed fails the comparison below.
		number, _ := strconv.ParseInt(parts[0], 10, 32)
		format = int32(number)
		global, _ = hex.DecodeString(parts[1])
		qualifier, _ = hex.DecodeString(parts[2])
	}
	if NewXID(format, global, qualifier) != x || max(len(global), len(qualifier)) > maxXIDPart {
		return 0, nil, nil, fmt.Errorf("%.80q is not an XID, which is a format id and two ids of at most %d bytes, as in 1:0a0b:0c", x, maxXIDPart)
	}
	return format, global, qualifier, nil
}

// Branch is the payload of the commands for XA.
type Branch struct {
	XID XID `json:"xid"`
	// Shards lists, for EndBranch, the shards other than home that have prepared the transaction.
	Shards []ShardID `json:"shards,omitempty"`
	// Failed makes EndBranch roll the whole branch back, because the edge has refused some of this work.
	Failed bool `json:"failed,omitempty"`
	// Empty says, for EndBranch, that the transaction has neither sent nor settled anything.
	Empty bool `json:"empty,omitempty"`
	// OnePhase lets CommitBranch commit a branch that has not been prepared.
	OnePhase bool `json:"onePhase,omitempty"`
}
