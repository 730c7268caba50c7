package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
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

// tryLockEvery is how often a standby asks. A blocking request could not be cancelled, and NFS may grant it late.
const tryLockEvery = 50 * time.Millisecond

// standby is a node that began by waiting for a shared store. Its HTTP server lasts through the takeover.
type standby struct {
	handler atomic.Pointer[http.Handler]
	reason  atomic.Pointer[error] // why it is not ready
	stop    context.CancelFunc
	ended   chan error
}

// standBy returns once a node with --shared-store has the lock, or with ctx's error.
func (p *process) standBy(ctx context.Context) (err error) {
	if !p.kind.Uses("shared-store") || !p.config.SharedStore {
		return nil
	}
	p.lock, err = engine.TryLock(p.config.Data, p.config.Name)
	held, waiting := errors.AsType[*engine.HeldError](err)
	if !waiting {
		return err
	}
	signal.Ignore(syscall.SIGHUP) // until there is something to reload
	reopen, err := p.refuseClients()
	if err != nil {
		return err
	}
	p.standby = p.serveAsStandby(ctx, held)
	p.announce(os.Stdout)
	if err := p.awaitLock(ctx, held); err != nil {
		return err
	}
	p.standby.say(errors.New("taking over the shared store"))
	p.refreshProfile()
	return reopen()
}

func (p *process) awaitLock(ctx context.Context, last *engine.HeldError) (err error) {
	p.log.Info("standing by", "active", last.Holder)
	ticker := time.NewTicker(tryLockEvery)
	defer ticker.Stop()
	for heard, silent := time.Now(), false; ; {
		select {
		case <-ticker.C:
		case err := <-p.standby.ended:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
		err = p.lockExisting()
		held, waiting := errors.AsType[*engine.HeldError](err)
		switch quiet := time.Since(heard); {
		case err == nil:
			p.log.Info("taking over the shared store", "from", last.Holder)
			return nil
		case !waiting: // the storage may come back, and then a standby is needed most
			if p.standby.say(fmt.Errorf("standby: %w", err)) {
				p.log.Warn("cannot ask for the lock", "reason", err)
			}
		case held.Beat != last.Beat:
			if silent {
				p.log.Info("the active node's heart-beat is back", "active", held.Holder)
			}
			last, heard, silent = held, time.Now(), false
			p.standby.say(behind(held))
		case quiet > p.config.ActivationInterval && !silent:
			silent = true
			p.log.Warn("the active node has gone silent but still holds the lock: stop it, or its machine, to let this one take over",
				"active", held.Holder, "for", p.config.ActivationInterval)
			p.standby.say(fmt.Errorf("%w, but has been silent for over %v", behind(held), p.config.ActivationInterval))
		}
	}
}

// lockExisting never starts an empty store in place of one that has been unmounted.
func (p *process) lockExisting() error {
	files, err := os.ReadDir(p.config.Data)
	if err != nil || len(files) == 0 {
		return fmt.Errorf("the shared store %s has gone (%w): mount it again", p.config.Data, cmp.Or(err, errors.New("it is empty")))
	}
	p.lock, err = engine.TryLock(p.config.Data, p.config.Name)
	return err
}

func behind(held *engine.HeldError) error {
	return fmt.Errorf("standby: %s holds the shared store", held.Holder)
}

// say sets the answer of /readyz, and reports whether it is a new one.
func (s *standby) say(reason error) bool {
	old := s.reason.Swap(&reason)
	return old == nil || (*old).Error() != reason.Error()
}

func (p *process) serveAsStandby(ctx context.Context, held *engine.HeldError) *standby {
	s := &standby{ended: make(chan error, 1)}
	s.say(behind(held))
	routes := p.routes
	routes.Ready = func() error { return *s.reason.Load() }
	routes.WebSocket = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, routes.Ready().Error(), http.StatusServiceUnavailable)
	})
	routes.Cluster, routes.Profiles = admin.Unavailable(routes.Ready), admin.Unavailable(routes.Ready)
	routes.Users = routes.Cluster
	s.handler.Store(new(routes.Handler()))
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	current := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*s.handler.Load()).ServeHTTP(w, r) })
	go func(listener net.Listener) { s.ended <- web.Serve(ctx, listener, current, p.log) }(p.sockets.http)
	return s
}

// serve gives the HTTP server the active node's routes, and runs it until ctx ends.
func (s *standby) serve(ctx context.Context, handler http.Handler) error {
	s.handler.Store(&handler)
	defer context.AfterFunc(ctx, s.stop)()
	return <-s.ended
}

// refuseClients stops listening for all but HTTP, since many clients try the next address of a failover list
// only if the connection itself is refused. The ports stay bound, so that none is handed out as a free one.
func (p *process) refuseClients() (reopen func() error, err error) {
	c := *p.config
	if c.Cluster != nil {
		c.Cluster = new(*c.Cluster)
	}
	kept := map[string]io.Closer{}
	for _, port := range p.sockets.ports(p.kind, &c) {
		if port.key == "http" {
			continue
		}
		address := (*port.socket).Addr().(*net.TCPAddr)
		*port.address = config.Listener{Host: address.IP.String(), Port: uint16(address.Port)}
		_ = (*port.socket).Close() // nothing has used it
		bound, err := reserve(address)
		if err != nil {
			return nil, fmt.Errorf("--%s %s: %w", port.key, address, err)
		}
		kept[port.key] = bound
	}
	return func() error {
		for _, port := range p.sockets.ports(p.kind, &c) {
			if bound := kept[port.key]; bound != nil {
				_ = bound.Close() // first, since only Linux lets a listener share it
				err = errors.Join(err, p.sockets.open(port, p.kind, &c))
			}
		}
		return err
	}, nil
}

// reserve binds a socket that does not listen.
func reserve(address *net.TCPAddr) (io.Closer, error) {
	family, at := syscall.AF_INET6, syscall.Sockaddr(&syscall.SockaddrInet6{Port: address.Port, Addr: [16]byte(address.IP.To16())})
	if ip := address.IP.To4(); ip != nil {
		family, at = syscall.AF_INET, &syscall.SockaddrInet4{Port: address.Port, Addr: [4]byte(ip)}
	}
	fd, err := syscall.Socket(family, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	syscall.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), address.String()), errors.Join(syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1), syscall.Bind(fd, at))
}
