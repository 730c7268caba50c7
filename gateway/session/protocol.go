// Package session is what all protocols share at the edge: sockets, heart-beats, producers, consumers and
// transactions. It leaves the way to the shards to package route, and plain topic subscriptions to package fanout.
//
// A protocol is a passive state machine. The session owns the socket and calls the protocol under the
// connection's lock, one call at a time. Only from within such a call may the protocol use its Conn and
// what it got from it. No such method blocks, and none calls back before it returns. To write, the
// protocol appends to Conn.Out. Arguments are copied unless a comment says otherwise, so they may point
// into the input.
//
// Three goroutines take a connection's lock: its reader, which turns a whole read into one batch of
// commands; a shard's event loop, which hands it a batch of events; and its writer, which runs only while
// there is something to write. None holds the lock while it waits.
package session

import (
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// MaxInput is the most input that a Protocol may leave unconsumed.
const MaxInput = 4 * message.ChunkSize

// Protocol is one connection's state machine.
type Protocol interface {
	// Name is the protocol as people know it, such as "STOMP" or "AMQP 1.0".
	Name() string
	// Input acts on at most ONE frame, or one piece of a long body, at the start of data, and returns how
	// many bytes it used. Zero asks for more: the same bytes come again, with more behind them. It may
	// overwrite the bytes that it uses, and must not keep data. The session calls it in a loop, which is
	// how it can stop between frames: during Open, under back-pressure, and after Close or Fail.
	Input(data []byte) int
	// Heartbeat appends a heart-beat to Out.
	Heartbeat()
	// Shutdown appends the protocol's last words to Out, for the session is ending the connection. It is
	// the last call. The code is Unavailable (no leader, shutting down, an internal fault), Invalid (the
	// client was silent, or too slow to log in, or passed MaxInput) or OverLimit (it holds too much).
	Shutdown(err *link.Error)
}

// Limits are an edge's settings. A zero field means its default.
type Limits struct {
	MaxMemory      int64         // of the process, of which the edge uses a part for its clients; 512 MiB
	MaxMessageSize int64         // of a body; 100 MiB
	LoginTimeout   time.Duration // from accepting a socket to Open; 30 s
	IdleTimeout    time.Duration // what AMQP advertises and enforces; 30 s
	HeartbeatGrace time.Duration // how late a heart-beat may be; half of its interval
	WebSocketGrace time.Duration // added to the silence allowed over WebSocket, for background tabs; 60 s
	LeaderTimeout  time.Duration // how long clients are kept waiting for a leader; 10 s
	MaxTopicBytes  int64         // of topic messages kept for all subscribers together; 256 MiB
	MaxTemporaries int           // that a connection has given private names; 100,000
	MaxTxSettled   int           // deliveries that a connection's open transactions hold; 1,000,000
	MaxConnections int           // of the edge; 250,000
	MaxLinks       int           // a connection's producers and consumers together; 100,000

	// These default to what the parsers themselves allow.
	MaxHeaders, MaxHeaderSize, MaxNesting, MaxSelectorDepth int
}

// Reply says whom to tell when something is done. The zero Reply tells nobody. Replies come once each, in
// the order in which they were asked for, and each is a barrier: the leader has acted on all that the
// connection did before. The exception is a Send or Commit that a full queue blocks, which later replies
// pass. After Fail or Shutdown there are none.
type Reply struct {
	To     Replier
	Number uint64 // for the protocol's own use, such as a delivery id
	Text   string // likewise, such as a receipt id; copied without allocating, so it may view the input
}

// Replier is told how something went. A pointer makes a Reply that does not allocate.
type Replier interface {
	// Replied gets the Reply's Number and Text, and nil or the refusal.
	Replied(number uint64, text string, err *link.Error)
}

// Then makes a Reply of a function, for the paths that can afford to allocate.
func Then(f func(err *link.Error)) Reply { return Reply{To: replyFunc(f)} }

type replyFunc func(*link.Error)

func (f replyFunc) Replied(_ uint64, _ string, err *link.Error) { f(err) }

// Sender is the protocol's side of a Producer or Relay. It hears nothing after their Close.
type Sender interface {
	// Refused reports the refusal of a Send that had no Reply, in order with the replies.
	Refused(err *link.Error)
	// Unblocked says that Blocked has become false, so link credit may be granted again.
	Unblocked()
}

// Receiver is the protocol's side of a Consumer. It hears nothing before the Reply to Subscribe, and
// nothing after Close but the rest of a message under way on a Serial connection.
type Receiver interface {
	// Ready reports whether a new message may begin. After false, Consumer.Wake makes the session ask again.
	Ready() bool
	// Deliver appends a message, or as much of it as it can, to Out. It returns how many bytes of d.Body it
	// took, and whether the message is complete, which needs d.Last. Most messages take one call, with First
	// and Last both set. If it took all of a Body that is not Last, it is called again when the next chunk is
	// here. Any other incomplete return is a stall: it is called again, with what it left, after Consumer.Wake.
	Deliver(d *Delivery) (taken int, complete bool)
	// Drained ends a drain: all that was there has been delivered, and the credit is now zero.
	Drained()
	// Browsed tells a browser, once, that it has been delivered the whole queue.
	Browsed()
	// Cancelled says that the session has closed the consumer: its source is gone, or (OverLimit) it was too
	// slow for a topic. A message under way stays incomplete, unless the connection is Serial.
	Cancelled(err *link.Error)
}
