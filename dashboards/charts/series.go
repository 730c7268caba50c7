package charts

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	defaultSeries = 10
	maxShortList  = 101 // A short list travels in a URL, so it has at most this many values.
	maxValues     = 500_000

	// A sum over each poll is asked for in slices of time, each small enough to be grouped in memory.
	pollsInSlice = 1 << 16
	maxSlices    = 16
)

// seriesSQL takes a metric's rows, its value and its rank. The highest series are chosen first, so that
// memory does not grow with steps times destinations.
const seriesSQL = `WITH samples AS (%[1]s),
highest AS (
	SELECT broker, name, row_number() OVER (ORDER BY %[3]s DESC NULLS LAST, broker, name) AS place
	FROM samples GROUP BY broker, name ORDER BY place LIMIT {limit:UInt32})
SELECT broker, name, intDiv(toUnixTimestamp(time) - {start:Int64}, {step:Int64}) AS step, %[2]s AS value
FROM samples JOIN highest USING (broker, name)
GROUP BY place, broker, name, step
ORDER BY place, step`

// brokersSQL is seriesSQL for metrics with one series for each broker, of which none is left out.
const brokersSQL = `SELECT broker, name, intDiv(toUnixTimestamp(time) - {start:Int64}, {step:Int64}) AS step, %s AS value
FROM (%s) GROUP BY broker, name, step ORDER BY broker, step`

// highestDestinationsSQL takes a metric's rows and its rank.
const highestDestinationsSQL = `SELECT name AS destination FROM (%s)
GROUP BY broker, name ORDER BY %s DESC NULLS LAST, broker, name LIMIT {limit:UInt32}`

// seriesPlan says how a query for series is answered.
type seriesPlan struct {
	statement string
	// shortList, if not empty, runs first. It finds the highest series in the roll-ups, and each of its columns holds the
	// values of the parameter of that name. With those, the statement finds its rows by the table's order.
	shortList string
	label     string // This names what has a series of its own. It is empty if only each broker has one.
	limit     int
	step      time.Duration
	slice     time.Duration // This is how much time one run of the statement covers, or zero for the whole range.
	Range
}

func (e extent) planSeries(metric Metric, q Query, r Range) seriesPlan {
	rows, sumsPolls := metric.rows, metric.sumsPolls
	p := seriesPlan{label: metric.Each, limit: cmp.Or(q.Limit, metric.limit, defaultSeries), Range: r}
	if q.Total && metric.totals != "" {
		rows = metric.totals
		p.label = ""
	}
	if q.Latest {
		// The range is long enough for the last poll to have been written, and too short to pass off a stale value.
		p.Range = Range{From: r.To.Add(-max(3*e.poll, 15*time.Second)), To: r.To}
	}
	ofDestinations := strings.Contains(rows, destinationTable)
	ofAllDestinations := ofDestinations && !q.Filters.narrows("destination")
	finest := polls
	if ofDestinations || strings.Contains(rows, waitTable) {
		finest = e.destinations.finest(p.Range)
	} else if strings.Contains(rows, consumerTable) {
		finest = e.consumers.finest(p.Range)
	}
	step, table := e.plan(p.Range, finest)
	rows = strings.ReplaceAll(rows, waitTable, table.waits)
	seconds := int64(step / time.Second)
	p.step = step
	p.From = time.Unix(p.From.Unix()/seconds*seconds, 0).UTC()

	if p.label == "" {
		source := table.merged(p.Range)
		if ofAllDestinations && e.hasTotals(p.Range) {
			source = totalsTable
			sumsPolls = true
		}
		if sumsPolls {
			p.slice = max(pollsInSlice*e.poll, p.To.Sub(p.From)/maxSlices).Truncate(step) + step
		}
		p.statement = reading(source, fmt.Sprintf(brokersSQL, metric.value, rows))
		p.limit = MaxRows
		return p
	}
	rank := cmp.Or(metric.rank, metric.value)
	p.statement = reading(table.rows(p.Range), fmt.Sprintf(seriesSQL, rows, metric.value, rank))
	p.statement = e.readingConsumers(finest, p.Range, p.statement)
	switch {
	case p.limit >= maxShortList || q.Latest:
	case ofAllDestinations:
		p.shortList = fmt.Sprintf(highestDestinationsSQL, reading(table.summary(p.Range), rows), rank)
	default:
		p.shortList = e.readingConsumers(finest, p.Range, metric.shortList)
	}
	return p
}

