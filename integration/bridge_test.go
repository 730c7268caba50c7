package integration_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/jvm"
	"github.com/sluicemq/sluice/integration/stomptest"
	"github.com/sluicemq/sluice/internal/client"
)

func urlsOf(s *harness.Server) map[string]string {
	return map[string]string{"tcp": "tcp://" + s.OpenWire, "amqp": "amqp://" + s.AMQP, "stomp": "stomp://" + s.STOMP}
}

func startBridge(t testing.TB, from, to string, args ...string) *harness.Process {
	return harness.Start(t, append([]string{"bridge", "--from", from, "--to", to, "--state", t.TempDir()}, args...)...)
}

// runBridge expects an exit status, and lines of the report, in which a space stands for the gap between columns.
func runBridge(t testing.TB, from, to string, args []string, status int, lines ...string) {
	t.Helper()
	p := startBridge(t, from, to, args...)
	if got := p.Wait(); got != status {
		t.Fatalf("%s ended with %d, want %d", p, got, status)
	}
	report := regexp.MustCompile(` +`).ReplaceAllString(p.Stdout()+p.Stderr(), " ")
	for _, line := range lines {
		if !strings.Contains(report, line) {
			t.Fatalf("the report lacks %q:\n%s", line, report)
		}
	}
}

var drainAll = []string{"--drain"}

func dialOwn(t testing.TB, url, clientID string) *client.Conn {
	t.Helper()
	servers, err := client.ParseServers(url, client.Login{})
	if err != nil {
		t.Fatal(err)
	}
	conn, err := client.DialAny(t.Context(), servers, client.Options{ClientID: clientID, Grace: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Drop)
	return conn
}

// fillQueue sends persistent messages, and waits for their confirms.
func fillQueue(t testing.TB, url, queue string, count int, body func(int) string, id string) {
	t.Helper()
	out := client.Outbox{Conn: dialOwn(t, url, "")}
	for i := range count {
		if err := out.Send(t.Context(), &client.Message{To: queue, Body: []byte(body(i)), ID: id, Persistent: true}); err != nil {
			t.Fatal(err)
		}
	}
	if err := out.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}
}

// expectBacklog takes so many messages, checks their bodies, and checks that there are no more.
func expectBacklog(t testing.TB, url, queue string, count int, body func(int) string) {
	t.Helper()
	fillQueue(t, url, queue, 1, func(int) string { return "the end" }, "")
	conn := dialOwn(t, url, "")
	defer conn.Close()
	if err := conn.Subscribe(client.Subscription{ID: "1", From: queue, Prefetch: 1000}); err != nil {
		t.Fatal(err)
	}
	for seen := 0; seen <= count; {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		batch, err := conn.Receive(ctx, 1000)
		cancel()
		if len(batch) == 0 || conn.Ack(batch...) != nil {
			t.Fatalf("%s gave %d of %d messages: %v", queue, seen, count, err)
		}
		for _, m := range batch {
			want := "the end"
			if seen < count {
				want = body(seen)
			}
			if string(m.Body) != want {
				t.Fatalf("message %d of %s is %.40q, want %.40q", seen, queue, m.Body, want)
			}
			seen++
		}
	}
}

func depthOf(t testing.TB, s *harness.Server, queue string) int {
	t.Helper()
	response, err := http.Get(s.URL("/api/v1/queues/" + queue))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	var figures admin.Destination // A queue that is not there yet has none.
	_ = json.NewDecoder(response.Body).Decode(&figures)
	return int(figures.Messages)
}

func awaitArrival(t testing.TB, s *harness.Server, queue string, beyond int) {
	t.Helper()
	harness.Eventually(t, func() error {
		if depth := depthOf(t, s, queue); depth <= beyond {
			return fmt.Errorf("%s holds %d messages", queue, depth)
		}
		return nil
	})
}

