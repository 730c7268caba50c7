package collector_test

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/collector"
	"github.com/sluicemq/sluice/collector/chdb/chdbtest"
)

func (r *running) post(parameters, query string, headers ...string) (status int, body string) {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodPost, r.url+"/sql?"+parameters, strings.NewReader(query))
	if err != nil {
		r.t.Fatal(err)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func TestSQL(t *testing.T) {
	embedded := run(t, collector.Config{}).awaitHistory()
	native := run(t, collector.Config{ClickHouse: chdbtest.Start(t, clickhouse.Native).DSN()}).awaitHistory()
	external := run(t, collector.Config{ClickHouse: chdbtest.Start(t, clickhouse.HTTP).DSN()}).awaitHistory()
	for name, c := range map[string]*running{"embedded": embedded, "native": native, "external": external} {
		for behaviour, test := range map[string]func(*running){
			"answers": answersQueries, "explains mistakes": explainsMistakes, "reads only the history": readsOnlyTheHistory,
			"runs the manual's queries": runsTheManualsQueries,
		} {
			t.Run(name+" "+behaviour, func(t *testing.T) { test(&running{t: t, url: c.url}) })
		}
	}
	t.Run("native formats match the server's", func(t *testing.T) { compareFormats(t, native, embedded) })
	t.Run("serves clickhouse-go", func(t *testing.T) { serveDriver(t, embedded) })
}

func serveDriver(t *testing.T, c *running) {
	options, _ := clickhouse.ParseDSN(strings.Replace(c.url, "//", "//someone:wrong@", 1) + "/sql?compress=lz4")
	conn, _ := clickhouse.Open(options)
	defer conn.Close()
	var (
		count  uint64
		text   string
		when   time.Time
		absent *float64
	)
	ctx := clickhouse.Context(t.Context(), clickhouse.WithParameters(clickhouse.Parameters{"text": "queue://a b"}))
	row := conn.QueryRow(ctx, "SELECT count() + 7, {text:String}, toDateTime64(1.5, 3), max(in_rate) FROM queues")
	if err := errors.Join(conn.Ping(ctx), row.Scan(&count, &text, &when, &absent)); err != nil ||
		count != 7 || text != "queue://a b" || when.UnixMilli() != 1500 || absent != nil {
		t.Errorf("got %v, %q, %v, %v: %v", count, text, when, absent, err)
	}
	if err := conn.Exec(t.Context(), "TRUNCATE events"); err == nil || !strings.Contains(err.Error(), "read-only") {
		t.Errorf("a write: %v", err)
	}
	db := clickhouse.OpenDB(options)
	defer db.Close()
	if err := db.QueryRowContext(t.Context(), "SELECT count() + ? FROM zombies", 3).Scan(&count); err != nil || count != 3 {
		t.Errorf("through database/sql: %d, %v", count, err)
	}
}

func answersQueries(c *running) {
	for _, q := range []struct{ parameters, query, want string }{
		{"", "SELECT 1, 'a file(x)';", "1\ta file(x)\n"},
		{"", "/* note */ select count() from sluice.events format CSVWithNames", "\"count()\"\n0\n"},
		{"query=SELECT+2", "", "2\n"},
		{"param_n=it's&database=nowhere&user=x&password=y", "SELECT {n:String} FORMAT TSVRaw", "it's\n"},
		{"", "SHOW TABLES LIKE 'conn%ons'", "connections\n"},
		{"", "SELECT * FROM system.numbers LIMIT 2", "0\n1\n"},
		{"", "WITH 3 AS n SELECT sum(number) FROM numbers(n)", "3\n"},
		{"readonly=0&max_execution_time=0", "SELECT getSetting('readonly'), getSetting('max_execution_time')", "1\t30\n"},
	} {
		if status, got := c.post(q.parameters, q.query); status != http.StatusOK || got != q.want {
			c.t.Errorf("%s: %d %q, want %q", q.query, status, got, q.want)
		}
	}
	if table, err := c.query("DESCRIBE events", ""); err != nil || !strings.Contains(table, "│ connection_id │") {
		c.t.Errorf("%s%v", table, err)
	}
}

func explainsMistakes(c *running) {
	for _, q := range []struct{ query, format, want string }{
		{"SELECT FROM WHERE (", "", "Syntax error"},
		{"SELECT * FROM nowhere", "", "nowhere"},
		{"SELECT 1", "NoSuchFormat", "NoSuchFormat"},
		{"SELECT 1; SELECT 2", "", "Multi-statements"},
		{" ", "", "empty"},
		{"SELECT 1 --" + strings.Repeat("x", 1<<16), "", "longer than 64 KiB"},
		{"SELECT groupArray(repeat('x', 10000)) FROM numbers(1000000)", "", "the query needs more"},
		{"SELECT number, throwIf(number = 400000, 'midway') FROM numbers(500000)", "TSV", "midway"},
	} {
		_, err := c.query(q.query, q.format)
		if err == nil || !strings.Contains(err.Error(), q.want) || strings.Contains(err.Error(), "formatQuery") {
			c.t.Errorf("%.50s: %v", q.query, err)
		}
	}
}

func readsOnlyTheHistory(c *running) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { c.t.Error("a query reached another server") }))
	defer other.Close()
	for _, query := range []string{
		"DROP TABLE events", "INSERT INTO events (kind) VALUES ('x')", "SET readonly = 0", "SYSTEM STOP MERGES",
		"SELECT file('config.xml')", "SELECT `file` /**/ ('config.xml')", "SELECT * APPLY file FROM (SELECT 'config.xml')",
		"SELECT 1 INTO OUTFILE 'out.txt'", "DESCRIBE url('" + other.URL + "')", "SELECT * FROM \"url\"('" + other.URL + "', CSV, 'a String')",
		"SELECT * FROM system.processes", "SELECT * FROM {t:Identifier}", "SHOW PROCESSLIST", "SHOW CREATE USER",
	} {
		if status, text := c.post("", query); status != http.StatusForbidden {
			c.t.Errorf("%s: %d %s", query, status, text)
		}
	}
	if status, text := c.post("", "SELECT 1 SETTINGS max_execution_time = 0"); !strings.Contains(text, "readonly") {
		c.t.Errorf("a query lifted its limit: %d %s", status, text)
	}
	if status, _ := c.post("", "SELECT 1", "Sec-Fetch-Site", "cross-site"); status != http.StatusForbidden {
		c.t.Errorf("another site's page got %d", status)
	}
}

