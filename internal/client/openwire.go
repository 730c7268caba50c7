package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
)

const (
	// maxGreeting is far more than a WireFormatInfo takes, and less than the size that another protocol's answer spells.
	maxGreeting = 64 << 10
	// maxAutoAcks is how many bytes of automatic acknowledgements may wait for the input to run dry.
	maxAutoAcks = 16 << 10
)

// openWire speaks OpenWire, with one session and one producer that names a destination in each message. It uses no
// cache, so frames can be written in any order, and by any goroutine.
type openWire struct {
	*stream
	frames *frame.Reader
	format frame.Format

	producer    frame.ID
	sent        int64
	consumers   map[*Subscription]frame.ID
	temporaries map[message.Address]string // It gives the broker's name for each of the caller's temporary destinations.
	autoAcks    []byte                     // Only the reader uses it.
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
	o := &openWire{stream: newStream(c), consumers: map[*Subscription]frame.ID{}, temporaries: map[message.Address]string{}}
	if err := o.negotiate(); err != nil {
		return nil, err
	}
	// The broker answers this heart-beat with its own, even if it has been told to send none.
	o.start(o.readFrame, o.encode(nil, &frame.KeepAliveInfo{Header: frame.Header{ResponseRequired: true}}))
	login := c.server.ConnectionInfo(c.options.ClientID)
	confirm := o.askResponse(login)
	_ = o.writeCommands(login) // The wait has the reason.
	if err := confirm(context.Background()); err != nil {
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
	o.product = theirs.ProviderName
	o.format, _ = frame.Negotiate(ours, theirs)
	o.frames.Format = o.format
	o.frames.MaxFrameSize, o.frames.Limit = 0, math.MaxInt32 // A delivery is longer than the frame that sent its message.
	return nil
}

func (o *openWire) encode(data []byte, commands ...frame.Command) []byte {
	encoder := frame.Encoder{Format: o.format}
	for _, command := range commands {
		data = encoder.Append(data, command)
	}
	return data
}

func (o *openWire) writeCommands(commands ...frame.Command) error {
	return o.write(o.encode(nil, commands...))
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
	case *frame.Response:
		if o.answer(uint32(command.Correlation), failure) {
			failure = nil
		}
	case *frame.MessageDispatch:
		o.readDispatch(command)
	}
	if len(o.autoAcks) > maxAutoAcks || len(o.autoAcks) > 0 && o.frames.Buffered() == 0 {
		_ = o.write(o.autoAcks) // The next read has the reason.
		o.autoAcks = o.autoAcks[:0]
	}
	return failure
}

func (o *openWire) readDispatch(d *frame.MessageDispatch) {
	from := o.subscription(d.Consumer.String())
	if from == nil || d.Message == nil {
		return
	}
	m := fromOpenWire(d.Message, from)
	m.Failures = int(max(d.RedeliveryCounter, d.Message.RedeliveryCounter))
	if m.Failures > 0 {
		m.Headers["redelivered"] = true
	}
	if id := d.Message.ID; from.Ack == AckAuto {
		ack := &frame.MessageAck{Destination: d.Destination, Consumer: d.Consumer, Kind: frame.AckIndividual, First: id, Last: id, Count: 1}
		o.autoAcks = o.encode(o.autoAcks, ack)
	} else {
		from.arrived++
		id.Text, id.Producer = strings.Clone(id.Text), id.Producer.Clone()
		m.tag = openWireTag{frame.DestinationOf(d.Destination.Address()), id, from.arrived}
	}
	o.deliver(m)
}

