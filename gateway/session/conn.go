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
)

// Conn is a client's connection.
type Conn struct {
	// Out is what is to be written. A protocol appends whole frames, and may patch what it appended in the same call.
	Out []byte
	// Serial, set at the start, says that nothing may come between the parts of a message (STOMP). The session
	// then holds back other deliveries and heart-beats, and moves other output behind the message.
	Serial bool

	edge   *Edge
	socket net.Conn
	via    Transport
	id     message.ConnectionID
	held   bool // by a router, whose own field this is

	mu       sync.Mutex
	now      time.Time
	nowMilli int64
	protocol Protocol
	stage    stage

	admission
	batching
	routing
	replying
	reading
	writing
	timers
	ending
	account account

	lastMessage uint64
	producers   map[uint64]*Producer
	uploads     map[*Upload]struct{}
	uploadBytes int
	txs         map[uint64]*Tx
	txSettled   int // deliveries that its transactions hold
	chores      []chore
	temporaries temporaries

	consumers map[uint64]*Consumer
	thirsty   []*Consumer // whose credit at the leader may be out of date
	lastTurn  uint64      // orders held deliveries across ledgers
	awaited   int         // subscribers for which their audience waits
}

// stage is how far a connection has come with the leader.
type stage uint8

const (
	greeting stage = iota // not known there
	opening
	open
	closed // CloseConnection is on its way, or was not needed
)

// chore is a producer or transaction that waits for the leader.
type chore interface {
	// tend takes the next step, if it is due, and reports whether that was the last.
	tend() (finished bool)
	// Blocked reports whether what it waits for is room in a queue.
	Blocked() bool
}

func newConn(e *Edge, socket net.Conn, via Transport) *Conn {
	c := &Conn{edge: e, socket: socket, via: via, id: message.ConnectionID(randomID())}
	c.nudge, c.flushed = make(chan struct{}, 1), make(chan struct{})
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
	clientIDRetry    = 25 * time.Millisecond
)

// Open registers the connection, and comes before all that follows here but Close and Fail. The protocol
// gives ClientID, Sole and Protocol ("stomp/1.2"); the session adds the user, the addresses and "+ws". There is no
// Input until the reply. After a refusal (that of Login, ClientIDInUse, Unavailable) the protocol says so and calls Fail.
func (c *Conn) Open(info link.Connection, reply Reply) {
	if c.user == nil && c.denial == nil {
		c.Login("", nil, Then(func(*link.Error) { c.Open(info, reply) }))
		return
	}
	c.login.Stop()
	c.stage, reply = opening, c.keep(reply)
	if err := cmp.Or(c.denial, c.edge.crowded(), c.renewLogin(), c.home().leaderless(c.Limits().LeaderTimeout)); err != nil {
		c.then(func() {
			c.stage = greeting
			c.tell(reply, err)
		})
		return
	}
	info.User, info.Verified = cmp.Or(c.user.Name, c.claimed), c.user.Name != ""
	info.Peer = "tcp://" + c.socket.RemoteAddr().String()
	info.Listener = c.via.Scheme + "://" + c.socket.LocalAddr().String()
	if c.via.WebSocket {
		info.Protocol += "+ws"
	}
	c.register(link.Encode(info), c.now.Add(clientIDPatience), reply)
}

func (c *Conn) register(info []byte, giveUp time.Time, reply Reply) {
	c.ask(link.Command{Op: link.OpenConnection, ID: uint64(c.id), Data: info}, func(_ []byte, err *link.Error) {
		switch {
		case err == nil:
			c.stage = open
		case err.Code == link.ClientIDInUse && c.now.Before(giveUp) && !c.ended:
			c.After(clientIDRetry, func() { c.register(info, giveUp, reply) })
			return
		default:
			c.stage = greeting
		}
		c.tell(reply, err)
	})
}

func (c *Conn) lock() {
	c.mu.Lock()
	c.setTime(time.Now())
}

func (c *Conn) lockAt(now time.Time) {
	c.mu.Lock()
	c.setTime(now)
}

func (c *Conn) setTime(now time.Time) { c.now, c.nowMilli = now, now.UnixMilli() }

// unlock first draws the consequences of whatever was done under the lock. In particular, no command
// stays in the batch, where a resume would not find the deliveries that it names.
func (c *Conn) unlock() {
	for c.catchUp(); c.flush(); {
		c.catchUp()
	}
	c.startWriter()
	c.postUsage()
	c.nudgeReader()
	c.mu.Unlock()
}

func (c *Conn) catchUp() {
	if !c.guard(c.react) {
		c.guard(c.react) // the protocol is out of the way now
	}
}

// react takes each step that has become due, until there is none.
func (c *Conn) react() {
	for again := true; again; {
		c.tendChores()
		c.openGate()
		again = c.reply()
		again = c.wrapUp() || again
	}
	for _, k := range c.thirsty {
		k.thirsty = false
		k.grant()
		if k.subscriber != nil {
			k.subscriber.adviseLosses()
		}
	}
	clear(c.thirsty)
	c.thirsty = c.thirsty[:0]
}

// tendChores calls no protocol, so the list does not change under it.
func (c *Conn) tendChores() { c.chores = slices.DeleteFunc(c.chores, chore.tend) }

// guard runs code that may call the protocol. A panic ends this connection and no other.
func (c *Conn) guard(f func()) (ok bool) {
	c.borrowOut()
	whole := len(c.Out)
	defer func() {
		if ok {
			return
		}
		c.edge.config.Log.Error("internal fault on a connection", "connection", c.id, "peer", c.socket.RemoteAddr(),
			"panic", fmt.Sprint(recover()), "stack", string(debug.Stack()))
		c.Out = c.Out[:min(whole, len(c.Out))]
		c.land(link.Abandon)
		protocol, fault := c.protocol, link.Errorf(link.Unavailable, "internal fault, which the broker's log describes: connect again")
		c.protocol = nil
		if protocol != nil && !c.mute {
			c.guard(func() { protocol.Shutdown(fault) })
		}
		c.Fail(fault.Text, Reply{})
	}()
	f()
	return true
}

// keepUp is called about once a second.
func (c *Conn) keepUp() {
	c.checkShards()
	c.checkMemory()
	c.replies.trim()
	c.refusals.trim()
	if len(c.flying) == 0 {
		c.flying = nil
	}
	for _, k := range c.consumers {
		k.keepUp()
	}
}

// resume asks afresh for credit, chunks and room.
func (c *Conn) resume(shard link.ShardID) {
	l := c.findLeg(shard)
	if l == nil {
		return
	}
	l.suspended = false
	for _, k := range c.consumers {
		k.reported = link.Progress{}
		k.thirst()
		k.Wake()
	}
	for _, p := range c.producers {
		p.room = max(p.room, 1)
	}
	for _, t := range c.txs {
		t.room = true
	}
}

// put adds to a map that is made only when needed, for most connections use few of theirs.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
