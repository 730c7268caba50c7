package integration_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// operator runs commands against a server.
type operator struct {
	*testing.T
	server *harness.Server
}

func (o operator) start(input string, args ...string) *harness.Process {
	o.Helper()
	return harness.StartProgram(o, harness.Binary(o), input, append([]string{"SLUICE_URL=" + o.server.HTTP, "SLUICE_STOMP=" + o.server.STOMP}, args...)...)
}

// feed runs a command that must succeed, and returns what it printed.
func (o operator) feed(input string, args ...string) string {
	o.Helper()
	p := o.start(input, args...)
	if p.Wait() != 0 {
		o.Fatalf("%v failed: %s", args, p.Stderr())
	}
	return p.Stdout()
}

func (o operator) sees(want string, args ...string) {
	o.Helper()
	if got := o.feed("", args...); !strings.Contains(got, want) {
		o.Fatalf("%v printed %.2000q, want %q in it", args, got, want)
	}
}

func (o operator) isRefused(want string, args ...string) {
	o.Helper()
	if p := o.start("", args...); p.Wait() == 0 || !strings.Contains(p.Stderr(), want) {
		o.Fatalf("%v said %q, want a failure with %q", args, p.Stderr(), want)
	}
}

func pageOf[T any](o operator, args ...string) []T {
	o.Helper()
	var page admin.Page[T]
	if err := json.Unmarshal([]byte(o.feed("", append(args, "--json", "--limit", "0")...)), &page); err != nil {
		o.Fatal(err)
	}
	return page.Items
}

func (o operator) queue(name string) admin.Destination {
	o.Helper()
	queues := pageOf[admin.Destination](o, "queues", name)
	if len(queues) == 0 || queues[0].Name != name {
		o.Fatalf("there is no queue %q among %v", name, queues)
	}
	return queues[0]
}

// holdsInOrder waits until a queue has exactly these lines as its messages.
func (o operator) holdsInOrder(queue, lines string) {
	o.Helper()
	harness.Eventually(o, func() error {
		var got strings.Builder
		for _, m := range pageOf[admin.Message](o, "browse", queue) {
			got.WriteString(m.Body + "\n")
		}
		if got.String() != lines {
			return fmt.Errorf("%s has %d messages, %.100q, want %d, %.100q", queue, strings.Count(got.String(), "\n"), &got, strings.Count(lines, "\n"), lines)
		}
		return nil
	})
}

func countedLines(first, last int) string {
	var lines strings.Builder
	for n := first; n <= last; n++ {
		lines.WriteString(strconv.Itoa(n) + "\n")
	}
	return lines.String()
}

// shardedOperator works through a gateway, on a node whose queues are on two shards besides home.
func shardedOperator(t *testing.T) (operator, *harness.Server) {
	node := harness.Node(t, "--shards", "2")
	o := operator{t, harness.Gateway(t, node)}
	harness.Eventually(t, func() error {
		client := stomptest.Dial(t, node.STOMP)
		defer client.Disconnect()
		name := "probe" + client.Connected.Get("session")
		client.Send("/queue/"+name, "")
		if o.queue(name).Shard == 0 {
			return fmt.Errorf("new queues still go to the home shard")
		}
		return nil
	})
	return o, node
}

