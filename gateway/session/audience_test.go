package session_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/stomptest"
)

// costly subscribes with selectors that take long over costlyText, and want no such message.
func (b *broker) costly(topic string) *stomptest.Client {
	c := b.dial()
	for i := range 1000 {
		selector := fmt.Sprintf("k LIKE '%%x%dy%%' OR NOT (k LIKE '%%o%%')", i)
		c.Post(frame.New(frame.Subscribe, "id", fmt.Sprint(i), "destination", topic, "selector", selector))
	}
	c.Subscribe(topic, "selector", "k = 'none'")
	return c
}

var costlyText = strings.Repeat("hello world", 100)

func TestMessagesThatWaitForTheirAudienceKeepTheirOrderAndPrecedeTheEndOfADrain(t *testing.T) {
	const n = 300
	b := startBroker(t, session.Limits{})
	b.costly("/topic/a.t")
	p, both := newPuppet(b, message.Address("topic://a.t")), b.consumer("/topic/a.t,/topic/a.*")
	publisher := b.dial()
	publisher.Post(numbered("/topic/a.t", 0, n, 0, "k", costlyText)...)
	publisher.Post(numbered("/topic/a.u", n, n+1, 0)...)
	publisher.Disconnect()
	p.do(func() { p.consumer.SetCredit(2*n, true) })
	p.expectMessages(0, n)
	p.expect("drained")
	receive(t, both, 0, n+1)
}

// The selectors would take minutes over what the publisher can send in a second.
func TestCostlySelectorsHoldBackOnlyTheirOwnPublisher(t *testing.T) {
	for _, edges := range []int{1, 2} {
		t.Run(fmt.Sprint(edges, " edges"), func(t *testing.T) {
			b := startBroker(t, session.Limits{})
			subscribers := b.edge
			b.costly("/topic/t")
			bystander := b.consumer("/topic/other")
			if edges == 2 {
				b.addGateway()
			}
			var sent atomic.Int64
			publisher, burst := b.dial(), numbered("/topic/t", 0, 100, 2000, "k", costlyText)
			var publishing sync.WaitGroup
			publishing.Go(func() {
				for publisher.Write(burst...) == nil {
					sent.Add(1)
				}
			})
			other := b.dial()
			eventually(t, "messages wait for the selectors", func() bool { return subscribers.Memory() > 4<<20 })
			for began := time.Now(); time.Since(began) < 2*time.Second; {
				other.Send("/topic/other", "hello")
				bystander.ReceiveText("hello")
			}
			if used := subscribers.Memory(); used > 60<<20 {
				t.Errorf("%d bytes wait after %d bursts, so the publisher was not held back", used, sent.Load())
			}
			check(t, publisher.Conn.Close())
			publishing.Wait()
		})
	}
}
