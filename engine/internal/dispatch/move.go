package dispatch

import (
	"maps"
	"slices"

	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/packed"
)

// phase is how a queue stands to this shard. A move goes like this, with the queue in use throughout:
//
//  1. Home sends the consumers to the new shard, and asks the old one to leave.
//  2. The old one delivers no more. It still takes messages, and forwards them all in order. The new one
//     delivers them as they come, but takes none from producers.
//  3. Once the backlog has gone, the old one is sealed: it asks the producers to leave, forwards the last
//     messages and the scheduled ones, and tells the new one, which tells home. The producers, who have paused, then find it there.
//
// What consumers held stays behind until it is settled. If it comes back, it follows.
type phase uint8

const (
	hosted   phase = iota
	arriving       // It is here, but not yet open to producers.
	leaving
	sealed
	away      // It is on another shard, and whatever it gets here is passed on.
	switching // Home sees it moving between two other shards, so what it gets has to wait.
)

const (
	// moveRate bounds the backlog that leaves a shard, in bytes a second. What arrives meanwhile comes on top.
	moveRate = 32 << 20
	// A producer that is slow to leave must not keep the others waiting, so the seal is broken after a while.
	sealPatience = 2000
	resealAfter  = 5000
)

// mover takes the queues that are leaving this shard through the phases of their moves.
type mover struct {
	*term
	agenda       *agenda
	cache        *cache
	cohorts      *cohorts
	consumers    *consumers
	couriers     *couriers
	directory    *directory
	duplicates   *duplicates
	edges        *edges
	loader       *loader
	producers    *producers
	reaper       *reaper
	scheduler    *scheduler
	senders      *senders
	site         site
	store        *store
	topics       *topics
	transactions *transactions

	leavers map[*queue]*move // the queues that are leaving or sealed
	budget  int64            // the bytes of backlog that may still leave before the next tick
}

// move is a leader's progress with a queue that is leaving.
type move struct {
	backlog  int64 // the bytes that were waiting at the start and have yet to go
	deadline int64 // when the queue may be sealed or, once it is, when the seal is broken
	jobs     jobsMoving
	keys     map[*queue]uint64 // the last block of duplicate keys that has gone, of the destination or a subscription to it
	// fences holds the messages back until the edges have the last deliveries from here. Those could otherwise
	// be overtaken by the first ones from the new shard.
	fences map[*edge]uint64

	// copies has where each courier ended once it had the copies that a topic had published by the time copiesOf.
	copies   map[link.ShardID]index.Key
	copiesOf int64
}

func (s *spec) here() bool    { return s.phase <= arriving }
func (s *spec) leaving() bool { return s.phase == leaving || s.phase == sealed }
func (s *spec) accepts() bool { return s.phase == hosted || s.phase == leaving }

// bound is the shard that has the queue, or will.
func (s *spec) bound() link.ShardID {
	if s.phase == switching {
		return s.next
	}
	return s.host
}

func (mv *mover) setPhase(d *queue, p phase, host, next link.ShardID) {
	mv.site.countPlaced(d, -1)
	d.phase, d.host, d.next = p, host, next
	mv.site.countPlaced(d, 1)
	mv.store.redefine(d)
	mv.directory.changed(d)
	if d.topic {
		mv.topics.invalidate()
	}
	mv.followPhase(d)
}

// followPhase is for a queue that is inherited, or whose phase has changed.
func (mv *mover) followPhase(d *queue) {
	if d.phase != leaving && d.phase != sealed {
		mv.forget(d)
	} else if mv.leavers[d] == nil {
		put(&mv.leavers, d, &move{backlog: d.Bytes(), keys: map[*queue]uint64{}})
	}
	mv.reaper.track(d)
	mv.agenda.wake(d)
}

func (mv *mover) forget(d *queue) { delete(mv.leavers, d) }

func (mv *mover) tick() {
	mv.budget = min(mv.budget, 0) + moveRate*tickEvery/1000
	mv.wakeAll()
}

func (mv *mover) wakeAll() {
	for _, d := range inOrder(mv.leavers) {
		mv.agenda.wake(d)
	}
}

// host makes sure that a queue is here, on a shard other than home.
func (mv *mover) host(address message.Address, p phase) *queue {
	d, _ := mv.directory.provide(address, nil)
	d.lastUsed = mv.now
	if d.phase != p {
		mv.setPhase(d, p, mv.Shard, 0)
	}
	mv.consumers.attachListeners(d)
	return d
}

// relay has what a destination gets here go straight to its shard, unless it is still here.
func (mv *mover) relay(address message.Address, to link.ShardID) {
	if d, _ := mv.directory.provide(address, nil); d.phase == away && d.host != to && to != mv.Shard {
		mv.setPhase(d, away, to, 0)
	}
}

func (mv *mover) leave(d *queue, to link.ShardID) {
	mv.store.spill(d)
	if !d.topic {
		mv.couriers.post(to, d.address, opExpect, nil)
	}
	d.releaseGroups()
	mv.setPhase(d, leaving, to, 0)
	m := mv.leavers[d]
	for _, r := range d.receivers {
		if e := r.consumer.edge; m.fences[e] == 0 {
			e.fences++
			put(&m.fences, e, e.fences)
			mv.tell(e, link.Event{Kind: link.Fence, Count: e.fences})
		}
	}
}