func TestOperatorManagesQueuesOnAllShards(t *testing.T) {
	t.Parallel()
	o, node := shardedOperator(t)
	amqp := "--server=amqp://" + o.server.AMQP
	o.feed(countedLines(1, 6), "send", "a/b orders", "--lines", "-H", "region=eu")
	o.feed(countedLines(7, 9), "send", "/queue/a/b orders", "--lines", "-H", "region=us", amqp)

	o.sees("Moved 2 messages.", "move", "a/b orders", "parked", "--selector", "region = 'us'", "--limit", "2")
	o.holdsInOrder("parked", "7\n8\n")
	o.isRefused("selector", "purge", "a/b orders", "--selector", "region =")
	o.isRefused("--selector is empty", "purge", "a/b orders", "--selector", "")
	o.isRefused(`there is no queue "order"`, "purge", "order")
	o.sees("1\n2\n", "receive", "a/b orders", "--count", "2", amqp)
	o.sees(`"region":"us"`, "receive", "a/b orders", "--count", "1", "--json", "--selector", "region = 'us'")

	holder := stomptest.Dial(t, o.server.STOMP, "client-id", "holder")
	holder.Subscribe("/queue/a/b orders", "ack", "client-individual", "activemq.prefetchSize", "1")
	holder.ReceiveText("3")
	o.sees("Purged 3 messages.\nLeft 1 that consumers hold.", "purge", "a/b orders")
	o.isRefused("has consumers", "delete", "a/b orders")
	consumer := pageOf[admin.Consumer](o, "consumers", "a/b orders")[0]
	if listed := pageOf[admin.Connection](o, "connections", "HOLDER"); consumer.InFlight != 1 || len(listed) != 1 || listed[0].ID != consumer.Connection {
		t.Fatalf("the consumer is %+v, and the connections are %+v", consumer, listed)
	}
	o.sees("Closed", "connections", "close", consumer.Connection, "--reason", "it never acks")
	if said := holder.Expect(frame.Error).Get("message"); !strings.Contains(said, "it never acks") {
		t.Errorf("the client was told %q", said)
	}
	if q := o.queue("a/b orders"); q.Enqueued != 9 || q.Dequeued != 5 || q.Dropped != 3 || q.Messages != 1 {
		t.Errorf("the counts are %+v", q.Counts)
	}
	o.sees("with 1 message.", "delete", "a/b orders")
	o.isRefused("there is no queue", "browse", "a/b orders")

	o.sees("Paused parked", "pause", "parked")
	node.Kill()
	node.Restart()
	waiting := stomptest.Dial(t, node.STOMP)
	waiting.Subscribe("/queue/parked")
	waiting.Send("/queue/parked", "9")
	o.holdsInOrder("parked", "7\n8\n9\n")
	o.sees("Resumed", "resume", "parked")
	waiting.ReceiveText("7")
}

func TestOperatorReplaysDeadLettersToTheirQueues(t *testing.T) {
	t.Parallel()
	o, _ := shardedOperator(t)
	client := stomptest.Dial(t, o.server.STOMP, "client-id", "worker")
	long := strings.Repeat("é", 600_000)
	for _, m := range [][2]string{{"/queue/first", long}, {"/queue/second", "2"}, {"/topic/news", "3"}} {
		client.Subscribe(m[0], "ack", "client-individual")
		client.Send(m[0], m[1], "persistent", "true", "from", m[0])
		client.Nack(client.Receive())
		client.Request(frame.New(frame.Unsubscribe, "id", m[0]))
	}
	harness.Eventually(t, func() error {
		if dead := pageOf[admin.Destination](o, "queues", "DLQ"); len(dead) != 1 || dead[0].Messages != 3 {
			return fmt.Errorf("the dead letters are %+v", dead)
		}
		return nil
	})
	dead := pageOf[admin.Message](o, "browse", "ActiveMQ.DLQ", "--selector", `"from" = '/queue/first'`, "--body-bytes", "5")
	if m := dead[0]; m.Origin != "queue://first" || m.Body != "éé" || !m.Truncated || m.Size != int64(len(long)) {
		t.Errorf("the dead letter is shown as %+v", m)
	}
	o.sees("Replayed 1 message.", "replay", "ActiveMQ.DLQ", "--selector", `"original-destination" = 'queue://second'`)
	o.sees("Replayed 1 message.\nLeft 1 ", "replay", "ActiveMQ.DLQ")
	o.holdsInOrder("second", "2\n")
	o.holdsInOrder("ActiveMQ.DLQ", "3\n")
	client.Subscribe("/queue/first")
	if m := client.ReceiveText(long); m.Get("original-destination") != "" || m.Get("destination") != "/queue/first" {
		t.Errorf("the replayed message has %v", m.Headers)
	}

	client.Subscribe("/topic/news", "activemq.subscriptionName", "digest")
	id := pageOf[admin.Subscription](o, "subscriptions", "digest")[0].ID
	o.isRefused("still has a consumer", "subscriptions", "delete", id)
	client.Disconnect()
	o.feed("", "send", "/topic/news", "4")
	o.sees("with 1 message.", "subscriptions", "delete", id)
	o.sees("Deleted", "delete", "/topic/news")
}

