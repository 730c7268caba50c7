package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
)

const (
	// maxGreeting is far more than a WireFormatInfo takes, and less than the size that another protocol's answer spells.
	maxGreeting = 64 << 10
	// maxRemembered bounds the destinations whose names are kept ready.
	maxRemembered = 10_000
)

// openWire speaks OpenWire, with one session and one producer that names a destination in each message. It uses no
// cache, so frames can be written in any order, and by any goroutine.
type openWire struct {
	*stream
	frames  *frame.Reader
	encoder frame.Encoder // Once the reader runs, it is used only under the lock of the output.
	// answered is set by the reader once the login has its answer. Others may then read the product.
	answered bool

	producer        frame.ID
	sent, consumers atomic.Int64

	naming       sync.Mutex
	destinations map[string]frame.Destination // It has what destination has returned.
	temporaries  map[message.Address]string   // It gives the broker's name for each of the caller's temporary destinations.
	latest       map[uint64]int64             // It has the highest numbers that isLatest has let through.
}

// openWireTag is what an acknowledgement must tell the broker about a message.
type openWireTag struct {
	destination frame.Destination
	id          frame.MessageID
	ordinal     int // It is one for the first message of a subscription.
}

// ConnectionInfo logs in over OpenWire, under a new connection id.
func (s Server) ConnectionInfo(clientID string) *frame.ConnectionInfo {
	id := "ID:sluice-" + rand.Text()[:16] + ":1"
	return &frame.ConnectionInfo{ID: id, ClientID: cmp.Or(clientID, id), User: s.User, Password: s.Password}
}

// OpenWireFailure returns the failure that a command of the broker's reports, or nil.
func OpenWireFailure(command frame.Command) error {
	var exception *frame.Exception
	switch command := command.(type) {
	case *frame.Response:
		exception = command.Err
	case *frame.ConnectionError:
		exception = cmp.Or(command.Err, &frame.Exception{Class: "the connection has failed"})
	case *frame.ConsumerControl:
		if command.Close {
			return errors.New("the broker closed a subscription")
		}
	case *frame.ShutdownInfo:
		return ErrClosed
	}
	if exception == nil {
		return nil
	}
	return Refusal(exception.Error())
}

func openOpenWire(c *Conn) (protocol, error) {
	o := &openWire{stream: newStream(c), destinations: map[string]frame.Destination{}, temporaries: map[message.Address]string{}}
	if err := o.negotiate(); err != nil {
		return nil, err
	}
	// The broker answers this heart-beat with its own, even if it has been told to send none.
	o.start(o.readFrame, o.encode(nil, &frame.KeepAliveInfo{Header: frame.Header{ResponseRequired: true}}))
	login := c.server.ConnectionInfo(c.options.ClientID)
	if c.options.listSubscriptions != nil {
		_ = o.writeCommands(subscriptionsRequest(login.ID)) // The wait has the reason.
	}
	if err := o.ask(login)(context.Background()); err != nil {
		return nil, err
	}
	o.producer = frame.ID{Connection: login.ID, Session: 1, Value: 1}
	return o, o.writeCommands(&frame.SessionInfo{ID: frame.ID{Connection: login.ID, Session: 1}}, &frame.ProducerInfo{ID: o.producer})
}

func (o *openWire) negotiate() error {
	// ActiveMQ writes the tight encoding in two passes, and garbles an advisory that changes between them.
	ours := &frame.WireFormatInfo{Format: frame.Format{Version: frame.MaxVersion}}
	if o.options.HeartBeats {
		ours.MaxInactivity, ours.InitialDelay = SilenceLimit, dialLimit
	}
	_ = o.writeCommands(ours) // The read has the reason.
	o.frames = frame.NewReader(o.stream, maxGreeting)
	first, err := o.frames.Read()
	if err != nil {
		return err
	}
	theirs, ok := first.(*frame.WireFormatInfo)
	if !ok {
		return fmt.Errorf("the broker began with a %s", frame.Name(first))
	}
	o.product = openWireProduct(theirs)
	o.encoder.Format, _ = frame.Negotiate(ours, theirs)
	o.frames.Format = o.encoder.Format
	o.frames.MaxFrameSize, o.frames.Limit = 0, math.MaxInt32 // A delivery is longer than the frame that sent its message.
	return nil
}

