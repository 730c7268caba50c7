package session_test

import (
	"bufio"
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/session"
)

// puppet is a protocol with one Explicit consumer. Each byte from the client runs the test's next step, and
// all that the session tells it is written as a line.
type puppet struct {
	*session.Conn
	steps    chan func()
	consumer *session.Consumer
	ledger   session.Ledger
	shut     bool // like an AMQP session whose window is closed

	t      *testing.T
	client net.Conn
	lines  *bufio.Scanner
}

func newPuppet(b *broker, source message.Address) *puppet {
	p := &puppet{t: b.t, steps: make(chan func(), 16)}
	p.client = dialRaw(b.t, b.listen(func(c *session.Conn) session.Protocol { p.Conn = c; return p }), "")
	p.lines = bufio.NewScanner(p.client)
	p.do(func() { p.Open(link.Connection{}, session.Reply{}) })
	p.do(func() {
		p.consumer = p.Subscribe(session.Consuming{
			Subscription: link.Subscription{Sources: []message.Address{source}}, Explicit: true, Ledger: &p.ledger, Receiver: p,
		}, p.saying("subscribed"))
	})
	p.expect("subscribed")
	return p
}

func (p *puppet) Name() string { return "puppet" }

func (p *puppet) do(step func()) {
	p.steps <- step
	must(p.client.Write([]byte{0}))
}

func (p *puppet) expect(line string) {
	p.t.Helper()
	if !p.lines.Scan() || p.lines.Text() != line {
		p.t.Fatalf("got %q (%v), want %q", p.lines.Text(), p.lines.Err(), line)
	}
}

func (p *puppet) expectMessages(from, to int) {
	p.t.Helper()
	for i := from; i < to; i++ {
		p.expect(strconv.Itoa(i))
	}
}

func (p *puppet) say(what any) { p.Out = fmt.Appendln(p.Out, what) }

func (p *puppet) saying(line string) session.Reply {
	return session.Then(func(*link.Error) { p.say(line) })
}

func (p *puppet) Input([]byte) int          { (<-p.steps)(); return 1 }
func (p *puppet) Heartbeat()                {}
func (p *puppet) Shutdown(err *link.Error)  { p.say(err) }
func (p *puppet) Ready() bool               { return !p.shut }
func (p *puppet) Drained()                  { p.say("drained") }
func (p *puppet) Browsed()                  { p.say("browsed") }
func (p *puppet) Cancelled(err *link.Error) { p.say(err) }

func (p *puppet) Deliver(d *session.Delivery) (int, bool) {
	p.say(strings.TrimSpace(string(d.Body)))
	return len(d.Body), true
}

func TestDrainTakesAllThatIsThere(t *testing.T) {
	const n = 200 // several times the byte window
	for name, source := range map[string]message.Address{"/queue/d": "queue://d", "/topic/d": "topic://d"} {
		t.Run(name[1:], func(t *testing.T) {
			b := startBroker(t, session.Limits{})
			p, producer := newPuppet(b, source), b.dial()
			producer.Post(numbered(name, 0, n, 50_000)...)
			producer.Disconnect()
			p.do(func() { p.consumer.SetCredit(5, true) })
			p.expectMessages(0, 5)
			p.expect("drained")
			p.do(func() { p.consumer.SetCredit(1000, true) })
			p.expectMessages(5, n)
			p.expect("drained")
			b.fill(name, 1)
			p.do(func() { p.consumer.Echo(p.saying("no credit is left")) })
			p.expect("no credit is left")
		})
	}
}

func TestPollingByDrainSurvivesCuts(t *testing.T) {
	b := startBroker(t, session.Limits{})
	b.fill("/queue/q", 300)
	p := newPuppet(b, "queue://q")
	b.keepCutting(10 * time.Millisecond)
	for i := range 320 {
		p.do(func() { p.consumer.SetCredit(1, true) })
		p.expectMessages(i, min(i+1, 300))
		p.expect("drained")
	}
}

func TestLoweredCreditReturnsTheSurplusInOrder(t *testing.T) {
	b := startBroker(t, session.Limits{})
	b.fill("/queue/q", 10)
	p := newPuppet(b, "queue://q")
	p.do(func() {
		p.shut = true
		p.consumer.SetCredit(10, false)
		p.consumer.Echo(p.saying("granted"))
	})
	p.expect("granted")
	rival := b.consumer("/queue/q")
	rival.ExpectNothing(quiet)
	p.do(func() { p.consumer.SetCredit(3, false) })
	if m := receive(t, rival, 3, 10)[0]; m.Get("redelivered") != "" {
		t.Error("a message that the client never saw is marked as redelivered")
	}
	p.do(func() {
		p.shut = false
		p.consumer.Wake()
	})
	p.expectMessages(0, 3)
}
