package dispatch

import (
	"fmt"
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
	arriving       // here, but not yet open to producers
	leaving
	sealed
	away      // on another shard, to which it passes on whatever it gets
	switching // at home: moving between two other shards, so what it gets has to wait
)

const (
	// moveRate bounds the backlog that leaves a shard, in bytes a second. What arrives meanwhile comes on top.
	moveRate = 32 << 20
	// A producer that is slow to leave must not keep the others waiting, so the seal is broken after a while.
	sealPatience = 2000
	resealAfter  = 5000
)

// moving is a leader's progress with a queue that is leaving.
type moving struct {
	backlog     int64 // bytes that were waiting at the start and have yet to go
	deadline    int64 // for the seal, or for breaking it
	dismissedAt int64
	jobs        jobsMoving
	// fences holds the messages back until the edges have the last deliveries from here. Those could otherwise
	// be overtaken by the first ones from the new shard.
	fences map[*edge]uint64
}

func (s *spec) here() bool    { return s.phase <= arriving }
func (s *spec) accepts() bool { return s.phase == hosted || s.phase == leaving }

// inTransit reports, at home, whether a move is under way.
func (s *spec) inTransit() bool { return s.phase != hosted && s.phase != away || s.ending }

// bound is the shard that has the queue, or will.
func (s *spec) bound() link.ShardID {
	if s.phase == switching {
		return s.next
	}
	return s.host
}

func (l *Leader) setPhase(d *queue, p phase, host, next link.ShardID) {
	l.countPlaced(d, -1)
	d.phase, d.host, d.next = p, host, next
	l.countPlaced(d, 1)
	l.log.Define(d.ID, d.encode())
	l.followPhase(d)
}

func (l *Leader) followPhase(d *queue) {
	delete(l.leavers, d)
	if d.phase == leaving || d.phase == sealed {
		put(&l.leavers, d, struct{}{})
	}
	l.followMortality(d)
	l.wake(d)
}

func (l *Leader) wakeMoving() {
	for _, d := range inOrder(l.leavers) {
		l.wake(d)
	}
}

// host makes sure that a queue is here, on a shard other than home.
func (l *Leader) host(address message.Address, p phase) *queue {
	d, _ := l.destination(address, nil)
	d.lastUsed = l.now
	if d.phase != p {
		l.setPhase(d, p, l.Shard, 0)
	}
	l.tapListeners(d)
	return d
}

// Move starts to move a queue to another shard. It is for home's leader to call.
func (l *Leader) Move(address message.Address, to link.ShardID) error {
	d := l.destinations[address]
	switch {
	case d == nil || address.Scheme() != message.Queue:
		return fmt.Errorf("there is no queue %q", address.Name())
	case !slices.ContainsFunc(l.shards, func(s ShardLoad) bool { return s.ID == to }):
		return fmt.Errorf("shard %d takes no queues", to)
	case d.bound() == to:
		return nil
	case d.inTransit():
		return fmt.Errorf("queue %q is moving already", address.Name())
	case d.paused:
		return fmt.Errorf("queue %q is paused: resume it first", address.Name())
	case len(d.browsers) > 0:
		return fmt.Errorf("queue %q is being browsed: try again when its browsers have left", address.Name())
	case turnsAway(d.rules):
		return fmt.Errorf("queue %q has a limit that blocks or rejects, which could not be kept while it moved", address.Name())
	case d.phase == hosted:
		l.leave(d, to)
	default:
		l.post(d.host, address, errandLeave, numbers(uint64(to)))
		l.setPhase(d, switching, d.host, to)
	}
	for _, t := range d.taps {
		l.refer(t)
	}
	l.Log.Info("moving a queue", "queue", address.Name(), "shard", to)
	return nil
}

func (l *Leader) leave(d *queue, to link.ShardID) {
	l.spill(d)
	l.post(to, d.address, errandExpect, nil)
	d.moving = moving{backlog: d.Bytes()}
	d.releaseGroups()
	l.setPhase(d, leaving, to, 0)
	for _, t := range d.taps {
		if e := t.consumer.edge; d.fences[e] == 0 {
			e.fences++
			put(&d.fences, e, e.fences)
			l.tell(e, link.Event{Kind: link.Fence, Count: e.fences})
		}
	}
}

