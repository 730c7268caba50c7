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
	maxShortList  = 101 // names, which travel in a URL
	maxValues     = 500_000
)

// seriesSQL takes a metric's rows, its value and its rank. The highest series are chosen first, so that
// memory does not grow with steps times destinations.
const seriesSQL = `WITH samples AS (%[1]s),
highest AS (
	SELECT broker, name, row_number() OVER (ORDER BY %[3]s DESC NULLS LAST, broker, name) AS place
	FROM samples GROUP BY broker, name ORDER BY place LIMIT {limit:UInt32})
SELECT place, broker, name, intDiv(toUnixTimestamp(time) - {start:Int64}, {step:Int64}) AS step, %[2]s AS value
FROM samples JOIN highest USING (broker, name)
GROUP BY place, broker, name, step
ORDER BY place, step`

// brokersSQL is seriesSQL where each broker has one series, and so none is left out.
const brokersSQL = `SELECT dense_rank() OVER (ORDER BY broker) AS place, broker, name,
	intDiv(toUnixTimestamp(time) - {start:Int64}, {step:Int64}) AS step, %s AS value
FROM (%s) GROUP BY broker, name, step ORDER BY place, step`

const shortListSQL = `SELECT name FROM (%s) GROUP BY broker, name ORDER BY %s DESC NULLS LAST, broker, name LIMIT {limit:UInt32}`

func (h *History) series(ctx context.Context, metric Metric, q Query, r Range) (Result, error) {
	held, err := h.measure(ctx)
	if err != nil {
		return Result{}, err
	}
	rows, label := metric.rows, metric.Each
	if q.Total && metric.totals != "" {
		rows, label = metric.totals, ""
	}
	if q.Latest {
		// Long enough for the last poll to have been written, and too short to pass off a stale value.
		r = Range{From: r.To.Add(-max(3*held.poll, 15*time.Second)), To: r.To}
	}
	step, table := held.plan(r, strings.Contains(rows, destinationTable))
	seconds := int64(step / time.Second)
	r.From = time.Unix(r.From.Unix()/seconds*seconds, 0).UTC()

	limit, rank := cmp.Or(q.Limit, metric.limit, defaultSeries), cmp.Or(metric.rank, metric.value)
	statement := fmt.Sprintf(seriesSQL, rows, metric.value, rank)
	if label == "" {
		limit, statement = MaxRows, fmt.Sprintf(brokersSQL, metric.value, rows)
	}
	values := bind(q.Filters, r)
	values["start"], values["step"], values["limit"] = r.From.Unix(), seconds, limit+1
	switch ofAll := strings.Contains(rows, destinationTable) && !q.Filters.narrows("destination"); {
	case ofAll && label == "" && held.hasTotals(r):
		statement = reading(totalsTable, statement)
	case ofAll && limit < maxShortList && !q.Latest:
		// The roll-ups tell which are highest, and the table's order then finds their rows.
		values["destination"], err = h.firstColumn(ctx, fmt.Sprintf(shortListSQL, reading(table.summary(r), rows), rank), values)
		if err != nil {
			return Result{}, err
		}
	}
	if label == "" {
		statement = reading(table.merged(r), statement)
	}
	statement = reading(table.rows(r), statement)
	found, err := h.Select(ctx, statement, values, maxValues)
	if err != nil {
		return Result{}, err
	}
	if found.Notice != "" {
		return Result{}, fmt.Errorf("the series have over %d values: lower the limit, or filter them", maxValues)
	}
	result := Result{SQL: statement}
	for t := r.From; !t.After(r.To); t = t.Add(step) {
		result.Times = append(result.Times, t)
	}
	result.Series = gather(found.Columns, len(result.Times), metric, label)
	if len(result.Series) > limit {
		result.Series, result.Notice = result.Series[:limit], fmt.Sprintf("Only the highest %d are shown.", limit)
	}
	if q.Latest {
		result.keepLatest(r.To)
	} else {
		result.Series = slices.DeleteFunc(result.Series, Series.isBlank)
	}
	return result, nil
}

func (h *History) firstColumn(ctx context.Context, statement string, values map[string]any) ([]string, error) {
	texts := []string{}
	found, err := h.Select(ctx, statement, values, MaxRows)
	if len(found.Columns) > 0 {
		for _, text := range found.Columns[0].Values {
			texts = append(texts, text.(string))
		}
	}
	return texts, err
}

// gather turns the rows of seriesSQL into series, highest first. With no label they are named for the metric.
func gather(columns []Column, steps int, metric Metric, label string) (all []Series) {
	if len(columns) == 0 {
		return nil
	}
	places, brokers, names := columns[0].Values, columns[1].Values, columns[2].Values
	manyBrokers := slices.ContainsFunc(brokers, func(broker any) bool { return broker != brokers[0] })
	for i, place := range places {
		if i == 0 || place != places[i-1] {
			s := Series{Name: metric.Title, Labels: map[string]string{"broker": brokers[i].(string)}, Unit: metric.Unit, Values: make([]*float64, steps)}
			if label != "" {
				s.Labels[label] = names[i].(string)
				s.Name = strings.TrimPrefix(s.Labels[label], "queue://")
			}
			if manyBrokers {
				s.Name += " · " + s.Labels["broker"]
			}
			all = append(all, s)
		}
		s := &all[len(all)-1]
		s.last = int(columns[3].Values[i].(float64))
		if value, known := columns[4].Values[i].(float64); known {
			s.Values[s.last] = &value
		}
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