// passOn forwards what is waiting in a queue that is not here, and takes its move a step further.
func (mv *mover) passOn(d *queue) {
	m := mv.leavers[d]
	if m == nil {
		if d.phase == away {
			mv.forwardBacklog(d, nil)
		}
		return
	}
	if d.retains() {
		mv.catchUp(d, m)
		return
	}
	maps.DeleteFunc(m.fences, func(e *edge, fence uint64) bool { return e.departed || e.fenced >= fence })
	if len(m.fences) > 0 {
		return
	}
	emptied := mv.forwardBacklog(d, m)
	if d.phase == sealed {
		mv.finish(d, m, emptied)
	} else if (emptied || m.backlog <= 0) && mv.now >= m.deadline && !mv.transactions.sendTo(d) && mv.edges.allBack() {
		mv.seal(d, m)
	}
}

func (mv *mover) seal(d *queue, m *move) {
	if mv.scheduler.handOverDistantJobs(d, &m.jobs) {
		m.deadline = mv.now + sealPatience
		mv.setPhase(d, sealed, d.host, 0)
	}
}

// finish ends the move of a sealed queue once its producers have left and all that it had has gone.
func (mv *mover) finish(d *queue, m *move, emptied bool) {
	hasProducers := mv.producers.redirectProducers(d)
	if hasProducers || mv.transactions.sendTo(d) {
		if mv.now >= m.deadline && !d.topic {
			m.deadline = mv.now + resealAfter
			mv.setPhase(d, leaving, d.host, 0)
		}
		return
	}
	if !emptied || !mv.scheduler.handOverLastJobs(d, &m.jobs) {
		return
	}
	if !mv.handOverKeys(d, m) {
		mv.agenda.wake(d)
		return
	}
	mv.duplicates.forget(d)
	mv.handOverCounters(d)
	mv.senders.handOver(d)
	mv.couriers.post(d.host, d.address, opEnd, nil)
	d.underWay = mv.atHome() // Only home is told when the queue has arrived.
	mv.setPhase(d, away, d.host, 0)
}

// handOverKeys reports whether it has finished.
func (mv *mover) handOverKeys(d *queue, m *move) bool {
	windows := []*queue{d}
	for q := range mv.cohorts.queuesOf(d) {
		if q.isDurable() {
			windows = append(windows, q)
		}
	}
	return !slices.ContainsFunc(oldestFirst(windows), func(q *queue) bool { return !mv.duplicates.handOver(q, d, m.keys) })
}

// forwardBacklog reports whether nothing is left but what is held.
func (mv *mover) forwardBacklog(d *queue, m *move) (emptied bool) {
	for _, lane := range d.Lanes {
		for p, k := lane.Seek(0, true); p != nil; p, k = lane.Seek(k+1, true) {
			if d.unclaimed > 0 && k < lane.Suspect {
				return false // An edge may yet claim the message.
			}
			if d.phase == leaving && (mv.budget <= 0 || mv.couriers.to(d.host).Bytes() > courierWindow) || !mv.loader.proceed(d, p) {
				return false
			}
			parcel, task := mv.cache.repack(d, p, k), opPublish
			if ref := p.Ref(k); ref.Flags&index.Passing == 0 {
				parcel.ref.Time = ref.Time
				task = opMove
				if mark, redelivered := history(lane, p, k); redelivered {
					task = task.withHistory(mark)
				}
			}
			if d.phase == leaving && m.backlog > 0 {
				m.backlog -= int64(parcel.ref.Size)
				mv.budget -= int64(parcel.ref.Size)
			}
			mv.couriers.forward(d.host, d.address, task, &parcel)
			mv.store.remove(d, p, k)
		}
	}
	return true
}

func (mv *mover) handOverCounters(d *queue) {
	if d.Counters == (state.Counters{}) {
		return
	}
	var w packed.Writer
	for counter, n := range d.Counters {
		w = w.Int(n)
		mv.log.Count(d.Queue, state.Counter(counter), -n)
	}
	mv.couriers.post(d.host, d.address, opCounters, w)
}

// QueueLoad describes a queue or a topic to whoever balances the shards.
type QueueLoad struct {
	Address         message.Address
	Number          uint64 // its id on its shard, where older queues have lower ones
	Messages, Bytes int64
	Enqueued        int64 // the messages that it has ever had
	// Together names the destinations that are kept on one shard with this one.
	Together string
	// Pinned says that it should stay: it is paused, or has a limit that turns producers away, message groups, an
	// exclusive consumer or a browser that has not finished. describeTopic and hasTopicOf give more reasons.
	Pinned   bool
	Arriving bool
	// Leaving says that it is on its way to shard To. Messages and Bytes are then what is still here.
	Leaving bool
	To      link.ShardID
}

// queues adds to a list the queues that this shard has, or is still handing over.
func (mv *mover) queues(loads *[]QueueLoad) Walk {
	all := mv.directory.all()
	*loads = slices.Grow(*loads, len(all))
	return walk(mv.term, all, func(d *queue) {
		if d.gone || !isPlaced(d.address) || d.phase >= away {
			return
		}
		load := QueueLoad{Address: d.address, Number: d.ID, Messages: d.Length, Bytes: d.Bytes(), Enqueued: d.Counters[state.Enqueued],
			Together: companyOf(d.address, d.rules), Arriving: d.phase == arriving, Leaving: !d.here(), To: d.host}
		if d.topic {
			mv.describeTopic(d, &load)
		} else {
			load.Pinned = limitsProducers(d.rules) || d.balancer != nil && d.balancer.owned > 0 || d.exclusive != nil || d.paused || d.isBrowsed() ||
				d.virtual && !mv.atHome() && !mv.hasTopicOf(d)
		}
		*loads = append(*loads, load)
	})
}
