package chdb

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
)

const (
	startLimit = 2 * time.Minute
	stopLimit  = 5 * time.Second
	outputFile = "clickhouse.log"
)

// supervise runs one child, and says why it ended.
func (s *Server) supervise(ctx context.Context, library string) error {
	// The kernel kills the child when the thread that started it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	child, queryPipe, err := s.start(ctx, library)
	if err != nil {
		return fmt.Errorf("it cannot start: %w", err)
	}
	defer queryPipe.Close()
	ended := make(chan struct{})
	go func() {
		_ = child.Wait() // ProcessState tells more, since the engine exits with 0 even when it cannot start.
		close(ended)
	}()

	_, address := s.Process()
	probe, deadline := time.Tick(25*time.Millisecond), time.After(startLimit)
	for {
		select {
		case <-probe:
			if s.answers(ctx, address) {
				probe = nil
				deadline = nil
				s.setState(nil)
				s.config.Log.Debug("embedded ClickHouse is running", "pid", child.Process.Pid)
			}
		case <-deadline:
			stop()
			<-ended
			return fmt.Errorf("it did not answer within %v%s", startLimit, s.lastOutput())
		case <-ended:
			return fmt.Errorf("it ended (%v)%s", child.ProcessState, s.lastOutput())
		}
	}
}

// start runs the child. It ends cleanly when queryPipe is closed, which the end of ctx does.
func (s *Server) start(ctx context.Context, library string) (child *exec.Cmd, queryPipe *os.File, err error) {
	_, previous := s.Process()
	address, err := freeAddress(previous)
	if err != nil {
		return nil, nil, err
	}
	arguments, err := s.configure(address)
	if err != nil {
		return nil, nil, err
	}
	output, err := os.Create(filepath.Join(s.config.Dir, outputFile))
	if err != nil {
		return nil, nil, err
	}
	defer output.Close()
	childEnd, queryPipe, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer childEnd.Close()

	child = childCommand(ctx)
	child.Args = append([]string{childName, library}, arguments...)
	child.Dir = s.config.Dir
	child.Env = []string{"TZ=UTC"} // The parent's environment may hold secrets.
	child.Stdout = output
	child.Stderr = output
	child.ExtraFiles = []*os.File{childEnd}
	child.Cancel = queryPipe.Close
	child.WaitDelay = stopLimit
	if err := child.Start(); err != nil {
		_ = queryPipe.Close()
		return nil, nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pid = child.Process.Pid
	s.address = address
	return child, queryPipe, nil
}

// freeAddress keeps the previous address if nothing else has taken it.
func freeAddress(previous string) (string, error) {
	const anyPort = "127.0.0.1:0"
	listener, err := net.Listen("tcp", cmp.Or(previous, anyPort))
	if err != nil {
		listener, err = net.Listen("tcp", anyPort)
		if err != nil {
			return "", err
		}
	}
	return listener.Addr().String(), listener.Close()
}

// lastOutput is the child's last line of output, to append to an error.
func (s *Server) lastOutput() string {
	path := filepath.Join(s.config.Dir, outputFile)
	output, _ := os.ReadFile(path)
	output = bytes.TrimSpace(output)
	if len(output) == 0 {
		return ""
	}
	return fmt.Sprintf(" saying %.400q", output[bytes.LastIndexByte(output, '\n')+1:])
}

// answers pings the child, because a listening port alone does not show that it has started.
func (s *Server) answers(ctx context.Context, address string) bool {
	options := s.Writer()
	options.Addr = []string{address}
	options.DialContext = nil
	conn, err := clickhouse.Open(&options)
	if err != nil {
		return false
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, stopLimit)
	defer cancel()
	return conn.Ping(ctx) == nil
}
