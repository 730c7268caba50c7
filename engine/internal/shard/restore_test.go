package shard_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/internal/replica"
	"github.com/sluicemq/sluice/engine/internal/shard"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// moment copies the directories of all the shards as they are now.
func (c *cluster) moment() (dir string) {
	dir = c.t.TempDir()
	for id := range link.ShardID(4) {
		c.stop(id)
	}
	if err := os.CopyFS(dir, os.DirFS(c.dir)); err != nil {
		c.t.Fatal(err)
	}
	for id := range link.ShardID(4) {
		c.start(id)
		c.eventually("the shard leads", func() bool { return c.shard(id).Status().Leading })
	}
	return dir
}

// restore starts a cluster that has each shard as of its own moment, or lacks it if that is empty.
func restore(t *testing.T, moments [4]string) (*cluster, dispatch.Reconciled) {
	t.Helper()
	c, remnants := newCluster(t), make([]shard.Remnant, len(moments))
	for id, moment := range moments {
		if moment != "" {
			remnants[id].Copy = new(must(replica.Examine(filepath.Join(moment, fmt.Sprint(id)), 1)))
		}
	}
	done, err := shard.Restoration{
		Self: replica.Member{ID: 1, Name: "n"}, Progress: func(int64) {},
		Dir: func(id link.ShardID) string { return filepath.Join(c.dir, fmt.Sprint(id)) },
	}.Run(t.Context(), remnants)
	if err != nil {
		t.Fatal(err)
	}
	for id := range link.ShardID(4) {
		c.start(id)
	}
	c.front = c.startGateway(gateway.Limits{})
	return c, done
}

// inEveryMix restores each way of giving the listed shards one of the moments. The others have the last.
func inEveryMix(t *testing.T, moments []string, shards []link.ShardID, check func(t *testing.T, c *cluster, at [4]int)) {
	mixes := [][4]int{{len(moments) - 1, len(moments) - 1, len(moments) - 1, len(moments) - 1}}
	for _, id := range shards {
		for _, mix := range mixes {
			for mix[id]--; mix[id] >= 0; mix[id]-- {
				mixes = append(mixes, mix)
			}
		}
	}
	for _, at := range mixes {
		t.Run(fmt.Sprint(at), func(t *testing.T) {
			t.Parallel()
			c, _ := restore(t, [4]string{moments[at[0]], moments[at[1]], moments[at[2]], moments[at[3]]})
			check(t, c, at)
		})
	}
}

// expectQueues checks all that some queues hold, each given as "name: body body".
func (c *cluster) expectQueues(want ...string) {
	c.t.Helper()
	for _, queue := range want {
		name, bodies, _ := strings.Cut(queue, ":")
		reader := c.consumer("/queue/" + name)
		var got []string
		for range strings.FieldsSeq(bodies) {
			got = append(got, string(reader.Receive().Body))
		}
		reader.Send("/queue/"+name, "end")
		got = append(got, string(reader.Receive().Body))
		if name == "ActiveMQ.DLQ" {
			slices.Sort(got[:len(got)-1]) // They come from several shards.
		}
		if !slices.Equal(got, append(strings.Fields(bodies), "end")) {
			c.t.Fatalf("%s holds %q, want%s", name, got, bodies)
		}
	}
}

// awaitLength asks the shards themselves, since statistics leave out one that has just restarted.
func (c *cluster) awaitLength(name string, want int64) {
	c.t.Helper()
	c.eventually(fmt.Sprint(name, " holds ", want), func() bool {
		at := c.where(name)
		if at == link.Nowhere {
			return false
		}
		queues, _ := c.shard(at).Queues(c.t.Context())
		return slices.ContainsFunc(queues, func(q dispatch.QueueLoad) bool { return q.Address.Name() == name && q.Messages == want })
	})
}

func numbered(count int) (bodies string) {
	for n := range count {
		bodies += " " + strconv.Itoa(n)
	}
	return bodies
}

