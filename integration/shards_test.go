package integration_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// awaitBalance waits until no move is under way, and describe says what is wanted.
func awaitBalance(t testing.TB, at *harness.Server, want string, describe func(admin.Status) any) (status admin.Status) {
	t.Helper()
	harness.Eventually(t, func() (err error) {
		status, err = at.Status()
		if err != nil {
			return err
		}
		underWay := slices.ContainsFunc(status.Moves, func(m admin.Relocation) bool { return !m.Planned })
		if got := fmt.Sprint(describe(status)); got != want || underWay {
			return fmt.Errorf("got %s, want %s, with the moves %+v", got, want, status.Moves)
		}
		return nil
	})
	return status
}

// leaders names the leaders of the shards but home, in the order of their names.
func leaders(status admin.Status) any {
	var names []string
	for _, shard := range status.Shards[min(1, len(status.Shards)):] {
		names = append(names, status.Name(shard.Leader))
	}
	return slices.Sorted(slices.Values(names))
}

func queueCounts(status admin.Status) any {
	var counts []int
	for _, shard := range status.Shards {
		counts = append(counts, shard.Queues)
	}
	return counts
}

func shardsOfQueues(t testing.TB, at *harness.Server) map[string]int {
	t.Helper()
	var queues []admin.Queue
	if err := json.Unmarshal([]byte(administer(t, at, "queues", "--json")), &queues); err != nil {
		t.Fatal(err)
	}
	shards := map[string]int{}
	for _, q := range queues {
		shards[q.Name] = q.Shard
	}
	return shards
}

// fillQueues sends the same messages to each of the queues q0, q1 and so on.
func fillQueues(t testing.TB, front *harness.Server, queues int, bodies ...string) {
	t.Helper()
	client := stomptest.Dial(t, front.STOMP)
	for _, body := range bodies {
		for q := range queues {
			client.Send(fmt.Sprint("/queue/q", q), body)
		}
	}
	client.Disconnect()
}

func TestQueuesAndLeadersSpreadOverTheNodesAndAgainWhenOneReturnsOrJoins(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3)
	gateway := cluster.Gateway()
	awaitBalance(t, gateway, "[n1 n2 n3]", leaders)
	fillQueues(t, gateway, 24, "one", "two")
	awaitBalance(t, gateway, "[0 8 8 8]", queueCounts)

	cluster.Nodes[1].Kill()
	awaitBalance(t, gateway, "true", func(s admin.Status) any { return !slices.Contains(leaders(s).([]string), "n2") && s.Leader != "" })
	cluster.Nodes[1].Restart()
	awaitBalance(t, gateway, "[n1 n2 n3]", leaders)

	cluster.Join()
	expectText(t, administer(t, gateway, "rebalance"), "to 4", "Nothing is left to move.")
	status := awaitBalance(t, gateway, "[n1 n2 n3 n4]", leaders)
	awaitBalance(t, gateway, "[0 6 6 6 6]", queueCounts)
	for _, m := range status.Members {
		if held := m.Replicas; held != 4 && (held != 3 || m.Role != admin.NoReplica) {
			t.Errorf("%s holds %d replicas and is a %s of home", m.Name, held, m.Role)
		}
	}
	for q := range 24 {
		expectQueue(t, gateway, fmt.Sprint("/queue/q", q), "one", "two")
	}
}

func TestQueuesMoveBetweenShardsWhileInUse(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3, "--config", harness.File(t, "policies:\n- queue: load.>\n  together: load\n"))
	gateway := cluster.Gateway()
	backlog, load := storeBacklog(t, gateway, 2000), startTraffic(t, gateway)
	for range 3 {
		to := shardsOfQueues(t, gateway)["load.a"]%3 + 1
		administer(t, gateway, "move", "load.a", fmt.Sprint(to))
		administer(t, gateway, "move", "backlog", fmt.Sprint(to))
		awaitOutput(t, []string{fmt.Sprintf("map[backlog:%d load.a:%[1]d load.b:%[1]d topic://load.c:", to)}, func() string { return fmt.Sprint(shardsOfQueues(t, gateway)) })
		load.flow()
	}
	load.finish()
	expectQueue(t, gateway, "/queue/backlog", backlog...)
	expectFailure(t, harness.Run(t, "cluster", "move", "backlog", "7", "--url", gateway.HTTP), "shard 7 takes no queues")
	expectFailure(t, harness.Run(t, "cluster", "move", "nothing", "1", "--url", gateway.HTTP), `no queue "nothing"`)
}

