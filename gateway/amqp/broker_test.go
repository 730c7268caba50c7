package amqp

import (
	"context"
	"log/slog"
	"net"
	"os"
	"sync"
	"testing"

	"github.com/sluicemq/sluice/engine"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/gateway/session"
	"github.com/sluicemq/sluice/gateway/stomp"
)

// broker is a real node in the test's own process, with a listener for each protocol.
type broker struct {
	t           testing.TB
	edge        *session.Edge
	amqp, stomp string
	serving     sync.WaitGroup
}

type setup struct {
	options  Options
	limits   session.Limits
	policies *policy.Set
}

func startBroker(t testing.TB) *broker { return startBrokerWith(t, setup{}) }

func startBrokerWith(t testing.TB, s setup) *broker {
	t.Helper()
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	node, err := engine.Open(engine.Config{Dir: t.TempDir(), Name: "test", Policies: s.policies, Log: log})
	must(t, err)
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- node.Run(ctx) }()
	b := &broker{t: t, edge: session.Start(session.Config{Leader: node, Limits: s.limits, Log: log})}
	t.Cleanup(func() {
		patient, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		_ = b.edge.Stop(patient) // some tests have stopped it already
		b.serving.Wait()
		stop()
		must(t, <-stopped)
	})
	b.amqp, b.stomp = b.listen("amqp", s.options.New), b.listen("stomp", stomp.Options{}.New)
	return b
}

func (b *broker) listen(scheme string, start func(*session.Conn) session.Protocol) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(b.t, err)
	b.t.Cleanup(func() { _ = listener.Close() })
	b.serving.Go(func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			b.serving.Go(func() { b.edge.Serve(socket, session.Transport{Scheme: scheme}, start) })
		}
	})
	return listener.Addr().String()
}
