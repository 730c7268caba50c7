package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
)

const (
	flushInterval  = 400 * time.Millisecond
	flushLimit     = 30 * time.Second
	lastFlushLimit = 3 * time.Second
	reportInterval = 10 * time.Second
)

// Recorder writes the history.
type Recorder struct {
	conn      clickhouse.Conn
	name      string
	available func() error
	log       *slog.Logger
	events    table[Event]
	stats     table[DestinationStats]

	// Only Run uses these.
	migrated   bool
	open       lifetimes
	reported   int // dropped rows
	reportedAt time.Time
	complained bool

	hasSchema atomic.Bool

	mu    sync.Mutex
	state error
}

// NewRecorder does not connect yet. available, if not nil, says why the server is known to be away;
// whoever supplies it also logs that.
func NewRecorder(options clickhouse.Options, available func() error, log *slog.Logger) (*Recorder, error) {
	name := "embedded ClickHouse"
	if available == nil {
		name, available = "ClickHouse at "+options.Addr[0], func() error { return nil }
	}
	options.Auth.Database = "" // it may not exist yet
	conn, err := clickhouse.Open(&options)
	if err != nil {
		return nil, err
	}
	r := &Recorder{conn: conn, name: name, available: available, log: log, state: errors.New(name + " has not answered yet")}
	r.events.name, r.events.columns = "events", eventColumns
	r.events.prepare = func(events []Event) []Event { return r.open.reconcile(events) }
	r.stats.name, r.stats.columns = "destination_stats", statsColumns
	return r, nil
}

// AddEvent reports whether there was room for the event. After a loss, only a new replay makes the
// record of what is open right again.
func (r *Recorder) AddEvent(e Event) bool { return r.events.add(e) }

// HasRoom reports whether events are being taken.
func (r *Recorder) HasRoom() bool { return r.events.hasRoom() }

// AddStats queues a row, or counts it as dropped.
func (r *Recorder) AddStats(s DestinationStats) { r.stats.add(s) }

// Ready returns nil while the tables exist and take rows.
func (r *Recorder) Ready() error {
	if err := r.available(); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state
}

// Readable returns nil while the tables exist, even if they take no rows, as on a full disk.
func (r *Recorder) Readable() error {
	if err := r.available(); err != nil || r.hasSchema.Load() {
		return err
	}
	return r.Ready()
}

// Run writes until ctx ends, and then briefly tries to write what still waits.
func (r *Recorder) Run(ctx context.Context) {
	defer r.conn.Close()
	// An insert under way is not cut short: its rows would only have to be sent again.
	work, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastFlushLimit, cancel) })()
	for last := false; !last; {
		pause := 50 * time.Millisecond
		if r.available() == nil {
			r.setState(r.flush(work))
			pause = flushInterval
		}
		r.reportDrops(false)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			last = true
		}
	}
	err := r.available()
	if err == nil {
		err = r.flush(work)
	}
	r.reportDrops(true)
	if waiting, _ := r.counts(); waiting > 0 {
		r.log.Warn("stopping with history unwritten", "rows", waiting, "error", err)
	}
}

func (r *Recorder) flush(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, flushLimit)
	defer cancel()
	if err := r.prepare(ctx); err != nil {
		return err
	}
	// The loop leaves off early, so that a flood of rows is not taken for a server that hangs.
	for start := time.Now(); ; {
		moreEvents, eventsErr := r.events.flush(ctx, r.conn)
		moreStats, statsErr := r.stats.flush(ctx, r.conn)
		if err := cmp.Or(eventsErr, statsErr); err != nil || !moreEvents && !moreStats || time.Since(start) > flushLimit/3 {
			return err
		}
	}
}

// prepare makes sure that the server answers and has the schema, and that r knows what is open.
func (r *Recorder) prepare(ctx context.Context) (err error) {
	if r.migrated {
		return r.conn.Ping(ctx)
	}
	err = migrate(ctx, r.conn)
	if r.hasSchema.Store(err == nil); err != nil {
		return err
	}
	if r.open == nil {
		if r.open, err = loadLifetimes(ctx, r.conn); err != nil {
			r.open = nil
			return err
		}
	}
	return nil
}

// setState logs only changes.
func (r *Recorder) setState(err error) {
	r.migrated = err == nil // a server that has been away may come back empty
	switch {
	case err != nil && !r.complained:
		r.log.Error(r.name+" takes no history; rows wait in memory", "error", err)
	case err == nil && r.complained:
		r.log.Info(r.name + " takes history again")
	}
	if r.complained = err != nil; r.complained {
		err = fmt.Errorf("%s takes no history: %w", r.name, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.state = err
}

func (r *Recorder) counts() (waiting, dropped int) {
	waitingEvents, droppedEvents := r.events.counts()
	waitingStats, droppedStats := r.stats.counts()
	return waitingEvents + waitingStats, droppedEvents + droppedStats
}

func (r *Recorder) reportDrops(now bool) {
	if _, dropped := r.counts(); dropped > r.reported && (now || time.Since(r.reportedAt) > reportInterval) {
		r.log.Warn("history rows dropped: too many wait for ClickHouse", "rows", dropped-r.reported, "total", dropped)
		r.reported, r.reportedAt = dropped, time.Now()
	}
}
