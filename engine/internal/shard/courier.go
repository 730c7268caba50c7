package shard

import (
	"time"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/internal/backoff"
)

// Dial implements dispatch.Dialer, for as long as the term lasts.
func (t *term) Dial(to link.ShardID) {
	t.shard.workers.Go(func() {
		retry := backoff.Backoff{First: time.Millisecond, Max: 100 * time.Millisecond}
		for alive := t.life.Err() == nil; alive; alive = retry.Wait(t.life) {
			if heard := t.attend(to); heard {
				retry.Reset()
			}
		}
	})
}

// attend runs one attachment to another shard, and reports whether it brought any event.
func (t *term) attend(to link.ShardID) (heard bool) {
	sink := &link.Inbox{Wake: make(chan struct{}, 1)}
	attachment, err := t.shard.config.Others.Attach(t.life, dispatch.CourierHello(t.shard.id(), to), sink)
	if err != nil {
		return false
	}
	defer attachment.Close()
	t.post(func(l *dispatch.Leader) { l.Reached(to, attachment) })
	defer t.post(func(l *dispatch.Leader) { l.Reached(to, nil) })
	for {
		select {
		case <-t.life.Done():
			return heard
		case <-sink.Wake:
		}
		events, closed := sink.Swap(nil)
		if len(events) > 0 {
			heard = true
			t.post(func(l *dispatch.Leader) { l.Heard(to, events) })
		}
		if closed != nil {
			return heard
		}
	}
}
