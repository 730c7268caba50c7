package main

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/internal/bench"
	"github.com/sluicemq/sluice/internal/client"
)

// loadBound is the share of its core from which the load may have been the limit.
const loadBound = 95

type table struct {
	topology     topology
	scenarios    []bench.Scenario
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
	bench.Result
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
}

func measuresOf(s bench.Scenario) []measure {
	rate := func(r bench.Result) []float64 { return []float64{r.Rate} }
	switch {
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
	case s.Kind != bench.Queue && s.Consumers > 1:
		return []measure{{"deliveries/s", false, rate}}
	}
	return []measure{{"msg/s", false, rate}}
}

func (t *table) enter(in column, s bench.Scenario, protocol client.Protocol, r bench.Result) {
	t.cells[cellKey{in.key, s.Name, protocol}] = cell{Result: r}
	m := measuresOf(s)[0]
	fmt.Fprintf(os.Stderr, "%s, %s, %s: %s %s\n", in.title, s.Name, protocol, figures(m.of(r), whole), m.unit)
	if r.LoadCPU >= loadBound {
		t.notes = append(t.notes, fmt.Sprintf("%s, %s over %s: the load used all of its core, so the broker may be faster.", in.title, s.Name, protocol))
	}
}

func (t *table) failed(in column, where string, err error) {
	t.sluiceFailed = t.sluiceFailed || in.missing == nil
	t.notes = append(t.notes, fmt.Sprintf("%s failed%s: %v", in.title, where, err))
	fmt.Fprintln(os.Stderr, t.notes[len(t.notes)-1])
}

func (t *table) noteVersion(version string) {
	if note := version + " was a peer."; version != "" && !slices.Contains(t.notes, note) {
		t.notes = append(t.notes, note)
	}
}

func (t *table) withRatio() bool { return !t.topology.routes && len(t.columns) > 1 }

func (t *table) String() string {
	heading := []string{"Scenario", "Protocol"}
	for _, each := range t.columns {
		heading = append(heading, each.title)
	}
	if t.withRatio() {
		heading = append(heading, "Ratio")
	}
	lines := []string{markdown(heading), "|---|---|" + strings.Repeat("--:|", len(heading)-2)}
	for _, s := range t.scenarios {
		name := strings.Join(append([]string{t.topology.prefix + cmp.Or(titles[s.Name], strings.ReplaceAll(s.Name, "-", " "))}, s.Changes...), ", ")
		for _, m := range measuresOf(s) {
			title := strings.ToUpper(name[:1]) + name[1:] + ", " + m.unit
			for _, protocol := range protocols {
				lines, title = append(lines, markdown(append([]string{title, string(protocol)}, t.row(s, protocol, m)...))), ""
			}
		}
	}
	return strings.Join(lines, "\n") + "\n\n- " + strings.Join(t.notes, "\n- ") + "\n"
}

// row ends with Sluice's advantage over the best peer. In a table of routes, each cell has its advantage over the
// first in brackets instead.
func (t *table) row(s bench.Scenario, protocol client.Protocol, m measure) (cells []string) {
	var first, least []float64
	for i, each := range t.columns {
		c, ran := t.cells[cellKey{each.key, s.Name, protocol}]
		own := m.of(c.Result)
		text := figures(own, whole)
		switch {
		case !ran:
			text = ""
		case c.failed:
			text = "failed"
		case i == 0:
			first = own
		case first != nil && t.topology.routes:
			text += " (" + figures(m.advantage(own, first), ratio) + ")"
		case first != nil && least == nil:
			least = m.advantage(first, own)
		case first != nil:
			for j, over := range m.advantage(first, own) {
				least[j] = min(least[j], over)
			}
		}
		cells = append(cells, text)
	}
	if t.withRatio() {
		cells = append(cells, figures(least, ratio))
	}
	return cells
}

// advantage is above 1 where one beats the other.
func (m measure) advantage(one, other []float64) (ratios []float64) {
	if m.lowerIsBetter {
		one, other = other, one
	}
	for i := range one {
		ratios = append(ratios, one[i]/other[i])
	}
	return ratios
}

func figures(all []float64, spell func(float64) string) string {
	var texts []string
	for _, n := range all {
		texts = append(texts, spell(n))
	}
	return strings.Join(texts, " / ")
}

func whole(n float64) string {
	return cmp.Or(strings.TrimSuffix(bench.Figure(math.Round(n)), ".0"), "0")
}

// ratio is a dash if a run was too short to have a figure.
func ratio(n float64) string {
	if n <= 0 || math.IsInf(n, 0) || math.IsNaN(n) {
		return "-"
	}
	return bench.Figure(n)
}

func markdown(cells []string) string {
	return strings.ReplaceAll("| "+strings.Join(cells, " | ")+" |", "  ", " ")
}
