package shard_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func expectError(t *testing.T, client *stomptest.Client, cause string) {
	t.Helper()
	if got := client.Expect(frame.Error).Get("message"); !strings.Contains(got, cause) {
		t.Fatalf("got the error %q, want one about %q", got, cause)
	}
}

func TestOneConnectionWorksOnAllShardsThroughAStorm(t *testing.T) {
	const n = 6000
	c := startCluster(t)
	c.spread("s.0", "s.1", "s.2")
	consumer, producer := c.consumer("/queue/s.*", "ack", "client-individual", "activemq.prefetchSize", "50"), c.dial()
	c.storm()
	c.background(func() error { return sendNumbers(producer, 0, n, "/queue/s.0", "/queue/s.1", "/queue/s.2") })
	next := map[string]int{"/queue/s.0": 0, "/queue/s.1": 1, "/queue/s.2": 2}
	for range n {
		m := consumer.Receive()
		if from := m.Get("destination"); string(m.Body) != strconv.Itoa(next[from]) {
			t.Fatalf("%s gave %s, want %d", from, m.Body, next[from])
		}
		next[m.Get("destination")] += 3
		consumer.Post(ack(m))
	}
	consumer.Disconnect()
	c.consumer("/queue/s.>").ExpectNothing(quiet)
}

func TestAMQPWildcardReceiverKeepsToItsCredit(t *testing.T) {
	c := startCluster(t)
	c.fill(300, "/queue/s.0", "/queue/s.1", "/queue/s.2")
	receiver := amqptest.Dial(t, c.amqp).Receiver("s.*", 7)
	seen := map[any]bool{}
	for range 300 {
		seen[receiver.Take().Value] = true
	}
	receiver.Close()
	c.consumer("/queue/s.>").ExpectNothing(quiet)
	if len(seen) != 300 {
		t.Fatalf("got %d different messages of 300", len(seen))
	}
}

