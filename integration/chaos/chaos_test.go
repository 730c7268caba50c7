//go:build linux

package chaos_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

var (
	faultCount = flag.Int("faults", 6, "how many faults to inflict")
	seedFlag   = flag.Uint64("seed", 1, "picks the faults, their victims and their lengths; 0 picks a seed")
)

func TestNothingConfirmedIsLostUnderFaults(t *testing.T) {
	seed := cmp.Or(*seedFlag, rand.Uint64())
	t.Logf("-seed %d", seed)
	w, h := newWorld(t, seed), newHistory()
	subscriber := stomptest.Dial(t, w.gateway.STOMP)
	for _, source := range sources {
		subscriber.Subscribe(source)
	}
	subscriber.Disconnect()
	producers, consumers := &crowd{history: h}, &crowd{history: h}
	producing, stopProducing := context.WithCancel(t.Context())
	defer stopProducing()
	for _, front := range []*harness.Server{w.gateway, w.Nodes[0]} {
		producers.add(producing, "STOMP producer at "+front.STOMP, front.STOMP, produceSTOMP)
		producers.add(producing, "AMQP producer at "+front.AMQP, front.AMQP, produceAMQP)
		producers.add(producing, "OpenWire producer at "+front.OpenWire, front.OpenWire, produceOpenWire)
		producers.add(producing, "transactions at "+front.STOMP, front.STOMP, transact)
	}
	consumers.connections.Store(1 << 32) // apart from the producers'
	consumers.add(t.Context(), "STOMP consumer at the gateway", w.gateway.STOMP, consumeSTOMP(queues[0]))
	consumers.add(t.Context(), "AMQP consumer at the gateway", w.gateway.AMQP, consumeAMQP(queues[1]))
	consumers.add(t.Context(), "STOMP consumer at a node", w.Nodes[1].STOMP, consumeSTOMP(queues[2]))
	consumers.add(t.Context(), "OpenWire consumer at the gateway", w.gateway.OpenWire, consumeOpenWire(queues[3]))
	busy := slices.Concat(producers.names, consumers.names)
	consumers.add(t.Context(), "dead letters", w.gateway.STOMP, consumeSTOMP(deadLetters))
	t.Cleanup(consumers.running.Wait)
	t.Cleanup(producers.running.Wait)

	w.awaitWork(h, busy)
	w.requireSpread()
	struck := w.rage(*faultCount, func() {
		w.awaitWork(h, busy)
		must(t, firstFew(h.judge().wrong))
	})
	stopProducing()
	producers.running.Wait()
	harness.Eventually(t, func() error { return firstFew(h.judge().missing) })
	v := h.judge()
	must(t, firstFew(v.wrong))
	t.Logf("faults: %v", struck)
	t.Logf("%d messages confirmed, some in %d transactions across shards; %d left in doubt; %d redeliveries; none lost",
		v.confirmed, v.transactions, v.inDoubt, v.redeliveries)
}

// rage goes through all the kinds of fault in a random order, again and again.
func (w *world) rage(count int, after func()) (struck map[string]int) {
	struck = map[string]int{}
	faults := w.faults()
	for i := range count {
		if i%len(faults) == 0 {
			w.random.Shuffle(len(faults), func(a, b int) { faults[a], faults[b] = faults[b], faults[a] })
		}
		f, node := faults[i%len(faults)], w.Nodes[w.random.IntN(len(w.Nodes))]
		w.t.Logf("fault %d: %s (%s)", i+1, f.name, node.Name)
		f.strike(w, node)
		struck[f.name]++
		after()
	}
	return struck
}

// awaitWork returns when all are ready and every client has got further, so that the next fault meets traffic.
func (w *world) awaitWork(h *history, clients []string) {
	for _, s := range append(slices.Clone(w.Nodes), w.gateway) {
		s.AwaitReady()
	}
	for _, name := range clients {
		before := h.progress(name)
		harness.Eventually(w.t, func() error {
			if h.progress(name) < before+3 {
				return fmt.Errorf("the %s is stuck", name)
			}
			return nil
		})
	}
}

func (w *world) requireSpread() {
	harness.Eventually(w.t, func() error {
		status, err := w.gateway.Status()
		busy := slices.DeleteFunc(status.Shards, func(s admin.Shard) bool { return s.Queues+s.Topics == 0 })
		if err == nil && len(busy) < len(w.Nodes) {
			err = fmt.Errorf("the queues are on only %d shards", len(busy))
		}
		return err
	})
}