// longDescription has what a terminal and a page would each act on.
var longDescription = "<b>no stock</b> & \x1b[31m\n\tat Shop.order(Shop.java:7)" + strings.Repeat(" é", 400) + " the end"

// reject makes a dead letter whose receiver has said why.
func reject(t *testing.T, server *harness.Server, queue string) {
	t.Helper()
	client := amqptest.Dial(t, server.AMQP)
	client.Sender(queue).Send(&amqp.Message{Header: &amqp.MessageHeader{Durable: true}, Value: "rejected"})
	receiver := client.Receiver(queue, 1)
	if err := receiver.Link.RejectMessage(amqptest.Context(t), receiver.Receive(), &amqp.Error{Condition: "shop:sold-out", Description: longDescription}); err != nil {
		t.Fatal(err)
	}
	receiver.Close()
}

func TestBrowseShowsWhyAMessageWasRejectedInFull(t *testing.T) {
	t.Parallel()
	o := operator{t, harness.Node(t)}
	reject(t, o.server, "orders")
	escaped := strings.Trim(strconv.Quote(longDescription), `"`)
	awaitOutput(t, []string{"dead letter from queue://orders", "shop:sold-out", escaped}, func() string {
		p := o.start("", "browse", "ActiveMQ.DLQ")
		p.Wait()
		return p.Stdout()
	})
}

func TestAPlaceNamesOneMessageAndNeverAnother(t *testing.T) {
	t.Parallel()
	o, node := shardedOperator(t)
	placesIn := func(queue string) (places []string) {
		for _, m := range pageOf[admin.Message](o, "browse", queue) {
			places = append(places, m.Place)
		}
		return places
	}
	isStale := func(place string) { o.isRefused("browse it again", "purge", "q", "--place", place) }

	sender := amqptest.Dial(t, o.server.AMQP).Sender("q")
	for i, id := range []any{uint64(42), "42", "42", "42"} {
		sender.Send(&amqp.Message{Properties: &amqp.MessageProperties{MessageID: id}, Value: strconv.Itoa(i + 1)})
	}
	if err := sender.Link.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	places := placesIn("q")
	o.sees("place "+places[1]+"\n", "browse", "q")
	node.Kill()
	node.Restart()
	o.sees("Purged 1 message.", "purge", "q", "--place", places[1])
	o.sees("Moved 1 message.", "move", "q", "parked", "--place", places[2])
	o.holdsInOrder("q", "1\n4\n")
	o.holdsInOrder("parked", "3\n")
	isStale(places[1])
	isStale(placesIn("parked")[0])
	isStale(places[0] + "0") // which arrived at another time, as in a restored broker
	o.isRefused("not the place of a message", "purge", "q", "--place", "42")
	o.isRefused("--place is empty", "purge", "q", "--place", "")
	if got := callAs(t, node, "", "POST /api/v1/queues/q/messages//purge"); strings.HasPrefix(got, "200") {
		t.Errorf("a request without its place gave %s", got)
	}

	first := o.queue("q").Shard
	for _, shard := range []link.ShardID{3 - first, first} {
		o.feed("", "cluster", "move", "/queue/q", fmt.Sprint(shard))
		o.holdsInOrder("q", "1\n4\n")
		isStale(places[0])
	}
	places = placesIn("q")
	o.sees("with 2 messages", "delete", "q")
	o.feed("5\n6\n", "send", "q", "--lines")
	isStale(places[0])
	o.holdsInOrder("q", "5\n6\n")
}

