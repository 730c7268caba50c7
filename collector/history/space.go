package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// ErrNoRoom refuses a batch because the disk is nearly full, and what is left of it is the broker's.
var ErrNoRoom = errors.New("the history is paused, to leave the rest of the disk to the broker: free some space")

const (
	watchDiskEvery = 50 * time.Millisecond
	measureEvery   = time.Second
	// partOverhead is what a part's dozen small files and its directory take on disk beyond their content.
	partOverhead = 56 << 10
)

// Space bounds what the history takes on disk.
type Space struct {
	// Size is the most that the tables and the spool take together, or 0 for no limit.
	Size int64
	// Spare, if not nil, says how much the history may still write to the disk of its directory. It may be negative.
	Spare func() int64
}

// resumeAbove keeps the history from pausing and resuming at each check.
const resumeAbove = 8 << 20

// checkDisk notes whether the history may write.
func (r *Recorder) checkDisk() {
	if spare := r.config.Space.Spare; spare != nil {
		left := spare()
		r.lowOnDisk.Store(left < 0 || r.lowOnDisk.Load() && left < resumeAbove)
	}
}

// watchDisk stops the embedded server's merges while the disk is nearly full. That also ends the merges under way.
func (r *Recorder) watchDisk(ctx context.Context) {
	stopped := false
	for looks := time.Tick(watchDiskEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-looks:
		}
		r.checkDisk()
		if lowOnDisk := r.lowOnDisk.Load(); r.embedded && lowOnDisk != stopped && r.Readable() == nil {
			verb := map[bool]string{true: "STOP", false: "START"}[lowOnDisk]
			if r.conn.Exec(ctx, "SYSTEM "+verb+" MERGES") == nil {
				stopped = lowOnDisk
			}
		}
	}
}

// usage is what one table takes on disk.
type usage struct {
	Table  string `ch:"table"`
	Active int64  `ch:"live"`
	All    int64  `ch:"total"` // This includes the parts that have been merged, and will soon be deleted.
	Oldest string `ch:"oldest"`
}

// replacing tables hold what is still open among old rows, so they lose rows rather than parts.
var replacing = map[string]bool{"lifetimes": true, "idle_periods": true}

// weight counts a replacing table fourfold, since it needs room for a copy of itself to be trimmed. So it does the
// trace, which grows with every message and would otherwise crowd out the rest.
func (u usage) weight() int64 {
	if replacing[u.Table] || u.Table == "trace" || u.Table == "trace_digests" {
		return 4 * u.Active
	}
	return u.Active
}

// makeRoom deletes the oldest rows of the largest tables, and reports whether more may be inserted now. The
// tables keep to half of the size. The rest is for the spool, the copies that merges make, and the temporary files of queries.
func (r *Recorder) makeRoom(ctx context.Context) (room bool, err error) {
	size := r.config.Space.Size
	for size > 0 && time.Since(r.measured) >= measureEvery {
		var tables []usage
		err := r.conn.Select(ctx, &tables, `SELECT table, toInt64(sumIf(bytes_on_disk, active)) AS live, toInt64(sum(bytes_on_disk + ?)) AS total,
			argMinIf(name, (partition_id, min_block_number), active) AS oldest
			FROM system.parts WHERE database = 'sluice' AND table NOT IN ('migrations', 'watches', 'polls') GROUP BY table`, partOverhead)
		if err != nil {
			return false, fmt.Errorf("measuring it for --history-size: %w", err)
		}
		var active, all int64
		for _, t := range tables {
			active += t.Active
			all += t.All
		}
		trimmed := false
		if active > size/2 {
			trimmed, err = r.trimLargest(ctx, tables)
			if err != nil {
				return false, fmt.Errorf("trimming it to --history-size: %w", err)
			}
		}
		if !trimmed {
			r.measured = time.Now()
			r.overSize = all > size/8*5
		}
	}
	return !r.overSize, nil
}

func (r *Recorder) trimLargest(ctx context.Context, tables []usage) (trimmed bool, err error) {
	slices.SortFunc(tables, func(a, b usage) int { return cmp.Compare(b.weight(), a.weight()) })
	for _, t := range tables {
		if replacing[t.Table] {
			trimmed, err = r.trimEnded(ctx, t.Table)
		} else if t.Oldest != "" {
			trimmed = true
			err = r.dropPart(ctx, t.Table, t.Oldest)
		}
		if trimmed && err == nil && time.Since(r.warnedOfSize) > 24*time.Hour {
			r.warnedOfSize = time.Now()
			r.config.Log.Warn("the history has reached --history-size, so its largest tables lose their oldest rows", "table", t.Table)
		}
		if trimmed || err != nil {
			break
		}
	}
	return trimmed, err
}

var grains = map[string]int{"stored_stats": 0, "stored_minutes": 60, "stored_hours": 3600}

// dropPart also forgets the polls that went with the part. Otherwise the idle destinations would seem to have been the only ones.
func (r *Recorder) dropPart(ctx context.Context, table, part string) error {
	grain, ofDestinations := grains[table]
	var last int64
	if ofDestinations {
		err := r.conn.QueryRow(ctx, "SELECT toUnixTimestamp64Milli(toDateTime64(max(time), 3)) FROM sluice."+table+" WHERE _part = ?", part).Scan(&last)
		if err != nil {
			return err
		}
	}
	err := r.conn.Exec(ctx, "ALTER TABLE sluice."+table+" DROP PART ?", part)
	if err != nil || !ofDestinations {
		return err
	}
	return r.conn.Exec(ctx, "ALTER TABLE sluice.polls DELETE WHERE grain = ? AND time <= fromUnixTimestamp64Milli(?)", grain, last)
}

// trimEnded deletes the oldest quarter of what has ended.
func (r *Recorder) trimEnded(ctx context.Context, table string) (trimmed bool, err error) {
	const ended = " WHERE closed IS NOT NULL"
	var count uint64
	var cutoff int64
	err = r.conn.QueryRow(ctx, "SELECT count(), toInt64(ifNotFinite(ceil(quantile(0.25)(toUnixTimestamp64Milli(opened))), 0)) FROM sluice."+table+ended).
		Scan(&count, &cutoff)
	if err != nil || count == 0 {
		return false, err
	}
	ctx = clickhouse.Context(ctx, clickhouse.WithSettings(clickhouse.Settings{"mutations_sync": 1, "optimize_throw_if_noop": 1}))
	// Otherwise a row that an end has replaced would come to light again.
	if err := r.conn.Exec(ctx, "OPTIMIZE TABLE sluice."+table+" FINAL"); err != nil {
		return false, err
	}
	return true, r.conn.Exec(ctx, "ALTER TABLE sluice."+table+" DELETE"+ended+" AND opened <= fromUnixTimestamp64Milli(?)", cutoff)
}
