package load

import (
	"fmt"
	"strconv"
	"time"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/jmstype"
	"github.com/sluicemq/sluice/engine/packed"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
	"github.com/sluicemq/sluice/internal/client"
)

// openWireFormat is what Java's client asks for by default, so that the broker has the same work to do.
var openWireFormat = frame.WireFormatInfo{Format: frame.Format{Version: frame.MaxVersion, Tight: true, CacheSize: 1024}}

// ackEvery is for a consumer that is not to acknowledge each message. It is under ActiveMQ's page of 200, since a queue
// there that has fallen behind may wait for an acknowledgement before it sends the next page.
const ackEvery = 100

// mostUnacked is for all of a connection's consumers together, since a broker must keep what they hold.
const mostUnacked = 10_000

// openWire speaks OpenWire, with one session. It asks for no heart-beats.
type openWire struct {
	*Conn
	encoder   frame.Encoder
	decoder   frame.Decoder
	responses answers
	session   frame.ID
	left      bool // The broker has answered our leaving.
	repeats   bool // The broker is Artemis, which answers some sends twice when several are under way.

	marks        []frame.Message // For each of Options.Marks, it has a message with only those fields.
	senders      int64
	transactions int64
	suffix       []byte // It holds the fields that follow a message's content while that is written.

	consumers []*openWireConsumer // A consumer's id has its index plus one.
	due       []*openWireConsumer // These acknowledge at the end of the read.
	ackAfter  int                 // A consumer is due once it has had so many messages.
	ack       frame.MessageAck
	held      []frame.MessageAck // These wait for a transaction.
}

// openWireConsumer has what a cumulative acknowledgement needs.
type openWireConsumer struct {
	id          frame.ID
	destination frame.Destination
	unacked     int
	first, last keptID // Artemis needs both.
}

// keptID is a message's id whose strings point into its own text, since the input does not last.
type keptID struct {
	frame.MessageID
	text []byte
}

func (k *keptID) set(id *frame.MessageID) {
	k.MessageID, k.text = *id, append(append(k.text[:0], id.Text...), id.Producer.Connection...)
	k.Text, k.Producer.Connection = packed.Text(k.text[:len(id.Text)]), packed.Text(k.text[len(id.Text):])
}

func newOpenWire(c *Conn) protocol { return &openWire{Conn: c} }

func (o *openWire) write(command frame.Command) { o.out = o.encoder.Append(o.out, command) }

// expect asks for a response to a command, at which then is called.
func (o *openWire) expect(command frame.Command, then func([]byte)) {
	*command.Head() = frame.Header{CommandID: int32(o.responses.expect(then)), ResponseRequired: true}
}

// request writes a command whose response the owner waits for.
func (o *openWire) request(command frame.Command) {
	o.asked++
	o.expect(command, o.onAnswer)
	o.write(command)
}

func (o *openWire) greet() {
	o.asked++
	o.decoder.Limit = o.Size + overhead
	o.write(&openWireFormat)
}

func (o *openWire) logIn(theirs *frame.WireFormatInfo) {
	o.encoder.Format, _ = frame.Negotiate(&openWireFormat, theirs)
	o.decoder.Format = o.encoder.Format
	o.decoder.MaxFrameSize = 0 // A delivery is longer than the frame that sent its message.
	login := o.server.ConnectionInfo("")
	if o.Durable {
		login.ClientID = o.Name
	}
	o.session = frame.ID{Connection: login.ID, Session: 1}
	o.expect(login, func([]byte) {
		o.write(&frame.SessionInfo{ID: o.session})
		o.asked--
	})
	o.write(login)
}

func (o *openWire) member(number int64) frame.ID {
	return frame.ID{Connection: o.session.Connection, Session: o.session.Session, Value: number}
}

func (o *openWire) subscribe(to Subscription) {
	c := &openWireConsumer{id: o.member(int64(len(o.consumers) + 1)), destination: frame.DestinationOf(message.Address(to.Address))}
	info := &frame.ConsumerInfo{ID: c.id, Destination: c.destination, Prefetch: int32(o.Prefetch), Selector: to.Selector, DispatchAsync: true}
	if o.Durable {
		info.Subscription = strconv.Itoa(len(o.consumers))
	}
	o.consumers = append(o.consumers, c)
	o.ackAfter = 1
	if !o.Ack { // OpenWire cannot do without acknowledgements, so the nearest thing is to send few.
		o.ackAfter = max(min(o.Prefetch/2, ackEvery, mostUnacked/len(o.consumers)), 1)
	}
	o.request(info)
}

func (o *openWire) leave() {
	for i, c := range o.consumers {
		o.acknowledge(c)
		if o.Durable && o.Discard {
			o.request(&frame.RemoveInfo{Kind: frame.ConsumerID, Object: c.id, LastDelivered: frame.UnknownDelivered})
			o.request(&frame.RemoveSubscriptionInfo{Connection: o.session.Connection, ClientID: o.Name, Subscription: strconv.Itoa(i)})
		}
	}
	last := &frame.RemoveInfo{Kind: frame.ConnectionID, Object: frame.ID{Connection: o.session.Connection}, LastDelivered: frame.UnknownDelivered}
	o.expect(last, func([]byte) {
		o.write(&frame.ShutdownInfo{}) // Sent any sooner, it may make ActiveMQ close the socket before it has answered.
		o.flush()
		o.left = true
	})
	o.write(last)
}