func TestARestoredTransactionIsWholeOrWithdrawnWhereverEachCopyStopped(t *testing.T) {
	c := startCluster(t)
	c.spread("in", "a", "b")
	c.fill(1, "/queue/in")
	in, a, b := c.where("in"), c.where("a"), c.where("b")
	const before, voted, after = 0, 1, 2
	moments := []string{c.moment()}

	// The outcome is held back, so that there is a moment at which the three have only voted.
	held := c.startGateway(gateway.Limits{})
	client := held.consumer("/queue/in", "ack", "client")
	asked := make(chan bool, 1)
	c.mu.Lock()
	held.withhold = func(_ link.ShardID, command *link.Command) bool {
		if command.Op == link.Commit && len(asked) == 0 {
			asked <- true
		}
		return len(asked) > 0 && command.Op.Numbered()
	}
	c.mu.Unlock()
	client.Post(frame.New(frame.Begin, "transaction", "t"), ack(client.Receive(), "transaction", "t"),
		stomptest.Message("/queue/a", "x", "transaction", "t"), stomptest.Message("/queue/b", "y", "transaction", "t", message.DuplicateKey, "y"),
		frame.New(frame.Commit, "transaction", "t", "receipt", "r"))
	c.eventually("all have voted", func() bool { return len(asked) > 0 })
	moments = append(moments, c.moment())
	c.mu.Lock()
	held.withhold = nil
	cut(held.wires)
	c.mu.Unlock()
	client.Expect(frame.Receipt)
	client.Send("/queue/a", "later")
	moments = append(moments, c.moment())

	inEveryMix(t, moments, []link.ShardID{link.Home, in, a}, func(_ *testing.T, c *cluster, at [4]int) {
		later := map[bool]string{true: " later"}[at[a] == after]
		c.dial().Send("/queue/b", "again", message.DuplicateKey, "y") // It is a repeat only if the transaction stands.
		switch {
		case at[in] != before && at[a] != before:
			c.expectQueues("in:", "a: x"+later, "b: y", "ActiveMQ.DLQ:")
		case at[a] == before:
			c.expectQueues("in: 0", "a:", "b: again", "ActiveMQ.DLQ: y")
		default:
			c.expectQueues("in: 0", "a:"+later, "b: again", "ActiveMQ.DLQ: x y")
		}
	})
	allVoted := [4]string{moments[voted], moments[voted], moments[voted], moments[voted]}
	t.Run("every copy has only voted", func(t *testing.T) {
		c, done := restore(t, allVoted)
		if done.Finished != 1 || done.Messages[a] != 1 || done.Messages[b] != 1 {
			t.Errorf("the restore reports %+v", done)
		}
		c.expectQueues("in:", "a: x", "b: y", "ActiveMQ.DLQ:")
	})
	for name, copyOfB := range map[string]string{"one vote is too late": moments[before], "one vote is missing": ""} {
		t.Run(name, func(t *testing.T) {
			mix := allVoted
			mix[b] = copyOfB
			c, _ := restore(t, mix)
			c.expectQueues("in: 0", "a:", "b:", "ActiveMQ.DLQ: x")
		})
	}
	t.Run("a shard is missing", func(t *testing.T) {
		mix := [4]string{moments[after], moments[after], moments[after], moments[after]}
		mix[b] = ""
		c, _ := restore(t, mix)
		c.expectQueues("in:", "a: x later", "b:")
	})
}

func TestAChainOfWithdrawnTransactionsLeavesOnlyItsInput(t *testing.T) {
	c := startCluster(t)
	c.spread("in", "between", "out")
	long := strings.Repeat("x", 3*message.ChunkSize)
	c.dial().Send("/queue/in", long)
	out, before := c.where("out"), c.moment()
	for _, step := range [][]string{{"in", "between", "out"}, {"between", "out"}} {
		client := c.consumer("/queue/"+step[0], "ack", "client")
		client.Post(frame.New(frame.Begin, "transaction", "t"), ack(client.Receive(), "transaction", "t"))
		for _, to := range step[1:] {
			client.Post(stomptest.Message("/queue/"+to, "for-"+to, "transaction", "t"))
		}
		client.Request(frame.New(frame.Commit, "transaction", "t"))
		client.Disconnect()
	}
	after := c.moment()
	mix := [4]string{after, after, after, after}
	mix[out] = before

	restored, done := restore(t, mix)
	if done.Withdrawn != 2 || done.DeadLettered != 1 || done.Gone != 0 {
		t.Errorf("the restore reports %+v", done)
	}
	letter := restored.consumer("/queue/ActiveMQ.DLQ").ReceiveText("for-between")
	if letter.Get("original-destination") != "/queue/between" || !strings.Contains(fmt.Sprint(letter.Headers), "withdrawn by a restore") {
		t.Errorf("the dead letter has %q", letter.Headers)
	}
	restored.expectQueues("in: "+long, "between:", "out:")
}

