package dispatch

import (
	"fmt"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/link"
)

// locator is what operators know as a message's place. It names one message for as long as that stays in its
// queue, and none afterwards: a shard uses no queue id twice, and a queue no key. The time of arrival tells it
// from a message of another broker, or of one that was restored from a backup, where those numbers do recur.
type locator struct {
	shard   link.ShardID
	queue   uint64
	key     index.Key
	arrived int64
}

const locatorFormat = "%x-%x-%x-%x"

func (at locator) String() string {
	return fmt.Sprintf(locatorFormat, at.shard, at.queue, at.key, at.arrived)
}

func parseLocator(text string) (at locator, refusal *link.Error) {
	if _, err := fmt.Sscanf(text, locatorFormat, &at.shard, &at.queue, &at.key, &at.arrived); err != nil || at.String() != text {
		return at, link.Errorf(link.Invalid, "%.80q is not the place of a message: `sluice browse` shows each one's", text)
	}
	return at, nil
}
