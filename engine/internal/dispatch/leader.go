package dispatch

import (
	"log/slog"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/internal/seglog"
	"github.com/sluicemq/sluice/engine/internal/state"
	"github.com/sluicemq/sluice/engine/link"
)

// These intervals are in milliseconds. All times in this package are Unix milliseconds.
const (
	tickEvery   = 100
	upkeepEvery = 1000
)

// Config is what a Leader needs from its node.
type Config struct {
	Shard link.ShardID
	Term  uint64
	Node  string
	// Random is a number that no other leadership has.
	Random uint64
	// Secret is a text that nobody can guess. A cluster that has no key for its traces takes it as that.
	Secret    string
	Loader    Loader
	Dialer    Dialer
	DiskBytes func() int64
	Nodes     func() []advisory.Node
	Cluster   func() advisory.Cluster
	Log       *slog.Logger
	// Stopwatch says how much time has passed since any fixed moment. It decides only where work pauses. Without
	// one, work pauses only when the entry is full.
	Stopwatch func() time.Duration
	Limits
	// ReconnectTimeout, unless zero, is for how many milliseconds the last leader's edges keep what they held.
	ReconnectTimeout int64
}

func (c *Config) cluster() advisory.Cluster {
	if c.Cluster == nil {
		return advisory.Cluster{}
	}
	return c.Cluster()
}

// Leader runs a shard for one term. It only coordinates: each of its parts owns one kind of state, and wire gives
// each part the others that it calls.
type Leader struct {
	*term
	parts
	site site

	nextTick, nextUpkeep int64
}

// New starts to lead, from a state that holds everything committed so far. The first entry will be at pos.
func New(config Config, s *state.State, now int64, pos seglog.Pos) (*Leader, error) {
	l, err := inherit(config, s, now, pos)
	if err != nil {
		return nil, err
	}
	l.edges.resumeDismissals()
	l.disk.watch()
	l.tracer.start()
	l.advisor.advise(l.advisor.startNotice())
	l.turns.stopwatch = config.Stopwatch
	return l, nil
}

func inherit(config Config, s *state.State, now int64, pos seglog.Pos) (*Leader, error) {
	l := &Leader{term: &term{Config: config, log: state.NewJournal(s), committed: pos, now: now, started: now, entryLimit: entryTarget}}
	l.wire()
	l.log.Open(pos)
	return l, l.recover()
}

// Begin sets the time and the position of the open entry for the calls that follow, up to Work.
func (l *Leader) Begin(now int64, pos seglog.Pos) {
	l.log.Open(pos)
	if back := l.now - now; back > 0 { // The clock was set back, which must not put off what is due soon.
		l.nextTick -= back
		l.nextUpkeep -= back
		l.edges.shiftDeadlines(-back)
		l.Secure()
	}
	l.now = now
	l.turns.beginCall()
}

// Work acts on as much as fits into the open entry and a few milliseconds. After an error the shard cannot go on.
func (l *Leader) Work() error {
	l.agenda.setBackground(true)
	l.maintain()
	l.agenda.setBackground(false)
	l.intake.takeNew(!l.agenda.empty() || l.transactions.busy())
	l.agenda.setBackground(true)
	l.intake.serveLaggards()
	l.transactions.resolveUnattended()
	l.turns.begin(timeShare)
	l.statistics.work()
	l.site.shareSettings()
	l.agenda.run()
	l.agenda.setBackground(false)
	l.dispatcher.answerDrains()
	if l.log.Len() == 0 { // A message that no queue wanted has begun no entry, which its key needs.
		l.duplicates.logChanges()
	}
	l.edges.reportAll()
	l.early.noteReported()
	l.edges.flush()
	l.edges.forgetDeparted()
	l.turns.noteOverrun()
	return l.failure
}

// Unfinished reports whether Work has more to do that waits for nothing, and should be called again soon.
func (l *Leader) Unfinished() bool { return l.turns.unfinished && !l.entryFull() }

// Pending reports whether the open entry holds something, and whether its sync may be put off for a moment.
func (l *Leader) Pending() (some, deferrable bool) { return l.log.Len() > 0, l.mayDeferSync() }

// Cut closes the open entry and returns it, or nil if it is empty.
func (l *Leader) Cut() []byte {
	if l.log.Len() == 0 {
		return nil
	}
	l.edges.logAll()
	l.senders.logChanges()
	l.duplicates.logChanges()
	l.tracer.logChanges()
	pos, entry := l.cutEntry()
	l.disk.noteWritten(len(entry))
	l.cache.remember(pos, entry)
	return entry
}

// Commit releases what was waiting for the log to be committed up to pos.
func (l *Leader) Commit(pos seglog.Pos) {
	l.committed = pos
	l.edges.release()
	l.callAwaited()
}

// AfterCommit calls a function once all that has happened so far is committed.
func (l *Leader) AfterCommit(then func()) { l.afterCommit(then) }

// Secure writes what only this leader knows, for a term that is about to end in good order.
func (l *Leader) Secure() {
	l.tracer.secure()
	l.store.spillAll()
	l.leases.tightenAll()
	l.senders.logChanges()
	l.duplicates.logChanges()
	l.log.LogCounters()
}

// End tells every edge that the term is over.
func (l *Leader) End(reason error) { l.edges.closeAll(reason) }

// maintain does what is due by the clock, and goes on with the long work that this has begun.
func (l *Leader) maintain() {
	l.turns.begin(timeShare)
	if l.now >= l.nextTick {
		l.tick()
		l.turns.beginShare()
	}
	l.disk.watchIfWritten()
	l.tracer.publishIfDue()
	l.edges.continueDismissals()
	l.settings.updateRules()
	l.turns.renew()
	l.leases.tightenIdle()
	l.turns.renew()
	l.reaper.removeIdle()
	l.turns.renew()
	l.consumers.detachIdle()
	l.log.EvictIfCrowded()
	l.sweeper.fireTimers()
}

func (l *Leader) tick() {
	l.nextTick = l.now + tickEvery
	l.edges.expire()
	l.early.tick()
	l.votes.tick()
	l.disk.watch()
	l.settler.watchHeld()
	l.store.spillWaiting()
	l.leases.tick()
	l.reaper.findIdle()
	l.mover.tick()
	l.undo.tick()
	if l.now >= l.nextUpkeep {
		l.nextUpkeep = l.now + upkeepEvery
		l.log.LogCounters()
		l.log.Evict()
		l.cache.age()
		l.consumers.tick()
		l.auditor.tick()
		l.operator.tick()
	}
}