func runsTheManualsQueries(c *running) {
	manual, err := os.ReadFile(filepath.Join("..", "docs", "history.md"))
	queries := regexp.MustCompile("(?s)```sql\n(SELECT.*?)```").FindAllSubmatch(manual, -1)
	if len(queries) == 0 {
		c.t.Fatalf("no queries: %v", err)
	}
	for _, query := range queries {
		if _, err := c.query(string(query[1]), ""); err != nil {
			c.t.Errorf("%s: %v", query[1], err)
		}
	}
}

func compareFormats(t *testing.T, native, relayed *running) {
	const query = `SELECT number AS n, 'a\t"b" \'c\' \\ é' AS s, if(n = 0, NULL, 1.5) AS f, toDateTime64('2030-01-02 03:04:05.060', 3, 'UTC') AS t,
		toDate(t) AS d, ['x', 'y\''] AS a, map('k', n) AS m, (1, 'u') AS p, true AS b, toDecimal64(1.25, 2) AS c, 0 / 0 AS nan FROM numbers(2)`
	both := func(format string) (got, want string) {
		got, err := native.query(query, format)
		if err != nil {
			t.Fatal(err)
		}
		want, _ = relayed.query(query, format)
		return got, want
	}
	for _, format := range []string{"TSV", "TSVRaw", "TabSeparatedWithNamesAndTypes", "JSONEachRow", "JSONCompactEachRow"} {
		if got, want := both(format); got != want {
			t.Errorf("%s:\n got %s\nwant %s", format, got, want)
		}
	}
	for _, format := range []string{"JSON", "JSONCompact"} {
		var ours, theirs struct{ Meta, Data, Rows any }
		got, want := both(format)
		if json.Unmarshal([]byte(got), &ours) != nil || json.Unmarshal([]byte(want), &theirs) != nil || !reflect.DeepEqual(ours, theirs) {
			t.Errorf("%s:\n got %s\nwant %s", format, got, want)
		}
	}
}

func TestASilentFirstAddressStopsNeitherTheHistoryNorSQL(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0") // The kernel accepts connections, and nothing reads them.
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	dsn := strings.Replace(chdbtest.Start(t, clickhouse.HTTP).DSN(), "@", "@"+silent.Addr().String()+",", 1)
	c := run(t, collector.Config{ClickHouse: dsn + "?dial_timeout=2s"})
	c.expect("SELECT count() FROM events", "0")
}