func TestBurstToManyNewQueuesLocatesThemTogether(t *testing.T) {
	c := startCluster(t)
	var queues []string
	for i := range 200 {
		queues = append(queues, fmt.Sprint("/queue/s.", i))
	}
	located, together := 0, 0
	c.mu.Lock()
	c.dieAt = func(_ link.ShardID, command *link.Command) (before, after bool) {
		if command.Op == link.Locate {
			located++
			together = max(together, located)
		}
		if command.Op == link.Send {
			located = 0
		}
		return false, false
	}
	c.mu.Unlock()
	c.fill(400, queues...)
	reader := c.consumer("/queue/s.>")
	next := map[string]int{}
	for range 400 {
		m := reader.Receive()
		from := m.Get("destination")
		if want := slices.Index(queues, from) + 200*next[from]; string(m.Body) != strconv.Itoa(want) {
			t.Fatalf("%s gave %s, want %d", from, m.Body, want)
		}
		next[from]++
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if together < 10 { // One queue at a time would make two: one to home, and one to its shard.
		t.Fatalf("at most %d questions were asked between two messages", together)
	}
}

func TestPolicyKeepsQueuesTogether(t *testing.T) {
	c := startCluster(t, "queue://billing.>", "together", "billing")
	c.fill(3, "/queue/billing.a", "/queue/billing.b", "/queue/billing.c")
	if a, b, last := c.where("billing.a"), c.where("billing.b"), c.where("billing.c"); a != b || b != last || a == link.Nowhere {
		t.Fatalf("they are on shards %d, %d and %d", a, b, last)
	}
}

func TestCopiesAndDeadLettersCrossShardsOnceAndInOrder(t *testing.T) {
	const n = 500
	c := startCluster(t, "queue://orders", "mirror", "true")
	c.spread("orders", "Consumer.audit.VirtualTopic.Mirror.orders", "ActiveMQ.DLQ")
	advised := c.consumer("/topic/ActiveMQ.Advisory.MessageDLQd.Queue.orders")
	worker, producer := c.consumer("/queue/orders", "ack", "client-individual"), c.dial()
	calm := c.storm()
	wait := c.background(func() error { return sendNumbers(producer, 0, n, "/queue/orders") })
	for i := range n {
		worker.Nack(worker.ReceiveText(strconv.Itoa(i)))
	}
	wait()
	calm()
	for queue, origin := range map[string]string{"ActiveMQ.DLQ": "/queue/orders", "Consumer.audit.VirtualTopic.Mirror.orders": "/topic/VirtualTopic.Mirror.orders"} {
		reader := c.consumer("/queue/" + queue)
		for i := range n {
			if got := reader.ReceiveText(strconv.Itoa(i)).Get("original-destination"); got != origin {
				t.Fatalf("a message in %s is from %q", queue, got)
			}
		}
		reader.ExpectNothing(quiet)
	}
	for i := range n {
		if got := advised.Receive().Get("sluiceSequence"); got != strconv.Itoa(i+1) {
			t.Fatalf("advisory %d has the number %s", i+1, got)
		}
	}
}

func TestDeadLettersWaitForRoomOnTheirShard(t *testing.T) {
	c := startCluster(t)
	c.spread("orders", "ActiveMQ.DLQ")
	cramped, text := c.where("ActiveMQ.DLQ"), strings.Repeat("long enough to be amended ", 100)
	c.exhausted[cramped].Store(true)
	c.eventually("the shard has noticed", func() bool {
		var totals dispatch.Totals
		return c.shard(cramped).Transact(t.Context(), func(l *dispatch.Leader) { totals = l.Operator().Totals() }) == nil && totals.DiskFull != ""
	})
	dead, worker := c.consumer("/queue/ActiveMQ.DLQ"), c.consumer("/queue/orders", "ack", "client-individual")
	c.dial().Send("/queue/orders", text)
	worker.Nack(worker.ReceiveText(text))
	dead.ExpectNothing(quiet)
	c.exhausted[cramped].Store(false)
	if got := dead.ReceiveText(text).Get("original-destination"); got != "/queue/orders" {
		t.Errorf("the dead letter is from %q", got)
	}
}

func TestLongMessageReachesACompositeAndItsDeadLetterQueue(t *testing.T) {
	c := startCluster(t)
	c.spread("a", "b", "ActiveMQ.DLQ")
	body := make([]byte, 3<<20+5)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	topic := c.consumer("/topic/t")
	c.dial().Send("/queue/a,/queue/b,/topic/t", string(body), "content-length", strconv.Itoa(len(body)))
	b := c.consumer("/queue/b", "ack", "client")
	refused := b.Receive()
	b.Nack(refused)
	for i, m := range []*frame.Frame{refused, topic.Receive(), c.consumer("/queue/a").Receive(), c.consumer("/queue/ActiveMQ.DLQ").Receive()} {
		if !bytes.Equal(m.Body, body) {
			t.Fatalf("copy %d came changed, with %d bytes", i, len(m.Body))
		}
	}
}

func TestCompositeIsRejectedOrBlockedWhole(t *testing.T) {
	c := startCluster(t, "queue://rejects", "overflow", "reject", "queue://>", "max-length", "2")
	c.spread("rejects", "blocks", "other")
	c.fill(2, "/queue/rejects")
	client := c.dial()
	client.Post(stomptest.Message("/queue/other,/queue/rejects", "x", "receipt", "r"))
	expectError(t, client, `"rejects" is full`)
	other := c.consumer("/queue/other")
	other.ExpectNothing(quiet)

	producer := c.dial()
	for i := range 6 {
		producer.Post(stomptest.Message("/queue/other,/queue/blocks", strconv.Itoa(i)))
	}
	other.ReceiveText("0")
	other.ReceiveText("1")
	other.ExpectNothing(quiet)
	blocks := c.consumer("/queue/blocks")
	for i := range 6 {
		blocks.ReceiveText(strconv.Itoa(i))
		if i >= 2 {
			other.ReceiveText(strconv.Itoa(i))
		}
	}
}

func TestTransactionsAcrossShardsSurviveAStorm(t *testing.T) {
	const n, size = 600, 10
	c := startCluster(t)
	c.spread("in", "a", "b")
	c.fill(n, "/queue/in")
	mover := c.consumer("/queue/in", "ack", "client-individual", "activemq.prefetchSize", "10")
	calm := c.storm()
	for from := 0; from < n; from += size {
		var batch []*frame.Frame
		for i := range size {
			batch = append(batch, mover.ReceiveText(strconv.Itoa(from+i)))
		}
		for _, end := range []frame.Command{frame.Abort, frame.Commit} {
			mover.Post(frame.New(frame.Begin, "transaction", "t"))
			for _, m := range batch {
				mover.Post(ack(m, "transaction", "t"), stomptest.Message("/queue/a,/queue/b", string(m.Body), "transaction", "t"))
			}
			mover.Request(frame.New(end, "transaction", "t"))
		}
	}
	calm()
	mover.Disconnect()
	for _, queue := range []string{"/queue/a", "/queue/b"} {
		reader := c.consumer(queue)
		for i := range n {
			reader.ReceiveText(strconv.Itoa(i))
		}
		reader.ExpectNothing(quiet)
	}
	c.consumer("/queue/in").ExpectNothing(quiet)
}

// The gateway dies before and after each of the commands that commit a transaction, and then every shard restarts.
func TestTransactionThatHasEndedOnOneShardClaimsNothingThere(t *testing.T) {
	c := startCluster(t)
	c.spread("in", "out")
	c.fill(2, "/queue/in")
	in, out := c.where("in"), c.where("out")
	slow, other, resumed := c.startGateway(gateway.Limits{}), c.startGateway(gateway.Limits{}), make(chan struct{}, 8)
	first := slow.consumer("/queue/in", "ack", "client-individual", "activemq.prefetchSize", "1")
	nack := frame.New(frame.Nack, "id", first.ReceiveText("0").Get("ack"), "transaction", "t", "requeue", "true")
	first.Post(frame.New(frame.Begin, "transaction", "t"), nack, stomptest.Message("/queue/out", "x", "transaction", "t"))
	first.ReceiveText("1")
	second := other.consumer("/queue/in", "ack", "client-individual")
	c.mu.Lock()
	slow.withhold = func(to link.ShardID, command *link.Command) bool {
		if to == in && command.Op == link.Resumed {
			resumed <- struct{}{}
		}
		return to == out && command.Op == link.Commit
	}
	c.mu.Unlock()
	first.Post(frame.New(frame.Commit, "transaction", "t"))
	again := second.ReceiveText("0")

	// The first gateway resumes before the other.
	c.mu.Lock()
	other.dead = true
	c.mu.Unlock()
	c.stop(in)
	c.start(in)
	<-resumed
	c.mu.Lock()
	other.dead = false
	c.mu.Unlock()
	second.Request(ack(again))
	if size := c.figure("in", "size"); size != 1 {
		t.Fatalf("the queue has %d messages after one of two was acknowledged", size)
	}
}

func TestTransactionStaysWholeWhereverItsGatewayDies(t *testing.T) {
	const shards, steps = 3, 6 // Each votes, and each is told.
	for point := range 2 * steps {
		t.Run(fmt.Sprint(point), func(t *testing.T) {
			c := startCluster(t)
			c.spread("in", "a", "b")
			c.fill(1, "/queue/in")
			doomed, step, died := c.startGateway(gateway.Limits{}), 0, make(chan bool, 1)
			client := doomed.consumer("/queue/in", "ack", "client")
			c.mu.Lock()
			doomed.dieAt = func(_ link.ShardID, command *link.Command) (before, after bool) {
				if command.Op != link.Vote && command.Op != link.Commit {
					return false, false
				}
				before, after = point == 2*step, point == 2*step+1
				step++
				if before || after {
					died <- point >= 2*shards-1
				}
				return before, after
			}
			c.mu.Unlock()
			client.Post(frame.New(frame.Begin, "transaction", "t"), ack(client.Receive(), "transaction", "t"),
				stomptest.Message("/queue/a", "a", "transaction", "t"), stomptest.Message("/queue/b", "b", "transaction", "t"),
				frame.New(frame.Commit, "transaction", "t"))
			sent := <-died
			time.Sleep(quiet)
			if point%3 == 0 {
				for id := range link.ShardID(4) {
					c.stop(id)
					c.start(id)
				}
			}
			reader := c.consumer("/queue/in,/queue/a,/queue/b")
			got := string(reader.Receive().Body)
			if got != "0" {
				got += string(reader.Receive().Body)
			}
			reader.ExpectNothing(1500 * time.Millisecond)
			if committed := got == "ab" || got == "ba"; committed != sent || !committed && got != "0" {
				t.Fatalf("got %q, where every shard had been asked to vote: %v", got, sent)
			}
		})
	}
}

// abandonAfterVotes sends x to the queues a and b, through a gateway that dies once both shards have voted.
func (c *cluster) abandonAfterVotes() {
	c.spread("a", "b")
	doomed, died := c.startGateway(gateway.Limits{}), make(chan bool, 1)
	c.mu.Lock()
	doomed.dieAt = func(_ link.ShardID, command *link.Command) (before, after bool) {
		if command.Op == link.Commit {
			died <- true
		}
		return command.Op == link.Commit, false
	}
	c.mu.Unlock()
	doomed.dial().Post(stomptest.Message("/queue/a,/queue/b", "x", "receipt", "r"))
	<-died
}

func TestNothingOvertakesATransactionThatMayHaveBeenConfirmed(t *testing.T) {
	c := startCluster(t)
	c.abandonAfterVotes()
	a := c.where("a")
	c.stop(a)
	c.start(a)
	c.dial().Send("/queue/a", "later")
	c.expectQueues("a: x later", "b: x")
}

func TestWhatACommitThatWasCutOffHadTakenComesBackFirst(t *testing.T) {
	c := startCluster(t)
	c.spread("in", "out")
	c.fill(3, "/queue/in")
	doomed, out := c.startGateway(gateway.Limits{}), c.where("out")
	first := doomed.consumer("/queue/in", "ack", "client-individual")
	taken := first.ReceiveText("0")
	first.ReceiveText("1")
	first.ReceiveText("2")
	second, votes := c.consumer("/queue/in"), 0
	c.mu.Lock()
	doomed.dieAt = func(_ link.ShardID, command *link.Command) (before, after bool) {
		if command.Op == link.Vote {
			votes++
		}
		return false, votes == 2
	}
	doomed.withhold = func(to link.ShardID, command *link.Command) bool { return to == out && command.Op == link.Vote }
	c.mu.Unlock()
	first.Post(frame.New(frame.Begin, "transaction", "t"), ack(taken, "transaction", "t"),
		stomptest.Message("/queue/out", "x", "transaction", "t"), frame.New(frame.Commit, "transaction", "t"))
	for _, text := range []string{"0", "1", "2"} {
		second.ReceiveText(text)
	}
}

func TestAClientIDWaitsOnlyAtHomeForAnEdgeThatIsAway(t *testing.T) {
	c := startCluster(t)
	c.spread("a")
	a, named := c.where("a"), stomptest.Dial(t, c.stomp, "client-id", "shop")
	c.bareEdge(1001).attach(a) // It never resumes.
	c.stop(a)
	c.start(a)
	named.Send("/queue/a", "x")
	c.expectQueues("a: x")
}

func TestAQueueCarriesOnWhileAShardThatHasAVoteIsDown(t *testing.T) {
	c := startCluster(t)
	c.abandonAfterVotes()
	a, b := c.where("a"), c.where("b")
	c.stop(b)
	c.stop(a)
	c.start(a)
	reader := c.consumer("/queue/a")
	c.dial().Send("/queue/a", "meanwhile")
	reader.ReceiveText("meanwhile")
	c.start(b)
	reader.ReceiveText("x")
	c.expectQueues("b: x")
}

func TestStatisticsAndAdvisoriesSeeAllShards(t *testing.T) {
	c := startCluster(t, "queue://s.>", "remove-idle-after", "300ms")
	queues, expired := c.consumer("/topic/ActiveMQ.Advisory.Queue"), c.consumer("/topic/ActiveMQ.Advisory.Expired.Queue.>")
	c.fill(9, "/queue/s.0", "/queue/s.1", "/queue/s.2")
	holder := c.consumer("/queue/s.*", "ack", "client")
	for range 9 {
		holder.Receive()
	}
	for _, name := range []string{"s.0", "s.1", "s.2"} {
		if got := [...]int64{c.figure(name, "size"), c.figure(name, "inflightCount"), c.figure(name, "consumerCount")}; got != [...]int64{3, 3, 1} {
			t.Errorf("%s has size, in flight and consumers %v", name, got)
		}
		queues.Receive()
	}
	if got := figure(c.dial(), "/queue/ActiveMQ.Statistics.Broker", "inflightCount"); got < 9 {
		t.Errorf("the broker has %d in flight", got)
	}
	holder.Disconnect()

	producer := c.dial()
	for round := range 2 { // The queue goes, and comes again, under a producer that stays.
		producer.Send("/queue/s.brief", "x", "expires", "1")
		expired.Receive()
		for _, operation := range []string{"0", "1"} {
			if m := queues.Receive(); !bytes.Contains(m.Body, []byte("s.brief")) || !bytes.Contains(m.Body, []byte(`"operationType":`+operation)) {
				t.Fatalf("round %d: got %s", round, m.Body)
			}
		}
	}
}

func TestShardWithoutALeaderStallsOnlyItsOwnQueues(t *testing.T) {
	c := startCluster(t)
	c.spread("s.lost", "s.fine", "s.other")
	f, lost := c.startGateway(gateway.Limits{LeaderTimeout: 500 * time.Millisecond}), c.where("s.lost")
	stuck, wide, waiting, busy := f.consumer("/queue/s.lost"), f.consumer("/queue/s.*"), f.dial(), f.dial()
	busy.Send("/queue/s.lost", "before")
	stuck.ReceiveText("before")
	c.stop(lost)
	waiting.Post(stomptest.Message("/queue/s.lost", "unconfirmed", "receipt", "r"))
	busy.Send("/queue/s.fine", "meanwhile")
	wide.ReceiveText("meanwhile")
	cause := fmt.Sprintf("shard %d, which has this destination, has had no leader", lost)
	expectError(t, waiting, cause)
	expectError(t, stuck, cause)

	late := f.consumer("/queue/*.other,/queue/*.lost")
	wide.Disconnect()
	busy.Send("/queue/s.other", "later")
	late.ReceiveText("later")
	busy.Send("/queue/new", "x")
	if c.where("new") == link.Nowhere {
		t.Error("a new queue went to the shard that is down")
	}
	c.start(lost)
	c.dial().Send("/queue/s.lost", "back")
	late.ReceiveText("back")
}