func TestEverySpellingOfAQueueNamesTheSameOne(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	o := operator{t, node}
	for _, spelling := range []string{"orders", "/queue/orders", "queue://orders", "/amq/queue/orders"} {
		expectText(t, callAs(t, node, "", "POST "+admin.Root+admin.PathOf("queues", spelling)+`/messages {"body":"sent","reply_to":"/queue/back"}`), "200")
		o.feed("moved", "send", "source")
		expectText(t, callAs(t, node, "", `POST /api/v1/queues/source/move {"to":"`+spelling+`"}`), "200")
		o.sees("orders", "queues", spelling)
	}
	o.holdsInOrder("orders", strings.Repeat("sent\nmoved\n", 4))
	expectText(t, callAs(t, node, "", `POST /api/v1/queues/%2Ftopic%2Fnews/messages {"body":"x"}`), "400", "is a topic, where a queue is needed")
	expectText(t, callAs(t, node, "", `POST /api/v1/queues/orders/move {"to":"/queue/orders"}`), "400", "another queue")
	expectText(t, callAs(t, node, "", `POST /api/v1/queues/%2Fexchange%2Fshop%2Fk/messages {"body":"x"}`), "400")
	o.isRefused("selector", "move", "orders", "unmade", "--selector", "region =")
	o.isRefused("browse it again", "move", "orders", "unmade", "--place", "0-1-1-1")
	o.isRefused("there is no queue", "move", "absent", "unmade")

	for _, name := range []string{"/", ".", "..", "/queue/orders", "queue://orders"} {
		o.feed("odd", "send", "/queue/"+name)
	}
	var names []string
	for _, q := range pageOf[admin.Destination](o, "queues") {
		names = append(names, q.Name)
		if q.Messages == 1 {
			o.holdsInOrder(q.Name, "odd\n")
			o.sees("with 1 message.", "delete", q.Name)
		}
	}
	if want := []string{".", "..", "/", "orders", "queue:///queue/orders", "queue://queue://orders", "source"}; !slices.Equal(names, want) {
		t.Errorf("the queues were %q, want %q", names, want)
	}
	if left := pageOf[admin.Destination](o, "queues"); len(left) != 2 || left[0].Messages != 8 {
		t.Errorf("the queues are %+v, want orders and source", left)
	}
}

func TestTheAPIObeysJMSHeadersAndTakesNoForgedUser(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	send := func(headers string) string {
		return callAs(t, node, "", `POST /api/v1/queues/q/messages {"body":"x","headers":{`+headers+`}}`)
	}
	for _, refused := range []string{`"JMSXUserID":"root"`, `"JMSPriority":"high"`, `"_AMQ_SCHED_DELIVERY":"1"`, `"AMQ_SCHEDULED_DELAY":"1"`} {
		expectText(t, send(refused), "400")
	}
	expectText(t, send(`"JMSPriority":"7","JMSExpiration":"9000000000000","_AMQ_GROUP_ID":"g"`), "200")
	got := pageOf[admin.Message](operator{t, node}, "browse", "q")
	if len(got) != 1 || got[0].Priority != 7 || got[0].Expires != 9000000000000 || got[0].Headers["JMSXGroupID"] != "g" {
		t.Errorf("the queue has %+v", got)
	}
}

func TestMoveLosesAndDoublesNothingWhenTheNodeIsKilled(t *testing.T) {
	t.Parallel()
	o, node := shardedOperator(t)
	const count = 12_000
	o.feed(countedLines(1, count), "send", "deep", "--lines")
	o.feed("0", "send", "target")
	mover := o.start("", "move", "deep", "target", "--limit", strconv.Itoa(count-10))
	harness.Eventually(t, func() error {
		if text := callAs(t, node, "", "GET /api/v1/queues/deep"); strings.Contains(text, `"dequeued":0,`) {
			return fmt.Errorf("the move has not begun: %s", text)
		}
		return nil
	})
	node.Kill()
	node.Restart()
	if mover.Wait() != 0 || mover.Stdout() != fmt.Sprintf("Moved %d messages.\n", count-10) {
		t.Fatalf("the move said %q and %q", mover.Stdout(), mover.Stderr())
	}
	o.holdsInOrder("target", countedLines(0, count-10))
	o.holdsInOrder("deep", countedLines(count-9, count))
}

