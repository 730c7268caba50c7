// Package dispatch is the broker: it takes the edges' commands, makes every decision about messages, and
// tells the edges what to deliver. Queue semantics exist here and nowhere else.
//
// A Leader lives for one term. It acts on a command at once, through a state.Journal, without waiting for
// the log. What it has to say about the result waits in an outbox until the log has caught up. So each
// decision sees the exact effect of all earlier ones, and no client hears of anything that a crash could
// undo. If the term ends first, the Leader and its state are thrown away together.
//
// A Leader does no I/O, is told the time, and belongs to one goroutine. When it needs a page or a body that is
// not in memory, it asks its Loader, leaves that queue alone, and carries on with the others.
//
// All work draws on one budget of time (turns.go), and one of room on disk (disk.go).
//
// To follow a message, read leader.go, producer.go, routing.go, queue.go, dealer.go, deliver.go and settle.go.
package dispatch

import (
	"log/slog"
	"slices"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/internal/access"
)

const (
	// entryTarget is the length at which an entry takes no more work.
	entryTarget = 2 << 20
	// Times are Unix milliseconds.
	tickEvery  = 100
	chillEvery = 1000
)

// Config is what a Leader needs from its node.
type Config struct {
	Shard link.ShardID
	Term  uint64
	Node  string
	// Random is a number that no other leadership has.
	Random    uint64
	Loader    Loader
	Dialer    Dialer
	DiskBytes func() int64
	Nodes     func() []advisory.Node
	Log       *slog.Logger
	// Stopwatch says how much time has passed since any fixed moment. It decides only where work pauses. Without
	// one, work pauses only when the entry is full.
	Stopwatch func() time.Duration
	Limits
	// ReconnectTimeout, unless zero, is for how many milliseconds the last leader's edges keep what they held.
	ReconnectTimeout int64
}

// Leader runs a shard for one term.
type Leader struct {
	Config
	log       *state.Journal
	committed seglog.Pos // every byte before it is
	now       int64
	started   int64
	nextTick  int64
	nextChill int64
	failure   error
	awaited   []awaited
	leisure   int // how much of the open entry nobody waits for

	broker    link.Broker
	policies  policy.Set
	outdated  []*queue // whose rules are still those of earlier policies
	users     access.Users
	edges     []*edge
	firstEdge int // edges take turns at going first

	transactions map[transactionName]*transaction
	concluding   []*transaction // with no command waiting for them

	connections map[message.ConnectionID]*connection
	clientIDs   map[string][]*connection
	holdings    holdings
	lastHolder  uint32
	lastOrder   uint64
	lastMessage uint64 // of the broker's own

	queues       map[uint64]*queue
	destinations map[message.Address]*queue
	names        names
	named        map[subscriptionName]*queue
	cohorts      map[string]*cohort
	chores       map[message.Address]*queue
	schedule     *queue
	firing       round
	routing

	placement
	couriers   map[link.ShardID]*courier
	leavers    map[*queue]struct{}
	moveBudget int64
	surveys    surveys

	turns      turns
	entryLimit int // the length up to which the present turn may fill the entry
	agenda     agenda
	laggards   []*laggard  // in the order of their turns
	acting     *input      // whose command is being acted on
	hungry     []*consumer // with new credit
	draining   []*consumer
	timers     timers
	loose      looseSet
	leases     leases
	mortal     map[*queue]struct{} // destinations that go when idle
	idle       []*queue            // those of them that were found to be
	idleLookAt int64
	diskGuard
	stillUntil int64
	bodies

	// Decoding into these keeps the two hot paths off the heap.
	sending, offering message.Message
}

// New starts to lead, from a state that holds everything committed so far. The first entry will be at pos.
func New(config Config, s *state.State, now int64, pos seglog.Pos) (*Leader, error) {
	l, err := inherit(config, s, now, pos)
	if err != nil {
		return nil, err
	}
	for _, e := range l.edges {
		if e.farewell != "" {
			l.dismiss(e, e.farewell)
		}
	}
	l.watchDisk()
	l.advise(l.startNotice())
	l.turns.stopwatch = config.Stopwatch
	return l, nil
}

func inherit(config Config, s *state.State, now int64, pos seglog.Pos) (*Leader, error) {
	l := &Leader{
		Config: config, log: state.NewJournal(s), committed: pos, now: now, started: now, entryLimit: entryTarget,
		connections: map[message.ConnectionID]*connection{}, clientIDs: map[string][]*connection{},
		queues: map[uint64]*queue{}, destinations: map[message.Address]*queue{},
		named: map[subscriptionName]*queue{}, chores: map[message.Address]*queue{},
		routing: newRouting(), loose: looseSet{queues: map[*queue]struct{}{}},
		mortal: map[*queue]struct{}{},
	}
	l.log.Open(pos)
	return l, l.recover()
}

