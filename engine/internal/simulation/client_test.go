package simulation

import (
	"iter"
	"math"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/route"
)

const prefetch = 12

// client is a connection with one consumer. It is the route.Client of its router.
type client struct {
	*edge
	connection message.ConnectionID
	router     *route.Router
	dismissed  bool // It has been told of a shard that is down, and hears nothing more.
	yield      func(struct{}) bool
	resume     func() (struct{}, bool)
	quit       func()

	clientID string
	sole     bool      // It shuts all others out of that id.
	rivals   []*client // those that were given the client id while this one had it
	leaving  bool      // It has begun to close, and its edge was still in good standing after it got its last rival.
	request  *request

	producers map[uint64][]message.Address
	replies   []*reply // in the order of their commands

	subscription *subscription // if it consumes from topics
	stays        bool          // It stays until the end of the run.

	consumer uint64
	terms    []byte
	stopped  bool
	sources  [shards]*source
	held     []*delivery
	run      route.Run
}

type source struct {
	*route.Leg
	received, granted uint64
	fed               *link.Subscribed // its part in the shard's feed
}

type delivery struct {
	*record
	tag link.Tag
}

// reply is the outcome of a command, which then gets once the command is done.
type reply struct {
	command uint64
	result  []byte
	refusal *link.Error
	then    func(*reply)
}

// connect starts a client, whose script runs as a coroutine so that it can wait.
func (e *edge) connect(script func(*client)) {
	c := &client{edge: e, connection: message.ConnectionID(e.id<<32 | e.newID()), producers: map[uint64][]message.Address{}, consumer: e.newID()}
	c.router = e.routes.NewRouter(c.connection, c)
	c.resume, c.quit = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if r := recover(); r != nil && r != (died{}) {
				panic(r)
			}
		}()
		c.yield = yield
		script(c)
	})
	e.clients = append(e.clients, c)
}

func (c *client) subscribe(to message.Address) { c.must(c.subscribing(to, link.Subscription{})) }

func (c *client) subscribing(to message.Address, terms link.Subscription) link.Command {
	terms.Connection, terms.Sources = c.connection, []message.Address{to}
	c.terms = link.Encode(terms)
	c.sources[link.Home] = &source{Leg: c.router.Home()}
	return link.Command{Op: link.Subscribe, ID: c.consumer, Data: c.terms}
}

func (c *client) Revoked(reason *link.Error) { fail("%v", reason) }

func (c *client) Hold()                              {}
func (c *client) Unblocked(uint64)                   {}
func (c *client) Resume()                            {}
func (c *client) Waiting() bool                      { return len(c.replies) > 0 }
func (c *client) After(d time.Duration, step func()) { c.after(d.Milliseconds(), step) }

func (c *client) Answered(command *link.Command, result []byte, refusal *link.Error) {
	for _, r := range c.replies {
		if r.command == command.Seq {
			r.result, r.refusal = result, refusal
		}
	}
}

func (c *client) Suspend(held *route.Claims) {
	for _, d := range c.held {
		held.Add(c.consumer, d.tag)
	}
	if s := c.sources[held.Shard]; s != nil {
		s.received, s.granted = 0, 0
	}
}

func (c *client) hear(event *link.Event) {
	switch {
	case c.dismissed:
	case event.Kind == link.Elsewhere && c.producers[event.ID] != nil:
		if !c.leaving {
			c.router.Relocate(event.ID, c.producers[event.ID], false)
		}
	case event.ID != c.consumer || c.stopped:
	case event.Kind == link.Deliver && c.request != nil:
		c.request.answered = true
	case event.Kind == link.Deliver:
		c.sources[route.ShardOf(event.Tag)].received++
		c.held = append(c.held, &delivery{c.world.delivered(c, route.ShardOf(event.Tag), event), event.Tag})
	case event.Kind == link.Elsewhere:
		c.follow(event)
	}
}

// flush does what a real connection does before it is unlocked.
func (c *client) flush() {
	for advanced := true; advanced; {
		for len(c.replies) > 0 && c.replies[0].command <= c.router.Done() && !c.dismissed {
			r := c.replies[0]
			c.replies = c.replies[1:]
			r.then(r)
		}
		c.grant()
		advanced = c.router.Flush()
	}
}

func (c *client) grant() {
	for _, s := range c.sources {
		if s == nil || s.Suspended() || c.stopped {
			continue
		}
		if limit := s.received + uint64(max(prefetch-len(c.held), 0)); limit > s.granted {
			s.granted = limit
			c.router.Issue(link.Command{Op: link.Credit, ID: c.consumer, Tag: s.Tag(), Count: limit, Bytes: math.MaxUint64})
		}
	}
}

// whenDone takes a step when the command that was issued last is done.
func (c *client) whenDone(then func(*reply)) {
	c.replies = append(c.replies, &reply{command: c.router.Issued(), then: then})
}

// died unwinds the script of an edge that has died.
type died struct{}

// pause lets the rest of the world go on.
func (c *client) pause() {
	for again := true; again; again = c.dismissed {
		if alive := c.yield(struct{}{}); !alive {
			panic(died{})
		}
	}
}

func (c *client) pauseUntil(reached func() bool) {
	for !reached() {
		c.pause()
	}
}

// ask issues a command and waits until it is done.
func (c *client) ask(command link.Command) (answer *reply) {
	c.router.Issue(command)
	c.whenDone(func(r *reply) { answer = r })
	c.pauseUntil(func() bool { return answer != nil })
	return answer
}