func (o *openWire) consume(input []byte) (used int, err error) {
	for err == nil {
		command, n, fault := o.decoder.Next(input[used:])
		if command == nil {
			err = fault
			break
		}
		used += n
		err = o.onCommand(command)
	}
	for i := 0; i < len(o.due) && !o.leaving; i++ {
		o.acknowledge(o.due[i])
	}
	o.due = o.due[:0]
	return used, err
}

func (o *openWire) onCommand(command frame.Command) error {
	switch command := command.(type) {
	case *frame.MessageDispatch:
		return o.onDispatch(command)
	case *frame.WireFormatInfo:
		o.logIn(command)
	case *frame.BrokerInfo:
		o.repeats = client.IsArtemis(command)
	case *frame.Response:
		if request := uint32(command.Correlation); command.Err == nil && !o.responses.answer(request, request, nil) && !o.repeats {
			return fmt.Errorf("the broker answered the command %d twice, or unasked", request)
		} else if o.left {
			return errLeft
		}
	}
	return client.OpenWireFailure(command)
}

func (o *openWire) onDispatch(d *frame.MessageDispatch) error {
	index := d.Consumer.Value - 1
	if index < 0 || index >= int64(len(o.consumers)) || d.Message == nil {
		return fmt.Errorf("the broker sent the consumer %d a delivery that it never asked for", d.Consumer.Value)
	}
	c := o.consumers[index]
	if c.unacked == 0 {
		c.first.set(&d.Message.ID)
	}
	c.last.set(&d.Message.ID)
	c.unacked++
	if o.Transact {
		o.held = append(o.held, c.takeAck())
		c.first, c.last = keptID{}, keptID{} // The acknowledgement keeps their text.
	} else if c.unacked == o.ackAfter {
		o.due = append(o.due, c)
	}
	o.batch = append(o.batch, Delivery{int(index), d.Message.Content})
	return nil
}

func (o *openWire) acknowledge(c *openWireConsumer) {
	if c.unacked > 0 {
		o.ack = c.takeAck()
		o.write(&o.ack)
	}
}

func (c *openWireConsumer) takeAck() frame.MessageAck {
	count := int32(c.unacked)
	c.unacked = 0
	return frame.MessageAck{Destination: c.destination, Consumer: c.id, Kind: frame.AckConsumed, First: c.first.MessageID, Last: c.last.MessageID, Count: count}
}

type openWireSender struct {
	tally
	conn              *openWire
	message           frame.Message // It is filled in again for each send.
	step              frame.TransactionInfo
	confirm, finished func([]byte)
}

func (o *openWire) sender(address string) Sender {
	for _, m := range o.Marks[len(o.marks):] {
		o.marks = append(o.marks, o.fields(m))
	}
	o.senders++
	id, to := o.member(o.senders), frame.DestinationOf(message.Address(address))
	o.request(&frame.ProducerInfo{ID: id, Destination: to})
	s := &openWireSender{conn: o, message: frame.Message{
		Type: frame.BytesMessage, Producer: id, ID: frame.MessageID{Producer: id}, Destination: to, Persistent: o.Persistent, Omitted: o.Size,
		Timestamp: time.Now().UnixMilli(),
	}}
	s.confirm, s.finished = s.onConfirm, s.onCommit
	return s
}

func (o *openWire) fields(m Marks) frame.Message {
	fields := frame.Message{Priority: message.DefaultPriority, GroupID: m.Group}
	if m.Priority != nil {
		fields.Priority = *m.Priority
	}
	var properties jmstype.Writer
	count := 0
	if m.Part != "" {
		properties = properties.Key(PartProperty).String(m.Part)
		count++
	}
	if o.Delay > 0 {
		properties = properties.Key(delayProperty).Int(jmstype.Long, o.Delay.Milliseconds())
		count++
	}
	if count > 0 {
		fields.Properties = append(jmstype.Writer{}.Count(count), properties...)
	}
	return fields
}

func (s *openWireSender) Ready() bool { return !s.committing }

func (s *openWireSender) Send(marks int, head, tail []byte) {
	c, m := s.conn, &s.message
	if c.Transact {
		s.uncommitted++
		if s.uncommitted == 1 {
			s.begin()
		}
	}
	if c.Confirm {
		c.expect(m, s.confirm)
	}
	fields := &c.marks[marks]
	m.Priority, m.GroupID, m.Properties = fields.Priority, fields.GroupID, fields.Properties
	m.ID.Sequence++
	out, contentAt := c.encoder.AppendAround(c.out, m)
	c.suffix = append(c.suffix[:0], out[contentAt:]...)
	c.out = append(append(append(out[:contentAt], head...), tail...), c.suffix...)
}

func (s *openWireSender) begin() {
	c := s.conn
	c.transactions++
	s.message.Transaction = frame.TransactionID{Type: frame.LocalTransaction, Connection: c.session.Connection, Value: c.transactions}
	s.step = frame.TransactionInfo{Connection: c.session.Connection, ID: s.message.Transaction, Step: frame.Begin}
	c.write(&s.step)
}

func (s *openWireSender) Commit() {
	s.committing = true
	if c := s.conn; len(c.held) > 0 {
		c.held[0].Transaction = s.message.Transaction
		c.write(&c.held[0])
		c.held = c.held[1:]
	}
	s.step.Step = frame.CommitOnePhase
	s.conn.expect(&s.step, s.finished)
	s.conn.write(&s.step)
}
