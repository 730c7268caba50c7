package openwire

import (
	"math"
	"slices"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/session"
)

// replayPatience is how long a client waits to hear of every temporary destination. A change of leader may cut the list short.
const replayPatience = 2 * time.Second

// watcher is the consumer that a client opens by itself, to hear which temporary destinations exist. The client
// refuses to send to any other, so it must never be behind: it needs no credit, and it is answered only once it has
// heard of those that exist already.
type watcher struct {
	*consumer
	answer uint64      // the number of the reply to its ConsumerInfo
	timer  *time.Timer // nil unless that reply is waiting
}

// watchesTemporaries reports whether a consumer is a watcher. Clients give such a one the session -1.
func watchesTemporaries(k *consumer, sources []message.Address) bool {
	topicOf := func(scheme message.Scheme) message.Address {
		return message.Address(advisory.DestinationTopic(string(scheme.Address(">"))))
	}
	return k.id.Session == -1 && len(sources) == 2 &&
		slices.Contains(sources, topicOf(message.TempQueue)) && slices.Contains(sources, topicOf(message.TempTopic))
}

func (k *consumer) watchTemporaries(how session.Consuming, answer uint64) {
	w := &watcher{consumer: k, answer: answer}
	k.prefetch, k.holdsNothing = math.MaxInt32, true
	how.Receiver, how.AutoAck, how.MarkReplayEnd = w, true, true
	k.Consumer = k.conn.Subscribe(how, session.Then(w.subscribed))
}

func (w *watcher) subscribed(err *link.Error) {
	if err == nil {
		w.timer = w.conn.After(replayPatience, func() { w.conn.Barrier(session.Then(w.caughtUp)) })
		return
	}
	w.forget()
	if err.Code == link.Forbidden { // A user who may not reply to temporary destinations must be able to connect all the same.
		err = nil
	}
	w.conn.Replied(w.answer, "", err)
}

func (w *watcher) caughtUp(*link.Error) {
	if w.timer != nil {
		w.timer.Stop()
		w.timer = nil
		w.conn.respond(w.answer, nil)
	}
}

// Deliver implements session.Receiver.
func (w *watcher) Deliver(d *session.Delivery) (taken int, complete bool) {
	if d.Message.Property(advisory.HeaderReplayEnd).IsNull() {
		return w.consumer.Deliver(d)
	}
	w.caughtUp(nil)
	return len(d.Body), true
}
