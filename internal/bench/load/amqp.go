package load

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/gateway/amqp/frame"
	"github.com/sluicemq/sluice/internal/client"
)

const (
	maxFrameSize = 1 << 20
	// sessionWindow is renewed by every flow, so that credit alone holds the broker back.
	sessionWindow = 1 << 30
)

// amqp speaks AMQP 1.0, with one session.
type amqp struct {
	*Conn
	header    string // It is the protocol header that the broker is to send next, if any.
	bodyStart []byte // It is a data section without its bytes.
	frameSize int    // It is the longest frame that the broker takes.

	links     []*link // The index is our handle.
	attaching map[linkName]*link
	attached  map[uint32]*link // The key is the broker's handle.

	nextOutgoing, window uint32
	held                 [][]byte // The broker's window has no room for these transfers yet.
	deliveries           answers
	marks                [][]byte // For each of Options.Marks, it has the sections that come before the body.
	coordinator          *link
	owedCommits          uint32 // The coordinator's credit is reserved for so many commits.

	nextIncoming  uint32
	form          transferForm
	latest        *link // The latest transfer came on this link.
	latestHandle  uint32
	accepted      struct{ first, count uint32 } // The broker has yet to be told that these deliveries are accepted.
	unaccepted    []uint32                      // These deliveries wait for a transaction.
	subscriptions int
	lowCredit     []*link // These links have used half their credit.
}

type linkName struct {
	name     string
	receives bool
}

// link is either end of a link.
type link struct {
	linkName
	handle                uint32
	deliveryCount, credit uint32

	subscription int
	whole        bool   // The link delivers all the sections, and not only the body.
	partial      []byte // It is what has come of the delivery under way.
	id           uint32
	settled      bool
}

// attachment is what an attach asks for.
type attachment struct {
	linkName
	settled                    bool
	source, target, properties amqptype.Writer
}

func newAMQP(c *Conn) protocol {
	return &amqp{Conn: c, attaching: map[linkName]*link{}, attached: map[uint32]*link{},
		bodyStart: amqptype.Writer{}.Describe(amqptype.Data).Sized(amqptype.Binary8, c.Size)}
}

// start begins a frame. The caller appends the fields of a performative and calls end.
func (a *amqp) start(kind byte) (w amqptype.Writer, start int) {
	return frame.Start(a.out, kind, 0), len(a.out)
}

func (a *amqp) end(w amqptype.Writer, start int, what amqptype.Descriptor) {
	a.out = frame.End(w.Composite(start+frame.HeaderLen, what), start)
}

func (a *amqp) greet() {
	a.asked++
	a.header = frame.SASLHeader
	a.out = append(a.out, a.header...)
}

func (a *amqp) logIn() {
	w, start := a.start(frame.SASL)
	var response []byte
	if s := a.server; s.User != "" {
		response = []byte("\x00" + s.User + "\x00" + s.Password)
	}
	a.end(w.Symbol(a.server.Mechanism()).Binary(response), start, amqptype.SASLInit)
}

func (a *amqp) open() {
	a.header = frame.PlainHeader
	a.out = append(a.out, a.header...)
	w, start := a.start(frame.AMQP)
	a.end(w.String(a.Name).String(a.server.Host()).Uint(maxFrameSize), start, amqptype.Open)
	w, start = a.start(frame.AMQP)
	a.end(w.Null().Uint(0).Uint(sessionWindow).Uint(sessionWindow), start, amqptype.Begin)
}

func (a *amqp) attach(how attachment) *link {
	l := &link{linkName: how.linkName, handle: uint32(len(a.links))}
	l.name = cmp.Or(l.name, strconv.Itoa(len(a.links)))
	a.links = append(a.links, l)
	a.attaching[l.linkName] = l
	a.asked++
	var mode uint8
	if how.settled {
		mode = 1
	}
	w, start := a.start(frame.AMQP)
	w = w.String(l.name).Uint(l.handle).Bool(l.receives).Ubyte(mode).Null().Raw(how.source).Raw(how.target).Null().Null()
	if l.receives {
		w = w.Null()
	} else {
		w = w.Uint(0)
	}
	a.end(w.Null().Null().Null().Raw(how.properties), start, amqptype.Attach)
	return l
}

func terminus(kind amqptype.Descriptor, address string) amqptype.Writer {
	return amqptype.Writer{}.StringOrNull(address).Composite(0, kind)
}

