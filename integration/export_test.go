package integration_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/message/record"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func recordsIn(t *testing.T, lines string) (records []record.Record) {
	t.Helper()
	for line := range strings.Lines(lines) {
		records = append(records, record.Record{})
		if err := json.Unmarshal([]byte(line), &records[len(records)-1]); err != nil {
			t.Fatal(err)
		}
	}
	return records
}

// says runs a command that must succeed, and expects some words in its report.
func (o operator) says(want, input string, args ...string) {
	o.Helper()
	if p := o.start(input, args...); p.Wait() != 0 || !strings.Contains(p.Stderr(), want) {
		o.Fatalf("%v said %q, want success with %q", args, p.Stderr(), want)
	}
}

func (o operator) holds(queue string, messages int64) {
	o.Helper()
	if got := o.queue(queue).Messages; got != messages {
		o.Fatalf("%s has %d messages, want %d", queue, got, messages)
	}
}

func TestConsumersCannotTellImportedMessagesFromTheirOriginals(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	o := operator{t, node}
	long, binary := strings.Repeat("😀 é\n", 300_000), strings.Repeat("\xff\x00", 700_000)
	expires := time.Now().Add(time.Hour).Truncate(time.Millisecond)

	stomp := stomptest.Dial(t, node.STOMP)
	stomp.Send("/queue/from", "😀", "mood", "😀", "latin", "caf\xe9", "JMSXGroupID", "g", "reply-to", "/topic/r", "correlation-id", "7",
		"persistent", "true", "expires", fmt.Sprint(expires.UnixMilli()))
	stomp.Send("/queue/from", long)
	stomp.Send("/queue/from", binary, "content-length", fmt.Sprint(len(binary)))
	stomp.Send("/queue/from", `{"map":{"entry":{"string":"n","int":1}}}`, "transformation", "jms-map-json")
	sender := amqptest.Dial(t, node.AMQP).Sender("from")
	for _, m := range []*amqp.Message{
		{Value: map[string]any{"n": int32(1), "big": uint64(1<<64 - 1), "at": expires, "list": []any{1.0, amqp.Symbol("s")}, "array": []string{"😀"}}},
		{Value: long}, {Data: [][]byte{[]byte(binary), []byte("more")}}, {Value: uint8(1)}, {Sequence: [][]any{{"a"}, {true}}},
	} {
		m.Header = &amqp.MessageHeader{Durable: true, Priority: 4}
		m.Properties = &amqp.MessageProperties{MessageID: uint64(42), CorrelationID: amqp.UUID{7}, Subject: new("s"), ReplyTo: new("answers"), AbsoluteExpiryTime: &expires}
		m.ApplicationProperties = map[string]any{"short": int16(-3), "long": int64(1<<62 + 1), "float": float32(0.1), "type": "mine", "bytes": []byte{0}}
		sender.Send(m)
	}
	for _, body := range []string{"😀", long, binary} {
		o.feed(body, "send", "from", "-H", "mood=😀", "-H", "type=t", "--server", "tcp://"+node.OpenWire)
	}
	o.feed("", "send", "from", "urgent", "--priority", "9")
	const count = 13

	exported := o.feed("", "export", "from")
	o.holds("from", count)
	o.says("Imported 13 messages", exported, "import", "--to", "to")
	if again := o.feed("", "export", "to"); strings.ReplaceAll(again, `"queue://to"`, `"queue://from"`) != exported {
		t.Errorf("the second export differs from the first:\n%.3000s\n%.3000s", again, exported)
	}

	browse := func(queue string) (frames []*frame.Frame) {
		c := stomptest.Dial(t, node.STOMP)
		c.Subscribe(queue, "browser", "true")
		for range count {
			frames = append(frames, c.Receive())
		}
		return frames
	}
	headers := func(f *frame.Frame) map[string]string {
		all := map[string]string{}
		for _, h := range f.Headers {
			all[h.Name] = h.Value
		}
		delete(all, "destination")
		delete(all, "subscription")
		return all
	}
	copies := browse("/queue/to")
	for i, original := range browse("/queue/from") {
		if !maps.Equal(headers(copies[i]), headers(original)) || !slices.Equal(copies[i].Body, original.Body) {
			t.Errorf("over STOMP, message %d has %v and %.100q, want %v and %.100q", i, copies[i].Headers, copies[i].Body, original.Headers, original.Body)
		}
	}
	from, to := amqptest.Dial(t, node.AMQP).Receiver("from", count), amqptest.Dial(t, node.AMQP).Receiver("to", count)
	for i := range count {
		want, got := from.Receive(), to.Receive()
		parts := func(m *amqp.Message) []any {
			m.Properties.To = nil
			return []any{m.Header.Priority, m.Header.Durable, m.Annotations, *m.Properties, m.ApplicationProperties, m.Data, m.Value, m.Sequence}
		}
		if !reflect.DeepEqual(parts(got), parts(want)) {
			t.Errorf("over AMQP, message %d is %.100v, want %.100v", i, parts(got), parts(want))
		}
	}
}

