package profile

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/engine/internal/dispatch"
	"github.com/sluicemq/sluice/engine/internal/wire"
)

const (
	// openingPatience bounds a stream's wait for its first message, and a request as a whole.
	openingPatience = 10 * time.Second
	sweepEvery      = 250 * time.Millisecond
)

// call is a message to the server: a request, which is all of its stream, or a ping.
type call struct {
	Request *admin.ProfileRequest `json:",omitempty"`
	Ping    *Registration         `json:",omitempty"`
	Leaving bool                  `json:",omitempty"`
}

// Verdict is the leader's final answer to a request.
type Verdict struct {
	Answer           admin.ProfileAnswer
	Missing, Refusal string
}

// update is the server's ping. With News, Profile is the process's own, or nil if there is none.
type update struct {
	News    bool           `json:",omitempty"`
	Profile *admin.Profile `json:",omitempty"`
}

// Server serves profiles from a node, whenever its replica of the home shard leads.
type Server struct {
	// Transact runs work on the home shard's leader, and returns once its changes are committed.
	Transact func(context.Context, func(*dispatch.Leader)) error

	watchers sync.Map  // Its keys are the channels on which streams hear of a change.
	open     catalogue // It belongs to the replica's goroutine.
}

type catalogue struct {
	library  library
	registry registry
	err      error
}

// with returns once work is committed. Its results may be read only if there is no error.
func (d *Server) with(ctx context.Context, work func(library, registry)) error {
	var unreadable error
	err := d.Transact(ctx, func(l *dispatch.Leader) {
		if d.open.library.Leader != l {
			s, libraryErr := openLibrary(l)
			r, registryErr := openRegistry(l)
			d.open = catalogue{s, r, errors.Join(libraryErr, registryErr)}
		}
		unreadable = d.open.err
		if unreadable == nil {
			work(d.open.library, d.open.registry)
		}
	})
	if err != nil {
		return err
	}
	return unreadable
}

// Run deregisters the processes that miss their pings, until ctx ends.
func (d *Server) Run(ctx context.Context) {
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_ = d.with(ctx, func(_ library, r registry) { r.deregisterSilent() }) // If this node does not lead, another does it.
		case <-ctx.Done():
			return
		}
	}
}

// Do carries out a request. After an error it is worth repeating, perhaps on another node.
func (d *Server) Do(ctx context.Context, q admin.ProfileRequest) (Verdict, error) {
	var v Verdict
	err := d.with(ctx, func(s library, r registry) {
		var refusal error
		v.Answer, refusal = s.do(q)
		switch what, isMissing := errors.AsType[missing](refusal); {
		case isMissing:
			v.Missing = string(what)
		case refusal != nil:
			v.Refusal = refusal.Error()
		case q.Op == admin.List:
			v.Answer.Processes = r.processes()
		case q.Op != admin.Get && q.Op != admin.History:
			for watcher := range d.watchers.Range {
				nudge(watcher.(chan struct{}))
			}
		}
	})
	if err != nil {
		return Verdict{}, err
	}
	return v, nil
}

// Result is the verdict as a caller wants it.
func (v Verdict) Result() (admin.ProfileAnswer, error) {
	switch {
	case v.Missing != "":
		return v.Answer, missing(v.Missing)
	case v.Refusal != "":
		return v.Answer, errors.New(v.Refusal)
	}
	return v.Answer, nil
}

// Ask sends a request to the server at the far end of conn, and closes conn.
func Ask(ctx context.Context, conn net.Conn, q admin.ProfileRequest) (v Verdict, err error) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	err = wire.Ask(conn, call{Request: &q}, &v)
	return v, err
}

// Serve answers a request, or keeps a process in touch, and closes conn. Whatever goes wrong, the caller tries again.
func (d *Server) Serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(openingPatience)) // If this fails, so does the read.
	var first call
	switch err := wire.Receive(conn, &first); {
	case err == nil && first.Request != nil:
		if v, err := d.Do(ctx, *first.Request); err == nil {
			_ = wire.Send(conn, v)
		}
	case err == nil && first.Ping != nil:
		s := &stream{server: d, conn: conn, last: *first.Ping, news: make(chan struct{}, 1)}
		d.watchers.Store(s.news, nil)
		defer d.watchers.Delete(s.news)
		both, ctx := errgroup.WithContext(ctx)
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		both.Go(func() error { return s.listen(ctx, first) })
		both.Go(func() error { return s.speak(ctx) })
		_ = both.Wait()
	}
}

// stream is the server's end of one process's pings.
type stream struct {
	server *Server
	conn   net.Conn
	last   Registration // It belongs to the replica's goroutine.
	news   chan struct{}
}

var errLeft = errors.New("the process has left")

func (s *stream) listen(ctx context.Context, c call) error {
	for c.Ping != nil {
		ping, leaving := *c.Ping, c.Leaving
		if err := s.server.with(ctx, func(_ library, r registry) {
			if leaving {
				r.deregister(ping.ID, "it stopped")
				return
			}
			r.hear(ping)
			if ping.Interval != s.last.Interval {
				nudge(s.news)
			}
			s.last = ping
		}); err != nil || leaving {
			break
		}
		c = call{}
		_ = s.conn.SetReadDeadline(time.Now().Add(ping.Timeout))
		if err := wire.Receive(s.conn, &c); err != nil {
			return err
		}
	}
	return errLeft
}

func (s *stream) speak(ctx context.Context) error {
	var sent *admin.Profile
	for {
		var to Registration
		var current admin.Profile
		if err := s.server.with(ctx, func(lib library, _ registry) {
			to = s.last
			current, _ = lib.get(to.Profile, 0) // A profile that is missing has version zero.
		}); err != nil {
			return err
		}
		u := update{News: sent == nil || *sent != current}
		sent = &current
		if u.News && current.Version != 0 {
			u.Profile = &current
		}
		_ = s.conn.SetWriteDeadline(time.Now().Add(to.Timeout))
		if err := wire.Send(s.conn, u); err != nil {
			return err
		}
		select {
		case <-s.news:
		case <-time.After(to.Interval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func nudge(news chan struct{}) {
	select {
	case news <- struct{}{}:
	default:
	}
}
