//go:build linux

package integration_test

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func TestLackOfDescriptorsRefusesClientsAndSparesTheLog(t *testing.T) {
	const limit = 256
	node := harness.Node(t)
	if err := unix.Prlimit(node.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: limit}, nil); err != nil {
		t.Fatal(err)
	}
	producer := stomptest.Dial(t, node.STOMP)
	var leaked []net.Conn
	leak := func(address string) {
		for range limit {
			conn, err := net.Dial("tcp", address)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = conn.Close() })
			leaked = append(leaked, conn)
		}
		last := leaked[len(leaked)-1]
		_ = last.SetReadDeadline(time.Now().Add(5 * time.Second)) // sooner than any listener gives up on a silent client
		if _, err := last.Read(make([]byte, 1)); err != io.EOF {  //nolint:errorlint // a socket returns it bare
			t.Fatalf("the last connection to %s got %v, want it closed", address, err)
		}
	}

	leak(node.STOMP)
	leak(node.AMQP)
	if err := node.Ready(); err != nil {
		t.Errorf("the health check was refused with the clients: %v", err)
	}
	leak(node.HTTP)
	for range 20 { // enough for new segments and checkpoints
		producer.Send("/queue/q", strings.Repeat("x", 5<<20))
	}
	harness.Eventually(t, func() error {
		if n := strings.Count(node.Stderr(), "lack of file descriptors"); n != 3 {
			return fmt.Errorf("the log has %d lines about it, want one for each listener:\n%s", n, node.Stderr())
		}
		return nil
	})

	for _, conn := range leaked {
		_ = conn.Close()
	}
	harness.Eventually(t, func() error {
		conn, err := net.Dial("tcp", node.STOMP)
		if err != nil {
			return err
		}
		defer conn.Close()
		_, err = stomptest.LogIn(conn)
		return err
	})
}
