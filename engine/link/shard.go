package link

// ShardID numbers a shard.
//
// The home shard has the catalogue, the advisory topics and the temporary destinations. Every connection, producer
// and consumer is registered there, and it decides which shard has each queue and topic. While it is the only shard,
// it has them all, and the rest of this comment does not apply.
//
// An edge attaches to another shard when it first has work for it, under the same id, and registers there the
// connections, producers and consumers that have such work. Each attachment has its own numbers, credit and
// tags. Work that needs no other shard goes as it does at home.
//
//   - A producer is opened as Routed. Before it sends, it asks home to Locate its targets, and then asks each
//     shard that home names. If they disagree, a queue is moving: it Unlocates them and asks again shortly. On
//     Elsewhere it does the same, once its uploads and transactions have ended.
//   - A consumer subscribes at home, and then wherever Elsewhere tells it to. One of topics is not subscribed until
//     those shards are done too, and it tells home of each with Joined.
//   - A transaction that has work on several shards, which is also how a composite message is sent to several,
//     asks each for its Vote, and then tells each to Commit. One that is left in doubt polls the others.
//
// The leaders themselves pass on dead letters, copies, advisories and the messages of a moving queue. Each is
// a Courier edge of the others, whose commands are Forwards.
type ShardID uint16

// Home is the first shard.
const Home ShardID = 0

// Nowhere is in Locations for a queue that cannot be sent to for a moment, or not on the shard that was asked.
const Nowhere ShardID = 1<<16 - 1

// Locations has the shard of each of a producer's distinct targets.
type Locations []ShardID
