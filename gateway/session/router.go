package session

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sluicemq/sluice/engine/link"
)

const (
	firstRetry = time.Millisecond
	lastRetry  = 100 * time.Millisecond
)

var errExpired = link.Errorf(link.Unavailable,
	"the leader was out of reach for so long that it closed this connection's subscriptions: connect again")

// router is the goroutine that keeps the edge attached and takes the leader's events to the connections.
// It alone holds several connections' locks at once: each from its first event to the end of the batch.
type router struct {
	edge     *Edge
	uplink   *uplink
	welcomed bool // in this life of the edge
	feed     feed

	now       time.Time
	locked    []*Conn
	commands  []link.Command // the edge's own
	answers   fifo[link.Event]
	listeners []listener
	progress  []progress
}

func newRouter(e *Edge) *router {
	r := &router{edge: e, uplink: e.uplink}
	r.feed.reset(r)
	return r
}

func (r *router) run() {
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		err := r.attend()
		if r.edge.life.Err() != nil {
			return
		}
		if r.edge.setOutage(err) {
			pause = firstRetry
			if !errors.Is(r.edge.Ready(), errStopping) {
				r.edge.config.Log.Warn("lost the link to the leader", "reason", err)
			}
		}
		select {
		case <-r.edge.life.Done():
			return
		case <-time.After(pause):
		}
	}
}

// attend runs one attachment and returns why it ended.
func (r *router) attend() error {
	e := r.edge
	in := &inbox{wake: e.alarm}
	hello := link.Hello{Edge: r.uplink.id, Resume: r.welcomed, Seat: e.config.Seat, Name: e.config.Name}
	attachment, err := e.config.Leader.Attach(e.life, hello, in)
	if err != nil {
		return err
	}
	defer attachment.Close()
	defer r.uplink.detach()
	r.answers.truncate(0)
	var events []link.Event
	for {
		var closed error
		events, closed = in.swap(events)
		if err := r.route(attachment, events); err != nil {
			return err
		}
		if closed != nil {
			return closed
		}
		select {
		case <-e.alarm:
		case <-e.life.Done():
			return e.life.Err()
		}
	}
}

func (r *router) route(attachment link.Attachment, events []link.Event) error {
	r.now = time.Now()
	r.address(events)
	for i := range events {
		switch event := &events[i]; {
		case r.listeners[i] != nil:
			r.hold(r.listeners[i].conn())
			r.listeners[i].hear(event)
		case event.Kind == link.Deliver && event.ID == link.Feed:
			r.feed.take(event)
		case event.Kind == link.Answer:
			r.answer(event)
		case event.Kind == link.Done:
			r.finish(event.Count)
		case event.Kind == link.Welcome:
			if err := r.resume(attachment, event); err != nil {
				return err
			}
		case event.Kind == link.Expired:
			r.startOver()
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
	if !c.routing {
		c.lockAt(r.now)
		c.routing = true
		r.locked = append(r.locked, c)
	}
}

func (r *router) release() {
	if len(r.commands) > 0 {
		r.uplink.submit(nil, r.commands)
		r.commands = r.commands[:0]
	}
	for _, c := range r.locked {
		c.routing = false
		c.unlock()
	}
	clear(r.locked)
	r.locked = r.locked[:0]
}

// answer keeps an Answer until its command is done, for until then another leader could decide otherwise.
// Only a place on the feed is taken at once, so as to miss nothing.
func (r *router) answer(event *link.Event) {
	r.answers.push(*event)
	if kept, ok := r.uplink.command(event.Count); ok && kept.Op == link.Subscribe && event.Code == 0 {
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
			kept.from.answered(&kept, &answer)
		}
		seen = answer.Count
	}
	if seen != 0 {
		r.commands = append(r.commands, link.Command{Op: link.Seen, Count: seen})
	}
	r.progress = r.uplink.finish(r.progress[:0], seq)
	for _, p := range r.progress {
		r.hold(p.conn)
		p.conn.done = p.done
	}
	clear(r.progress)
}

func (r *router) resume(attachment link.Attachment, welcome *link.Event) error {
	e := r.edge
	r.finish(welcome.Count)
	own := r.commands // Seen must wait for the attachment
	r.commands = nil
	r.release()
	broker, err := link.Decode[link.Broker](welcome.Data)
	if err != nil {
		return fmt.Errorf("unreadable welcome: %w", err)
	}
	e.mu.Lock()
	e.broker = broker
	e.mu.Unlock()

	var held claims
	e.each(func(c *Conn) { c.suspend(&held) })
	r.uplink.resume(attachment, held)
	e.each((*Conn).resume)
	r.commands = own
	r.feed.resume()
	if e.setOutage(nil) && r.welcomed {
		e.config.Log.Info("resumed the link to the leader")
	}
	r.welcomed = true
	return nil
}

// startOver drops the clients of an edge that the leader has given up on, and takes a new id.
func (r *router) startOver() {
	e, old := r.edge, r.uplink
	old.expire()
	r.release()
	r.uplink, r.welcomed = newUplink(), false
	e.mu.Lock()
	e.uplink = r.uplink
	clear(e.listeners)
	e.mu.Unlock()
	e.each(func(c *Conn) {
		if c.uplink == old {
			c.orphan(errExpired)
		}
	})
	r.feed.reset(r)
}

// inbox is the sink of one attachment. The leader's goroutine only appends to it.
type inbox struct {
	wake chan struct{}

	mu     sync.Mutex
	events []link.Event
	closed error
}

func (in *inbox) Events(events []link.Event) {
	in.mu.Lock()
	in.events = append(in.events, events...)
	in.mu.Unlock()
	signal(in.wake)
}

func (in *inbox) Closed(reason error) {
	if reason == nil {
		reason = errors.New("the leader closed the link")
	}
	in.mu.Lock()
	in.closed = reason
	in.mu.Unlock()
	signal(in.wake)
}

// swap trades a used slice for the events that have come.
func (in *inbox) swap(used []link.Event) (events []link.Event, closed error) {
	clear(used)
	in.mu.Lock()
	defer in.mu.Unlock()
	events, in.events = in.events, used[:0]
	return events, in.closed
}
