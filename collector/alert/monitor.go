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

	"github.com/sluicemq/sluice/collector/history"
)

// The states of an alert.
const (
	Firing   = "firing"
	Resolved = "resolved"
)

const (
	brokerSilent = "broker_silent"
	// What is firing is spread over so many notes, so that one change among very many alerts rewrites few of them.
	firingNotes = 256
	// maxQueued bounds the changes that wait for an outlet. The oldest give way.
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
	Connections   map[string]Connection // by id
	Destinations  []history.DestinationStats
	Subscriptions []history.SubscriptionStats
	NewQueues     []time.Time
	DeadLetters   map[string]int64 // by the destination that they left
}

// Connection is an open connection.
type Connection struct {
	history.Client
	Opened time.Time
}

// Monitor judges all the brokers of a collector.
type Monitor struct {
	store   Store
	webhook *Webhook // may be nil
	log     *slog.Logger

	mu        sync.Mutex
	settings  Settings
	watches   map[string]*watch
	unwritten []history.Alert
	outdated  [firingNotes]bool
}

// watch is what is remembered of one broker.
type watch struct {
	broker   string
	settings Settings
	heard    time.Time
	firing   map[key]*alert
	outbox   []history.Alert

	queues      map[string]*trends
	deadLetters map[string]*tally
	newQueues   tally
	clients     map[string]*client
	consumers   map[consumerKey]*consumer
	absences    []absence // for each entry of the settings
}

type key struct{ rule, subject string }

// alert is one that is firing.
type alert struct {
	history.Alert
	ResolveAfter time.Duration
	calmSince    time.Time
	note         uint32 // that lists it
	holds        bool   // in the round that is being judged
}

// finding is a condition that holds, or may. It keeps an alert firing, and fires one if it is ripe.
type finding struct {
	since        time.Time
	ripe         bool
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
	}
	return m.watches[broker]
}

// Set replaces the thresholds.
func (m *Monitor) Set(settings Settings) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.settings = settings
	for _, w := range m.watches {
		w.settings, w.absences = settings, make([]absence, len(settings))
	}
}

// Observe judges a round. It returns the zombies, and the changes in the broker's alerts since its last round.
func (m *Monitor) Observe(round *Round) (zombies []history.Zombie, changes []history.Alert) {
	m.mu.Lock()
	defer m.mu.Unlock()
	w, found := m.watch(round.Broker, round.Time), findings{}
	w.heard = round.Time
	w.judgeQueues(round, found)
	w.judgeCounts(round, found)
	m.judgeAbsences(w, round, found)
	zombies = w.judgeConnections(round, found)
	m.settle(w, round.Time, found, func(string) bool { return true })
	m.record()
	changes, w.outbox = w.outbox, nil
	return zombies, changes
}

// Run looks out for silence until ctx ends. brokers names those that are meant to be heard from.
func (m *Monitor) Run(ctx context.Context, interval time.Duration, brokers func() []string) {
	for ticks := time.Tick(min(interval, time.Second)); ; {
		select {
		case <-ctx.Done():
			return
		case now := <-ticks:
			m.judgeSilences(now, brokers())
		}
	}
}

func (m *Monitor) judgeSilences(now time.Time, brokers []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, broker := range brokers {
		w, l := m.watch(broker, now), m.settings.of(broker, "", "")
		if quiet := now.Sub(w.heard); l.silent > 0 && quiet >= l.silent {
			found := findings{{brokerSilent, broker}: {w.heard, true, "not heard from for " + words(quiet), l.resolveAfter}}
			m.settle(w, now, found, func(rule string) bool { return rule == brokerSilent })
		}
	}
	for broker, w := range m.watches {
		if !slices.Contains(brokers, broker) { // it has been renamed, or is no longer to be watched
			m.settle(w, now, nil, func(string) bool { return true })
			if len(w.firing) == 0 {
				delete(m.watches, broker)
			}
		}
	}
	m.record()
}

// settle fires what is ripe, and moves towards its end each alert of the judged rules that was not found.
func (m *Monitor) settle(w *watch, now time.Time, found findings, judged func(rule string) bool) {
	for k, f := range found {
		if a := w.firing[k]; a != nil {
			a.holds = true
		} else if f.ripe {
			row := history.Alert{Time: now, Broker: w.broker, Rule: k.rule, Subject: k.subject, State: Firing, Since: f.since, Summary: f.summary}
			w.firing[k] = &alert{Alert: row, ResolveAfter: f.resolveAfter, holds: true, note: rand.Uint32N(firingNotes)}
			m.announce(w, w.firing[k])
		}
	}
	for k, a := range w.firing {
		if a.holds {
			a.holds, a.calmSince = false, time.Time{}
			continue
		}
		if !judged(k.rule) {
			continue
		}
		a.calmSince = cmp.Or(a.calmSince, now)
		if now.Sub(a.calmSince) >= a.ResolveAfter {
			delete(w.firing, k)
			a.Time, a.State = now, Resolved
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
	m.unwritten, w.outbox = enqueue(m.unwritten, a.Alert), enqueue(w.outbox, a.Alert)
	m.outdated[a.note] = true
}

func enqueue(queue []history.Alert, a history.Alert) []history.Alert {
	return append(queue[max(0, len(queue)+1-maxQueued):], a)
}

// record tries again at the next call if the spool is full, which the sources report.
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
		m.unwritten, m.outdated = nil, [firingNotes]bool{}
	}
}

func words(d time.Duration) string { return d.Round(time.Second).String() }
