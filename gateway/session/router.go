package session

import (
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

const (
	firstRetry = time.Millisecond
	lastRetry  = 100 * time.Millisecond
)

// router is the goroutine that keeps the edge attached to one shard and takes its leader's events to the
// connections. Routers alone hold several connections' locks at once, each from its first event to the end of the
// batch, and so they take turns.
type router struct {
	*identity
	edge     *Edge
	shard    link.ShardID
	uplink   *uplink
	alarm    chan struct{}
	welcomed bool
	feed     feed // used at home

	outage    error // why there is no leader; this and the next are under the edge's lock
	downSince time.Time
	down      atomic.Bool // the outage has lasted too long to be waited out

	now       time.Time
	locked    []*Conn
	commands  []link.Command // the edge's own
	answers   fifo[link.Event]
	laggards  laggards // the exceptions to the next Done
	listeners []listener
	progress  []progress
}

func (r *router) run() {
	defer r.feed.end()
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		err := r.attend()
		if r.life.Err() != nil {
			return
		}
		if r.setOutage(err) {
			pause = firstRetry
			if !errors.Is(r.edge.Ready(), errStopping) {
				r.edge.config.Log.Warn("lost the link to the leader", "shard", r.shard, "reason", err)
			}
		}
		select {
		case <-r.life.Done():
			return
		case <-time.After(pause):
		}
	}
}

// attend runs one attachment and returns why it ended.
func (r *router) attend() error {
	e := r.edge
	in := &link.Inbox{Wake: r.alarm}
	hello := link.Hello{Shard: r.shard, Edge: r.id, Resume: r.welcomed, Seat: e.config.Seat, Name: e.config.Name}
	attachment, err := e.config.Leader.Attach(r.life, hello, in)
	if err != nil {
		return err
	}
	defer attachment.Close()
	defer r.uplink.detach()
	r.answers.truncate(0)
	clear(r.laggards)
	var events []link.Event
	for {
		var closed error
		events, closed = in.Swap(events)
		if err := r.route(attachment, events); err != nil {
			return err
		}
		if closed != nil {
			return closed
		}
		if r.feed.slice.over {
			runtime.Gosched() // on one core, nothing else would run until the router is preempted
		}
		select {
		case <-r.alarm:
		case <-r.life.Done():
			return r.life.Err()
		}
	}
}

func (r *router) route(attachment link.Attachment, events []link.Event) error {
	r.edge.routing.Lock()
	defer r.edge.routing.Unlock()
	if err := r.life.Err(); err != nil {
		return err
	}
	r.now = time.Now()
	r.feed.slice.begin()
	r.address(events)
	for i := range events {
		switch event := &events[i]; {
		case r.listeners[i] != nil:
			event.Tag.Queue |= onShard(r.shard).Queue
			r.hold(r.listeners[i].conn())
			r.listeners[i].hear(event)
		case event.Kind == link.Deliver && event.ID == link.Feed:
			r.feed.take(event)
		case event.Kind == link.Answer:
			r.answer(event)
		case event.Kind == link.Behind:
			r.laggards[event.ID] = event.Count
		case event.Kind == link.Done:
			r.finish(event.Count)
		case event.Kind == link.Welcome:
			if err := r.resume(attachment, event); err != nil {
				return err
			}
		case event.Kind == link.Changed:
			_ = r.learn(event.Data) // Welcome has shown that it can be read
		case event.Kind == link.Evicted:
			r.evict(event)
		case event.Kind == link.Throttled:
			r.throttle(message.ConnectionID(event.ID), time.Duration(event.Count)*time.Millisecond)
		case event.Kind == link.Fence:
			r.commands = append(r.commands, link.Command{Op: link.Fenced, Count: event.Count})
		case event.Kind == link.Parting:
			r.uplink.recall()
		case event.Kind == link.Expired:
			r.release()
			r.edge.startOver(r.identity)
			return errors.New("the leader has expired this edge")
		}
	}
	clear(r.listeners)
	r.feed.endBatch()
	r.release()
	return nil
}

