package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/internal/bench"
	"github.com/sluicemq/sluice/internal/bench/load"
	"github.com/sluicemq/sluice/internal/client"
)

// loadBound is the share of its core from which the load may have been the limit.
const loadBound = 95

type table struct {
	topology     topology
	scenarios    []bench.Scenario
	protocols    []client.Protocol
	columns      []column // These are the columns that were run.
	cells        map[cellKey]cell
	notes        []string
	sluiceFailed bool
}

type cellKey struct {
	column, scenario string
	protocol         client.Protocol
}

type cell struct {
	runs   []bench.Result
	failed bool
}

// measure is what a row shows of a result.
type measure struct {
	unit          string
	lowerIsBetter bool
	of            func(bench.Result) []float64
}

var titles = map[string]string{
	"fanout": "fan-out", "durable-sync": "one at a time", "latency-transient": "transient latency", "latency-persistent": "persistent latency",
	"connect-send": "connect, send, disconnect", "connect-send-busy": "the same beside another sender", "subscribe": "subscribe and unsubscribe",
	"request-reply": "request and reply", "receive-send": "receive and send in a transaction",
}

func measuresOf(s bench.Scenario) []measure {
	rate := func(r bench.Result) []float64 { return []float64{r.Rate} }
	switch {
	case s.IsRoundTrip():
		return []measure{{"median ms", true, func(r bench.Result) []float64 { return []float64{r.P50 / 1000} }}}
	case s.Name == "backlog":
		return []measure{
			{"in / out msg/s", false, func(r bench.Result) []float64 { return []float64{r.FillRate, r.Rate} }},
			{"peak MB", true, func(r bench.Result) []float64 { return []float64{r.PeakMB} }},
		}
	case s.Name == "idle":
		return []measure{{"kB a connection", true, func(r bench.Result) []float64 { return []float64{r.KBPerConnection} }}}
	case s.Name == "large":
		return []measure{{"MB/s", false, func(r bench.Result) []float64 { return []float64{r.MBPerSecond} }}}
	case s.Rate > 0:
		return []measure{{"p50 / p99 µs", true, func(r bench.Result) []float64 { return []float64{r.P50, r.P99} }}}
	}
	all := []measure{{"msg/s", false, rate}}
	if s.Kind != bench.Queue && s.Consumers > 1 {
		all[0].unit = "deliveries/s"
	}
	if !s.Persistent {
		all = append(all, measure{"CPU µs each", true, func(r bench.Result) []float64 { return []float64{r.CPUPerDelivery} }})
	}
	return all
}

func (t *table) enter(in column, s bench.Scenario, protocol client.Protocol, r bench.Result) {
	key := cellKey{in.key, s.Name, protocol}
	t.cells[key] = cell{runs: append(t.cells[key].runs, r)}
	m := measuresOf(s)[0]
	fmt.Fprintf(os.Stderr, "%s, %s, %s: %s %s\n", in.title, s.Name, protocol, figures(m.of(r)), m.unit)
	if r.LoadCPU >= loadBound {
		t.note(fmt.Sprintf("%s, %s over %s: the load used all of its core, so the broker may be faster.", in.title, s.Name, protocol))
	}
}

func (t *table) failed(in column, where string, err error) {
	t.sluiceFailed = t.sluiceFailed || in.role == own
	t.notes = append(t.notes, fmt.Sprintf("%s failed%s: %v", in.title, where, err))
	fmt.Fprintln(os.Stderr, t.notes[len(t.notes)-1])
}

func (t *table) note(note string) {
	if !slices.Contains(t.notes, note) {
		t.notes = append(t.notes, note)
	}
}

// rated lists the columns that have a ratio to the best peer: those of Sluice, if there is any peer.
func (t *table) rated() []column {
	if !slices.ContainsFunc(t.columns, func(c column) bool { return c.role == peer }) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(t.columns), func(c column) bool { return c.role != own })
}

