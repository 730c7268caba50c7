// Package charts defines, once, what can be asked of the history and which panels show it. The Grafana
// data source, the generated dashboards and the console all draw on it, and it depends on none of them.
//
// A user's values are bound as parameters and never become SQL. The step and the roll-up follow the time
// range. Where nothing was observed a series has no value, never zero.
package charts

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Query asks for one metric of one of Kinds.
type Query struct {
	Kind    string  `json:"kind"`
	Metric  string  `json:"metric"`
	Filters Filters `json:"filters,omitempty"`
	Total   bool    `json:"total,omitempty"`  // Total asks for a series for each broker, not for each destination.
	Latest  bool    `json:"latest,omitempty"` // Latest asks only for the value of each series at the range's end.
	Limit   int     `json:"limit,omitempty"`  // Limit bounds the rows, or the series, of which the highest are kept.
}

// Filters holds, under names from FilterNames, the values to keep. No values, or Everything, keeps all.
// A metric ignores the filters that it does not list.
type Filters map[string][]string

// Everything is the value of a filter that keeps all.
const Everything = "*"

func (f Filters) narrows(name string) bool {
	return len(f[name]) > 0 && !slices.Contains(f[name], Everything)
}

// FilterNames are what a query can be narrowed by. Each is also a metric, of kind "names", that lists its values.
var FilterNames = []string{"broker", "destination", "node", "user", "event"}

// Range is the time to look at.
type Range struct {
	From, To time.Time
	Step     time.Duration // No step is shorter than this. It may be zero.
	Points   int           // At most this many points can be drawn. Zero means 300.
}

// Unit says what a number measures, in Grafana's words.
type Unit string

// The units of series and columns.
const (
	Count        Unit = "short"
	MessageRate  Unit = "mps"
	Bytes        Unit = "bytes"
	Seconds      Unit = "s"
	Milliseconds Unit = "ms"
	Fraction     Unit = "percentunit" // The whole is 1.
)

// Result is either series over Times, or a table of Columns. A table with no rows may have no columns.
type Result struct {
	Times   []time.Time `json:"times,omitempty"` // These are the starts of the steps.
	Series  []Series    `json:"series,omitempty"`
	Columns []Column    `json:"columns,omitempty"`
	Notice  string      `json:"notice,omitempty"` // This says what a limit has left out.
	SQL     string      `json:"-"`
}

// Series is one line of a chart.
type Series struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels"`
	Unit   Unit              `json:"unit"`
	Values []*float64        `json:"values"` // There is one for each time. It is nil where it is not known.

	last int // This is the last step that was observed.
}

// Column is one column of a table.
type Column struct {
	Name   string `json:"name"`
	Type   Type   `json:"type"`
	Unit   Unit   `json:"unit,omitempty"`
	Values []any  `json:"values"` // Each is nil, or as Type says.
}

// Type is what a column holds.
type Type string

// The types of columns. Their values are a string, a float64, a time.Time and a bool, in this order.
const (
	Text   Type = "text"
	Number Type = "number"
	Time   Type = "time"
	Flag   Type = "flag"
)

// Find returns the metric that the query names, or says what is wrong with the query.
func (q Query) Find() (Metric, error) {
	for name := range maps.Keys(q.Filters) {
		if !slices.Contains(FilterNames, name) {
			return Metric{}, fmt.Errorf("there is no filter %q: use one of %s", name, strings.Join(FilterNames, ", "))
		}
	}
	if q.Limit < 0 || q.Limit > MaxRows {
		return Metric{}, fmt.Errorf("the limit is %d: use 1 to %d, or leave it out", q.Limit, MaxRows)
	}
	kind, err := choose("kind of query", q.Kind, Kinds, func(k Kind) string { return k.Name })
	if err != nil {
		return Metric{}, err
	}
	return choose("metric of "+kind.Name, q.Metric, kind.Metrics, func(m Metric) string { return m.Name })
}

func choose[T any](what, wanted string, among []T, name func(T) string) (none T, err error) {
	var names []string
	for _, candidate := range among {
		if name(candidate) == wanted {
			return candidate, nil
		}
		names = append(names, name(candidate))
	}
	return none, fmt.Errorf("%q is no %s: use one of %s", wanted, what, strings.Join(names, ", "))
}
