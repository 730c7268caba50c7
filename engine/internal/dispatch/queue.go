package dispatch

import (
	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/policy"
)

// queue is the leader's view of a state.Queue, whatever its role.
type queue struct {
	*state.Queue
	spec
	rules   *policy.Rules
	topic   bool
	virtual bool  // a consumer queue of a virtual topic
	broken  error // its spec could not be understood
	gone    bool

	// Delivering.
	taps      []*tap // in the order of their subscription
	browsers  []*tap
	exclusive *tap
	dealer    *dealer    // while there are taps
	absent    int        // taps whose edge has yet to claim what it holds
	gate      seglog.Pos // no delivery leaves before this byte is committed
	held      int64
	flying    struct{ messages, bytes int64 } // the held ones that are with consumers
	leased    bool                            // it is among the leases
	pace      index.Key                       // deliveries since the last tick
	waits     waits
	retries   retries
	surveyed  surveyMark

	// Scheduling its work.
	prompt, deferred bool  // it is in that list of the agenda
	lateSince        int64 // since when its turns have been too short for its deliveries
	stalled          bool  // it has more to deliver, but waits for a load or for claims
	loading          bool
	queued           bool // for its turn to load
	sweeps           sweeps
	timer            int // its place in Leader.timers, from 1

	// Taking messages.
	routes   routes  // of a destination
	filter   *filter // of a subscription
	blocked  []blockedSender
	fullAt   int64
	lastUsed int64

	parking
	moving
	transaction *transaction
	courier     *courier
}

var noRules = &policy.Rules{}

func (l *Leader) create(s spec) *queue {
	s.created = l.now
	encoded := s.encode()
	q := l.adopt(l.log.Create(encoded), decodeSpec(encoded))
	q.gate = l.log.Written()
	return q
}

// adopt files a queue, new or inherited, wherever its role has it looked up.
func (l *Leader) adopt(stored *state.Queue, s spec) *queue {
	q := &queue{Queue: stored, spec: s, lastUsed: l.now}
	l.queues[q.ID] = q
	e := l.findEdge(s.edge)
	switch s.role {
	case asDestination:
		l.adoptDestination(q)
	case asSubscription:
		l.adoptSubscription(q)
	case asCohort:
		l.adoptCohortQueue(q)
	case asSchedule:
		l.schedule = q
	case asChores:
		l.chores[q.address] = q
	case asCourier:
		l.adoptCourier(q)
	case asTransaction:
		l.adoptTransaction(q, e)
	case asFeed, asUpload:
		switch {
		case e == nil:
			q.broken = errDangling
		case s.role == asFeed:
			l.adoptFeed(q, e)
		default:
			e.uploads[s.number] = q
		}
	}
	l.applyRules(q)
	return q
}

// drop removes a queue with whatever it holds.
func (l *Leader) drop(q *queue) {
	l.loose.bytes -= q.LooseBytes()
	l.log.Drop(q.Queue)
	l.timers.cancel(q)
	l.unblock(q, 1)
	q.gone = true
	delete(l.queues, q.ID)
	delete(l.loose.queues, q)
	delete(l.mortal, q)
	delete(l.leavers, q)
	l.countPlaced(q, -1)
}

// free is the number of messages that nobody holds.
func (q *queue) free() int64 { return q.Length - q.held }

func (l *Leader) serve(q *queue) {
	switch {
	case q.gone:
	case q.role == asChores:
		l.doChores(q)
	case q.role == asSchedule:
		if l.mayMove(q) {
			l.runSchedule(q)
		}
		l.wakeMoving() // which may have been waiting to read it
	case q.role == asCourier:
		l.runCourier(q.courier)
	case q.role == asCohort:
		l.serveCohort(q)
	case !q.here():
		l.sweep(q)
		l.dispatch(q)
		l.turns.renew()
		l.passOn(q)
	default:
		if q.cohort != nil {
			l.followCohort(q)
			l.turns.renew()
		}
		l.sweep(q)
		l.dispatch(q)
		l.enforceLimits(q)
	}
}

// nextKey is the key of the next message in a lane.
func (l *Leader) nextKey(q *queue, lane int) index.Key {
	return max(q.Lane(lane).Next, index.FirstKey(lane, l.Term))
}

// enqueue adds a message to one queue.
func (l *Leader) enqueue(q *queue, p *parcel) {
	ref, lane := &p.ref, p.lane
	if q.role != asDestination && q.role != asSubscription && q.role != asChores || q.topic {
		lane = 0 // these are in order of arrival
	}
	var page *index.Page
	if k := l.nextKey(q, lane); p.loose && l.mayStayLoose(q, p) {
		page = l.putLoose(q, k, p)
	} else {
		l.spill(q)
		if ref.Pos == 0 {
			at := l.log.Body(p.data)
			ref.Pos, ref.Len = at.Pos, at.Len
		}
		page = l.log.Put(q.Queue, k, ref, p.chunks)
		if q.role == asCohort {
			q.cohort.spans.count(k, ref, 1)
		}
		if p.amendment != nil {
			l.log.Amend(q.Queue, page, k, p.amendment)
		}
	}
	if ref.Flags&index.Unfiltered != 0 {
		l.watch(q, page, l.now)
	} else if ref.Due != 0 {
		l.watch(q, page, ref.Due)
	}
	l.wake(q)
}

// remove takes out a message that nobody holds.
func (l *Leader) remove(q *queue, p *index.Page, k index.Key) {
	ref := p.Ref(k)
	if ref.Pos == 0 {
		l.loose.bytes -= int64(ref.Size)
	}
	if q.role == asCohort {
		q.cohort.spans.count(k, ref, -1)
	}
	l.log.Remove(q.Queue, p, k, ref)
	q.lastUsed = l.now
	if len(q.blocked) > 0 {
		l.wake(q)
	}
}

// ends lists the key after the last of each lane.
func (q *queue) ends() (ends []index.Key) {
	for _, lane := range q.Lanes {
		ends = append(ends, lane.Next)
	}
	return ends
}

// oldest finds the message that has been in a queue longest, and when it came.
func (q *queue) oldest(free bool) (page *index.Page, key index.Key, since int64) {
	for _, lane := range q.Lanes {
		if p, k := lane.Seek(0, free); p != nil {
			if t := arrival(p, k); page == nil || t <= since { // on a tie, the lower priority
				page, key, since = p, k, t
			}
		}
	}
	return page, key, since
}

// arrival is when a message was enqueued or, if its page is cold, a time not after that.
func arrival(p *index.Page, k index.Key) int64 {
	if p.Cold() {
		return p.Time
	}
	return p.Ref(k).Time
}