func (a *amqp) leave() {
	for i := 0; a.Durable && a.Discard && i < len(a.links); i++ {
		w, start := a.start(frame.AMQP)
		a.end(w.Uint(uint32(i)).Bool(true), start, amqptype.Detach)
	}
	w, start := a.start(frame.AMQP)
	a.end(w, start, amqptype.Close)
}

func (a *amqp) consume(input []byte) (used int, err error) {
	for err == nil {
		rest := input[used:]
		if n := len(a.header); n > len(rest) {
			break
		} else if n > 0 {
			if string(rest[:n]) != a.header {
				return used, fmt.Errorf("the server began with %q, which is not AMQP 1.0 with SASL", rest[:n])
			}
			used += n
			a.header = ""
			continue
		}
		var f frame.Frame
		f, err = frame.Cut(rest, maxFrameSize)
		if f.Size == 0 {
			break
		}
		used += f.Size
		if len(f.Body) > 0 {
			err = a.onFrame(f.Body)
		}
	}
	a.answerDeliveries()
	return used, err
}

func (a *amqp) onFrame(data []byte) (err error) {
	if a.form.fits(data) {
		return a.onTransfer(data)
	}
	body := amqptype.NewReader(data)
	what, fields := body.Composite()
	switch what {
	case amqptype.Transfer:
		a.form.learn(data[:len(data)-len(body.Rest())], &fields)
		if fields.Err() == nil {
			err = a.onTransfer(data)
		}
	case amqptype.Disposition:
		err = a.onDisposition(&fields)
	case amqptype.Flow:
		a.onFlow(&fields)
	case amqptype.SASLMechanisms:
		a.logIn()
	case amqptype.SASLOutcome:
		if fields.UintOr(0) != 0 {
			return errors.New("the broker refused the login: check the user and the password")
		}
		a.open()
	case amqptype.Open:
		a.onOpen(&fields)
	case amqptype.Begin:
		skip(&fields, 1)
		a.nextIncoming, a.window = fields.Required("next-outgoing-id"), fields.Required("incoming-window")
		a.asked--
	case amqptype.Attach:
		a.onAttach(&fields)
	case amqptype.Detach:
		skip(&fields, 2)
		err = a.onEnding(&fields, "a link", nil)
	case amqptype.End:
		err = a.onEnding(&fields, "the session", nil)
	case amqptype.Close:
		err = a.onEnding(&fields, "the connection", errLeft)
	}
	if malformed := cmp.Or(body.Err(), fields.Err()); malformed != nil {
		return fmt.Errorf("the broker sent a malformed %v: %w", what, malformed)
	}
	return err
}

func skip(r *amqptype.Reader, fields int) {
	for range fields {
		r.Next()
	}
}

func (a *amqp) onOpen(r *amqptype.Reader) {
	skip(r, 2)
	a.frameSize = int(min(max(r.UintOr(math.MaxUint32), frame.MinSize), maxFrameSize))
	skip(r, 1)
	if idle := r.UintOr(0); idle > 0 {
		a.beat(time.Duration(idle) * time.Millisecond / 2)
	}
}

// beat sends empty frames until the connection has ended.
func (a *amqp) beat(every time.Duration) {
	time.AfterFunc(every, func() {
		_ = a.Batch(func() { // Batch does nothing once the connection has ended.
			a.out = frame.End(a.start(frame.AMQP))
			a.beat(every)
		})
		a.Wake.Raise() // The owner may have found the output full meanwhile.
	})
}

func (a *amqp) onAttach(r *amqptype.Reader) {
	name, handle, brokerReceives := r.Text(), r.Required("handle"), r.Bool()
	skip(r, 2)
	source, target := r.Next(), r.Next()
	l := a.attaching[linkName{name, !brokerReceives}]
	if l == nil || l.receives && source.Code == amqptype.Null || !l.receives && target.Code == amqptype.Null {
		return // A detach follows, with the reason.
	}
	delete(a.attaching, l.linkName)
	a.attached[handle] = l
	a.asked--
	skip(r, 2)
	if l.receives {
		l.deliveryCount = r.UintOr(0)
		a.lowCredit = append(a.lowCredit, l)
	}
}

// onEnding handles a detach, an end or a close. It returns agreed if the broker is only answering ours.
func (a *amqp) onEnding(r *amqptype.Reader, what string, agreed error) error {
	if err := readError(r); err != nil {
		return err
	} else if !a.leaving {
		return fmt.Errorf("the broker closed %s", what)
	}
	return agreed
}

func readError(r *amqptype.Reader) error {
	kind, fields := r.Composite()
	if kind != amqptype.Error {
		return nil
	}
	condition := fields.Text()
	return client.Refusal(cmp.Or(fields.Text(), condition))
}
