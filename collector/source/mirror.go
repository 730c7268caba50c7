package source

import (
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

const mirrorTopics = "/topic/VirtualTopic.Mirror."

func (w *session) mirrorSubscription() *frame.Frame {
	f := frame.New(frame.Subscribe, "id", mirrorID, "destination", mirrorTopics+">")
	if !w.client.isSluice {
		// A network of brokers forwards the copies too. One that has come over a bridge is another broker's traffic.
		f.Headers = append(f.Headers, frame.Header{Name: "selector", Value: "JMSActiveMQBrokerPath = 'null'"})
	}
	return f
}

// withoutBody keeps only what is counted of a mirror's copy, so that no user's message waits in memory.
func withoutBody(f *frame.Frame) *frame.Frame {
	return frame.New(frame.Message, "subscription", mirrorID, "destination", strings.Clone(f.Get("destination")),
		"content-length", strconv.Itoa(len(f.Body)))
}

func (w *session) countMirrored(f *frame.Frame) {
	queue := "queue://" + strings.TrimPrefix(f.Get("destination"), mirrorTopics)
	if !w.client.isSluice && strings.HasPrefix(queue, "queue://ID:") { // ActiveMQ mirrors temporary queues too, ours among them
		return
	}
	size, _ := strconv.ParseInt(f.Get("content-length"), 10, 64)
	t := w.mirrored[queue]
	t.Messages, t.Bytes = t.Messages+1, t.Bytes+size
	w.mirrored[queue] = t
}

func (w *session) takeMirrored(now time.Time) (rows []history.Traffic) {
	for queue, t := range w.mirrored {
		t.Time, t.Broker, t.Destination = now.Truncate(time.Minute), w.name, queue
		rows = append(rows, t)
	}
	clear(w.mirrored)
	return rows
}
