package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/engine"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/internal/web"
)

// waiting is a standby behind a lock that the test holds.
type waiting struct {
	*standby
	t      *testing.T
	held   *engine.Lock
	server *harness.Server
	cancel context.CancelFunc
	result chan error
}

func standBy(t *testing.T) *waiting {
	t.Helper()
	c := nodeConfig(t, "--data", t.TempDir()+"/store", "--name", "second")
	c.ActivationInterval = 100 * time.Millisecond
	held, err := engine.TryLock(c.Data, "first")
	check(t, err)
	t.Cleanup(func() { _ = held.Close() })
	_, err = engine.TryLock(c.Data, c.Name)
	active, _ := errors.AsType[*engine.HeldError](err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)

	ctx, cancel := context.WithCancel(t.Context())
	w := &waiting{startStandby(c, active, listener, web.Routes{}, quiet), t, held, &harness.Server{HTTP: listener.Addr().String()}, cancel, make(chan error, 1)}
	t.Cleanup(w.stop)
	go func() {
		lock, err := w.awaitLock(ctx)
		if err == nil {
			err = lock.Close()
		}
		w.result <- err
	}()
	return w
}

func (w *waiting) awaitReason(want string) {
	w.t.Helper()
	harness.Eventually(w.t, func() error {
		if err := w.server.Ready(); err == nil || !strings.Contains(err.Error(), want) {
			return fmt.Errorf("/readyz gives %w, want %q", err, want)
		}
		return nil
	})
}

func TestAStandbyTakesOverOnTheSameHTTPServer(t *testing.T) {
	w := standBy(t)
	w.awaitReason("node first")
	check(t, w.held.Close())
	check(t, <-w.result)
	w.awaitReason("taking over")

	go func() {
		_ = w.serveAsActive(t.Context(), http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	}()
	harness.Eventually(t, w.server.Ready)
}

func TestAStandbyReportsASilentHolderButLeavesItTheLock(t *testing.T) {
	w := standBy(t)
	w.awaitReason("has been silent for over 100ms")
	w.cancel()
	if err := <-w.result; !errors.Is(err, errStoppedAsStandby) {
		t.Errorf("it ended with %v", err)
	}
}

func TestAStandbyWaitsForAStoreThatHasGone(t *testing.T) {
	w := standBy(t)
	store := w.config.Data
	check(t, os.Rename(store, store+".away"))
	w.awaitReason("mount it again")
	check(t, w.held.Close())
	check(t, os.Rename(store+".away", store))
	check(t, <-w.result)
}
