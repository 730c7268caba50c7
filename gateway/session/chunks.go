package session

import (
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/route"
)

const (
	// gatherFactor is the memory that a body takes, as a multiple of its length, while it is gathered, converted and written.
	gatherFactor = 3
	gatherRetry  = 20 * time.Millisecond
)

// fetch is the one chunk of a long body that a consumer has asked for ahead of writing it.
type fetch struct {
	state fetchState
	shard link.ShardID
	pos   uint64
	size  int
	data  []byte
}

type fetchState uint8

const (
	notAsked fetchState = iota
	asked
	arrived
	missing // The leader no longer has the chunk, as when a browsed message has been consumed.
)

// gathering is a long body that is being put together, to be delivered in one piece. A body that is long only once it
// is inflated has nothing to put together, but waits for memory in the same way.
type gathering struct {
	of     bodyID
	chunks int    // how many are in body
	body   []byte // nil while it waits for memory
	cost   int
	retry  *time.Timer
	whole  message.Message
}

// bodyID tells one long body from another.
type bodyID struct {
	message message.ID
	first   message.Chunk // zero if the body is stored in one piece
}

func bodyOf(m *message.Message) bodyID {
	if len(m.Chunks) == 0 {
		return bodyID{message: m.ID}
	}
	return bodyID{m.ID, m.Chunks[0]}
}

// bodyState says whether enough of a long body is here for its delivery to begin.
type bodyState uint8

const (
	bodyHere bodyState = iota
	bodyAwaited
	bodyGone
)

func (t *transfer) setFetch(f fetch) {
	t.k.c.consumers.queued += f.size - t.fetch.size
	t.fetch = f
}

// request asks for a chunk, unless that has been done, and returns how far it is.
func (t *transfer) request(chunk message.Chunk, shard link.ShardID) fetchState {
	if t.fetch.state != notAsked && t.fetch.pos == chunk.Pos && t.fetch.shard == shard {
		return t.fetch.state
	}
	t.setFetch(fetch{shard: shard, pos: chunk.Pos, size: int(chunk.Len)})
	if s := t.k.credit.source(shard); !s.Suspended() {
		t.fetch.state = asked
		t.k.c.router.Issue(link.Command{Op: link.Fetch, ID: t.k.id, Tag: s.Tag(), Count: chunk.Pos, Bytes: uint64(chunk.Len)})
	}
	return t.fetch.state
}

func (t *transfer) fetched(event *link.Event) {
	switch {
	case t.fetch.state == notAsked || t.fetch.pos != event.Count || t.fetch.shard != route.ShardOf(event.Tag):
	case event.Code != 0:
		t.fetch.state = missing
	default:
		t.fetch.state = arrived
		t.fetch.data = event.Data
	}
}

// await asks for a chunk that must be here before a delivery begins.
func (t *transfer) await(chunk message.Chunk, shard link.ShardID) bodyState {
	switch t.request(chunk, shard) {
	case arrived:
		return bodyHere
	case missing:
		t.setFetch(fetch{})
		return bodyGone
	default:
		return bodyAwaited
	}
}

// mayBeLong reports whether a message needs loadStart. Only OpenWire has compressed bodies.
func mayBeLong(m *message.Message) bool { return len(m.Chunks) > 0 || m.Format == message.OpenWire }

// loadStart fetches the first chunk of a long message, or all if the protocol wants it whole.
func (t *transfer) loadStart(m *message.Message, shard link.ShardID) bodyState {
	if t.gathering != nil && t.gathering.of != bodyOf(m) {
		t.endGathering()
	}
	switch {
	case t.gathering != nil:
	case t.wantsWhole != nil && t.wantsWhole(m) && (len(m.Chunks) > 0 || m.InflatesLong()):
		t.gathering = &gathering{of: bodyOf(m)}
	case len(m.Chunks) > 0:
		return t.await(m.Chunks[0], shard)
	default:
		return bodyHere
	}
	g := t.gathering
	if g.body == nil {
		if ok := t.reserve(m); !ok {
			return bodyAwaited
		}
	}
	for _, chunk := range m.Chunks[g.chunks:] {
		if state := t.await(chunk, shard); state != bodyHere {
			return state
		}
		g.body = append(g.body, t.fetch.data...)
		g.chunks++
		t.setFetch(fetch{})
	}
	return bodyHere
}

// reserve gets the memory for a gathering, or has the consumer try again shortly.
func (t *transfer) reserve(m *message.Message) (ok bool) {
	c, g, length := t.k.c, t.gathering, int(m.BodyLen())
	stop(g.retry)
	// There must be room for the most that the body can become. What it does become is counted when it is written.
	ok = c.edge.budget.beginGathering(gatherFactor * min(m.MostInflated(), c.Limits().MaxMessageSize))
	if !ok {
		g.retry = c.After(gatherRetry, t.k.Wake)
		return false
	}
	g.body = append(make([]byte, 0, length), m.Body...)
	g.cost = gatherFactor * length
	c.consumers.queued += g.cost
	c.account.post()
	return true
}

// useGathered returns the message that is to be delivered for m.
func (t *transfer) useGathered(m *message.Message) *message.Message {
	g := t.gathering
	if g.of != bodyOf(m) {
		t.endGathering()
		return m
	}
	g.whole = *m
	g.whole.Body, g.whole.Chunks = g.body, nil
	return &g.whole
}

func (t *transfer) endGathering() {
	if g := t.gathering; g.body != nil {
		t.k.c.consumers.queued -= g.cost
		t.k.c.edge.budget.gatherings.Add(-1)
	}
	t.gathering = nil
}

// trim gives up a gathering whose message the client does not take now, so that it does not keep others waiting.
func (t *transfer) trim() {
	if t.gathering != nil && !t.underWay() && t.fetch.state != asked {
		t.endGathering()
	}
}

// loadNext makes the next chunk the Body of the delivery under way, and reports whether it was here.
func (t *transfer) loadNext() (loaded bool) {
	c, d := t.k.c, &t.delivery
	chunks, shard := d.Message.Chunks, route.ShardOf(t.tag)
	if d.topic != nil {
		shard = d.topic.Shard
	}
	if state := t.request(chunks[t.nextChunk], shard); state != arrived {
		if state == missing {
			c.dismiss(link.Errorf(link.Unavailable, "message %v was removed from %s while it was being delivered: connect again",
				d.Message.ID, d.From), link.Release)
		}
		return false
	}
	d.Body = t.fetch.data
	t.setFetch(fetch{})
	t.nextChunk++
	d.Last = t.nextChunk == len(chunks)
	if !d.Last && c.edge.budget.allowance(forOutput) > c.account.posted[forOutput]+message.ChunkSize {
		t.request(chunks[t.nextChunk], shard)
	}
	return true
}
