// Package websocket turns a WebSocket into the byte stream that STOMP and AMQP are spoken over, and decides which web
// pages may open one.
//
// What a client sends is one stream, wherever its messages begin and end. What it is sent suits the simplest
// clients: AMQP goes in binary messages, and STOMP one frame to a message, as text if it is UTF-8.
package websocket

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/coder/websocket"
)

// The protocols that a connection can speak.
const (
	STOMP = "stomp"
	AMQP  = "amqp"
)

var (
	stompSubprotocols = []string{"v12.stomp", "v11.stomp", "v10.stomp", "stomp"}
	amqpSubprotocols  = []string{"amqp", "AMQPWSB10"}
	subprotocols      = slices.Concat(stompSubprotocols, amqpSubprotocols)
)

// Handler upgrades requests and calls serve, which returns when the connection has ended. A client that names
// no subprotocol speaks STOMP. The broker's own pages may connect, and so may those
// whose origin matches one of origins, such as "https://*.example.com".
func Handler(serve func(conn net.Conn, protocol string), origins ...string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !mayConnect(r, origins) {
			http.Error(w, fmt.Sprintf("pages from %.200q may not connect: add the origin to the broker's --websocket-origins",
				r.Header.Get("Origin")), http.StatusForbidden)
			return
		}
		if !offersKnownSubprotocol(r) {
			http.Error(w, "the subprotocol must be one of "+strings.Join(subprotocols, ", "), http.StatusBadRequest)
			return
		}
		upgrade := &upgrader{ResponseWriter: w}
		ws, err := websocket.Accept(upgrade, r, &websocket.AcceptOptions{Subprotocols: subprotocols, InsecureSkipVerify: true})
		if err != nil {
			return // Accept has answered
		}
		protocol := STOMP
		if containsFold(amqpSubprotocols, ws.Subprotocol()) {
			protocol = AMQP
		}
		s := newStream(ws, upgrade.socket, protocol)
		defer s.finish()
		serve(s, protocol)
	})
}

func offersKnownSubprotocol(r *http.Request) bool {
	offers := strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ",")
	for offer := range strings.SplitSeq(offers, ",") {
		if containsFold(subprotocols, strings.TrimSpace(offer)) {
			return true
		}
	}
	return offers == ""
}

func containsFold(list []string, name string) bool {
	return slices.ContainsFunc(list, func(item string) bool { return strings.EqualFold(item, name) })
}

func mayConnect(r *http.Request, origins []string) bool {
	origin := strings.ToLower(r.Header.Get("Origin"))
	if origin == "" {
		return true // not a browser
	}
	for _, pattern := range origins {
		pattern = strings.ToLower(strings.TrimSuffix(pattern, "/"))
		if matches, _ := path.Match(pattern, origin); matches || pattern == origin {
			return true
		}
	}
	page, err := url.Parse(origin)
	if err != nil || page.Host == "" || !strings.EqualFold(page.Host, r.Host) {
		return false
	}
	// Any site can point its own name at 127.0.0.1, so on loopback the same name proves nothing.
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return isLoopback(page.Hostname()) || local != nil && !local.IP.IsLoopback()
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || strings.HasSuffix(host, ".localhost") || err == nil && address.IsLoopback()
}