func TestABridgeMovesEachMessageOnceAndInOrderWhateverIsKilled(t *testing.T) {
	t.Parallel()
	const count = 12_000
	source, target := harness.Node(t), harness.Node(t)
	same := func(int) string { return "the same" }
	for _, way := range [][2]string{{"tcp", "tcp"}, {"amqp", "stomp"}, {"stomp", "amqp"}} {
		from, to, numbers, twins := urlsOf(source)[way[0]], urlsOf(target)[way[1]], way[0]+".numbers", way[0]+".twins"
		fillQueue(t, from, numbers, count, strconv.Itoa, "")
		fillQueue(t, urlsOf(source)["amqp"], twins, count, same, "one id for all")
		var bridge *harness.Process
		for _, victim := range []string{"bridge", "bridge", "target", "source", "bridge"} {
			before := depthOf(t, target, numbers)
			if bridge == nil {
				bridge = startBridge(t, from, to, way[0]+".*")
			}
			awaitArrival(t, target, numbers, min(before, count-1))
			if node := map[string]*harness.Server{"source": source, "target": target}[victim]; node == nil {
				bridge.Kill()
				bridge = nil
			} else if way[0] == "tcp" {
				node.Kill()
				node.Restart()
			}
		}
		runBridge(t, from, to, []string{"--drain", way[0] + ".*"}, 0, " 0 12000", "Drained")
	}
	for _, protocol := range []string{"tcp", "amqp", "stomp"} {
		expectBacklog(t, urlsOf(target)["tcp"], protocol+".numbers", count, strconv.Itoa)
		expectBacklog(t, urlsOf(target)["tcp"], protocol+".twins", count, same)
	}
}

func TestABridgeFromArtemisLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	const count, alike = 3000, 200
	artemis, node := jvm.Artemis(t), harness.Node(t)
	same := func(int) string { return "the same" }
	for protocol, sluice := range urlsOf(node) {
		peer, numbers, twins := protocol+"://"+artemis, protocol+".numbers", protocol+".twins"
		fillQueue(t, sluice, numbers, count, strconv.Itoa, "")
		fillQueue(t, sluice, twins, alike, same, "")
		runBridge(t, sluice, peer, []string{"--drain", numbers, twins}, 0)
		back := []string{"--state", t.TempDir(), numbers}
		for range 3 {
			before := depthOf(t, node, numbers)
			bridge := startBridge(t, peer, sluice, append(back, "--drain")...)
			awaitArrival(t, node, numbers, min(before+100, count-1))
			bridge.Kill()
		}
		runBridge(t, peer, sluice, append(back, twins, "--drain"), 0, twins+" 200 0 200")
		expectBacklog(t, sluice, numbers, count, strconv.Itoa)
	}

	// The owner's own terms must find the backlog at the target, and not empty it.
	peer, sluice := "tcp://"+artemis, urlsOf(node)["tcp"]
	terms := client.Subscription{ID: "1", From: "/topic/prices", Name: "feed", Selector: "n IS NULL", NoLocal: true, Prefetch: 1}
	attach := func(url string) {
		owner := dialOwn(t, url, "owner")
		if err := errors.Join(owner.Subscribe(terms), owner.Close()); err != nil {
			t.Fatal(err)
		}
	}
	attach(peer)
	fillQueue(t, peer, "/topic/prices", 2, strconv.Itoa, "")
	runBridge(t, peer, sluice, drainAll, 0, "subscription=feed 2 0 2")
	attach(sluice)
	runBridge(t, sluice, peer, []string{"--plan"}, 0, "subscription=feed 2 0")

	fillQueue(t, "amqp://"+artemis, "order#1", 1, strconv.Itoa, "")
	runBridge(t, peer, sluice, drainAll, 1, "use amqp://")
	runBridge(t, "amqp://"+artemis, sluice, drainAll, 0, "queue://order#1 1 0 1")
}

func TestABridgeDoesNotOvertakeTheMessagesThatItsLastRunStillHolds(t *testing.T) {
	t.Parallel()
	const count = 6000 // It is more than one run takes ahead.
	source, target := harness.Node(t), harness.Node(t)
	for protocol, from := range urlsOf(source) {
		to, queue := urlsOf(target)[protocol], protocol+".numbers"
		fillQueue(t, from, queue, 1, strconv.Itoa, "")
		stuck := startBridge(t, from, to, queue)
		awaitArrival(t, target, queue, 0)
		harness.Eventually(t, func() error {
			if depthOf(t, source, queue) > 0 {
				return errors.New("the first message is not acknowledged")
			}
			return nil
		})
		stuck.Signal(syscall.SIGSTOP)
		fillQueue(t, from, queue, count-1, func(i int) string { return strconv.Itoa(i + 1) }, "")
		next := startBridge(t, from, to, queue)
		next.AwaitLog("waits until its other run has left the source")
		stuck.Kill()
		awaitArrival(t, target, queue, count-1)
		next.Kill()
		expectBacklog(t, to, queue, count, strconv.Itoa)
	}
}

