package alert

import (
	"cmp"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/engine/message"
)

// These tests play hours at the default thresholds, on a clock of their own. integration/ has those with real clients.

const poll = 5 * time.Second

// scene is a monitor, and the store that it writes to.
type scene struct {
	*Monitor
	t       *testing.T
	start   time.Time
	elapsed time.Duration
	changes []string
	notes   map[string]string
	zombies []history.Zombie // These are the zombies of the last poll.
}

func (s *scene) Write(batch *history.Batch, notes history.Notes) (err error) {
	for _, a := range batch.Alerts {
		s.changes = append(s.changes, fmt.Sprintf("%v %s %s", a.Time.Sub(s.start), a.Rule, a.State))
	}
	for name, value := range notes {
		data, failed := json.Marshal(value)
		s.notes[name] = string(data)
		err = errors.Join(err, failed)
	}
	return err
}

func (s *scene) Recall(name string, value any) error {
	return json.Unmarshal([]byte(cmp.Or(s.notes[name], "null")), value)
}

// newScene takes entries such as "queue=a.> no-consumer=off".
func newScene(t *testing.T, entries ...string) *scene {
	s := &scene{t: t, start: time.Now(), notes: map[string]string{}}
	var settings Settings
	for _, text := range entries {
		var e Entry
		for field := range strings.FieldsSeq(text) {
			key, value, _ := strings.Cut(field, "=")
			if key == "queue" {
				e.destination = message.Queue.Address(value)
			} else if err := e.Set(key, value); err != nil {
				t.Fatal(err)
			}
		}
		settings = append(settings, e)
	}
	s.restart(settings)
	return s
}

func (s *scene) restart(settings Settings) {
	var err error
	s.Monitor, err = NewMonitor(settings, s, nil, slog.New(slog.DiscardHandler))
	if err != nil {
		s.t.Fatal(err)
	}
}

// play polls broker "b" for a time.
func (s *scene) play(d time.Duration, fill func(*Round)) {
	for end := s.elapsed + d; s.elapsed < end; s.elapsed += poll {
		round := Round{Broker: "b", Time: s.start.Add(s.elapsed), Connections: map[string]Connection{}}
		fill(&round)
		s.zombies, _ = s.Observe(&round)
		s.checkSilences(round.Time, []string{"b"})
	}
}

func (s *scene) expect(changes ...string) {
	s.t.Helper()
	slices.Sort(s.changes)
	slices.Sort(changes)
	if !slices.Equal(s.changes, changes) {
		s.t.Errorf("got %q\nwant %q", s.changes, changes)
	}
}

// flow is queue "q" with one consumer, and so many messages in and out at each poll.
func (s *scene) flow(depth *int64, traffic func() (in, out int64)) func(*Round) {
	return func(r *Round) {
		in, out := traffic()
		out = min(out, *depth+in)
		*depth += in - out
		r.Destinations = []history.DestinationStats{{
			Time: r.Time, Destination: "queue://q", Depth: *depth, Consumers: 1,
			Change: history.Change{Seconds: poll.Seconds(), EnqueuedDelta: in, DepthDelta: in - out},
		}}
	}
}

func steady(in, out int64) func() (int64, int64) { return func() (int64, int64) { return in, out } }

func TestTrendsFireAfterFiveMinutesAndResolveOnce(t *testing.T) {
	s, depth := newScene(t), new(int64)
	s.play(10*time.Minute, s.flow(depth, steady(30, 10)))
	s.play(10*time.Minute, s.flow(depth, steady(30, 20)))
	s.play(10*time.Minute, s.flow(depth, steady(10, 300)))
	s.expect("5m0s depth_rising firing", "5m0s inflow firing", "12m0s inflow resolved", "21m0s depth_rising resolved")
}

func TestBurstsThatAreWorkedOffRaiseNothing(t *testing.T) {
	for _, period := range []time.Duration{15 * time.Second, time.Minute, 3 * time.Minute, 20 * time.Minute} {
		s := newScene(t)
		s.play(3*time.Hour, s.flow(new(int64), func() (int64, int64) {
			if s.elapsed%period == poll {
				return 100 * int64(period/poll), 110
			}
			return 0, 110
		}))
		s.expect()
	}
}

func unattended(name string) func(*Round) {
	return func(r *Round) {
		r.Destinations = []history.DestinationStats{{Time: r.Time, Destination: "queue://" + name, Depth: 1, Change: history.Change{Seconds: 5}}}
	}
}

