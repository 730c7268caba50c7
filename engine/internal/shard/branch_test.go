package shard_test

import (
	"strconv"
	"sync"
	"testing"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// bareEdge has one connection, and sends the shards one command at a time.
type bareEdge struct {
	*cluster
	id, lastID uint64
	links      map[link.ShardID]*bareLink
}

type bareLink struct {
	link.Attachment
	seq uint64

	mu       sync.Mutex
	welcomed bool
	behind   bool
	done     uint64
	answers  map[uint64]link.Event
}

func (l *bareLink) Closed(error) {}

func (l *bareLink) Events(events []link.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, event := range events {
		switch event.Kind {
		case link.Welcome:
			l.welcomed = true
		case link.Behind:
			l.behind = true
		case link.Done:
			if !l.behind {
				l.done = event.Count
			}
			l.behind = false
		case link.Answer:
			l.answers[event.Count] = event
		default:
		}
	}
}

func (l *bareLink) holds(condition func() bool) func() bool {
	return func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return condition()
	}
}

func (c *cluster) bareEdge(id uint64) *bareEdge {
	return &bareEdge{cluster: c, id: id, links: map[link.ShardID]*bareLink{}}
}

func (e *bareEdge) attach(to link.ShardID) {
	l := &bareLink{answers: map[uint64]link.Event{}}
	e.eventually("an attachment", func() bool {
		var err error
		l.Attachment, err = e.shard(to).Attach(e.t.Context(), link.Hello{Shard: to, Edge: e.id, Seat: "bare"}, l)
		return err == nil
	})
	e.eventually("a welcome", l.holds(func() bool { return l.welcomed }))
	e.links[to] = l
	e.do(to, link.Command{Op: link.OpenConnection, ID: e.id, Data: link.Encode(link.Connection{})})
}

// do waits until a command is done, and returns its result.
func (e *bareEdge) do(to link.ShardID, c link.Command) []byte {
	e.t.Helper()
	if e.links[to] == nil {
		e.attach(to)
	}
	l := e.links[to]
	l.seq++
	c.Seq, c.From = l.seq, e.id
	l.Submit([]link.Command{c})
	var answer link.Event
	e.eventually("a command to be done", l.holds(func() bool {
		answer = l.answers[c.Seq]
		return l.done >= c.Seq
	}))
	if answer.Code != 0 {
		e.t.Fatalf("command %d was refused: %s", c.Op, answer.Data)
	}
	return answer.Data
}

// send sends a number to a queue on its shard, which it returns. Outside a transaction, that is its sequence number too.
func (e *bareEdge) send(queue string, tx, n uint64) link.ShardID {
	to, address, conn := e.where(queue), message.Queue.Address(queue), message.ConnectionID(e.id)
	e.lastID++
	e.do(to, link.Command{Op: link.OpenProducer, ID: e.lastID, Data: link.Encode(link.Producer{Connection: conn, Targets: []message.Address{address}})})
	m := message.Message{ID: message.ID{Origin: conn, Number: e.lastID}, Format: message.Lines, Kind: message.Text, Persistent: true,
		To: address, Body: strconv.AppendUint(nil, n, 10)}
	send := link.Command{Op: link.Send, ID: e.lastID, Tx: tx, Data: m.Append(nil)}
	if tx == 0 {
		send.Bytes, send.Count = 7, n
	}
	e.do(to, send)
	e.do(to, link.Command{Op: link.CloseProducer, ID: e.lastID})
	return to
}

func TestPreparedBranchOnSeveralShardsOutlastsARestart(t *testing.T) {
	for op, want := range map[link.Op]int64{link.CommitBranch: 1, link.RollbackBranch: 0} {
		t.Run(strconv.FormatBool(want == 1), func(t *testing.T) {
			c := startCluster(t)
			c.spread("a", "b")
			const tx = 100
			first, branch := c.bareEdge(1001), link.Branch{XID: "1:0a:0b"}
			for _, queue := range []string{"a", "b"} {
				shard := first.send(queue, tx, 1)
				first.do(shard, link.Command{Op: link.Prepare, ID: first.id, Tx: tx})
				branch.Shards = append(branch.Shards, shard)
			}
			first.do(link.Home, link.Command{Op: link.EndBranch, ID: first.id, Tx: tx, Data: link.Encode(branch)})
			first.do(link.Home, link.Command{Op: link.PrepareBranch, ID: first.id, Data: link.Encode(branch)})
			for id := range link.ShardID(4) {
				c.stop(id)
				c.start(id)
			}

			second := c.bareEdge(1003)
			for _, shard := range branch.Shards {
				second.attach(shard) // It takes the first one's seat, so the shard asks home about the transaction.
			}
			if xids := string(second.do(link.Home, link.Command{Op: link.Recover, ID: second.id})); xids != `["1:0a:0b"]` {
				t.Fatalf("recovered %s", xids)
			}
			second.do(link.Home, link.Command{Op: op, ID: second.id, Outcome: link.Fail, Data: link.Encode(branch)})
			for _, shard := range branch.Shards {
				if queues := must(c.shard(shard).Queues(t.Context())); queues[0].Messages != want {
					t.Errorf("%s has %d messages, want %d", queues[0].Address, queues[0].Messages, want)
				}
			}
			c.move("a", 3) // A transaction that had stayed behind would hold the queue up.
		})
	}
}

func TestRepeatedSendIsKnownAfterItsQueueHasMoved(t *testing.T) {
	c := startCluster(t)
	c.spread("q")
	e := c.bareEdge(1001)
	e.send("q", 0, 1)
	c.move("q", 3)
	e.send("q", 0, 1)
	e.send("q", 0, 2)
	reader := c.consumer("/queue/q")
	reader.ReceiveText("1")
	reader.ReceiveText("2")
}
