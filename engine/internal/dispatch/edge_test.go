package dispatch_test

import (
	"math"
	"reflect"
	"slices"
	"strconv"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// edge is the least that package link asks of an edge.
type edge struct {
	*rig
	id, lastID, seq uint64
	seat            string
	port            *dispatch.Port
	known, welcomed bool
	expired         bool

	outgoing, undone  []link.Command
	behind            map[uint64]uint64 // the exceptions to the next Done
	answers           map[uint64]link.Event
	consumers         map[uint64]*consumer
	feed              *consumer
	delivered, others []link.Event
}

func (r *rig) edge() *edge {
	e := &edge{rig: r, id: uint64(len(r.edges)) + r.term<<32, behind: map[uint64]uint64{}, answers: map[uint64]link.Event{}, consumers: map[uint64]*consumer{}}
	e.feed = &consumer{client: &client{edge: e}, credit: math.MaxInt32}
	e.consumers[link.Feed], r.edges = e.feed, append(r.edges, e)
	e.attach()
	r.step()
	return e
}

func (e *edge) attach() {
	e.welcomed, e.outgoing, e.port = false, nil, nil
}

// vanish is the death of the edge's process.
func (e *edge) vanish() {
	e.leader.Detach(e.port)
	e.edges = slices.DeleteFunc(e.edges, func(other *edge) bool { return other == e })
}

func (e *edge) submit() {
	if e.port == nil {
		e.port = e.leader.Attach(link.Hello{Edge: e.id, Resume: e.known, Seat: e.seat, Name: "edge"}, e)
	}
	e.leader.Submit(e.port, e.outgoing)
	e.outgoing = nil
}

func (e *edge) Closed(error) {}

func (e *edge) Events(events []link.Event) {
	for _, event := range events {
		switch event.Kind {
		case link.Welcome, link.Done:
			e.undone = slices.DeleteFunc(e.undone, func(c link.Command) bool {
				first, lags := e.behind[c.From]
				return c.Seq <= event.Count && (!lags || c.Seq < first)
			})
			clear(e.behind)
			if event.Kind == link.Welcome {
				e.resume()
			}
		case link.Behind:
			e.behind[event.ID] = event.Count
		case link.Answer:
			e.answers[event.Count] = event
			e.push(link.Command{Op: link.Seen, Count: event.Count})
		case link.Deliver:
			e.consumers[event.ID].take(event)
			e.delivered = append(e.delivered, event)
		case link.Expired:
			e.expired = true
		default:
			e.others = append(e.others, event)
		}
	}
}

func (e *edge) resume() {
	e.known, e.welcomed = true, true
	claim := func(id uint64, tag link.Tag) {
		if id != link.Feed {
			e.push(link.Command{Op: link.Claim, ID: id, Tag: tag, Count: 1})
		}
	}
	for id, c := range e.consumers {
		for _, d := range c.held {
			claim(id, d.Tag)
		}
	}
	for _, c := range e.undone {
		if c.Op == link.Settle {
			claim(c.ID, c.Tag)
		}
	}
	e.outgoing = append(append(e.outgoing, e.undone...), link.Command{Op: link.Resumed})
	for _, c := range e.consumers {
		c.sent = 0
		c.grant(c.credit)
	}
}

func (e *edge) push(c link.Command) uint64 {
	if c.Op.Numbered() {
		e.seq++
		c.Seq = e.seq
		e.undone = append(e.undone, c)
	}
	if e.welcomed {
		e.outgoing = append(e.outgoing, c)
	}
	return c.Seq
}

func (c *client) push(command link.Command) uint64 {
	command.From = uint64(c.connection)
	return c.edge.push(command)
}

func (e *edge) isDone(seq uint64) bool {
	return !slices.ContainsFunc(e.undone, func(c link.Command) bool { return c.Seq == seq })
}

// ask returns the command's Answer, which is empty if it was simply done.
func (e *edge) ask(c link.Command) link.Event {
	e.t.Helper()
	seq := e.push(c)
	e.step()
	if !e.isDone(seq) {
		e.t.Fatalf("command %d was never done", c.Op)
	}
	return e.answers[seq]
}

func (e *edge) must(c link.Command) {
	e.t.Helper()
	if answer := e.ask(c); answer.Code != 0 {
		e.t.Fatalf("refused: %s", answer.Data)
	}
}

func (c *client) ask(command link.Command) link.Event {
	c.t.Helper()
	command.From = uint64(c.connection)
	return c.edge.ask(command)
}

func (c *client) must(command link.Command) {
	c.t.Helper()
	command.From = uint64(c.connection)
	c.edge.must(command)
}

func (e *edge) newID() uint64 {
	e.lastID++
	return e.lastID
}

// heard counts and forgets the events of a kind.
func (e *edge) heard(kind link.Kind) int {
	before := len(e.others)
	e.others = slices.DeleteFunc(e.others, func(event link.Event) bool { return event.Kind == kind })
	return before - len(e.others)
}

type client struct {
	*edge
	connection message.ConnectionID
	producers  map[message.Address]uint64
	tx         uint64
}

func (e *edge) connect(clientID string) *client {
	c, open := e.connecting(clientID)
	c.must(open)
	return c
}

func (r *rig) client() *client { return r.edge().connect("") }

func (c *client) close() {
	c.must(link.Command{Op: link.CloseConnection, ID: uint64(c.connection), Data: []byte("goodbye")})
}

func (c *client) openProducer(targets ...message.Address) link.Command {
	c.producers[targets[0]] = c.newID()
	return link.Command{Op: link.OpenProducer, ID: c.lastID, Data: link.Encode(link.Producer{Connection: c.connection, Targets: targets})}
}

type option func(*message.Message)

func header(name, value string) option {
	return func(m *message.Message) { m.Head = message.AppendHeader(m.Head, name, value) }
}

func transient(m *message.Message) { m.Persistent = false }

func (c *client) sending(to message.Address, text string, options ...option) link.Command {
	if c.producers[to] == 0 {
		c.push(c.openProducer(to))
	}
	m := message.Message{ID: message.ID{Origin: c.connection, Number: c.newID()}, Timestamp: c.now, Format: message.Lines,
		Kind: message.Text, Priority: message.DefaultPriority, Persistent: true, To: to, Body: []byte(text)}
	for _, option := range options {
		option(&m)
	}
	return link.Command{Op: link.Send, ID: c.producers[to], Tx: c.tx, Data: m.Append(nil)}
}

func (c *client) send(to message.Address, text string, options ...option) {
	c.t.Helper()
	c.must(c.sending(to, text, options...))
}

// fill sends the numbers from 0, and returns them.
func (c *client) fill(to message.Address, count int, options ...option) (texts []string) {
	for i := range count {
		texts = append(texts, strconv.Itoa(i))
		c.push(c.sending(to, texts[i], options...))
	}
	c.step()
	return texts
}

func (c *client) begin() { c.tx = c.newID() }

func (c *client) end(op link.Op, outcome link.Outcome) link.Event {
	tx := c.tx
	c.tx = 0
	return c.ask(link.Command{Op: op, ID: uint64(c.connection), Tx: tx, Outcome: outcome})
}

// statistics asks about a destination, or of one of the other two names.
func (c *client) statistics(of message.Address) advisory.Map {
	c.t.Helper()
	if !of.IsStatistics() {
		of = of.Scheme().Address(advisory.StatisticsDestination + of.Name())
	}
	replies := c.subscribe("queue://replies")
	c.send(of, "", func(m *message.Message) { m.ReplyTo = "queue://replies" })
	if len(replies.inbox) == 0 {
		replies.unsubscribe()
		return nil
	}
	m, err := advisory.DecodeMap(replies.inbox[0].Body)
	c.check(err)
	replies.ackAll()
	replies.unsubscribe()
	return m
}

func (c *client) figure(of message.Address, key string) int64 {
	n, _ := c.statistics(of).Number(key)
	return n
}

type delivery struct {
	link.Event
	message.Message
}

type consumer struct {
	*client
	id           uint64
	credit, sent uint64
	inbox, held  []*delivery
	browser      bool
	lastKey      uint64
}

func (c *client) subscribing(credit uint64, s link.Subscription) (*consumer, link.Command) {
	s.Connection = c.connection
	sub := &consumer{client: c, id: c.newID(), credit: credit, browser: s.Browser}
	c.consumers[sub.id] = sub
	return sub, link.Command{Op: link.Subscribe, ID: sub.id, Data: link.Encode(s)}
}

func (c *client) subscribeWith(credit uint64, s link.Subscription) *consumer {
	c.t.Helper()
	sub, command := c.subscribing(credit, s)
	c.must(command)
	sub.grant(sub.credit)
	c.step()
	return sub
}

func from(sources ...message.Address) link.Subscription { return link.Subscription{Sources: sources} }

func (c *client) subscribe(sources ...message.Address) *consumer {
	c.t.Helper()
	return c.subscribeWith(math.MaxInt32, from(sources...))
}

func (c *consumer) grant(credit uint64) {
	c.credit = credit
	c.push(link.Command{Op: link.Credit, ID: c.id, Count: c.sent + credit, Bytes: math.MaxUint64})
}

func (c *consumer) take(event link.Event) {
	d := &delivery{Event: event}
	c.check(d.Decode(event.Data))
	c.sent, c.credit = c.sent+1, c.credit-1
	if c.id == link.Feed {
		c.push(link.Command{Op: link.Settle, Tag: d.Tag, Count: 1, Outcome: link.Ack})
		if d.Tag.Key <= c.lastKey {
			return
		}
		c.lastKey = d.Tag.Key
	} else if !c.browser {
		c.held = append(c.held, d)
	}
	c.inbox = append(c.inbox, d)
}

func (c *consumer) settling(d *delivery, outcome link.Outcome) {
	c.held = slices.DeleteFunc(c.held, func(other *delivery) bool { return other == d })
	c.push(link.Command{Op: link.Settle, ID: c.id, Tx: c.tx, Tag: d.Tag, Count: 1, Outcome: outcome})
}

func (c *consumer) settleAs(d *delivery, outcome link.Outcome) {
	c.settling(d, outcome)
	c.step()
}

func (c *consumer) settleAll(outcome link.Outcome) {
	held := c.held
	c.held = nil
	for _, d := range held {
		c.settling(d, outcome)
	}
}

func (c *consumer) ackAll() {
	c.settleAll(link.Ack)
	c.step()
}

func (c *consumer) unsubscribe() {
	c.grant(0)
	c.settleAll(link.Release)
	c.must(link.Command{Op: link.Unsubscribe, ID: c.id})
}

// expect checks all that has arrived since the last time, and returns it.
func (c *consumer) expect(texts ...string) []*delivery {
	c.t.Helper()
	got, inbox := []string{}, c.inbox
	for _, d := range inbox {
		got = append(got, string(d.Body))
	}
	c.inbox = nil
	if !slices.Equal(got, texts) {
		c.t.Fatalf("got %d: %q, want %d: %q", len(got), got[:min(len(got), 20)], len(texts), texts[:min(len(texts), 20)])
	}
	return inbox
}

// headers takes what has arrived, and lists one header of each.
func (c *consumer) headers(name string) (values []string) {
	for _, d := range c.inbox {
		values = append(values, d.Property(name).String())
	}
	c.inbox = nil
	return values
}

func (r *rig) equal(what string, got, want any) {
	r.t.Helper()
	if !reflect.DeepEqual(got, want) {
		r.t.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}