func richMessages() []*amqp.Message {
	created, expires := time.UnixMilli(1_700_000_000_000), time.Now().Add(time.Hour).Truncate(time.Millisecond)
	var all []*amqp.Message
	for i, body := range []any{"grüße 😀", []byte{0, 255}, map[string]any{"n": int32(1), "s": "x"}, strings.Repeat("long ", 300_000)} {
		m := &amqp.Message{
			Header: &amqp.MessageHeader{Durable: true, Priority: 7}, Value: body,
			Properties: &amqp.MessageProperties{
				MessageID: fmt.Sprint("ID:rich-", i), CorrelationID: "asked", Subject: new("order"), ReplyTo: new("queue://answers"), GroupID: new("g"),
				CreationTime: &created, AbsoluteExpiryTime: &expires,
			},
			ApplicationProperties: map[string]any{"int": int32(-3), "long": int64(1) << 40, "flag": true, "real": 1.5, "mood": "😀", "_AMQ_DUPL_ID": fmt.Sprint("own-", i)},
		}
		if data, isBytes := body.([]byte); isBytes {
			m.Value, m.Data = nil, [][]byte{data}
		}
		all = append(all, m)
	}
	return all
}

func sendRich(t *testing.T, address, queue string) []*amqp.Message {
	all, sender := richMessages(), amqptest.Dial(t, address).Sender(queue)
	for _, m := range all {
		sender.Send(m)
	}
	return all
}

func expectRich(t *testing.T, address, queue string, sent []*amqp.Message) {
	t.Helper()
	receiver := amqptest.Dial(t, address).Receiver(queue, 10)
	defer receiver.Close()
	for _, want := range sent {
		got := receiver.Take()
		delete(got.ApplicationProperties, "sluiceBridged")
		essence := func(m *amqp.Message) []any {
			p := m.Properties
			return []any{m.Header.Durable, m.Header.Priority, p.MessageID, p.CorrelationID, *p.Subject, *p.ReplyTo, *p.GroupID,
				p.CreationTime.UnixMilli(), p.AbsoluteExpiryTime.UnixMilli(), m.ApplicationProperties, m.Data, m.Value}
		}
		if !reflect.DeepEqual(essence(got), essence(want)) {
			t.Errorf("%s gave %.900v, want %.900v", queue, fmt.Sprint(essence(got)), fmt.Sprint(essence(want)))
		}
	}
}

func TestABridgeKeepsBodiesTypesAndIDs(t *testing.T) {
	t.Parallel()
	source, target := harness.Node(t), harness.Node(t)
	for _, way := range [][2]string{{"tcp", "tcp"}, {"amqp", "amqp"}, {"tcp", "amqp"}, {"amqp", "tcp"}, {"stomp", "stomp"}, {"stomp", "tcp"}, {"tcp", "stomp"}} {
		queue := way[0] + "-" + way[1]
		sent := sendRich(t, source.AMQP, queue)
		runBridge(t, urlsOf(source)[way[0]], urlsOf(target)[way[1]], []string{"--drain", queue}, 0, "queue://"+queue+" 4 0 4")
		expectRich(t, target.AMQP, queue, sent)
	}
}

func subscribeDurably(t *testing.T, address, clientID string, headers ...string) *stomptest.Client {
	c := stomptest.Dial(t, address, "client-id", clientID)
	c.Subscribe("/topic/prices", append(headers, "activemq.subscriptionName", "feed")...)
	return c
}

