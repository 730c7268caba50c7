package dispatch

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/policy"
)

// bytesLikeAQueue is the backlog that weighs as much as one more queue when a shard is picked.
const bytesLikeAQueue = 64 << 20

// ShardLoad is what home needs to know of another shard in order to give it queues.
type ShardLoad struct {
	ID    link.ShardID
	Bytes int64
	// Shunned says that it should get no new queue, because it has no leader or little room.
	Shunned bool
}

// home is the site of the home shard. It decides which shard has each queue and topic. Its own destination for one that
// is elsewhere holds the registrations, and passes on what is published to it here.
type home struct {
	*term
	advisor    *advisor
	consumers  *consumers
	couriers   *couriers
	directory  *directory
	dispatcher *dispatcher
	mover      *mover
	settings   *settings
	statistics *statistics
	store      *store
	topics     *topics

	shards       []ShardLoad
	hosted       map[link.ShardID]int   // the number of queues and topics on each shard
	together     map[string]*colocation // by the name that companyOf gives
	movingTopics map[*queue]int64       // with the time of their last step
	shared       sharedSettings
}

// colocation is the destinations that are kept together on one shard.
type colocation struct {
	shard  link.ShardID
	queues int
}

// sharedSettings identifies the settings that the other shards were last sent.
type sharedSettings struct {
	shards             int
	policies, interest uint64 // their versions
}

func (h *home) start() {
	h.settings.found()
	for _, id := range h.couriers.shards() {
		h.shards = append(h.shards, ShardLoad{ID: id})
	}
}

func (h *home) others() (ids []link.ShardID) {
	for _, s := range h.shards {
		ids = append(ids, s.ID)
	}
	return ids
}

func (h *home) setShards(loads []ShardLoad) {
	for _, load := range loads {
		if i := slices.IndexFunc(h.shards, func(s ShardLoad) bool { return s.ID == load.ID }); i >= 0 {
			h.shards[i] = load
		} else if load.ID != link.Home {
			h.shards = append(h.shards, load)
			h.couriers.to(load.ID)
			for _, c := range h.consumers.ofTopicPatterns() {
				h.referToTopics(c)
			}
		}
	}
	if len(h.shards) > 0 {
		h.settings.becomeSharded()
	}
}

func (h *home) shareSettings() {
	present := sharedSettings{len(h.shards), h.settings.policyVersion(), h.topics.interestVersion()}
	if h.shared == present || len(h.shards) == 0 {
		return
	}
	h.shared = present
	encoded := h.settings.encodeShared()
	for _, s := range h.shards {
		h.couriers.post(s.ID, "", opSettings, encoded)
	}
}

func (h *home) create(address message.Address, creator *connection) (*queue, *link.Error) {
	if address.IsTemporary() {
		return nil, link.Errorf(link.NotFound, "temporary destination %q does not exist: it ended with the connection or link that made it", address)
	}
	return h.add(address, creator), nil
}

// declare passes over a temporary destination that has gone.
func (h *home) declare(address message.Address, by *connection) {
	_, _ = h.directory.provide(address, by)
}

// add makes a new destination. A temporary one needs a creator.
func (h *home) add(address message.Address, creator *connection) *queue {
	s := spec{role: asDestination, address: address, phase: away, host: h.pickShard(address)}
	if creator != nil {
		s.creator = creator.id
	}
	if s.host == link.Home {
		s.phase = hosted
	}
	d := h.store.create(s)
	if !d.here() {
		h.shareSettings()
		h.lendFor(address, d.host)
		h.couriers.post(d.host, d.address, opHost, nil)
	}
	if d.virtual {
		h.lendToFeeders(d)
	}
	if address.IsTemporary() {
		put(&creator.temporaries, d.ID, d)
	}
	h.consumers.attachListeners(d)
	if !address.IsAdvisory() {
		h.advisor.advise(h.advisor.destinationNotice(d, false))
	}
	return d
}

// isPlaced reports whether a destination, or those that a pattern covers, may be on a shard other than home.
func isPlaced(a message.Address) bool { return a.Scheme() == message.Queue || spreads(a) }

// companyOf names the destinations that are kept on one shard with this one: by a policy, or as a virtual topic with
// its consumer queues.
func companyOf(address message.Address, rules *policy.Rules) string {
	if topic, virtual := address.VirtualSource(); virtual {
		address = topic
	}
	if rules.Together == "" && address.IsTopic() && strings.HasPrefix(address.Name(), message.VirtualTopicPrefix) && !address.IsPattern() {
		return string(address)
	}
	return rules.Together
}

