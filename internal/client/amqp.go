package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/gateway/amqp/frame"
)

const (
	maxFrameSize = 1 << 20
	// sessionWindow is renewed by every flow, so that credit alone holds the broker back.
	sessionWindow = 1 << 30
)

// amqp speaks AMQP 1.0, with one session, and one link for each destination that it sends to. It uses no library, since
// a message must keep its bytes on its way through.
type amqp struct {
	*stream
	input     []byte // Only the reader uses it.
	frameSize int    // It is the longest frame that the broker takes.

	sending    sync.Mutex // It keeps the frames of one delivery together.
	managing   sync.Mutex // It allows one request to RabbitMQ's management at a time.
	management *rabbitMQ

	state       sync.Mutex // It guards the rest, and the links.
	allowed     sync.Cond  // The broker has given credit or room, or something has ended.
	links       amqpLinks
	temporaries map[string]string // It gives the broker's address for each of the caller's temporary queues.
	unsettled   map[uint32]amqpSend
	closing     uint32 // It is the request that the broker's close answers, once there is one.

	nextDelivery, nextOutgoing, nextIncoming, window uint32
}

// Mechanism is the SASL mechanism that suits the login.
func (s Server) Mechanism() string {
	switch {
	case s.User != "":
		return "PLAIN"
	case s.HasCertificate():
		return "EXTERNAL"
	}
	return "ANONYMOUS"
}

func openAMQP(c *Conn) (protocol, error) {
	a := &amqp{stream: newStream(c), links: newAMQPLinks(), temporaries: map[string]string{}, unsettled: map[uint32]amqpSend{}}
	a.allowed.L = &a.state
	context.AfterFunc(c.life, func() {
		a.state.Lock()
		defer a.state.Unlock()
		a.allowed.Broadcast()
	})
	if err := a.logIn(); err != nil {
		return nil, err
	} else if err := a.open(); err != nil {
		return nil, err
	}
	a.start(a.readFrame, emptyFrame)
	return a, nil
}

var emptyFrame = frame.End(frame.Start(nil, frame.AMQP, 0), 0)

// perform sends a frame, given the fields of its performative. A failure shows in the next read.
func (a *amqp) perform(what amqptype.Descriptor, fields amqptype.Writer) {
	kind := byte(frame.AMQP)
	if what == amqptype.SASLInit {
		kind = frame.SASL
	}
	_ = a.compose(func(out []byte) []byte {
		return frame.End(append(frame.Start(out, kind, 0), fields.Composite(0, what)...), len(out))
	})
}

func (a *amqp) exchangeHeaders(header string) error {
	_ = a.write([]byte(header)) // The read has the reason.
	for len(a.input) < len(header) {
		if err := a.fill(); err != nil {
			return err
		}
	}
	if theirs := a.input[:len(header)]; string(theirs) != header {
		return fmt.Errorf("the server began with %q, which is not AMQP 1.0 with SASL", theirs)
	}
	a.input = a.input[len(header):]
	return nil
}

func (a *amqp) fill() error {
	const readSize = 64 << 10
	if cap(a.input)-len(a.input) < readSize/4 {
		a.input = slices.Grow(slices.Clip(a.input), readSize)
	}
	n, err := io.ReadAtLeast(a.stream, a.input[len(a.input):cap(a.input)], 1)
	a.input = a.input[:len(a.input)+n]
	return err
}

// next returns the next performative, and what follows it in its frame.
func (a *amqp) next() (what amqptype.Descriptor, fields amqptype.Reader, payload []byte, err error) {
	for err == nil {
		var f frame.Frame
		f, err = frame.Cut(a.input, maxFrameSize)
		a.input = a.input[f.Size:]
		if len(f.Body) > 0 {
			body := amqptype.NewReader(f.Body)
			what, fields = body.Composite()
			return what, fields, body.Rest(), body.Err()
		} else if f.Size == 0 && err == nil {
			err = a.fill()
		}
	}
	return what, fields, nil, err
}

// await reads the performative that the handshake needs next.
func (a *amqp) await(want amqptype.Descriptor) (amqptype.Reader, error) {
	what, fields, _, err := a.next()
	switch {
	case err != nil, what == want:
		return fields, err
	case what == amqptype.Close, what == amqptype.End:
		return fields, cmp.Or(readError(&fields), ErrClosed)
	}
	return fields, fmt.Errorf("the broker sent %v in place of %v", what, want)
}

func (a *amqp) logIn() error {
	if err := a.exchangeHeaders(frame.SASLHeader); err != nil {
		return err
	}
	offer, err := a.await(amqptype.SASLMechanisms)
	if err != nil {
		return err
	}
	s := a.server
	if offered := offer.Symbols(); !slices.Contains(offered, s.Mechanism()) {
		return Refusal(fmt.Sprintf("log in by one of %v, and not by %s: give a user and a password", offered, s.Mechanism()))
	}
	response := []byte{}
	if s.User != "" {
		response = []byte("\x00" + s.User + "\x00" + s.Password)
	}
	a.perform(amqptype.SASLInit, amqptype.Writer{}.Symbol(s.Mechanism()).Binary(response))
	outcome, err := a.await(amqptype.SASLOutcome)
	if err == nil && outcome.UintOr(0) != 0 {
		return Refusal("the login is refused: check the user and the password")
	}
	return err
}