func (t *table) String() string {
	heading := []string{"Scenario", "Protocol"}
	for _, each := range t.columns {
		heading = append(heading, each.title)
	}
	for i, each := range t.rated() {
		if i == 0 {
			heading = append(heading, "Ratio")
		} else {
			heading = append(heading, "Ratio, "+strings.ToLower(each.title))
		}
	}
	lines := []string{markdown(heading), "|---|---|" + strings.Repeat("--:|", len(heading)-2)}
	for _, s := range t.scenarios {
		name := strings.Join(append([]string{t.topology.prefix + cmp.Or(titles[s.Name], strings.ReplaceAll(s.Name, "-", " "))}, s.Changes...), ", ")
		for _, m := range measuresOf(s) {
			title := strings.ToUpper(name[:1]) + name[1:] + ", " + m.unit
			for _, protocol := range t.protocols {
				lines, title = append(lines, markdown(append([]string{title, string(protocol)}, t.row(s, protocol, m)...))), ""
			}
		}
	}
	return strings.Join(lines, "\n") + "\n\n- " + strings.Join(t.notes, "\n- ") + "\n"
}

// row ends with Sluice's advantage over the best peer. In a table of routes, each cell has its advantage over the
// first in brackets instead.
func (t *table) row(s bench.Scenario, protocol client.Protocol, m measure) (cells []string) {
	medians := map[string][]float64{}
	var peers [][]float64
	for i, each := range t.columns {
		key := cellKey{each.key, s.Name, protocol}
		if each.role == ceiling {
			key.protocol = load.NATS
		}
		median, text := m.summarise(t.cells[key])
		medians[each.key] = median
		if first := medians[t.columns[0].key]; t.topology.routes && i > 0 && first != nil && median != nil {
			text += " (" + figures(m.advantage(median, first)) + ")"
		} else if each.role == peer && median != nil {
			peers = append(peers, median)
		}
		cells = append(cells, text)
	}
	for _, each := range t.rated() {
		cells = append(cells, figures(m.advantage(medians[each.key], peers...)))
	}
	return cells
}

// summarise returns the median of each figure, and their text with the spread. A cell without runs has no medians.
func (m measure) summarise(c cell) (medians []float64, text string) {
	if c.failed {
		return nil, "failed"
	} else if len(c.runs) == 0 {
		return nil, ""
	}
	var texts []string
	for i := range m.of(c.runs[0]) {
		var all []float64
		for _, r := range c.runs {
			all = append(all, m.of(r)[i])
		}
		slices.Sort(all)
		last := len(all) - 1
		median := (all[last/2] + all[len(all)/2]) / 2
		medians, texts = append(medians, median), append(texts, figure(median))
		if last > 0 && median > 0 {
			texts[i] += fmt.Sprintf(" ±%.0f%%", 100*(all[last]-all[0])/2/median)
		}
	}
	return medians, strings.Join(texts, " / ")
}

// advantage is above 1 where one beats all the others.
func (m measure) advantage(one []float64, others ...[]float64) (ratios []float64) {
	for i := 0; i < len(one) && len(others) > 0; i++ {
		least := math.Inf(1)
		for _, other := range others {
			if m.lowerIsBetter {
				least = min(least, other[i]/one[i])
			} else {
				least = min(least, one[i]/other[i])
			}
		}
		ratios = append(ratios, least)
	}
	return ratios
}

func figures(all []float64) string {
	var texts []string
	for _, n := range all {
		texts = append(texts, figure(n))
	}
	return strings.Join(texts, " / ")
}

// figure is a dash if a run was too short to have one.
func figure(n float64) string {
	if n <= 0 || math.IsInf(n, 0) || math.IsNaN(n) {
		return "-"
	}
	return bench.Figure(n)
}

func markdown(cells []string) string {
	return strings.ReplaceAll("| "+strings.Join(cells, " | ")+" |", "  ", " ")
}
