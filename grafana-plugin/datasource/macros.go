package datasource

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/sluicemq/sluice/dashboards/charts"
)

const (
	from      = "{from:DateTime64(3, 'UTC')}"
	to        = "{to:DateTime64(3, 'UTC')}"
	reference = `\$(?:\w+|\{\w+(?::\w+)?\})`
)

var (
	// token matches a string, a quoted name, a comment, a macro with its opening, a variable, or any other character.
	token = regexp.MustCompile(`(?s)'(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.)*"|` + "`[^`]*`" + `|--[^\n]*|/\*.*?\*/|\$__\w+(?:\(\)?)?|` + reference + `|.`)

	references = regexp.MustCompile(reference)
)

// macro is what stands before and, if it takes a column, after that.
type macro struct{ before, after string }

var (
	timeFilter = macro{"((", ") BETWEEN " + from + " AND " + to + ")"}
	timeGroup  = macro{"toStartOfInterval(", ", toIntervalSecond({step:UInt32}))"}

	// macros has the spellings of both Grafana's own SQL data sources and its ClickHouse one.
	macros = map[string]macro{
		"$__timeFilter(": timeFilter, "$__timeGroup(": timeGroup, "$__timeInterval(": timeGroup,
		"$__timeFrom()": {before: from}, "$__fromTime": {before: from}, "$__timeTo()": {before: to}, "$__toTime": {before: to},
		"$__interval_s": {before: "{step:UInt32}"}, "$__interval_ms": {before: "({step:UInt32} * 1000)"},
	}
)

// statement is SQL in which macros and variables have become parameters.
type statement struct {
	text   strings.Builder
	values map[string]any
	step   time.Duration // The step is zero unless the query groups by time.

	variables map[string][]string
	open      []macro // Each open bracket has an entry. That of an ordinary bracket is the zero macro.
}

func expand(sql string, variables map[string][]string, r charts.Range) (*statement, error) {
	if strings.TrimSpace(sql) == "" {
		return nil, errors.New("the query is empty: try SHOW TABLES")
	}
	step := r.RoundStep()
	s := &statement{variables: variables, values: map[string]any{
		"from": r.From.Truncate(time.Millisecond), "to": r.To.Truncate(time.Millisecond), "step": int64(step / time.Second),
	}}
	for _, word := range token.FindAllString(sql, -1) {
		replacement, err := s.replace(word)
		if err != nil {
			return nil, err
		}
		s.text.WriteString(replacement)
		if macros[word] == timeGroup {
			s.step = step
		}
	}
	return s, nil
}

func (s *statement) replace(word string) (string, error) {
	var inner macro
	if len(s.open) > 0 {
		inner = s.open[len(s.open)-1]
	}
	switch {
	case strings.HasPrefix(word, "$__"):
		m, known := macros[word]
		if !known {
			return "", fmt.Errorf("%s is no macro: use $__timeFilter(column), $__timeGroup(column), $__timeFrom(), $__timeTo(), $__interval_s or $__interval_ms", word)
		}
		if m.after != "" {
			s.open = append(s.open, m)
		}
		return m.before, nil
	case word == "(":
		s.open = append(s.open, macro{})
	case word == ")" && len(s.open) > 0:
		s.open = s.open[:len(s.open)-1]
		if inner.after != "" {
			return inner.after, nil
		}
	case word == "," && inner.after != "":
		return "", errors.New("a time macro takes only a column: set the step with the query's Min interval")
	case word[0] == '$' && len(word) > 1:
		return s.bind(word)
	case word[0] == '\'':
		return s.replaceString(word)
	}
	return word, nil
}

// replaceString takes '$name' for $name, as other data sources have taught people to write it.
func (s *statement) replaceString(literal string) (string, error) {
	for _, ref := range references.FindAllString(literal, -1) {
		if _, known := s.variables[variableName(ref)]; !known {
			continue
		}
		if literal != "'"+ref+"'" {
			return "", fmt.Errorf("%s cannot be part of the string %s: join them with concat('…', %[1]s)", ref, literal)
		}
		return s.bind(ref)
	}
	return literal, nil
}

func (s *statement) bind(ref string) (string, error) {
	name := variableName(ref)
	values, known := s.variables[name]
	if !known {
		return "", fmt.Errorf("%s is no variable of this dashboard, and an alert rule has none: define it, or write its value", ref)
	}
	name = "var_" + name
	if len(values) == 1 {
		s.values[name] = values[0]
		return "{" + name + ":String}", nil
	}
	s.values[name] = append([]string{}, values...)
	return "{" + name + ":Array(String)}", nil
}

// variableName drops a format such as :sqlstring, which a bound value does not need.
func variableName(ref string) string {
	name, _, _ := strings.Cut(strings.Trim(ref, "${}"), ":")
	return name
}