func TestTheQueuesOfALoneNodeMoveOutToTheShardsThatItGains(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 1)
	node := cluster.Nodes[0]
	fillQueues(t, node, 6, "early")
	awaitBalance(t, node, "[6]", queueCounts)
	cluster.Join()
	cluster.Join()
	awaitOutput(t, []string{"planned from shard 0 to 3"}, func() string { return administer(t, node, "rebalance", "--plan") })
	administer(t, node, "rebalance")
	awaitBalance(t, node, "[0 2 2 2]", queueCounts)
	for q := range 6 {
		expectQueue(t, cluster.Nodes[2], fmt.Sprint("/queue/q", q), "early")
	}
}

func TestTheTopicsOfALoneNodeMoveOutWithTheirSubscribersAndMoveAgain(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 1)
	node := cluster.Nodes[0]
	durable := func() *stomptest.Client {
		client := stomptest.Dial(t, node.STOMP, "client-id", "away")
		client.Subscribe("/topic/news", "activemq.subscriptionName", "all")
		return client
	}
	durable().Disconnect()
	publisher, wide, group := stomptest.Dial(t, node.STOMP), stomptest.Dial(t, node.STOMP), stomptest.Dial(t, node.STOMP)
	wide.Subscribe("/topic/*")
	group.Subscribe("/queue/Consumer.a.VirtualTopic.orders")
	publish := func(text string) {
		publisher.Send("/topic/news", text)
		publisher.Send("/topic/VirtualTopic.orders", text)
		wide.ReceiveText(text)
		group.ReceiveText(text)
	}
	publish("alone")
	cluster.Join()
	cluster.Join()
	awaitBalance(t, node, "[n1 n2 n3]", leaders)
	administer(t, node, "rebalance")
	shards := shardsOfQueues(t, node)
	if virtual := shards["topic://VirtualTopic.orders"]; virtual == 0 || shards["topic://news"] == 0 || shards["Consumer.a.VirtualTopic.orders"] != virtual {
		t.Fatalf("they are on the shards %v", shards)
	}
	publish("spread")
	expectText(t, harness.Run(t, "subscriptions", "--json", "--url", node.HTTP).Stdout(), `"messages":2`)
	returning := durable()
	returning.ReceiveText("alone")
	returning.ReceiveText("spread")

	for _, topic := range []string{"topic://news", "topic://VirtualTopic.orders"} {
		to := fmt.Sprint(shards[topic]%3 + 1)
		expectText(t, administer(t, node, "move", topic, to), topic+" is on shard "+to)
	}
	publish("moved")
	returning.ReceiveText("moved")
}

func TestATransactionOverThreeShardsStaysWholeWhoeverIsKilledAtAnyStep(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 3)
	gateway := cluster.Gateway()
	fillQueues(t, gateway, 3, "first")
	for q := range 3 {
		expectQueue(t, gateway, fmt.Sprint("/queue/q", q), "first")
	}
	awaitBalance(t, gateway, "[0 1 1 1]", queueCounts)
	const steps = 6 // the last three are ever later in the commit
	for _, victim := range append(slices.Clone(cluster.Nodes), gateway) {
		for step := range steps {
			job := fmt.Sprint(victim.Name, " at step ", step)
			client := stomptest.Dial(t, gateway.STOMP)
			client.Send("/queue/q0", job)
			client.Subscribe("/queue/q0", "ack", "client-individual")
			taken := client.ReceiveText(job)
			client.Request(frame.New(frame.Begin, "transaction", "t"))
			work := []func(){
				func() { client.Ack(taken, "transaction", "t") },
				func() { client.Send("/queue/q1", job, "transaction", "t") },
				func() { client.Send("/queue/q2", job, "transaction", "t") },
				func() { client.Post(frame.New(frame.Commit, "transaction", "t", "receipt", "commit")) },
			}
			done := min(step+1, len(work))
			for _, do := range work[:done] {
				do()
			}
			time.Sleep(time.Duration(step+1-done) * time.Millisecond)
			victim.Kill()
			if victim != gateway {
				for _, do := range work[done:] {
					do()
				}
				client.Expect(frame.Receipt)
				client.Disconnect()
			}
			victim.Restart()
			if committed := outcomeOf(t, gateway, job); committed != (victim != gateway) && (victim != gateway || done < len(work)) {
				t.Fatalf("killing %s: committed is %v", job, committed)
			}
		}
	}
}

