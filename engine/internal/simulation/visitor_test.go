package simulation

import (
	"fmt"
	"slices"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// visited is the queue that short-lived connections send to and take from.
const visited message.Address = "queue://visited"

var clientIDs = []string{"", "x", "x", "y"}

// request asks any visitor for a reply on a temporary queue.
type request struct {
	by                  *client
	replyTo             message.Address
	responder           *client
	confirmed, answered bool
}

// visit is the script of a connection that does one thing and leaves, so that most of its commands are answered early.
func (c *client) visit() {
	w := c.world
	if opened := c.openAs(clientIDs[w.random.IntN(len(clientIDs))]); !opened {
		return
	}
	switch w.random.IntN(4) {
	case 0:
		c.sendOnce()
	case 1:
		c.consumeBriefly()
	case 2:
		c.requestReply()
	default:
		c.respond()
	}
	c.giveUpID()
	c.must(link.Command{Op: link.CloseConnection, ID: uint64(c.connection)})
}

func (c *client) must(command link.Command) {
	if r := c.ask(command); r.refusal != nil {
		fail("command %d was refused: %v", command.Op, r.refusal)
	}
}

func (c *client) openAs(id string) (opened bool) {
	w := c.world
	c.sole = id != "" && w.oneIn(2)
	description := link.Encode(link.Connection{ClientID: id, Sole: c.sole})
	if c.ask(link.Command{Op: link.OpenConnection, ID: uint64(c.connection), Data: description}).refusal != nil {
		return false
	}
	c.router.Describe(description)
	if id == "" {
		return true
	}
	c.clientID = id
	for _, other := range w.named {
		if other.clientID == id && (c.sole || other.sole) {
			c.rivals, other.rivals = append(c.rivals, other), append(other.rivals, c)
		}
	}
	w.named = append(w.named, c)
	return true
}

// giveUpID checks that nobody else has had the client id meanwhile. Two may believe that they have it only if the edge of
// one has been expired, and then that one cannot get another command committed.
func (c *client) giveUpID() {
	for proven := 0; proven < len(c.rivals); {
		proven = len(c.rivals)
		c.ask(link.Command{Op: link.Recover, ID: uint64(c.connection), Data: link.Encode(link.Branch{})})
	}
	c.world.named = slices.DeleteFunc(c.world.named, func(other *client) bool { return other == c || other.dead })
	c.leaving = true
	if slices.ContainsFunc(c.rivals, func(other *client) bool { return other.leaving }) {
		fail("two connections had client id %q at once", c.clientID)
	}
}

func (c *client) sendOnce() {
	c.send(c.openProducer([]message.Address{visited}), nil)
	var sent *reply
	c.whenDone(func(r *reply) { sent = r })
	c.pauseUntil(func() bool { return sent != nil })
	if sent.refusal != nil && sent.refusal.Code != link.Unavailable {
		fail("a message was refused: %v", sent.refusal)
	}
}

func (c *client) consumeBriefly() {
	c.subscribe(visited)
	for range c.world.random.IntN(12) {
		c.settleSome()
		c.pause()
	}
	c.unsubscribe()
}

func (c *client) unsubscribe() {
	c.stopped = true
	for _, s := range c.sources {
		if s != nil && !s.Suspended() {
			c.router.Issue(link.Command{Op: link.Credit, ID: c.consumer, Tag: s.Tag()})
		}
	}
	for len(c.held) > 0 {
		c.settle(link.Release, 0)
	}
	c.must(link.Command{Op: link.Unsubscribe, ID: c.consumer})
}

// requestReply waits for ever for a reply that was confirmed, and the end of the run finds it doing so.
func (c *client) requestReply() {
	w := c.world
	r := &request{by: c, replyTo: message.TempQueue.Address(fmt.Sprint("ID:", c.connection))}
	c.request = r
	c.must(link.Command{Op: link.CreateTemporary, ID: uint64(c.connection), Data: []byte(r.replyTo)})
	c.subscribe(r.replyTo)
	w.requests = append(w.requests, r)
	patience := w.now + 3000
	c.pauseUntil(func() bool { return r.answered || !r.confirmed && w.now > patience })
	w.requests = slices.DeleteFunc(w.requests, func(other *request) bool { return other == r })
	c.unsubscribe()
	c.must(link.Command{Op: link.DeleteTemporary, ID: uint64(c.connection), Data: []byte(r.replyTo)})
}

func (c *client) respond() {
	w := c.world
	i := slices.IndexFunc(w.requests, func(r *request) bool { return r.responder == nil && !r.by.dead })
	if i < 0 {
		return
	}
	r := w.requests[i]
	r.responder = c
	m := message.Message{ID: message.ID{Origin: c.connection, Number: 1}, Format: message.Lines, Kind: message.Text, To: r.replyTo}
	command := link.Command{Op: link.Send, ID: c.openProducer([]message.Address{r.replyTo}), Data: m.Append(nil)}
	if w.oneIn(3) {
		c.router.Send(&command)
		return
	}
	command.Flags = link.Confirm
	r.confirmed = c.ask(command).refusal == nil
}

// checkVisitors is for a world that has come to rest.
func (w *world) checkVisitors() {
	for _, r := range w.requests {
		if !r.by.dead {
			fail("the confirmed reply to %s is lost", r.replyTo)
		}
	}
	for _, e := range w.edges {
		if i := slices.IndexFunc(e.clients, func(c *client) bool { return !c.stays }); i >= 0 {
			fail("connection %s still waits for an answer", e.clients[i].connection)
		}
	}
	for shard := range link.ShardID(shards) {
		connections := 0
		for key := range w.leaderOf(shard).state.Catalog {
			if key[0] == 'c' {
				connections++
			}
		}
		if connections > edges*(1+len(consumerQueues))+len(durables) {
			fail("shard %d has %d connections, some of which have closed", shard, connections)
		}
	}
}
