package dispatch

import (
	"cmp"
	"hash/crc32"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// journey is a queue's move. If from is link.Nowhere, the queue is at rest on shard to.
type journey struct{ from, to link.ShardID }

// placeQueues gives each queue and topic the one state that a cluster could have had, from what the copies say of it. It goes by
// the shards that have the messages, since home's catalogue may be older or newer than they are.
func (r *reconciliation) placeQueues() {
	var loads []ShardLoad
	addresses := map[message.Address]bool{}
	for _, s := range r.shards {
		loads = append(loads, ShardLoad{ID: s.Shard})
		for address := range s.directory.byAddress {
			if isPlaced(address) {
				addresses[address] = true
			}
		}
	}
	r.shards[link.Home].home.setShards(loads)
	for _, address := range sortedKeys(addresses) {
		way := r.journeyOf(address)
		if address.IsTopic() { // It has no subscribers to wait for.
			way.from = link.Nowhere
		}
		for _, s := range r.shards {
			s.settleQueue(address, way)
		}
		if way.from != link.Nowhere && !r.shards[way.from].Complete {
			r.shards[way.from].dropArrived(address, r.shards[way.to])
		}
	}
}

// lendSubscriptions makes home know every durable subscription that has a part, and each topic's shard bind what it must.
func (r *reconciliation) lendSubscriptions() {
	home := r.shards[link.Home]
	for _, s := range r.shards[1:] {
		for _, part := range oldestFirst(s.subscriptions.all()) {
			r.reunite(part, s)
		}
	}
	for _, q := range home.store.all() {
		if q.virtual || q.role == asSubscription && q.isDurable() {
			for _, shard := range home.home.shardsFeeding(q) {
				r.shards[shard].bind(q)
			}
		}
	}
}

// bind does at once what home would ask by courier, since a producer could be quicker than that.
func (s *stopped) bind(q *queue) {
	if s.entryFull() {
		s.write()
	}
	if q.virtual {
		s.mover.relay(q.address, q.bound())
	} else if s.subscriptions.named[q.subscriptionName()] == nil {
		s.store.create(q.spec)
	}
}

// reunite lets the consumers of a durable subscription find a part of it, unless home has surely deleted it.
func (r *reconciliation) reunite(part *queue, s *stopped) {
	home := r.shards[link.Home]
	q := home.subscriptions.named[part.subscriptionName()]
	switch {
	case !part.isDurable():
		return
	case q == nil && home.Complete:
		s.subscriptions.dropPart(part)
		return
	case q == nil:
		q = home.store.create(part.spec)
	}
	if messages, _, _ := part.depth(); messages > 0 && !slices.Contains(home.home.shardsFeeding(q), s.Shard) {
		q.scattered = true
		home.store.redefine(q)
	}
}

// journeyOf puts a queue that no copy has, and that home does not list, at home.
func (r *reconciliation) journeyOf(address message.Address) journey {
	type holder struct {
		*queue
		shard link.ShardID
	}
	var holders []holder
	for _, s := range r.shards {
		if d := s.directory.find(address); d != nil && d.phase < away {
			holders = append(holders, holder{d, s.Shard})
		}
	}
	// The queue's latest shard comes last. No queue moves to home.
	slices.SortStableFunc(holders, func(a, b holder) int {
		return cmp.Or(cmp.Compare(min(a.shard, 1), min(b.shard, 1)), cmp.Compare(number(a.phase == arriving), number(b.phase == arriving)),
			cmp.Compare(a.created, b.created))
	})
	for _, h := range slices.Backward(holders) {
		if !h.here() {
			return journey{h.shard, h.host}
		}
	}
	if way, ending := r.ending[address]; ending {
		return way
	}
	switch n, listed := len(holders), r.shards[link.Home].directory.find(address); {
	case n > 1:
		return journey{holders[n-2].shard, holders[n-1].shard}
	case n == 1:
		return journey{link.Nowhere, holders[0].shard}
	case listed != nil:
		return journey{link.Nowhere, listed.bound()}
	}
	return journey{link.Nowhere, link.Home}
}

// settleQueue puts a shard's record of a queue into the phase that a journey gives it.
func (s *stopped) settleQueue(address message.Address, way journey) {
	d, moving := s.directory.find(address), way.from != link.Nowhere
	want := spec{role: asDestination, address: address, phase: away, host: way.to}
	switch {
	case s.Shard == way.to && moving:
		want.phase = arriving
	case s.Shard == way.to:
		want.phase = hosted
	case s.Shard == way.from:
		want.phase = leaving
	case s.atHome() && moving:
		want.phase, want.host, want.next = switching, way.from, way.to
	case !s.atHome() && (d == nil || d.phase == away && d.host == link.Home):
		return // Whatever it gets goes by way of home, and so behind what is already on that way.
	}
	if s.entryFull() {
		s.write()
	}
	if d == nil {
		s.store.create(want)
	} else if d.phase != want.phase || d.host != want.host || d.next != want.next || d.underWay {
		d.underWay = false
		s.mover.setPhase(d, want.phase, want.host, want.next)
	}
}

// dropArrived removes from a leaving queue the messages that its new shard has too, because that copy is the newer one.
// A message keeps its time of arrival when it moves, so only those with the same time have to be read.
func (s *stopped) dropArrived(address message.Address, to *stopped) {
	leaving, arriving := s.directory.find(address), to.directory.find(address)
	unread := map[int64][]index.Key{}
	for _, lane := range arriving.Lanes {
		for p, k := range to.messages(arriving, lane.Number) {
			unread[p.Ref(k).Time] = append(unread[p.Ref(k).Time], k)
		}
	}
	arrived := map[likeness]int{}
	for _, lane := range leaving.Lanes {
		for p, k := range s.messages(leaving, lane.Number) {
			at := p.Ref(k).Time
			keys, twins := unread[at]
			if !twins {
				continue
			}
			for _, twin := range keys {
				arrived[to.likenessOf(arriving, twin)]++
			}
			unread[at] = nil
			if like := s.likenessOf(leaving, k); arrived[like] > 0 {
				arrived[like]--
				s.store.remove(leaving, p, k)
			}
		}
	}
}

// likeness is the same for a message on both shards of its move.
type likeness struct {
	id      message.ID
	arrived int64
	body    uint32
}

func (s *stopped) likenessOf(q *queue, k index.Key) likeness {
	p := s.find(q, k)
	m := s.decode(s.body(p, k))
	return likeness{m.ID, p.Ref(k).Time, crc32.ChecksumIEEE(m.Body)}
}
