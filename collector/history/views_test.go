package history

import (
	"database/sql"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/advisory"
)

// story is a small history in which each view has something to show, and something to leave out.
type story struct {
	Batch
	now time.Time
}

func (s *story) ago(d time.Duration) time.Time { return s.now.Add(-d) }

// queue adds two polls, ten seconds apart, with so many messages in and out between them.
func (s *story) queue(name string, depth, consumers, in, out int64) {
	row := DestinationStats{Time: s.ago(10 * time.Second), Broker: "a", Destination: "queue://" + name, Depth: depth - in + out, Consumers: consumers}
	s.Destinations = append(s.Destinations, row)
	row.Time = s.now
	row.Depth = depth
	row.OldestAge = sql.NullInt64{Int64: 1500, Valid: depth > 0}
	row.Change = Change{Seconds: 10, DepthDelta: in - out, EnqueuedDelta: in, DequeuedDelta: out}
	s.Destinations = append(s.Destinations, row)
}

func (s *story) connection(clientID, host string, opened, lasted time.Duration) {
	e := connectionEvent(advisory.ConnectionOpened, "a", fmt.Sprint("ID:", len(s.Events)))
	e.Time = s.ago(opened)
	e.ClientID = clientID
	e.Peer = host + ":50000"
	s.Events = append(s.Events, e)
	if lasted > 0 {
		e.Kind = advisory.ConnectionClosed
		e.Time = e.Time.Add(lasted)
		e.Reason = "lost"
		s.Events = append(s.Events, e)
	}
}

func (s *story) created(broker, queue string, ago time.Duration, origin Origin) {
	s.Events = append(s.Events, Event{Time: s.ago(ago), Kind: advisory.DestinationCreated, Origin: origin,
		Object: Object{Broker: broker, ObjectID: "queue://" + queue, Destination: "queue://" + queue, Client: Client{ClientID: "maker"}}})
}

func newStory() *story {
	s := &story{now: time.Now().Truncate(time.Second)}
	s.queue("orders", 500, 1, 300, 100)
	s.Waits = []Waits{{Time: s.now, Broker: "a", Destination: "queue://orders", Stage: "delivery", Histogram: map[uint64]uint64{3: 90, 1023: 10}, Longest: 1000}}
	s.queue("draining", 100, 2, 50, 250)
	s.queue("idle", 0, 0, 0, 0)
	s.queue("forgotten", 7, 0, 0, 0)
	s.IdlePeriods = []IdlePeriod{{Broker: "c", Destination: "queue://asleep", FirstPoll: s.ago(2 * day), Opened: s.ago(2 * day), Depth: 3}}
	s.Destinations = append(s.Destinations,
		DestinationStats{Time: s.now, Broker: "a", Destination: "queue://just-seen", Depth: 1, Consumers: 1},
		DestinationStats{Time: s.ago(10 * time.Second), Broker: "a", Destination: "queue://deleted", Depth: 9})
	for hour := range 30 {
		row := DestinationStats{Time: s.ago(time.Duration(hour+1) * time.Hour), Broker: "a", Destination: "queue://forgotten", Change: Change{Seconds: 3600}}
		s.Destinations = append(s.Destinations, row)
		row.Destination = "queue://idle"
		if hour == 5 {
			row.EnqueuedDelta = 1
			row.DeadLetteredDelta = 1
		}
		s.Destinations = append(s.Destinations, row)
	}
	for i := range 20 {
		s.connection(fmt.Sprint("leaky-", i), "10.0.0.1", time.Duration(i)*time.Minute, 0)
		s.connection(fmt.Sprint("pool-", i), "10.0.0.2", time.Hour, 0)
		s.connection(fmt.Sprintf("cron-%x-4be1", 0xabc000+i), "10.0.0.3", time.Duration(i+1)*10*time.Second, 2*time.Second)
	}
	s.created("a", "orders", time.Hour, Live)
	s.created("b", "orders", time.Hour, Found)
	s.created("a", "forgotten", 3*day, Replayed)
	s.Events = append(s.Events, Event{Time: s.now, Kind: advisory.Unknown, Topic: "ActiveMQ.Advisory.New", Object: Object{Broker: "a"}})
	s.Subscriptions = []SubscriptionStats{{Time: s.ago(10 * time.Second), Broker: "a", Unacknowledged: 1}, {Time: s.now, Broker: "a", Unacknowledged: 2}}
	s.Nodes = []NodeStats{{Time: s.ago(10 * time.Second), Broker: "a", Node: "gone"}, {Time: s.now, Broker: "a", Node: "n1"}}
	s.Zombies = []Zombie{{Time: s.ago(10 * time.Second), Broker: "a", Reason: "cured"}, {Time: s.now, Broker: "a", Reason: "old_twin"}}
	s.Alerts = []Alert{
		{Time: s.ago(time.Hour), Rule: "over", State: "firing"}, {Time: s.ago(time.Minute), Rule: "over", State: "resolved"},
		{Time: s.ago(time.Hour), Rule: "again", State: "resolved"}, {Time: s.ago(time.Minute), Rule: "again", State: "firing"},
	}
	s.Watches = []Watch{
		{"a", s.ago(3 * time.Hour), s.ago(2 * time.Hour), ""}, {"a", s.ago(time.Hour), s.ago(20 * time.Minute), "it closed the connection"},
		{"a", s.ago(10 * time.Minute), s.now, ""}, {"b", s.ago(time.Hour), s.ago(5 * time.Minute), ""},
		{"c", s.ago(2 * day), s.now, ""},
	}
	return s
}

