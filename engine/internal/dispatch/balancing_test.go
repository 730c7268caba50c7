package dispatch_test

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

func selecting(source message.Address, text string) link.Subscription {
	return link.Subscription{Sources: []message.Address{source}, Selector: text}
}

// card is a message as the model of balancing sees it.
type card struct {
	number, colour int
	priority       uint8
	group          string
	ends           bool
}

func (c card) precedes(other card) bool {
	return c.priority > other.priority || c.priority == other.priority && c.number < other.number
}

// player is a consumer that selects the colours from low to high.
type player struct {
	*consumer
	low, high int
}

// table checks each delivery against the plain rules, while consumers, credit and messages come and go.
type table struct {
	*client
	players []*player
	cards   []card
	free    map[int]bool
	owners  map[string]*player
}

func TestEachConsumerGetsTheFirstMessageThatItMayTake(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		g := &table{client: newRig(t).client(), free: map[int]bool{}, owners: map[string]*player{}}
		groups := rapid.SampledFrom([][]string{{""}, {"", "a", "b"}, {"a", "b", "c", "d", "e"}}).Draw(t, "groups")
		choosy := rapid.SampledFrom([]int{0, 50, 90}).Draw(t, "percentage with selectors")
		for range 150 {
			g.act(t, groups, choosy)
			g.watch()
		}
	})
}

func (g *table) act(t *rapid.T, groups []string, choosy int) {
	action := rapid.SampledFrom([]string{"join", "join", "send", "send", "send", "grant", "grant", "grant", "settle", "leave", "evict"}).Draw(t, "action")
	if len(g.players) == 0 || action == "join" {
		p, text := &player{high: math.MaxInt}, ""
		if rapid.IntRange(0, 99).Draw(t, "selects") < choosy {
			p.low = rapid.IntRange(0, 5).Draw(t, "low")
			p.high = p.low + rapid.IntRange(0, 1).Draw(t, "width")
			text = fmt.Sprintf("colour BETWEEN %d AND %d", p.low, p.high)
		}
		p.consumer = g.subscribeWith(rapid.Uint64Range(0, 3).Draw(t, "credit"), selecting(orders, text))
		g.players = append(g.players, p)
		return
	}
	switch p := g.players[rapid.IntRange(0, len(g.players)-1).Draw(t, "player")]; action {
	case "send":
		for range rapid.IntRange(1, 12).Draw(t, "messages") {
			g.send(card{len(g.cards), rapid.IntRange(0, 6).Draw(t, "colour"), rapid.SampledFrom([]uint8{4, 4, 9}).Draw(t, "priority"),
				rapid.SampledFrom(groups).Draw(t, "group"), rapid.IntRange(0, 7).Draw(t, "ends") == 7})
		}
	case "grant":
		p.grant(p.credit + rapid.Uint64Range(1, 9).Draw(t, "credit"))
	case "settle":
		g.giveBack(p, rapid.SampledFrom([]link.Outcome{link.Ack, link.Release}).Draw(t, "outcome"))
	case "leave":
		p.grant(0)
		g.giveBack(p, link.Release)
		g.push(link.Command{Op: link.Unsubscribe, ID: p.id})
		g.players = slices.DeleteFunc(g.players, func(other *player) bool { return other == p })
		for group, owner := range g.owners {
			if owner == p {
				delete(g.owners, group)
			}
		}
	case "evict":
		g.checkpoint()
		g.now += 1500
	}
	g.step()
}

func (g *table) send(c card) {
	g.cards, g.free[c.number] = append(g.cards, c), true
	g.push(g.sending(orders, strconv.Itoa(c.number), header("colour", strconv.Itoa(c.colour)), priority(c.priority), group(c.group),
		func(m *message.Message) { m.EndsGroup = c.ends && c.group != "" }))
}

func (g *table) cardOf(d *delivery) card {
	number, err := strconv.Atoi(string(d.Body))
	g.check(err)
	return g.cards[number]
}

func (g *table) giveBack(p *player, outcome link.Outcome) {
	for _, d := range p.held {
		if outcome != link.Ack {
			g.free[g.cardOf(d).number] = true
		}
	}
	p.settleAll(outcome)
}

func (g *table) mayTake(p *player, c card) bool {
	return g.free[c.number] && p.low <= c.colour && c.colour <= p.high && (g.owners[c.group] == nil || g.owners[c.group] == p)
}

// watch replays the deliveries of the last step, in the order in which they were made.
func (g *table) watch() {
	for _, event := range g.delivered {
		p := g.players[slices.IndexFunc(g.players, func(p *player) bool { return p.id == event.ID })]
		c := g.cardOf(p.inbox[0])
		p.inbox = p.inbox[1:]
		if !g.mayTake(p, c) {
			g.t.Fatalf("consumer %d may not have %+v", p.id, c)
		}
		for number := range g.free {
			if other := g.cards[number]; g.mayTake(p, other) && other.precedes(c) {
				g.t.Fatalf("consumer %d got %+v before %+v", p.id, c, other)
			}
		}
		delete(g.free, c.number)
		if c.ends {
			delete(g.owners, c.group)
		} else if c.group != "" {
			g.owners[c.group] = p
		}
	}
	g.delivered = nil
	for _, p := range g.players {
		for number := range g.free {
			if p.credit > 0 && g.mayTake(p, g.cards[number]) {
				g.t.Fatalf("consumer %d has credit, but %+v waits", p.id, g.cards[number])
			}
		}
	}
}

