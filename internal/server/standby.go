package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/engine"
	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/web"
)

// tryLockEvery is how often a standby asks for the lock. A blocking request could not be cancelled, and NFS may
// grant it late.
const tryLockEvery = 50 * time.Millisecond

var errStoppedAsStandby = errors.New("stopped while standing by")

// awaitSharedStore returns once a node with --shared-store has the lock of its data directory.
func (p *process) awaitSharedStore(ctx context.Context) (err error) {
	if !p.config.SharedStore {
		return nil
	}
	p.lock, err = engine.TryLock(p.config.Data, p.config.Name)
	held, waiting := errors.AsType[*engine.HeldError](err)
	if !waiting {
		return err
	}
	signal.Ignore(syscall.SIGHUP) // There is nothing to reload yet.
	if err := p.sockets.suspend(); err != nil {
		return err
	}
	p.standby = startStandby(p.config, held, p.sockets.listener(httpKey), p.routes, p.log)
	p.announce()
	p.lock, err = p.standby.awaitLock(ctx)
	if err != nil {
		return err
	}
	p.follower.restartOnCopy()
	p.config = p.follower.inUse()
	return p.sockets.resume()
}

// standby waits for the lock of a shared store, and meanwhile tells those who ask over HTTP why it is not ready.
// Its HTTP server lasts through the takeover, so that health checks never fail.
type standby struct {
	config *config.Config
	log    *slog.Logger

	active *engine.HeldError // The holder of the lock, and its last heart-beat.
	heard  time.Time         // When that heart-beat was first seen.
	silent bool              // The holder's silence has been reported.

	reason  atomic.Pointer[error] // The answer of /readyz.
	handler atomic.Pointer[http.Handler]
	stop    context.CancelFunc
	ended   chan error // It gets the HTTP server's result.
}

// startStandby serves the routes on the listener, with all that needs the store marked as unavailable.
func startStandby(c *config.Config, active *engine.HeldError, listener net.Listener, routes web.Routes, log *slog.Logger) *standby {
	s := &standby{config: c, log: log, active: active, heard: time.Now(), ended: make(chan error, 1)}
	s.setReason(s.waitingFor())
	routes.Ready = func() error { return *s.reason.Load() }
	routes.WebSocket = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, routes.Ready().Error(), http.StatusServiceUnavailable)
	})
	unavailable := admin.Unavailable(routes.Ready)
	routes.Cluster, routes.Profiles, routes.Users = unavailable, unavailable, unavailable
	s.handler.Store(new(routes.Handler()))
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	current := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*s.handler.Load()).ServeHTTP(w, r) })
	go func() { s.ended <- web.Serve(ctx, listener, current, log) }()
	return s
}

// awaitLock returns the lock once its holder has let go, or errStoppedAsStandby if ctx ends first.
func (s *standby) awaitLock(ctx context.Context) (*engine.Lock, error) {
	s.log.Info("standing by", "active", s.active.Holder)
	ticker := time.NewTicker(tryLockEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case err := <-s.ended:
			return nil, err
		case <-ctx.Done():
			s.stop()
			return nil, errStoppedAsStandby
		}
		lock, err := s.lockExisting()
		if err == nil {
			s.log.Info("taking over the shared store", "from", s.active.Holder)
			s.setReason(errors.New("taking over the shared store"))
			return lock, nil
		}
		if held, ok := errors.AsType[*engine.HeldError](err); ok {
			s.watchHeartbeat(held)
			continue
		}
		// The storage may come back, and then a standby is needed most.
		if isNew := s.setReason(fmt.Errorf("standby: %w", err)); isNew {
			s.log.Warn("cannot ask for the lock", "reason", err)
		}
	}
}

// watchHeartbeat reports an active node that holds the lock but has stopped showing signs of life.
func (s *standby) watchHeartbeat(held *engine.HeldError) {
	limit := s.config.ActivationInterval
	switch {
	case held.Beat != s.active.Beat:
		if s.silent {
			s.log.Info("the active node's heart-beat is back", "active", held.Holder)
		}
		s.active = held
		s.heard = time.Now()
		s.silent = false
		s.setReason(s.waitingFor())
	case time.Since(s.heard) > limit && !s.silent:
		s.silent = true
		s.log.Warn("the active node has gone silent but still holds the lock: stop it, or its machine, to let this one take over",
			"active", held.Holder, "for", limit)
		s.setReason(fmt.Errorf("%w, but has been silent for over %v", s.waitingFor(), limit))
	}
}

// lockExisting never starts an empty store in place of one that has been unmounted.
func (s *standby) lockExisting() (*engine.Lock, error) {
	if lock, err := engine.TryLockExisting(s.config.Data, s.config.Name); !errors.Is(err, fs.ErrNotExist) {
		return lock, err
	}
	files, err := os.ReadDir(s.config.Data)
	if err != nil || len(files) == 0 {
		return nil, fmt.Errorf("the shared store %s has gone (%w): mount it again", s.config.Data, cmp.Or(err, errors.New("it is empty")))
	}
	return engine.TryLock(s.config.Data, s.config.Name) // Only the lock file has been removed.
}

func (s *standby) waitingFor() error {
	return fmt.Errorf("standby: %s holds the shared store", s.active.Holder)
}

// setReason sets the answer of /readyz, and reports whether it is a new one.
func (s *standby) setReason(reason error) bool {
	old := s.reason.Swap(&reason)
	return old == nil || (*old).Error() != reason.Error()
}

// serveAsActive gives the HTTP server the active node's routes, and runs it until ctx ends.
func (s *standby) serveAsActive(ctx context.Context, handler http.Handler) error {
	s.handler.Store(&handler)
	defer context.AfterFunc(ctx, s.stop)()
	return <-s.ended
}
