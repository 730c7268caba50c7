package openwire_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/gateway/openwire/frame"
	"github.com/sluicemq/sluice/internal/access"
)

func TestEveryVersionAndEncodingReachesEveryOther(t *testing.T) {
	b := start(t)
	java := b.dial()
	java.consume(news)
	for version := int32(1); version <= frame.MaxVersion+1; version++ {
		wish := frame.Format{Version: version, Tight: version&1 != 0, NoSize: version&2 != 0, CacheSize: 200 * int(version&4)}
		c := b.open(frame.WireFormatInfo{Format: wish})
		wish.Version, wish.MaxFrameSize = min(version, frame.MaxVersion), c.offer.MaxFrameSize
		if c.encoder.Format != wish {
			t.Fatalf("agreed on %+v, want %+v", c.encoder.Format, wish)
		}
		c.request(&c.info)
		consumer := c.consume(news)
		text := fmt.Sprint("version ", version)
		c.send(news, text)
		c.request(ack(frame.AckConsumed, c.receive(text)...))
		java.receive(text)
		c.closeConsumer(consumer, frame.NoneDelivered)
	}
}

// lateLeader cannot be reached until the channel is closed.
type lateLeader struct {
	link.Leader
	reachable chan struct{}
}

func (l lateLeader) Attach(ctx context.Context, hello link.Hello, sink link.Sink) (link.Attachment, error) {
	<-l.reachable
	return l.Leader.Attach(ctx, hello, sink)
}

func TestClientOfAGatewayThatHasJustStartedLearnsTheBrokersID(t *testing.T) {
	leader := &lateLeader{reachable: make(chan struct{})}
	b := start(t, func(_ *engine.Config, config *gateway.Config) { config.Leader = leader })
	c := b.open(frame.WireFormatInfo{Format: javaFormat})
	close(leader.reachable)
	c.request(&c.info)
	if want := b.dial().broker; c.broker.ID != want.ID || c.broker.Name != "test" {
		t.Fatalf("the broker is %+v, want %+v", c.broker, want)
	}
}

func TestClientIDBelongsToOneConnectionUntilItCloses(t *testing.T) {
	b := start(t)
	first := b.dial()
	second := b.open(frame.WireFormatInfo{Format: javaFormat})
	second.info.ClientID = first.info.ClientID
	second.refused(&second.info, "InvalidClientIDException", first.info.ClientID)

	first.request(&frame.RemoveInfo{Kind: frame.ConnectionID, Object: frame.ID{Connection: first.info.ID}})
	second.request(&second.info)
	first.refused(&first.info, "InvalidClientIDException", first.info.ClientID)
	first.post(&frame.ShutdownInfo{})
	first.expectEnd()
}

func TestPoolMayLogOutAndInAgainAsAnotherUser(t *testing.T) {
	b := start(t)
	own := []message.Address{"queue://orders"}
	withUsers(b, access.Seed{User: access.User{Name: "writer", Send: own}, Password: "secret"},
		access.Seed{User: access.User{Name: "reader", Receive: own}, Password: "secret"},
		access.Seed{User: access.User{Name: "admin", Admin: true}, Password: "secret"})
	c := b.dial(func(info *frame.ConnectionInfo) { info.User, info.Password = "writer", "secret" })
	c.send(orders, "a")
	c.refused(&frame.ConnectionInfo{ID: c.info.ID, ClientID: "other", User: "writer"}, "IllegalStateException", "logged in already")
	c.request(&frame.RemoveInfo{Kind: frame.ConnectionID, Object: frame.ID{Connection: c.info.ID}})
	c.info.ClientID, c.info.User = "other", "reader"
	c.request(&c.info)
	c.refused(c.text(orders, "b"), "SecurityException", "reader")
	c.consume(orders)
	c.receive("a")
}

func withUsers(b *broker, seeds ...access.Seed) {
	b.t.Helper()
	b.node.ProposeUsers(engine.Source{}, &seeds)
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		c := b.open(frame.WireFormatInfo{Format: javaFormat})
		refusal := c.ask(&c.info).Err
		c.socket.Close()
		if refusal != nil {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatal("the broker still takes anonymous clients")
		}
	}
}

func TestLoginsAndRightsAreSecurityExceptions(t *testing.T) {
	b := start(t)
	own := []message.Address{"queue://orders"}
	withUsers(b, access.Seed{User: access.User{Name: "shop", Send: own, Receive: own}, Password: "secret"},
		access.Seed{User: access.User{Name: "admin", Admin: true}, Password: "secret"})
	c := b.open(frame.WireFormatInfo{Format: javaFormat})
	c.refused(&frame.ConnectionInfo{ID: c.info.ID, User: "shop", Password: "wrong"}, "SecurityException", "password")
	c.expectEnd()

	c = b.dial(func(info *frame.ConnectionInfo) { info.User, info.Password = "shop", "secret" })
	c.request(watchTemporaries(c)) // Java's client cannot start unless this succeeds.
	c.refused(&frame.ProducerInfo{ID: c.newID(), Destination: news}, "SecurityException", "no send right")
	c.refused(&frame.DestinationInfo{Destination: orders, Operation: frame.RemoveDestination}, "SecurityException", "no manage right")
	c.refused(c.consumerInfo(news), "SecurityException", "no receive right")
	c.post(c.text(news, "asynchronous"))
	expectException(t, expect[*frame.ConnectionError](c).Err, "SecurityException", "no send right")

	forged := c.text(orders, "a")
	forged.UserID = "admin"
	c.request(forged)
	c.consume(orders)
	if user := c.receive("a")[0].Message.UserID; user != "shop" {
		t.Fatalf("the message is from %q", user)
	}
}

