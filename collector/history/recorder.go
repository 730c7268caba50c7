package history

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"go.etcd.io/bbolt"

	"github.com/sluicemq/sluice/collector/chconn"
)

const (
	flushInterval  = 300 * time.Millisecond
	loadLimit      = time.Minute
	lastFlushLimit = 3 * time.Second
)

// Config says where a Recorder writes.
type Config struct {
	Server clickhouse.Options
	// Available, if not nil, says why the server is known to be away. Whoever supplies it also logs that.
	Available func() error
	Dir       string // The spool is kept here.
	SpoolSize int64
	Space     Space
	Retention Retention
	// Linger is how long rows may wait in the spool while nobody calls CatchUp. Each insert makes a part of a dozen files,
	// which is merged again and again, so fewer inserts write far less.
	Linger time.Duration
	Log    *slog.Logger
}

// Recorder writes the history.
type Recorder struct {
	config   Config
	name     string
	embedded bool
	conn     clickhouse.Conn
	spool    *spool
	pace     pace

	// open is nil until it is read from the server, and after any failure. Only Run uses it.
	open                   lifetimes
	complained             bool
	measured, warnedOfSize time.Time
	overSize               bool // Inserts must wait until merged parts have been deleted.

	hasSchema, lowOnDisk atomic.Bool

	mu    sync.Mutex
	state error
}

// NewRecorder claims the spool, until Close. It does not connect yet.
func NewRecorder(config Config) (r *Recorder, err error) {
	r = &Recorder{config: config, name: "embedded ClickHouse", embedded: config.Available != nil}
	if config.Available == nil {
		r.name = "ClickHouse at " + config.Server.Addr[0]
		r.config.Available = func() error { return nil }
	}
	r.state = errors.New(r.name + " has not answered yet")
	config.Server.Auth.Database = "" // The database may not exist yet.
	r.conn, err = chconn.Open(config.Server)
	if err != nil {
		return nil, err
	}
	if r.embedded && config.Space.Size > 0 {
		config.SpoolSize = min(config.SpoolSize, config.Space.Size/16) // The spool's file takes up to twice that.
	}
	r.spool, err = openSpool(config.Dir, config.SpoolSize)
	if err != nil {
		return nil, errors.Join(err, r.conn.Close())
	}
	r.pace = pace{linger: config.Linger, enough: min(loadBytes/2, config.SpoolSize/8), wake: make(chan struct{}, 1)}
	r.checkDisk()
	return r, nil
}

// Close frees the spool. Run must have returned.
func (r *Recorder) Close() error { return errors.Join(r.conn.Close(), r.spool.db.Close()) }

// Write returns once the rows and the notes are on disk. It does not wait for ClickHouse.
func (r *Recorder) Write(batch *Batch, notes Notes) error {
	if r.lowOnDisk.Load() {
		return ErrNoRoom
	}
	return r.spool.put(batch, notes)
}

// Crowded reports whether the spool is half full. The rest is not for steps, which would soon take it all.
func (r *Recorder) Crowded() bool { return r.spool.bytes.Load() > r.spool.limit/2 }

// Note is Write for notes alone. It works even when there is no room for rows.
func (r *Recorder) Note(notes Notes) error { return r.spool.note(notes) }

// Recall reads a note into value, which it leaves alone if there is none.
func (r *Recorder) Recall(name string, value any) error {
	return r.spool.db.View(func(tx *bbolt.Tx) error { return readNote(tx, name, value) })
}

// Ready returns nil while the tables exist and take rows.
func (r *Recorder) Ready() error {
	if err := r.config.Available(); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state
}

// Readable returns nil while the tables exist, even if they take no rows, as on a full disk.
func (r *Recorder) Readable() error {
	if err := r.config.Available(); err != nil || r.hasSchema.Load() {
		return err
	}
	return r.Ready()
}

// CatchUp waits until ClickHouse has what was written half a second ago, unless that takes long or fails.
func (r *Recorder) CatchUp() {
	if r.config.Linger > 0 && r.spool.bytes.Load() > 0 && r.config.Available() == nil {
		r.pace.await()
	}
}

// Run moves rows from the spool to ClickHouse until ctx ends, and then briefly tries to move the rest.
func (r *Recorder) Run(ctx context.Context) {
	// An insert under way is not cut short: its rows would only have to be sent again.
	work, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastFlushLimit, cancel) })()
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { r.watchDisk(ctx) })
	for {
		last, pause := ctx.Err() != nil, 50*time.Millisecond
		if r.config.Available() == nil {
			r.pace.round(last, r.spool.bytes.Load(), func(due bool) bool { return r.flush(work, due) })
			pause = flushInterval
		}
		if last {
			break
		}
		select {
		case <-time.After(pause):
		case <-r.pace.wake:
		case <-ctx.Done():
		}
	}
	if waiting := r.spool.bytes.Load(); waiting > 0 {
		r.config.Log.Info("history waits in the spool for the next start", "bytes", waiting)
	}
}

// flush moves rows from the spool to ClickHouse for as long as they fill a load. Fewer are left to grow until the next flush.
// If the rows are not due, it only checks on the server.
func (r *Recorder) flush(ctx context.Context, due bool) (succeeded bool) {
	var err error
	for more := true; more; {
		ctx, cancel := context.WithTimeout(ctx, loadLimit)
		more, err = r.moveLoad(ctx, due)
		if err != nil {
			r.open = nil // A server that has been away may come back empty.
		}
		cancel()
		r.setState(err)
	}
	return err == nil
}

func (r *Recorder) moveLoad(ctx context.Context, due bool) (more bool, err error) {
	if err := r.prepare(ctx); err != nil || !due {
		return false, err
	}
	if r.embedded && r.lowOnDisk.Load() || r.spool.bytes.Load() == 0 {
		return false, nil // Write says why rows are refused.
	}
	if room, err := r.makeRoom(ctx); !room {
		return false, err
	}
	l, err := r.spool.next()
	if err != nil || l.Token == "" {
		return false, err
	}
	batch, err := r.spool.read(l, func(err error) { r.config.Log.Error("damaged rows in the spool are skipped", "error", err) })
	if err != nil {
		return false, err
	}
	var changed []lifetime
	batch.Events, changed = r.open.reconcile(batch.Events)
	if err := batch.insert(ctx, r.conn, l.Token); err != nil {
		return false, err
	}
	if err := closeOldPeriods(ctx, r.conn, batch.Watches); err != nil {
		return false, err
	}
	// Lifetimes go last. Until they are in, a retry finds the same record, and so derives the same events.
	if err := insert(ctx, r.conn, "lifetimes", reflect.ValueOf(changed), l.Token); err != nil {
		return false, err
	}
	err = r.spool.release(l)
	return l.Bytes >= loadBytes && err == nil, err
}

// prepare makes sure that the server answers and has the schema, and that r knows what is open.
func (r *Recorder) prepare(ctx context.Context) (err error) {
	if r.open != nil {
		return r.conn.Ping(ctx)
	}
	if err := migrate(ctx, r.conn, r.config.Retention); err != nil {
		return err
	}
	r.hasSchema.Store(true)
	r.open, err = loadLifetimes(ctx, r.conn)
	return err
}

// setState logs only changes.
func (r *Recorder) setState(err error) {
	switch {
	case err != nil && !r.complained:
		r.config.Log.Error(r.name+" takes no history; rows wait in the spool", "error", err)
	case err == nil && r.complained:
		r.config.Log.Info(r.name + " takes history again")
	}
	r.complained = err != nil
	if r.complained {
		err = fmt.Errorf("%s takes no history: %w", r.name, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.state = err
}