func TestConsumersTakeTurnsWhateverTheirSelectors(t *testing.T) {
	r := newRig(t)
	c := r.client()
	var consumers []*consumer
	for _, text := range []string{"", "", "", "n = 1", "n = 1", "n > 0", "n < 2", "n <> 0", "n IN ('1')"} {
		consumers = append(consumers, c.subscribeWith(100, selecting(orders, text)))
	}
	for range 5 * len(consumers) {
		c.send(orders, "", header("n", "1"))
	}
	for i, s := range consumers {
		r.equal(fmt.Sprint("the share of consumer ", i), len(s.inbox), 5)
	}
}

// moreThanRemembered is more messages than one reader of a queue keeps in mind.
const moreThanRemembered = 70_000

func TestSelectorThatFallsFarBehindMissesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.client()
	slow := c.subscribeWith(0, selecting(orders, "n = 0"))
	var others []*consumer
	for n := range 5 {
		others = append(others, c.subscribeWith(9, selecting(orders, fmt.Sprint("n = ", n+1))))
	}
	sent := c.fill(orders, moreThanRemembered, header("n", "0"))
	c.send(orders, "behind them", header("n", "1"))
	others[0].expect("behind them")
	slow.grant(math.MaxInt32)
	c.send(orders, "last", header("n", "0"))
	slow.expect(append(sent, "last")...)
}

func TestGroupThatFallsFarBehindStaysInOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	c := r.client()
	slow, quick := c.subscribeWith(1, from(orders)), c.subscribe(orders)
	sent := c.fill(orders, moreThanRemembered, group("slow"))
	c.send(orders, "behind them", group("quick"))
	quick.expect("behind them")
	slow.grant(math.MaxInt32)
	c.send(orders, "last", group("slow"))
	slow.expect(append(sent, "last")...)
}

func TestEachOfManyDurableSelectorsGetsItsOwn(t *testing.T) {
	inAnyWeather(t, func(r *rig) {
		c := r.edge().connect("client")
		var subscribers []*consumer
		for i, text := range []string{"", "n = 1", "n = 2", "n > 0", "n IN ('2', '3')", "n + 1 = 4"} {
			s := selecting(prices, text)
			s.Durable, s.Name = true, strconv.Itoa(i)
			subscribers = append(subscribers, c.subscribeWith(9, s))
		}
		c.send(prices, "1", header("n", "1"))
		c.begin()
		c.send(prices, "2", header("n", "2"))
		c.send(prices, "3", header("n", "3"))
		c.end(link.Commit, link.Keep)
		for i, want := range [][]string{{"1", "2", "3"}, {"1"}, {"2"}, {"1", "2", "3"}, {"2", "3"}, {"3"}} {
			subscribers[i].expect(want...)
		}
	})
}

func TestWildcardsFindTheirQueuesAmongMany(t *testing.T) {
	r := newRig(t)
	c := r.client()
	for n := range 40 { // enough questions for the names to be put in order, with more coming in between
		name := message.Address(fmt.Sprint("queue://shop.", n))
		for _, suffix := range []message.Address{"", ".a", ".a.b", "x.a", "-"} {
			c.send(name+suffix, string(suffix))
		}
		s := c.subscribeWith(9, link.Subscription{Sources: []message.Address{name + ".>"}, Browser: true})
		s.expect("", ".a", ".a.b")
		c.subscribe(message.Address(fmt.Sprint("queue://*.", n/2, ".*"))).expect([]string{".a"}[:1-n%2]...)
	}
}

func TestManySelectorsShareTheReadingOfABacklog(t *testing.T) {
	r := newRig(t)
	c := r.client()
	const selectors, each = 50, 100
	var want []string
	for n := range selectors {
		want = c.fill(orders, each, header("n", strconv.Itoa(n)))
	}
	r.checkpoint()
	r.failover()
	var consumers []*consumer
	for n := range selectors { // most come while the first reading is under way
		s, subscribe := c.subscribing(0, selecting(orders, fmt.Sprint("n = ", n)))
		c.push(subscribe)
		consumers = append(consumers, s)
		r.work()
		r.commit()
	}
	r.step()
	before := r.loaded
	for _, s := range slices.Backward(consumers) {
		r.sleep(2 * time.Second)
		r.sleep(2 * time.Second) // which empties the cache
		s.grant(each)
		r.step()
		s.expect(want...)
	}
	if loaded := r.loaded - before; loaded > 6*selectors*each {
		t.Fatalf("%d bodies were loaded for a backlog of %d", loaded, selectors*each)
	}
}
