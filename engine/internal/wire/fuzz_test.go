package wire

import (
	"bytes"
	"context"
	"net"
	"testing"
)

// script is a caller that says some bytes, and hears nothing.
type script struct {
	net.Conn
	says *bytes.Reader
}

func (s script) Read(b []byte) (int, error) { return s.says.Read(b) }
func (script) Write(b []byte) (int, error)  { return len(b), nil }

func FuzzHandshake(f *testing.F) {
	for _, greeting := range []Greeting{{Purpose: "echo"}, {Purpose: "echo", Cluster: "theirs"}, {Purpose: "dance", Node: "n"}} {
		opening := bytes.NewBuffer(append([]byte(magic), version, 0))
		if err := Send(opening, greeting); err != nil {
			f.Fatal(err)
		}
		f.Add(opening.Bytes())
	}
	f.Add([]byte("GET / HTTP/1.1\r\n\r\n"))
	server := &Server{Cluster: func() string { return "ours" }, Handlers: map[Purpose]Handler{"echo": func(context.Context, net.Conn, Greeting) {}}}
	f.Fuzz(func(t *testing.T, opening []byte) {
		var g Greeting
		if _, err := server.admit(script{says: bytes.NewReader(opening)}, &g); err == nil && (g.Purpose != "echo" || g.Cluster != "" && g.Cluster != "ours") {
			t.Fatalf("admitted %+v", g)
		}
		_, _ = call(script{says: bytes.NewReader(opening)}, nil, Greeting{})
	})
}
