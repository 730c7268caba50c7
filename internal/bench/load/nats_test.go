package load

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestNATSIsReadRightWhereverItIsCut(t *testing.T) {
	const stream = "INFO {}\r\nPONG\r\nMSG a 1 6\r\nPING\r\n\r\nPING\r\nMSG a.b 0 0\r\n\r\nMSG a 1 2\r\nxy\r\n"
	for cut := range len(stream) {
		n := &nats{Conn: &Conn{asked: 1}, subscriptions: 2}
		first, firstErr := n.consume([]byte(stream[:cut]))
		second, err := n.consume([]byte(stream[first:]))
		var got []string
		for _, d := range n.batch {
			got = append(got, fmt.Sprint(d.Subscription, ":", string(d.Body)))
		}
		if firstErr != nil || err != nil || first+second != len(stream) || n.asked != 0 || string(n.out) != "PONG\r\n" ||
			!slices.Equal(got, []string{"1:PING\r\n", "0:", "1:xy"}) {
			t.Fatalf("cut at %d: read %q, answered %q, and had the errors %v and %v", cut, got, n.out, firstErr, err)
		}
	}
}

func TestWhatNATSShouldNotSayIsAnError(t *testing.T) {
	for input, want := range map[string]string{
		"-ERR 'Slow Consumer'\r\n": "Slow Consumer", "MSG a 2 1\r\nx\r\n": "never asked for", "MSG a 0 -1\r\n": "never asked for", "MSG\r\n": "never asked for",
	} {
		if _, err := (&nats{Conn: new(Conn), subscriptions: 2}).consume([]byte(input)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", input, err, want)
		}
	}
}