func (o *openWire) encode(data []byte, commands ...frame.Command) []byte {
	for _, command := range commands {
		data = o.encoder.Append(data, command)
	}
	return data
}

func (o *openWire) writeCommands(commands ...frame.Command) error {
	return o.compose(func(out []byte) []byte { return o.encode(out, commands...) })
}

// ask sends a command, and returns the way to wait for its response.
func (o *openWire) ask(command frame.Command) Confirm {
	confirm := o.askResponse(command)
	_ = o.writeCommands(command) // The wait has the reason.
	return confirm
}

func (o *openWire) askResponse(command frame.Command) Confirm {
	request, confirm := o.expect()
	*command.Head() = frame.Header{CommandID: int32(request), ResponseRequired: true}
	return confirm
}

// unawaited is the header of a command whose refusal is to end the connection, since no request has the number zero.
var unawaited = frame.Header{ResponseRequired: true}

func (o *openWire) readFrame() error {
	command, err := o.frames.Read()
	if err != nil {
		return err
	}
	failure := OpenWireFailure(command)
	switch command := command.(type) {
	case *frame.BrokerInfo:
		if !o.answered && IsArtemis(command) {
			o.product = Artemis
		}
	case *frame.Response:
		o.answered = true
		if o.answer(uint32(command.Correlation), failure) {
			failure = nil
		}
	case *frame.MessageDispatch:
		o.readDispatch(command)
	case *frame.BrokerSubscriptionInfo:
		o.readSubscriptions(command)
	}
	return failure
}

func (o *openWire) readDispatch(d *frame.MessageDispatch) {
	from := o.subscription(consumerName(d.Consumer))
	if from == nil {
		return
	} else if d.Message == nil {
		if from.Browse {
			o.deliver(&Message{Subscription: from, End: true})
		}
		return
	}
	var m *Message
	if from.Whole {
		m = o.modelOf(d.Message, from)
	} else {
		m = fromOpenWire(d.Message, from)
	}
	m.Failures = int(max(d.RedeliveryCounter, d.Message.RedeliveryCounter))
	m.Fresh = m.Failures == 0
	if m.Failures > 0 && !from.Whole {
		m.Headers["redelivered"] = true
	}
	if id := d.Message.ID; from.Ack == AckAuto {
		// The next read has the reason for a failure.
		_ = o.writeCommands(&frame.MessageAck{Destination: d.Destination, Consumer: d.Consumer, Kind: frame.AckIndividual, First: id, Last: id, Count: 1})
	} else {
		from.arrived++
		id.Text, id.Producer = strings.Clone(id.Text), id.Producer.Clone()
		m.tag = &openWireTag{frame.Destination{Type: d.Destination.Type, Name: strings.Clone(d.Destination.Name)}, id, from.arrived}
	}
	o.deliver(m)
}

// consumerName is short, since it is made for each delivery.
func consumerName(id frame.ID) string { return strconv.FormatInt(id.Value, 10) }