func TestBackupOfShardsShowsOneMoment(t *testing.T) {
	t.Parallel()
	o, _ := shardedOperator(t)
	const count = 2000
	o.feed(countedLines(1, count), "send", "in", "--lines")
	file, data := filepath.Join(t.TempDir(), "all.backup"), filepath.Join(t.TempDir(), "data")

	target := "out"
	for o.feed("", "send", target); o.queue(target).Shard == o.queue("in").Shard; o.feed("", "send", target) {
		target += "+"
		if len(target) > 20 {
			t.Fatal("every new queue is put on the same shard")
		}
	}
	o.sees("Purged 1 ", "purge", target)

	// A worker confirms each message's copy before it acknowledges it, so at any moment at most one is in both queues.
	worker := stomptest.Dial(t, o.server.STOMP)
	worker.Subscribe("/queue/in", "ack", "client-individual", "activemq.prefetchSize", "1")
	work := func() {
		m := worker.Receive()
		worker.Send("/queue/"+target, string(m.Body), "persistent", "true")
		worker.Ack(m)
	}
	work()
	backup := o.start("", "backup", file)
	for n := 1; n < count && backup.Running(); n++ {
		work()
	}
	if backup.Wait() != 0 {
		t.Fatal(backup.Stderr())
	}
	o.sees("now has", "restore", file, "--data", data)
	o = operator{t, harness.Node(t, "--data", data)}
	if in, out := o.queue("in"), o.queue(target); in.Messages+out.Messages < count || in.Messages+out.Messages > count+1 {
		t.Errorf("of %d messages, the backup has %d on shard %d and %d on shard %d", count, in.Messages, in.Shard, out.Messages, out.Shard)
	}
}

func TestBackupOfAClusterIsRestoredWhole(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3)
	o := operator{t, cluster.Gateway()}
	subscriber := stomptest.Dial(t, o.server.STOMP, "client-id", "audit")
	subscriber.Subscribe("/topic/news", "activemq.subscriptionName", "all")
	subscriber.Disconnect()
	queues, long := []string{"one", "two", "three"}, strings.Repeat("x", 1<<20)
	for _, destination := range append(queues, "/topic/news") {
		o.feed(countedLines(1, 300), "send", destination, "--lines")
	}
	o.feed(long, "send", "long")
	file, data := filepath.Join(t.TempDir(), "all.backup"), filepath.Join(t.TempDir(), "data")
	o.feed("", "backup", file)
	o.feed("301", "send", "one")

	whole, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	flipped := slices.Clone(whole)
	flipped[len(flipped)/2]++
	o.isRefused("damaged", "restore", harness.File(t, string(flipped)), "--data", data)
	o.isRefused("ends too soon", "restore", harness.File(t, string(whole[:len(whole)-1])), "--data", data)
	o.sees("now has", "restore", file, "--data", data)
	o.isRefused("not empty", "restore", file, "--data", data)

	o = operator{t, harness.Node(t, "--data", data)}
	for _, queue := range queues {
		o.holdsInOrder(queue, countedLines(1, 300))
	}
	o.sees(long, "receive", "long", "--count", "1")
	if kept := pageOf[admin.Subscription](o, "subscriptions"); len(kept) != 1 || kept[0].Messages != 300 {
		t.Errorf("the subscriptions are %+v", kept)
	}
	o.sees("Moved 300", "move", "two", "new")
	joined := harness.Member(t, "joined", "--join", o.server.Cluster).AwaitReady()
	operator{t, joined}.holdsInOrder("new", countedLines(1, 300))
}