func TestARestoredBranchIsInDoubtOnlyIfEveryPartOfItSurvives(t *testing.T) {
	c := startCluster(t)
	c.spread("a", "b")
	a, b := c.where("a"), c.where("b")
	const before, inDoubt, committed = 0, 1, 2
	moments := []string{c.moment()}
	edge, branch := c.bareEdge(1001), link.Encode(link.Branch{XID: "1:0a:0b"})
	for i, queue := range []string{"a", "b"} { // Each is a part of its own.
		tx := uint64(100 + i)
		to := edge.send(queue, tx, 1)
		edge.do(to, link.Command{Op: link.Prepare, ID: edge.id, Tx: tx, Count: tx, Data: []byte{byte(link.Home), byte(to)}})
		edge.do(link.Home, link.Command{Op: link.EndBranch, ID: edge.id, Tx: tx, Count: tx,
			Data: link.Encode(link.Branch{XID: "1:0a:0b", Shards: []link.ShardID{to}})})
	}
	edge.do(link.Home, link.Command{Op: link.PrepareBranch, ID: edge.id, Data: branch})
	moments = append(moments, c.moment())
	edge = c.bareEdge(1003)
	edge.do(link.Home, link.Command{Op: link.CommitBranch, ID: edge.id, Data: branch})
	moments = append(moments, c.moment())

	inEveryMix(t, moments, []link.ShardID{link.Home, a, b}, func(t *testing.T, c *cluster, at [4]int) {
		edge, stages := c.bareEdge(1005), []int{at[link.Home], at[a], at[b]}
		listed := string(edge.do(link.Home, link.Command{Op: link.Recover, ID: edge.id})) != "[]"
		if want := slices.Min(stages) == inDoubt && slices.Max(stages) == inDoubt; listed != want {
			t.Fatalf("the branch is in doubt: %v, want %v", listed, want)
		} else if listed {
			edge.do(link.Home, link.Command{Op: link.CommitBranch, ID: edge.id, Data: branch})
		}
		if slices.Min(stages) == before {
			c.expectQueues("a:", "b:")
		} else {
			c.expectQueues("a: 1", "b: 1")
		}
	})
}

func TestARestoredQueueKeepsItsBacklogAndOrderWhereverItsMoveStopped(t *testing.T) {
	const count = 600
	c := startCluster(t)
	unborn := c.moment()
	c.spread("a")
	c.fill(count, "/queue/a")
	from := c.where("a")
	to := from%3 + 1
	moments := []string{c.moment()}
	c.exhausted[to].Store(true) // The messages cannot arrive yet.
	c.eventually("the move starts", func() bool { return c.shard(0).Move(t.Context(), "queue://a", to) == nil })
	c.eventually("the queue has left", func() bool {
		queues, err := c.shard(from).Queues(t.Context())
		return err == nil && (len(queues) == 0 || queues[0].Messages == 0)
	})
	moments = append(moments, c.moment())
	c.exhausted[to].Store(false)
	c.eventually("the move ends", func() bool { return c.where("a") == to })
	c.awaitLength("a", count)
	moments = append(moments, c.moment())

	inEveryMix(t, moments, []link.ShardID{link.Home, from, to}, func(_ *testing.T, c *cluster, _ [4]int) { c.expectQueues("a:" + numbered(count)) })
	for name, home := range map[string]string{"home has never heard of it": unborn, "home is missing": ""} {
		t.Run(name, func(t *testing.T) {
			c, _ := restore(t, [4]string{home, moments[2], moments[2], moments[2]})
			c.expectQueues("a:" + numbered(count))
		})
	}
}