// Begin sets the time and the position of the open entry for the calls that follow, up to Work.
func (l *Leader) Begin(now int64, pos seglog.Pos) {
	l.log.Open(pos)
	if back := l.now - now; back > 0 { // the clock was set back, which must not put off what is due soon
		l.nextTick, l.nextChill = l.nextTick-back, l.nextChill-back
		for _, e := range l.edges {
			e.deadline = max(0, e.deadline-back)
		}
		l.Secure()
	}
	l.now, l.turns.unfinished = now, false
	l.turns.began = l.turns.read()
	l.turns.begin(callsTurn)
}

// Work acts on as much as fits into the open entry and a few milliseconds. After an error the shard cannot go on.
func (l *Leader) Work() error {
	l.agenda.deferring = true
	l.keepHouse()
	l.agenda.deferring = false
	l.takeNewInput()
	l.agenda.deferring = true
	l.serveLaggards()
	if len(l.concluding) > 0 {
		l.turns.beginShare()
		l.concluding = slices.DeleteFunc(l.concluding, l.resolveAlone)
	}
	l.turns.begin(timeShare)
	l.answerSurveys()
	l.brief()
	l.serveQueues()
	l.agenda.deferring = false
	l.answerDrains()
	for _, e := range l.edges {
		l.reportProgress(e)
	}
	l.flush()
	l.forgetDeparted()
	l.turns.noteOverrun()
	return l.failure
}

// Cut closes the open entry and returns it, or nil if it is empty.
func (l *Leader) Cut() []byte {
	if l.log.Len() == 0 {
		return nil
	}
	for _, e := range l.edges {
		l.logProgress(e)
	}
	pos, _ := l.log.Entry()
	entry := l.log.Cut()
	l.leisure = 0
	l.unwatched += len(entry)
	l.remember(pos, entry)
	return entry
}

// Commit releases what was waiting for the log to be committed up to pos.
func (l *Leader) Commit(pos seglog.Pos) {
	l.committed = pos
	for _, e := range l.edges {
		e.outbox.release(pos)
	}
	l.flush()
	for ; len(l.awaited) > 0 && l.awaited[0].pos < pos; l.awaited = l.awaited[1:] {
		l.awaited[0].then()
	}
}

type awaited struct {
	pos  seglog.Pos
	then func()
}

// AfterCommit calls a function once all that has happened so far is committed.
func (l *Leader) AfterCommit(then func()) {
	if pos := l.log.Written(); pos >= l.committed {
		l.awaited = append(l.awaited, awaited{pos, then})
		l.hurry()
	} else {
		then()
	}
}

// Secure writes what only this leader knows, for a term that is about to end in good order.
func (l *Leader) Secure() {
	for _, q := range inOrder(l.loose.queues) {
		l.spill(q)
	}
	for _, q := range l.leases.queues {
		l.tightenLease(q)
	}
	l.log.LogCounters()
}

// End tells every edge that the term is over.
func (l *Leader) End(reason error) {
	for _, e := range l.edges {
		if e.port != nil && !e.unreported && len(e.outbox.held) == 0 && !e.resuming {
			e.port.sink.Events([]link.Event{{Kind: link.Parting}})
		}
		e.closePort(reason)
	}
}

// keepHouse does what is due by the clock, and goes on with what that has begun.
func (l *Leader) keepHouse() {
	l.turns.begin(timeShare)
	if l.now >= l.nextTick {
		l.tick()
		l.turns.beginShare()
	} else if l.unwatched >= watchDiskAfter {
		l.watchDisk()
	}
	for _, e := range l.edges {
		l.clearAway(e)
	}
	l.updateRules()
	l.turns.renew()
	l.tightenIdleLeases()
	l.turns.renew()
	l.removeIdle()
	l.log.ChillIfCrowded()
	l.fireTimers()
}

func (l *Leader) tick() {
	l.nextTick = l.now + tickEvery
	l.expireEdges()
	l.watchDisk()
	l.watchHeld()
	l.spillWaiting()
	l.leases.due = len(l.leases.queues)
	l.findIdle()
	l.moveBudget = min(l.moveBudget, 0) + moveRate*tickEvery/1000
	l.wakeMoving()
	if l.now >= l.nextChill {
		l.nextChill = l.now + chillEvery
		l.log.LogCounters()
		l.log.Chill()
		l.ageBodies()
	}
}
