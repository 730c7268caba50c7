package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/grafana/grafana-plugin-sdk-go/backend"
	"github.com/grafana/grafana-plugin-sdk-go/data"
	"go.yaml.in/yaml/v3"

	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

const impatient = `
poll-interval: 250ms
alerts:
  - {no-consumer: 1s, unacknowledged: 1s, depth-rising: off, inflow: off, dead-letters: off}
  - {queue: backlog, oldest-message: 1s}
`

func awaitSQL(t *testing.T, up *harness.Server, condition string) {
	harness.Eventually(t, func() error {
		if answer, err := up.SQL("SELECT " + condition); answer != "1" {
			return errors.Join(fmt.Errorf("not yet: %s", condition), err)
		}
		return nil
	})
}

// play leaves a history whose every figure is known.
func play(t *testing.T, up *harness.Server) {
	awaitSQL(t, up, "count() > 4 FROM broker_stats")
	up.Stop() // This leaves a gap in the history.
	up.Restart()
	awaitSQL(t, up, "count() = 1 FROM gaps WHERE ended < now64() - INTERVAL 1 SECOND")

	join := func(name, queue string) *stomptest.Client {
		c := stomptest.Dial(t, up.STOMP, "client-id", name, "login", "ann")
		c.Subscribe(queue, "ack", "client-individual", "activemq.prefetchSize", "5")
		return c
	}
	join("stuck", "/queue/backlog")
	worker := join("worker", "/queue/done")
	awaitSQL(t, up, "uniqExact(client_id) = 2 FROM subscription_stats")
	// The queue is empty for a whole step, in which its time to drain is zero.
	awaitSQL(t, up, "dateDiff('millisecond', min(time), max(time)) > 2000 FROM destination_stats WHERE destination = 'queue://backlog'")
	sender := stomptest.Dial(t, up.STOMP, "client-id", "sender")
	sender.Subscribe("/topic/news")
	send := func(to string, count int) {
		for range count {
			sender.Send(to, "hello")
		}
	}
	send("/queue/backlog", 40) // This queue goes first, so that its message is the oldest.
	send("/queue/done", 31)
	send("/queue/orphan", 7)
	send("/topic/news", 2)
	for range 30 {
		worker.Ack(worker.Receive())
	}
	worker.Nack(worker.Receive(), "requeue", "true")
	worker.Nack(worker.Receive())
	for i := range 10 {
		stomptest.Dial(t, up.STOMP, "client-id", fmt.Sprint("cron-", i)).Disconnect()
	}
	awaitSQL(t, up, "count() = 1 FROM zombies")
	awaitSQL(t, up, "count() = 4 FROM open_alerts")
}

// sketch writes a frame in a line: a table's rows, or each series' peak with its unit. Counts of events are added up instead.
func sketch(response backend.DataResponse) string {
	if response.Error != nil {
		return "error: " + response.Error.Error()
	}
	frame := response.Frames[0]
	var parts []string
	if frame.Meta.Type == data.FrameTypeUnknown {
		for row := range frame.Rows() {
			var cells []string
			for column := range frame.Fields {
				cells = append(cells, cell(frame.ConcreteAt(column, row)))
			}
			parts = append(parts, strings.Join(cells, "|"))
		}
		return strings.Join(parts, "; ")
	}
	for _, field := range frame.Fields {
		if field.Type().Numeric() {
			config := cmp.Or(field.Config, &data.FieldConfig{})
			parts = append(parts, strings.TrimSpace(fmt.Sprint(cmp.Or(config.DisplayNameFromDS, field.Labels.String()), "=", cell(sumUp(field, config.DisplayNameFromDS)), " ", config.Unit)))
		}
	}
	return strings.Join(parts, "; ")
}

func sumUp(field *data.Field, name string) (figure float64, known bool) {
	var sum float64
	peak := math.Inf(-1)
	for i := range field.Len() {
		if value, _ := field.NullableFloatAt(i); value != nil {
			sum += *value
			peak = max(peak, *value)
			known = true
		}
	}
	if name == "Opened" || name == "Closed" {
		return sum, known
	}
	return peak, known
}

func cell(value any, known bool) string {
	switch value := value.(type) {
	case time.Time:
		return "T"
	case float64:
		if known {
			return strconv.FormatFloat(value, 'f', -1, 64)
		}
	default:
		if known {
			return fmt.Sprint(value)
		}
	}
	return "_"
}

// fits compares with a pattern in which # is a number above zero and … is anything.
func fits(got, pattern string) bool {
	form := strings.NewReplacer("#", `(?:[1-9][\d.]*|0\.\d+)`, "…", ".*").Replace(regexp.QuoteMeta(pattern))
	return regexp.MustCompile("(?s)^" + form + "$").MatchString(got)
}