// destination reads a name as a broker reads it from a STOMP client. The members of a composite keep their schemes,
// or their lack of one: ActiveMQ empties a durable subscription whose topics are spelled in another way.
func (o *openWire) destination(text string) (frame.Destination, error) {
	o.naming.Lock()
	defer o.naming.Unlock()
	if known, found := o.destinations[text]; found {
		return known, nil
	} else if err := checkLength("the destination", text); err != nil {
		return known, err
	}
	kind := dialect.Kind{Scheme: message.Queue}
	var members []string
	for member := range strings.SplitSeq(text, ",") {
		var name string
		var err error
		kind, name, err = dialect.ActiveMQ.Split(member, kind)
		switch {
		case err != nil:
			return frame.Destination{}, err
		case kind.Private:
			member = string(kind.Scheme.Address(o.temporary(kind.Scheme.Address(name))))
		case members == nil || name != strings.TrimSpace(member) || kind.Scheme != message.Address(members[0]).Scheme():
			member = string(kind.Scheme.Address(name))
		}
		members = append(members, member)
	}
	destination := frame.DestinationOf(message.Address(strings.Join(members, ",")))
	if len(o.destinations) < maxRemembered {
		o.destinations[text] = destination
	}
	return destination, nil
}

// temporary returns the broker's name for a temporary destination, which it creates on first use.
func (o *openWire) temporary(private message.Address) string {
	if o.temporaries[private] == "" {
		o.temporaries[private] = fmt.Sprint(o.producer.Connection, ":", len(o.temporaries)+1)
		created := frame.DestinationOf(private.Scheme().Address(o.temporaries[private]))
		_ = o.writeCommands(&frame.DestinationInfo{Header: unawaited, Connection: o.producer.Connection, Destination: created}) // The next write has the reason.
	}
	return o.temporaries[private]
}

func (o *openWire) send(m *Message, confirmed bool) (Confirm, error) {
	return o.sendIn(frame.TransactionID{}, m, confirmed)
}

func (o *openWire) sendIn(transaction frame.TransactionID, m *Message, confirmed bool) (confirm Confirm, err error) {
	var out *frame.Message
	if m.Model != nil {
		out, err = o.fromModel(m)
	} else {
		out, err = toOpenWire(m, o.destination, time.Now())
	}
	if err != nil {
		return nil, err
	}
	out.Producer, out.Transaction = o.producer, transaction
	if out.ID.Producer.Connection == "" {
		out.ID.Producer, out.ID.Sequence = o.producer, o.sent.Add(1)
	}
	if confirmed {
		confirm = o.askResponse(out)
	}
	o.awaitRoom()
	var tooLong error
	err = o.compose(func(data []byte) []byte {
		start := len(data)
		data = o.encode(data, out)
		if limit, size := o.encoder.MaxFrameSize, len(data)-start; limit > 0 && int64(size) > limit { // ActiveMQ would hang up without a word.
			tooLong = fmt.Errorf("the message takes %d bytes, and the broker allows %d: split it, or raise the broker's limit", size, limit)
			return data[:start]
		}
		return data
	})
	if tooLong != nil {
		o.answer(uint32(out.CommandID), tooLong)
		return nil, tooLong
	}
	return confirm, err
}

func (o *openWire) subscribe(to *Subscription, confirmed bool) (confirm Confirm, err error) {
	from, err := o.destination(to.From)
	if err := cmp.Or(err, checkLength("the selector", to.Selector)); err != nil {
		return nil, err
	}
	from.Name += o.sourceOptions(to)
	id := o.producer
	id.Value = o.consumers.Add(1)
	to.handle = id
	o.register(consumerName(id), to)
	info := &frame.ConsumerInfo{
		Header: unawaited, ID: id, Destination: from, Selector: to.Selector, Exclusive: to.Durable != "", DispatchAsync: true,
		Prefetch: int32(min(to.Prefetch, cmp.Or(to.Limit, to.Prefetch))), Browser: to.Browse, Subscription: to.Name, NoLocal: to.NoLocal,
	}
	if confirmed {
		confirm = o.askResponse(info)
	}
	return confirm, o.writeCommands(info)
}

// removal tells the broker how far the caller has read, so that what was only prefetched is not marked as redelivered.
func removal(s *Subscription) *frame.RemoveInfo {
	remove := &frame.RemoveInfo{Kind: frame.ConsumerID, Object: s.handle.(frame.ID), LastDelivered: frame.NoneDelivered}
	if tag, taken := s.lastTaken.(*openWireTag); taken {
		remove.LastDelivered = tag.id.BrokerSequence
	}
	return remove
}

