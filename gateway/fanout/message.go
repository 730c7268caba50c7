package fanout

import (
	"bytes"
	"sync/atomic"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/route"
)

// Encodings is how many encodings of itself a Message can cache.
const Encodings = 6

// Message is a message from the feed, decoded once for all its subscribers. Nothing in it may be changed.
type Message struct {
	message.Message
	From  message.Address // the topic to show
	Shard link.ShardID    // that has its chunks

	data      []byte
	tag       link.Tag
	fansOut   bool
	traced    bool
	audiences int32 // for which it waits; only the feed uses this
	users     atomic.Int32
	encodings [Encodings]atomic.Pointer[[]byte]
}

// place is where a message is in a shard's part of the feed.
type place struct {
	shard link.ShardID
	key   uint64
}

// route directs a command of a connection to the message's shard.
func (m *Message) route() link.Tag { return route.WithShard(m.tag, m.Shard) }

// AppendOnce returns encode(dst). If the message has several subscribers, it runs encode once for each slot, and copies
// the result thereafter.
func (m *Message) AppendOnce(dst []byte, slot int, encode func(dst []byte) []byte) []byte {
	if !m.fansOut {
		return encode(dst)
	}
	cache := &m.encodings[slot]
	if cached := cache.Load(); cached != nil {
		return append(dst, *cached...)
	}
	start := len(dst)
	dst = encode(dst)
	cache.Store(new(bytes.Clone(dst[start:])))
	return dst
}

// cost is about the memory that the message takes, with one encoding.
func (m *Message) cost() int64 { return 2*int64(len(m.data)) + 384 }

// weight is what the message adds to a backlog. A long one stays at the leader, and must not make a subscriber slow by itself.
func (m *Message) weight() int64 {
	if len(m.Chunks) > 0 {
		return message.ChunkSize
	}
	return int64(len(m.data))
}

// Delivery is one subscriber's use of a Message.
type Delivery struct {
	Message  *Message
	Attempts link.Attempts
}
