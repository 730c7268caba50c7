package openwire_test

import (
	"bytes"
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine"
	"github.com/sluicemq/sluice/engine/message/jmstype"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func TestEveryTypeOfMessageArrivesAsItWasSent(t *testing.T) {
	c := start(t).dial()
	c.consume(orders)
	long := bytes.Repeat([]byte("0123456789"), 300_000)
	for kind := frame.PlainMessage; kind <= frame.BlobMessage; kind++ {
		for _, content := range [][]byte{nil, {}, []byte("short"), long[:100_000], long} {
			sent := c.text(orders, "")
			sent.Type, sent.Content, sent.Compressed = kind, content, len(content)%2 == 1
			sent.ID.Text, sent.CorrelationID, sent.JMSType, sent.GroupSequence = "ID:own", "😀\x00", "order", 7
			sent.ReplyTo, sent.OriginalDestination, sent.Priority, sent.Persistent = news, queue("before"), 9, kind%2 == 0
			sent.Timestamp, sent.Expiration = int64(len(content)), time.Now().Add(time.Hour).UnixMilli()
			sent.Properties = jmstype.Writer(nil).Count(2).Key("size").Int(jmstype.Short, 5).Key("name").String("é😀")
			if kind == frame.BlobMessage {
				sent.BlobURL, sent.BlobMIMEType = "file:/blob", "a/b"
			}
			c.request(sent)
			d := expect[*frame.MessageDispatch](c)
			c.request(ack(frame.AckConsumed, d))
			got := d.Message
			got.Header, got.ID.BrokerSequence, got.BrokerInTime, got.BrokerOutTime = sent.Header, 0, 0, 0
			if !reflect.DeepEqual(got, sent) {
				got.Content, sent.Content = got.Content[:min(len(got.Content), 9)], content[:min(len(content), 9)]
				t.Fatalf("with %d bytes, got %+v\nwant %+v", len(content), got, sent)
			}
		}
	}
}

func TestRefusedLongMessageIsReadToItsEnd(t *testing.T) {
	b := start(t)
	c := b.open(frame.WireFormatInfo{Format: frame.Format{Version: frame.MaxVersion, NoSize: true}})
	c.request(&c.info)
	c.refused(c.text(orders, strings.Repeat("x", maxMessageSize)), "ResourceAllocationException", "max-message-size")
	c.refused(c.text(queue("a.>.b"), strings.Repeat("x", 1<<20)), "InvalidDestinationException", "must come last")
	c.send(orders, "next")
	b.holds(orders, "next")
}

func TestCopiesSayWhereTheyWereSent(t *testing.T) {
	c := start(t).dial()
	mixed := topic("queue://orders,news,queue://other")
	for _, route := range [][3]frame.Destination{
		{mixed, news, queue("orders,topic://news,other")}, {topic("VirtualTopic.a"), queue("Consumer.x.VirtualTopic.a"), topic("VirtualTopic.a")},
	} {
		consumer := c.consume(route[1])
		c.send(route[0], "a")
		m := c.receive("a")[0].Message
		original := m.OriginalDestination
		if m.Destination != route[1] || original != route[2] {
			t.Errorf("sent to %v, it came from %v and first from %v", route[0], m.Destination, original)
		}
		c.closeConsumer(consumer, frame.NoneDelivered)
	}
	c.consume(queue("orders.>.>"))
	if from := c.receive("a")[0].Destination; from != orders {
		t.Errorf("the wildcard's message came from %v", from)
	}
}

func TestReplyToThatJavaCannotParseIsNotPassedOn(t *testing.T) {
	b := start(t)
	c, stomp := b.dial(), stomptest.Dial(t, b.stomp)
	c.consume(orders)
	for replyTo, want := range map[string]frame.Destination{"/topic/news": news, "orders?a=%zz": orders, "?": {}, "a,topic://": {}} {
		stomp.Send("/queue/orders", "a", "reply-to", replyTo)
		if got := c.receive("a")[0].Message.ReplyTo; got != want {
			t.Errorf("reply-to %q became %v, want %v", replyTo, got, want)
		}
	}
}

func TestSelectorPicksAListedJobByItsSchedule(t *testing.T) {
	c := start(t).dial()
	for text, delay := range map[string]int64{"soon": 600_000, "late": 900_000} {
		m := c.text(orders, text)
		m.Properties = jmstype.Writer(nil).Count(1).Key("AMQ_SCHEDULED_DELAY").Int(jmstype.Long, delay)
		c.request(m)
	}
	c.consume(news, func(info *frame.ConsumerInfo) { info.Selector = "AMQ_SCHEDULED_DELAY = 900000 AND sluiceDue > 0" })
	browse := c.text(frame.Destination{Type: news.Type, Name: "ActiveMQ.Scheduler.Management"}, "")
	browse.ReplyTo, browse.Properties = news, jmstype.Writer(nil).Count(1).Key("AMQ_SCHEDULER_ACTION").String("BROWSE")
	c.request(browse)
	c.receive("late")
	c.expectNothing()
}

func TestRepeatedMessageHasItsOwnIDsAndNoSchedule(t *testing.T) {
	c := start(t).dial()
	c.consume(orders)
	m := c.text(orders, "a")
	m.Properties = jmstype.Writer(nil).Count(3).Key("AMQ_SCHEDULED_PERIOD").Int(jmstype.Long, 10).Key("own").Bool(true).
		Key("AMQ_SCHEDULED_REPEAT").Int(jmstype.Int, 2)
	c.request(m)
	ids := map[frame.MessageID]bool{}
	for _, d := range c.receive("a", "a", "a") {
		ids[frame.MessageID{Producer: d.Message.ID.Producer, Sequence: d.Message.ID.Sequence}] = true
		if got := propertiesOf(d.Message); len(got) != 2 || got["own"].Int() != 1 || got["scheduledJobId"].Code != jmstype.String {
			t.Fatalf("the properties are %v", got)
		}
	}
	if len(ids) != 3 {
		t.Fatalf("the ids are %v", ids)
	}
	m = c.text(orders, "a")
	m.Properties = jmstype.Writer(nil).Count(1).Key("AMQ_SCHEDULED_DELAY").String("soon")
	c.refused(m, "MessageFormatException", `AMQ_SCHEDULED_DELAY "soon"`)
}

func TestFirstMessageOfAGroupIsMarked(t *testing.T) {
	c := start(t).dial()
	c.consume(orders)
	for i, want := range []bool{true, false, false, true} {
		m := c.text(orders, "a")
		m.GroupID, m.GroupSequence = "group", int32(1-i%3) // The third ends the group.
		c.request(m)
		if got := c.receive("a")[0].Message; got.GroupID != "group" || got.FirstOfGroup != want {
			t.Fatalf("message %d is of group %q, first: %v", i, got.GroupID, got.FirstOfGroup)
		}
	}
}

func TestWindowOpensOnlyAsAFullQueueTakesMessages(t *testing.T) {
	b := start(t, func(config *engine.Config, _ *gateway.Config) {
		p, err := policy.New("queue://orders")
		must(t, err)
		must(t, p.Set("max-length", "1"))
		set, err := policy.Set{}.With(p)
		must(t, err)
		config.Policies = &set
	})
	c, reader := b.dial(), b.dial()
	info := &frame.ProducerInfo{ID: frame.ID{Connection: c.info.ID, Session: 1}, Destination: orders, Window: 2000}
	c.request(info)
	expectAck := func(size int32) {
		t.Helper()
		if got := expect[*frame.ProducerAck](c); got.Producer != info.ID || got.Size != size {
			t.Fatalf("got %+v, want %d bytes", got, size)
		}
	}
	c.post(c.text(orders, "a"))
	expectAck(1024 + 4 + 1)
	c.post(c.text(orders, "bb"))
	c.expectNothing()
	reader.consume(orders)
	reader.request(ack(frame.AckConsumed, reader.receive("a")...))
	expectAck(1024 + 4 + 2)
	c.post(c.text(queue("a.>.b"), ""))
	expectAck(1024 + 4)
	expect[*frame.ConnectionError](c)
}

const window = 500

// pipeline returns a step in which a client sends a window of messages to itself and acknowledges them.
func pipeline(t testing.TB) (round func()) {
	c := start(t).dial()
	m := c.text(orders, strings.Repeat("x", 100))
	m.ResponseRequired, m.ReplyTo, m.Properties = true, news, jmstype.Writer(nil).Count(1).Key("when").String("12:30")
	c.request(&frame.ProducerInfo{ID: m.Producer, Destination: orders})
	acknowledgement := &frame.MessageAck{Kind: frame.AckConsumed, Consumer: c.consume(orders), Destination: orders, Count: 1}
	var wire []byte
	return func() {
		for range window {
			wire = c.encoder.Append(wire, m)
		}
		c.write(wire)
		wire = wire[:0]
		must(t, c.socket.SetReadDeadline(time.Now().Add(patience)))
		for range 2 * window {
			command, err := c.reader.Read()
			if err != nil {
				t.Fatal(err)
			}
			if d, ok := command.(*frame.MessageDispatch); ok {
				acknowledgement.First, acknowledgement.Last = d.Message.ID, d.Message.ID
				wire = c.encoder.Append(wire, acknowledgement)
			}
		}
	}
}

// allocations is how many objects have been allocated during calls of the protocol, by it or by the session.
func allocations() (total int64) {
	runtime.GC() // This publishes the profile.
	n, _ := runtime.MemProfile(nil, true)
	records := make([]runtime.MemProfileRecord, 2*n+100)
	n, _ = runtime.MemProfile(records, true)
	inProtocol := func(pc uintptr) bool { return strings.Contains(runtime.FuncForPC(pc).Name(), "gateway/openwire.") }
	for _, record := range records[:n] {
		if slices.ContainsFunc(record.Stack(), inProtocol) {
			total += record.AllocObjects
		}
	}
	return total
}

func TestSendDispatchAckAndResponseAllocateNothingEach(t *testing.T) {
	defer func(rate int) { runtime.MemProfileRate = rate }(runtime.MemProfileRate)
	runtime.MemProfileRate = 1
	const rounds = 10
	round := pipeline(t)
	round()
	before := allocations()
	for range rounds {
		round()
	}
	// Buffers are allocated for each batch.
	if each := float64(allocations()-before) / (rounds * window); each > 0.5 {
		t.Errorf("there are %.3f allocations for each message", each)
	}
}

func BenchmarkSendDispatchAckAndResponse(b *testing.B) {
	round := pipeline(b)
	b.ReportAllocs()
	b.ResetTimer()
	for range b.N/window + 1 {
		round()
	}
}

func TestMessagesThatAreNearlyAlikeKeepTheirDifferences(t *testing.T) {
	b := start(t)
	changes := []func(*frame.Message){
		func(m *frame.Message) { m.Content = bytes.Repeat([]byte("x"), 70_000) },
		func(m *frame.Message) { m.Timestamp, m.Expiration = 1, 1<<50 },
		func(m *frame.Message) { m.Properties = jmstype.Writer(nil).Count(1).Key("a").Bool(true) },
		func(m *frame.Message) { m.Properties = jmstype.Writer(nil).Count(1).Key("a").String("longer") },
		func(m *frame.Message) { m.Timestamp = 2 },
		func(m *frame.Message) { m.Priority = 5 },
		func(m *frame.Message) { m.Persistent = false },
		func(m *frame.Message) { m.ReplyTo = results },
		func(m *frame.Message) { m.CorrelationID = "one" },
		func(m *frame.Message) { m.Destination.Name += ".more" },
		func(m *frame.Message) { m.Properties = nil },
	}
	for i, format := range []frame.Format{javaFormat, {Version: 1}, {Version: 6, Tight: true, NoSize: true}} {
		c := b.open(frame.WireFormatInfo{Format: format})
		c.request(&c.info)
		sent := c.text(topic(strconv.Itoa(i)), "a")
		c.consume(topic(sent.Destination.Name + ".>"))
		for _, change := range changes {
			change(sent)
			for range 3 {
				sent.ID.Sequence++
				c.request(sent)
				got := c.take()
				got.Header, got.ID.BrokerSequence, got.BrokerInTime, got.BrokerOutTime = sent.Header, 0, 0, 0
				if !reflect.DeepEqual(got, sent) {
					t.Fatalf("in the format %+v, got %s\nwant %s", format, describe(&frame.MessageDispatch{Message: got}), describe(&frame.MessageDispatch{Message: sent}))
				}
			}
		}
	}
}

func TestConsumersThatOverflowTheCacheEachGetTheirOwn(t *testing.T) {
	c := start(t).dial()
	consumers := map[frame.Destination]frame.ID{}
	for i := range 40 {
		to := topic(strconv.Itoa(i))
		consumers[to] = c.consume(to)
	}
	for range 2 {
		for to, consumer := range consumers {
			c.send(to, "a", "b", "c")
			for _, d := range c.receive("a", "b", "c") {
				if d.Consumer != consumer || d.Message.Destination != to {
					t.Fatalf("consumer %v got a message from %v, want %v and %v", d.Consumer, d.Message.Destination, consumer, to)
				}
			}
		}
	}
}
