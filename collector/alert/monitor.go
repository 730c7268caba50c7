// Package alert finds trouble in what the collector observes: zombie connections, and the conditions
// that raise alerts.
//
// It works from each poll as it comes and never queries the history, so alerts go on while ClickHouse is
// away. An alert fires once its condition has lasted, and resolves only once that has been absent for a
// while. What is firing outlasts a restart. A broker that is not observed changes no alert but its own silence.
package alert

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/internal/waits"
)

// The states of an alert.
const (
	Firing   = "firing"
	Resolved = "resolved"
)

const (
	brokerSilent = "broker_silent"
	// The firing alerts are stored in this many notes of the spool, so that one change among very many alerts rewrites few of them.
	firingNotes = 256
	// maxQueued bounds the changes that wait to be stored or sent. The oldest are dropped.
	maxQueued = 50_000
)

// Store is where alerts are recorded: a history.Recorder.
type Store interface {
	Write(*history.Batch, history.Notes) error
	Recall(name string, value any) error
}

// Round is one poll of a broker, with what was advised since the one before.
type Round struct {
	Broker        string
	Time          time.Time
	Connections   map[string]Connection // The keys are connection ids.
	Destinations  []history.DestinationStats
	Subscriptions []history.SubscriptionStats
	Waits         []Wait
	Cluster       advisory.Cluster
	Nodes         []advisory.Node
	NewQueues     []time.Time
	DeadLetters   map[string]int64 // They are counted by the destination that they left.
}

// Wait is how long a queue's messages have lately taken over a stage that some have just ended.
type Wait struct {
	Queue string
	Stage waits.Stage
	P99   time.Duration
}

// Connection is an open connection.
type Connection struct {
	history.Client
	Opened time.Time
}

// Monitor checks all the brokers of a collector.
type Monitor struct {
	store   Store
	webhook *Webhook // This may be nil.
	log     *slog.Logger

	mu        sync.Mutex
	settings  Settings
	watches   map[string]*watch
	unwritten []history.Alert
	outdated  [firingNotes]bool
}

// watch is what the monitor remembers of one broker.
type watch struct {
	broker   string
	settings Settings
	heard    time.Time
	firing   map[key]*alert
	outbox   []history.Alert

	cluster     clusterTrends
	queues      map[string]*trends
	deadLetters map[string]*tally
	newQueues   tally
	clients     map[string]*client
	consumers   map[consumerKey]*consumer
	absences    []absence // There is one for each entry of the settings.
}

type key struct{ rule, subject string }

// alert is an alert that is firing.
type alert struct {
	history.Alert
	ResolveAfter time.Duration
	clearSince   time.Time
	note         uint32 // This is the number of the note that lists the alert.
	holds        bool   // Its condition holds in the round that is being checked.
}

// finding is a condition that holds, or may hold. It keeps an alert firing, and fires a new one if it is due.
type finding struct {
	since        time.Time
	due          bool
	summary      string
	resolveAfter time.Duration
}

type findings map[key]finding

// NewMonitor takes up the alerts that were firing when the store was last used.
func NewMonitor(settings Settings, store Store, webhook *Webhook, log *slog.Logger) (*Monitor, error) {
	m := &Monitor{settings: settings, store: store, webhook: webhook, log: log, watches: map[string]*watch{}}
	for note := range uint32(firingNotes) {
		var firing []*alert
		if err := store.Recall(noteName(note), &firing); err != nil {
			return nil, fmt.Errorf("the record of firing alerts: %w", err)
		}
		for _, a := range firing {
			a.note = note
			m.watch(a.Broker, time.Now()).firing[key{a.Rule, a.Subject}] = a
			webhook.update(a.Alert)
		}
	}
	return m, nil
}

func noteName(note uint32) string {
	if note == 0 {
		return "alerts"
	}
	return fmt.Sprint("alerts ", note)
}

func (m *Monitor) watch(broker string, now time.Time) *watch {
	if m.watches[broker] == nil {
		m.watches[broker] = &watch{
			broker: broker, settings: m.settings, heard: now, firing: map[key]*alert{},
			queues: map[string]*trends{}, deadLetters: map[string]*tally{}, absences: make([]absence, len(m.settings)),
		}
		_ = m.store.Recall(clusterNote(broker), &m.watches[broker].cluster.name) // Without it, the broker's own name will do.
	}
	return m.watches[broker]
}

// Set replaces the thresholds.
func (m *Monitor) Set(settings Settings) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.settings = settings
	for _, w := range m.watches {
		w.settings = settings
		w.absences = make([]absence, len(settings))
	}
}

