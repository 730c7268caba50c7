package dispatch

import (
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// site is whatever the home shard does differently from the others. Home checks and registers every client, and has a
// destination for every queue and topic, wherever that is. Another shard trusts home's checks, and knows only its own.
type site interface {
	// start ends the recovery of a new leader.
	start()
	// others lists the shards that this one gives queues to.
	others() []link.ShardID
	// shareSettings sends those shards the settings, if these have changed.
	shareSettings()

	// create makes a destination that a client or a message needs.
	create(address message.Address, creator *connection) (*queue, *link.Error)
	// declare makes a destination that a new producer or consumer names, if it is this shard's job to do so.
	declare(address message.Address, by *connection)
	// remove drops a destination that has no consumers left.
	remove(d *queue)
	// countPlaced counts a queue in or out on the shard that has it, or is about to.
	countPlaced(d *queue, n int)
	// isRelay reports whether a destination exists only to pass messages on to another shard.
	isRelay(d *queue) bool
	// isMoving reports whether this shard is waiting for a queue's move to end.
	isMoving(d *queue) bool
	// notHere refuses an operator's request for a destination that this shard does not host.
	notHere(address message.Address) *link.Error

	admitProducer(conn *connection, targets []message.Address) *link.Error
	// admitConsumer may change a subscription into its part on this shard, or return later.
	admitConsumer(conn *connection, s *link.Subscription) *link.Error
	// locate returns the shard that takes a producer's messages for an address, or link.Nowhere.
	locate(p *producer, address message.Address) link.ShardID
	// refer tells a consumer if one of its queues delivers from another shard.
	refer(r *receiver)
	// finishSubscribing returns later until the shards of a new consumer's topics keep their messages for it.
	finishSubscribing(c *consumer) *link.Error
	// referToTopics tells a consumer which other shards have its topics, unless it must have leftovers first.
	referToTopics(c *consumer)
	// referWithheld tries that again for the consumers of a subscription.
	referWithheld(q *queue)
	// forgetElsewhere deletes the other parts of a durable subscription. What they held is added to an audit record.
	forgetElsewhere(q *queue, record uint64)
	// endBrowse follows the end of a browser's work on this shard.
	endBrowse(c *consumer)
	// advise publishes an advisory that has subscribers.
	advise(n notice)
	// publishAtHome publishes a message of the broker's own on its advisory topic.
	publishAtHome(p parcel)
}

// member is the site of every shard but home.
type member struct {
	*term
	advisor   *advisor
	couriers  *couriers
	directory *directory
	mover     *mover
	store     *store
}

func (mb *member) start()                                  {}
func (mb *member) others() []link.ShardID                  { return nil }
func (mb *member) shareSettings()                          {}
func (mb *member) declare(message.Address, *connection)    {}
func (mb *member) countPlaced(*queue, int)                 {}
func (mb *member) isRelay(d *queue) bool                   { return d.phase == away }
func (mb *member) isMoving(*queue) bool                    { return false }
func (mb *member) finishSubscribing(*consumer) *link.Error { return nil }
func (mb *member) referToTopics(*consumer)                 {}
func (mb *member) referWithheld(*queue)                    {}
func (mb *member) forgetElsewhere(*queue, uint64)          {}
func (mb *member) refer(*receiver)                         {}

// create makes a relay, since only home knows where the destination is.
func (mb *member) create(address message.Address, _ *connection) (*queue, *link.Error) {
	return mb.store.create(spec{role: asDestination, address: address, phase: away}), nil
}

func (mb *member) remove(d *queue) {
	if d.here() {
		mb.couriers.post(link.Home, d.address, opRemoved, nil)
	} else {
		mb.mover.handOverCounters(d)
	}
	mb.directory.drop(d)
}

func (mb *member) notHere(address message.Address) *link.Error { return betweenShards(address) }

func betweenShards(address message.Address) *link.Error {
	return link.Errorf(link.Blocked, "%s %q is on its way between shards: try again when it has arrived", kindOf(address), address.Name())
}

func (mb *member) admitProducer(*connection, []message.Address) *link.Error { return nil }

func (mb *member) admitConsumer(_ *connection, s *link.Subscription) *link.Error {
	s.Sources = slices.DeleteFunc(s.Sources, func(a message.Address) bool { return !isPlaced(a) })
	s.Exclusive = s.Exclusive || s.Durable && !s.Shared // Its last consumer may have gone from home, and not yet from here.
	return nil
}

func (mb *member) locate(_ *producer, address message.Address) link.ShardID {
	if d := mb.directory.find(address); d != nil && d.accepts() {
		return mb.Shard
	}
	return link.Nowhere
}

// advise leaves the advisories about clients and destinations to home, which has them all.
func (mb *member) advise(n notice) {
	if n.fromAnyShard {
		mb.publishAtHome(mb.advisor.wrapNotice(n))
	}
}

func (mb *member) publishAtHome(p parcel) { mb.couriers.post(link.Home, "", opAdvisory, p.data) }

// endBrowse tells home, which moves no queue that is being browsed.
func (mb *member) endBrowse(c *consumer) {
	mb.couriers.post(link.Home, "", opBrowsed, numbers(c.edge.id, c.id))
}
