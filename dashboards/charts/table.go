package charts

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

// decimal is a number of ClickHouse's Decimal types.
type decimal interface{ InexactFloat64() float64 }

func readTable(rows driver.Rows, limit int) (result Result, err error) {
	var targets []any
	for _, column := range rows.ColumnTypes() {
		targets = append(targets, reflect.New(column.ScanType()).Interface())
		result.Columns = append(result.Columns, Column{Name: column.Name(), Type: typeOf(column.ScanType()), Values: []any{}})
	}
	for count := 0; rows.Next(); count++ {
		if count == limit {
			result.Notice = fmt.Sprintf("Only the first %d rows are shown.", limit)
			return result, nil
		}
		if err := rows.Scan(targets...); err != nil {
			return result, err
		}
		for i, target := range targets {
			column, scanned := &result.Columns[i], reflect.ValueOf(target).Elem()
			column.Values = append(column.Values, cell(reflect.Indirect(scanned), column.Type))
			scanned.SetZero()
		}
	}
	return result, rows.Err()
}

func typeOf(scanned reflect.Type) Type {
	if scanned.Kind() == reflect.Pointer {
		scanned = scanned.Elem()
	}
	switch zero := reflect.Zero(scanned); {
	case scanned == reflect.TypeFor[time.Time]():
		return Time
	case scanned.Kind() == reflect.Bool:
		return Flag
	case zero.CanInt(), zero.CanUint(), zero.CanFloat(), scanned.Implements(reflect.TypeFor[decimal]()):
		return Number
	}
	return Text
}

func cell(value reflect.Value, as Type) any {
	if !value.IsValid() {
		return nil
	}
	switch as {
	case Number:
		return number(value)
	case Text:
		// Neither JSON nor Grafana's frames carry other bytes.
		return strings.ToValidUTF8(text(value), "\uFFFD")
	}
	return value.Interface()
}

func number(value reflect.Value) any {
	if d, ok := reflect.TypeAssert[decimal](value); ok {
		return d.InexactFloat64()
	}
	if n := value.Convert(reflect.TypeFor[float64]()).Float(); !math.IsNaN(n) && !math.IsInf(n, 0) {
		return n
	}
	return nil
}

func text(value reflect.Value) string {
	if value.Kind() == reflect.String {
		return value.String()
	}
	if s, ok := reflect.TypeAssert[fmt.Stringer](value.Addr()); ok {
		return s.String()
	}
	if value.Type() == reflect.TypeFor[[]uint8]() {
		return strings.ReplaceAll(fmt.Sprint(value), " ", ",") // JSON would take these numbers for binary data.
	}
	if encoded, err := json.Marshal(value.Interface()); err == nil {
		return string(encoded)
	}
	return fmt.Sprint(value.Interface())
}
