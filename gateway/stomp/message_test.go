package stomp_test

import (
	"bytes"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func inMilliseconds(d time.Duration) string {
	return strconv.FormatInt(time.Now().Add(d).UnixMilli(), 10)
}

func TestHeadersReachTheConsumer(t *testing.T) {
	c := start(t).dial()
	c.Subscribe(queue, "id", "s:1")
	c.Send(queue, "plain")
	plain := c.ReceiveText("plain")
	expectHeaders(t, plain, "destination", queue, "subscription", "s:1", "priority", "4", "expires", "0", "persistent", absent,
		"redelivered", absent, "content-length", absent, "ack", absent, "receipt", absent, "original-destination", absent)
	if plain.Get("timestamp") < inMilliseconds(-time.Hour) || !strings.HasPrefix(plain.Get("message-id"), "ID:") {
		t.Errorf("got %v", plain)
	}

	headers := []string{
		"persistent", "true", "priority", "7", "expires", inMilliseconds(time.Hour), "timestamp", "12", "type", "order", "browser", "lynx",
		"correlation-id", "c:1", "reply-to", "/topic/a:b", "content-type", "text/csv", "Colour", "red", "colour", " blue\n",
	}
	c.Send(queue, "full", append(headers, "colour", "again", "priority", "1", "JMSXGroupID", "g")...)
	expectHeaders(t, c.ReceiveText("full"), append(headers, "JMSXGroupID", absent)...)

	for sent, shown := range map[string]string{"99": "9", "-3": "0"} {
		c.Send(queue, "", "priority", sent, "reply-to", "bare")
		expectHeaders(t, c.Receive(), "priority", shown, "reply-to", "bare")
	}
}

func TestFirstRepeatCountsAmongManyHeaders(t *testing.T) {
	c := start(t).dial()
	var headers []string
	for i := range 900 {
		headers = append(headers, "h"+strconv.Itoa(i%300), strconv.Itoa(i))
	}
	c.Send(queue, "", headers...)
	c.Subscribe(queue)
	expectHeaders(t, c.Receive(), headers[:600]...)
}

var brokersOwn = []string{
	"ack", "redelivered", "delivery-count", "JMSXUserID", "scheduledJobId", "browser",
	" redelivered", "content-length\r",
}

func expectNothingForged(t *testing.T, f *frame.Frame) {
	t.Helper()
	for _, h := range f.Headers {
		if h.Value == "end" {
			t.Errorf("the producer forged %s", h.Name)
		}
	}
}

func TestProducerCannotForgeTheBrokersHeaders(t *testing.T) {
	c := start(t).dial()
	forged := []string{"message-id", "end", "subscription", "end"}
	for _, name := range brokersOwn {
		forged = append(forged, name, "end")
	}
	c.Send(queue, "", forged...)
	c.Subscribe(queue)
	expectNothingForged(t, c.Receive())
}

func TestEachSubscriberGetsItsOwnVersionsEscaping(t *testing.T) {
	b := start(t)
	var clients []*stomptest.Client
	for _, version := range append(versions, versions...) {
		c := b.dial("accept-version", version)
		c.Subscribe("/topic/a:b", "id", `s:\`+version)
		clients = append(clients, c)
	}
	clients[2].Send("/topic/a:b", "", "k", "a:b\\c\nadded:x")
	clients[0].Send("/topic/a:b", "", "path", ` D:\new `)
	for i, c := range clients {
		want := "a:b\\c\nadded:x"
		if i%3 == 0 {
			want = `a:b\c\nadded:x`
		}
		expectHeaders(t, c.Receive(), "destination", "/topic/a:b", "subscription", `s:\`+versions[i%3], "k", want, "added", absent)
		expectHeaders(t, c.Receive(), "path", `D:\new`)
	}
}

func TestContentLengthTellsBytesFromText(t *testing.T) {
	c := start(t).dial()
	c.Subscribe(queue)
	for _, sent := range []struct {
		body, length string
		headers      []string
	}{
		{"", "0", []string{"content-length", "0"}},
		{"a\x00\n\nb", "5", nil},
		{"ab", "2", []string{"amq-msg-type", "bytes"}},
		{"ab", absent, []string{"amq-msg-type", "text", "content-length", "2"}},
		{"a\x00", "2", []string{"amq-msg-type", "text"}},
	} {
		c.Send(queue, sent.body, sent.headers...)
		expectHeaders(t, c.ReceiveText(sent.body), "content-length", sent.length, "amq-msg-type", absent)
	}
}

func TestLongBodiesAreStreamedBothWays(t *testing.T) {
	b := start(t)
	producer, consumer := b.dial(), b.dial()
	consumer.Subscribe(queue + "," + topic)
	for _, size := range []int{64<<10 - 1, 64 << 10, 64<<10 + 1, 512 << 10, 512<<10 + 1, 3 << 20} {
		text := strings.Repeat("x", size%4) + strings.Repeat("🚀", size/4)
		binary := "\x00" + text[1:]
		for _, destination := range []string{queue, topic} {
			producer.Send(destination, text, "k", "v")
			producer.Send(destination, binary)
			expectHeaders(t, consumer.ReceiveText(text), "content-length", absent, "k", "v")
			expectHeaders(t, consumer.ReceiveText(binary), "content-length", strconv.Itoa(size))
		}
	}
}

func TestChunkedTextThatIsNoTextBecomesBytes(t *testing.T) {
	c := start(t).dial()
	c.Subscribe(queue)
	for _, flaw := range []string{"\xff.", "\x00.", "\xe2\x82"} {
		body := strings.Repeat("é", 1<<19) + flaw
		c.Send(queue, body, "amq-msg-type", "text")
		expectHeaders(t, c.ReceiveText(body), "content-length", strconv.Itoa(len(body)))
	}
}

func TestReceiptsNeverLandInsideALongMessage(t *testing.T) {
	b := start(t)
	c, body := b.dial(), bytes.Repeat([]byte("long"), 1<<20)
	c.Send(queue, string(body))
	c.Post(frame.New(frame.Subscribe, "id", "1", "destination", queue))
	for range 50 {
		c.Send("/queue/other", "")
	}
	c.ReceiveText(string(body))
}

func TestBodyPastTheLimitIsRefusedAndNotKept(t *testing.T) {
	b := start(t)
	c := b.dial()
	c.Post(stomptest.Message(queue, strings.Repeat("x", maxMessageSize+1), "receipt", "long"))
	expectHeaders(t, expectError(t, c, strconv.Itoa(maxMessageSize)), "receipt-id", "long")
	b.expectOnly(queue)
}

func TestHigherPriorityComesFirst(t *testing.T) {
	b := start(t)
	c := b.dial()
	for _, priority := range []string{"1", "4", "9"} {
		c.Send(queue, priority, "priority", priority)
	}
	c.Subscribe(queue)
	receiveAll(c, "9", "4", "1")
}

func TestExpiredMessageIsADeadLetterThatTellsItsStory(t *testing.T) {
	c, expires := start(t).dial(), inMilliseconds(50*time.Millisecond)
	c.Subscribe(deadLetters, "selector", `"original-destination" = 'queue://q'`)
	c.Send(queue, "stale", "expires", expires, "persistent", "true", "k", "v")
	dead := c.ReceiveText("stale")
	expectHeaders(t, dead, "destination", deadLetters, "original-destination", queue, "originalExpiration", expires, "expires", "0", "k", "v")
	if dead.Get("dlqDeliveryFailureCause") == "" || dead.Get("dlqTime") < expires {
		t.Errorf("got %v", dead)
	}
}

func TestScheduledMessageIsDelayedAndRepeated(t *testing.T) {
	c, since := start(t).dial(), time.Now()
	c.Subscribe(queue)
	c.Send(queue, "later", "AMQ_SCHEDULED_DELAY", "200", "AMQ_SCHEDULED_PERIOD", "50", "AMQ_SCHEDULED_REPEAT", "2")
	copies := receiveAll(c, "later", "later", "later")
	if waited := time.Since(since); waited < 295*time.Millisecond {
		t.Errorf("the last copy came after %v", waited)
	}
	expectHeaders(t, copies[1], "scheduledJobId", copies[0].Get("scheduledJobId"), "AMQ_SCHEDULED_DELAY", absent)
	if copies[0].Get("message-id") == copies[1].Get("message-id") {
		t.Error("two copies have one id")
	}
	c.ExpectNothing(150 * time.Millisecond)
}

func TestGroupStaysWithOneConsumer(t *testing.T) {
	c := start(t).dial()
	c.Subscribe(queue, "id", "a")
	c.Subscribe(queue, "id", "b")
	owners := map[string]string{}
	for group := range strings.SplitSeq("xxyxyyxy", "") {
		c.Send(queue, group, "JMSXGroupID", group)
		owner := c.ReceiveText(group).Get("subscription")
		if before := owners[group]; before != "" && before != owner {
			t.Fatalf("group %s moved from %s to %s", group, before, owner)
		}
		owners[group] = owner
	}
}

func TestNegativeSequenceFreesAGroup(t *testing.T) {
	c := start(t).dial()
	c.Subscribe(queue, "id", "first", "selector", "n = 1")
	c.Subscribe(queue, "id", "second", "selector", "n = 2")
	c.Send(queue, "last", "n", "1", "JMSXGroupID", "g", "JMSXGroupSeq", "-1")
	c.Send(queue, "anew", "n", "2", "JMSXGroupID", "g")
	expectHeaders(t, receiveAll(c, "last", "anew")[1], "subscription", "second")
}
