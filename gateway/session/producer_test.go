package session_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func TestBlockedProducerStillAcknowledges(t *testing.T) {
	b := startBroker(t, session.Limits{}, "queue://q", "max-length", "3")
	c := b.dial()
	c.Post(numbered("/queue/q", 0, 200, 0)...)
	c.Subscribe("/queue/q", "ack", "client-individual")
	for i := range 200 {
		c.Ack(receive(t, c, i, i+1)[0])
	}
	c.ExpectNothing(quiet)
}

func TestBlockedSendIsConfirmedOnlyOnceAdmitted(t *testing.T) {
	b := startBroker(t, session.Limits{}, "queue://q", "max-length", "1")
	c := b.dial()
	c.Send("/queue/q", "0")
	c.Post(stomptest.Message("/queue/q", "1", "receipt", "blocked"))
	c.Send("/queue/other", "passes")
	c.ExpectNothing(quiet)
	receive(t, b.consumer("/queue/q"), 0, 2)
	if f := c.Expect(frame.Receipt); f.Get("receipt-id") != "blocked" {
		t.Errorf("got %v", f)
	}
}

func TestBlockedCommitWaitsForRoom(t *testing.T) {
	b := startBroker(t, session.Limits{}, "queue://q", "max-length", "1")
	c := b.dial()
	c.Send("/queue/q", "0")
	c.Post(frame.New(frame.Begin, "transaction", "t"), stomptest.Message("/queue/q", "1", "transaction", "t"),
		frame.New(frame.Commit, "transaction", "t", "receipt", "r"))
	c.ExpectNothing(quiet)
	b.cut()
	receive(t, b.consumer("/queue/q"), 0, 2)
	c.Expect(frame.Receipt)
}

func TestConnectionThatEndsBlockedReleasesAtOnceAndLosesNothing(t *testing.T) {
	b := startBroker(t, session.Limits{}, "queue://full", "max-length", "1")
	b.fill("/queue/q", 1)
	c := b.consumer("/queue/q", "ack", "client")
	receive(t, c, 0, 1)
	c.Post(numbered("/queue/full", 0, 50, 0)...)
	check(t, c.Conn.Close())
	receive(t, b.consumer("/queue/q"), 0, 1)
	receive(t, b.consumer("/queue/full"), 0, 50)
}

func TestRefusalComesBetweenTheRightReceipts(t *testing.T) {
	b := startBroker(t, session.Limits{})
	c := b.dial()
	c.Post(stomptest.Message("/queue/q", "x", "receipt", "before"), stomptest.Message("/topic/ActiveMQ.Advisory.Queue", "x"),
		stomptest.Message("/queue/q", "x", "receipt", "after"))
	c.Expect(frame.Receipt)
	expectError(t, c, "only the broker sends")
}

func TestRefusedSendSpoilsItsTransaction(t *testing.T) {
	b := startBroker(t, session.Limits{})
	c := b.dial()
	c.Post(frame.New(frame.Begin, "transaction", "t"), stomptest.Message("/queue/q", "half", "transaction", "t"),
		stomptest.Message("/topic/ActiveMQ.Advisory.Queue", "other half", "transaction", "t"), frame.New(frame.Commit, "transaction", "t"))
	expectError(t, c, "only the broker sends")
	b.consumer("/queue/q").ExpectNothing(quiet)
}

func TestOneSenderReachesMoreDestinationsThanItsRelayKeeps(t *testing.T) {
	b := startBroker(t, session.Limits{})
	subscriber, c := b.consumer("/topic/t.>"), b.dial()
	for i := range 1500 {
		if m := stomptest.Message("/topic/t."+strconv.Itoa(i%700), strconv.Itoa(i)); i%100 == 0 {
			c.Request(m)
		} else {
			c.Post(m)
		}
	}
	receive(t, subscriber, 0, 1500)
}

// goRound sends to each of so many topics in turn, with few sends on the way.
func goRound(c *stomptest.Client, topics int) {
	for i := range topics {
		if m := stomptest.Message("/topic/t."+strconv.Itoa(i), "x"); i%50 == 49 {
			c.Request(m)
		} else {
			c.Post(m)
		}
	}
}

func TestASenderThatGoesRoundOpensEachProducerOnceAndKeepsItWhileInUse(t *testing.T) {
	const topics = 1000
	b := startBroker(t, session.Limits{MaxLinks: 300})
	c := b.dial()
	goRound(c, 300)
	b.edge.LookAtRelays() // From here on the clock has no say.
	goRound(c, topics)
	opened := b.edge.Producers()
	b.edge.LookAtRelays()
	goRound(c, topics)
	b.edge.LookAtRelays()
	if now := b.edge.Producers(); len(opened) != topics || !slices.Equal(now, opened) {
		t.Errorf("one round left %d producers, and the next %d, want the same %d", len(opened), len(now), topics)
	}
	b.edge.LookAtRelays()
	if n := len(b.edge.Producers()); n != 256 {
		t.Errorf("%d producers are left at rest, want 256", n)
	}
	goRound(c, topics)
}