func (h *History) series(ctx context.Context, metric Metric, q Query, r Range) (Result, error) {
	held, err := h.measure(ctx)
	if err != nil {
		return Result{}, err
	}
	p := held.planSeries(metric, q, r)
	values := bind(q.Filters, p.Range)
	values["start"], values["step"], values["limit"] = p.From.Unix(), int64(p.step/time.Second), p.limit+1
	if p.shortList != "" {
		if err := h.narrow(ctx, p.shortList, values); err != nil {
			return Result{}, err
		}
	}
	points, err := h.points(ctx, p, values)
	if err != nil {
		return Result{}, err
	}
	result := Result{SQL: p.statement}
	for t := p.From; !t.After(p.To); t = t.Add(p.step) {
		result.Times = append(result.Times, t)
	}
	result.Series = gather(points, len(result.Times), metric, p.label)
	if len(result.Series) > p.limit {
		result.Series = result.Series[:p.limit]
		result.Notice = fmt.Sprintf("Only the highest %d are shown.", p.limit)
	}
	if q.Latest {
		result.keepLatest(p.To)
	} else {
		result.Series = slices.DeleteFunc(result.Series, Series.isBlank)
	}
	return result, nil
}

// narrow runs a short list, and sets the parameter of each column that has few enough different values.
func (h *History) narrow(ctx context.Context, shortList string, values map[string]any) error {
	found, err := h.Select(ctx, shortList, values, MaxRows)
	if err != nil || found.Notice != "" {
		return err
	}
	for _, column := range found.Columns {
		var texts []string
		for _, text := range column.Values {
			texts = append(texts, text.(string))
		}
		slices.Sort(texts)
		texts = slices.Compact(texts)
		if 0 < len(texts) && len(texts) <= maxShortList {
			values[column.Name] = texts
		}
	}
	return nil
}

// point is the value of one series in one step.
type point struct {
	broker, name string
	step         int
	value        *float64
}

// points runs the plan's statement on each slice of its range. The points of a series are together, and in order of time.
func (h *History) points(ctx context.Context, p seriesPlan, values map[string]any) ([]point, error) {
	var all []point
	for from, more := p.From, true; more; from = from.Add(p.slice) {
		slice := Range{From: from, To: p.To}
		more = p.slice > 0 && !from.Add(p.slice).After(p.To)
		if more {
			slice.To = from.Add(p.slice - time.Millisecond)
		}
		slice.bind(values)
		found, err := h.Select(ctx, p.statement, values, maxValues-len(all))
		if err != nil {
			return nil, err
		}
		if found.Notice != "" {
			return nil, fmt.Errorf("the series have over %d values: lower the limit, or filter them", maxValues)
		}
		all = appendPoints(all, found.Columns)
	}
	if p.slice > 0 {
		slices.SortStableFunc(all, func(a, b point) int { return cmp.Compare(a.broker, b.broker) })
	}
	return all, nil
}

func appendPoints(all []point, columns []Column) []point {
	if len(columns) == 0 {
		return all
	}
	for i, broker := range columns[0].Values {
		p := point{broker: broker.(string), name: columns[1].Values[i].(string), step: int(columns[2].Values[i].(float64))}
		if value, known := columns[3].Values[i].(float64); known {
			p.value = &value
		}
		all = append(all, p)
	}
	return all
}

// gather turns points into series, in the same order. Without a label, the series are named for the metric.
func gather(points []point, steps int, metric Metric, label string) (all []Series) {
	manyBrokers := slices.ContainsFunc(points, func(p point) bool { return p.broker != points[0].broker })
	for i, p := range points {
		if i == 0 || p.broker != points[i-1].broker || p.name != points[i-1].name {
			s := Series{Name: metric.Title, Labels: map[string]string{"broker": p.broker}, Unit: metric.Unit, Values: make([]*float64, steps)}
			if label != "" {
				s.Labels[label] = p.name
				s.Name = strings.TrimPrefix(p.name, "queue://")
			}
			if manyBrokers {
				s.Name += " · " + p.broker
			}
			all = append(all, s)
		}
		s := &all[len(all)-1]
		s.Values[p.step] = p.value
		s.last = p.step
	}
	return all
}

func (s Series) isBlank() bool {
	return !slices.ContainsFunc(s.Values, func(value *float64) bool { return value != nil })
}

func (r *Result) keepLatest(at time.Time) {
	r.Times = []time.Time{at}
	for i, s := range r.Series {
		r.Series[i].Values = s.Values[s.last : s.last+1]
	}
}
