// Package link is the contract between an edge, which terminates clients' protocols, and the leader of
// a shard: commands go one way and events the other, in order and in batches.
//
// # Numbering
//
// An edge numbers its commands from 1 for as long as it lives. The leader acts on each number once,
// and says with Done how far everything is committed. A command that yields a refusal or a
// result gets an Answer before the Done that covers it. The edge keeps each command until it is done,
// and bounds the bytes that it keeps: that is the link's flow control. Commands marked "unnumbered"
// below have Seq 0, concern only the present attachment and are never sent again.
//
// # Taking turns
//
// The commands of one connection, numbered or not, are acted on in order. A connection whose commands take long, or
// have to wait, falls behind: the leader goes on with those of the others, and puts a Behind for it before each Done
// until it has caught up. So Done may come again with the same Count, and Answers need not be in the order of their
// numbers, but every Answer is covered by the next Done. A command without a From is acted on before any later one.
// The edge counts what is behind against its connection alone, so that the others keep their room on the link.
//
// # Early answers
//
// What ends with its connection need not wait for the disk, because the edge can tell the next leader of it. So the
// leader may say Acted ahead of Done, for commands such as OpenConnection and Subscribe, for messages that stay out
// of the log, and for a Commit that follows a Vote. The edge then goes on as if that connection's commands up to there were done, but keeps them until they are,
// and marks them Early if it has to send them again. A new leader does nothing that could change their outcome until
// every edge has resumed or expired. Should it refuse one all the same, the edge closes that connection.
//
// That wait protects only what a leader says before the edge has resumed with a later one. So an edge passes over
// Acted from a leader whose term, which Welcome gives, is not the highest that it has seen.
//
// # Resuming
//
// When an attachment ends, the edge attaches again, to whichever node leads now, with Hello.Resume set.
// The leader sends the Answers that the edge may have missed, then Welcome, which acts as a Done. Its
// connections, producers, consumers, uploads and transactions are still there, but credit and drains are
// forgotten, and so is who holds which delivery. The edge therefore sends, in this order:
//
//  1. a Claim for each delivery that it holds, or that a Settle which is not yet done names;
//  2. each command that is not done, except Sends that were submitted before and are neither persistent
//     nor confirmed nor in a transaction nor uploads (the old leader may have delivered those unlogged,
//     unless it said Parting);
//  3. Resumed, and then Credit, Drain and Fetch afresh. Credit counts from zero again.
//
// An edge that stays away too long is expired: all that it had is closed, and it gets Expired instead of
// Welcome. It must then drop its clients and start over under a new id.
//
// # Topics
//
// Durable, shared, retroactive and advisory subscriptions are queues at the leader, so their consumers
// get deliveries like any other. Every other topic message comes once for the whole edge, to its shard's
// consumer Feed, and the edge matches it against Subscribed.Fed, selectors and no-local. The feed is a queue too:
// the edge grants it credit and settles each delivery with Ack, at once unless the message has chunks
// that a subscriber has yet to fetch. Its keys only rise, so after resuming the edge passes over those
// that it has seen. Feed deliveries are not claimed.
//
// # Repeated sends
//
// A client that reconnects may send a message again. If the Send has a sender key and a sequence number, each
// destination remembers the highest number that it has taken from that sender, and confirms a Send that is not above it
// without storing it. A transaction's numbers count once it commits. A sender's numbers start at 1 and rise, perhaps
// with gaps. Sends in an XA branch must have none, because branches commit in any order.
//
// # XA
//
// An XA branch consists of ordinary transactions, one for each time that a connection starts and ends work on it. At
// the end the edge does what it does to commit, except that it sends EndBranch to home in place of Commit, even if
// home has none of the work, and sends the other shards nothing after their Prepare. From then on home owns the
// transaction, and tells the other shards how it ends. If EndBranch is refused, home rolls the transaction back on
// every shard, and with it a branch that is not prepared. The transaction may be empty.
//
// Any connection of the same user, on any edge, may then send PrepareBranch, CommitBranch or RollbackBranch to home. The
// last two are done once every shard has acted. A branch that is not prepared is rolled back when one of its
// connections closes. The refusals are NotFound for an unknown XID,
// RolledBack, Committed, Forbidden, InUse for work that comes after the prepare, and Invalid.
//
// Home remembers how the latest branches ended, so each of these commands may be repeated. So may the whole branch:
// if a connection with the same Session ends work on one that is prepared or committed, that work is dropped.
package link

import "context"

// Leader is a way to a shard's leader.
type Leader interface {
	// Attach starts an attachment, which replaces any earlier one of the same edge. It fails, or the
	// sink is closed, if no leader can be reached that way now.
	Attach(ctx context.Context, hello Hello, sink Sink) (Attachment, error)
}

// Attachment carries commands to a leader. Neither method blocks.
type Attachment interface {
	// Submit copies the slice, but not the Data of its commands, which must never change again.
	Submit(commands []Command)
	Close()
}

// Sink takes events from a leader. Calls do not overlap and must not block, for they may run on the
// leader's own goroutine. They may call Submit.
type Sink interface {
	// Events must not keep the slice. It may keep the Data of its events, which never changes.
	Events(events []Event)
	// Closed is the last call, unless the edge itself closed the attachment.
	Closed(reason error)
}

// Hello introduces an edge.
type Hello struct {
	Shard  ShardID
	Edge   uint64 // random, odd, and new each time an edge starts
	Resume bool   // the edge has been welcomed before
	// Seat names a place that only one edge has at a time, such as a node's own edge. A new edge on a seat
	// expires the one before it at once.
	Seat    string
	Courier bool   // the edge is another shard's leader, and never expires
	Name    string // for people: the name of the node or gateway
}

// Feed is the consumer through which an edge gets the messages of its plain topic subscriptions.
const Feed = 0

// Tag names a message in a queue. Messages that follow each other at one priority have consecutive keys.
type Tag struct {
	Queue, Key uint64
}