func TestSpareProducersStayWithinTheirShareOfMemory(t *testing.T) {
	b := startBroker(t, session.Limits{MaxMemory: 8 << 20})
	goRound(b.dial(), 2000)
	if n, most := len(b.edge.Producers()), 256+(1<<20)/1280; n > most {
		t.Errorf("%d producers are open, want at most %d", n, most)
	}
}

func TestBodyPastTheLimitIsRefused(t *testing.T) {
	for _, limit := range []int{1000, 1 << 20} {
		b := startBroker(t, session.Limits{MaxMessageSize: int64(limit)})
		c := b.dial()
		c.Send("/queue/q", "0"+strings.Repeat(" ", limit-1))
		c.Post(stomptest.Message("/queue/q", strings.Repeat(" ", limit+1)))
		expectError(t, c, strconv.Itoa(limit))
		consumer := b.consumer("/queue/q")
		receive(t, consumer, 0, 1)
		consumer.ExpectNothing(quiet)
	}
}

func TestPipelinedCommitsToAFullQueueKeepTheirOrder(t *testing.T) {
	b := startBroker(t, session.Limits{}, "queue://q", "max-length", "1")
	consumer, c := b.consumer("/queue/q"), b.dial()
	for _, m := range numbered("/queue/q", 0, 100, 0, "transaction", "t") {
		c.Post(frame.New(frame.Begin, "transaction", "t"), m, frame.New(frame.Commit, "transaction", "t"))
	}
	receive(t, consumer, 0, 100)
}

func TestClientIDIsFreeThoughItsLastConnectionLeftSendsBlocked(t *testing.T) {
	b := startBroker(t, session.Limits{}, "queue://full", "max-length", "1")
	c := b.dial("client-id", "me")
	c.Post(numbered("/queue/full", 0, 5, 0)...)
	c.Send("/queue/other", "passes")
	check(t, c.Conn.Close())
	again := b.dial("client-id", "me")
	again.Subscribe("/queue/full")
	receive(t, again, 0, 5)
}

func TestTemporaryDestinationsOfAConnectionAreBounded(t *testing.T) {
	c := startBroker(t, session.Limits{MaxTemporaries: 2}).dial()
	for _, name := range []string{"a", "b", "a"} {
		c.Send("/queue/q", "", "reply-to", "/temp-queue/"+name)
	}
	c.Post(stomptest.Message("/queue/q", "", "reply-to", "/temp-queue/c"))
	expectError(t, c, "more than 2 temporary destinations")
}

func TestAcknowledgementsInOpenTransactionsAreBounded(t *testing.T) {
	b := startBroker(t, session.Limits{MaxTxSettled: 3})
	b.fill("/queue/q", 7)
	c := b.consumer("/queue/q", "ack", "client")
	held := receive(t, c, 0, 7)
	c.Post(frame.New(frame.Begin, "transaction", "t"), ack(held[2], "transaction", "t"))
	c.Request(frame.New(frame.Commit, "transaction", "t"))
	c.Post(frame.New(frame.Begin, "transaction", "t"))
	c.Ack(held[5], "transaction", "t")
	c.Post(ack(held[6], "transaction", "t"))
	expectError(t, c, "more than 3 messages")
	receive(t, b.consumer("/queue/q"), 3, 7)
}

func TestAcknowledgementGetsPastAFloodOfItsOwnBlockedSends(t *testing.T) {
	b := startBroker(t, session.Limits{}, "queue://q", "max-length", "1")
	b.fill("/queue/q", 1)
	c := b.consumer("/queue/q", "ack", "client", "activemq.prefetchSize", "1")
	first := c.Receive()
	c.Post(append(numbered("/queue/q", 1, 800, 50_000), ack(first))...)
	receive(t, c, 1, 2)
}

func TestBlockedSendsOfLostConnectionsGoToDiskBeforeTheyFillTheEdge(t *testing.T) {
	b := startBroker(t, session.Limits{}, "queue://full", "max-length", "1")
	b.fill("/queue/full", 1)
	closings := b.consumer("/topic/ActiveMQ.Advisory.Connection", "selector", "sluiceCloseReason LIKE 'connection lost%'")
	sends := numbered("/queue/full", 0, 250, 60_000)
	for range 10 {
		c := b.dial()
		c.Post(sends...)
		check(t, c.Conn.Close())
	}
	closings.Receive() // A connection is closed only once all that it sent is in the queue.
}