func TestViews(t *testing.T) {
	r := newRig(t, clickhouse.HTTP)
	recorder, _ := r.record()
	r.write(recorder, newStory().Batch)
	r.expect("SELECT count() FROM sluice.connections", "60")
	for _, c := range []struct{ view, columns, want string }{
		{"queues", "substring(destination, 9), depth, in_rate, out_rate, imbalance, growth, drain_seconds, oldest_age_seconds",
			"('asleep',3,0,0,NULL,0,NULL,NULL),('draining',100,5,25,0.2,-20,5,1.5),('forgotten',7,0,0,NULL,0,NULL,1.5),('idle',0,0,0,NULL,0,0,NULL)," +
				"('just-seen',1,NULL,NULL,NULL,NULL,NULL,NULL),('orders',500,30,10,3,20,NULL,1.5)"},
		{"consumerless_queues", "destination", "('queue://asleep'),('queue://forgotten')"},
		{"abandoned_queues", "destination, depth, last_used, idle_seconds", "('queue://asleep',3,NULL,172800),('queue://forgotten',7,NULL,108010)"},
		{"new_queues", "broker, destination, client_id", "('a','queue://orders','maker')"},
		{"namesake_queues", "destination, brokers", "('queue://orders',['a','b'])"},
		{"flapping_clients", "host, client, connections, mean_seconds, usual_reason", "('10.0.0.3','cron',20,2,'lost')"},
		{"connection_leaks", "by, name, open, not_consuming", "('client','leaky',20,20),('host','10.0.0.1',20,20)"},
		{"subscriptions", "unacknowledged", "(2)"},
		{"waits", "stage, messages, p50_seconds, p99_seconds, max_seconds", "('delivery',100,0.003,1,1)"},
		{"nodes", "node", "('n1')"},
		{"zombies", "reason", "('old_twin')"},
		{"open_alerts", "rule", "('again')"},
		{"brokers", "broker, watched", "('a',1),('b',0),('c',1)"},
		{"gaps", "broker, intDiv(seconds, 100), ended IS NULL, reason",
			"('a',6,0,'it closed the connection'),('a',36,0,'the collector did not report'),('b',3,1,'the collector did not report')"},
		{"unknown_advisories", "topic, advisories", "('ActiveMQ.Advisory.New',1)"},
	} {
		r.expect(fmt.Sprintf("SELECT arraySort(groupArray(tuple(%s))) FROM sluice.%s", c.columns, c.view), "["+c.want+"]")
	}
	for _, table := range []string{"stats", "minutes", "hours"} {
		r.expect("SELECT max(depth), sum(enqueued_delta) / sum(seconds), sum(redelivered_delta) FROM sluice.destination_"+table+
			" WHERE destination = 'queue://orders'", "(500,30,NULL)")
	}
	t.Run("the manual's queries find rows", func(t *testing.T) { checkManual(t, r) })
}

func checkManual(t *testing.T, r *rig) {
	options := r.Reader()
	options.Auth.Database = Database
	reader, err := clickhouse.Open(&options)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	manual, err := os.ReadFile("../../docs/history.md")
	queries := regexp.MustCompile("(?s)```sql\n(SELECT.*?)```").FindAllSubmatch(manual, -1)
	if len(queries) < 12 {
		t.Fatalf("%d queries: %v", len(queries), err)
	}
	for _, query := range queries {
		var rows uint64
		if err := reader.QueryRow(t.Context(), "SELECT count() FROM ("+string(query[1])+")").Scan(&rows); err != nil || rows == 0 {
			t.Errorf("%s gives %d rows: %v", query[1], rows, err)
		}
	}
	for _, name := range viewNames() {
		if !strings.Contains(string(manual), "`"+name+"`") {
			t.Errorf("the manual lacks the view %s", name)
		}
	}
}