func (a *amqp) open() error {
	if err := a.exchangeHeaders(frame.PlainHeader); err != nil {
		return err
	}
	host := a.server.Host()
	if a.server.VirtualHost != "" && !strings.HasPrefix(host, "vhost:") { // This is how RabbitMQ is told, and the others ignore it.
		host = "vhost:" + host
	}
	open := amqptype.Writer{}.String(cmp.Or(a.options.ClientID, "sluice-"+rand.Text())).String(host).Uint(maxFrameSize)
	open = open.Null() // channel-max
	if a.options.HeartBeats {
		open = open.Uint(uint32(SilenceLimit.Milliseconds() / 2))
	} else {
		open = open.Null()
	}
	if a.options.ClientID != "" { // As in the other protocols, one connection has it at a time.
		open = open.Null().Null().Null().Symbols("sole-connection-for-container")
	}
	a.perform(amqptype.Open, open)
	a.perform(amqptype.Begin, amqptype.Writer{}.Null().Uint(0).Uint(sessionWindow).Uint(sessionWindow))
	fields, err := a.await(amqptype.Open)
	if err != nil {
		return err
	}
	skip(&fields, 2)
	a.frameSize = int(min(max(fields.UintOr(math.MaxUint32), frame.MinSize), maxFrameSize))
	skip(&fields, 1)
	if idle := fields.UintOr(0); idle > 0 {
		go a.beat(max(time.Duration(idle)*time.Millisecond/2, time.Millisecond), emptyFrame)
	}
	skip(&fields, 4)
	product, _ := fields.Next().Lookup("product").Text()
	a.product = productOf(product)
	fields, err = a.await(amqptype.Begin)
	skip(&fields, 1)
	a.nextIncoming, a.window = fields.UintOr(0), fields.UintOr(0)
	return err
}

func skip(r *amqptype.Reader, fields int) {
	for range fields {
		r.Next()
	}
}

func readError(r *amqptype.Reader) error {
	kind, fields := r.Composite()
	if kind != amqptype.Error {
		return nil
	}
	condition := fields.Text()
	return Refusal(cmp.Or(fields.Text(), condition))
}

func (a *amqp) readFrame() error {
	what, fields, payload, err := a.next()
	if err != nil {
		return err
	}
	var m *Message
	a.state.Lock()
	switch what {
	case amqptype.Transfer:
		m, err = a.onTransfer(&fields, payload)
	case amqptype.Disposition:
		err = a.onDisposition(&fields)
	case amqptype.Flow:
		m = a.onFlow(&fields)
	case amqptype.Attach:
		a.onAttach(&fields)
	case amqptype.Detach:
		err = a.onDetach(&fields)
	case amqptype.End, amqptype.Close:
		err = a.onEnd(&fields)
	}
	a.state.Unlock()
	if fields.Err() != nil {
		return fmt.Errorf("the broker sent a malformed %v: %w", what, fields.Err())
	} else if m != nil {
		a.deliver(m)
	}
	return err
}

func (a *amqp) onEnd(fields *amqptype.Reader) error {
	err := readError(fields)
	if a.closing == 0 {
		return cmp.Or(err, ErrClosed)
	}
	a.answer(a.closing, err)
	return nil
}

// flow begins the fields of a flow.
func (a *amqp) flow() amqptype.Writer {
	return amqptype.Writer{}.Uint(a.nextIncoming).Uint(sessionWindow).Uint(a.nextOutgoing).Uint(sessionWindow)
}

// onFlow returns the end of a browser's messages, if the flow says that.
func (a *amqp) onFlow(r *amqptype.Reader) *Message {
	defer a.allowed.Broadcast()
	seen := r.UintOr(0)
	a.window = frame.Remaining(r.Required("incoming-window"), seen, a.nextOutgoing)
	skip(r, 2)
	handle, ofLink := r.Uint()
	l := a.links.attached[handle]
	if !ofLink || l == nil {
		return nil
	}
	count, credit := r.UintOr(0), r.UintOr(0)
	if l.to == nil {
		l.credit = frame.Remaining(credit, count, l.deliveryCount)
	} else if l.to.Browse && count != l.deliveryCount { // It has had no message for the rest of its credit.
		l.deliveryCount = count
		return &Message{Subscription: l.to, End: true}
	}
	return nil
}

// barrier opens and closes a link, since not every broker answers a flow that asks for an echo.
func (a *amqp) barrier() Confirm {
	l, attached := a.attach(&amqpLink{}, terminus(amqptype.Source, ""), terminus(amqptype.Target, ""))
	return func(ctx context.Context) error {
		if err := attached(ctx); err != nil && (!IsRefusal(err) || a.life.Err() != nil) {
			return err
		}
		return a.detach(l, true)(ctx)
	}
}

// disconnect ends the session first, since RabbitMQ answers a close before its sessions have done their work.
func (a *amqp) disconnect() error {
	a.state.Lock()
	for _, l := range a.links.attached {
		if l.to != nil {
			a.leave(l, l.to.Name == "")
		}
	}
	a.state.Unlock()
	var err error
	for _, what := range []amqptype.Descriptor{amqptype.End, amqptype.Close} {
		request, confirm := a.expect()
		a.state.Lock()
		a.closing = request
		a.state.Unlock()
		a.perform(what, nil)
		if outcome := confirm(context.Background()); what == amqptype.End {
			err = outcome
		}
	}
	return err
}
