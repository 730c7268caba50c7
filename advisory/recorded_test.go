package advisory

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

type recording struct {
	Command   string
	Subscribe struct{ Transformation string }
	Headers   map[string]string
	Body      string
}

func (r recording) header(name string) string { return r.Headers[name] }

// recordings returns the messages in the files of testdata that match pattern.
func recordings(t testing.TB, pattern string) (frames []recording) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join("testdata", pattern+".jsonl"))
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for line := range bytes.Lines(data) {
			var r recording
			if err := json.Unmarshal(line, &r); err != nil {
				t.Fatalf("%s: %v", path, err)
			}
			if r.Command == "MESSAGE" {
				frames = append(frames, r)
			}
		}
	}
	if len(frames) == 0 {
		t.Fatalf("no recordings match %s", pattern)
	}
	return frames
}

func recordedAdvisories(t testing.TB) []recording {
	return slices.DeleteFunc(recordings(t, "*"), func(r recording) bool {
		return !strings.Contains(r.header("destination"), Prefix) || r.Body == ""
	})
}

func TestEveryRecordedAdvisoryIsUnderstood(t *testing.T) {
	for _, r := range recordedAdvisories(t) {
		event, err := Decode(r.header, []byte(r.Body))
		if err != nil || event.Kind == Unknown {
			t.Errorf("kind %s, error %v: %s", event.Kind, err, r.Body)
		}
		if id := r.header(HeaderOriginalMessageID); id != "" && event.Body.(Message).ID != id {
			t.Errorf("message id %q, want %q", event.Body.(Message).ID, id)
		}
	}
}

func TestRecordedAdvisoriesHaveTheRightKindAndDestination(t *testing.T) {
	for _, c := range []struct {
		file  string
		frame int
		kind  Kind
		about string
	}{
		{"connection", 0, ConnectionOpened, ""},
		{"connection-stomp10", 1, ConnectionClosed, ""},
		{"queue", 2, DestinationCreated, "queue://12345"},
		{"queue-openwire", 0, DestinationRemoved, "queue://ow.in"},
		{"advisory-xml", 0, ConsumerAdded, "queue://opt.xml"},
		{"advisory-xml", 1, ConsumerRemoved, "queue://opt.xml"},
		{"temp-queue", 0, DestinationCreated, "temp-queue://ID:broker1-22613-1798873431034-6:18:1"},
		{"consumer-topic", 4, SubscriptionRemoved, "topic://example.C"},
		{"producer", 0, ProducerAdded, "queue://ow.orders"},
		{"producer", 1, ProducerAdded, "topic://ow.prices"},
		{"producer", 2, ProducerRemoved, "queue://ow.orders"},
		{"expired", 0, "message_expired", "queue://example.ttl"},
		{"message-dlqd", 0, "message_dead_lettered", "queue://example.bad"},
		{"message-discarded", 0, "message_discarded", "topic://slow.feed"},
		{"no-consumer", 0, "no_consumer", "queue://opt.nobody"},
		{"slow-consumer", 0, "slow_consumer", "topic://slow.feed"},
		{"fast-producer", 0, "fast_producer", "queue://full.q"},
		{"full", 0, "full", "queue://full.q"},
		{"master-broker", 0, BrokerStarted, ""},
	} {
		r := recordings(t, c.file)[c.frame]
		if event, _ := Decode(r.header, []byte(r.Body)); event.Kind != c.kind || event.Destination != c.about {
			t.Errorf("%s[%d] is %s about %q, want %s about %q", c.file, c.frame, event.Kind, event.Destination, c.kind, c.about)
		}
	}
}

// Counters of ActiveMQ's own wire protocol, which Sluice does not imitate.
var wireCounters = regexp.MustCompile(`(commandId|responseRequired|sentCount)(":|>)\w+`)

