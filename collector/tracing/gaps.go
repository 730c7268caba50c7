package tracing

import (
	"context"
	"slices"
	"strings"
	"time"
)

const (
	maxGaps = 20
	// gapSlices is into how many pieces a search cuts its time. The gaps within one are read as one.
	gapSlices = 1000
)

// latestGaps lists the gaps of the whole trace.
func (f finder) latestGaps(ctx context.Context) (gaps []Gap, err error) {
	gaps = []Gap{}
	err = f.conn.Select(ctx, &gaps, `SELECT min(began) AS earliest, max(ended) AS latest, destination, reason FROM sluice.trace_gaps
		GROUP BY destination, reason ORDER BY latest DESC LIMIT ?`, maxGaps)
	slices.Reverse(gaps)
	return gaps, err
}

// addGaps gives each message the gaps in its life. The trace begins at since.
func (f finder) addGaps(ctx context.Context, messages []Message, since time.Time) error {
	var steps []Step
	from := time.Now()
	for i := range messages {
		steps = append(steps, messages[i].Steps...)
		if began, _ := messages[i].life(since); began.Before(from) {
			from = began
		}
	}
	var gaps []struct {
		Gap
		Broker string `ch:"broker"`
	}
	err := f.conn.Select(ctx, &gaps, `SELECT min(began) AS earliest, max(ended) AS latest, destination, reason, broker FROM sluice.trace_gaps
		WHERE ended >= fromUnixTimestamp64Milli(?) AND has(?, destination)
		GROUP BY broker, destination, reason, intDiv(toUnixTimestamp64Milli(ended), ?) ORDER BY earliest`,
		from.UnixMilli(), coverOf(steps), 1+time.Since(from).Milliseconds()/gapSlices)
	for i := range messages {
		m := &messages[i]
		began, ended := m.life(since)
		cover := coverOf(m.Steps)
		for _, gap := range gaps {
			if gap.Broker == m.Broker && !gap.Ended.Before(began) && !gap.Began.After(ended) && slices.Contains(cover, gap.Destination) {
				m.addGap(gap.Gap)
			}
		}
		if !begins(&m.Steps[0]) && len(m.Gaps) == 0 {
			m.addGap(Gap{Began: since, Ended: m.Steps[0].Time, Reason: "it was sent before the trace begins, or to a destination that is not traced"})
		}
	}
	return err
}

// life is the time in which a message may have had steps.
func (m *Message) life(since time.Time) (began, ended time.Time) {
	began, ended = m.Steps[0].Time, m.Steps[len(m.Steps)-1].Time
	if !begins(&m.Steps[0]) {
		began = since
	}
	if slices.ContainsFunc(m.Now, func(c Copy) bool { return !c.ended() }) {
		ended = time.Now().Add(clocksApart)
	}
	return began, ended
}

// coverOf lists the destinations that a gap may name if it affects the messages of some steps.
func coverOf(steps []Step) []string {
	cover := append(destinationsOf(steps), "")
	if slices.ContainsFunc(cover, func(d string) bool { return strings.HasPrefix(d, "topic://") }) {
		cover = append(cover, "topic://>")
	}
	return cover
}

// addGap takes gaps in the order of their beginnings.
func (m *Message) addGap(gap Gap) {
	i := slices.IndexFunc(m.Gaps, func(g Gap) bool { return g.Destination == gap.Destination && g.Reason == gap.Reason })
	if i < 0 {
		m.Gaps = append(m.Gaps, gap)
	} else if gap.Ended.After(m.Gaps[i].Ended) {
		m.Gaps[i].Ended = gap.Ended
	}
}
