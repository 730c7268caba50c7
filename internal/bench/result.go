package bench

import (
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Result is what a run measured. A figure that does not apply is zero.
type Result struct {
	Scenario   string `json:"scenario"`
	Changes    string `json:"changes,omitempty"`
	Protocol   string `json:"protocol"`
	Deliveries int64  `json:"deliveries"` // It counts all that were checked, or all round trips, also outside the measured time.

	Rate        float64 `json:"perSecond,omitempty"` // It is the rate of deliveries.
	MBPerSecond float64 `json:"mbPerSecond,omitempty"`
	FillRate    float64 `json:"fillPerSecond,omitempty"`
	ConnectRate float64 `json:"connectsPerSecond,omitempty"`

	P50  float64 `json:"p50Micros,omitempty"`
	P99  float64 `json:"p99Micros,omitempty"`
	P999 float64 `json:"p999Micros,omitempty"`

	LoadCPU         float64 `json:"loadCPUPercent,omitempty"` // One whole core is 100.
	BrokerCPU       float64 `json:"brokerCPUPercent,omitempty"`
	CPUPerDelivery  float64 `json:"brokerMicrosPerDelivery,omitempty"`
	PeakMB          float64 `json:"brokerPeakMB,omitempty"`
	KBPerConnection float64 `json:"brokerKBPerConnection,omitempty"`
}

// Table prints results for a person, each as soon as it is there.
type Table struct {
	Out        io.Writer
	WithBroker bool // The broker's processes are measured.

	begun bool
}

// Print prints a row, and before the first one the heading.
func (t *Table) Print(r Result) error {
	if !t.begun {
		t.begun = true
		_ = t.row("SCENARIO", "", "DELIVERIES/S", "MB/S", "P50 µs", "P99 µs", "P99.9 µs", "LOAD CPU %", "BROKER CPU %", "CPU µs EACH", "PEAK MB") // The next row reports a failure.
	}
	var notes []string
	for _, note := range []struct {
		figure float64
		words  string
	}{{r.FillRate, "stored a second"}, {r.ConnectRate, "connections a second"}, {r.KBPerConnection, "kB a connection"}} {
		if note.figure != 0 {
			notes = append(notes, Figure(note.figure)+" "+note.words)
		}
	}
	return t.row(r.Scenario, strings.Join(notes, ", "), Figure(r.Rate), Figure(r.MBPerSecond), Figure(r.P50), Figure(r.P99), Figure(r.P999),
		Figure(r.LoadCPU), Figure(r.BrokerCPU), Figure(r.CPUPerDelivery), Figure(r.PeakMB))
}

func (t *Table) row(name, note string, cells ...string) error {
	widths := []int{12, 7, 9, 9, 9, 10, 12, 11, 7}
	if !t.WithBroker {
		widths = widths[:6]
	}
	line := fmt.Appendf(nil, "%-21s", name)
	for i, width := range widths {
		line = fmt.Appendf(line, "  %*s", width, cells[i])
	}
	_, err := fmt.Fprintln(t.Out, strings.TrimRight(string(line)+"  "+note, " "))
	return err
}

// Figure writes a number as 1,234,567, 12.3 or 0.12, and zero as nothing.
func Figure(n float64) string {
	switch {
	case n == 0:
		return ""
	case n < 1:
		return strconv.FormatFloat(n, 'f', 2, 64)
	case n < 100:
		return strconv.FormatFloat(n, 'f', 1, 64)
	}
	digits := strconv.FormatFloat(n, 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
