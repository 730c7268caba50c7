package source

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

const (
	pollInterval = 5 * time.Second
	probeID      = "probe"
)

// statisticsProbe is the only request until it has been answered. A broker without statistics would
// keep each request as an ordinary message, so this one expires.
func statisticsProbe(now time.Time) *frame.Frame {
	return frame.New(frame.Send, "destination", "/queue/"+advisory.StatisticsBroker, "reply-to", replyQueue,
		"correlation-id", probeID, "expires", milliseconds(now.Add(time.Hour)))
}

// statisticsRequests carry their time, which comes back in each reply and dates all the rows of a round alike.
func statisticsRequests(now time.Time) (frames []*frame.Frame) {
	for _, scheme := range []string{"/queue/", "/topic/"} {
		frames = append(frames, frame.New(frame.Send, "destination", scheme+advisory.StatisticsDestination+">",
			"reply-to", replyQueue, "correlation-id", milliseconds(now)))
	}
	return frames
}

func milliseconds(t time.Time) string { return strconv.FormatInt(t.UnixMilli(), 10) }

// poll asks for statistics, or else sends heart-beats, until ctx ends.
func (w *session) poll(ctx context.Context) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for round := 1; ; round++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		var requests []*frame.Frame
		if w.hasStatistics.Load() {
			requests = statisticsRequests(time.Now())
		} else if round == 2 {
			w.log.Warn("broker answers no statistics request: on ActiveMQ, add <statisticsBrokerPlugin/> to <plugins> " +
				"and put XStream and Jettison on the class path")
		}
		if w.client.write(requests...) != nil {
			_ = w.client.conn.Close() // the reader reports it
			return
		}
	}
}

func (w *session) receiveStatistics(f *frame.Frame) error {
	id := f.Get("correlation-id")
	if id == probeID {
		w.hasStatistics.Store(true)
		return w.client.write(statisticsRequests(time.Now())...)
	}
	reply, err := advisory.DecodeMap(f.Body)
	if err != nil {
		w.unreadable.Do(func() { w.log.Warn("unreadable statistics are skipped", "error", err) })
		return nil
	}
	asked, err := strconv.ParseInt(id, 10, 64)
	row := statsRow(reply)
	// ActiveMQ also answers for composites, under a garbled name.
	single := row.Destination != "" && !strings.Contains(row.Destination, ",")
	if err == nil && w.name != "" && single && !w.own.hides(row.Destination) {
		row.Broker, row.Time = w.name, time.UnixMilli(asked)
		w.sink.AddStats(row)
	}
	return nil
}

func statsRow(reply advisory.Map) history.DestinationStats {
	count := func(key string) int64 {
		n, _ := reply.Number(key)
		return max(n, 0) // ActiveMQ's counters can dip below zero
	}
	row := history.DestinationStats{
		Destination: reply.Text("destinationName"), Depth: count("size"), Enqueued: count("enqueueCount"),
		Dequeued: count("dequeueCount"), Dispatched: count("dispatchCount"), Expired: count("expiredCount"),
		InFlight: count("inflightCount"), Consumers: count("consumerCount"), Producers: count("producerCount"),
	}
	if age, ok := reply.Number(advisory.KeyOldestMessageAge); ok {
		row.OldestAge = &age
	}
	return row
}
