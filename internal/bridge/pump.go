package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/internal/client"
)

const (
	// batchSize is how many messages are sent before the confirms are looked at again.
	batchSize = 512
	// lull is how long no message must have come before the last one of a journal is acknowledged.
	lull = 100 * time.Millisecond
)

// pump moves a lane's messages during one session with the source. It sends ahead of the confirms, and acknowledges in
// order what is confirmed. It keeps its messages through the target's failures.
type pump struct {
	*lane
	conn  *client.Conn // It is the source.
	inbox *inbox
	hash  uint64 // It tells the keys of this item from those of others.

	transits  []transit
	sent      int // So many transits have been sent, or need not be.
	journaled bool
	// careful has messages sent one at a time until one is confirmed, so that no more overtake one that is refused.
	careful bool
}

// transit is a message that the source has not been told about.
type transit struct {
	in      *client.Message
	cost    int64
	key     message.Scalar
	out     *client.Message
	confirm client.Confirm
	done    bool
}

// run returns when ctx ends or the source fails.
func (p *pump) run(ctx context.Context) error {
	pause := newPause()
	for ctx.Err() == nil {
		if err := p.admit(ctx); err != nil {
			return err
		}
		err := p.forward(ctx)
		if fault := p.acknowledge(); fault != nil {
			return fault
		} else if err == nil {
			pause.Reset()
		} else if ctx.Err() == nil {
			p.complain(err)
			pause.Wait(ctx)
		}
	}
	_ = p.collect(p.sent) // What the target has not confirmed stays at the source.
	return cmp.Or(p.acknowledge(), p.acknowledgeLast())
}

// admit takes what has arrived, and waits for that if there is nothing else to do.
func (p *pump) admit(ctx context.Context) error {
	if err := p.awaitWork(ctx); err != nil || p.sent < len(p.transits) {
		return err
	}
	batch := p.inbox.take(batchSize)
	for _, m := range batch {
		if reason := p.reasonToLeave(m); reason != nil {
			p.update(func(s *standing) { s.left++ })
			p.complain(reason)
			p.inbox.release(cost(m))
			continue
		}
		key, err := p.keyOf(m)
		if err != nil {
			return err
		}
		p.transits = append(p.transits, transit{in: m, cost: cost(m), key: key})
	}
	if p.journaled && len(batch) > 0 {
		return p.journal.save()
	}
	return nil
}

func (p *pump) awaitWork(ctx context.Context) error {
	var quiet <-chan time.Time
	switch {
	case len(p.transits) == 0:
		p.update(func(s *standing) { s.idleSince = time.Now() })
		defer p.update(func(s *standing) { s.idleSince = time.Time{} })
	case len(p.transits) == 1 && p.transits[0].done:
		quiet = time.After(lull)
	default:
		return context.Cause(p.conn.Life())
	}
	select {
	case <-p.inbox.ready:
	case <-quiet:
		return p.acknowledgeLast()
	case <-ctx.Done():
	case <-p.conn.Life().Done():
	}
	return context.Cause(p.conn.Life())
}

var errCircled = errors.New("messages that a bridge has brought from the target are left at the source: --drain takes them")

// reasonToLeave is nil for a message that is to move. Any other stays unacknowledged.
func (p *pump) reasonToLeave(m *client.Message) error {
	switch {
	case m.Fault != nil:
		return fmt.Errorf("a message is left at the source: %w", m.Fault)
	case p.route.to == "" && (m.Model.To == "" || m.Model.To.IsPattern()):
		return errors.New("a message does not say which topic it was sent to, and is left at the source: use tcp://")
	case p.loops.circled(m.Model), p.Subscription != "" && p.loops.returns(m.Model):
		return errCircled
	}
	return nil
}

func (p *pump) keyOf(m *client.Message) (message.Scalar, error) {
	if m.Place == 0 || p.journaled {
		p.journaled = true
		sum := fingerprint(m)
		// The others pass on the sender's first-acquirer, or do not count a delivery that was only prefetched.
		fresh := m.Fresh && p.conn.Product() == client.RabbitMQ
		random, err := p.journal.keyFor(sum, fresh)
		return key(random, sum), err
	}
	if p.conn.Product() == client.ActiveMQ && p.isQueue() {
		if job := onlyCopy(m.Model); job != "" {
			return jobKey(job, p.Address), nil
		}
	}
	return placeKey(m, p.hash), nil
}

