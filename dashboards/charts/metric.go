package charts

import (
	"fmt"
	"strings"
)

// Kind is a group of metrics.
type Kind struct {
	Name    string   `json:"name"`
	Title   string   `json:"title"`
	Metrics []Metric `json:"metrics"`
}

// Metric is one thing that can be asked: series over time, or a table.
type Metric struct {
	Name     string   `json:"name"`
	Title    string   `json:"title"`
	Table    bool     `json:"table"`
	Unit     Unit     `json:"unit,omitempty"`
	Each     string   `json:"each,omitempty"` // This names what has a series of its own, besides each broker.
	CanTotal bool     `json:"canTotal"`
	Filters  []string `json:"filters"`

	samples
	value string // This expression sums up the samples of one step.
	rank  string // This one orders the series, if value over the whole range does not.
	limit int
	units units
}

// units are those of a table's columns.
type units map[string]Unit

// samples is a source of series.
type samples struct {
	each      string // See Metric.Each.
	rows      string // This is a table's statement, or selects time, broker, name, and what a metric's value needs.
	totals    string // This takes the place of rows under Query.Total.
	shortList string // See seriesPlan.
	sumsPolls bool   // This says that rows groups by poll, which takes memory in proportion to the range.
}

func (s samples) metric(name, title string, unit Unit, value string) Metric {
	return Metric{
		Name: name, Title: title, Unit: unit, Each: s.each, CanTotal: s.totals != "", Filters: filtersOf(s.rows),
		samples: s, value: value,
	}
}

func (m Metric) rankedBy(rank string) Metric {
	m.rank = rank
	return m
}

// inOrder ranks all series alike, which leaves them in order of name, and so in one colour on every panel.
func (m Metric) inOrder() Metric { return m.rankedBy("count() > 0").upTo(100) }

func (m Metric) upTo(limit int) Metric {
	m.limit = limit
	return m
}

func table(name, title, rows string, u units) Metric {
	return Metric{Name: name, Title: title, Table: true, Filters: filtersOf(rows), samples: samples{rows: rows}, units: u}
}

func filtersOf(rows string) []string {
	names := []string{}
	for _, name := range FilterNames {
		if strings.Contains(rows, "{"+name+":") {
			names = append(names, name)
		}
	}
	return names
}

// matches applies a filter to a column.
func matches(filter, column string) string {
	return fmt.Sprintf("(empty({%[1]s:Array(String)}) OR %[2]s IN {%[1]s:Array(String)})", filter, column)
}

// during keeps the rows whose column is in the time range.
func during(column string) string {
	return column + " BETWEEN {from:DateTime64(3, 'UTC')} AND {to:DateTime64(3, 'UTC')}"
}

// where applies the broker filter, which every table has, and further conditions.
func where(conditions ...string) string {
	return "\nWHERE " + strings.Join(append([]string{matches("broker", "broker")}, conditions...), "\n\tAND ") + "\n"
}
