package load

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// Frames that are nearly alike are the ones that a remembered layout could misread.
func TestMessagesAreReadRightHoweverAlikeTheyAreAndWhereverTheyAreCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var stream, acks []byte
		var want, got []string
		for range rapid.IntRange(1, 30).Draw(t, "messages") {
			subscription, ack := rapid.IntRange(8, 11).Draw(t, "subscription"), rapid.StringMatching(`[a:]{1,2}`).Draw(t, "ack")
			body := rapid.StringMatching("[\x00\nx]{0,2}").Draw(t, "body")
			f := frame.New(frame.Message, "x", rapid.StringMatching(`a?`).Draw(t, "x"), "subscription", strconv.Itoa(subscription),
				"ack", ack, "y", rapid.StringMatching(`a?`).Draw(t, "y"), "content-length", strconv.Itoa(len(body)))
			f.Body = []byte(body)
			stream = append(f.Append(stream, frame.V12), rapid.StringMatching("\n?").Draw(t, "heart-beat")...)
			want, acks = append(want, fmt.Sprintf("%d %q", subscription, body)), frame.New(frame.Ack, "id", ack).Append(acks, frame.V12)
			acks = acks[:len(acks)-1] // the client saves the line feed
		}
		c := &Conn{Options: Options{Ack: true}}
		s := newSTOMP(c).(*stomp)
		s.parser.Version, s.subscriptions = frame.V12, make([]Subscription, 12)
		for from, to := 0, 0; to < len(stream); {
			to = min(to+rapid.IntRange(1, 500).Draw(t, "read"), len(stream))
			n, err := s.consume(stream[from:to])
			from += n
			if err != nil {
				t.Fatal(err)
			}
		}
		for _, d := range c.batch {
			got = append(got, fmt.Sprintf("%d %q", d.Subscription, d.Body))
		}
		if !slices.Equal(got, want) || string(c.out) != string(acks) {
			t.Fatalf("got %q and %q, want %q and %q", got, c.out, want, acks)
		}
	})
}
