//go:build linux

package scale

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
)

// table gathers the figures as docs/scale.md shows them: a row for each measurement, and a cell for each size.
type table struct {
	rows         []string
	sizes, cells map[string][]string
}

var results = table{sizes: map[string][]string{}, cells: map[string][]string{}}

func (t *table) add(row string, size int, cell string) {
	if t.cells[row] == nil {
		t.rows = append(t.rows, row)
	}
	t.sizes[row], t.cells[row] = append(t.sizes[row], short(float64(size))), append(t.cells[row], cell)
}

func (t *table) print(w io.Writer) {
	if len(t.rows) > 0 {
		fmt.Fprint(w, "\n| Shape | N | Smaller N | Larger N |\n|---|---|---|---|\n")
	}
	for _, row := range t.rows {
		fmt.Fprintf(w, "| %s | %s | %s |\n", row, strings.Join(t.sizes[row], ", "), strings.Join(t.cells[row], " | "))
	}
}

// short writes a number with two significant digits, like 0.43, 120 or 1.5M.
func short(n float64) string {
	n, _ = strconv.ParseFloat(strconv.FormatFloat(n, 'e', 1, 64), 64)
	unit := ""
	if n >= 1e6 {
		n, unit = n/1e6, "M"
	} else if n >= 1e3 {
		n, unit = n/1e3, "k"
	}
	return strconv.FormatFloat(n, 'f', -1, 64) + unit
}

// extend adds to the last cell of a row.
func (t *table) extend(row, more string) { t.cells[row][len(t.cells[row])-1] += more }

func lasting(d time.Duration) string {
	if d >= 995*time.Millisecond {
		return short(d.Seconds()) + " s"
	}
	return short(d.Seconds()*1e3) + " ms"
}
