package trace

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/dchest/siphash"
)

const (
	// MaxValue is the length of the longest value that a message can be found by.
	MaxValue = 256
	// MaxHeaders is how many of a message's first headers it can be found by, besides the names below.
	MaxHeaders = 32
)

// The names under which a message's fields are digested, as if they were headers.
const (
	IDName            = "message-id"
	CorrelationIDName = "correlation-id"
	GroupName         = "JMSXGroupID"
	TypeName          = "type"
)

// Key makes digests. Without it, a digest tells nothing of a value, however easy that is to guess.
type Key [2]uint64

// KeyOf derives a key from a cluster's secret.
func KeyOf(secret string) Key {
	sum := sha256.Sum256([]byte(secret))
	return Key{binary.LittleEndian.Uint64(sum[:]), binary.LittleEndian.Uint64(sum[8:])}
}

// Digest stands for a header with a value. A value of any type is taken as its text, so it is the same in every protocol.
func (k Key) Digest(name string, value []byte) uint64 {
	var room [2 * MaxValue]byte
	text := append(binary.AppendUvarint(room[:0], uint64(len(name))), name...)
	return siphash.Hash(k[0], k[1], append(text, value...))
}