// outcomeOf finds a job in q0 alone, or else in both q1 and q2, and leaves all three empty.
func outcomeOf(t *testing.T, front *harness.Server, job string) (committed bool) {
	t.Helper()
	client := stomptest.Dial(t, front.STOMP)
	for q := range 3 {
		client.Subscribe(fmt.Sprint("/queue/q", q))
	}
	first := client.ReceiveText(job).Get("destination")
	committed = first != "/queue/q0"
	if committed {
		if second := client.ReceiveText(job).Get("destination"); second == first || second == "/queue/q0" {
			t.Fatalf("%s is in %s and %s", job, first, second)
		}
	}
	for q := range 3 {
		client.Send(fmt.Sprint("/queue/q", q), "no more")
		client.ReceiveText("no more")
	}
	client.Disconnect()
	return committed
}

func TestFiveNodesEachStoreThreeFifthsAndDataLeavesOneThatNearsItsLimit(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 5)
	gateway := cluster.Gateway()
	const queues, size = 25, 1 << 20
	bodies := []string{strings.Repeat("a", size), strings.Repeat("b", size), strings.Repeat("c", size)}
	awaitBalance(t, gateway, "[n1 n2 n3 n4 n5]", leaders)
	fillQueues(t, gateway, queues, bodies...)
	fifths := func(status admin.Status) any {
		var shares []int64
		for _, m := range status.Members {
			shares = append(shares, 5*m.Bytes/(queues*3*size))
		}
		return shares
	}
	status := awaitBalance(t, gateway, "[3 3 3 3 3]", fifths)

	full := cluster.Nodes[4]
	full.Stop()
	harness.Member(t, full.Name, "--data", full.Data, "--disk-limit", fmt.Sprint(status.Members[4].Bytes)).AwaitReady()
	status = awaitBalance(t, gateway, "2", func(s admin.Status) any { return fifths(s).([]int64)[4] })
	if status.Voters() != 3 || status.Members[4].Crowded {
		t.Errorf("the cluster is %+v", status)
	}
	expectText(t, administer(t, gateway, "rebalance"), "Nothing is left to move.")
	awaitBalance(t, gateway, "2", func(s admin.Status) any { return fifths(s).([]int64)[4] })
	for q := range queues {
		expectQueue(t, gateway, fmt.Sprint("/queue/q", q), bodies...)
	}
}

func TestAShardWithoutAMajorityStallsOnlyItsOwnQueues(t *testing.T) {
	t.Parallel()
	cluster := harness.Found(t, 5)
	gateway := cluster.Gateway()
	status := awaitBalance(t, gateway, "[n1 n2 n3 n4 n5]", leaders)
	fillQueues(t, gateway, 5, "before")
	var stalled, working string
	var lost int
	for queue, shard := range shardsOfQueues(t, gateway) {
		if voters := status.Shards[shard].Voters; slices.Contains(voters, status.Members[3].ID) && slices.Contains(voters, status.Members[4].ID) {
			stalled, lost = "/queue/"+queue, shard
		} else {
			working = "/queue/" + queue
		}
	}
	cluster.Nodes[3].Kill()
	cluster.Nodes[4].Kill()

	unlucky := stomptest.Dial(t, gateway.STOMP)
	unlucky.Post(stomptest.Message(stalled, "in vain", "receipt", "r"))
	expectQueue(t, gateway, working, "before")
	expectQueue(t, gateway, "/queue/new")
	expectText(t, unlucky.Expect(frame.Error).Get("message"), fmt.Sprint("shard ", lost), "only 1 of 3 replicas")
	expectFailure(t, harness.Run(t, "cluster", "status", "--url", gateway.HTTP), "has no leader", "only 1 of 3 replicas")
	gateway.AwaitReady()
	cluster.Nodes[0].Stop()
	cluster.Nodes[0].Restart()

	cluster.Nodes[3].Restart()
	client := stomptest.Dial(t, gateway.STOMP)
	client.Subscribe(stalled)
	client.ReceiveText("before")
}