// queriesOf reads the queries of a dashboard's variables, annotations and panels.
func queriesOf(t *testing.T, file string) (queries []map[string]any) {
	var d struct {
		Templating  struct{ List []struct{ Query any } }
		Annotations struct {
			List []struct{ Target map[string]any }
		}
		Panels []struct{ Targets []map[string]any }
	}
	readJSON(t, file, &d)
	for _, variable := range d.Templating.List {
		if query, ours := variable.Query.(map[string]any); ours {
			queries = append(queries, query)
		}
	}
	for _, annotation := range d.Annotations.List {
		queries = append(queries, annotation.Target)
	}
	for _, panel := range d.Panels {
		queries = append(queries, panel.Targets...)
	}
	return queries
}

// choose gives a query's variables their values, and returns its name in expected.
func choose(query map[string]any, destination string) (name string) {
	name = fmt.Sprint(query["kind"], " ", query["metric"])
	for _, flag := range []string{"total", "latest"} {
		if query[flag] == true {
			name += " " + flag
		}
	}
	filters, _ := query["filters"].(map[string]any)
	for filter, value := range map[string]string{"broker": "sluice", "destination": destination, "node": "*", "user": "*"} {
		if values, has := filters[filter].([]any); has && values[0] == "$"+filter {
			values[0] = value
			if filter == "destination" && value != "*" {
				name += " of one"
			}
		}
	}
	return name
}

func TestAgainstCollectedHistory(t *testing.T) {
	up := harness.Up(t, "--name", "sluice", "--config", harness.File(t, impatient))
	s := launch(t, provisioned(t, up))
	began := time.Now()
	play(t, up)
	soFar := func() backend.TimeRange { return backend.TimeRange{From: began.Add(-time.Minute), To: time.Now()} }

	t.Run("every query of every dashboard", func(t *testing.T) {
		files, err := filepath.Glob("../dashboards/json/*.json")
		must(t, err)
		waiting := map[string]map[string]any{}
		for _, file := range files {
			destination := "*"
			if filepath.Base(file) == "queue.json" {
				destination = "queue://backlog"
			}
			for _, query := range queriesOf(t, file) {
				destination := destination
				if strings.HasPrefix(fmt.Sprint(query["metric"]), "acknowledgement_") {
					destination = "queue://done" // Nothing of the backlog is acknowledged.
				}
				name := choose(query, destination)
				delete(query, "refId")
				waiting[fmt.Sprint(query, ": ", name)] = query // A query that several panels share runs once.
			}
		}
		if len(waiting) < len(expected) {
			t.Fatalf("only %d queries were found", len(waiting))
		}
		harness.Eventually(t, func() (wrong error) {
			for place, query := range waiting {
				_, name, _ := strings.Cut(place, ": ")
				if got := sketch(s.query(soFar(), query)); got != "" && fits(got, expected[name]) {
					delete(waiting, place)
				} else {
					wrong = errors.Join(wrong, fmt.Errorf("%s\n   got %s\n  want %s", place, got, expected[name]))
				}
			}
			return wrong
		})
	})
	t.Run("every alert rule", func(t *testing.T) { checkRules(t, s) })
	t.Run("raw SQL", func(t *testing.T) { checkSQL(t, s, soFar()) })
	t.Run("the editors", func(t *testing.T) { s.browse(t, "browser/editors.test.ts") })
	for _, version := range []string{"11", "12"} {
		t.Run("the editors of Grafana "+version, func(t *testing.T) { s.browse(t, "browser/editors.test.ts", "OLDER_GRAFANA="+version) })
	}
	t.Run("the dashboards in scenes", func(t *testing.T) {
		const odd = "a&b=c+d%20é $broker"
		sender := stomptest.Dial(t, up.STOMP)
		for range 3 {
			sender.Send("/queue/"+odd, "hello")
		}
		awaitSQL(t, up, "count() = 1 FROM queues WHERE depth = 3")
		s.browse(t, "browser/dashboards.test.ts", "ODD_QUEUE=queue://"+odd)
	})
}

func readYAML(t *testing.T, kind string, into any, variables ...string) {
	text, err := os.ReadFile("../deploy/grafana/provisioning/" + kind + "/sluice.yaml")
	must(t, err)
	must(t, yaml.Unmarshal([]byte(strings.NewReplacer(variables...).Replace(string(text))), into))
}

