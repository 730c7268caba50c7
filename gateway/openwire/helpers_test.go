package openwire_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/jmstype"
	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
)

const (
	maxMessageSize = 8 << 20
	patience       = 30 * time.Second
)

var (
	orders      = queue("orders")
	news        = topic("news")
	deadLetters = queue("ActiveMQ.DLQ")
	// javaFormat is what Java's client asks for by default.
	javaFormat = frame.Format{Version: frame.MaxVersion, Tight: true, StackTraces: true, CacheSize: 1024}
)

func queue(name string) frame.Destination { return frame.Destination{Type: frame.Queue, Name: name} }
func topic(name string) frame.Destination { return frame.Destination{Type: frame.Topic, Name: name} }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// broker is a real node and its gateway, in the test's own process.
type broker struct {
	t                     testing.TB
	node                  *engine.Node
	openwire, stomp, amqp string
}

func start(t testing.TB, options ...func(*engine.Config, *gateway.Config)) *broker {
	t.Helper()
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	nodeConfig := engine.Config{Dir: t.TempDir(), Name: "test", Log: log}
	config := gateway.Config{Limits: gateway.Limits{MaxMessageSize: maxMessageSize}, Log: log}
	for _, option := range options {
		option(&nodeConfig, &config)
	}
	node, err := engine.Open(nodeConfig)
	must(t, err)
	running, stop := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- node.Run(running) }()
	if late, ok := config.Leader.(*lateLeader); ok {
		late.Leader = node
	} else {
		config.Leader = node
	}
	config.Delete = func(ctx context.Context, address message.Address) (int64, error) {
		outcome, err := node.Broker().Delete(ctx, address)
		return outcome.Count, err
	}
	front := gateway.Start(config)
	t.Cleanup(func() {
		defer stop()
		must(t, front.Stop(running))
		stop()
		must(t, <-stopped)
	})
	listen := func(protocol string) string {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		front.Listen(protocol, listener)
		return listener.Addr().String()
	}
	return &broker{t, node, listen(gateway.OpenWire), listen(gateway.STOMP), listen(gateway.AMQP)}
}

// client speaks OpenWire as Java's client does, one command at a time.
type client struct {
	t       testing.TB
	socket  net.Conn
	encoder frame.Encoder
	reader  *frame.Reader
	info    frame.ConnectionInfo
	offer   *frame.WireFormatInfo // the broker's
	broker  *frame.BrokerInfo     // the last that it has read

	lastCommand int32
	lastID      int64
	waiting     []frame.Command // what came while it waited for a response
}

var connections atomic.Int64

// open connects and negotiates, without logging in.
func (b *broker) open(wish frame.WireFormatInfo) *client {
	b.t.Helper()
	socket, err := net.Dial("tcp", b.openwire)
	must(b.t, err)
	b.t.Cleanup(func() { socket.Close() })
	id := fmt.Sprintf("ID:test-%d:1", connections.Add(1))
	c := &client{t: b.t, socket: socket, reader: frame.NewReader(socket, 2*maxMessageSize), info: frame.ConnectionInfo{ID: id, ClientID: id}}
	c.post(&wish)
	c.offer = expect[*frame.WireFormatInfo](c)
	c.encoder.Format, _ = frame.Negotiate(&wish, c.offer)
	c.reader.Format = c.encoder.Format
	return c
}

// dial logs in with Java's default format.
func (b *broker) dial(options ...func(*frame.ConnectionInfo)) *client {
	b.t.Helper()
	c := b.open(frame.WireFormatInfo{Format: javaFormat})
	for _, option := range options {
		option(&c.info)
	}
	c.request(&c.info)
	return c
}

func (c *client) post(command frame.Command) {
	c.t.Helper()
	c.lastCommand++
	command.Head().CommandID = c.lastCommand
	c.write(c.encoder.Append(nil, command))
}

func (c *client) write(wire []byte) {
	c.t.Helper()
	must(c.t, c.socket.SetWriteDeadline(time.Now().Add(patience)))
	_, err := c.socket.Write(wire)
	must(c.t, err)
}

// read returns a copy of the next command, made by writing and reading it once more.
func (c *client) read() (frame.Command, error) {
	must(c.t, c.socket.SetReadDeadline(time.Now().Add(patience)))
	command, err := c.reader.Read()
	if err != nil {
		return nil, err
	}
	format := frame.Format{Version: frame.MaxVersion}
	command, _, err = (&frame.Decoder{Format: format}).Next((&frame.Encoder{Format: format}).Append(nil, command))
	if broker, ok := command.(*frame.BrokerInfo); ok {
		c.broker = broker
		return c.read()
	}
	return command, err
}

// expect returns the next command, which must be of that type.
func expect[T frame.Command](c *client) T {
	c.t.Helper()
	var command frame.Command
	var err error
	if len(c.waiting) > 0 {
		command, c.waiting = c.waiting[0], c.waiting[1:]
	} else {
		command, err = c.read()
	}
	wanted, ok := command.(T)
	if !ok {
		c.t.Fatalf("got %s (%v), want a %T", describe(command), err, wanted)
	}
	return wanted
}

func describe(command frame.Command) string {
	switch command := command.(type) {
	case *frame.MessageDispatch:
		return fmt.Sprintf("a dispatch of %.300v", fmt.Sprintf("%+v", command.Message))
	case *frame.ConnectionError:
		return command.Err.Error()
	}
	return fmt.Sprintf("%T %+[1]v", command)
}

// ask sends a command and waits for its response.
func (c *client) ask(command frame.Command) *frame.Response {
	c.t.Helper()
	command.Head().ResponseRequired = true
	c.post(command)
	for {
		next, err := c.read()
		must(c.t, err)
		if response, ok := next.(*frame.Response); ok && response.Correlation == c.lastCommand {
			return response
		}
		c.waiting = append(c.waiting, next)
	}
}

