// Package chdbtest gives tests a real ClickHouse. Their TestMain must call chdb.RunIfChild first.
package chdbtest

import (
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/collector/chdb"
)

// Server is a ClickHouse that a test can stop and start again, with the same data and address.
type Server struct {
	*chdb.Server
	Stop func()
	t    testing.TB
}

// Start returns a server that answers in the given protocol until the test ends.
func Start(t testing.TB, protocol clickhouse.Protocol) *Server {
	t.Helper()
	return StartWithin(t, protocol, chdb.Limits{})
}

// StartWithin is Start with limits.
func StartWithin(t testing.TB, protocol clickhouse.Protocol, limits chdb.Limits) *Server {
	t.Helper()
	return start(t, protocol, limits, t.TempDir())
}

// StartConfigured is Start with more XML for ClickHouse's configuration, which also holds its users.
func StartConfigured(t testing.TB, protocol clickhouse.Protocol, elements string) *Server {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, fstest.MapFS{"config.d/test.xml": {Data: []byte("<clickhouse>" + elements + "</clickhouse>")}}); err != nil {
		t.Fatal(err)
	}
	return start(t, protocol, chdb.Limits{}, dir)
}

func start(t testing.TB, protocol clickhouse.Protocol, limits chdb.Limits, dir string) *Server {
	t.Helper()
	server, err := chdb.New(chdb.Config{
		Limits: limits,
		Dir:    dir, Database: "sluice", Native: protocol == clickhouse.Native,
		Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Close() })
	s := &Server{Server: server, t: t}
	s.Resume()
	return s
}

// Resume starts a stopped server.
func (s *Server) Resume() {
	s.t.Helper()
	s.Stop = Background(s.t, s.Run)
	Await(s.t, 5*time.Minute, s.Ready) // The first test on a machine downloads the engine.
}

// Kill is Stop by kill -9.
func (s *Server) Kill() {
	s.t.Helper()
	pid, _ := s.Process()
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		s.t.Fatal(err)
	}
	s.Stop()
}

// CPUTime is what the server has used since it last started, for benchmarks.
func (s *Server) CPUTime() time.Duration {
	pid, _ := s.Process()
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		s.t.Skip("needs Linux's /proc")
	}
	var user, system int64 // Both are in hundredths of a second.
	if _, err := fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " "), &user, &system); err != nil {
		s.t.Fatal(err)
	}
	return time.Duration(user+system) * 10 * time.Millisecond
}

// DSN names the server as an operator would an external one.
func (s *Server) DSN() string {
	options := s.Writer()
	_, address := s.Process()
	dsn := url.URL{Scheme: "http", User: url.UserPassword(options.Auth.Username, options.Auth.Password), Host: address}
	if options.Protocol == clickhouse.Native {
		dsn.Scheme = "clickhouse"
	}
	return dsn.String()
}

// Background runs a function until stop is called or the test ends. stop waits for it to return.
func Background(t testing.TB, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// Await waits until check returns nil, and fails the test with its last error after limit.
func Await(t testing.TB, limit time.Duration, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(limit); ; time.Sleep(50 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", limit, err)
		}
	}
}
