package bench

import (
	"fmt"
	"math"
	"math/bits"
	"sync"
	"time"
)

// ledger checks each delivery against what was sent, and holds producers back that are too far ahead.
type ledger struct {
	shape *Shape
	lanes int64

	mu        sync.Mutex
	accounts  []account // by producer
	delivered int64
	lastAt    time.Duration
	timedFrom time.Duration // messages that were due before are warm-up
	latency   histogram
	owners    map[groupKey]*consumer
}

// account is what has become of one producer's messages.
type account struct {
	tallies []tally // by audience
	// The producer is woken when no more tallies are short of wakeAt.
	wakeAt int64
	short  int
	wake   func()
}

// tally is what one audience has received of one producer.
type tally struct {
	count  int64
	seen   sequenceSet
	latest []int64 // by lane, plus one; nil if no order is promised
}

// consumer is one subscription. The consumers of an audience share its messages.
type consumer struct {
	destination, index, audience int
}

type groupKey struct{ destination, audience, group int }

// receipt is a message whose body was intact.
type receipt struct {
	stamp
	by *consumer
}

func newLedger(s *Shape) *ledger {
	l := &ledger{shape: s, lanes: int64(s.lanes()), accounts: make([]account, s.Destinations*s.Producers), owners: map[groupKey]*consumer{}}
	oneConsumerALane := s.Kind != Queue || s.Consumers == 1 || s.Selectors || s.Groups > 0
	for i := range l.accounts {
		l.accounts[i].tallies = make([]tally, s.audiences())
		for j := 0; oneConsumerALane && s.Delay == 0 && j < s.audiences(); j++ {
			l.accounts[i].tallies[j].latest = make([]int64, l.lanes)
		}
	}
	return l
}

// enter records what arrived at one moment, and returns the first thing that is wrong with it.
func (l *ledger) enter(receipts []receipt, now time.Duration) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range receipts {
		r := &receipts[i]
		if fault, how := l.check(r, now); fault != "" {
			return fmt.Errorf("%s: message %d of producer %d %s", fault, r.sequence+1, r.producer+1, how)
		} else if r.due >= l.timedFrom {
			l.latency.add(now - r.due - l.shape.Delay)
		}
	}
	l.delivered, l.lastAt = l.delivered+int64(len(receipts)), now
	return nil
}

func (l *ledger) check(r *receipt, now time.Duration) (fault, how string) {
	s, a, lane := l.shape, &l.accounts[r.producer], 0
	if l.lanes > 1 {
		lane = int(r.sequence % l.lanes)
	}
	t := &a.tallies[r.by.audience]
	switch {
	case uint(int(r.producer)-r.by.destination*s.Producers) >= uint(s.Producers):
		return "misrouted", "reached a consumer of another destination"
	case s.Selectors && s.part(lane) != r.by.index:
		return "misrouted", "reached a consumer whose selector does not match it"
	case !t.seen.add(r.sequence):
		return "repeated", "came twice"
	case s.Groups > 0 && !l.owns(r.by, s.group(lane)):
		return "misrouted", "reached another consumer than the rest of its group"
	case now-r.due < s.Delay/2: // some brokers round the time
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

func (l *ledger) owns(c *consumer, group int) bool {
	key := groupKey{c.destination, c.audience, group}
	owner, taken := l.owners[key]
	if !taken {
		l.owners[key] = c
	}
	return !taken || owner == c
}

// allowance is how many more messages a producer may send. If none, wake is called once there is a batch's worth.
func (l *ledger) allowance(producer uint32, sent int64, wake func()) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	a, ahead := &l.accounts[producer], int64(l.shape.Ahead)
	slowest := int64(math.MaxInt64)
	a.wakeAt, a.short, a.wake = sent-ahead+min(worthwhile(ahead), ahead-int64(max(l.shape.Transaction-1, 0))), 0, wake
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

// worthwhile is how much of a window must be free before it is used. Otherwise a broker that answers message by
// message would be sent a packet for each.
func worthwhile(window int64) int64 { return max(window/8, 1) }

func (l *ledger) progress() (delivered int64, lastAt time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.delivered, l.lastAt
}

// firstMissing names a message of a producer that some audience lacks, counting from one. It is zero if none does.
func (l *ledger) firstMissing(producer uint32, sent int64) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range l.accounts[producer].tallies {
		if t.count < sent {
			return t.seen.firstMissing() + 1
		}
	}
	return 0
}

// sequenceSet is a set of numbers that takes room only from the first one that it lacks.
type sequenceSet struct {
	dropped int64 // words before the first, all of which were full
	full    int   // words at the start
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
	for s.words[i] |= bit; s.full < len(s.words) && s.words[s.full] == math.MaxUint64; {
		s.full++
	}
	if s.full > len(s.words)/2 {
		s.words = s.words[:copy(s.words, s.words[s.full:])]
		s.dropped, s.full = s.dropped+int64(s.full), 0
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