// moveEverything gives a source one of each thing that a broker keeps, and checks what a drain makes of them at a Sluice.
func moveEverything(t *testing.T, stomp, from string, target *harness.Server) {
	to := urlsOf(target)["tcp"]
	subscribeDurably(t, stomp, "picky", "selector", "n > 1").Disconnect()
	subscribeDurably(t, stomp, "moved.already").Disconnect()
	moved := subscribeDurably(t, target.STOMP, "moved.already")
	bystander := stomptest.Dial(t, target.STOMP)
	bystander.Subscribe("/topic/prices")
	app := stomptest.Dial(t, stomp)
	for _, n := range []string{"1", "2", "3"} {
		app.Send("/topic/prices", n, "n", n, "persistent", "true")
	}
	app.Send("/queue/orders", "poison", "persistent", "true")
	app.Send("/queue/orders", "held", "persistent", "true")
	app.Subscribe("/queue/orders", "ack", "client-individual")
	app.Nack(app.ReceiveText("poison"))
	app.ReceiveText("held")
	due := time.Now().Add(time.Hour)
	app.Send("/queue/reminders", "in an hour", "AMQ_SCHEDULED_DELAY", "3600000", "persistent", "true")
	app.Send("/queue/reminders", "from a wrong clock", "AMQ_SCHEDULED_DELAY", "3600000", "AMQ_SCHEDULED_PERIOD", "60000", "AMQ_SCHEDULED_REPEAT", "3", "JMSTimestamp", "0")

	runBridge(t, from, to, []string{"--plan"}, 0, "queue://ActiveMQ.DLQ 1 0", "queue://orders 1 0", "client-id=picky&subscription=feed", "n > 1", "Scheduler.Management 2 0")
	runBridge(t, from, to, drainAll, 1, "queue://orders 0 1 0 other consumers may hold messages", "client-id=picky&subscription=feed 2 0 2", "Scheduler.Management 2 0 2", "not drained")
	app.Disconnect()
	runBridge(t, from, to, drainAll, 0, "queue://orders 1 0 1", "Drained: 1 message")

	picky := subscribeDurably(t, target.STOMP, "picky", "selector", "n > 1")
	bystander.Send("/topic/prices", "new", "n", "9")
	for subscriber, bodies := range map[*stomptest.Client][]string{picky: {"2", "3", "new"}, moved: {"1", "2", "3", "new"}, bystander: {"new"}} {
		for _, body := range bodies {
			subscriber.ReceiveText(body)
		}
	}
	operator := stomptest.Dial(t, target.STOMP)
	operator.Subscribe("/temp-queue/jobs")
	operator.Send("/topic/ActiveMQ.Scheduler.Management", "", "AMQ_SCHEDULER_ACTION", "BROWSE", "reply-to", "/temp-queue/jobs")
	for _, job := range []*frame.Frame{operator.Receive(), operator.Receive()} {
		at, _ := strconv.ParseInt(job.Get("sluiceDue"), 10, 64)
		repeats := map[string]string{"in an hour": "", "from a wrong clock": "3"}[string(job.Body)]
		if off := time.UnixMilli(at).Sub(due); off < -2*time.Second || off > 10*time.Second || job.Get("AMQ_SCHEDULED_REPEAT") != repeats || job.Get("sluiceDestination") != "/queue/reminders" {
			t.Errorf("the job %v is due %v from its time", job, off)
		}
	}
	if p := harness.Run(t, "export", "ActiveMQ.DLQ", "--server", urlsOf(target)["stomp"]); !strings.Contains(p.Stdout(), `"origin":"queue://orders"`) {
		t.Errorf("%s does not say where to import the dead letter: %s", p, p.Stdout())
	}
	if p := harness.Run(t, "replay", "ActiveMQ.DLQ", "--url", target.URL("")); p.Wait() != 0 {
		t.Fatalf("%s failed", p)
	}
	operator.Subscribe("/queue/orders")
	operator.ReceiveText("held")
	operator.ReceiveText("poison")
}

// moveSubscriptionToSeveralTopics would find it emptied if the bridge named fewer topics, or spelled them in another way.
func moveSubscriptionToSeveralTopics(t *testing.T, from string, target *harness.Server) {
	t.Helper()
	for i, topics := range []string{"topic://b,a", "topic://d,topic://c"} {
		owner := fmt.Sprint("several", i)
		conn := dialOwn(t, from, owner)
		if err := errors.Join(conn.Subscribe(client.Subscription{ID: "1", From: topics, Name: "feed", Prefetch: 1}), conn.Close()); err != nil {
			t.Fatal(err)
		}
		for _, topic := range []string{"a", "b", "c", "d"} {
			fillQueue(t, from, "/topic/"+topic, 1, strconv.Itoa, "")
		}
		runBridge(t, from, urlsOf(target)["tcp"], drainAll, 0, "client-id="+owner+"&subscription=feed 2 0 2", "topic://b,a?")
	}
}

func TestABridgeTakesAllThatASluiceHas(t *testing.T) {
	t.Parallel()
	source := harness.Node(t)
	moveEverything(t, source.STOMP, urlsOf(source)["tcp"], harness.Node(t))
	for _, from := range []string{"tcp", "stomp", "amqp"} {
		moveSubscriptionToSeveralTopics(t, urlsOf(harness.Node(t))[from], harness.Node(t))
	}
}

func TestABridgeFindsTheJobsOfEveryShard(t *testing.T) {
	t.Parallel()
	source, target := harness.Found(t, 3).Nodes[0], harness.Node(t)
	app := stomptest.Dial(t, source.STOMP)
	for i := range 12 {
		app.Send(fmt.Sprint("/queue/later", i), "job", "AMQ_SCHEDULED_DELAY", "3600000")
	}
	runBridge(t, urlsOf(source)["stomp"], urlsOf(target)["amqp"], drainAll, 0, "Scheduler.Management 12 0 12")
}

