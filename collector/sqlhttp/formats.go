package sqlhttp

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"
)

// result is a whole answer from the native protocol.
type result struct {
	names, types []string
	rows         [][]cell
}

type format struct {
	contentType string
	write       func(*bytes.Buffer, *result)
}

const (
	tsvType  = "text/tab-separated-values"
	jsonType = "application/json"
)

// formats are the common ones of ClickHouse's many.
var formats = map[string]format{
	"TabSeparated":                  {tsvType, separated("\t", cell.asTSV, 0)},
	"TSV":                           {tsvType, separated("\t", cell.asTSV, 0)},
	"TabSeparatedRaw":               {tsvType, separated("\t", cell.asRaw, 0)},
	"TSVRaw":                        {tsvType, separated("\t", cell.asRaw, 0)},
	"TabSeparatedWithNames":         {tsvType, separated("\t", cell.asTSV, 1)},
	"TSVWithNames":                  {tsvType, separated("\t", cell.asTSV, 1)},
	"TabSeparatedWithNamesAndTypes": {tsvType, separated("\t", cell.asTSV, 2)},
	"CSV":                           {"text/csv", separated(",", cell.asCSV, 0)},
	"CSVWithNames":                  {"text/csv", separated(",", cell.asCSV, 1)},
	"JSON":                          {jsonType, document((*result).object)},
	"JSONCompact":                   {jsonType, document((*result).array)},
	"JSONEachRow":                   {"application/x-ndjson", eachRow((*result).object)},
	"JSONCompactEachRow":            {"application/x-ndjson", eachRow((*result).array)},
	"Pretty":                        {"text/plain", pretty},
	"PrettyCompact":                 {"text/plain", pretty},
	"PrettyCompactMonoBlock":        {"text/plain", pretty},
	"Vertical":                      {"text/plain", vertical},
}

func spell[T any](items []T, as func(int, T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = as(i, item)
	}
	return texts
}

// separated starts with so many of the two heading lines: names, then types.
func separated(separator string, as func(cell) string, headings int) func(*bytes.Buffer, *result) {
	return func(b *bytes.Buffer, r *result) {
		for _, heading := range [][]string{r.names, r.types}[:headings] {
			fmt.Fprintln(b, strings.Join(spell(heading, func(_ int, s string) string { return as(cell{text: s}) }), separator))
		}
		for _, row := range r.rows {
			fmt.Fprintln(b, strings.Join(spell(row, func(_ int, c cell) string { return as(c) }), separator))
		}
	}
}

func (r *result) object(row []cell) string {
	return "{" + strings.Join(spell(row, func(i int, c cell) string { return quoteJSON(r.names[i]) + ":" + c.asJSON() }), ",") + "}"
}

func (*result) array(row []cell) string {
	return "[" + strings.Join(spell(row, func(_ int, c cell) string { return c.asJSON() }), ", ") + "]"
}

func eachRow(as func(*result, []cell) string) func(*bytes.Buffer, *result) {
	return func(b *bytes.Buffer, r *result) {
		for _, row := range r.rows {
			fmt.Fprintln(b, as(r, row))
		}
	}
}

func document(as func(*result, []cell) string) func(*bytes.Buffer, *result) {
	return func(b *bytes.Buffer, r *result) {
		meta := spell(r.names, func(i int, name string) string {
			return `{"name":` + quoteJSON(name) + `,"type":` + quoteJSON(r.types[i]) + "}"
		})
		data := spell(r.rows, func(_ int, row []cell) string { return as(r, row) })
		fmt.Fprintf(b, "{\"meta\":[%s],\n\"data\":[\n%s\n],\n\"rows\":%d}\n", strings.Join(meta, ","), strings.Join(data, ",\n"), len(r.rows))
	}
}

func (c cell) shown() string {
	if c.sort == null {
		return "ᴺᵁᴸᴸ"
	}
	return c.text
}

// widestPadding keeps one long value from multiplying the size of every row.
const widestPadding = 250

func pretty(b *bytes.Buffer, r *result) {
	if len(r.rows) == 0 {
		return
	}
	widths := make([]int, len(r.names))
	for i, name := range r.names {
		widths[i] = utf8.RuneCountInString(name)
		for _, row := range r.rows {
			widths[i] = max(widths[i], min(utf8.RuneCountInString(row[i].shown()), widestPadding))
		}
	}
	rule := func(i int, name string) string {
		return name + strings.Repeat("─", widths[i]-utf8.RuneCountInString(name))
	}
	fmt.Fprintf(b, "┌─%s─┐\n", strings.Join(spell(r.names, rule), "─┬─"))
	for _, row := range r.rows {
		fmt.Fprintf(b, "│ %s │\n", strings.Join(spell(row, func(i int, c cell) string {
			if c.sort == number {
				return fmt.Sprintf("%*s", widths[i], c.text)
			}
			return fmt.Sprintf("%-*s", widths[i], c.shown())
		}), " │ "))
	}
	fmt.Fprintf(b, "└─%s─┘\n", strings.Join(spell(r.names, func(i int, _ string) string { return rule(i, "") }), "─┴─"))
}

func vertical(b *bytes.Buffer, r *result) {
	for n, row := range r.rows {
		fmt.Fprintf(b, "Row %d:\n──────\n", n+1)
		for i, c := range row {
			fmt.Fprintf(b, "%s: %s\n", r.names[i], c.shown())
		}
		b.WriteByte('\n')
	}
}
