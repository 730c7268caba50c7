// Package chdb runs ClickHouse with nothing to install: it fetches the chDB library once, and runs it
// as a real server in a child of this program.
//
// The child listens on a private loopback port, is confined to its own directory where the kernel has
// Landlock, is restarted when it dies, and ends with its parent however that ends. A program that uses
// this package must call RunIfChild before anything else.
package chdb

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/gofrs/flock"
)

// Config says where a server keeps its data and gets its engine.
type Config struct {
	Dir      string
	Database string    // the only one that its users may use
	Library  string    // libchdb.so or its npm tarball; empty to fetch it
	Progress io.Writer // gets the download's progress bar; may be nil
	Log      *slog.Logger
	Limits
	// Native opens the native protocol in place of HTTP. It is less robust, and serves to stand in
	// for an external server.
	Native bool
}

// Limits bound what a server takes of its machine. Each has a default.
type Limits struct {
	// Memory is what the engine may allocate. Half of it is for all readers' queries together.
	Memory int64
	// KeepFree is how much of the disk no insert, merge or query may use.
	KeepFree int64
	// LargestPart is the size beyond which parts are not merged.
	LargestPart int64
	// Temporary is how much disk the queries that do not fit in memory may use together.
	Temporary int64
	// Tight deletes the parts that have been merged at once, at the price of syncing each merge.
	Tight bool
}

// Server is a supervised ClickHouse.
type Server struct {
	config         Config
	lock           *flock.Flock
	writer, reader clickhouse.Auth // the passwords never leave this process's memory

	mu      sync.Mutex
	state   error // nil while it answers
	address string
	pid     int
}

// New claims the directory, until Close.
func New(config Config) (*Server, error) {
	var err error
	config.Dir, err = filepath.Abs(config.Dir)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("history directory: %w", err)
	}
	lock := flock.New(filepath.Join(config.Dir, "lock"))
	if free, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("history directory: %w", err)
	} else if !free {
		return nil, fmt.Errorf("history directory %s is in use by another process: stop that one, or choose another --data", config.Dir)
	}
	return &Server{
		config: config, lock: lock, state: errors.New("it is starting"),
		writer: clickhouse.Auth{Username: "writer", Password: rand.Text()},
		reader: clickhouse.Auth{Username: "reader", Password: rand.Text()},
	}, nil
}

// Close frees the directory. Run must have returned.
func (s *Server) Close() error { return s.lock.Close() }

// Writer says how to connect with all rights to the database. It holds across restarts.
func (s *Server) Writer() clickhouse.Options { return s.options(s.writer) }

// Reader says how to connect with no right but to read the database.
func (s *Server) Reader() clickhouse.Options { return s.options(s.reader) }

func (s *Server) options(user clickhouse.Auth) clickhouse.Options {
	options := clickhouse.Options{Protocol: clickhouse.HTTP, Addr: []string{"127.0.0.1"}, Auth: user, DialContext: s.dial}
	if s.config.Native {
		options.Protocol = clickhouse.Native
	}
	return options
}

func (s *Server) dial(ctx context.Context, _ string) (net.Conn, error) {
	if err := s.Ready(); err != nil {
		return nil, err
	}
	_, address := s.Process()
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// Process returns the id and address of the latest child.
func (s *Server) Process() (pid int, address string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pid, s.address
}

// Ready returns nil while the server answers, and otherwise says why it does not.
func (s *Server) Ready() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state != nil {
		return fmt.Errorf("embedded ClickHouse is not running: %w", s.state)
	}
	return nil
}

func (s *Server) setState(state error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = state
}

// Run keeps the server running until ctx ends, and returns when the child has gone.
func (s *Server) Run(ctx context.Context) {
	const firstPause, longestPause = 200 * time.Millisecond, time.Minute
	defer s.setState(errors.New("it has been shut down"))
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		library, err := s.library(ctx)
		if err == nil {
			err = s.supervise(ctx, library)
		}
		if ctx.Err() != nil {
			return
		}
		if s.Ready() == nil { // it had been serving, so another start is likely to work
			pause = firstPause
		}
		s.setState(err)
		s.config.Log.Error("embedded ClickHouse is not running; messaging is unaffected", "error", err, "retry_in", pause)
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}
