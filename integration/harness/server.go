package harness

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// The first start of `up` or `collect` on a machine downloads ClickHouse.
const readyPatience = 5 * time.Minute

var (
	announcement = regexp.MustCompile(`(?m)^  (STOMP|AMQP|OpenWire|HTTP|Cluster) +(?:[\w+]+://)?(\S+:\d+)`)
	client       = &http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}
)

// Server is a process that listens. Its addresses are host:port, or "" for a listener that it lacks.
type Server struct {
	*Process
	STOMP, AMQP, OpenWire, HTTP, Cluster string
	Data                                 string
	Name                                 string // Only a Member has one.

	args []string
}

// Node starts `sluice node`, with a cluster listener for gateways, and waits until it is ready.
func Node(t testing.TB, flags ...string) *Server {
	t.Helper()
	return Launch(t, "node", append([]string{"--cluster", freePort(t)}, flags...)...).AwaitReady()
}

// Gateway starts `sluice gateway` in front of a node and waits until it is ready.
func Gateway(t testing.TB, node *Server, flags ...string) *Server {
	t.Helper()
	return Launch(t, "gateway", append([]string{"--nodes", node.Cluster}, flags...)...).AwaitReady()
}

// Up starts `sluice up` and waits until it is ready, history included.
func Up(t testing.TB, flags ...string) *Server {
	t.Helper()
	return Launch(t, "up", flags...).AwaitReady()
}

// Launch starts up, node, gateway or collect, and waits only until it has announced its addresses. It has
// free ports and a new data directory unless flags say otherwise.
func Launch(t testing.TB, command string, flags ...string) *Server {
	t.Helper()
	s := &Server{Data: filepath.Join(t.TempDir(), "data")}
	if i := slices.Index(flags, "--data"); i >= 0 {
		s.Data = flags[i+1]
	}
	s.args = append([]string{
		"SLUICE_STOMP=" + freePort(t), "SLUICE_AMQP=" + freePort(t), "SLUICE_OPENWIRE=" + freePort(t), "SLUICE_HTTP=" + freePort(t),
		"SLUICE_DATA=" + s.Data, command,
	}, flags...)
	s.start(t, s.args)
	return s
}

func (s *Server) listeners() map[string]*string {
	return map[string]*string{"STOMP": &s.STOMP, "AMQP": &s.AMQP, "OpenWire": &s.OpenWire, "HTTP": &s.HTTP, "Cluster": &s.Cluster}
}

func (s *Server) start(t testing.TB, args []string) {
	t.Helper()
	s.follow(Start(t, args...))
}

// Serving waits until a process has announced its addresses. The result cannot be restarted.
func Serving(p *Process) *Server {
	p.t.Helper()
	s := &Server{}
	s.follow(p)
	return s
}

func (s *Server) follow(p *Process) {
	p.t.Helper()
	s.Process = p
	s.await(Patience, func() error {
		if !strings.Contains(s.Stdout(), "Ctrl-C") {
			return errors.New("it has not announced its addresses")
		}
		return nil
	})
	for _, line := range announcement.FindAllStringSubmatch(s.Stdout(), -1) {
		if address := s.listeners()[line[1]]; *address == "" {
			*address = line[2]
		}
	}
}

// Restart starts a server that has ended again, on the same ports and data, and waits until it is ready.
func (s *Server) Restart() {
	s.t.Helper()
	s.Relaunch()
	s.AwaitReady()
}

// Relaunch is Restart without the wait for readiness.
func (s *Server) Relaunch() {
	s.t.Helper()
	args := slices.Clone(s.args)
	for label, address := range s.listeners() {
		if *address != "" {
			args = append(args, "--"+strings.ToLower(label), *address)
		}
	}
	s.start(s.t, args)
}

// AwaitReady waits until /readyz answers 200.
func (s *Server) AwaitReady() *Server {
	s.t.Helper()
	s.await(readyPatience, s.Ready)
	return s
}

// URL is the address of a path on the HTTP listener.
func (s *Server) URL(path string) string { return "http://" + s.HTTP + path }

// Ready asks /readyz, and returns its answer as an error unless it is 200.
func (s *Server) Ready() error {
	_, err := answer(client.Get(s.URL("/readyz")))
	return err
}

// SQL posts a query to /sql and returns the answer without its last line break.
func (s *Server) SQL(query string) (string, error) {
	return answer(client.Post(s.URL("/sql"), "text/plain", strings.NewReader(query)))
}

func answer(response *http.Response, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", response.Status, body)
	}
	return strings.TrimSuffix(string(body), "\n"), err
}