// passOn forwards what is waiting in a queue that is not here, and takes its move a step further.
func (l *Leader) passOn(d *queue) {
	maps.DeleteFunc(d.fences, func(e *edge, fence uint64) bool { return e.departed || e.fenced >= fence })
	if d.phase == switching || len(d.fences) > 0 {
		return
	}
	emptied := l.pump(d)
	switch {
	case d.phase == leaving && (emptied || d.backlog <= 0) && l.now >= d.deadline && !l.inTransaction(d):
		if l.handOverDistantJobs(d) {
			d.deadline = l.now + sealPatience
			l.setPhase(d, sealed, d.host, 0)
		}
	case d.phase != sealed:
	case l.dismissCarriers(d) || l.inTransaction(d):
		if l.now >= d.deadline {
			d.deadline = l.now + resealAfter
			l.setPhase(d, leaving, d.host, 0)
		}
	case emptied && l.handOverLastJobs(d):
		l.handOverCounters(d)
		l.post(d.host, d.address, errandEnd, nil)
		d.ending = l.atHome()
		l.setPhase(d, away, d.host, 0)
	}
}

// pump reports whether nothing is left but what is held.
func (l *Leader) pump(d *queue) (emptied bool) {
	for _, lane := range d.Lanes {
		for p, k := lane.Seek(0, true); p != nil; p, k = lane.Seek(k+1, true) {
			if d.absent > 0 && k < lane.Suspect {
				return false // an edge may yet claim it
			}
			if d.phase == leaving && (l.moveBudget <= 0 || l.courierTo(d.host).Bytes() > courierWindow) || !l.proceed(d, p) {
				return false
			}
			parcel, task := l.repack(d, p, k), errandPublish
			if ref := p.Ref(k); ref.Flags&index.Passing == 0 {
				parcel.ref.Time, task = ref.Time, errandMove
				if mark, redelivered := history(lane, p, k); redelivered {
					task = task.withHistory(mark)
				}
			}
			if d.phase == leaving && d.backlog > 0 {
				d.backlog, l.moveBudget = d.backlog-int64(parcel.ref.Size), l.moveBudget-int64(parcel.ref.Size)
			}
			l.forward(d.host, d.address, task, &parcel)
			l.remove(d, p, k)
		}
	}
	return true
}

// inTransaction reports whether a transaction has yet to put messages into a queue.
func (l *Leader) inTransaction(d *queue) bool {
	for _, tx := range l.transactions {
		if _, sends := tx.placeOf[d.address]; sends {
			return true
		}
	}
	return false
}

func (l *Leader) handOverCounters(d *queue) {
	if d.Counters == (state.Counters{}) {
		return
	}
	var w packed.Writer
	for counter, n := range d.Counters {
		w = w.Int(n)
		l.log.Count(d.Queue, state.Counter(counter), -n)
	}
	l.post(d.host, d.address, errandCounters, w)
}

func (l *Leader) arrived(d *queue, at link.ShardID) {
	if d != nil && d.bound() == at {
		d.ending = false
		l.setPhase(d, away, at, 0)
		for _, t := range d.browsers {
			l.beginBrowse(t.consumer)
		}
	}
}

// removedFrom follows the removal of an idle queue by its shard, unless it has come into use meanwhile.
func (l *Leader) removedFrom(d *queue, shard link.ShardID) {
	switch {
	case d == nil || d.phase != away || d.host != shard:
	case d.Length > 0 || len(d.taps)+len(d.browsers) > 0:
		l.post(shard, d.address, errandHost, nil)
	default:
		l.removeDestination(d)
	}
}

// QueueLoad describes a queue to whoever balances the shards.
type QueueLoad struct {
	Address         message.Address
	Number          uint64 // on its shard, where older queues have lower ones
	Messages, Bytes int64
	Enqueued        int64 // ever
	// Together names the queues that a policy keeps on one shard with this one.
	Together string
	// Pinned says that it should stay: it is paused, or has a limit that turns producers away, message groups, an
	// exclusive consumer or a browser.
	Pinned   bool
	Arriving bool
	// Leaving says that it is on its way to shard To. Messages and Bytes are then what is still here.
	Leaving bool
	To      link.ShardID
}

// Queues adds to a list the queues that this shard has, or is still handing over.
func (l *Leader) Queues(loads *[]QueueLoad) Census {
	return census(l, slices.Clone(l.names.list), func(d *queue) {
		if d.gone || d.address.Scheme() != message.Queue || d.phase >= away {
			return
		}
		*loads = append(*loads, QueueLoad{Address: d.address, Number: d.ID, Messages: d.Length, Bytes: d.Bytes(), Enqueued: d.Counters[state.Enqueued],
			Together: d.rules.Together, Pinned: turnsAway(d.rules) || d.dealer != nil && d.dealer.owned > 0 || d.exclusive != nil || d.paused || len(d.browsers) > 0,
			Arriving: d.phase == arriving, Leaving: !d.here(), To: d.host})
	})
}
