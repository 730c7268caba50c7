package web

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/sluicemq/sluice/engine"
	"github.com/sluicemq/sluice/internal/access"
)

// A node or a gateway checks a caller's login, and relays the request for the history to the collector with the caller's
// rights. That goes through the cluster port, whose callers are trusted with everything.
const callerHeader = "Sluice-Caller"

const noCollector = "this process keeps no history, and no collector has reached its cluster port: " +
	"run `sluice collect` with --nodes and the cluster's secret, or ask the collector itself"

// relayProtocol is HTTP/2, so that one connection carries every request, and pings find a peer that has frozen.
func relayProtocol() (*http.Protocols, *http.HTTP2Config) {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	return protocols, &http.HTTP2Config{SendPingTimeout: 2 * time.Second, PingTimeout: 4 * time.Second, MaxReceiveBufferPerStream: 1 << 20}
}

// Relay passes requests to the ServeRelayed of the cluster's collector.
func Relay(cluster *engine.Client, log *slog.Logger) http.Handler {
	transport := &http.Transport{
		DialContext:        func(ctx context.Context, _, _ string) (net.Conn, error) { return cluster.DialCollector(ctx) },
		DisableCompression: true,
	}
	transport.Protocols, transport.HTTP2 = relayProtocol()
	return &httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  slog.NewLogLogger(log.Handler(), slog.LevelDebug),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", "collector"
			nameCaller(r)
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if errors.Is(err, engine.ErrNoCollector) {
				http.Error(w, noCollector, http.StatusNotFound)
			} else {
				http.Error(w, "the collector does not answer: "+err.Error(), http.StatusBadGateway)
			}
		},
	}
}

// relayedCaller is what a relay has learnt of its caller.
type relayedCaller struct {
	User      *access.User // It is nil if the cluster has no users, and so has checked no login.
	Peer      string
	Certified bool
}

// nameCaller puts a caller's rights in place of its login. A login that nobody has checked is left for the collector,
// which may watch other brokers that have users.
func nameCaller(r *httputil.ProxyRequest) {
	caller := relayedCaller{Peer: r.In.RemoteAddr, Certified: isCertified(r.In)}
	if user := access.Caller(r.In.Context()); user != access.Anonymous {
		caller.User = &access.User{Name: user.Name, Admin: user.Admin, Monitor: user.Monitor}
		r.Out.Header.Del("Authorization")
	}
	encoded, _ := json.Marshal(caller) // Strings and booleans always encode.
	r.Out.Header.Set(callerHeader, base64.StdEncoding.EncodeToString(encoded))
	r.Out.Header.Del("Cookie")
}

func namedCaller(r *http.Request) (caller relayedCaller, err error) {
	encoded, err := base64.StdEncoding.DecodeString(r.Header.Get(callerHeader))
	if err == nil {
		err = json.Unmarshal(encoded, &caller)
	}
	return caller, err
}

// ServeRelayed answers what Relay sends, until ctx ends. It believes what it is told of each caller, so nothing but
// the cluster port may lead to the listener. It demands of the caller what the collector's own listener does.
func (r Routes) ServeRelayed(ctx context.Context, listener net.Listener, log *slog.Logger) error {
	mux := http.NewServeMux()
	r.mountHistory(mux)
	guarded := r.Gate.Guard(mux)
	server := newServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		caller, err := namedCaller(request)
		request.RemoteAddr = caller.Peer
		switch {
		case err != nil:
			http.Error(w, "the collector cannot read who asks: "+err.Error(), http.StatusBadRequest)
		case r.NeedCertificate && !caller.Certified:
			http.Error(w, "the collector needs a client certificate", http.StatusForbidden)
		case caller.User == nil:
			guarded.ServeHTTP(w, request)
		default:
			mux.ServeHTTP(w, request.WithContext(access.With(request.Context(), caller.User)))
		}
	}), log)
	server.Protocols, server.HTTP2 = relayProtocol()
	return serve(ctx, server, listener)
}