func TestConditionThatComesAndGoesDoesNotFlap(t *testing.T) {
	s := newScene(t)
	s.play(6*time.Minute, unattended("q"))
	for range 10 {
		s.play(30*time.Second, s.flow(new(int64), steady(0, 0)))
		s.play(30*time.Second, unattended("q"))
	}
	s.play(5*time.Minute, func(*Round) {}) // The queue has been deleted.
	s.expect("5m0s no_consumer firing", "17m0s no_consumer resolved")
}

func TestLaterEntriesOverrideEarlierOnesWhereTheyMatch(t *testing.T) {
	for queue, want := range map[string][]string{"x": {"1m0s no_consumer firing"}, "a.x": nil, "a.b": {"2m0s no_consumer firing"}} {
		s := newScene(t, "no-consumer=1m", "queue=a.> no-consumer=off", "broker=b* queue=*.b no-consumer=2m", "broker=other no-consumer=3m")
		s.play(10*time.Minute, unattended(queue))
		s.expect(want...)
	}
}

func TestSilenceChangesNoOtherAlert(t *testing.T) {
	s := newScene(t)
	s.play(6*time.Minute, unattended("q"))
	for ; s.elapsed < 20*time.Minute; s.elapsed += poll {
		s.checkSilences(s.start.Add(s.elapsed), []string{"b"})
	}
	s.play(2*time.Minute, unattended("q"))
	s.expect("5m0s no_consumer firing", "6m25s broker_silent firing", "21m0s broker_silent resolved")
}

// worker adds a connection from one host with a consumer on one queue. Those with higher numbers are newer.
func (s *scene) worker(r *Round, number int, held, acked int64) *history.SubscriptionStats {
	id := fmt.Sprint("w", number)
	c := history.Client{ConnectionID: id, ClientID: id, Peer: fmt.Sprint("10.0.0.1:", number)}
	r.Connections[id] = Connection{c, s.start.Add(time.Duration(number))}
	r.Subscriptions = append(r.Subscriptions, history.SubscriptionStats{Client: c, Time: r.Time, Destination: "queue://q", Unacknowledged: held, Acknowledged: acked})
	return &r.Subscriptions[len(r.Subscriptions)-1]
}

func TestRestartNeitherResolvesNorRepeatsWhatStillHolds(t *testing.T) {
	s := newScene(t)
	rising := s.flow(new(int64), steady(3, 2))
	trouble := func(r *Round) {
		rising(r)
		s.worker(r, 1, 5, 0)
	}
	s.play(6*time.Minute, trouble)
	s.restart(nil)
	s.play(10*time.Minute, trouble)
	s.restart(nil)
	s.play(2*time.Minute, func(*Round) {})
	s.expect("2m0s zombie firing", "5m0s depth_rising firing", "17m0s zombie resolved", "17m0s depth_rising resolved")
}

func TestTwins(t *testing.T) {
	for name, c := range map[string]struct {
		old  func(*history.SubscriptionStats)
		want []string
	}{
		"silent":            {func(*history.SubscriptionStats) {}, []string{"2m0s zombie firing"}},
		"sends heart-beats": {func(s *history.SubscriptionStats) { s.SilentSince = sql.NullTime{Time: s.Time, Valid: true} }, nil},
		"another selector":  {func(s *history.SubscriptionStats) { s.Selector = "rare" }, nil},
		"another host":      {func(s *history.SubscriptionStats) { s.Peer = "10.0.0.2:1" }, nil},
		"another user":      {func(s *history.SubscriptionStats) { s.User = "ann" }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.play(10*time.Minute, func(r *Round) {
				c.old(s.worker(r, 1, 0, 0))
				s.worker(r, 2, 1, int64(s.elapsed/poll))
			})
			s.expect(c.want...)
		})
	}
}

func TestPoolThatTakesTurnsAtRareMessagesHasNoZombie(t *testing.T) {
	s := newScene(t)
	s.play(2*time.Hour, func(r *Round) {
		messages := int64(s.elapsed / (90 * time.Second))
		for i := range 3 {
			s.worker(r, i, 0, (messages+2-int64(i))/3)
		}
	})
	s.expect()
}

func TestExpectedClientMayBeOnAnyBroker(t *testing.T) {
	s := newScene(t, "client=w* expected=true")
	s.play(5*time.Minute, func(r *Round) {
		other := Round{Broker: "other", Time: r.Time, Connections: map[string]Connection{}}
		if s.elapsed < 3*time.Minute {
			s.worker(&other, 1, 0, 0)
		}
		s.Observe(&other)
	})
	if !slices.Contains(s.changes, "4m0s client_absent firing") || len(s.changes) != 1 {
		t.Errorf("got %q", s.changes)
	}
}
