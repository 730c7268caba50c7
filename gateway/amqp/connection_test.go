package amqp

import (
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/sluicemq/sluice/engine/message/amqptype"
	"github.com/sluicemq/sluice/gateway/amqp/frame"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/integration/amqptest"
)

func TestEachWayOfLoggingIn(t *testing.T) {
	b := startBroker(t)
	for name, sasl := range map[string]amqp.SASLType{"plain": amqp.SASLTypePlain("ann", "secret"), "anonymous": amqp.SASLTypeAnonymous(), "none": nil} {
		c := b.connect(&amqp.ConnOptions{SASLType: sasl})
		c.put(name, "hello")
		c.receiver(name, nil).take("hello")
	}
}

func TestPlainWithoutAnInitialResponseIsChallenged(t *testing.T) {
	r := dialRaw(t, startBroker(t).amqp)
	r.write([]byte(frame.SASLHeader), frameOf(frame.SASL, 0, composite(amqptype.SASLInit, symbol("PLAIN"))))
	r.expectHeader(frame.SASLHeader)
	r.expect(amqptype.SASLMechanisms)
	r.expect(amqptype.SASLChallenge)
	r.write(frameOf(frame.SASL, 0, composite(amqptype.SASLResponse, []byte("\x00ann\x00secret"))))
	equal(t, r.expect(amqptype.SASLOutcome).number(0), saslOK)
}

func TestUnusableLoginsGetTheOutcomeAuth(t *testing.T) {
	b := startBroker(t)
	for _, init := range [][]any{{symbol("CRAM-MD5")}, {symbol("PLAIN"), []byte("no separators")}} {
		r := dialRaw(t, b.amqp)
		r.write([]byte(frame.SASLHeader), frameOf(frame.SASL, 0, composite(amqptype.SASLInit, init...)))
		r.expectHeader(frame.SASLHeader)
		r.expect(amqptype.SASLMechanisms)
		equal(t, r.expect(amqptype.SASLOutcome).number(0), saslAuth)
		r.expectHangUp()
	}
}

func TestAnotherProtocolGetsOurHeaderAndAHangUp(t *testing.T) {
	b := startBroker(t)
	for _, greeting := range []string{"AMQP\x00\x00\x09\x01", "GET"} {
		r := dialRaw(t, b.amqp)
		r.write([]byte(greeting))
		r.expectHeader(frame.SASLHeader)
		r.expectHangUp()
	}
}

// wholeConversation logs in, sends a message, subscribes and closes, without waiting for any answer.
func wholeConversation() []byte {
	var r raw
	return slices.Concat([]byte(frame.SASLHeader), frameOf(frame.SASL, 0, composite(amqptype.SASLInit, symbol("ANONYMOUS"))),
		[]byte(frame.PlainHeader), r.frame(amqptype.Open, "hasty"), r.frame(amqptype.Begin, nil, 0, 100, 100),
		r.frame(amqptype.Attach, "out", 0, roleSender, nil, nil, nil, composite(amqptype.Target, "q"), nil, nil, 0),
		r.transfer(0, nil, composite(amqptype.Header, true), composite(amqptype.Properties, "id"), textBody("hello")),
		r.frame(amqptype.Detach, 0, true),
		r.frame(amqptype.Attach, "in", 0, roleReceiver, nil, nil, composite(amqptype.Source, "other")),
		r.frame(amqptype.Flow, 0, 100, 1, 100, 0, 0, 5), r.frame(amqptype.Disposition, roleReceiver, 0, 9, true, composite(amqptype.Accepted)),
		r.frame(amqptype.End), r.frame(amqptype.Begin, nil, 0, 100, 100), r.frame(amqptype.Close))
}

func TestPipelinedRequestsAreAnsweredInOrder(t *testing.T) {
	b := startBroker(t)
	for _, size := range []int{1, 1 << 20} {
		r := dialRaw(t, b.amqp)
		for piece := range slices.Chunk(wholeConversation(), size) {
			r.write(piece)
		}
		r.expectHeader(frame.SASLHeader)
		r.expect(amqptype.SASLMechanisms)
		r.expect(amqptype.SASLOutcome)
		r.expectHeader(frame.PlainHeader)
		for _, what := range []amqptype.Descriptor{amqptype.Open, amqptype.Begin, amqptype.Attach, amqptype.Disposition,
			amqptype.Detach, amqptype.Attach, amqptype.End, amqptype.Begin, amqptype.Close} {
			r.expect(what)
		}
		r.expectHangUp()
	}
	b.connect(nil).receiver("q", nil).take("hello", "hello")
}

func TestOpenDescribesTheBroker(t *testing.T) {
	b := startBrokerWith(t, setup{options: Options{Failover: func() (string, []string) { return "127.0.0.1:1", []string{"a.example:5672", "[::1]:5673"} }}})
	properties := b.connect(nil).conn.Properties()
	equal(t, properties["queue-prefix"], any("queue://"))
	equal(t, properties["topic-prefix"], any("topic://"))
	equal(t, properties["failover-server-list"], any([]any{
		map[string]any{"network-host": "a.example", "hostname": "a.example", "port": int32(5672)},
		map[string]any{"network-host": "::1", "hostname": "::1", "port": int32(5673)},
	}))
	equal(t, b.connect(&amqp.ConnOptions{HostName: "balancer.example"}).conn.Properties()["failover-server-list"], nil)
}