func TestDeadLettersAreMendedAndPutBack(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	o := operator{t, node}
	c := stomptest.Dial(t, node.STOMP)
	for _, queue := range []string{"/queue/left", "/queue/right"} {
		c.Send(queue, "broken", "_AMQ_DUPL_ID", "key")
		c.Subscribe(queue, "ack", "client-individual")
		c.Nack(c.Receive(), "requeue", "false")
	}
	c.Disconnect()
	var exported string
	harness.Eventually(t, func() error {
		exported = o.feed("", "export", "ActiveMQ.DLQ")
		if strings.Count(exported, "\n") != 2 {
			return fmt.Errorf("exported %q", exported)
		}
		return nil
	})

	o.feed(exported, "import", "--to", "kept")
	if kept := recordsIn(t, o.feed("", "export", "kept")); kept[1].Origin != "queue://right" || kept[1].Reason == "" {
		t.Errorf("in another queue, a dead letter is %+v", kept[1])
	}
	mended := strings.ReplaceAll(exported, "broken", "mended")
	o.feed(mended, "import")
	for i, queue := range []string{"left", "right"} {
		got := recordsIn(t, o.feed("", "receive", queue, "--count", "1", "--json"))[0]
		if got.Body != "mended" || got.Origin != "" || got.Headers["_AMQ_DUPL_ID"] != "key" || got.ID != recordsIn(t, exported)[i].ID {
			t.Errorf("%s got %+v", queue, got)
		}
	}
	o.says("imported before", mended, "import")
	o.holds("left", 0)
	o.says("Imported 2", mended, "import", "--again")
	o.holds("left", 1)

	// What one command or request writes, each of the others reads.
	browsed, _ := json.Marshal(pageOf[admin.Message](o, "browse", "left")[0])
	o.feed(string(browsed), "send", "left", "--json")
	o.feed(string(browsed), "send", "right", "--json", "--server", "amqp://"+node.AMQP)
	o.holds("right", 2)
	if _, err := admin.Ask[admin.Sent](t.Context(), apiOf(t, node), http.MethodPost, "/queues/left/messages", json.RawMessage(browsed)); err != nil {
		t.Fatal(err)
	}
	if all := recordsIn(t, o.feed("", "export", "left")); len(all) != 3 || !reflect.DeepEqual(all[0], all[1]) || !reflect.DeepEqual(all[0], all[2]) {
		t.Errorf("want three messages that are alike, got %+v", all)
	}
}

func TestExportSeesWhatConsumersHold(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	o := operator{t, node}
	o.feed(countedLines(1, 20_000), "send", "q", "--lines", "--transient")
	c := stomptest.Dial(t, node.STOMP)
	c.Subscribe("/queue/q", "ack", "client-individual", "activemq.prefetchSize", "10")
	c.Receive()
	var bodies strings.Builder
	for _, r := range recordsIn(t, o.feed("", "export", "q")) {
		fmt.Fprintln(&bodies, r.Body)
	}
	if q := o.queue("q"); bodies.String() != countedLines(1, 20_000) || q.Messages != 20_000 || q.InFlight != 10 || q.Redelivered != 0 {
		t.Errorf("exported %.100q, and left %+v", bodies.String(), q)
	}
}

func TestABadFileStoresNothing(t *testing.T) {
	t.Parallel()
	o := operator{t, harness.Node(t, "--max-message-size", "1KiB")}
	good := strings.Repeat(`{"destination": "q", "body": "fine"}`+"\n", 10_000)
	o.feed("", "declare", "q")
	for bad, cause := range map[string]string{
		`{"destination": "q", "priority": "high"}`: `line 10001: "priority" must be`,
		`{"body": "lost"}`:                         "line 10001: the message has no lasting destination",
		`{"origin": "topic://t"}`:                  "line 10001: this dead letter came from",
		`{"destination": "q", "body": "` + strings.Repeat("x", 2000) + `"}`: "line 10001: the broker says",
	} {
		o.isRefused("nothing was imported: "+cause, "import", harness.File(t, good+bad+"\n"+good))
	}
	o.holds("q", 0)

	p := o.start(good+"{", "import")
	p.Wait()
	_, kept, _ := strings.Cut(strings.TrimSpace(p.Stderr()), "the input is kept in ")
	if text, err := os.ReadFile(kept); string(text) != good+"{" || os.Remove(kept) != nil {
		t.Errorf("%s: %v", p.Stderr(), err)
	}
}

func TestAnInterruptedImportIsSafeToRunAgain(t *testing.T) {
	t.Parallel()
	const count = 30_000
	cluster := harness.Found(t, 3)
	o := operator{t, cluster.Nodes[0]}
	var lines strings.Builder
	for i := range count {
		fmt.Fprintf(&lines, `{"destination": "q%d", "body": "%d"}`+"\n", i%3, i/3+1)
	}
	file := harness.File(t, lines.String())
	// Each run gets longer than the last, until one is let finish.
	for life := 20 * time.Millisecond; ; life += life / 2 {
		p := o.start("", "import", file)
		time.Sleep(life)
		if !p.Running() && p.Wait() == 0 {
			break
		} else if life > harness.Patience {
			t.Fatal(p.Stderr())
		}
		p.Kill()
	}
	o.says("imported before", "", "import", file)
	for _, queue := range []string{"q0", "q1", "q2"} {
		if got := o.feed("", "receive", queue, "--count", fmt.Sprint(count/3)); got != countedLines(1, count/3) {
			t.Errorf("%s has %.200q", queue, got)
		}
		o.holds(queue, 0)
	}
}