func TestBodiesEncodeAsActiveMQWroteThem(t *testing.T) {
	for _, file := range []string{
		"connection-stomp10", "consumer-openwire", "queue-openwire", "temp-queue", "temp-topic", "producer",
		"slow-consumer", "fast-producer", "full", "advisory-xml",
	} {
		for _, r := range recordings(t, file) {
			event, _ := Decode(r.header, []byte(r.Body))
			if _, ok := event.Body.(Message); ok {
				continue
			}
			body, _ := RenderBody(JSON(event.Body), r.header(HeaderTransformation))
			if wireCounters.ReplaceAllString(string(body), "$1") != wireCounters.ReplaceAllString(r.Body, "$1") {
				t.Errorf("%s:\n got %s\nwant %s", file, body, r.Body)
			}
		}
	}
}

func TestRecordedBodiesSurviveBothEncodings(t *testing.T) {
	for _, r := range recordedAdvisories(t) {
		want, _ := Decode(r.header, []byte(r.Body))
		if want.Body == nil {
			continue
		}
		for _, transformation := range []string{AdvisoryJSON, AdvisoryXML} {
			body, _ := RenderBody(JSON(want.Body), transformation)
			if got, err := Decode(r.header, body); err != nil || !reflect.DeepEqual(got.Body, want.Body) {
				t.Errorf("%s: got %+v (%v), want %+v", transformation, got.Body, err, want.Body)
			}
		}
	}
}

func TestTransformationsAnswerAsActiveMQDoes(t *testing.T) {
	for _, r := range recordings(t, "transformation-variants") {
		wantHeader, wantStart := r.header(HeaderTransformation), r.Body
		if r.Body == "" { // ActiveMQ's answer to an unknown name
			wantHeader, wantStart = AdvisoryJSON, "{"
		}
		body, header := RenderBody(JSON(Null{}), r.Subscribe.Transformation)
		if header != wantHeader || body[0] != wantStart[0] {
			t.Errorf("%s gave %s as %s", r.Subscribe.Transformation, body, header)
		}
	}
}

func TestRecordedMapsEncodeAsActiveMQWroteThem(t *testing.T) {
	same := strings.NewReplacer(`\/`, "/", ".0</double>", "</double>")
	for _, r := range append(recordings(t, "statistics-*"), recordings(t, "map-message")...) {
		if r.Body == "" {
			continue
		}
		m, err := DecodeMap([]byte(r.Body))
		if err != nil {
			t.Fatal(err)
		}
		body, header := RenderMap(m.JSON(), r.Subscribe.Transformation)
		if string(body) != same.Replace(r.Body) || header != r.header(HeaderTransformation) {
			t.Errorf("as %s:\n got %s\nwant %s", header, body, r.Body)
		}
	}
}

func TestRawKeepsNoContentOrHeadersOfUsers(t *testing.T) {
	for _, r := range recordedAdvisories(t) {
		event, _ := Decode(r.header, []byte(r.Body))
		for _, private := range []string{"hello", "hlbGxv", "aGVsbG8", "colour", "Y29sb3Vy"} {
			if bytes.Contains(event.Raw, []byte(private)) {
				t.Errorf("%q is in %s", private, event.Raw)
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, r := range recordings(f, "*") {
		f.Add(r.header("destination"), []byte(r.Body))
	}
	f.Fuzz(func(t *testing.T, topic string, data []byte) {
		header := recording{Headers: map[string]string{"destination": topic}}.header
		if event, _ := Decode(header, data); event.Body != nil {
			stored := JSON(event.Body)
			asXML, _ := RenderBody(stored, AdvisoryXML)
			if _, err := Decode(header, asXML); err != nil || !json.Valid(stored) {
				t.Errorf("%s does not read back: %v", stored, err)
			}
		}
		if m, err := DecodeMap(data); err == nil {
			if again, err := DecodeMap(m.JSON()); err != nil || len(again) != len(m) {
				t.Errorf("%v reads back as %v: %v", m, again, err)
			}
		}
	})
}
