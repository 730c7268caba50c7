package collector_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/collector"
	"github.com/sluicemq/sluice/collector/chdb/chdbtest"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
)

// fakeBroker is a broker that sends what a test gives it.
type fakeBroker struct {
	server   string                                    // as CONNECTED names it
	replayed func(clientID string) []*frame.Frame      // for each session
	live     func(*fakeConn)                           // runs once, from the first poll
	answer   func(destination string) (replies []byte) // to a request for statistics, as whole frames
	polled   sync.Once
}

func message(subscription, destination string, body []byte, headers ...string) *frame.Frame {
	f := frame.New(frame.Message, append(headers, "subscription", subscription, "destination", destination, advisory.HeaderBrokerName, "fakeBroker")...)
	f.Body = body
	return f
}

func connectionAdvisory(body advisory.Body, headers ...string) *frame.Frame {
	return message("Connection", "/topic/"+advisory.Prefix+"Connection", advisory.JSON(body), headers...)
}

// start returns the fakeBroker's URL.
func (p *fakeBroker) start(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	chdbtest.Background(t, func(ctx context.Context) {
		var serving sync.WaitGroup
		defer serving.Wait()
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() { p.serve(&fakeConn{conn}) })
		}
	})
	return "stomp://" + listener.Addr().String()
}

type fakeConn struct{ net.Conn }

func (c *fakeConn) send(frames ...*frame.Frame) {
	var data []byte
	for _, f := range frames {
		data = f.Append(data, frame.V12)
	}
	_, _ = c.Write(data) // the next read fails too
}

func (p *fakeBroker) serve(conn *fakeConn) {
	var live sync.WaitGroup
	defer live.Wait()
	defer conn.Close()
	reader, clientID, subscribed := frame.NewReader(conn, 1<<20), "", false
	for f, err := reader.Read(); err == nil; f, err = reader.Read() {
		switch echo := f.Get("correlation-id"); {
		case f.Command == frame.Connect:
			clientID = f.Get("client-id")
			reader.SetVersion(frame.V12)
			conn.send(frame.New(frame.Connected, "version", "1.2", "server", p.server))
		case f.Get("id") == "advisories":
			subscribed = true
			conn.send(p.replayed(clientID)...)
		case f.Command == frame.Disconnect:
			conn.send(frame.New(frame.Receipt, "receipt-id", f.Get("receipt")))
		case echo == "probe" || echo == "replay" || echo == "poll":
			conn.send(message("replies", "", nil, "correlation-id", echo))
			if echo == "poll" && subscribed && p.live != nil {
				p.polled.Do(func() { live.Go(func() { p.live(conn) }) })
			}
		case f.Command == frame.Send && p.answer != nil:
			_, _ = conn.Write(p.answer(f.Get("destination")))
			if f.Get("receipt") != "" {
				conn.send(frame.New(frame.Receipt, "receipt-id", f.Get("receipt")))
			}
		}
	}
}

func ownConnection(clientID string) []*frame.Frame {
	return []*frame.Frame{connectionAdvisory(advisory.ConnectionInfo{Connection: "own", ClientID: clientID})}
}

// recorded returns the messages in some files of advisory/testdata, as they would come to the collector.
func recorded(t *testing.T, pattern string) (frames []*frame.Frame) {
	paths, _ := filepath.Glob("../advisory/testdata/" + pattern + ".jsonl")
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for line := range bytes.Lines(data) {
			var r struct {
				Command, Body string
				Headers       map[string]string
			}
			if err := json.Unmarshal(line, &r); err != nil {
				t.Fatal(err)
			}
			f := message("Connection", r.Headers["destination"], []byte(r.Body))
			for name, value := range r.Headers {
				f.Headers = append(f.Headers, frame.Header{Name: name, Value: value})
			}
			if r.Command == "MESSAGE" && r.Body != "" {
				frames = append(frames, f)
			}
		}
	}
	return frames
}

func reply(about string, body []byte) []byte {
	return message("replies", "", body, "correlation-id", about).Append(nil, frame.V12)
}

const indented2012 = `{"ConnectionInfo": {
  "commandId": 0,
  "connectionId": {
    "value": "ID:old-1"
  },
  "clientId": 1.50,
  "userName": true,
  "password": "hunter2"
}}`

