package wire

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// serveEcho runs a node of the cluster "ours".
func serveEcho(t *testing.T, secret *Secret) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	server := &Server{
		Secret: secret, Cluster: func() string { return "ours" }, Log: slog.New(slog.DiscardHandler),
		Handlers: map[Purpose]Handler{"echo": func(_ context.Context, conn net.Conn, _ Greeting) { _, _ = io.Copy(conn, conn) }},
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		server.Serve(t.Context(), listener)
	}()
	t.Cleanup(func() { <-ended })
	return listener.Addr().String()
}

type tapped struct {
	net.Conn
	written bytes.Buffer
}

func (c *tapped) Write(b []byte) (int, error) {
	c.written.Write(b)
	return c.Conn.Write(b)
}

func TestOnlyASecretHidesWhatIsSent(t *testing.T) {
	for _, text := range []string{"", "shared"} {
		socket := &tapped{Conn: must(net.Dial("tcp", serveEcho(t, must(NewSecret(text)))))}
		var echo string
		err := Ask(must(call(socket, must(NewSecret(text)), Greeting{Purpose: "echo"})), "payload", &echo)
		if visible := strings.Contains(socket.written.String(), "payload"); err != nil || echo != "payload" || visible != (text == "") {
			t.Errorf("secret %q: echo %q, visible %v, %v", text, echo, visible, err)
		}
	}
}

func TestTheNodeChecksTheCallersKeyToo(t *testing.T) {
	right := must(NewSecret("right"))
	address := serveEcho(t, right)
	for name, certificates := range map[string][]tls.Certificate{"no key": nil, "another key": must(NewSecret("wrong")).calling.Certificates} {
		trusting := &Secret{calling: right.calling.Clone()}
		trusting.calling.Certificates = certificates
		if _, err := Dial(t.Context(), trusting, address, Greeting{Purpose: "echo"}); err == nil {
			t.Errorf("a caller with %s got in", name)
		}
	}
}

func TestProcessesThatShareEitherSecretWorkTogether(t *testing.T) {
	old, changing, changed := must(NewSecret("old")), must(NewSecret("new", "old")), must(NewSecret("new", ""))
	for i, c := range []struct {
		caller, node *Secret
		want         error
	}{
		{old, changing, nil}, {changing, old, nil}, {changing, changing, nil}, {changed, changing, nil}, {changing, changed, nil},
		{old, changed, errOtherSecret}, {changed, old, errOtherSecret},
	} {
		conn, err := Dial(t.Context(), c.caller, serveEcho(t, c.node), Greeting{Purpose: "echo"})
		if !errors.Is(err, c.want) {
			t.Errorf("case %d: got %v, want %v", i, err, c.want)
		} else if err == nil {
			conn.Close()
		}
	}
}

func TestRefusalsSayWhy(t *testing.T) {
	address := serveEcho(t, nil)
	if _, err := Dial(t.Context(), nil, address, Greeting{Purpose: "echo", Cluster: "theirs"}); !errors.Is(err, ErrOtherCluster) {
		t.Errorf("another cluster: %v", err)
	}
	if _, err := Dial(t.Context(), nil, address, Greeting{Purpose: "dance"}); err == nil || !strings.Contains(err.Error(), `no "dance" streams`) {
		t.Errorf("an unknown purpose: %v", err)
	}
	for preamble, want := range map[string]string{"SLUICE\x01\x00": "speaks version 1", "HTTP/1.1": "does not speak"} {
		ours, theirs := net.Pipe()
		go func() {
			_, _ = io.CopyN(io.Discard, theirs, int64(len(preamble)))
			_, _ = io.WriteString(theirs, preamble)
		}()
		if err := exchangePreambles(ours, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", preamble, err, want)
		}
	}
}

func TestWithoutASecretOnlyLoopbackIsAllowed(t *testing.T) {
	var none *Secret
	some := must(NewSecret("some"))
	for address, local := range map[string]bool{"127.0.0.5:1": true, "[::1]:1": true, "192.0.2.1:1": false, "0.0.0.0:1": false, "[::]:1": false} {
		if (none.Allows(address) == nil) != local || some.Allows(address) != nil {
			t.Errorf("%s: %v without a secret, %v with one", address, none.Allows(address), some.Allows(address))
		}
	}
}
