package source

import (
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/internal/client"
)

const mirrorTopics = "/topic/VirtualTopic.Mirror."

// mirrorSubscription keeps only the size of each copy, so that no user's message waits in memory.
func (w *session) mirrorSubscription() client.Subscription {
	s := subscription(mirrorID, mirrorTopics+">", "")
	s.SizeOnly = true
	if !w.isSluice {
		// A network of brokers forwards the copies too. One that has come over a bridge is another broker's traffic.
		s.Selector = "JMSActiveMQBrokerPath = 'null'"
	}
	return s
}

func (w *session) countMirrored(m *client.Message) {
	queue := "queue://" + strings.TrimPrefix(m.Get("destination"), mirrorTopics)
	if !w.isSluice && strings.HasPrefix(queue, "queue://ID:") { // ActiveMQ mirrors temporary queues too, ours among them.
		return
	}
	size, _ := strconv.ParseInt(m.Get("content-length"), 10, 64)
	t := w.mirrored[queue]
	t.Messages++
	t.Bytes += size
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