// forward sends what has not been sent, and waits until at least the oldest message is confirmed.
func (p *pump) forward(ctx context.Context) error {
	if len(p.transits) == 0 {
		return nil
	}
	if p.sent == 0 {
		if _, err := p.connectTarget(ctx); err != nil {
			return err
		}
	}
	err := p.send(p.prepared)
	if err == nil {
		err = p.collect(1)
	}
	if err == nil {
		return nil
	}
	err = cmp.Or(p.collect(p.sent), err) // An earlier refusal says more, and what is confirmed need not be sent again.
	p.isolateAfter(err, p.prepared)
	p.sent, p.careful, p.prepared = 0, true, nil
	return fmt.Errorf("%w: %w", errAtTarget, err)
}

func (p *pump) send(target *client.Conn) (err error) {
	if target.SyncsEachSend() && !p.careful {
		return p.sendTogether(target)
	}
	for ; p.sent < len(p.transits); p.sent++ {
		t := &p.transits[p.sent]
		if t.done {
			continue
		}
		t.confirm, err = target.Send(p.outgoing(t, target))
		if err != nil {
			return err
		} else if p.careful {
			p.sent++
			return nil
		}
	}
	return nil
}

// sendTogether sends as many messages as suit one transaction, and waits for its commit.
func (p *pump) sendTogether(target *client.Conn) error {
	const mostCost = batchSize * leastCost
	var messages []*client.Message
	end := p.sent
	for cost := int64(0); end < len(p.transits) && cost < mostCost; end++ {
		if t := &p.transits[end]; !t.done {
			messages = append(messages, p.outgoing(t, target))
			cost += t.cost
		}
	}
	if err := target.SendTogether(context.Background(), messages); err != nil {
		return err
	}
	for ; p.sent < end; p.sent++ {
		p.transits[p.sent].done = true
	}
	return nil
}

func (p *pump) outgoing(t *transit, target *client.Conn) *client.Message {
	if t.out != nil {
		return t.out
	}
	m := t.in.Model
	returning := hopsOf(m) != ""
	var room [4]message.Setting
	m.Amend(isTransient, append(append(room[:0], p.route.settings...), p.loops.extended(m), message.Setting{Name: keyProperty(target), Value: t.key})...)
	if m.Schedule != nil && m.Schedule.Job == (message.ID{}) { // Its broker has delivered it, so its time has come.
		m.Schedule = nil
	}
	m.To = cmp.Or(p.route.to, m.To)
	// The stored form has no place for an id that another broker has given to a STOMP message.
	t.out = &client.Message{Model: m, ID: t.in.ID, Returning: returning, To: string(m.To), Stored: m.Format != message.Lines || m.ID != message.ID{}}
	return t.out
}

// noWait is a context with which a Confirm only looks.
var noWait = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// collect waits for so many outcomes, and takes those that have come behind them. It returns the first failure. The wait
// ends with the target's connection, which outlasts the bridge's context by the grace.
func (p *pump) collect(count int) (failure error) {
	for i := range p.transits[:p.sent] {
		t := &p.transits[i]
		if t.confirm == nil {
			continue
		}
		ctx := context.Background()
		if count <= 0 {
			ctx = noWait
		}
		err := t.confirm(ctx)
		if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			break
		}
		count--
		t.confirm, t.done = nil, err == nil
		failure = cmp.Or(failure, err)
		p.careful = p.careful && failure != nil
	}
	return failure
}

// acknowledge tells the source of the confirmed messages at the front. A journal cannot tell whether a message is new
// once all of its own may have been acknowledged, so with one the last message is kept back.
func (p *pump) acknowledge() error {
	count := 0
	for count < len(p.transits) && p.transits[count].done {
		count++
	}
	if p.journaled && count == len(p.transits) {
		count--
	}
	if count <= 0 {
		return nil
	}
	if p.journaled {
		if err := p.journal.acknowledging(count); err != nil {
			return err
		}
	}
	return p.release(count)
}

// acknowledgeLast ends a journal, once the source has acted on all the other acknowledgements.
func (p *pump) acknowledgeLast() error {
	if len(p.transits) != 1 || !p.transits[0].done {
		return nil
	}
	const syncWait = 2 * time.Second // The answer may be stuck behind messages for which there is no room.
	ctx, cancel := context.WithTimeout(context.Background(), syncWait)
	defer cancel()
	if p.conn.Sync(ctx) != nil {
		return context.Cause(p.conn.Life())
	} else if err := p.journal.clear(); err != nil {
		return err
	}
	return p.release(1)
}

func (p *pump) release(count int) error {
	messages, cost := make([]*client.Message, count), int64(0)
	for i, t := range p.transits[:count] {
		messages[i] = t.in
		cost += t.cost
	}
	err := p.conn.Ack(messages...)
	clear(p.transits[:count])
	p.transits, p.sent = p.transits[count:], max(p.sent-count, 0)
	p.inbox.release(cost)
	if err == nil {
		p.update(func(s *standing) {
			s.moved += int64(count)
			if s.left == 0 {
				s.trouble = nil
			}
		})
	}
	return err
}
