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

	"github.com/sluicemq/sluice/internal/backoff"
)

// Config says where a server keeps its data and gets its engine.
type Config struct {
	Dir      string
	Database string    // The server's users may use no other database.
	Library  string    // This is the path of libchdb.so or its npm tarball. If it is empty, the library is fetched.
	Progress io.Writer // The download's progress bar is written here, unless it is nil.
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
	writer, reader clickhouse.Auth // The passwords never leave this process's memory.

	mu      sync.Mutex
	state   error // The state is nil while the server answers.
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
	defer s.setState(errors.New("it has been shut down"))
	retry := backoff.Backoff{First: 200 * time.Millisecond, Max: time.Minute}
	logged := "" // A cause is logged once, however often it recurs.
	for {
		library, err := s.library(ctx)
		if err == nil {
			err = s.supervise(ctx, library)
		}
		if ctx.Err() != nil {
			return
		}
		if s.Ready() == nil { // It had been serving, so another start is likely to work.
			retry.Reset()
			logged = ""
		}
		s.setState(err)
		if err.Error() != logged {
			logged = err.Error()
			s.config.Log.Error("embedded ClickHouse is not running; messaging is unaffected", "error", err)
		}
		if !backoff.Sleep(ctx, retry.Next(), nil) {
			return
		}
	}
}
