package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// stompHeartBeats promises a beat every 20 seconds, and asks for one every 5.
const stompHeartBeats = "20000,5000"

var stompAckModes = map[AckMode]string{AckEach: "client-individual", AckCumulative: "client", AckAuto: "auto"}

// stomp speaks STOMP 1.0, 1.1 and 1.2.
type stomp struct {
	*stream
	frames  *frame.Reader
	version frame.Version
	unique  string // It makes the names of temporary queues the connection's own, where the broker does not.
	// lastAcks would make room for messages past a subscription's limit, so they wait for the DISCONNECT.
	lastAcks []*frame.Frame
	once     *onceOnly // It is nil outside such a transaction.
}

// stompTag names a message in the ways of all versions.
type stompTag struct{ ack, messageID string }

// ConnectFrame logs in over STOMP. Any further headers are names and values in turn.
func (s Server) ConnectFrame(headers ...string) *frame.Frame {
	// RabbitMQ takes the host for a virtual host, and the others take any.
	headers = append(headers, "accept-version", "1.0,1.1,1.2", "host", cmp.Or(s.VirtualHost, "/"))
	if s.User != "" {
		headers = append(headers, "login", s.User, "passcode", s.Password)
	}
	return frame.New(frame.Connect, headers...)
}

func openSTOMP(c *Conn) (protocol, error) {
	s := &stomp{stream: newStream(c), unique: rand.Text()}
	s.frames = frame.NewReader(s.stream, math.MaxInt32)
	s.frames.SetVersion(frame.V12) // A refusal of the login is escaped as that version is.
	connect := c.server.ConnectFrame()
	addHeader(connect, "client-id", c.options.ClientID)
	if c.options.HeartBeats {
		addHeader(connect, "heart-beat", stompHeartBeats)
	}
	_ = s.writeFrames(connect) // The read has the reason.
	answer, err := s.next()
	if err != nil {
		return nil, err
	} else if answer.Command != frame.Connected {
		return nil, fmt.Errorf("the broker answers CONNECT with %.20q", answer.Command)
	}
	s.version, c.product = s.frames.Version(), productOf(answer.Get("server"))
	s.start(s.readFrame, []byte{'\n'})
	return s, nil
}

// addHeader leaves out a header whose value is empty.
func addHeader(f *frame.Frame, name, value string) {
	if value != "" {
		f.Headers = append(f.Headers, frame.Header{Name: name, Value: value})
	}
}

// next returns an ERROR frame as an error.
func (s *stomp) next() (*frame.Frame, error) {
	f, err := s.frames.Read()
	if err == nil && f.Command == frame.Error {
		return nil, stompRefusal(f)
	}
	return f, err
}

// stompRefusal adds a body of one line to the message, since that is where RabbitMQ gives the cause. ActiveMQ has a stack trace there.
func stompRefusal(f *frame.Frame) error {
	summary, detail := f.Get("message"), strings.TrimSpace(string(f.Body))
	if summary == "" || detail == "" || strings.Contains(detail, "\n") || strings.Contains(detail, summary) {
		return Refusal(cmp.Or(summary, detail))
	}
	return Refusal(summary + ": " + detail)
}

func (s *stomp) readFrame() error {
	f, err := s.next()
	switch {
	case err != nil:
		return err
	case f.Command == frame.Receipt:
		request, _ := strconv.ParseUint(f.Get("receipt-id"), 10, 32) // No request has the number zero.
		s.answer(uint32(request), nil)
	case f.Command == frame.Message:
		s.readMessage(f)
	}
	return nil
}

func (s *stomp) readMessage(f *frame.Frame) {
	subscription := s.subscription(f.Get("subscription"))
	if subscription == nil { // Some brokers subscribe a sender to the temporary queue that its reply-to names.
		return
	}
	m := &Message{Subscription: subscription, End: subscription.Browse && f.Get("browser") == "end"}
	if subscription.Ack != AckAuto {
		m.tag = stompTag{cmp.Or(f.Get("ack"), f.Get("message-id")), f.Get("message-id")}
	}
	switch {
	case m.End:
	case subscription.Whole:
		s.readModel(m, f)
	default:
		m.Headers, m.Body = make(map[string]any, len(f.Headers)), f.Body
		for _, h := range slices.Backward(f.Headers) { // Of repeated headers, the first counts.
			if h.Name != "ack" && h.Name != "subscription" {
				m.Headers[h.Name] = h.Value
			}
		}
	}
	s.deliver(m)
}

func (s *stomp) writeFrames(frames ...*frame.Frame) error {
	return s.compose(func(out []byte) []byte {
		for _, f := range frames {
			out = f.Append(out, s.version)
		}
		return out
	})
}

// ask sends a frame, and returns the way to wait for its receipt.
func (s *stomp) ask(f *frame.Frame) Confirm {
	confirm := s.askReceipt(f)
	_ = s.writeFrames(f) // The wait has the reason.
	return confirm
}

// askReceipt puts the header first, so that a header of the caller's cannot take its place.
func (s *stomp) askReceipt(f *frame.Frame) Confirm {
	request, confirm := s.expect()
	f.Headers = slices.Insert(f.Headers, 0, frame.Header{Name: "receipt", Value: strconv.FormatUint(uint64(request), 10)})
	return confirm
}