// pickShard picks the shard of a new destination. A consumer queue can hold back the producers of a topic only on that
// topic's shard, so one that has a limit draws new topics to it.
func (h *home) pickShard(address message.Address) link.ShardID {
	if len(h.shards) == 0 || !isPlaced(address) || address.IsTopic() && h.awaitsQueues(address, true) {
		return link.Home
	}
	var readers []*consumer
	if address.IsTopic() {
		readers = h.consumers.reading(address)
	}
	rules := h.settings.rulesFor(address)
	topic, virtual := address.VirtualSource()
	if d := h.directory.find(topic); virtual && d != nil && (rules.Together == "" || limitsProducers(rules)) {
		return d.bound()
	}
	for _, q := range h.topics.subscribersOf(address) {
		if q.virtual && limitsProducers(q.rules) && h.takesTopic(q.bound(), readers) {
			return q.bound()
		}
	}
	if g := h.together[companyOf(address, rules)]; g != nil && h.takesTopic(g.shard, readers) {
		return g.shard
	}
	open := slices.DeleteFunc(slices.Clone(h.shards), func(s ShardLoad) bool { return !h.takesTopic(s.ID, readers) })
	if len(open) == 0 {
		return link.Home
	}
	shunned := func(s ShardLoad) uint64 { return number(s.Shunned || !h.couriers.connected(s.ID)) }
	weight := func(s ShardLoad) int64 { return int64(h.hosted[s.ID])*bytesLikeAQueue + s.Bytes }
	return slices.MinFunc(open, func(a, b ShardLoad) int {
		return cmp.Or(cmp.Compare(shunned(a), shunned(b)), cmp.Compare(weight(a), weight(b)))
	}).ID
}

// remove also removes the advisory topics about the destination's consumers and producers.
func (h *home) remove(d *queue) {
	if d.virtual {
		for _, shard := range h.others() {
			h.couriers.post(shard, d.address, opUnrelay, nil)
		}
	}
	h.directory.drop(d)
	if d.address.IsAdvisory() {
		return
	}
	if !d.address.IsTemporary() {
		h.statistics.noteRemoval(d.address)
	}
	h.advisor.advise(h.advisor.destinationNotice(d, true))
	for _, family := range []advisory.Family{advisory.Consumer, advisory.Producer} {
		if topic := h.directory.find(topicAbout(family, d.address)); topic != nil {
			h.directory.remove(topic)
		}
	}
}

func (h *home) countPlaced(d *queue, n int) {
	if d.role != asDestination || !isPlaced(d.address) {
		return
	}
	tally(&h.hosted, d.bound(), n)
	delete(h.movingTopics, d)
	if n > 0 && d.topic && h.isMoving(d) {
		put(&h.movingTopics, d, h.now)
	}
	if name := companyOf(d.address, d.rules); name != "" {
		g := cmp.Or(h.together[name], &colocation{})
		g.queues += n
		if n > 0 {
			g.shard = d.bound()
		}
		put(&h.together, name, g)
		if g.queues == 0 {
			delete(h.together, name)
		}
	}
}

func (h *home) isRelay(*queue) bool { return false }

func (h *home) isMoving(d *queue) bool { return d.phase != hosted && d.phase != away || d.underWay }

func (h *home) notHere(address message.Address) *link.Error {
	if h.directory.find(address) == nil {
		return noSuch(address)
	}
	return betweenShards(address)
}

func (h *home) admitProducer(conn *connection, targets []message.Address) *link.Error {
	return cmp.Or(h.settings.permitTargets(conn, targets), h.directory.checkTargets(targets))
}

func (h *home) admitConsumer(conn *connection, s *link.Subscription) *link.Error {
	refusal := cmp.Or(h.settings.permitSources(conn, s.Sources), h.consumers.checkSources(conn, s))
	if refusal == nil && h.awaitsMove(s.Sources) {
		return later
	}
	return refusal
}

func (h *home) locate(p *producer, address message.Address) link.ShardID {
	if p.statistics || address.IsTemporary() {
		return link.Home
	}
	switch d, _ := h.directory.provide(address, p.connection); {
	case d.accepts():
		return link.Home
	case d.phase == sealed:
		return link.Nowhere
	default:
		return d.host
	}
}

func (h *home) refer(r *receiver) {
	if q, c := r.queue, r.consumer; q.role == asDestination && q.bound() != link.Home && (!c.Browser || r.elsewhere) {
		if q.virtual {
			h.sendAfterLoan(c, q, q.bound())
		} else {
			h.send(c, q.bound())
		}
	}
}

func (h *home) endBrowse(*consumer) {}

func (h *home) advise(n notice) { h.publishAtHome(h.advisor.wrapNotice(n)) }

func (h *home) publishAtHome(p parcel) { h.advisor.publishNotice(p.message) }
