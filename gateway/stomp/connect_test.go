package stomp_test

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func TestHighestCommonVersionIsAgreed(t *testing.T) {
	b := start(t)
	for wire, want := range map[string]string{
		"CONNECT\n\n\x00": "1.0",
		"CONNECT\naccept-version:1.1, 1.0,9.9\n\n\x00": "1.1",
		"STOMP\r\naccept-version:1.0,1.2\r\n\r\n\x00":  "1.2",
	} {
		_, r := b.open(wire)
		f := next(t, r, frame.Connected)
		expectHeaders(t, f, "version", want, "heart-beat", "0,0")
		if !strings.HasPrefix(f.Get("session"), "ID:") {
			t.Errorf("got %v", f)
		}
	}
}

func TestBadLoginsAreRefused(t *testing.T) {
	b := start(t)
	for wire, cause := range map[string]string{
		"CONNECT\nheart-beat:5000\n\n\x00":    "two numbers",
		"CONNECT\nheart-beat:-1,0\n\n\x00":    "two numbers",
		"SEND\ndestination:/queue/q\n\nx\x00": "before CONNECT",
		"AMQP\x00\x00\x09\x01":                "speaks AMQP 0-9-1",
	} {
		_, r := b.open(wire)
		expectError(t, r, cause)
	}
	_, r := b.open("CONNECT\naccept-version:9.9\n\n\x00")
	expectHeaders(t, expectError(t, r, "no version"), "version", "1.0,1.1,1.2")
	b.expectOnly(queue)
}

func TestClientIDBelongsToOneConnectionAtATime(t *testing.T) {
	b := start(t)
	holder := b.dial("client-id", "billing:1")
	expectHeaders(t, holder.Connected, "session", "billing:1")
	_, r := b.open("CONNECT\nclient-id: billing:1\n\n\x00")
	expectError(t, r, "billing:1")
	holder.Disconnect()
	b.dial("client-id", "billing:1")
}

func TestHeartbeatsAreMirroredSentAndExpected(t *testing.T) {
	b := start(t)
	expectHeaders(t, b.dial("heart-beat", "50000,70000").Connected, "heart-beat", "70000,50000")

	listener := b.dial("heart-beat", "0,1")
	expectHeaders(t, listener.Connected, "heart-beat", "100,0")
	beats := make([]byte, 2)
	if _, err := io.ReadFull(listener.Conn, beats); err != nil || string(beats) != "\n\n" {
		t.Errorf("got %q (%v), want two beats", beats, err)
	}

	since := time.Now()
	expectError(t, b.dial("heart-beat", "200,0"), "")
	if waited := time.Since(since); waited < 200*time.Millisecond {
		t.Errorf("a silent client was dropped after only %v", waited)
	}
}

func TestFramesBehindConnectAreAnsweredInOrder(t *testing.T) {
	b := start(t)
	_, r := b.open("CONNECT\naccept-version:1.2\n\n\x00SEND\ndestination:q\nreceipt:a\\cb\n\n1\x00\n" +
		"BEGIN\ntransaction:t\nreceipt:\n\n\x00SEND\ndestination:q\n\n2\x00DISCONNECT\nreceipt:bye\n\n\x00")
	next(t, r, frame.Connected)
	for _, id := range []string{"a:b", "", "bye"} {
		expectHeaders(t, next(t, r, frame.Receipt), "receipt-id", id)
	}
	b.expectOnly(queue, "1", "2")
}