func TestABridgeTakesAllThatAStockActiveMQHasAndBringsItBack(t *testing.T) {
	t.Parallel()
	openWire, stomp, amqpAddress := harness.FreeAddress(t), harness.FreeAddress(t), harness.FreeAddress(t)
	jvm.ActiveMQ(t, jvm.Scheduler, "tcp://"+openWire, "stomp://"+stomp, "amqp://"+amqpAddress)
	target := harness.Node(t)
	from, to := "tcp://"+openWire, urlsOf(target)["tcp"]
	moveSubscriptionToSeveralTopics(t, from, target)
	sent := sendRich(t, amqpAddress, "rich")
	runBridge(t, from, urlsOf(target)["amqp"], []string{"--drain", "rich"}, 0, "queue://rich 4 0 4")
	expectRich(t, target.AMQP, "rich", sent)
	moveEverything(t, stomp, from, target)
	runBridge(t, "stomp://"+stomp, to, []string{"--plan"}, 0, "cannot list durable subscriptions", "use tcp://")

	// ActiveMQ takes a message that comes back under its old id for a duplicate.
	fillQueue(t, from, "both.ways", 20, strconv.Itoa, "")
	runBridge(t, from, to, []string{"--drain", "both.ways"}, 0, "queue://both.ways 20 0 20")
	runBridge(t, to, from, []string{"--drain", "both.ways", "/topic/ActiveMQ.Scheduler.Management"}, 0, "queue://both.ways 20 0 20", "Management 2 0 2")
	expectBacklog(t, "stomp://"+stomp, "both.ways", 20, strconv.Itoa)
	runBridge(t, from, to, []string{"--plan", "both.ways"}, 0, "queue://both.ways 0 0")

	// ActiveMQ keeps one message of each id, and its STOMP consumers can acknowledge only ids of its own form.
	const javaID = "ID:host-1-2-1:1:1:1:7"
	lines := fmt.Sprintf(`{"id":%[1]q,"body":"java"} {"id":%[1]q,"body":"again"} {"body":"stomp"}`, javaID)
	if p := harness.Run(t, "import", harness.File(t, lines), "--to", "ids", "--server", urlsOf(target)["stomp"]); p.Wait() != 0 {
		t.Fatalf("%s failed", p)
	}
	runBridge(t, to, from, []string{"--drain", "ids"}, 0, "queue://ids 3 0 3")
	reader := stomptest.Dial(t, stomp)
	reader.Subscribe("/queue/ids", "ack", "client-individual")
	first, second := reader.ReceiveText("java"), reader.ReceiveText("again")
	if first.Get("message-id") != javaID || second.Get("sluiceFormerId") != javaID {
		t.Errorf("the id %s is lost: %v, %v", javaID, first, second)
	}
	for _, m := range []*frame.Frame{first, second, reader.ReceiveText("stomp")} {
		reader.Ack(m)
	}
	reader.Disconnect()
	runBridge(t, from, to, []string{"--plan", "ids"}, 0, "queue://ids 0 0")

	app := stomptest.Dial(t, stomp)
	app.Send("/topic/ActiveMQ.Scheduler.Management", "", "AMQ_SCHEDULER_ACTION", "REMOVEALL")
	app.Send("/queue/reminders", "unlisted", "AMQ_SCHEDULED_DELAY", "3600000", "expires", "1000")
	runBridge(t, from, to, []string{"--plan"}, 0, "Scheduler.Management ? 0 - ActiveMQ has jobs that it does not list")
}

