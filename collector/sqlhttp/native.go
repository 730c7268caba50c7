package sqlhttp

import (
	"bytes"
	"context"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// maxNativeResult bounds a result that has to be held whole to be formatted here, counting cellCost for each cell.
const (
	maxNativeResult = 64 << 20
	cellCost        = 48
)

// answerNatively serves a server that is reached by its native protocol, which carries values and
// leaves the formatting to the client.
func (h *Handler) answerNatively(ctx context.Context, w http.ResponseWriter, q request) error {
	names := slices.Sorted(maps.Keys(formats))
	i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, q.format) })
	if i < 0 {
		return refuse(http.StatusBadRequest, "format %q needs an http:// address in --clickhouse; over the native protocol there are %s",
			q.format, strings.Join(names, ", "))
	}
	result, err := h.fetch(ctx, q)
	if err != nil {
		return err
	}
	var body bytes.Buffer
	format := formats[names[i]]
	format.write(&body, result)
	w.Header().Set("Content-Type", format.contentType+"; charset=UTF-8")
	w.Header().Set("X-ClickHouse-Format", names[i])
	_, _ = body.WriteTo(w) // A client that has left needs no error.
	return nil
}

func (h *Handler) fetch(ctx context.Context, q request) (*result, error) {
	parameters := clickhouse.Parameters{}
	for name := range q.parameters {
		if own, ok := strings.CutPrefix(name, "param_"); ok {
			parameters[own] = q.parameters.Get(name)
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	rows, err := h.conn.Query(clickhouse.Context(ctx, clickhouse.WithSettings(q.limits), clickhouse.WithParameters(parameters)), q.text)
	if err != nil {
		cancel()
		return nil, err
	}
	defer rows.Close()
	defer cancel() // This must run before Close, which would otherwise read the rest.
	r := &result{names: rows.Columns()}
	var targets []any
	for _, column := range rows.ColumnTypes() {
		r.types = append(r.types, column.DatabaseTypeName())
		targets = append(targets, reflect.New(column.ScanType()).Interface())
	}
	for size := 0; rows.Next(); {
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		row := make([]cell, len(targets))
		for i, target := range targets {
			value := reflect.ValueOf(target).Elem()
			row[i] = newCell(value, r.types[i])
			value.SetZero()
			size += cellCost + len(row[i].text)
		}
		r.rows = append(r.rows, row)
		if size > maxNativeResult {
			return nil, refuse(http.StatusBadRequest,
				"the result is over %d MiB: add a LIMIT, or give --clickhouse an http:// address", maxNativeResult>>20)
		}
	}
	return r, rows.Err()
}
