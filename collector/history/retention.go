package history

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// Retention says how long rows are kept.
type Retention struct {
	Events  time.Duration // This also covers alerts, and lifetimes after their end.
	Polls   time.Duration // This covers the polls of destinations, subscriptions and zombies.
	Minutes time.Duration // This also covers the statistics of brokers and nodes, which are few.
	Hours   time.Duration // This also covers the periods that were observed.
	Trace   time.Duration // This covers the steps of messages.
}

// apply alters only the tables whose retention has changed, since ClickHouse then visits all their rows.
func (keep Retention) apply(ctx context.Context, conn clickhouse.Conn) error {
	var tables []struct {
		Name   string `ch:"name"`
		Engine string `ch:"engine_full"`
	}
	if err := conn.Select(ctx, &tables, "SELECT name, engine_full FROM system.tables WHERE database = 'sluice'"); err != nil {
		return err
	}
	wanted := keep.byTable()
	for _, table := range tables {
		if ttl := wanted[table.Name]; !strings.Contains(table.Engine, ttl) {
			if err := conn.Exec(ctx, "ALTER TABLE sluice."+table.Name+" MODIFY "+ttl); err != nil {
				return err
			}
		}
	}
	return nil
}

// byTable spells each clause as ClickHouse prints it.
func (keep Retention) byTable() map[string]string {
	seconds := func(d time.Duration) int64 {
		const longest = 50 * 365 * 24 * time.Hour // ClickHouse's TTL wraps around in 2106.
		return int64(min(d, longest).Seconds())
	}
	ttl := func(from string, d time.Duration) string {
		return fmt.Sprintf("TTL toDateTime(%s) + toIntervalSecond(%d)", from, seconds(d))
	}
	longestOfAll := max(keep.Polls, keep.Minutes, keep.Hours)
	events, polls, minutes, hours := ttl("time", keep.Events), ttl("time", keep.Polls), ttl("time", keep.Minutes), ttl("time", keep.Hours)
	return map[string]string{
		"trace": ttl("time", keep.Trace), "trace_digests": ttl("time", keep.Trace), "trace_gaps": ttl("ended", keep.Trace),
		"events": events, "alerts": events, "audit_records": events,
		"lifetimes":    ttl("ifNull(closed, opened)", keep.Events) + " WHERE closed IS NOT NULL",
		"stored_stats": polls, "subscription_stats": polls, "wait_stats": polls, "zombie_sightings": polls,
		"stored_minutes": minutes, "stored_totals": minutes, "wait_minutes": minutes, "subscription_minutes": minutes,
		"broker_stats": minutes, "node_stats": minutes, "mirrored_traffic": minutes,
		"stored_hours": hours, "wait_hours": hours, "subscription_hours": hours, "watches": ttl("last_poll", longestOfAll),
		"idle_periods": ttl("ifNull(closed, opened)", longestOfAll) + " WHERE closed IS NOT NULL",
		"polls": fmt.Sprintf("TTL toDateTime(time) + toIntervalSecond(multiIf(grain = 0, %d, grain = 60, %d, %d))",
			seconds(keep.Polls), seconds(keep.Minutes), seconds(keep.Hours)),
	}
}