func TestBridgesInBothDirectionsDoNotLoop(t *testing.T) {
	t.Parallel()
	east, west := harness.Node(t), harness.Node(t)
	urls := map[*harness.Server]string{east: urlsOf(east)["tcp"], west: urlsOf(west)["amqp"]}
	listeners := map[*harness.Server]*stomptest.Client{}
	var bridges []*harness.Process
	for from, to := range map[*harness.Server]*harness.Server{east: west, west: east} {
		fillQueue(t, urls[from], "orders", 3, func(int) string { return "from " + urls[from] }, "")
		listeners[from] = stomptest.Dial(t, from.STOMP)
		listeners[from].Subscribe("/topic/news.today")
		bridges = append(bridges, startBridge(t, urls[from], urls[to], "orders", "/topic/news.*"))
		harness.Eventually(t, func() error {
			if !strings.Contains(harness.Run(t, "subscriptions", "--url", from.URL("")).Stdout(), "sluice-bridge-") {
				return fmt.Errorf("the bridge has not subscribed")
			}
			return nil
		})
	}
	// Each round follows whatever an echo of the one before would have been.
	for _, news := range []string{"first", "second", "third"} {
		for _, from := range []*harness.Server{east, west} {
			listeners[from].Send("/topic/news.today", news+from.STOMP)
			listeners[east].ReceiveText(news + from.STOMP)
			listeners[west].ReceiveText(news + from.STOMP)
		}
	}
	for _, bridge := range bridges {
		bridge.AwaitLog("moved=6")
		bridge.Stop()
	}
	expectBacklog(t, urls[west], "orders", 3, func(int) string { return "from " + urls[east] })
	expectBacklog(t, urls[east], "orders", 3, func(int) string { return "from " + urls[west] })
	runBridge(t, urls[east], urls[west], []string{"--drain", "/topic/news.*"}, 0, "Drained")
	if listed := harness.Run(t, "subscriptions", "--url", east.URL("")).Stdout(); strings.Contains(listed, "sluice-bridge-") {
		t.Errorf("a drain left its subscription behind:\n%s", listed)
	}
}

func TestABridgeLeavesWhatTheTargetRefusesAndSaysWhy(t *testing.T) {
	t.Parallel()
	source := harness.Node(t)
	target := harness.Node(t, "--config", harness.File(t, "policies:\n  - queue: small\n    max-length: 5\n    overflow: reject\n"))
	from, to := urlsOf(source)["tcp"], urlsOf(target)["stomp"]
	fillQueue(t, from, "small", 8, strconv.Itoa, "")
	fillQueue(t, from, "other", 8, strconv.Itoa, "")
	runBridge(t, from, to, drainAll, 1, "queue://other 8 0 8", "queue://small 5 3 5 at the target: the broker says")
	expectBacklog(t, from, "small", 3, func(i int) string { return strconv.Itoa(5 + i) })

	for want, args := range map[string][]string{
		"the source has no queue://typo": {"--drain", "typo"},
		"there is no option":             {"other?colour=red"},
		"write a durable subscription":   {"other?subscription=feed"},
		"would get each message twice":   {"/topic/a", "/topic/a?client-id=c&subscription=s"},
	} {
		runBridge(t, from, to, args, 1, want)
	}
	runBridge(t, from, from, nil, 1, "the same broker")
	runBridge(t, from, "tcp://"+harness.FreeAddress(t), drainAll, 1, "the target is down")
}

// BenchmarkBridge drains a backlog of persistent messages of 1 KiB into a Sluice.
func BenchmarkBridge(b *testing.B) {
	body := strings.Repeat("x", 1024)
	drain := func(b *testing.B, count int, filler, from, to string) {
		var elapsed, cpu time.Duration
		for i := 0; b.Loop(); i++ {
			queue := fmt.Sprint("backlog", i)
			fillQueue(b, filler, queue, count, func(int) string { return body }, "")
			began := time.Now()
			p := startBridge(b, from, to, "--drain", queue)
			for p.Running() {
				cpu = max(cpu, p.CPUTime())
				time.Sleep(10 * time.Millisecond)
			}
			elapsed += time.Since(began)
			// More may have moved, since ActiveMQ delivers one twice now and then.
			if want := fmt.Sprintf(" 0 %d Drained", count); !strings.Contains(strings.Join(strings.Fields(p.Stdout()), " "), want) {
				b.Fatalf("%s did not print %q", p, want)
			}
		}
		b.ReportMetric(float64(b.N*count)/elapsed.Seconds(), "msgs/s")
		b.ReportMetric(float64(cpu.Microseconds())/float64(count), "bridge-µs/msg")
	}
	for _, protocol := range []string{"tcp", "amqp", "stomp"} {
		b.Run("Sluice/"+protocol, func(b *testing.B) {
			from := urlsOf(harness.Node(b))[protocol]
			drain(b, 1_000_000, from, from, urlsOf(harness.Node(b))[protocol])
		})
	}
	b.Run("ActiveMQ", func(b *testing.B) {
		from := "tcp://" + harness.FreeAddress(b)
		jvm.ActiveMQ(b, from)
		to := urlsOf(harness.Node(b))["tcp"]
		drain(b, 100_000, from, from, to)
	})
}
