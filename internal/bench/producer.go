package bench

import (
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/internal/bench/load"
)

// turn is the most messages that a producer sends before the next producer on its connection may send.
const turn = 256

// producer is one stream of numbered messages.
type producer struct {
	id      uint32
	address string
	sender  load.Sender

	quota     int64 // It is how many messages the producer sends in the whole run.
	opened    int64 // It is how many the producer had sent when its present connection was opened.
	allowed   int64 // It is how many the verifier lets the producer have sent.
	committed int64

	sent, confirmed atomic.Int64
}

// sendLoop sends for the producers of one connection, in one goroutine.
type sendLoop struct {
	*run
	index     int
	producers []*producer
	next      int // It is the producer whose turn comes next.
	conn      *load.Conn
	wake      load.Signal
	raise     func()
	head      [stampLen]byte
}

// round is what came of offering each producer a turn.
type round struct {
	busy     bool          // Something was sent.
	blocked  bool          // A producer waits for the broker or the consumers.
	nextDue  time.Duration // It is zero unless a producer waits for the time of its next message.
	finished bool          // All the producers have sent this connection's share, and have their confirms.
}

func (p *sendLoop) connect() (err error) {
	s := &p.Shape
	p.conn, err = load.Open(p.ctx, inTurn(p.broker.Producers, p.index), load.Options{
		Name: fmt.Sprint(p.name, ".producer", p.index), Patience: p.timing.Patience, Size: s.Size, Fail: p.fail, Wake: p.wake,
		Persistent: s.Persistent, Confirm: s.Window > 0 && s.Transaction == 0, Transact: s.Transaction > 0, Delay: s.Delay, Marks: p.marks,
	})
	if err != nil {
		return err
	}
	p.touched.Store(true)
	addresses := make([]string, len(p.producers))
	for i, each := range p.producers {
		addresses[i] = each.address
	}
	senders, err := p.conn.Senders(addresses...)
	for i, sender := range senders {
		p.producers[i].sender, p.producers[i].opened = sender, p.producers[i].sent.Load()
	}
	return err
}

// work returns once all is sent and confirmed. It leaves the connection open, because a broker need not keep
// unconfirmed messages of a client that has gone.
func (p *sendLoop) work() error {
	var clock alarm
	defer clock.close()
	for p.ctx.Err() == nil {
		var r round
		err := p.conn.Batch(func() { r = p.offerTurns() })
		switch first := p.producers[0]; {
		case err != nil, r.busy:
		case r.finished && (p.Reconnect == 0 || first.sent.Load() == first.quota):
			return nil
		case r.finished:
			err = p.conn.Close()
			if err == nil {
				err = p.connect()
			}
		case r.nextDue > 0 && !r.blocked:
			err = clock.sleep(min(r.nextDue-p.now(), longestPause))
		default:
			<-p.wake
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *sendLoop) offerTurns() round {
	r, now, stopping := round{finished: true}, p.now(), p.stopping.Load()
	for range p.producers {
		if p.conn.Full() {
			r.blocked, r.finished = true, false
			break
		}
		each := p.producers[p.next]
		p.next = (p.next + 1) % len(p.producers)
		if stopping {
			each.quota = each.sent.Load()
		}
		p.takeTurn(each, now, &r)
	}
	return r
}

func (p *sendLoop) takeTurn(each *producer, now time.Duration, r *round) {
	sent, confirmed, last := each.sent.Load(), each.opened+each.sender.Confirmed(), each.quota
	if p.Reconnect > 0 {
		last = min(last, each.opened+int64(p.Reconnect))
	}
	due, lanes := p.due(each, sent, now), int64(len(p.marks))
	for limit := min(last, p.limit(each, sent, confirmed)); sent < limit && due <= now && !p.conn.Full() && each.sender.Ready(); {
		filler := p.bodies.write(&p.head, stamp{each.id, sent, due})
		each.sender.Send(int(sent%lanes), p.head[:], filler)
		sent++
		due = p.due(each, sent, now)
		r.busy = true
	}
	if open := sent - each.committed; p.Transaction > 0 && open > 0 && (open == int64(p.Transaction) || sent == last) {
		each.sender.Commit()
		each.committed = sent
		r.busy = true
	}
	if !p.confirms() {
		confirmed = sent
	}
	each.sent.Store(sent)
	each.confirmed.Store(confirmed)
	switch {
	case sent < last && due > now:
		r.finished = false
		if r.nextDue == 0 || due < r.nextDue {
			r.nextDue = due
		}
	case sent < last || confirmed < sent:
		r.finished, r.blocked = false, r.blocked || sent < last
	}
}

// limit is the number of messages that a producer may have sent by the end of this turn.
func (p *sendLoop) limit(each *producer, sent, confirmed int64) int64 {
	limit := sent + turn
	if window := int64(p.Window); p.Transaction > 0 {
		limit = min(limit, each.committed+int64(p.Transaction))
	} else if window > 0 && confirmed+window-sent < smallestBatch(window) {
		return sent
	} else if window > 0 {
		limit = min(limit, confirmed+window)
	}
	if p.Ahead == 0 {
		return limit
	} else if each.allowed == sent {
		each.allowed += p.verifier.allowance(each.id, sent, p.raise)
	}
	return min(limit, each.allowed)
}

// due is when a message should leave. At a fixed rate, its latency counts from then even if it leaves late, so
// that a broker cannot hide a stall by holding up the producers.
func (p *sendLoop) due(each *producer, sequence int64, now time.Duration) time.Duration {
	if p.Rate == 0 {
		return now
	}
	place := float64(sequence)*float64(len(p.run.producers)) + float64(each.id)
	return p.sendingFrom + time.Duration(place/float64(p.Rate)*float64(time.Second))
}

// share is a producer's part of a count. A count of zero has no end.
func share(count, producers, index int) int64 {
	if count == 0 {
		return math.MaxInt64
	}
	return int64((count + producers - 1 - index) / producers)
}
