package integration_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/gateway/stomp/frame"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
)

func expectText(t testing.TB, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in %q", want, text)
		}
	}
}

// expectFailure runs a command that must fail, saying these things.
func expectFailure(t *testing.T, p *harness.Process, wanted ...string) {
	t.Helper()
	if p.Wait() != 1 {
		t.Errorf("%s ended with status %d", p, p.Wait())
	}
	expectText(t, p.Stderr(), wanted...)
}

func expectError(t *testing.T, c *stomptest.Client, text string) {
	t.Helper()
	if got := c.Expect(frame.Error).Get("message"); !strings.Contains(got, text) {
		t.Fatalf("the error is %q, want %q", got, text)
	}
}

// awaitOutput calls produce until what it returns holds every wanted text.
func awaitOutput(t *testing.T, wanted []string, produce func() string) {
	t.Helper()
	harness.Eventually(t, func() error {
		output := produce()
		for _, want := range wanted {
			if !strings.Contains(output, want) {
				return fmt.Errorf("%q is not in %q", want, output)
			}
		}
		return nil
	})
}

func awaitNotReady(t *testing.T, server *harness.Server, causes ...string) {
	t.Helper()
	awaitOutput(t, append(causes, "503"), func() string { return fmt.Sprint(server.Ready()) })
}

func dialSocket(t *testing.T, address string) (socket net.Conn) {
	t.Helper()
	harness.Eventually(t, func() (err error) {
		socket, err = net.Dial("tcp", address)
		return err
	})
	t.Cleanup(func() { socket.Close() })
	return socket
}
