package source

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/sluicemq/sluice/advisory"
	"github.com/sluicemq/sluice/collector/alert"
	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/internal/backoff"
	"github.com/sluicemq/sluice/internal/client"
	"github.com/sluicemq/sluice/internal/failover"
)

// Shared is what the sources of one collector have in common.
type Shared struct {
	Recorder     *history.Recorder
	Monitor      *alert.Monitor
	PollInterval time.Duration
	Log          *slog.Logger

	names        names
	logins       logins
	traceKeys    traceKeys
	subscription string // It names this collector's durable subscription on each Sluice.
}

const subscriptionNote = "subscription"

// Open makes a source for each broker. It does not connect yet.
func (shared *Shared) Open(brokers []Broker) (sources []*Source, err error) {
	shared.subscription = "sluice-collector-" + rand.Text()
	shared.logins.needed = map[string]bool{}
	err = errors.Join(shared.Recorder.Recall(subscriptionNote, &shared.subscription), shared.Recorder.Recall(loginsNote, &shared.logins.needed),
		shared.Recorder.Recall(traceKeysNote, &shared.traceKeys.keys))
	for _, broker := range brokers {
		s := &Source{Shared: shared, broker: broker, log: shared.Log.With("broker", broker.String()), warned: map[string]bool{}, state: errConnecting}
		err = errors.Join(err, shared.Recorder.Recall(s.nameNote(), &s.lastName))
		sources = append(sources, s)
	}
	return sources, err
}

// Source watches one broker.
type Source struct {
	*Shared
	broker Broker
	log    *slog.Logger
	warned map[string]bool
	// refusedStatistics is the refusal that ended the last session, if one did.
	refusedStatistics error

	mu       sync.Mutex
	state    error
	lastName string
	nodes    []advisory.Node // These are from the latest poll.
}

var errConnecting = errors.New("connecting")

func (s *Source) nameNote() string { return "name of " + s.broker.String() }

// Name is what the broker is called in the history, as far as that is known.
func (s *Source) Name() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.broker.name, s.lastName, s.broker.String())
}

func (s *Source) setName(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastName = name
}

// Nodes returns the members of a Sluice cluster, as of the latest poll.
func (s *Source) Nodes() []advisory.Node {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nodes
}

func (s *Source) setNodes(nodes []advisory.Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.nodes = nodes
}

// Ready returns nil once the broker's present state has been read, for as long as it is being watched.
func (s *Source) Ready() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state == nil || errors.Is(s.state, errStandby) {
		return nil
	}
	return fmt.Errorf("broker %s is not being watched: %w", s.broker, s.state)
}

// warnOnce logs a problem that every session would find again.
func (s *Source) warnOnce(message string, details ...any) {
	if !s.warned[message] {
		s.warned[message] = true
		s.log.Warn(message, details...)
	}
}

// setState sets what Ready reports, and logs it if it has changed.
func (s *Source) setState(state error) {
	s.mu.Lock()
	previous := s.state
	s.state = state
	s.mu.Unlock()
	switch {
	case fmt.Sprint(state) == fmt.Sprint(previous):
	case state == nil && errors.Is(previous, errConnecting):
		s.log.Debug("watching broker")
	case state == nil:
		s.log.Info("watching broker")
	case errors.Is(state, errStandby):
		s.log.Info("broker is already watched at another address; standing by")
	default:
		s.log.Warn("cannot watch broker; retrying", "error", state)
	}
}

// Run watches until ctx ends.
func (s *Source) Run(ctx context.Context) {
	retry := backoff.Backoff{First: 100 * time.Millisecond, Max: 2 * time.Second}
	for ctx.Err() == nil {
		began := time.Now()
		err := failover.Try(s.broker.servers, func(server client.Server) error { return s.runSession(ctx, server) })
		if ctx.Err() != nil {
			return
		}
		s.setState(err)
		if time.Since(began) > retry.Max {
			retry.Reset()
		}
		retry.Wait(ctx)
		// A source that stands by does not keep connecting, which the history would show as a flapping client.
		for errors.Is(err, errStandby) && s.names.isTaken(s.Name()) && ctx.Err() == nil {
			retry.Wait(ctx)
		}
	}
}

// runSession returns why the session ended. A server that never got as far as a poll gives way to the next.
func (s *Source) runSession(ctx context.Context, server client.Server) error {
	conn, clientID, err := dial(ctx, server)
	if unwritten := s.logins.learn(s.Recorder, s.broker, err); unwritten != nil {
		s.log.Error("cannot note whether the broker needs a login", "error", unwritten)
	}
	if err != nil {
		return failover.Next(err)
	}
	if err := checkProduct(conn); err != nil {
		_ = conn.Close() // Nothing has been sent on it.
		return failover.Next(err)
	}
	w := newSession(s, server, conn, clientID)
	err = w.run(ctx)
	if w.watch.FirstPoll.IsZero() && !errors.Is(err, errStandby) {
		return failover.Next(err)
	}
	return err
}

// dial logs in under a random client id, so that no other client can pass for the collector.
func dial(ctx context.Context, server client.Server) (conn *client.Conn, clientID string, err error) {
	clientID = newClientID()
	conn, err = client.Dial(ctx, server, client.Options{ClientID: clientID, Grace: closeGrace, HeartBeats: true})
	return conn, clientID, err
}

func newClientID() string { return "sluice-collector-" + rand.Text() }