// provisioned is the data source of deploy/grafana, for a broker that has no users.
func provisioned(t *testing.T, up *harness.Server) backend.DataSourceInstanceSettings {
	var file struct {
		Datasources []struct {
			URL, User string
			Plain     map[string]string `yaml:"jsonData"`
			Secure    map[string]string `yaml:"secureJsonData"`
		}
	}
	readYAML(t, "datasources", &file, "$SLUICE_URL", up.URL(""), "$SLUICE_USER", "", "$SLUICE_PASSWORD", "")
	d := file.Datasources[0]
	plain, err := json.Marshal(d.Plain)
	must(t, err)
	return backend.DataSourceInstanceSettings{URL: d.URL, User: d.User, JSONData: plain, DecryptedSecureJSONData: d.Secure}
}

func checkRules(t *testing.T, s *source) {
	var file struct {
		Groups []struct {
			Rules []struct {
				UID  string
				Data []struct{ Model map[string]any }
			}
		}
	}
	readYAML(t, "alerting", &file)
	want := map[string]string{
		"sluice-no-consumer":    "orphan=7 short; ActiveMQ.DLQ=1 short; backlog=0 short; done=0 short",
		"sluice-oldest-message": "…backlog=# s…",
		"sluice-slow-delivery":  "…done=… s…",
		"sluice-dead-letters":   "done=# mps; ActiveMQ.DLQ=0 mps; backlog=0 mps; orphan=0 mps; topic://news=0 mps",
		"sluice-zombies":        "Zombies=1 short",
		"sluice-node-down":      "Nodes down=0 short",
		"sluice-replica-lag":    "Worst replica lag=0 short",
		"sluice-not-observed":   "sluice|#",
	}
	for _, rule := range file.Groups[0].Rules {
		response := s.query(backend.TimeRange{From: time.Now().Add(-5 * time.Minute), To: time.Now()}, rule.Data[0].Model)
		if got := sketch(response); !fits(got, want[rule.UID]) {
			t.Errorf("%s: got %s, want %s", rule.UID, got, want[rule.UID])
			continue
		}
		// Grafana refuses a threshold on a series that has not been reduced.
		overTime := slices.ContainsFunc(response.Frames[0].Fields, func(f *data.Field) bool { return f.Type().Time() })
		if reduced := rule.Data[1].Model["type"] == "reduce"; reduced != overTime {
			t.Errorf("%s: reduced is %v, but having times is %v", rule.UID, reduced, overTime)
		}
	}
}

func checkSQL(t *testing.T, s *source, during backend.TimeRange) {
	variables := map[string][]string{"one": {"queue://orphan"}, "two": {"queue://orphan", "queue://backlog"}, "odd": {`it's \ ') --`}, "none": {}}
	const depths = "SELECT $__timeGroup(toDateTime(time)) AS t, destination, max(depth) FROM destination_stats " +
		"WHERE $__timeFilter(time) AND destination IN ($two) GROUP BY t, destination ORDER BY t"
	for _, c := range []struct{ format, sql, want string }{
		{"series", depths, "destination=queue://backlog=40; destination=queue://orphan=7"},
		{"series", depths + " LIMIT 0", ""},
		{"series", depths + " DESC", "error: series must be in order of time: add ORDER BY t"},
		{"series", "SELECT 1", "error: series need a column of times and one of numbers…"},
		{"series", "SELECT now(), nullIf('', '') AS name, 1", "error: column name has NULL…"},
		{"table", "SELECT depth FROM queues WHERE destination = '$one' AND destination IN (${one:sqlstring}) AND destination NOT IN $none", "7"},
		{"table", "SELECT $odd, '$5 and $other?' -- $unknown", `it's \ ') --|$5 and $other?`},
		{"table", "SELECT toUnixTimestamp64Milli($__timeFrom()), toUnixTimestamp64Milli($__toTime), $__interval_ms / $__interval_s",
			fmt.Sprint(during.From.UnixMilli(), "|", during.To.UnixMilli(), "|1000")},
		{"table", "SELECT true, toDecimal32(1.5, 1), [1, 2], map('a', 1), NULL, 0 / 0, toIPv4('10.0.0.1'), '\\xff'", "true|1.5|[1,2]|{\"a\":1}|_|_|10.0.0.1|\uFFFD"},
		{"table", "SELECT 'in $one'", "error: $one cannot be part of the string 'in $one': join them with concat…"},
		{"table", "SELECT $other", "error: $other is no variable…"},
		{"table", "SELECT $__timefilter(time)", "error: $__timefilter( is no macro…"},
		{"table", "SELECT $__timeGroup(time, '5m')", "error: a time macro takes only a column…"},
		{"table", "SELECT nothing FROM queues", "error: Unknown expression identifier `nothing`…"},
		{"table", "DROP TABLE events", "error: …the history is read-only…"},
	} {
		if got := sketch(s.query(during, map[string]any{"kind": "sql", "sql": c.sql, "format": c.format, "variables": variables})); !fits(got, c.want) {
			t.Errorf("%s\n got %s\nwant %s", c.sql, got, c.want)
		}
	}
}
