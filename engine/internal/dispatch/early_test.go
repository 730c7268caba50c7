package dispatch_test

import (
	"slices"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

const replyQueue message.Address = "temp-queue://ID:1:1"

// answersEarly has the leader act on a command, without a sync, and reports whether the client can go on.
func (c *client) answersEarly(command link.Command) bool {
	seq := c.push(command)
	c.leader.Begin(c.now, c.next)
	c.submit()
	c.check(c.leader.Work())
	return slices.ContainsFunc(c.others, func(event link.Event) bool { return event.Kind == link.Acted && event.Count == seq })
}

// mustAnswerEarly also checks that the command has not asked for a sync.
func (c *client) mustAnswerEarly(command link.Command) {
	c.t.Helper()
	if !c.answersEarly(command) {
		c.t.Fatalf("command %d waits for the log", command.Op)
	}
	if some, deferrable := c.leader.Pending(); some && !deferrable {
		c.t.Fatalf("command %d has asked for a sync", command.Op)
	}
}

func (e *edge) connecting(clientID string) (*client, link.Command) {
	c := &client{edge: e, connection: message.ConnectionID(e.id<<16 + e.newID()), producers: map[message.Address]uint64{}}
	return c, link.Command{Op: link.OpenConnection, ID: uint64(c.connection),
		Data: link.Encode(link.Connection{ClientID: clientID, Sole: clientID != "", Peer: "tcp://127.0.0.1:1"})}
}

func (c *client) about(op link.Op, address message.Address) link.Command {
	return link.Command{Op: op, ID: uint64(c.connection), Data: []byte(address)}
}

func TestWhatEndsWithItsConnectionWaitsForNoSync(t *testing.T) {
	r := newRig(t)
	server := r.client()
	requests := server.subscribe(orders)
	c, open := server.connecting("ID:host-1:1")
	c.mustAnswerEarly(open)
	c.mustAnswerEarly(c.about(link.CreateTemporary, replyQueue))
	replies, subscribe := c.subscribing(1, from(replyQueue))
	c.mustAnswerEarly(subscribe)
	replies.grant(1)
	c.mustAnswerEarly(c.sending(orders, "question", transient))
	requests.expect("question")
	server.mustAnswerEarly(server.sending(replyQueue, "answer", transient))
	tag := replies.expect("answer")[0].Tag
	c.mustAnswerEarly(link.Command{Op: link.Settle, ID: replies.id, Tag: tag, Count: 1, Outcome: link.Ack})
	c.mustAnswerEarly(link.Command{Op: link.Unsubscribe, ID: replies.id})
	c.mustAnswerEarly(c.about(link.Vacate, ""))
	c.mustAnswerEarly(c.about(link.CloseConnection, ""))
}

func TestWhatMustLastWaitsForItsSync(t *testing.T) {
	subscribing := func(s link.Subscription) func(*client) link.Command {
		return func(c *client) link.Command {
			_, command := c.subscribing(1, s)
			return command
		}
	}
	for name, command := range map[string]func(*client) link.Command{
		"a persistent message": func(c *client) link.Command { return c.sending(orders, "x") },
		"a confirmed one": func(c *client) link.Command {
			send := c.sending(orders, "x", transient)
			send.Flags = link.Confirm
			return send
		},
		"whatever follows one": func(c *client) link.Command {
			c.push(c.sending(orders, "x"))
			return c.about(link.CloseConnection, "")
		},
		"a client id that others may want": func(c *client) link.Command {
			other, open := c.connecting("shop")
			c.connection = other.connection
			return open
		},
		"a new queue":           subscribing(from("queue://new")),
		"a topic's subscriber":  subscribing(from("topic://news")),
		"an exclusive consumer": subscribing(link.Subscription{Sources: []message.Address{orders}, Exclusive: true}),
	} {
		t.Run(name, func(t *testing.T) {
			c := newRig(t).client()
			c.subscribe(orders)
			c.subscribe("topic://news")
			if c.answersEarly(command(c)) {
				t.Fatal("it was answered before it was committed")
			}
			if _, deferrable := c.leader.Pending(); deferrable {
				t.Fatal("its sync is put off")
			}
		})
	}
}

func TestANewLeaderKeepsAClientIDForAnEdgeThatIsNotBack(t *testing.T) {
	r := newRig(t)
	slow, quick := r.edge(), r.edge()
	holder, open := slow.connecting("")
	open.Data = link.Encode(link.Connection{ClientID: "shop"}) // as an AMQP container, which shares its id
	holder.mustAnswerEarly(open)
	slow.vanish()
	r.failover()
	rival, open := quick.connecting("shop")
	r.equal("the answer while an edge is away", rival.ask(open).Code, link.Blocked)
	quick.connect("ID:host-1:1")

	slow.undone[0].Flags |= link.Early
	r.edges = append(r.edges, slow)
	slow.attach()
	r.step()
	r.equal("the answer once it is back", rival.ask(open).Code, link.ClientIDInUse)
}

func TestAClientIDIsNotGivenEarlyUntilItsLastHoldersCloseIsCommitted(t *testing.T) {
	r := newRig(t)
	holder := r.edge().connect("shop")
	next, open := r.edge().connecting("")
	holder.mustAnswerEarly(holder.about(link.CloseConnection, ""))
	open.Data = link.Encode(link.Connection{ClientID: "shop"})
	r.equal("answered early", next.answersEarly(open), false)
}

// confirmWithoutSync leaves a transaction whose Commit has been answered, but was lost with its leader and its edge.
func confirmWithoutSync(r *rig) (other *client) {
	doomed, other := r.client(), r.client()
	other.must(other.openProducer(orders))
	doomed.begin()
	send := doomed.sending(orders, "confirmed")
	send.Bytes, send.Count = 7, 1
	doomed.must(send)
	doomed.must(link.Command{Op: link.Vote, Tx: doomed.tx, Count: uint64(r.now), Data: []byte{0, 1}})
	doomed.mustAnswerEarly(link.Command{Op: link.Commit, Tx: doomed.tx})
	doomed.vanish()
	r.failover()
	return other
}

func TestAQueueIsNotCalledEmptyWhileAConfirmedTransactionIsInDoubt(t *testing.T) {
	r := newRig(t)
	c := confirmWithoutSync(r)
	c.push(link.Command{Op: link.Drain, ID: c.subscribe(orders).id})
	r.sleep(4 * time.Second)
	r.equal("drains answered as the poll begins", c.heard(link.Drained), 0)
	r.sleep(2 * time.Second)
	r.equal("drains answered when the other shard seems to be down", c.heard(link.Drained), 1)
}

func TestASenderCannotMakeItsConfirmedTransactionLookLikeARepeat(t *testing.T) {
	r := newRig(t)
	c := confirmWithoutSync(r)
	send := c.sending(orders, "next")
	send.Bytes, send.Count = 7, 2
	seq := c.push(send)
	r.sleep(4 * time.Second)
	r.sleep(time.Minute)
	r.equal("the sender's next message is taken", c.isDone(seq), false)
	r.client().send(orders, "another's")
}