func TestRestoredCouriersLoseNoDeadLetterAndGoOnWorking(t *testing.T) {
	c := startCluster(t)
	c.spread("a", "ActiveMQ.DLQ")
	a, dead := c.where("a"), c.where("ActiveMQ.DLQ")
	c.fill(3, "/queue/a")
	var moments []string
	for n := range 3 {
		moments = append(moments, c.moment())
		worker := c.consumer("/queue/a", "ack", "client-individual", "activemq.prefetchSize", "1")
		worker.Nack(worker.ReceiveText(strconv.Itoa(n)))
		worker.Disconnect()
		c.awaitLength("ActiveMQ.DLQ", int64(n+1))
	}

	inEveryMix(t, moments, []link.ShardID{link.Home, a, dead}, func(t *testing.T, c *cluster, at [4]int) {
		worker, letters := c.consumer("/queue/a", "ack", "client-individual"), c.consumer("/queue/ActiveMQ.DLQ")
		for n := at[a]; n < 3; n++ {
			worker.Nack(worker.ReceiveText(strconv.Itoa(n)))
		}
		var got []string
		for !slices.Contains(got, "2") {
			got = append(got, string(letters.Receive().Body))
		}
		// A letter comes twice only where a copy is newer than the one that it came from, by way of home.
		repeats := at[dead] > at[link.Home] || at[link.Home] > at[a]
		if !slices.Contains(got, "0") || !slices.Contains(got, "1") || !repeats && len(got) != 3 {
			t.Errorf("the dead letters are %q", got)
		}
	})
}

func TestARestoreNamesACopyThatIsFurtherBehindThanTheOthersRemember(t *testing.T) {
	c := startCluster(t)
	c.spread("a", "b")
	a, b, before := c.where("a"), c.where("b"), c.moment()
	c.dial().Send("/queue/a,/queue/b", "both")
	c.exhausted[a].Store(true) // A full disk keeps no undo log.
	c.eventually("the copy from before is reported", func() bool {
		now := c.moment()
		mix := [4]string{now, now, now, now}
		mix[b] = before
		_, done := restore(t, mix)
		return done.Stale[b] && !done.Stale[a]
	})
	after := c.moment()
	mix := [4]string{after, after, after, after}
	if _, done := restore(t, mix); done.Withdrawn != 0 || done.Stale[a] || done.Stale[b] {
		t.Errorf("of copies of one moment, the restore reports %+v", done)
	}
}

func TestAMessageWhoseDestinationIsForgottenIsRestoredAsADeadLetter(t *testing.T) {
	const topic, queue = "/topic/VirtualTopic.t", "Consumer.a.VirtualTopic.t"
	c := startCluster(t, "queue://"+queue, "together", "apart from its topic")
	c.spread(queue, "ActiveMQ.DLQ")
	c.consumer(topic).Disconnect()
	host, before := c.where(queue), c.moment()
	client := c.dial()
	client.Send(topic, "lost")
	c.awaitLength(queue, 1)
	origin := c.where("VirtualTopic.t")
	c.exhausted[origin].Store(true) // A full disk keeps no undo log.
	c.eventually("the topic's shard has seen its disk", func() bool {
		probe := c.dial()
		probe.Post(frame.New(frame.Begin, "transaction", "t"), stomptest.Message(topic, "", "transaction", "t", "receipt", "r"))
		return must(probe.Read()).Command == frame.Error
	})
	c.exhausted[origin].Store(false)
	long := strings.Repeat("x", 2*message.ChunkSize)
	client.Send(topic, "held")
	client.Send(topic, long)
	c.awaitLength(queue, 3)
	after := c.moment()
	mix := [4]string{after, after, after, after}
	mix[host] = before

	restored, done := restore(t, mix)
	if !done.Stale[host] {
		t.Errorf("the restore reports %+v, where shard %d is behind", done, host)
	}
	letters := restored.consumer("/queue/ActiveMQ.DLQ")
	letters.ReceiveText("held")
	letters.ReceiveText(long)
}
