package history

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

// join makes one batch of several.
func join(batches []Batch) (all Batch) {
	for field, rows := range reflect.ValueOf(&all).Elem().Fields() {
		if !field.IsExported() {
			continue
		}
		part := func(i int) reflect.Value { return reflect.ValueOf(&batches[i]).Elem().FieldByIndex(field.Index) }
		total := 0
		for i := range batches {
			total += part(i).Len()
		}
		rows.Grow(total)
		for i := range batches {
			rows.Set(reflect.AppendSlice(rows, part(i)))
		}
	}
	return all
}

// Prepend puts the rows of a batch that is not large before those of b.
func (b *Batch) Prepend(earlier Batch) {
	all := join([]Batch{earlier, *b})
	all.pieces, all.err = b.pieces, b.err
	*b = all
}

// insert fills each table. ClickHouse passes over an insert whose token it has seen, in the roll-ups too.
func (b *Batch) insert(ctx context.Context, conn clickhouse.Conn, token string) error {
	for table, rows := range reflect.ValueOf(b).Elem().Fields() {
		if table.Tag.Get("ch") == "" {
			continue
		}
		if err := insert(ctx, conn, table.Tag.Get("ch"), rows, token); err != nil {
			return err
		}
	}
	return insertSteps(ctx, conn, b.Steps, token)
}

// columnsOf lists the fields of a row that are stored, and their columns.
func columnsOf(row reflect.Type) (fields []reflect.StructField, names string) {
	fields = slices.DeleteFunc(reflect.VisibleFields(row), func(f reflect.StructField) bool { return f.Tag.Get("ch") == "" })
	columns := make([]string, len(fields))
	for i, f := range fields {
		columns[i] = f.Tag.Get("ch")
	}
	return fields, strings.Join(columns, ", ")
}

func beginInsert(ctx context.Context, conn clickhouse.Conn, table, columns, token string) (driver.Batch, error) {
	ctx = clickhouse.Context(ctx, clickhouse.WithSettings(clickhouse.Settings{
		"insert_deduplication_token":                         token,
		"deduplicate_blocks_in_dependent_materialized_views": 1,
		"async_insert":                    0,
		"max_partitions_per_insert_block": 0, // A replay may span years.
	}))
	return conn.PrepareBatch(ctx, fmt.Sprintf("INSERT INTO %s.%s (%s)", Database, table, columns))
}

// insert sends a slice of rows a column at a time, which is several times faster than a row at a time.
func insert(ctx context.Context, conn clickhouse.Conn, table string, rows reflect.Value, token string) error {
	if rows.Len() == 0 {
		return nil
	}
	fields, names := columnsOf(rows.Type().Elem())
	batch, err := beginInsert(ctx, conn, table, names, token)
	if err != nil {
		return err
	}
	defer batch.Close()
	for i, field := range fields {
		if err := appendColumn(batch.Column(i), rows, field); err != nil {
			return err
		}
	}
	return batch.Send()
}

func appendColumn(column driver.BatchColumn, rows reflect.Value, field reflect.StructField) error {
	n := rows.Len()
	cell := func(i int) reflect.Value { return rows.Index(i).FieldByIndex(field.Index) }
	switch {
	case field.Type.Kind() == reflect.String: // The driver knows no named string types.
		texts := make([]string, n)
		for i := range n {
			texts[i] = cell(i).String()
		}
		return column.Append(texts)
	case field.Type.PkgPath() == "database/sql": // Given a slice of these, the driver would store each NULL as zero.
		for i := range n {
			if err := column.AppendRow(cell(i).Interface()); err != nil {
				return err
			}
		}
		return nil
	}
	values := reflect.MakeSlice(reflect.SliceOf(field.Type), n, n)
	for i := range n {
		values.Index(i).Set(cell(i))
	}
	return column.Append(values.Interface())
}
