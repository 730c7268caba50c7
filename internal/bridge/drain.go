package bridge

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/sluicemq/sluice/internal/client"
)

const (
	// settling is how long a subscription that cannot be counted must have delivered nothing to be taken for empty. The
	// bridge is then its only consumer.
	settling = 2 * time.Second
	// stalemate is how long a drain waits for what it cannot take itself, such as messages that other consumers hold.
	stalemate = 2 * imminent
)

// drain decides when a drain is over.
type drain struct {
	*bridge
	moved   int64
	stalled time.Time // Since then, both brokers have been up and nothing has moved.
}

// judge counts the source once no lane has anything to do.
func (d *drain) judge(ctx context.Context, s inventory) (r Report, over bool, err error) {
	before := d.progress(s).Moved
	if before != d.moved || d.stalled.IsZero() || d.source.isDown() || d.target.isDown() || d.isBusy() {
		d.moved, d.stalled = before, time.Now()
		return r, false, nil
	}
	r, err = d.count(ctx)
	if err != nil {
		d.warn("cannot count what the source has", err)
		return r, false, nil
	}
	empty, hopeless := len(r.BlindSpots) == 0, true
	for _, line := range r.Lines {
		if line.Count != exactly(0) {
			empty = false
			hopeless = hopeless && line.obstacle != ""
		}
	}
	if d.progress(s).Moved != before || d.isBusy() || !empty && !hopeless && time.Since(d.stalled) < stalemate {
		return r, false, nil
	}
	d.countTarget(ctx, &r)
	if !empty {
		return r, true, ErrNotDrained
	}
	return r, true, nil
}

func (d *drain) isBusy() bool {
	for _, status := range d.statuses {
		if now := status.read(); now.idleSince.IsZero() && now.trouble == nil && !now.ended {
			return true
		}
	}
	return false
}

// count looks at the jobs first, since one that fires becomes a message in a queue.
func (d *drain) count(ctx context.Context) (Report, error) {
	var scheduled Report
	if d.statuses[jobs] != nil {
		var err error
		scheduled, err = d.countSource(ctx, inventory{stocks: []Stock{{Item: jobs}}}, glance)
		if err != nil {
			return scheduled, err
		}
	}
	s, err := d.takeInventory(ctx, time.Now())
	if err != nil {
		return scheduled, err
	}
	s.stocks = s.stocks[:len(s.stocks)-len(scheduled.Lines)]
	r, err := d.countSource(ctx, s, glance)
	r.Lines = append(r.Lines, scheduled.Lines...)
	for i := range r.Lines {
		if status := d.statuses[r.Lines[i].Item]; status != nil {
			d.explain(&r.Lines[i], status.read())
		}
	}
	return r, err
}

// explain adds what a lane knows to its line.
func (d *drain) explain(line *Line, lane standing) {
	line.Moved = lane.moved
	settled := !lane.idleSince.IsZero() && time.Since(lane.idleSince) > settling
	if line.Address.IsTopic() && line.Item != jobs && !line.Count.Exact && settled {
		line.Count = Count{lane.left, lane.left == 0}
	}
	if d.sourceProduct == client.RabbitMQ && line.isQueue() { // Its count is good only if the bridge is the one consumer.
		line.Count = Count{line.Count.Least + lane.left, line.Count.Exact && !lane.idleSince.IsZero()}
	}
	switch {
	case errors.Is(lane.trouble, errAtTarget) && line.Subscription != "": // Even an empty one has to be made there.
		line.Note, line.Count.Exact = lane.trouble.Error(), line.Count.Exact && line.Count.Least > 0
	case line.Count == exactly(0):
	case lane.trouble != nil:
		line.Note = lane.trouble.Error()
	case line.Item == jobs:
		line.Note = cmp.Or(line.Note, "they are about to fire, or have come back from the target")
	default:
		line.Note = cmp.Or(line.Note, "other consumers may hold messages, or they are not yet due: stop those consumers, and drain again")
	}
}

// forgetTopics deletes the bridge's own subscriptions, which would otherwise grow for ever.
func (d *drain) forgetTopics(ctx context.Context) (err error) {
	ctx, cancel := within(ctx)
	defer cancel()
	for item, l := range d.lanes {
		if item.isTopic() {
			err = errors.Join(err, l.attachedTo.Detach(ctx, l.subscription, true))
		}
	}
	return err
}