func TestEveryRecordedFrameBecomesATypedRow(t *testing.T) {
	var advisories []*frame.Frame
	for _, f := range recorded(t, "*") {
		if strings.Contains(f.Get("destination"), advisory.Prefix) {
			advisories = append(advisories, f)
		}
	}
	replies := map[string][]byte{}
	for request, about := range map[string]string{"Broker": "broker", "Destination.>": "queues", "Subscription": "subscriptions"} {
		for _, f := range recorded(t, "statistics-"+strings.ToLower(strings.TrimSuffix(request, ".>"))) {
			replies["/queue/ActiveMQ.Statistics."+request] = append(replies["/queue/ActiveMQ.Statistics."+request], reply(about, f.Body)...)
		}
	}
	const topic = "/topic/" + advisory.Prefix
	c := run(t, collector.Config{Brokers: []string{(&fakeBroker{
		server: "ActiveMQ", replayed: ownConnection, answer: func(destination string) []byte { return replies[destination] },
		live: func(conn *fakeConn) {
			conn.send(append(advisories, message("Connection", topic+"Connection", []byte(indented2012)),
				message("advisories", topic+"NetworkBridge", []byte(`{"BrokerInfo":{"brokerName":"far","networkProperties":"password=hunter2"}}`)),
				message("advisories", topic+"Expired.Queue.q", []byte(`{"cut off`)))...)
		},
	}).start(t)}}).awaitHistory()

	c.expect("SELECT topic, reason, advisories FROM unknown_advisories ORDER BY topic",
		"ActiveMQ.Advisory.Expired.Queue.q unreadable 1", "ActiveMQ.Advisory.NetworkBridge 1")
	c.expect("SELECT DISTINCT kind FROM events WHERE raw != '' OR kind = 'no_consumer' ORDER BY kind", strings.Fields(`broker_started
		connection_closed connection_opened consumer_added consumer_removed destination_created destination_removed fast_producer full
		message_consumed message_dead_lettered message_delivered message_discarded message_expired no_consumer
		producer_added producer_removed slow_consumer subscription_removed unknown`)...)
	c.expect("SELECT client_id, user FROM connections WHERE connection_id = 'ID:old-1'", "1.50 true")
	c.expect("SELECT count() FROM events WHERE time < now() - 600 OR raw LIKE '%hunter2%' OR raw LIKE '%\"content\"%' OR raw LIKE '%<content%'", "0")
	c.expect("SELECT count() > 0 FROM events WHERE kind = 'full' AND headers LIKE '%usageName:%'", "1")
	c.expect("SELECT DISTINCT depth, store_limit, raw != '' FROM broker_stats", "31 536870912 1")
	c.expect("SELECT DISTINCT client_id, selector, unacknowledged, raw != '' FROM subscription_stats ORDER BY selector", "worker-1 2 1", "worker-1 n > 1 0 1")
	c.expect("SELECT DISTINCT depth, in_flight, consumers, max(raw != '') FROM destination_stats WHERE destination = 'queue://stats.a' GROUP BY ALL", "3 0 0 1")
}

// A crash can come between spooling and acknowledging, and a subscription can overflow. Neither can be timed on a real broker.
func TestSluiceAdvisoriesThatComeAgainOrNeverAreNoticed(t *testing.T) {
	numbered := func(f *frame.Frame, number int) *frame.Frame {
		f.Headers = append(f.Headers, frame.Header{Name: "message-id", Value: fmt.Sprint("ID:leader:", number)},
			frame.Header{Name: advisory.HeaderTime, Value: fmt.Sprint(time.Now().UnixMilli())})
		return f
	}
	full := func(number, sequence int) *frame.Frame {
		return numbered(message("advisories", "/topic/"+advisory.Prefix+"FULL.Queue.q", advisory.JSON(advisory.Null{}), advisory.HeaderSequence, fmt.Sprint(sequence)), number)
	}
	sessions := 0
	c := run(t, collector.Config{Brokers: []string{(&fakeBroker{
		server: "Sluice",
		replayed: func(clientID string) (frames []*frame.Frame) {
			sessions++
			if sessions > 1 {
				frames = append(frames, full(10, 1), full(11, 3), full(12, 4))
			}
			end := message("advisories", "", nil, advisory.HeaderReplayEnd, "true")
			own := message("advisories", "/topic/"+advisory.Prefix+"Connection", ownConnection(clientID)[0].Body)
			first := 100 * (sessions - 1)
			return append(frames, numbered(own, first+1), numbered(end, first+2))
		},
		live: func(conn *fakeConn) { conn.send(full(10, 1), full(11, 3)) },
	}).start(t)}}).awaitHistory()
	c.expect("SELECT reason, ended IS NOT NULL FROM gaps", "the broker dropped advisories 1")
	c.expect("SELECT sequence FROM events ORDER BY sequence", "1", "3", "4")
}