func (o *openWire) unsubscribe(from *Subscription, forget bool) Confirm {
	remove := removal(from)
	o.unregister(consumerName(remove.Object))
	if !forget {
		return o.ask(remove)
	}
	_ = o.writeCommands(remove) // The wait has the reason.
	return o.ask(&frame.RemoveSubscriptionInfo{Connection: o.producer.Connection, ClientID: o.options.ClientID, Subscription: from.Name})
}

func (o *openWire) declare(ctx context.Context, queue string) error {
	destination, err := o.destination(queue)
	if err != nil {
		return err
	}
	return o.ask(&frame.DestinationInfo{Connection: o.producer.Connection, Destination: destination})(ctx)
}

// barrier opens and closes a session, since Artemis does not answer the command that does nothing.
func (o *openWire) barrier() Confirm {
	id := frame.ID{Connection: o.producer.Connection, Session: o.producer.Session + o.consumers.Add(1)}
	_ = o.writeCommands(&frame.SessionInfo{ID: id}) // The wait has the reason.
	return o.ask(&frame.RemoveInfo{Kind: frame.SessionID, Object: id, LastDelivered: frame.NoneDelivered})
}

func acknowledgement(m *Message, kind byte) *frame.MessageAck {
	tag := m.tag.(*openWireTag)
	return &frame.MessageAck{Destination: tag.destination, Consumer: m.Subscription.handle.(frame.ID), Kind: kind, First: tag.id, Last: tag.id, Count: 1}
}

// follows reports whether a message was delivered right after another, so that one acknowledgement can cover both.
func follows(m, earlier *Message) bool {
	tag, before := m.tag.(*openWireTag), earlier.tag.(*openWireTag)
	return m.Subscription == earlier.Subscription && tag.ordinal == before.ordinal+1 && tag.destination == before.destination
}

func (o *openWire) ack(messages []*Message) error {
	var commands []frame.Command
	var ack *frame.MessageAck
	for i, m := range messages {
		switch from, tag := m.Subscription, m.tag.(*openWireTag); {
		case from.Ack == AckCumulative:
			ack = acknowledgement(m, frame.AckConsumed)
			ack.First, ack.Count = frame.MessageID{}, int32(tag.ordinal-from.acked)
			from.acked = tag.ordinal
		case i > 0 && follows(m, messages[i-1]) && from.Whole && o.product == Sluice: // ActiveMQ refuses a range that it counts otherwise.
			ack.Kind, ack.Last = frame.AckConsumed, tag.id
			ack.Count++
			continue
		default:
			ack = acknowledgement(m, frame.AckIndividual)
		}
		commands = append(commands, ack)
	}
	return o.writeCommands(commands...)
}

func (o *openWire) nack(m *Message, reason string) error {
	if reason == "" {
		return errors.New("OpenWire has no way to hand one message back: close the connection instead")
	}
	ack := acknowledgement(m, frame.AckPoison)
	ack.PoisonCause = &frame.Exception{Class: "java.lang.Throwable", Message: reason}
	return o.writeCommands(ack)
}

func (o *openWire) disconnect() error {
	o.mu.Lock()
	for _, subscription := range o.subscriptions {
		_ = o.writeCommands(removal(subscription)) // The wait has the reason.
	}
	o.mu.Unlock()
	last := &frame.RemoveInfo{Kind: frame.ConnectionID, Object: frame.ID{Connection: o.producer.Connection}, LastDelivered: frame.NoneDelivered}
	err := o.ask(last)(context.Background())
	_ = o.writeCommands(&frame.ShutdownInfo{}) // It only keeps the broker from logging a broken connection.
	o.flush()
	return err
}
