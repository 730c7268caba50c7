package link

import "github.com/cespare/xxhash/v2"

// SenderKey identifies a sequence of messages by their user and by the client's own id for their producer.
func SenderKey(user, producer string) uint64 { return xxhash.Sum64String(user + "\x00" + producer) }
