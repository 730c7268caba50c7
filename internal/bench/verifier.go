package bench

import (
	"fmt"
	"math"
	"math/bits"
	"sync"
	"time"
)

// verifier checks each delivery against what was sent, and holds producers back that are too far ahead.
type verifier struct {
	shape *Shape
	lanes int64

	mu        sync.Mutex
	accounts  []account // There is one for each producer.
	delivered int64
	lastAt    time.Duration
	timedFrom time.Duration // Messages that were due before this belong to the warm-up.
	latency   histogram
	owners    map[groupKey]*consumer
}

// account is what has become of one producer's messages.
type account struct {
	tallies []tally // There is one for each audience.
	// The producer is woken once every tally has reached wakeAt, and short counts those that have not.
	wakeAt int64
	short  int
	wake   func()
}

// tally is what one audience has received of one producer.
type tally struct {
	count  int64
	seen   sequenceSet
	latest []int64 // It has each lane's latest sequence number plus one, and is nil if no order is promised.
}

// consumer is one subscription. An audience is the consumers that share one copy of the messages: all those of a
// queue, or one subscriber of a topic.
type consumer struct {
	destination, index, audience int
}

type groupKey struct{ destination, audience, group int }

// receipt is a message whose body was intact.
type receipt struct {
	stamp
	by *consumer
}

func newVerifier(s *Shape) *verifier {
	v := &verifier{shape: s, lanes: int64(s.lanes()), accounts: make([]account, s.Destinations*s.Producers), owners: map[groupKey]*consumer{}}
	oneConsumerALane := s.Kind != Queue || s.Consumers == 1 || s.Selectors || s.Groups > 0
	for i := range v.accounts {
		v.accounts[i].tallies = make([]tally, s.audiences())
		for j := 0; oneConsumerALane && s.Delay == 0 && j < s.audiences(); j++ {
			v.accounts[i].tallies[j].latest = make([]int64, v.lanes)
		}
	}
	return v
}

// enter records what arrived at one moment, and returns the first thing that is wrong with it.
func (v *verifier) enter(receipts []receipt, now time.Duration) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	for i := range receipts {
		r := &receipts[i]
		if fault, how := v.check(r, now); fault != "" {
			return fmt.Errorf("%s: message %d of producer %d %s", fault, r.sequence+1, r.producer+1, how)
		} else if r.due >= v.timedFrom {
			v.latency.add(now - r.due - v.shape.Delay)
		}
	}
	v.delivered += int64(len(receipts))
	v.lastAt = now
	return nil
}

func (v *verifier) check(r *receipt, now time.Duration) (fault, how string) {
	s, a, lane := v.shape, &v.accounts[r.producer], 0
	if v.lanes > 1 {
		lane = int(r.sequence % v.lanes)
	}
	t := &a.tallies[r.by.audience]
	fresh := t.seen.add(r.sequence)
	owned := s.Groups == 0 || v.claim(r.by, s.group(lane))
	switch {
	case uint(int(r.producer)-r.by.destination*s.Producers) >= uint(s.Producers):
		return "misrouted", "reached a consumer of another destination"
	case s.Selectors && s.part(lane) != r.by.index:
		return "misrouted", "reached a consumer whose selector does not match it"
	case !fresh:
		return "repeated", "came twice"
	case !owned:
		return "misrouted", "reached another consumer than the rest of its group"
	case now-r.due < s.Delay/2: // Some brokers round the time.
		return "early", fmt.Sprintf("came after %s, though it was to be held back for %s", now-r.due, s.Delay)
	case t.latest != nil && t.latest[lane] > r.sequence:
		return "reordered", fmt.Sprintf("came after message %d", t.latest[lane])
	case t.latest != nil:
		t.latest[lane] = r.sequence + 1
	}
	t.count++
	if t.count == a.wakeAt {
		a.short--
		if a.short == 0 {
			a.wake()
		}
	}
	return "", ""
}

// claim gives a group to a consumer unless it has an owner, and reports whether the consumer owns it.
func (v *verifier) claim(c *consumer, group int) bool {
	key := groupKey{c.destination, c.audience, group}
	owner, taken := v.owners[key]
	if !taken {
		v.owners[key] = c
	}
	return !taken || owner == c
}

// allowance is how many more messages a producer may send. If none, wake is called once there is a batch's worth.
func (v *verifier) allowance(producer uint32, sent int64, wake func()) int64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	a, ahead := &v.accounts[producer], int64(v.shape.Ahead)
	slowest := int64(math.MaxInt64)
	a.wakeAt = sent - ahead + min(smallestBatch(ahead), ahead-int64(max(v.shape.Transaction-1, 0)))
	a.short = 0
	a.wake = wake
	for i := range a.tallies {
		slowest = min(slowest, a.tallies[i].count)
		if a.tallies[i].count < a.wakeAt {
			a.short++
		}
	}
	if a.short > 0 {
		return 0
	}
	return slowest + ahead - sent
}

// smallestBatch is how much of a window must be free before it is used. Otherwise a broker that answers message by
// message would be sent a packet for each.
func smallestBatch(window int64) int64 { return max(window/8, 1) }

func (v *verifier) progress() (delivered int64, lastAt time.Duration) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.delivered, v.lastAt
}

// firstMissing names a message of a producer that some audience lacks, counting from one. It is zero if none does.
func (v *verifier) firstMissing(producer uint32, sent int64) int64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, t := range v.accounts[producer].tallies {
		if t.count < sent {
			return t.seen.firstMissing() + 1
		}
	}
	return 0
}

// sequenceSet is a set of numbers that takes room only from the first one that it lacks.
type sequenceSet struct {
	dropped int64 // It counts the words before the first, all of which were full.
	full    int   // It counts the full words at the start.
	words   []uint64
}

// add reports whether n is new.
func (s *sequenceSet) add(n int64) bool {
	i, bit := int(n/64-s.dropped), uint64(1)<<(n&63)
	for len(s.words) <= i {
		s.words = append(s.words, 0)
	}
	if i < 0 || s.words[i]&bit != 0 {
		return false
	}
	s.words[i] |= bit
	for s.full < len(s.words) && s.words[s.full] == math.MaxUint64 {
		s.full++
	}
	if s.full > len(s.words)/2 {
		s.words = s.words[:copy(s.words, s.words[s.full:])]
		s.dropped += int64(s.full)
		s.full = 0
	}
	return true
}

func (s *sequenceSet) firstMissing() int64 {
	n := (s.dropped + int64(s.full)) * 64
	if s.full < len(s.words) {
		n += int64(bits.TrailingZeros64(^s.words[s.full]))
	}
	return n
}
