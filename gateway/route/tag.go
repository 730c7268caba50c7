package route

import "github.com/sluicemq/sluice/engine/link"

const (
	// The edge keeps a delivery's shard in the top of its tag.
	shardShift = 48
	// longestRun bounds the deliveries in a Settle or Claim, so that each is short work for the leader.
	longestRun = 4096
)

// WithShard marks a tag with the shard that it came from. A Settle, Bury, Credit, Drain or Fetch goes to the shard in its tag.
func WithShard(tag link.Tag, shard link.ShardID) link.Tag {
	tag.Queue |= uint64(shard) << shardShift
	return tag
}

// ShardOf returns the shard that WithShard put into a tag.
func ShardOf(tag link.Tag) link.ShardID { return link.ShardID(tag.Queue >> shardShift) }

func withoutShard(tag link.Tag) link.Tag {
	return link.Tag{Queue: tag.Queue & (1<<shardShift - 1), Key: tag.Key}
}

// Continues reports whether a delivery comes right after the run that a Settle or Claim names.
func Continues(run *link.Command, consumer uint64, tag link.Tag) bool {
	return run.ID == consumer && run.Tag.Queue == tag.Queue && run.Tag.Key+run.Count == tag.Key && run.Count < longestRun
}