// Observe checks a round. It returns the zombies, and the changes in the broker's alerts since its last round.
func (m *Monitor) Observe(round *Round) (zombies []history.Zombie, changes []history.Alert) {
	m.mu.Lock()
	defer m.mu.Unlock()
	w, found := m.watch(round.Broker, round.Time), findings{}
	w.heard = round.Time
	w.checkQueues(round, found)
	w.checkWaits(round, found)
	w.checkCounts(round, found)
	m.learnName(w, round.Cluster.Name)
	w.checkCluster(round, found)
	m.checkAbsences(w, round, found)
	zombies = w.checkConnections(round, found)
	m.settle(w, round.Time, found, func(string) bool { return true })
	m.record()
	changes = w.outbox
	w.outbox = nil
	return zombies, changes
}

// Run raises an alert for each of the named brokers that falls silent, until ctx ends.
func (m *Monitor) Run(ctx context.Context, interval time.Duration, brokers func() []string) {
	for ticks := time.Tick(min(interval, time.Second)); ; {
		select {
		case <-ctx.Done():
			return
		case now := <-ticks:
			m.checkSilences(now, brokers())
		}
	}
}

func (m *Monitor) checkSilences(now time.Time, brokers []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, broker := range brokers {
		w, l := m.watch(broker, now), m.settings.of(broker, "", "")
		if quiet := now.Sub(w.heard); l.silent > 0 && quiet >= l.silent {
			found := findings{{brokerSilent, w.title()}: {w.heard, true, "not heard from for " + inSeconds(quiet), l.resolveAfter}}
			m.settle(w, now, found, func(rule string) bool { return rule == brokerSilent })
		}
	}
	for broker, w := range m.watches {
		if !slices.Contains(brokers, broker) { // It has been renamed, or is no longer to be watched.
			m.settle(w, now, nil, func(string) bool { return true })
			if len(w.firing) == 0 {
				delete(m.watches, broker)
			}
		}
	}
	m.record()
}

// settle fires the findings that are due. It resolves each alert of the checked rules whose condition has been absent for long enough.
func (m *Monitor) settle(w *watch, now time.Time, found findings, checked func(rule string) bool) {
	for k, f := range found {
		if a := w.firing[k]; a != nil {
			a.holds = true
		} else if f.due {
			row := history.Alert{Time: now, Broker: w.broker, Rule: k.rule, Subject: k.subject, State: Firing, Since: f.since, Summary: f.summary}
			w.firing[k] = &alert{Alert: row, ResolveAfter: f.resolveAfter, holds: true, note: rand.Uint32N(firingNotes)}
			m.announce(w, w.firing[k])
		}
	}
	for k, a := range w.firing {
		if a.holds {
			a.holds = false
			a.clearSince = time.Time{}
			continue
		}
		if !checked(k.rule) {
			continue
		}
		a.clearSince = cmp.Or(a.clearSince, now)
		if now.Sub(a.clearSince) >= a.ResolveAfter {
			delete(w.firing, k)
			a.Time = now
			a.State = Resolved
			m.announce(w, a)
		}
	}
}

func (m *Monitor) announce(w *watch, a *alert) {
	level := slog.LevelWarn
	if a.State == Resolved {
		level = slog.LevelInfo
	}
	m.log.Log(context.Background(), level, "alert "+a.State, "rule", a.Rule, "broker", a.Broker, "subject", a.Subject, "summary", a.Summary)
	m.webhook.update(a.Alert)
	m.unwritten = enqueue(m.unwritten, a.Alert)
	w.outbox = enqueue(w.outbox, a.Alert)
	m.outdated[a.note] = true
}

func enqueue(queue []history.Alert, a history.Alert) []history.Alert {
	return append(queue[max(0, len(queue)+1-maxQueued):], a)
}

// record stores the changes. If the spool is full, which the sources report, it tries again at the next call.
func (m *Monitor) record() {
	if len(m.unwritten) == 0 {
		return
	}
	var firing [firingNotes][]*alert
	for _, w := range m.watches {
		for _, a := range w.firing {
			if m.outdated[a.note] {
				firing[a.note] = append(firing[a.note], a)
			}
		}
	}
	notes := history.Notes{}
	for note := range uint32(firingNotes) {
		if m.outdated[note] {
			notes[noteName(note)] = firing[note]
		}
	}
	if m.store.Write(&history.Batch{Alerts: m.unwritten}, notes) == nil {
		m.unwritten = nil
		m.outdated = [firingNotes]bool{}
	}
}

func inSeconds(d time.Duration) string { return d.Round(time.Second).String() }