// address finds the listener of each event that has one.
func (r *router) address(events []link.Event) {
	r.edge.mu.Lock()
	defer r.edge.mu.Unlock()
	r.listeners = r.listeners[:0]
	var last listener
	lastID := uint64(link.Feed)
	for i := range events {
		id := events[i].ID
		if events[i].Kind < link.Deliver {
			id = link.Feed
		}
		if id != lastID {
			last, lastID = r.edge.listeners[id], id
		}
		r.listeners = append(r.listeners, last)
	}
}

// hold locks a connection until release.
func (r *router) hold(c *Conn) {
	if !c.held {
		c.lockAt(r.now)
		c.held = true
		r.locked = append(r.locked, c)
	}
}

func (r *router) release() {
	if len(r.commands) > 0 {
		r.uplink.submit(nil, r.commands)
		r.commands = r.commands[:0]
	}
	for _, c := range r.locked {
		c.held = false
		c.unlock()
	}
	clear(r.locked)
	r.locked = r.locked[:0]
}

// answer keeps an Answer until its command is done, for until then another leader could decide otherwise.
// Only a place on the feed is taken at once, so as to miss nothing.
func (r *router) answer(event *link.Event) {
	r.answers.push(*event)
	if kept, ok := r.uplink.command(event.Count); ok && kept.Op == link.Subscribe && event.Code == 0 && kept.from != nil {
		r.hold(kept.from)
		if k := kept.from.consumers[kept.ID]; k != nil {
			r.feed.subscribe(k, event.Data)
		}
	}
}

func (r *router) finish(seq uint64) {
	var seen uint64
	for r.answers.len > 0 && r.answers.at(0).Count <= seq {
		answer := r.answers.pop()
		if kept, ok := r.uplink.command(answer.Count); ok && kept.from != nil {
			r.hold(kept.from)
			r.deliverAnswer(&kept, &answer)
		}
		seen = answer.Count
	}
	if seen != 0 {
		r.commands = append(r.commands, link.Command{Op: link.Seen, Count: seen})
	}
	r.progress = r.uplink.finish(r.progress[:0], seq, r.laggards)
	clear(r.laggards)
	for _, p := range r.progress {
		r.hold(p.conn)
		p.conn.account.sending -= p.bytes
		p.conn.finished(r.shard, p.done)
	}
	clear(r.progress)
}

func (r *router) deliverAnswer(kept *keptCommand, answer *link.Event) {
	switch l := kept.from.findLeg(r.shard); {
	case l.ignored > 0 || kept.number == aside:
	case kept.Op == link.Locate:
		if p := kept.from.path(kept.ID); p != nil {
			places, _ := link.Decode[link.Placement](answer.Data) // none counts as a refusal
			put(&p.answers, l, places)
		}
	case kept.number == probe:
		l.reply = *answer
	default:
		kept.from.answered(kept, answer)
	}
}

// learn takes home's description of the cluster.
func (r *router) learn(data []byte) error {
	broker, err := link.Decode[link.Broker](data)
	if err == nil && r.shard == link.Home {
		r.release()
		err = r.edge.learnUsers(broker.Users)
		r.edge.mu.Lock()
		defer r.edge.mu.Unlock()
		r.edge.broker = broker
		r.edge.sharded.Store(broker.Sharded)
	}
	return err
}

func (r *router) resume(attachment link.Attachment, welcome *link.Event) error {
	e := r.edge
	r.finish(welcome.Count)
	own := r.commands // Seen must wait for the attachment
	r.commands = nil
	r.release()
	if err := r.learn(welcome.Data); err != nil {
		return fmt.Errorf("unreadable welcome: %w", err)
	}
	held := claims{shard: r.shard}
	e.each(func(c *Conn) { c.suspend(&held) })
	r.uplink.resume(attachment, held)
	e.each(func(c *Conn) { c.resume(r.shard) })
	r.commands = own
	if r.shard == link.Home {
		r.feed.resume()
	}
	if r.setOutage(nil) && r.welcomed {
		e.config.Log.Info("resumed the link to the leader", "shard", r.shard)
	}
	r.welcomed = true
	return nil
}