func TestHeartbeatsGoBothWaysAndSilenceEndsTheConnection(t *testing.T) {
	c := start(t).open(frame.WireFormatInfo{Format: javaFormat, MaxInactivity: time.Second, InitialDelay: 10 * time.Second})
	if c.offer.InitialDelay >= time.Second {
		t.Fatalf("the client may wait %v before its first heart-beat", c.offer.InitialDelay)
	}
	c.post(&frame.KeepAliveInfo{Header: frame.Header{ResponseRequired: true}})
	for beats := 0; ; beats++ {
		command, err := c.read()
		must(t, err)
		if failure, ok := command.(*frame.ConnectionError); ok {
			expectException(t, failure.Err, "JMSException", "heart-beat time-out")
			if beats < 2 {
				t.Fatalf("%d heart-beats came", beats)
			}
			break
		}
	}
	c.expectEnd()
}

func TestConnectionMayWaitForItsFirstUse(t *testing.T) {
	b := start(t, func(_ *engine.Config, config *gateway.Config) { config.Limits.LoginTimeout = 500 * time.Millisecond })
	b.dial() // Now the gateway knows that there are no users.
	idle := b.open(frame.WireFormatInfo{Format: javaFormat, MaxInactivity: time.Minute})
	unwatched := b.open(frame.WireFormatInfo{Format: javaFormat})
	expectException(t, expect[*frame.ConnectionError](unwatched).Err, "JMSException", "did not log in")
	idle.request(&idle.info)
}

func TestBadInputIsNamedAndEndsOnlyItsConnection(t *testing.T) {
	b := start(t)
	for cause, spoil := range map[string]func(*client){
		"its type is 82":         func(c *client) { c.write([]byte("\x00\x00\x00\x01R")) },
		"raise max-message-size": func(c *client) { c.write([]byte("\x7f\xff\xff\xff\x1c")) },
		"not counting a message": func(c *client) { c.write([]byte("\x00\x40\x00\x00\x05")) },
		"ends in the middle":     func(c *client) { c.write([]byte("\x00\x00\x00\x03\x16\x01\x00")) },
		"network of brokers":     func(c *client) { c.post(&frame.BrokerInfo{Network: true}) },
		"was not expected":       func(c *client) { c.post(&frame.MessageDispatch{}) },
	} {
		c := b.dial()
		c.post(c.text(queue(cause), "sent before"))
		spoil(c)
		expectException(t, expect[*frame.ConnectionError](c).Err, "JMSException", cause)
		c.expectEnd()
		b.holds(queue(cause), "sent before")
	}
	c := b.open(frame.WireFormatInfo{Format: javaFormat})
	c.post(c.text(orders, "before the login"))
	expectException(t, expect[*frame.ConnectionError](c).Err, "JMSException", "logs in with one ConnectionInfo")
	b.holds(orders)
}

func TestRefusalsHaveTheirJMSClassAndLeaveTheConnectionOpen(t *testing.T) {
	c := start(t, func(_ *engine.Config, config *gateway.Config) { config.Limits.MaxLinks = 3 }).dial()
	c.refused(c.consumerInfo(orders, func(info *frame.ConsumerInfo) { info.Selector = "a = " }), "InvalidSelectorException", "")
	c.refused(c.consumerInfo(queue("a.>.b")), "InvalidDestinationException", "must come last")
	c.refused(c.consumerInfo(frame.Destination{}), "InvalidDestinationException", "neither a queue nor a topic")
	c.refused(c.text(frame.Destination{}, "a"), "InvalidDestinationException", "neither a queue nor a topic")
	c.refused(&frame.RemoveSubscriptionInfo{Subscription: "absent"}, "InvalidDestinationException", "absent")
	c.refused(&frame.MessageAck{Kind: 9}, "JMSException", "unknown type 9")
	garbled := c.text(orders, "a")
	garbled.Properties = []byte{0, 0, 0, 1, 0, 1, 'a', 99}
	c.refused(garbled, "MessageFormatException", "unknown type 99")
	for range 3 {
		c.request(&frame.ProducerInfo{ID: c.newID()})
		c.begin()
	}
	c.refused(&frame.ProducerInfo{ID: c.newID()}, "ResourceAllocationException", "max-links")
	c.refused(&frame.TransactionInfo{ID: xid("one more")}, "ResourceAllocationException", "max-links")
	c.send(orders, "a")
}

func TestExceptionsAreNamedForTheClientsJMSPackage(t *testing.T) {
	b := start(t)
	for version, want := range map[string]string{"5.17.2": "javax.jms.InvalidSelectorException", "6.3.3": "jakarta.jms.InvalidSelectorException"} {
		c := b.open(frame.WireFormatInfo{Format: frame.Format{Version: 9}, ProviderName: "ActiveMQ", ProviderVersion: version})
		c.request(&c.info)
		if got := c.ask(c.consumerInfo(orders, func(info *frame.ConsumerInfo) { info.Selector = "=" })).Err; got == nil || got.Class != want {
			t.Errorf("client %s got %v, want a %s", version, got, want)
		}
	}
}
