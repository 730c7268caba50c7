package sqlhttp

import (
	"context"
	"encoding/hex"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/collector/history"
)

// ClickHouse's readonly setting still lets a query read files and call other hosts, and on an external
// server the only user at hand may write. So queries are screened. The server itself parses the query
// and prints it back, which leaves one spelling for each thing and no comments to hide behind.

// token matches a string, a quoted name, a word or one other character of a printed query.
var token = regexp.MustCompile("(?s)'(?:[^'\\\\]|\\\\.)*'|`(?:[^`\\\\]|\\\\.)*`|\\w+|\\S")

var (
	readingStatement = regexp.MustCompile(`^(?:\(|(?:SELECT|WITH|DESCRIBE|EXPLAIN|EXISTS|SHOW (?:TABLES|DATABASES|COLUMNS|CREATE (?:TABLE|VIEW)))\b)`)
	// Every other table function that the server knows is refused.
	harmlessTableFunctions = []string{
		"numbers", "numbers_mt", "zeros", "zeros_mt", "values", "view", "null", "format", "generateseries", "generate_series", "generaterandom",
	}
	harmlessSystemTables = []string{"one", "numbers", "functions", "formats", "time_zones"}
	// These reach files, other hosts or other databases. They can be applied without parentheses, so
	// the bare word is refused.
	reachingFunction = regexp.MustCompile(`^(?:(?i:file|catboostEvaluate|hasColumnInTable)|ai[A-Z]\w*|(?:dict|join)(?:Get|Has|IsIn)\w*)$`)
)

// catalogue is what a server has, in lower case.
type catalogue struct{ tableFunctions, databases []string }

// screen refuses a query that may reach beyond the history, and returns its FORMAT, if it has one.
func (h *Handler) screen(ctx context.Context, query string) (format string, err error) {
	var (
		printed string
		server  catalogue
	)
	err = h.conn.QueryRow(ctx, `SELECT formatQuerySingleLine(materialize(unhex('`+hex.EncodeToString([]byte(query))+`'))),
		(SELECT groupArray(lower(name)) FROM system.table_functions), (SELECT groupArray(lower(name)) FROM system.databases)`,
	).Scan(&printed, &server.tableFunctions, &server.databases)
	if err != nil {
		return "", withoutScreening(err)
	}
	if !readingStatement.MatchString(printed) {
		return "", refuse(http.StatusForbidden, "the history is read-only: use SELECT, SHOW TABLES, SHOW CREATE TABLE, DESCRIBE or EXPLAIN")
	}
	words := token.FindAllString(printed, -1)
	for i := range words {
		words[i] = strings.Trim(words[i], "`")
	}
	words = append(words, "", "") // With these, each word can be seen with the two after it.
	for i, word := range words[:len(words)-2] {
		if what := server.objection(word, words[i+1], words[i+2]); what != "" {
			return "", refuse(http.StatusForbidden, "%s is not allowed: a query may read only the tables of the history", what)
		}
		if word == "FORMAT" && (words[i+2] == "" || words[i+2] == "SETTINGS") {
			format = words[i+1]
		}
	}
	return format, nil
}

// objection names what is wrong with word, given the two that follow it.
func (c catalogue) objection(word, next, afterNext string) string {
	lower := strings.ToLower(word)
	switch {
	case reachingFunction.MatchString(word):
		return "the name " + word
	case next == "(" && slices.Contains(c.tableFunctions, lower) && !slices.Contains(harmlessTableFunctions, lower):
		return "the table function " + word
	case word == "INTO" && next == "OUTFILE":
		return "INTO OUTFILE"
	case word == ":" && strings.EqualFold(next, "Identifier"):
		return "a parameter of type Identifier"
	case word == "system" && next == "." && slices.Contains(harmlessSystemTables, afterNext):
		return ""
	case next == "." && word != history.Database && (word == "system" || slices.Contains(c.databases, lower)):
		return "the database " + word
	case word == "FROM" && afterNext != "." && next != history.Database && slices.Contains(c.databases, strings.ToLower(next)):
		return "the database " + next
	}
	return ""
}

// withoutScreening cuts our own query out of the server's complaint about the user's.
func withoutScreening(err error) error {
	if exception, ok := errors.AsType[*clickhouse.Exception](err); ok {
		exception.Message, _, _ = strings.Cut(exception.Message, ": while executing")
		exception.Message, _, _ = strings.Cut(exception.Message, ": In scope")
	}
	return err
}