// request is ask for a command that must succeed.
func (c *client) request(command frame.Command) *frame.Response {
	c.t.Helper()
	response := c.ask(command)
	if response.Err != nil {
		c.t.Fatalf("%s was refused: %v", frame.Name(command), response.Err)
	}
	return response
}

// refused is ask for a command that must fail with a class of exception, and with a text that gives the cause.
func (c *client) refused(command frame.Command, class, cause string) {
	c.t.Helper()
	expectException(c.t, c.ask(command).Err, class, cause)
}

func expectException(t testing.TB, got *frame.Exception, class, cause string) {
	t.Helper()
	if got == nil || !strings.HasSuffix(got.Class, "."+class) || !strings.Contains(got.Message, cause) {
		t.Fatalf("got the exception %v, want a %s about %q", got, class, cause)
	}
}

// expectEnd requires that the broker closes the socket, with nothing more to say.
func (c *client) expectEnd() {
	c.t.Helper()
	if command, err := c.read(); !errors.Is(err, io.EOF) || len(c.waiting) > 0 {
		c.t.Fatalf("got %s (%v) after %d other commands, want the end", describe(command), err, len(c.waiting))
	}
}

// expectNothing shows that nothing is on its way. Deliveries may follow the response that covers their cause, so it asks twice.
func (c *client) expectNothing() {
	c.t.Helper()
	for range 2 {
		c.send(queue("elsewhere"), "")
	}
	if len(c.waiting) > 0 {
		c.t.Fatalf("got %s, want nothing", describe(c.waiting[0]))
	}
}

func (c *client) newID() frame.ID {
	c.lastID++
	return frame.ID{Connection: c.info.ID, Session: 1, Value: c.lastID}
}

// text makes a persistent text message, from a producer that the client has not opened.
func (c *client) text(to frame.Destination, text string) *frame.Message {
	producer := frame.ID{Connection: c.info.ID, Session: 1}
	c.lastID++
	text = jmstype.Encode(text)
	return &frame.Message{Type: frame.TextMessage, Producer: producer, ID: frame.MessageID{Producer: producer, Sequence: c.lastID},
		Destination: to, Persistent: true, Priority: 4, Content: append(binary.BigEndian.AppendUint32(nil, uint32(len(text))), text...)}
}

func textOf(m *frame.Message) string {
	if m == nil || len(m.Content) < 4 {
		return "<none>"
	}
	return jmstype.Decode(m.Content[4:])
}

// propertiesOf returns a message's properties by name.
func propertiesOf(m *frame.Message) map[string]jmstype.Value { return mapOf(m.Properties) }

func mapOf(encoded []byte) map[string]jmstype.Value {
	values := map[string]jmstype.Value{}
	for r := jmstype.ReadMap(encoded); r.More(); {
		name := r.Key()
		values[name] = r.Next()
	}
	return values
}

func (c *client) send(to frame.Destination, texts ...string) {
	c.t.Helper()
	for _, text := range texts {
		c.request(c.text(to, text))
	}
}

func (c *client) consumerInfo(from frame.Destination, options ...func(*frame.ConsumerInfo)) *frame.ConsumerInfo {
	info := &frame.ConsumerInfo{ID: c.newID(), Destination: from, Prefetch: 1000}
	for _, option := range options {
		option(info)
	}
	return info
}

func (c *client) consume(from frame.Destination, options ...func(*frame.ConsumerInfo)) frame.ID {
	c.t.Helper()
	info := c.consumerInfo(from, options...)
	c.request(info)
	return info.ID
}

func prefetch(n int32) func(*frame.ConsumerInfo) {
	return func(info *frame.ConsumerInfo) { info.Prefetch = n }
}

// receive requires that messages with these texts come next. "<none>" stands for a dispatch without a message.
func (c *client) receive(texts ...string) (dispatches []*frame.MessageDispatch) {
	c.t.Helper()
	for _, text := range texts {
		d := expect[*frame.MessageDispatch](c)
		if got := textOf(d.Message); got != text {
			c.t.Fatalf("got the text %.80q, want %.80q", got, text)
		}
		dispatches = append(dispatches, d)
	}
	return dispatches
}

// ack makes an acknowledgement of a run of one consumer's deliveries.
func ack(kind byte, run ...*frame.MessageDispatch) *frame.MessageAck {
	last := run[len(run)-1]
	return &frame.MessageAck{Kind: kind, Consumer: last.Consumer, Destination: last.Destination,
		First: run[0].Message.ID, Last: last.Message.ID, Count: int32(len(run))}
}

func (c *client) closeConsumer(id frame.ID, lastDelivered int64) {
	c.t.Helper()
	c.request(&frame.RemoveInfo{Kind: frame.ConsumerID, Object: id, LastDelivered: lastDelivered})
}

// holds shows what a queue holds, as "text" or "text:count", without waiting: it browses up to the end.
func (b *broker) holds(from frame.Destination, want ...string) {
	b.t.Helper()
	c := b.dial()
	defer c.socket.Close()
	c.consume(from, func(info *frame.ConsumerInfo) { info.Browser = true })
	var got []string
	for d := expect[*frame.MessageDispatch](c); d.Message != nil; d = expect[*frame.MessageDispatch](c) {
		got = append(got, strings.TrimSuffix(fmt.Sprintf("%s:%d", textOf(d.Message), d.RedeliveryCounter), ":0"))
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		b.t.Fatalf("%s holds %.80q, want %q", from.Name, got, want)
	}
}
