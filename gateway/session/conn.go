package session

import (
	"cmp"
	"fmt"
	"net"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/fanout"
	"github.com/sluicemq/sluice/gateway/route"
)

// Conn is a client's connection. It has the lock and the connection's life cycle, and leaves the rest to its parts.
type Conn struct {
	// Out is what is to be written. A protocol appends whole frames, and may patch what it appended in the same call.
	Out []byte
	// Serial, set at the start, says that nothing may come between the parts of a message, as in STOMP. The session
	// then holds back other deliveries and heart-beats, and moves other output behind the message.
	Serial bool

	edge     *Edge
	identity *identity
	socket   net.Conn
	via      Transport
	id       message.ConnectionID
	held     bool // The edge's holder has it locked. Only the holder uses this.

	mu           sync.Mutex
	now          time.Time
	nowMilli     int64
	protocol     Protocol
	phase        phase
	registration registration
	ending       ending

	login   login
	reader  reader
	writer  writer
	timers  timers
	account account
	replies replies
	router  *route.Router
	topics  fanout.Client

	producers   producers
	consumers   consumers
	txs         transactions
	temporaries temporaries
	tasks       []task
}

// phase is how far a connection has come with its client.
type phase uint8

const (
	serving phase = iota
	ended         // There is no more input and there are no more deliveries, but replies still come.
	silent        // The protocol gets no more calls. The socket closes once Out is flushed.
)

// registration is how far a connection has come with the leader.
type registration uint8

const (
	unregistered registration = iota
	registering
	registered
	vacated      // The leader still has it, but its names are free again.
	deregistered // CloseConnection is on its way, or was not needed.
)

// task is a producer or transaction that waits for the leader.
type task interface {
	// advance takes the next step, if it is due, and reports whether that was the last. It calls no protocol.
	advance() (finished bool)
	// Blocked reports whether what it waits for is room in a queue.
	Blocked() bool
}

func newConn(e *Edge, as *identity, socket net.Conn, via Transport) *Conn {
	c := &Conn{edge: e, identity: as, socket: socket, via: via, id: message.ConnectionID(randomID())}
	c.reader = reader{c: c, wake: make(chan struct{}, 1)}
	c.writer = writer{c: c, finished: make(chan struct{})}
	c.timers.c, c.account.c, c.replies.c = c, c, c
	c.router = as.routes.NewRouter(c.id, callbacks{c})
	c.topics = as.feed.NewClient(c.id, callbacks{c})
	return c
}

// ID is the connection's id.
func (c *Conn) ID() message.ConnectionID { return c.id }

// Limits returns the edge's limits, with the defaults filled in.
func (c *Conn) Limits() Limits { return c.edge.config.Limits }

// Broker describes the cluster. It is known once Open has succeeded.
func (c *Conn) Broker() link.Broker {
	c.edge.mu.Lock()
	defer c.edge.mu.Unlock()
	return c.edge.broker
}

// Now is the time in Unix milliseconds, read once per batch.
func (c *Conn) Now() int64 { return c.nowMilli }

const (
	// A client that reconnects may be faster than the news that its last connection has ended.
	clientIDPatience = 400 * time.Millisecond
	// If the leader knows it for the same client, it closes that connection, whose edge may first have to expire.
	takeoverPatience = time.Minute
	registerRetry    = 25 * time.Millisecond
)

// Open registers the connection, and comes before all that follows here but Close and Fail. The protocol gives
// ClientID, Sole, Session and Protocol ("stomp/1.2"); the session adds the user, the addresses and "+ws". An earlier
// connection of the same Session is closed first, on whichever edge. There is no Input until the reply. After a refusal
// (that of Login, ClientIDInUse, Unavailable) the protocol says so and calls Fail.
func (c *Conn) Open(info link.Connection, reply Reply) {
	if !c.login.attempted() {
		c.Login("", nil, Then(func(*link.Error) { c.Open(info, reply) }))
		return
	}
	stop(c.timers.login)
	before := c.registration
	c.registration = registering
	reply = c.replies.keep(reply)
	lapsed := c.login.renew(c.edge.config.Gate)
	if err := cmp.Or(c.misdirection(), c.login.denial, c.edge.crowded(), lapsed, c.identity.routes.Home().Leaderless(c.Limits().LeaderTimeout)); err != nil {
		c.replies.then(func() {
			c.registration = before
			c.replies.tell(reply, err)
		})
		return
	}
	info.User, info.Verified = cmp.Or(c.User(), c.login.claimed), c.User() != ""
	info.Groups = c.login.user.Groups
	c.login.byCommand = info.IsCommand()
	c.timers.watchExpiry()
	info.Peer = "tcp://" + c.socket.RemoteAddr().String()
	info.Listener = c.via.Scheme + "://" + c.socket.LocalAddr().String()
	if c.via.WebSocket {
		info.Protocol += "+ws"
	}
	c.register(link.Encode(info), before, c.now, reply)
}

// Vacate frees the client id and the temporary destinations. A connection that goes on may then Login and Open again.
func (c *Conn) Vacate() {
	c.registration = vacated
	c.router.Issue(link.Command{Op: link.Vacate, ID: uint64(c.id)})
}

