package chconn_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/collector/chconn"
	"github.com/sluicemq/sluice/collector/chdb"
	"github.com/sluicemq/sluice/collector/chdb/chdbtest"
)

func TestMain(m *testing.M) {
	chdb.RunIfChild()
	m.Run()
}

func TestASilentAddressIsPassedOver(t *testing.T) {
	for _, protocol := range []clickhouse.Protocol{clickhouse.HTTP, clickhouse.Native} {
		t.Run(protocol.String(), func(t *testing.T) {
			t.Parallel()
			server := chdbtest.Start(t, protocol)
			_, address := server.Process()
			silent, err := net.Listen("tcp", "127.0.0.1:0") // The kernel accepts connections, and nothing reads them.
			if err != nil {
				t.Fatal(err)
			}
			defer silent.Close()
			conn := connect(t, clickhouse.Options{Protocol: protocol, Auth: server.Writer().Auth, Addr: []string{silent.Addr().String(), address}})
			if got := conn.Addresses()[0]; got != address {
				t.Errorf("the next connection would go to %s first", got)
			}
		})
	}
}

func TestConnectingSetsNoTimeLimitOnTheServer(t *testing.T) {
	server := chdbtest.Start(t, clickhouse.HTTP)
	_, address := server.Process()
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("max_execution_time") {
			t.Error("a user whose profile has readonly=1 would be refused")
		}
		proxy.ServeHTTP(w, r)
	}))
	defer front.Close()
	connect(t, clickhouse.Options{Protocol: clickhouse.HTTP, Auth: server.Writer().Auth, Addr: []string{front.Listener.Addr().String()}, DialTimeout: time.Minute})
}

func connect(t *testing.T, options clickhouse.Options) *chconn.Conn {
	t.Helper()
	conn, err := chconn.Open(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	if err := conn.Exec(t.Context(), "SELECT 1"); err != nil {
		t.Fatal(err)
	}
	return conn
}
