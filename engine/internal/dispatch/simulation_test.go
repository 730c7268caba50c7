package dispatch_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
)

// simulation has clients work while entries, loads, links and leaders come and go at random.
type simulation struct {
	*rig
	producers []*client
	readers   []*consumer
	sent      int
	owed      map[string]bool // sent outside a transaction, or in one that was committed
	staged    []string
	seen      map[string]bool
	consumed  map[string]bool
	lastFresh map[string]int // by reader, producer and queue
}

var simulatedQueues = []message.Address{"queue://s.a", "queue://s.b"}

// TestNoMessageIsLostRepeatedOrReordered prints the seed that replays a failure.
func TestNoMessageIsLostRepeatedOrReordered(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		s := &simulation{rig: newRig(t), owed: map[string]bool{}, seen: map[string]bool{}, consumed: map[string]bool{}, lastFresh: map[string]int{}}
		s.policy("queue://>", "max-failures", "0")
		s.pace = rapid.SampledFrom([]time.Duration{0, slowPace / 10, slowPace}).Draw(t, "pace")
		for range 2 {
			e := s.edge()
			s.producers = append(s.producers, e.connect(""))
			s.readers = append(s.readers, e.connect("").subscribeWith(0, from("queue://s.*")))
		}
		for range rapid.IntRange(50, 400).Draw(t, "steps") {
			s.act(t)
			s.observe()
		}
		s.finish()
	})
}

func (s *simulation) act(t *rapid.T) {
	reader := s.readers[rapid.IntRange(0, 1).Draw(t, "edge")]
	switch rapid.SampledFrom([]string{"send", "send", "transact", "grant", "grant", "settle", "settle", "work", "work", "work",
		"commit", "commit", "load", "load", "sleep", "checkpoint", "reattach", "crash"}).Draw(t, "action") {
	case "send":
		for _, text := range s.send(t, s.producers[0]) {
			s.owed[text] = true
		}
	case "transact":
		s.transact(t, s.producers[1])
	case "grant":
		reader.grant(reader.credit + rapid.Uint64Range(1, 400).Draw(t, "credit"))
	case "settle":
		outcome := rapid.SampledFrom([]link.Outcome{link.Ack, link.Ack, link.Release, link.Fail}).Draw(t, "outcome")
		stride := rapid.IntRange(1, 3).Draw(t, "stride")
		for batch := range slices.Chunk(slices.Clone(reader.held), stride) {
			s.consumed[string(batch[0].Body)] = outcome == link.Ack
			reader.settling(batch[0], outcome)
		}
	case "work":
		s.now += 3
		s.work()
	case "commit":
		s.commit()
	case "load":
		s.finishLoads()
	case "sleep":
		if !slices.ContainsFunc(s.edges, func(e *edge) bool { return e.port == nil }) {
			s.now += 700
		}
	case "checkpoint":
		s.checkpoint()
	case "reattach":
		reader.attach()
	case "crash":
		for range rapid.IntRange(0, len(s.uncommitted)).Draw(t, "entries that survive") {
			s.replicate()
		}
		s.elect()
		for _, e := range s.edges {
			e.attach()
		}
	}
}

func (s *simulation) send(t *rapid.T, c *client) (texts []string) {
	to := rapid.SampledFrom(simulatedQueues).Draw(t, "queue")
	for range rapid.IntRange(1, 300).Draw(t, "messages") {
		s.sent++
		texts = append(texts, fmt.Sprint(s.sent))
		c.push(c.sending(to, texts[len(texts)-1]))
	}
	return texts
}

func (s *simulation) transact(t *rapid.T, c *client) {
	if c.tx == 0 {
		c.begin()
	}
	s.staged = append(s.staged, s.send(t, c)...)
	if op := rapid.SampledFrom([]link.Op{0, link.Commit, link.Commit, link.Abort}).Draw(t, "ending"); op != 0 {
		c.push(link.Command{Op: op, Tx: c.tx, Outcome: link.Keep})
		for _, text := range s.staged {
			s.owed[text] = op == link.Commit
		}
		c.tx, s.staged = 0, nil
	}
}

func (s *simulation) observe() {
	for i, reader := range s.readers {
		for _, d := range reader.inbox {
			text, lane := string(d.Body), fmt.Sprint(i, d.Message.ID.Origin, d.To)
			switch {
			case !s.owed[text]:
				s.t.Fatalf("message %s was never committed", text)
			case s.consumed[text]:
				s.t.Fatalf("message %s came again after its acknowledgement", text)
			case s.seen[text] && !d.Redelivered:
				s.t.Fatalf("message %s came again without the mark", text)
			case !d.Redelivered && int(d.Message.ID.Number) < s.lastFresh[lane]:
				s.t.Fatalf("message %s came out of order", text)
			case !d.Redelivered:
				s.lastFresh[lane] = int(d.Message.ID.Number)
			}
			s.seen[text] = true
		}
		reader.inbox = nil
	}
	holders := map[link.Tag]bool{}
	for _, d := range slices.Concat(s.readers[0].held, s.readers[1].held) {
		if holders[d.Tag] {
			s.t.Fatalf("message %s is held twice", d.Body)
		}
		holders[d.Tag] = true
	}
}

func (s *simulation) finish() {
	s.producers[1].push(link.Command{Op: link.Abort, Tx: s.producers[1].tx})
	s.readers[0].grant(math.MaxInt32)
	s.sleep(time.Millisecond)
	s.observe()
	for _, reader := range s.readers {
		for _, d := range reader.held {
			s.consumed[string(d.Body)] = true
		}
		reader.ackAll()
	}
	for text, owed := range s.owed {
		if owed && !s.consumed[text] {
			s.t.Fatalf("message %s was lost", text)
		}
	}
	s.equal("bodies stored", s.stored(), 0)
}
