package stomp_test

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// These tests write what github.com/go-stomp/stomp/v3 writes, and require what its reader requires.

var goStompEscape = strings.NewReplacer(`\`, `\\`, "\r", `\r`, "\n", `\n`, ":", `\c`).Replace

func TestGoStompHandshake(t *testing.T) {
	conn, _ := start(t).open("CONNECT\nhost:\\c\\c1\nheart-beat:60000,60000\nlogin:guest\npasscode:a\\cb\naccept-version:1.0,1.1,1.2\n\n\x00")
	answer := make([]byte, 1000)
	n, err := conn.Read(answer)
	must(t, err)
	// It takes a heart-beat before CONNECTED, or a space in the intervals, for a failure.
	if !regexp.MustCompile(`^CONNECTED\n(.+:.*\n)*heart-beat:60000,60000\n(.+:.*\n)*\n\x00\n$`).Match(answer[:n]) {
		t.Errorf("got %q", answer[:n])
	}
}

func TestGoStompSettlesInEachVersion(t *testing.T) {
	b := start(t)
	for _, version := range versions {
		c := b.dial("accept-version", version)
		write(t, c.Conn, "SUBSCRIBE\ndestination:/queue/q\nack:client-individual\nid:1\n\n\x00\n"+
			"SEND\ncontent-length:2\ndestination:/queue/q\ncontent-type:text/plain\n\nhi\x00")
		f := c.ReceiveText("hi")
		expectHeaders(t, f, "subscription", "1", "content-type", "text/plain", "content-length", "2")
		// It escapes headers even in 1.0.
		names := "subscription:1\nmessage-id:" + goStompEscape(f.Get("message-id"))
		if version == "1.2" {
			names = "id:" + goStompEscape(f.Get("ack"))
		}
		write(t, c.Conn, fmt.Sprintf("BEGIN\ntransaction:2\n\n\x00ACK\n%s\ntransaction:2\n\n\x00COMMIT\ntransaction:2\nreceipt:3\n\n\x00", names))
		expectHeaders(t, c.Expect(frame.Receipt), "receipt-id", "3")
		c.Disconnect()
		b.expectOnly(queue)
	}
}

// It ends a subscription's channel on a receipt that has the subscription's id, and loses any later message.
func TestGoStompSeesNoMessageBehindTheReceiptOfUnsubscribe(t *testing.T) {
	b := start(t)
	producer, c := b.dial(), b.dial()
	const count = 3000
	var bodies []string
	for i := range count {
		bodies = append(bodies, strconv.Itoa(i))
		producer.Post(stomptest.Message(queue, bodies[i]))
	}
	producer.Disconnect()
	c.Post(frame.New(frame.Subscribe, "destination", queue, "ack", "auto", "id", "1"))
	c.ReceiveText("0")
	c.Post(frame.New(frame.Unsubscribe, "id", "1", "receipt", "1"), frame.New(frame.Disconnect, "receipt", "2"))
	for seen := 1; ; seen++ {
		f, err := c.Read()
		must(t, err)
		if f.Command != frame.Message {
			expectHeaders(t, f, "receipt-id", "1")
			expectHeaders(t, c.Expect(frame.Receipt), "receipt-id", "2")
			b.expectOnly(queue, bodies[seen:]...)
			return
		}
	}
}
