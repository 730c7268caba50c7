package history

import (
	"context"
	"crypto/rand"
	"sync"

	"github.com/ClickHouse/clickhouse-go/v2"
)

const (
	backlogBytes = 64 << 20 // for each table
	batchRows    = 20_000
)

// table holds the rows that are on their way into one table.
type table[R row] struct {
	name    string
	columns string
	// prepare, if set, turns rows into those to store. It sees each row once.
	prepare func([]R) []R

	mu      sync.Mutex
	waiting []R
	bytes   int
	full    bool // from the first drop until half has been written
	dropped int

	// The batch is kept with its token until ClickHouse has confirmed it, so that an insert whose
	// answer was lost is recognised when it comes again.
	batch []R
	token string
}

// add reports whether there was room for the row.
func (t *table[R]) add(r R) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.full = t.full || t.bytes+r.size() > backlogBytes; t.full {
		t.dropped++
		return false
	}
	t.waiting, t.bytes = append(t.waiting, r), t.bytes+r.size()
	return true
}

func (t *table[R]) take() []R {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := min(len(t.waiting), batchRows)
	rows := t.waiting[:n:n]
	if t.waiting = t.waiting[n:]; len(t.waiting) == 0 {
		t.waiting = nil // lets the array go
	}
	for _, r := range rows {
		t.bytes -= r.size()
	}
	t.full = t.full && t.bytes > backlogBytes/2
	return rows
}

func (t *table[R]) hasRoom() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.full
}

// counts returns how many rows wait, and how many have ever found no room.
func (t *table[R]) counts() (waiting, dropped int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.waiting) + len(t.batch), t.dropped
}

// flush inserts one batch, and reports whether more rows may be waiting.
func (t *table[R]) flush(ctx context.Context, conn clickhouse.Conn) (more bool, err error) {
	more = len(t.batch) > 0
	if !more {
		t.batch, t.token = t.take(), rand.Text()
		more = len(t.batch) == batchRows
		if t.prepare != nil {
			t.batch = t.prepare(t.batch)
		}
	}
	if len(t.batch) > 0 {
		if err := t.insert(ctx, conn); err != nil {
			return true, err
		}
	}
	t.batch = nil
	return more, nil
}

func (t *table[R]) insert(ctx context.Context, conn clickhouse.Conn) error {
	ctx = clickhouse.Context(ctx, clickhouse.WithSettings(clickhouse.Settings{
		"insert_deduplication_token":                         t.token,
		"deduplicate_blocks_in_dependent_materialized_views": 1,
		"async_insert": 0,
	}))
	batch, err := conn.PrepareBatch(ctx, "INSERT INTO "+Database+"."+t.name+" ("+t.columns+")")
	if err != nil {
		return err
	}
	defer batch.Close()
	for _, r := range t.batch {
		if err := batch.Append(r.values()...); err != nil {
			return err
		}
	}
	return batch.Send()
}
