package advisory

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

func on(suffix string, pairs ...string) func(string) string {
	headers := map[string]string{"destination": "/topic/" + Prefix + suffix}
	for i := 0; i < len(pairs); i += 2 {
		headers[pairs[i]] = pairs[i+1]
	}
	return func(name string) string { return headers[name] }
}

func TestIndentedFormOf2012IsRead(t *testing.T) {
	event, err := Decode(on("Queue"), []byte(`{"DestinationInfo": {
  "commandId": 0,
  "connectionId": {
    "value": "ID:old-1"
  },
  "destination": {
    "@class": "ActiveMQQueue",
    "string": "orders",
    "null": {}
  },
  "operationType": 0
}}`))
	if want := (DestinationInfo{Destination: "queue://orders", Connection: "ID:old-1"}); err != nil || event.Body != want {
		t.Fatalf("got %+v, %v", event.Body, err)
	}
}

func TestRetypedNamesKeepTheirSpelling(t *testing.T) {
	for _, name := range []string{"12345", "1.50", "1E5", "-0", "true", "123456789012345678901234567890"} {
		event, err := Decode(on("Queue"), []byte(`{"DestinationInfo":{"destination":{"@class":"ActiveMQQueue","string":`+name+`}}}`))
		if err != nil || event.Destination != "queue://"+name {
			t.Errorf("%s became %q, %v", name, event.Destination, err)
		}
		if stored := string(JSON(event.Body)); !strings.Contains(stored, `"string":"`+name+`"`) {
			t.Errorf("%s is not quoted in %s", name, stored)
		}
	}
}

func TestMarkupInNamesStaysText(t *testing.T) {
	want := ConnectionInfo{Connection: "ID:1", ClientID: `</clientId>&"\ é`, User: " a\n'b' "}
	for _, transformation := range []string{AdvisoryJSON, AdvisoryXML} {
		body, _ := RenderBody(JSON(want), transformation)
		if event, err := Decode(on("Connection"), body); err != nil || event.Body != want {
			t.Errorf("%s: got %+v, %v", body, event.Body, err)
		}
	}
}

func TestSluiceHeadersAreRead(t *testing.T) {
	body := JSON(RemoveConnection("ID:1"))
	got, _ := Decode(on("Connection", HeaderTime, "1700000000123", HeaderSequence, "7", HeaderNode, "a",
		HeaderPeer, "10.0.0.1:5", HeaderProtocol, "amqp", HeaderCloseReason, "idle", HeaderReplay, "true"), body)
	want := Event{
		Kind: ConnectionClosed, Body: RemoveConnection("ID:1"), Raw: body, Time: time.UnixMilli(1700000000123),
		Sequence: 7, Node: "a", Peer: "10.0.0.1:5", Protocol: "amqp", CloseReason: "idle", Replay: true,
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	if end, _ := Decode(on("Queue", HeaderReplayEnd, "true"), JSON(Null{})); end.Kind != ReplayEnded {
		t.Errorf("the end of a replay is %s", end.Kind)
	}
}

func TestPasswordIsDroppedEvenFromAnUnreadableBody(t *testing.T) {
	for _, body := range []string{
		`{"ConnectionInfo":{"password":"hunter2"}}`, `{"ConnectionInfo":{"password":"hunter2"`,
		`<ConnectionInfo><password>hunter2</password></ConnectionInfo>`, `<ConnectionInfo><password>hunter2`,
	} {
		if event, _ := Decode(on("Connection"), []byte(body)); strings.Contains(string(event.Raw), "hunter2") {
			t.Errorf("kept %s", event.Raw)
		}
	}
}

func TestUnreadableBodyIsAnErrorAndKeptRaw(t *testing.T) {
	for _, body := range []string{"", "hello", "{}", `{"a":1,"b":2}`, `{"a":1} x`, "<a>", strings.Repeat("[", 1e6), strings.Repeat("<a>", 1e6)} {
		event, err := Decode(on("Consumer.Queue.q"), []byte(body))
		if err == nil || event.Kind != Unknown || event.Destination != "queue://q" || string(event.Raw) != body {
			t.Errorf("%.20q: kind %s about %q, error %v", body, event.Kind, event.Destination, err)
		}
	}
}

func TestTopicNames(t *testing.T) {
	for got, want := range map[string]string{
		Consumer.Topic("queue://a.b"):       "Consumer.Queue.a.b",
		Consumer.Topic("temp-queue://ID:1"): "Consumer.Queue.ID:1",
		Full.Topic("topic://t"):             "FULL.Topic.t",
		DestinationTopic("temp-topic://x"):  "TempTopic",
	} {
		if got != "topic://ActiveMQ.Advisory."+want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAMapOfOneEntryHasNoArrayAsOnActiveMQ(t *testing.T) {
	const want = `{"map":{"entry":{"string":["name","a"]}}}`
	m := Map{String("name", "a")}
	if read, err := DecodeMap(m.JSON()); string(m.JSON()) != want || err != nil || read.Text("name") != "a" {
		t.Errorf("got %s, which reads as %v, %v", m.JSON(), read, err)
	}
}
