package tracing

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/engine/message/trace"
)

// maxSteps bounds the steps that one search reads. Each message gets an equal share, and keeps its first and last.
const maxSteps = 50_000

// finder reads the tables for one search.
type finder struct {
	conn clickhouse.Conn
	keys []trace.Key
}

func (f finder) find(ctx context.Context, headers []header, limit int) (a Answer, err error) {
	a = Answer{Messages: []Message{}, Digests: []string{}}
	var digests, numbers []uint64
	for _, h := range headers {
		for _, key := range f.keys {
			digests = append(digests, key.Digest(h.name, []byte(h.value)))
			a.Digests = append(a.Digests, strconv.FormatUint(digests[len(digests)-1], 10))
		}
		if number, isID := h.number(); isID {
			numbers = append(numbers, uint64(number))
		}
	}
	found, err := f.latest(ctx, digests, limit+1)
	if err != nil {
		return a, err
	}
	a.More = len(found) > limit
	numbers = append(numbers, found[:min(len(found), limit)]...)
	a.Since, err = f.since(ctx)
	if err != nil {
		return a, err
	}
	a.Gaps, err = f.latestGaps(ctx)
	if err != nil || len(numbers) == 0 {
		return a, err
	}
	a.Messages, err = f.messages(ctx, numbers)
	if err != nil || len(a.Messages) == 0 {
		return a, err
	}
	return a, f.addGaps(ctx, a.Messages, a.Since)
}

// latest lists the latest messages that had any of some digests. It looks further back only while it has too few, since
// every message may have had the same value. To read the parts backwards instead would take memory for each.
func (f finder) latest(ctx context.Context, digests []uint64, limit int) (numbers []uint64, err error) {
	now := time.Now().Unix()
	for _, seconds := range []int64{60, 1800, 54_000, now} {
		err = f.conn.QueryRow(ctx, `SELECT groupArray(message) FROM (
			SELECT message FROM (SELECT message, time FROM sluice.trace_digests WHERE digest IN (SELECT arrayJoin(CAST(?, 'Array(UInt64)')))
				AND time >= toDateTime(?) ORDER BY time DESC, message DESC LIMIT ?)
			GROUP BY message ORDER BY max(time) DESC, message DESC LIMIT ?)`, digests, now-seconds, maxSteps, limit).Scan(&numbers)
		if err != nil || len(numbers) == limit {
			break
		}
	}
	return numbers, err
}

// since is from when both tables are whole. Each loses its oldest rows by itself when the history is at its size.
func (f finder) since(ctx context.Context) (since time.Time, err error) {
	err = f.conn.QueryRow(ctx, `SELECT assumeNotNull(greatest((SELECT min(time) FROM sluice.trace),
		(SELECT toDateTime64(min(time), 3, 'UTC') FROM sluice.trace_digests)))`).Scan(&since)
	if since.Unix() <= 0 {
		return time.Time{}, err
	}
	return since, err
}

func destinationsOf(steps []Step) []string {
	all := map[string]bool{}
	for i := range steps {
		all[steps[i].Destination] = true
		all[cmp.Or(steps[i].Target, steps[i].Destination)] = true
	}
	return slices.Collect(maps.Keys(all))
}

type identity struct {
	broker  string
	message uint64
}

// messages reads the ways of some messages, oldest first.
func (f finder) messages(ctx context.Context, numbers []uint64) (messages []Message, err error) {
	var rows []struct {
		Step
		Total uint64 `ch:"total"`
	}
	err = f.conn.Select(ctx, &rows, `SELECT * EXCEPT place FROM (
			SELECT *, row_number() OVER (PARTITION BY broker, message ORDER BY time, sequence) AS place, count() OVER (PARTITION BY broker, message) AS total
			FROM sluice.trace WHERE message IN (SELECT arrayJoin(?)))
		WHERE place <= ? OR place + ? > total ORDER BY time, sequence`, numbers, maxSteps/2/len(numbers), maxSteps/2/len(numbers))
	if err != nil || len(rows) == 0 {
		return []Message{}, err
	}
	var all []Step
	index := map[identity]int{}
	for _, row := range rows {
		if _, known := index[identity{row.Broker, row.Message}]; !known {
			index[identity{row.Broker, row.Message}] = len(messages)
			messages = append(messages, Message{Number: row.Message, Broker: row.Broker, Omitted: int(row.Total), Gaps: []Gap{}})
		}
		m := &messages[index[identity{row.Broker, row.Message}]]
		m.ID = cmp.Or(m.ID, row.MessageID)
		m.Steps = append(m.Steps, row.Step)
		m.Omitted--
		all = append(all, row.Step)
	}
	var wholesale []Step
	err = f.conn.Select(ctx, &wholesale, `SELECT * FROM sluice.trace WHERE message = ? AND time >= fromUnixTimestamp64Milli(?) AND has(?, destination)
		ORDER BY time, sequence LIMIT ?`, uint64(trace.Everything), all[0].Time.UnixMilli(), destinationsOf(all), maxSteps)
	for i := range messages {
		messages[i].complete(wholesale)
	}
	return messages, err
}

// complete works out where the message is, from its own steps and those that befell whole queues.
func (m *Message) complete(wholesale []Step) {
	for _, s := range wholesale {
		if s.Broker == m.Broker {
			m.Steps = append(m.Steps, s)
		}
	}
	slices.SortStableFunc(m.Steps, byTime)
	m.Steps, m.Now = follow(m.Steps)
	for i := range m.Steps {
		m.Steps[i].MessageID = m.ID
	}
}
