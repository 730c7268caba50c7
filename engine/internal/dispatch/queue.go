package dispatch

import (
	"github.com/sluicemq/sluice/engine/internal/index"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/internal/stats"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message/trace"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/internal/waits"
)

// queue is the leader's view of a state.Queue. Whatever has to wait is kept in one, so its spec names a role, and the
// part that keeps that role has whatever else the role needs.
type queue struct {
	*state.Queue
	spec
	rules    *policy.Rules
	gone     bool // It has been dropped.
	lastUsed int64
	lent     map[link.ShardID]loan // what home has lent it to in this term
	traced   trace.Tally

	deliveries
	turnTaking
	timeIndex
	backPressure
	destination
	subscriber
}

// deliveries is the state of a queue that has consumers.
type deliveries struct {
	receivers  []*receiver // in the order in which their consumers subscribed
	browsers   []*receiver
	exclusive  *receiver
	balancer   *balancer  // It is nil while there are no receivers.
	halts      int        // the number of transactions in doubt that may yet return messages to it
	unclaimed  int        // the number of receivers whose edge has yet to claim what it holds
	gate       seglog.Pos // No delivery leaves before this byte is committed.
	held       int64      // the messages that are with consumers or transactions, or in a back-off
	inFlight   amount     // those of them that are with consumers
	recent     index.Key  // roughly the number of deliveries since the last tick
	leased     bool       // It is listed among the leases.
	waits      stats.Waits
	histograms *waits.Recent // It is nil while the queue is idle.
	retries    retries
}

// turnTaking is how a queue stands in the agenda and with the loader.
type turnTaking struct {
	prompt, deferred bool // It is in that list of the agenda.
	stalled          bool // It has more to deliver, but waits for a load or for claims.
	loading          bool
	queued           bool // It waits for its turn to load.
}

// timeIndex lists a queue's pages by when they next need a sweep.
type timeIndex struct {
	sweeps sweeps
	timer  int // its position among the sweeper's timers, from 1, or zero
}

// backPressure is the state of a queue that is at one of its limits.
type backPressure struct {
	blocked   []blockedSender
	fullAt    int64 // when the last advisory said that it is full
	lateSince int64 // since when its turns have been too short for its deliveries
}

// destination is the state of a queue or a topic that clients name.
type destination struct {
	topic    bool
	virtual  bool // It is a consumer queue of a virtual topic.
	bindings bindings
	route    *policy.Route // It is worked out when it is first needed.
	standby
	meter        meter
	lastChange   changeMark
	publishedAt  int64 // when it last had a message
	redirectedAt int64 // when its producers were last asked to locate it again
}

// subscriber is the state of a subscription's queue, or of a cohort's.
type subscriber struct {
	filter *filter
	// advisories says that it has no other messages.
	advisories bool
	withheld   bool // A consumer has yet to be sent to the other shards.
	parking
}

var noRules = &policy.Rules{}

// isDurable is true of a durable subscription's queue, and of a cohort's.
func (q *queue) isDurable() bool { return q.filter != nil && q.filter.Durable }

// free is the number of messages that nobody holds.
func (q *queue) free() int64 { return q.Length - q.held }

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
			if t := arrival(p, k); page == nil || t <= since { // On a tie, the lower priority is taken.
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

// readerCount is the number of a queue's consumers and browsers, attached or standing by.
func (q *queue) readerCount() int { return len(q.receivers) + len(q.browsers) + q.standingBy() }
