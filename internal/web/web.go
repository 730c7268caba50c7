// Package web is a process's HTTP listener: its health checks, the routes of its parts, and the guard that
// keeps other sites' web pages away from all of them.
package web

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/activemqweb"
	"github.com/sluicemq/sluice/internal/descriptors"
)

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	stopTimeout   = time.Second // Requests that are under way get so long to finish.
)

// Routes says what a process serves.
type Routes struct {
	Logins
	Operating
	Host      string       // The listener was given this name, and may be reached under it.
	MoreHosts []string     // It may be reached under these names too.
	AnyHost   bool         // It may be reached under any name.
	Ready     func() error // It returns nil, or why the process cannot do its job.
	SQL       http.Handler // It is nil in a standby.
	Trace     http.Handler // It is nil in a standby.
	WebSocket http.Handler // It is nil without an edge.
	Cluster   http.Handler // It is nil in a collector.
	Profiles  http.Handler // It is nil in a collector.
	Users     http.Handler // It is nil in a collector.
	Console   http.Handler // It is nil in a standby.
}

// Handler serves the routes.
func (r Routes) Handler() http.Handler {
	mux := http.NewServeMux()
	r.mountHistory(mux)
	mux.Handle("GET /healthz", text(http.StatusOK, "ok"))
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, request *http.Request) {
		if err := r.Ready(); err != nil {
			text(http.StatusServiceUnavailable, err.Error())(w, request)
		} else {
			text(http.StatusOK, "ready")(w, request)
		}
	})
	mux.Handle("/ws", orElse(r.WebSocket, "this process takes no clients: connect to a node or a gateway"))
	for path, api := range map[string]http.Handler{"/api/v1/cluster": r.Cluster, "/api/v1/profiles": r.Profiles, "/api/v1/users": r.Users} {
		api = adminsOnly(orElse(api, "this process is no part of a cluster: ask a node or a gateway"))
		mux.Handle(path, api)
		mux.Handle(path+"/", api)
	}
	r.mount(mux)
	mux.HandleFunc("GET /api/v1/whoami", admin.WhoAmI)
	origins := http.NewCrossOriginProtection()
	for _, path := range activemqweb.JolokiaPaths { // ActiveMQ makes its tools send an Origin there.
		origins.AddInsecureBypassPattern(path)
	}
	return r.guardHost(origins.Handler(r.guard(r.audit(mux))))
}

// mountHistory adds the routes that a collector also serves to the nodes and gateways of its cluster.
func (r Routes) mountHistory(mux *http.ServeMux) {
	const standingBy = "this node is standing by: ask the one that is active"
	mux.Handle("/{$}", orElse(r.Console, standingBy))
	mux.Handle("/console/", orElse(r.Console, standingBy))
	mux.Handle("/sql", access.Require(access.Monitor, orElse(r.SQL, standingBy)))
	mux.Handle("GET /api/v1/trace", access.Require(access.Monitor, orElse(r.Trace, standingBy)))
}

// guardHost defeats DNS rebinding, by which a site points its own name at this machine so that its pages
// pass for ours. No site controls an IP address or localhost.
func (r Routes) guardHost(next http.Handler) http.Handler {
	names := append([]string{"localhost", r.Host}, r.MoreHosts...)
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		host := strings.TrimSuffix((&url.URL{Host: request.Host}).Hostname(), ".")
		_, notIP := netip.ParseAddr(host)
		if notIP == nil || host == "" || r.AnyHost || slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(host, name) }) {
			next.ServeHTTP(w, request)
			return
		}
		text(http.StatusForbidden, fmt.Sprintf("%q is not a name of this server: use its IP address or localhost, or add the name to --http-hosts", host))(w, request)
	})
}

func orElse(handler http.Handler, excuse string) http.Handler {
	if handler == nil {
		return text(http.StatusNotFound, excuse)
	}
	return handler
}

func text(status int, body string) http.HandlerFunc {
	// http.Error sets the headers that keep a browser from reading text as a page, whatever the status.
	return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, status) }
}

// Serve serves until ctx ends. It leaves WebSocket connections to their owner.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, log *slog.Logger) error {
	return serve(ctx, newServer(handler, log), descriptors.Guard(listener, descriptors.HTTP, log))
}

func newServer(handler http.Handler, log *slog.Logger) *http.Server {
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
}

func serve(ctx context.Context, server *http.Server, listener net.Listener) error {
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	_ = server.Shutdown(grace) // Close cuts off whatever outlasts it.
	return nil
}
