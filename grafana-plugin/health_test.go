package main

import (
	"encoding/pem"
	"errors"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/grafana/grafana-plugin-sdk-go/backend"

	"github.com/sluicemq/sluice/collector/chdb/chdbtest"
	"github.com/sluicemq/sluice/integration/harness"
)

type settings = backend.DataSourceInstanceSettings

const healthy = "OK: Reading the history of sluice"

var direct = []byte(`{"server": "clickhouse"}`)

func expectHealth(t *testing.T, s *source, given settings, want string) {
	t.Helper()
	if got := s.with(given).health(); !fits(got, want) {
		t.Errorf("%s\n got %s\nwant %s", given.URL, got, want)
	}
}

func awaitHealth(t *testing.T, s *source, given settings, want string) {
	t.Helper()
	s = s.with(given)
	harness.Eventually(t, func() error {
		if got := s.health(); !fits(got, want) {
			return errors.New(got)
		}
		return nil
	})
}

func TestHealthNamesWhatIsWrongWithTheSettings(t *testing.T) {
	s := launch(t, settings{})
	for address, want := range map[string]string{
		"":                                 "the URL is missing or malformed: write it as http://sluice:8161",
		"http://127.0.0.1:1,":              "the URL is missing or malformed…",
		"stomp://127.0.0.1:1":              "the URL starts with stomp://: write it as http://sluice:8161",
		"http://me:secret@127.0.0.1:1":     "the URL holds a login, which every viewer could read: move it to User and Password",
		"http://127.0.0.1:1?password=x":    "the URL has options: remove them, except secure=true after clickhouse://",
		"http://" + harness.FreeAddress(t): "http://… cannot be reached from Grafana's server (…connection refused): check the URL, and Sluice's --http…",
		harness.Node(t).URL(""):            "http://… keeps no history: use the HTTP address of `sluice up` or `sluice collect`…",
	} {
		expectHealth(t, s, settings{URL: address}, "ERROR: "+want)
	}
	idle := harness.Launch(t, "collect", "--allow-anonymous", "--broker", "stomp://"+harness.FreeAddress(t))
	awaitHealth(t, s, settings{URL: idle.URL("")}, "ERROR: the history can be read, but no broker has been observed yet…")
}

func TestABrokerWithNoUsersIsReadUnderANameOnceItIsToldOfIt(t *testing.T) {
	up := harness.Up(t, "--name", "sluice", "--poll-interval", "250ms", "--http-hosts", "sluice")
	named := func(host string) settings { // This stands in for the name's entry in DNS.
		front := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: up.HTTP})
			r.Out.Host = host
		}})
		t.Cleanup(front.Close)
		return settings{URL: front.URL}
	}
	s := launch(t, settings{})
	awaitHealth(t, s, named("sluice:8161"), healthy)
	expectHealth(t, s, named("mq:8161"), `ERROR: http://… does not answer to the name "mq": start Sluice with --http-hosts "mq", or put its IP address in the URL`)
}

func TestLogsInToSluiceOverTLS(t *testing.T) {
	up := harness.Up(t, "--name", "sluice", "--poll-interval", "250ms")
	const password = "a long enough password"
	for i, user := range [][]string{{"root", "--admin"}, {"grafana", "--monitor"}, {"shop"}} {
		args := append([]string{"user", "add", "--url", up.URL("")}, user...)
		if i > 0 {
			args = append([]string{"SLUICE_USER=root", "SLUICE_PASSWORD=" + password}, args...)
		}
		if adding := harness.StartProgram(t, harness.Binary(t), password+"\n", args...); adding.Wait() != 0 {
			t.Fatal(adding.Stderr())
		}
	}
	front := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: up.HTTP}))
	defer front.Close()
	authority := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}))
	login := func(user, password, authority string) settings {
		return settings{URL: front.URL + "/sql", User: user, DecryptedSecureJSONData: map[string]string{"password": password, "tlsCACert": authority}}
	}

	s := launch(t, settings{})
	awaitHealth(t, s, login("grafana", password, authority), healthy)
	expectHealth(t, s, login("grafana", password, ""), "ERROR: the certificate of https://… is not trusted (…): set the CA certificate")
	expectHealth(t, s, login("shop", password, authority), "ERROR: https://… answers 403: …monitor…")
	expectHealth(t, s, login("grafana", "wrong", authority), "ERROR: https://… refuses the login: check User and Password")
}

// This is the user that docs/grafana.md advises. Its profile lets it change no setting.
const readOnlyUser = `<profiles><viewing><readonly>1</readonly></viewing></profiles>
<users><grafana><password>secret</password><profile>viewing</profile><grants><query>GRANT SELECT ON sluice.*</query></grants></grafana></users>`

func TestReadsAnExternalClickHouse(t *testing.T) {
	s := launch(t, settings{})
	for _, protocol := range []clickhouse.Protocol{clickhouse.HTTP, clickhouse.Native} {
		server := chdbtest.StartConfigured(t, protocol, readOnlyUser)
		up := harness.Up(t, "--name", "sluice", "--clickhouse", server.DSN(), "--poll-interval", "250ms")
		address, err := url.Parse(server.DSN())
		must(t, err)
		address.User = nil
		login := func(password string) settings {
			return settings{URL: address.String(), JSONData: direct, User: "grafana", DecryptedSecureJSONData: map[string]string{"password": password}}
		}
		expectHealth(t, s, login("wrong"), "ERROR: ClickHouse refuses the login: check User and Password")
		if protocol == clickhouse.HTTP {
			silent, err := net.Listen("tcp", "127.0.0.1:0") // The kernel accepts connections, and nothing reads them.
			must(t, err)
			t.Cleanup(func() { _ = silent.Close() })
			address.Host = silent.Addr().String() + "," + address.Host
		}
		s = s.with(login("secret"))
		harness.Eventually(t, func() error {
			lastMinute := backend.TimeRange{From: time.Now().Add(-time.Minute), To: time.Now()}
			got := s.health() + ", " + sketch(s.query(lastMinute, map[string]any{"kind": "cluster", "metric": "nodes_up"}))
			if got != healthy+", Nodes up=1 short" {
				return errors.New(got)
			}
			return nil
		})
		if protocol == clickhouse.Native {
			expectHealth(t, s, settings{URL: up.URL("")}, "ERROR: … cannot relay to Grafana: choose ClickHouse as the server")
		}
	}
}