func TestEachOperationNeedsItsRight(t *testing.T) {
	t.Parallel()
	node := harness.Node(t, "--config", withUsers(t, "root, admin: true", "watcher, monitor: true", "sender, send: [q, r]", "reader, receive: q", "keeper, manage: q", "mover, manage: q, send: r"))
	for _, c := range []struct{ request, allowed string }{
		{`POST /api/v1/queues/q/messages {"body":"x"}`, "sender"},
		{"GET /api/v1/queues/q/messages", "reader"},
		{"GET /api/v1/overview", "watcher"},
		{"GET /api/v1/queues", "watcher"},
		{"GET /api/v1/queues/q/consumers", "watcher"},
		{"GET /api/v1/connections", "watcher"},
		{"GET /metrics", "watcher"},
		{"GET /api/v1/policies", "watcher"},
		{`PATCH /api/v1/policies/q {"set":{"max-length":"9"}}`, "root"},
		{"DELETE /api/v1/policies/q", "root"},
		{`PUT /api/v1/policies {"policies":[]}`, "root"},
		{`POST /api/v1/queues/q/move {"to":"r"}`, "mover"},
		{"POST /api/v1/queues/q/pause", "keeper mover"},
		{"POST /api/v1/queues/q/purge", "keeper mover"},
		{"POST /api/v1/queues/q/replay", "keeper mover"},
		{"DELETE /api/v1/queues/r", "root"},
		{"POST /api/v1/connections/1/close", ""},
		{"GET /api/v1/backup", "root"},
		{"GET /debug/pprof/goroutine", "root"},
	} {
		for _, user := range append([]string{"watcher", "sender", "reader", "keeper", "mover"}, strings.Fields(c.allowed)...) {
			want := "403"
			if strings.Contains(c.allowed, user) {
				want = "200"
			}
			if got := callAs(t, node, user, c.request); !strings.HasPrefix(got, want) {
				t.Errorf("%s as %s: %.200q, want %s", c.request, user, got, want)
			}
		}
	}
	if got := callAs(t, node, "root", `POST /api/v1/queues/q/purge {"selecter":"a = 1"}`); !strings.HasPrefix(got, "400") {
		t.Errorf("a misspelt selector gave %s", got)
	}
	if text := callAs(t, node, "root", "GET /metrics"); !strings.Contains(text, `sluice_queue_dequeued_total{queue="q"} 2`) || !strings.Contains(text, "\nsluice_dropped_total 2\n") {
		t.Errorf("the metrics are %s", text)
	}
}

func TestOverviewTellsTopicTrafficFromThatOfQueues(t *testing.T) {
	t.Parallel()
	node := harness.Node(t)
	c := stomptest.Dial(t, node.STOMP)
	for _, id := range []string{"1", "2", "3"} {
		c.Subscribe("/topic/news", "id", id)
	}
	c.Send("/topic/news", "to three")
	c.Send("/queue/orders", "waits")
	c.Send("/temp-queue/replies", "is left out")
	awaitOutput(t, []string{`"enqueued":2,"dequeued":3,`, `"published":1,"delivered":3,`}, func() string { return callAs(t, node, "", "GET /api/v1/overview") })
}

func TestALongListComesWholeAndInOrderFromSeveralShards(t *testing.T) {
	t.Parallel()
	o, node := shardedOperator(t)
	client := stomptest.Dial(t, node.STOMP)
	var names []string
	for i := range admin.MaxPage + 50 {
		names = append(names, fmt.Sprintf("long.%04d", i))
		client.Post(stomptest.Message("/queue/"+names[i], "x"))
	}
	last := len(names) - 1
	client.Send("/queue/"+names[last], "x")
	for sort, want := range map[string][]string{"name": names, "messages": slices.Concat(names[last:], names[:last])} {
		var got []string
		for _, q := range pageOf[admin.Destination](o, "queues", "long.", "--sort", sort) {
			got = append(got, q.Name)
		}
		if !slices.Equal(got, want) {
			t.Errorf("by %s, the list is %.200q, with %d names, want %d", sort, fmt.Sprint(got), len(got), len(want))
		}
	}
}
