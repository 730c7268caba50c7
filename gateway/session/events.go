package session

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/route"
	"github.com/sluicemq/sluice/internal/backoff"
)

// The pauses between attempts to attach to a leader.
const (
	firstRetry = time.Millisecond
	lastRetry  = 100 * time.Millisecond
)

// holder keeps connections locked from their first event until the end of a batch. Nothing else locks several
// connections at once, and the event loops take turns at it, so the order in which it locks them does not matter.
type holder struct {
	mu    sync.Mutex // taken before a connection's lock
	now   time.Time
	conns []*Conn
}

func (h *holder) hold(c *Conn) {
	if !c.held {
		c.lockAt(h.now)
		c.held = true
		h.conns = append(h.conns, c)
	}
}

func (h *holder) release() {
	for _, c := range h.conns {
		c.held = false
		c.unlock()
	}
	clear(h.conns)
	h.conns = h.conns[:0]
}

// eventLoop is the goroutine that keeps the edge attached to one shard, and takes its leader's events to the connections.
type eventLoop struct {
	edge      *Edge
	identity  *identity
	uplink    *route.Uplink
	wake      chan struct{}
	listeners []listener // of each event of the batch
	busy      bool       // The feed has used all the time of the last batch.
}

func newEventLoop(e *Edge, id *identity, u *route.Uplink) *eventLoop {
	l := &eventLoop{edge: e, identity: id, uplink: u, wake: id.wakeHome}
	if !l.atHome() {
		l.wake = make(chan struct{}, 1)
	}
	return l
}

// atHome reports whether the shard is the one that describes the cluster.
func (l *eventLoop) atHome() bool { return l.uplink.Shard() == link.Home }

func (l *eventLoop) run() {
	if l.atHome() {
		defer l.closeFeed()
	}
	life, retry := l.identity.life, backoff.Backoff{First: firstRetry, Max: lastRetry}
	for {
		err := l.attend()
		if life.Err() != nil {
			return
		}
		if began := l.uplink.Detach(err); began {
			retry.Reset()
			if !errors.Is(l.edge.Ready(), errStopping) {
				l.edge.config.Log.Warn("lost the link to the leader", "shard", l.uplink.Shard(), "reason", err)
			}
		}
		if !retry.Wait(life) {
			return
		}
	}
}

func (l *eventLoop) closeFeed() {
	l.edge.holder.mu.Lock()
	defer l.edge.holder.mu.Unlock()
	l.identity.feed.Close()
}

// attend runs one attachment and returns why it ended.
func (l *eventLoop) attend() error {
	life, in := l.identity.life, &link.Inbox{Wake: l.wake}
	attachment, err := l.edge.config.Leader.Attach(life, l.uplink.Hello(), in)
	if err != nil {
		return err
	}
	defer attachment.Close()
	var events []link.Event
	for {
		var closed error
		events, closed = in.Swap(events)
		if err := l.handleBatch(attachment, events); err != nil {
			return err
		}
		if closed != nil {
			return closed
		}
		if l.busy {
			runtime.Gosched() // On one core, nothing else would run until this goroutine is preempted.
		}
		select {
		case <-l.wake:
		case <-life.Done():
			return life.Err()
		}
	}
}

func (l *eventLoop) handleBatch(attachment link.Attachment, events []link.Event) error {
	holder, feed := &l.edge.holder, l.identity.feed
	holder.mu.Lock()
	defer holder.mu.Unlock()
	if err := l.identity.life.Err(); err != nil {
		return err
	}
	defer holder.release()
	holder.now = time.Now()
	feed.BeginBatch(holder.now)
	l.findListeners(events)
	defer clear(l.listeners)
	for i, to := range l.listeners {
		event := &events[i]
		if to != nil {
			event.Tag = route.WithShard(event.Tag, l.uplink.Shard())
			holder.hold(to.conn())
			to.hear(event)
		} else if err := l.handle(attachment, event); err != nil {
			return err
		}
	}
	l.uplink.Flush()
	feed.EndBatch()
	l.busy = feed.Busy()
	return nil
}

func (l *eventLoop) findListeners(events []link.Event) {
	l.edge.mu.Lock()
	defer l.edge.mu.Unlock()
	l.listeners = l.listeners[:0]
	var last listener
	lastID := uint64(link.Feed)
	for i := range events {
		id := events[i].ID
		if events[i].Kind < link.Deliver {
			id = link.Feed
		}
		if id != lastID {
			last, lastID = l.edge.listeners[id], id
		}
		l.listeners = append(l.listeners, last)
	}
}

// handle takes an event that has no listener.
func (l *eventLoop) handle(attachment link.Attachment, event *link.Event) error {
	switch event.Kind {
	case link.Deliver:
		if event.ID == link.Feed {
			l.identity.feed.Take(l.uplink.Shard(), event)
		}
	case link.Welcome:
		return l.resume(attachment, event)
	case link.Changed:
		_ = l.learn(event.Data) // Welcome has shown that it can be read.
	case link.Evicted:
		l.evict(event)
	case link.Throttled:
		l.edge.throttle(message.ConnectionID(event.ID), time.Duration(event.Count)*time.Millisecond)
	case link.Expired:
		l.edge.holder.release()
		l.edge.startOver(l.identity)
		return errors.New("the leader has expired this edge")
	default:
		l.uplink.Receive(event)
	}
	return nil
}

// evict ends a connection that an operator has closed, or that its client has given up for lost and replaced.
func (l *eventLoop) evict(event *link.Event) {
	c, held := l.edge.find(message.ConnectionID(event.ID)), link.Release
	if c == nil {
		return
	}
	if event.Code == link.ClientIDInUse {
		held = link.Abandon
	}
	l.edge.holder.hold(c)
	c.guard(func() {
		c.dismiss(link.Errorf(link.Unavailable, "%s", event.Data), held)
		if held == link.Abandon {
			c.writer.settleUnwritten(held) // The new connection must not wait for a write to a dead socket.
		}
	})
}

// learn takes home's description of the cluster.
func (l *eventLoop) learn(data []byte) error {
	e := l.edge
	broker, err := link.Decode[link.Broker](data)
	if err != nil || !l.atHome() {
		return err
	}
	e.holder.release()
	err = e.learnUsers(broker.Users)
	l.identity.routes.SetSharded(broker.Sharded)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.broker = broker
	return err
}

func (l *eventLoop) resume(attachment link.Attachment, welcome *link.Event) error {
	e, again := l.edge, l.uplink.Hello().Resume
	l.uplink.Receive(welcome)
	e.holder.release()
	if err := l.learn(welcome.Data); err != nil {
		return fmt.Errorf("unreadable welcome: %w", err)
	}
	l.uplink.Resume(attachment, func(visit func(*route.Router)) {
		e.each(func(c *Conn) { visit(c.router) })
	})
	l.identity.feed.Resume(l.uplink)
	if again {
		e.config.Log.Info("resumed the link to the leader", "shard", l.uplink.Shard())
	}
	return nil
}