func TestSoleConnectionRefusesASecondUntilTheFirstCloses(t *testing.T) {
	b := startBroker(t)
	open := []any{"app", nil, nil, nil, nil, nil, nil, nil, symbol(soleConnection)}
	first, second := openRaw(t, b.amqp, open...), dialRaw(t, b.amqp)
	second.write([]byte(frame.PlainHeader), second.frame(amqptype.Open, open...))
	second.expectHeader(frame.PlainHeader)
	equal(t, second.expect(amqptype.Open).field(9).Lookup("amqp:connection-establishment-failed").Code, amqptype.True)
	problem := second.expect(amqptype.Close).within(0)
	equal(t, problem.text(0), invalidField)
	equal(t, string(problem.field(2).Lookup("invalid-field").Data), "container-id")
	first.send(amqptype.Close)
	first.expect(amqptype.Close)
	openRaw(t, b.amqp, open...)
}

func TestIdleTimeOutsHoldInBothDirections(t *testing.T) {
	r := dialRaw(t, startBrokerWith(t, setup{limits: session.Limits{IdleTimeout: time.Second}}).amqp)
	r.write([]byte(frame.PlainHeader), r.frame(amqptype.Open, "silent", nil, nil, nil, 100))
	r.expectHeader(frame.PlainHeader)
	equal(t, r.expect(amqptype.Open).number(4), 1000)
	equal(t, r.next().what, amqptype.None)
	r.expectError(amqptype.Close, resourceLimit, "")
	r.expectHangUp()
}

func TestShutdownForcesTheConnectionClosed(t *testing.T) {
	b := startBroker(t)
	r := openRaw(t, b.amqp)
	must(t, b.edge.Stop(amqptest.Context(t)))
	r.expectError(amqptype.Close, connectionForced, "")
}

func TestBadFramesCloseTheConnectionAndNameTheCause(t *testing.T) {
	b := startBroker(t)
	var r raw
	attach := r.frame(amqptype.Attach, "l", 0, roleReceiver, nil, nil, composite(amqptype.Source, "q"))
	for words, c := range map[string]struct {
		input     []byte
		condition string
	}{
		"over the limit":       {[]byte("\xff\xff\xff\xff\x02\x00\x00\x00"), framingError},
		"at offset 4":          {[]byte("\x00\x00\x00\x08\x01\x00\x00\x00"), framingError},
		"frame of type 1":      {frameOf(frame.SASL, 0, composite(amqptype.SASLInit)), framingError},
		"not an AMQP type":     {frameOf(frame.AMQP, 0, encoded{0x01}), decodeError},
		"not a performative":   {r.frame(amqptype.Header), decodeError},
		"handle is missing":    {r.frame(amqptype.Transfer), decodeError},
		"string where a uint":  {r.frame(amqptype.Detach, "zero"), decodeError},
		"not UTF-8":            {r.frame(amqptype.Attach, "\xff", 0, roleSender), decodeError},
		"one open":             {r.frame(amqptype.Open, "again"), illegalState},
		"has a session":        {r.frame(amqptype.Begin, nil, 0, 1, 1), illegalState},
		"no session has begun": {frameOf(frame.AMQP, 7, composite(amqptype.End)), illegalState},
		"attached already":     {slices.Concat(attach, attach), handleInUse},
		"handle-max":           {r.frame(amqptype.Attach, "l", 1<<20, roleSender), framingError},
		"is the receiver":      {slices.Concat(attach, r.transfer(0, nil)), illegalState},
	} {
		r := openRaw(t, b.amqp)
		r.write(c.input)
		if len(c.input) > len(attach) {
			r.expect(amqptype.Attach)
		}
		r.expectError(amqptype.Close, c.condition, words)
		r.expectHangUp()
	}
}

func TestAnUnattachedHandleEndsOnlyItsSession(t *testing.T) {
	r := openRaw(t, startBroker(t).amqp)
	r.write(r.transfer(3, nil, textBody("stray")))
	r.expectError(amqptype.End, unattachedHandle, "handle 3")
	r.send(amqptype.End)
	r.begin(0)
}

func TestAnAnswerThatCannotFitTheClientsFramesIsReported(t *testing.T) {
	r := openRaw(t, startBroker(t).amqp, "small", nil, frame.MinSize)
	r.send(amqptype.Attach, strings.Repeat("n", 600), 0, roleReceiver, nil, nil, composite(amqptype.Source, "q"))
	r.expectError(amqptype.Close, frameSizeTooSmall, "max-frame-size is 512")
}

// converse sends any bytes. Whatever they are, the broker must hang up once they end, having written
// only well-formed frames, and must not have met a fault of its own.
func converse(t *testing.T, address string, input []byte) {
	r := dialRaw(t, address)
	_, _ = r.socket.Write(input) // the broker may hang up first
	_ = r.socket.(*net.TCPConn).CloseWrite()
	for {
		start, err := r.input.Peek(len(frame.PlainHeader))
		var netErr net.Error
		switch {
		case errors.As(err, &netErr) && netErr.Timeout():
			t.Fatalf("no hang-up after % x", input)
		case err != nil:
			_ = r.socket.Close()
			return
		case string(start[:4]) == "AMQP":
			r.expectHeader(string(start))
		default:
			if p := r.next(); p.what == amqptype.Close && p.within(0).text(0) == connectionForced {
				t.Fatalf("% x: %s", input, p.within(0).text(1))
			}
		}
	}
}

func TestDamagedConversationsDoNoHarm(t *testing.T) {
	b, rng := startBroker(t), rand.New(rand.NewPCG(1, 2))
	for range 400 {
		input := wholeConversation()
		input[rng.IntN(len(input))] = byte(rng.IntN(256))
		converse(t, b.amqp, input)
	}
	c := b.connect(nil)
	c.put("after", "still here")
	c.receiver("after", nil).take("still here")
}

func FuzzFrames(f *testing.F) {
	b := startBroker(f)
	f.Add(wholeConversation())
	f.Fuzz(func(t *testing.T, input []byte) { converse(t, b.amqp, input) })
}