func TestEachFaultGetsOneErrorBehindTheReceiptsThatAreDue(t *testing.T) {
	b := start(t)
	const send, subscribe = "SEND\ndestination:/queue/never\n", "SUBSCRIBE\nid:2\ndestination:/queue/never\n"
	for head, cause := range map[string]string{
		"SENDER\n":                             "not a STOMP command",
		"MESSAGE\n":                            "only a server",
		"CONNECT\n":                            "already",
		"SEND\n":                               `"destination"`,
		"SEND\ndestination:/queue/\n":          "no name",
		"SEND\ndestination:/queue/a,/topic/\n": "no name",
		"SEND\ndestination:/queue/a\\nb\n":     "control character",
		"SEND\ndestination:/remote-temp-queue/no\n":          "no",
		"SEND\ndestination:/topic/ActiveMQ.Advisory.Queue\n": "dvisory",
		send + "k:\\t\n":                                                     "does not define",
		send + "priority:high\n":                                             `priority "high" is not a whole number`,
		send + "expires:soon\n":                                              "expires",
		send + "timestamp:now\n":                                             "timestamp",
		send + "AMQ_SCHEDULED_DELAY:1s\n":                                    "AMQ_SCHEDULED_DELAY",
		send + "AMQ_SCHEDULED_PERIOD:-5\n":                                   "at least 0",
		send + "AMQ_SCHEDULED_CRON:often\n":                                  "often",
		send + "amq-msg-type:map\n":                                          "neither text nor bytes",
		send + "transaction:none\n":                                          "not open",
		send + "content-length:999999999999\n":                               "at most",
		"SUBSCRIBE\ndestination:/queue/never\n":                              `"id"`,
		"SUBSCRIBE\nid:2\n":                                                  `"destination"`,
		subscribe + "ack:clint\n":                                            "ack mode",
		subscribe + "selector:a = = 1\n":                                     "position 5",
		subscribe + "activemq.prefetchSize:-1\n":                             "at least 0",
		subscribe + "activemq.subscriptionName:d\n":                          "topic",
		subscribe + "x-message-ttl:5\n":                                      "x-message-ttl",
		"SEND\ndestination:/exchange/orders/eu\n":                            `exchange "orders"`,
		"SUBSCRIBE\nid:2\ndestination:/queue/never?consumer.exlusive=true\n": "no option consumer.exlusive",
		subscribe + "sluice.shared:s\n":                                      "topic",
		"UNSUBSCRIBE\ndestination:/topic/t\n":                                `"id"`,
		"ACK\nid:x\n":                                                        "no ack header",
		"NACK\nmessage-id:1\n":                                               `"id"`,
		"BEGIN\ntransaction:open\n":                                          "begun already",
		"BEGIN\n":                                                            `"transaction"`,
		"COMMIT\ntransaction:none\n":                                         "not open",
	} {
		t.Run(head, func(t *testing.T) {
			c := stomptest.Dial(t, b.stomp)
			write(t, c.Conn, "SUBSCRIBE\nid:1\ndestination:/topic/t\n\n\x00BEGIN\ntransaction:open\n\n\x00"+
				"SEND\ndestination:/queue/before\nreceipt:good\n\n\x00"+head+"receipt:bad\n\n\x00")
			expectHeaders(t, c.Expect(frame.Receipt), "receipt-id", "good")
			expectHeaders(t, expectError(t, c, cause), "receipt-id", "bad")
		})
	}
	b.expectOnly("/queue/never")
}

func TestRefusalIsHeardWithoutAReceipt(t *testing.T) {
	b := start(t)
	for cause, f := range map[string]*frame.Frame{
		"dvisory":  stomptest.Message("/topic/ActiveMQ.Advisory.Queue", ""),
		"position": frame.New(frame.Subscribe, "id", "1", "destination", topic, "selector", "("),
		"unknown":  frame.New(frame.Unsubscribe, "activemq.subscriptionName", "unknown"),
	} {
		c := b.dial("client-id", cause)
		c.Post(f)
		expectHeaders(t, expectError(t, c, cause), "receipt-id", absent)
	}
}

func TestOlderVersionsGoOnAfterAnErrorUnlessTheirSpecificationForbidsIt(t *testing.T) {
	b := start(t)
	for _, c := range []struct {
		version, cause string
		frame          *frame.Frame
		fatal          bool
	}{
		{"1.0", "no NACK", frame.New(frame.Nack, "message-id", "1"), false},
		{"1.0", "1.1 or later", frame.New(frame.Subscribe, "destination", queue, "browser", "true"), false},
		{"1.0", "position", frame.New(frame.Subscribe, "destination", queue, "selector", "("), false},
		{"1.0", "wildcards", stomptest.Message("/queue/a.*", "", "receipt", "1"), false},
		{"1.0", "wildcards", stomptest.Message("/queue/a.*", ""), true},
		{"1.1", "not open", frame.New(frame.Commit, "transaction", "none"), false},
		{"1.1", `"id"`, frame.New(frame.Subscribe, "destination", queue), true},
	} {
		client := b.dial("accept-version", c.version)
		client.Post(c.frame)
		if c.fatal {
			expectError(t, client, c.cause)
			continue
		}
		if got := client.Expect(frame.Error).Get("message"); !strings.Contains(got, c.cause) {
			t.Errorf("got the error %q, want %q", got, c.cause)
		}
		client.Send(topic, "still connected")
	}
}
