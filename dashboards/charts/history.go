package charts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/collector/chconn"
)

// MaxRows bounds a table, and the series of one query.
const MaxRows = 10_000

const (
	defaultRows = 500
	timeLimit   = 30 * time.Second
	// The /sql endpoint runs this many queries at once. More would only wait there.
	maxConcurrent = 4
)

// History answers queries from the collector's tables. It is safe for concurrent use.
type History struct {
	conn  clickhouse.Conn
	slots chan struct{}

	mu     sync.Mutex
	extent extent
}

// Open reads the ClickHouse, or the /sql, that options name. It connects when it is first asked.
func Open(options clickhouse.Options) (*History, error) {
	options.Auth.Database = "sluice"
	options.MaxOpenConns = 2 * maxConcurrent
	options.MaxIdleConns = maxConcurrent
	conn, err := chconn.Open(options)
	if err != nil {
		return nil, err
	}
	return &History{conn: conn, slots: make(chan struct{}, maxConcurrent)}, nil
}

// Close ends the connections.
func (h *History) Close() error { return h.conn.Close() }

// Run answers a query.
func (h *History) Run(ctx context.Context, q Query, r Range) (Result, error) {
	metric, err := q.Find()
	if err != nil {
		return Result{}, err
	}
	if r.To.Before(r.From) {
		return Result{}, errors.New("the time range ends before it begins")
	}
	if !metric.Table {
		return h.series(ctx, metric, q, r)
	}
	statement := metric.rows + " LIMIT {limit:UInt32}"
	if strings.Contains(statement, destinationTable) {
		held, err := h.measure(ctx)
		if err != nil {
			return Result{}, err
		}
		_, finest := held.plan(Range{From: r.From, To: r.To}, held.destinations.finest(r))
		statement = reading(finest.summary(r), statement)
	}
	limit := cmp.Or(q.Limit, metric.limit, defaultRows)
	values := bind(q.Filters, r)
	values["limit"] = limit + 1
	result, err := h.Select(ctx, statement, values, limit)
	for i, column := range result.Columns {
		result.Columns[i].Unit = metric.units[column.Name]
	}
	return result, err
}

// bind gives the values of the parameters that the definitions use.
func bind(filters Filters, r Range) map[string]any {
	values := map[string]any{"consumer": []string{}, "connection": []string{}} // Only a short list narrows these.
	r.bind(values)
	for _, name := range FilterNames {
		values[name] = []string{}
		if filters.narrows(name) {
			values[name] = filters[name]
		}
	}
	return values
}

func (r Range) bind(values map[string]any) {
	values["from"], values["to"] = r.From.Truncate(time.Millisecond), r.To.Truncate(time.Millisecond)
}

// Select runs a read-only statement, with values for its {name:Type} parameters, and keeps at most limit rows.
func (h *History) Select(ctx context.Context, statement string, values map[string]any, limit int) (Result, error) {
	select {
	case h.slots <- struct{}{}:
		defer func() { <-h.slots }()
	case <-ctx.Done():
		return Result{}, ctx.Err()
	}
	var args []any
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if strings.Contains(statement, "{"+name+":") {
			args = append(args, clickhouse.Named(name, values[name]))
		}
	}
	// The driver turns a deadline into a setting, which a read-only user may not change.
	bounded, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { cancel(ctx.Err()) })()
	defer time.AfterFunc(timeLimit, func() {
		cancel(fmt.Errorf("the query took over %v: shorten the time range, or filter it", timeLimit))
	}).Stop()

	rows, err := h.conn.Query(clickhouse.Context(bounded, clickhouse.WithSettings(clickhouse.Settings{"readonly": 1})), statement, args...)
	if err != nil {
		return Result{}, cmp.Or(context.Cause(bounded), err)
	}
	defer rows.Close()
	defer cancel(nil) // This must run before Close, which would otherwise read the rest.
	result, err := readTable(rows, limit)
	if err != nil {
		return Result{}, cmp.Or(context.Cause(bounded), err)
	}
	result.SQL = statement
	return result, nil
}