func (s *stomp) send(m *Message, confirmed bool) (confirm Confirm, err error) {
	s.awaitRoom()
	if m.Model != nil {
		return s.sendModel(m, confirmed)
	}
	f := frame.New(frame.Send, "destination", s.name(m.To))
	addHeader(f, "destination-type", s.routingType(m.To))
	f.Body = m.Body
	for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
		value := m.Get(name)
		if name == "reply-to" && strings.HasPrefix(value, privatePrefix) {
			value = s.name(value)
		}
		f.Headers = append(f.Headers, frame.Header{Name: name, Value: value})
	}
	addHeader(f, "persistent", strconv.FormatBool(m.Persistent))
	if m.Priority != nil {
		addHeader(f, "priority", strconv.Itoa(int(*m.Priority)))
	}
	if m.TTL > 0 {
		addHeader(f, "expires", strconv.FormatInt(time.Now().Add(m.TTL).UnixMilli(), 10))
	}
	if !utf8.Valid(m.Body) { // A length marks the body as bytes.
		addHeader(f, "content-length", strconv.Itoa(len(m.Body)))
	}
	if confirmed {
		confirm = s.askReceipt(f)
	}
	return confirm, s.writeFrames(f)
}

// stompPrefetch is small for a subscription with a limit, so that few acknowledgements wait for the DISCONNECT.
func stompPrefetch(s *Subscription) int {
	if s.Limit > 0 {
		return min(max(s.Limit/16, 1), s.Prefetch)
	}
	return s.Prefetch
}

func (s *stomp) subscribe(to *Subscription, confirmed bool) (confirm Confirm, err error) {
	prefetch := strconv.Itoa(stompPrefetch(to))
	f := frame.New(frame.Subscribe, "id", to.ID, "destination", s.sourceName(to), "ack", stompAckModes[to.Ack], "activemq.prefetchSize", prefetch)
	if to.Ack != AckAuto {
		addHeader(f, "prefetch-count", prefetch)
	}
	addHeader(f, "subscription-type", s.routingType(to.From))
	addHeader(f, "selector", to.Selector)
	addHeader(f, advisory.HeaderTransformation, to.Transformation)
	if to.Durable != "" {
		addHeader(f, "sluice.shared", to.Durable)
		addHeader(f, "sluice.durable", "true")
		addHeader(f, "activemq.exclusive", "true")
	}
	if to.MarkReplayEnd {
		addHeader(f, advisory.SubscribeReplayEnd, "true")
	}
	addHeader(f, "activemq.subscriptionName", to.Name)
	if to.NoLocal {
		addHeader(f, "activemq.noLocal", "true")
	}
	if to.Browse {
		addHeader(f, "browser", "true")
	}
	if to.Whole {
		s.askForModels(f, to)
	}
	if confirmed {
		confirm = s.askReceipt(f)
	}
	s.register(to.ID, to)
	return confirm, s.writeFrames(f)
}

func (s *stomp) unsubscribe(from *Subscription, forget bool) Confirm {
	s.unregister(from.ID)
	f := frame.New(frame.Unsubscribe, "id", from.ID)
	if forget {
		_ = s.writeFrames(f) // The wait has the reason.
		addHeader(f, "activemq.subscriptionName", from.Name)
	}
	return s.ask(f)
}

// declare subscribes to nothing of the queue. RabbitMQ would ignore the selector, and makes a queue at the first send.
func (s *stomp) declare(ctx context.Context, queue string) error {
	if s.product == RabbitMQ {
		return nil
	}
	none := &Subscription{ID: "declare-" + queue, From: queue, Selector: "1 = 0", Prefetch: 1, Deliver: func(*Message) {}}
	if err := s.Attach(ctx, none); err != nil {
		return err
	}
	return s.Detach(ctx, none, false)
}

// barrier uses an empty transaction, since STOMP has no frame that does nothing.
func (s *stomp) barrier() Confirm {
	name := rand.Text()
	_ = s.writeFrames(frame.New(frame.Begin, "transaction", name)) // The wait has the reason.
	return s.ask(frame.New(frame.Abort, "transaction", name))
}

func settlement(command frame.Command, m *Message, headers ...string) *frame.Frame {
	tag := m.tag.(stompTag)
	return frame.New(command, append(headers, "id", tag.ack, "message-id", tag.messageID, "subscription", m.Subscription.ID)...)
}

func (s *stomp) ack(messages []*Message) error {
	var now []*frame.Frame
	for _, m := range messages {
		to := m.Subscription
		to.acked++
		if to.Limit > 0 && to.acked+stompPrefetch(to) > to.Limit {
			s.lastAcks = append(s.lastAcks, settlement(frame.Ack, m))
		} else {
			now = append(now, settlement(frame.Ack, m))
		}
	}
	return s.writeFrames(now...)
}

func (s *stomp) nack(m *Message, reason string) error {
	return s.writeFrames(settlement(frame.Nack, m, "requeue", strconv.FormatBool(reason == "")))
}

func (s *stomp) disconnect() error {
	_ = s.writeFrames(s.lastAcks...) // The wait has the reason.
	return s.ask(frame.New(frame.Disconnect))(context.Background())
}
