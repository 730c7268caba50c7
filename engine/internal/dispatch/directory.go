package dispatch

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/internal/stats"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// directory has the destinations that this shard knows, by name and by pattern.
type directory struct {
	*term
	connections *connections
	consumers   *consumers
	limits      *limits
	scheduler   *scheduler
	settler     *settler
	site        site
	store       *store
	topics      *topics
	tracer      *tracer

	byAddress map[message.Address]*queue
	names     names
	rosters   []*roster // of the lists that operators have lately paged through, oldest first
}

// find returns a destination, or nil.
func (dir *directory) find(address message.Address) *queue { return dir.byAddress[address] }

func (dir *directory) size() int { return len(dir.byAddress) }

// all lists the destinations, and perhaps some that have gone.
func (dir *directory) all() []*queue { return slices.Clone(dir.names.list) }

// candidates lists the destinations that a pattern covers, among some that it does not and some that have gone.
func (dir *directory) candidates(pattern message.Address) []*queue {
	return dir.names.candidates(pattern)
}

// provide finds a destination, or makes it. It refuses only a temporary one that is not there.
func (dir *directory) provide(address message.Address, creator *connection) (*queue, *link.Error) {
	if d := dir.byAddress[address]; d != nil {
		return d, nil
	}
	return dir.site.create(address, creator)
}

func (dir *directory) adopt(d *queue) {
	put(&dir.byAddress, d.address, d)
	dir.names.add(d, len(dir.byAddress))
	dir.changed(d)
	d.topic = d.address.IsTopic()
	if topic, virtual := d.address.VirtualSource(); virtual {
		d.virtual = true
		dir.topics.bind(topic, d)
	}
}

func reads(source, queue message.Address) bool {
	return source == queue || source.IsWildcard() && source.Matches(queue)
}

func (dir *directory) remove(d *queue) {
	if d.address.IsTemporary() {
		for _, c := range dir.consumers.reading(d.address) {
			dir.tell(c.edge, link.Event{Kind: link.Cancelled, ID: c.id, Code: link.NotFound,
				Data: []byte("temporary destination " + d.address.Name() + " was deleted")})
		}
		if owner := dir.connections.find(d.creator); owner != nil {
			delete(owner.temporaries, d.ID)
		}
	}
	holders := map[uint32]*consumer{}
	for _, r := range slices.Concat(d.receivers, d.browsers) {
		holders[r.consumer.holder] = r.consumer
		r.consumer.forget(r)
	}
	dir.settler.returnFrom(d, holders, link.Unsent, false)
	dir.site.remove(d)
}

// drop forgets a destination that has no consumers left, and keeps its counts among the shard's totals.
func (dir *directory) drop(d *queue) {
	if topic, virtual := d.address.VirtualSource(); virtual {
		dir.topics.unbind(topic, d)
	}
	delete(dir.byAddress, d.address)
	totals := dir.scheduler.jobs().Queue
	for c, n := range d.Counters {
		dir.log.Count(totals, state.Counter(c), n)
	}
	if !d.topic {
		dir.log.Count(totals, state.Dropped, d.Length)
		dir.tracer.emptied(d, "the queue was deleted")
	}
	dir.store.drop(d)
	dir.changed(d)
}

func (dir *directory) checkTargets(targets []message.Address) *link.Error {
	if len(targets) == 0 {
		return link.Errorf(link.Invalid, "a message needs a destination")
	}
	for _, address := range targets {
		switch err := address.Check(); {
		case err != nil:
			return invalid(err)
		case address.IsStatistics():
			return stats.CheckTargets(targets)
		case address.IsAdvisory():
			return link.Errorf(link.Forbidden, "only the broker sends to advisory topic %q", address.Name())
		case address.IsPattern():
			return link.Errorf(link.Invalid, "cannot send to %q: wildcards are for subscribing", address)
		case address.IsTemporary() && !strings.HasPrefix(address.Name(), "ID:"):
			return link.Errorf(link.NotFound, "%q is no name that a broker gives to a temporary destination: use the request's reply-to as it is", address)
		}
	}
	return dir.limits.checkRoomFor(targets)
}

// countLoss counts messages that have left a destination without being consumed. The broker's totals must not fall,
// so the schedule, which always exists, keeps the counts that belong to no destination, or to one that has gone.
func (dir *directory) countLoss(address message.Address, counter state.Counter, n int64) {
	dir.log.Count(cmp.Or(dir.byAddress[address], dir.scheduler.jobs()).Queue, counter, n)
}

// countOnTopic credits a topic with the deliveries of a subscriber that names it and nothing else.
func (dir *directory) countOnTopic(sources []message.Address, dispatched, dequeued int64) {
	if d := dir.byAddress[sources[0]]; d != nil && len(sources) == 1 {
		dir.log.Count(d.Queue, state.Dispatched, dispatched)
		dir.log.Count(d.Queue, state.Dequeued, dequeued)
	}
}