// destination reads a name as a broker reads it from a STOMP client. The members of a composite keep their schemes.
func (o *openWire) destination(text string) (frame.Destination, error) {
	kind := dialect.Kind{Scheme: message.Queue}
	var members []string
	for member := range strings.SplitSeq(text, ",") {
		var err error
		kind, member, err = dialect.ActiveMQ.Split(member, kind)
		if err != nil {
			return frame.Destination{}, err
		} else if kind.Private {
			member = o.temporary(kind.Scheme.Address(member))
		}
		members = append(members, string(kind.Scheme.Address(member)))
	}
	return frame.DestinationOf(message.Address(strings.Join(members, ","))), checkLength("the destination", text)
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

func (o *openWire) send(m *Message, confirmed bool) (confirm Confirm, err error) {
	out, err := toOpenWire(m, o.destination, time.Now())
	if err != nil {
		return nil, err
	}
	o.sent++
	out.Producer, out.ID = o.producer, frame.MessageID{Producer: o.producer, Sequence: o.sent}
	if confirmed {
		confirm = o.askResponse(out)
	}
	data := o.encode(nil, out)
	if limit := o.format.MaxFrameSize; limit > 0 && int64(len(data)) > limit { // ActiveMQ would hang up without a word.
		return nil, fmt.Errorf("the message takes %d bytes, and the broker allows %d: split it, or raise the broker's limit", len(data), limit)
	}
	return confirm, o.write(data)
}

func (o *openWire) subscribe(to *Subscription) error {
	from, err := o.destination(to.From)
	if err := cmp.Or(err, checkLength("the selector", to.Selector)); err != nil {
		return err
	}
	options := url.Values{}
	if to.Durable != "" {
		options.Set("consumer.sharedDurable", to.Durable)
	}
	if to.MarkReplayEnd {
		options.Set("consumer.replayEnd", "true")
	}
	if len(options) > 0 {
		from.Name += "?" + options.Encode()
	}
	id := o.producer
	id.Value = int64(len(o.consumers) + 1)
	o.consumers[to] = id
	o.register(id.String(), to)
	return o.writeCommands(&frame.ConsumerInfo{
		Header: unawaited, ID: id, Destination: from, Selector: to.Selector, Exclusive: to.Durable != "", DispatchAsync: true,
		Prefetch: int32(min(to.Prefetch, cmp.Or(to.Limit, to.Prefetch))),
	})
}

func (o *openWire) acknowledgement(m *Message, kind byte) *frame.MessageAck {
	tag := m.tag.(openWireTag)
	return &frame.MessageAck{Destination: tag.destination, Consumer: o.consumers[m.Subscription], Kind: kind, First: tag.id, Last: tag.id, Count: 1}
}

func (o *openWire) ack(messages []*Message) error {
	var data []byte
	for _, m := range messages {
		ack := o.acknowledgement(m, frame.AckIndividual)
		if from := m.Subscription; from.Ack == AckCumulative {
			ordinal := m.tag.(openWireTag).ordinal
			ack.Kind, ack.First, ack.Count = frame.AckConsumed, frame.MessageID{}, int32(ordinal-from.acked)
			from.acked = ordinal
		}
		data = o.encode(data, ack)
	}
	return o.write(data)
}

func (o *openWire) nack(m *Message, reason string) error {
	if reason == "" {
		return errors.New("OpenWire has no way to hand one message back: close the connection instead")
	}
	ack := o.acknowledgement(m, frame.AckPoison)
	ack.PoisonCause = &frame.Exception{Class: "java.lang.Throwable", Message: reason}
	return o.writeCommands(ack)
}

// disconnect tells the broker how far the caller has read, so that what was only prefetched is not marked as redelivered.
func (o *openWire) disconnect() error {
	var commands []frame.Command
	for subscription, id := range o.consumers {
		remove := &frame.RemoveInfo{Kind: frame.ConsumerID, Object: id, LastDelivered: frame.NoneDelivered}
		if tag, taken := subscription.lastTaken.(openWireTag); taken {
			remove.LastDelivered = tag.id.BrokerSequence
		}
		commands = append(commands, remove)
	}
	last := &frame.RemoveInfo{Kind: frame.ConnectionID, Object: frame.ID{Connection: o.producer.Connection}, LastDelivered: frame.NoneDelivered}
	confirm := o.askResponse(last)
	_ = o.writeCommands(append(commands, last)...) // The wait has the reason.
	err := confirm(context.Background())
	_ = o.writeCommands(&frame.ShutdownInfo{}) // It only keeps the broker from logging a broken connection.
	return err
}
