package session

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/route"
)

// bench is a ledger with two consumers on a connection that has no socket.
type bench struct {
	Ledger
	conn      *Conn
	consumers []*Consumer
}

func newBench() *bench {
	routes := route.NewEdge(route.Config{Now: time.Now, Attach: func(*route.Uplink) {}})
	b := &bench{conn: newConn(&Edge{}, &identity{routes: routes}, nil, Transport{})}
	for id := range uint64(2) {
		k := &Consumer{c: b.conn, id: id + 1, ledger: &b.Ledger}
		k.credit.k = k
		b.consumers = append(b.consumers, k)
	}
	return b
}

func (b *bench) deliver(k *Consumer, id uint64) held {
	h := held{number: b.next, consumer: k, id: message.ID{Number: id}, tag: link.Tag{Queue: k.id, Key: b.next}}
	b.add(h)
	b.next++
	return h
}

func TestLedgerAgreesWithAPlainList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := newBench()
		var model, inTx []held
		tx := b.conn.Begin(link.Keep)
		number := func(t *rapid.T) uint64 { return rapid.Uint64Range(0, b.next).Draw(t, "number") }
		settle := func(t *rapid.T, settle func(*Tx) int, covers func(held) bool) {
			within := rapid.SampledFrom([]*Tx{nil, tx}).Draw(t, "tx")
			before := len(model)
			model = slices.DeleteFunc(model, func(h held) bool {
				if covers(h) && within != nil {
					inTx = append(inTx, h)
				}
				return covers(h)
			})
			if got := settle(within); got != before-len(model) {
				t.Fatalf("settled %d, want %d", got, before-len(model))
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"deliver": func(t *rapid.T) {
				for range rapid.IntRange(1, 40).Draw(t, "count") {
					model = append(model, b.deliver(b.consumers[rapid.IntRange(0, 1).Draw(t, "to")], b.next%17))
				}
			},
			"range": func(t *rapid.T) {
				first, last := number(t), number(t)
				settle(t, func(tx *Tx) int { return b.Settle(first, last, link.Ack, tx) },
					func(h held) bool { return first <= h.number && h.number <= last })
			},
			"through": func(t *rapid.T) {
				n := number(t)
				k := b.Holder(n)
				settle(t, func(tx *Tx) int { return b.SettleThrough(n, link.Ack, tx) },
					func(h held) bool { return h.consumer == k && h.number <= n })
			},
			"abort": func(*rapid.T) {
				tx.Abort(Reply{})
				model, inTx, tx = append(model, inTx...), nil, b.conn.Begin(link.Keep)
				slices.SortFunc(model, func(a, b held) int { return int(a.number) - int(b.number) })
			},
			"find": func(t *rapid.T) {
				k, id := append(b.consumers, nil)[rapid.IntRange(0, 2).Draw(t, "of")], message.ID{Number: number(t) % 17}
				i := slices.IndexFunc(model, func(h held) bool { return h.id == id && (k == nil || h.consumer == k) })
				if got, ok := b.Find(k, id); ok != (i >= 0) || ok && got != model[i].number {
					t.Fatalf("found %d, %v; want entry %d of %v", got, ok, i, model)
				}
			},
			"list": func(t *rapid.T) {
				k, first, last := b.consumers[0], number(t), number(t)
				var want []uint64
				for _, h := range model {
					if h.consumer == k && first <= h.number && h.number <= last {
						want = append(want, h.number)
					}
				}
				if got := k.AppendHeld(nil, first, last); !slices.Equal(got, want) {
					t.Fatalf("holds %v from %d to %d, want %v", got, first, last, want)
				}
			},
			"": func(t *rapid.T) {
				for _, h := range model {
					if b.Holder(h.number) != h.consumer {
						t.Fatalf("delivery %d has the wrong holder", h.number)
					}
				}
				if held := b.consumers[0].held + b.consumers[1].held; held != len(model) || b.live != held {
					t.Fatalf("%d held and %d live, want %d", held, b.live, len(model))
				}
			},
		})
	})
}

func TestStuckDeliveryDoesNotGrowTheTables(t *testing.T) {
	b := newBench()
	k := b.consumers[0]
	b.deliver(k, 0)
	for id := range uint64(50_000) {
		b.deliver(k, id+1)
		number, _ := b.Find(k, message.ID{Number: id + 1})
		if b.Settle(number, number, link.Ack, nil) != 1 {
			t.Fatalf("delivery %d was not held", id+1)
		}
	}
	if size := max(b.entries.Cap(), k.numbers.Cap(), len(b.index)); size > 128 {
		t.Errorf("a table has room for %d entries, for one held delivery", size)
	}
	if b.Settle(0, math.MaxUint64, link.Ack, nil) != 1 {
		t.Error("the stuck delivery was lost")
	}
}

func TestAcknowledgementsTravelAsRuns(t *testing.T) {
	b := newBench()
	for id := range uint64(1000) {
		h := b.deliver(b.consumers[0], id)
		b.Settle(h.number, h.number, link.Ack, nil)
	}
	if commands := b.conn.router.Issued(); commands != 1 {
		t.Errorf("got %d commands for 1000 deliveries in a row, want one", commands)
	}
}