func (c *Conn) register(info []byte, before registration, began time.Time, reply Reply) {
	c.replies.ask(link.Command{Op: link.OpenConnection, ID: uint64(c.id), Data: info}, func(_ []byte, err *link.Error) {
		if err == nil {
			c.registration = registered
			c.router.Describe(info)
			c.replies.tell(reply, nil)
			return
		}
		var patience time.Duration
		switch err.Code {
		case link.ClientIDInUse:
			patience = clientIDPatience
		case link.Blocked:
			patience = takeoverPatience
			err.Code = link.Unavailable
		default:
		}
		if c.phase == serving && c.now.Before(began.Add(patience)) {
			c.After(registerRetry, func() { c.register(info, before, began, reply) })
			return
		}
		c.registration = before
		c.replies.tell(reply, err)
	})
}

// After takes a step later, under the lock. The connection may have ended by then.
func (c *Conn) After(d time.Duration, step func()) *time.Timer {
	return time.AfterFunc(d, func() { c.locked(step) })
}

// locked takes a step under the lock.
func (c *Conn) locked(step func()) {
	c.lock()
	defer c.unlock()
	c.guard(step)
}

func (c *Conn) lock() {
	c.mu.Lock()
	c.now = time.Now()
	c.nowMilli = c.now.UnixMilli()
}

func (c *Conn) lockAt(now time.Time) {
	c.mu.Lock()
	c.now, c.nowMilli = now, now.UnixMilli()
}

// unlock first draws the consequences of whatever was done under the lock.
func (c *Conn) unlock() {
	for advanced := true; advanced; {
		c.catchUp()
		advanced = c.router.Flush()
	}
	c.writer.start()
	c.account.post()
	c.reader.wakeIfDue()
	c.mu.Unlock()
}

func (c *Conn) catchUp() {
	if ok := c.guard(c.react); !ok {
		c.guard(c.react) // The protocol is out of the way now.
	}
}

// react takes each step that has become due, until there is none.
func (c *Conn) react() {
	for again := true; again; {
		c.advanceTasks()
		c.consumers.finishClosing()
		replied := c.replies.giveDue()
		deregistered := c.deregister()
		again = replied || deregistered
	}
	c.consumers.grantCredit()
	c.topics.Flush()
}

func (c *Conn) advanceTasks() { c.tasks = slices.DeleteFunc(c.tasks, task.advance) }

// guard runs code that may call the protocol. A panic ends this connection and no other.
func (c *Conn) guard(f func()) (ok bool) {
	c.writer.borrowOut()
	whole := len(c.Out)
	defer func() {
		if ok {
			return
		}
		c.edge.config.Log.Error("internal fault on a connection", "connection", c.id, "peer", c.socket.RemoteAddr(),
			"panic", fmt.Sprint(recover()), "stack", string(debug.Stack()))
		c.Out = c.Out[:min(whole, len(c.Out))]
		c.writer.settleUnwritten(link.Abandon)
		protocol, fault := c.protocol, link.Errorf(link.Unavailable, "internal fault, which the broker's log describes: connect again")
		c.protocol = nil
		if protocol != nil && c.phase != silent {
			c.guard(func() { protocol.Shutdown(fault) })
		}
		c.Fail(fault.Text, Reply{})
	}()
	f()
	return true
}

// keepUp is called about once a second. Among many consumers it lets go of the lock now and then to rest, so that
// what they have to tell the leaders does not pile up.
func (c *Conn) keepUp(rest func()) {
	// A client that is yet to log in is refused when it does, in words that its protocol allows.
	if c.registration != unregistered {
		if outage := c.router.CheckShards(c.consumers.dependOn); outage != nil {
			c.dismiss(outage, link.Release)
		}
	}
	c.account.closeIfHogging()
	c.replies.trim()
	c.writer.trim()
	c.consumers.passage = nil
	seen := 0
	for _, k := range c.consumers.byID {
		k.keepUp()
		seen++
		if seen%upkeepConsumers == 0 {
			c.unlock()
			rest()
			c.lock()
		}
	}
	for r := range c.producers.relays {
		r.keepUp()
	}
}

// checkRoom says why the connection cannot have another producer or consumer for the addresses.
func (c *Conn) checkRoom(addresses []message.Address) *link.Error {
	switch limit := c.Limits().MaxLinks; {
	case c.phase != serving:
		return link.Errorf(link.Unavailable, "the connection is closing")
	case len(c.producers.byID)-c.producers.spare+len(c.consumers.byID) >= limit:
		return link.Errorf(link.OverLimit, "the connection has %d producers and consumers: close some, open another connection, or raise max-links", limit)
	case len(addresses) == 0:
		return link.Errorf(link.Invalid, "no destination is named")
	}
	for _, address := range addresses {
		if err := address.Check(); err != nil {
			return link.Errorf(link.Invalid, "%v", err)
		}
	}
	return nil
}

// put adds to a map that is made only when needed, for most connections use few of theirs.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
