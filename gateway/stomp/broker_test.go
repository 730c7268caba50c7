package stomp_test

import (
	"context"
	"log/slog"
	"net"
	"os"
	"testing"

	"github.com/sluicemq/sluice/engine"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/policy"
	"github.com/sluicemq/sluice/gateway"
)

const (
	maxMessageSize = 8 << 20
	retainingTopic = "/topic/retaining"
)

// broker is a real node and its gateway, in the test's own process.
type broker struct {
	t           testing.TB
	stomp, amqp string
}

func start(t testing.TB, options ...func(*gateway.Config)) *broker {
	t.Helper()
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	node, err := engine.Open(engine.Config{Dir: t.TempDir(), Name: "test", Policies: policies(t), Log: log})
	must(t, err)
	running, stop := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- node.Run(running) }()
	config := gateway.Config{Leader: node, STOMP: listen(t), AMQP: listen(t), Limits: gateway.Limits{MaxMessageSize: maxMessageSize}, Log: log}
	for _, option := range options {
		option(&config)
	}
	front := gateway.Start(config)
	t.Cleanup(func() {
		defer stop()
		must(t, front.Stop(running))
		stop()
		must(t, <-stopped)
	})
	return &broker{t, config.STOMP.Addr().String(), config.AMQP.Addr().String()}
}

func policies(t testing.TB) *policy.Set {
	var set policy.Set
	for pattern, setting := range map[message.Address][2]string{
		"topic://retaining": {"retain", "1"}, "queue://strict": {"max-failures", "1"}, "topic://strict": {"max-failures", "1"},
	} {
		p, err := policy.New(pattern)
		must(t, err)
		must(t, p.Set(setting[0], setting[1]))
		set, err = set.With(p)
		must(t, err)
	}
	return &set
}

func listen(t testing.TB) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return listener
}
