package integration_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"github.com/coder/websocket"

	wire "github.com/sluicemq/sluice/gateway/openwire/frame"
	"github.com/sluicemq/sluice/integration/amqptest"
	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/stomptest"
	"github.com/sluicemq/sluice/internal/certs"
)

// identity is a certificate and its key, which are also in one file.
type identity struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
	file string
}

// issue makes a certificate for 127.0.0.1, or without an issuer that of an authority.
func issue(t *testing.T, issuer *identity, name string) *identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	own := &identity{key: key, cert: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: issuer == nil, BasicConstraintsValid: true,
	}}
	if issuer == nil {
		issuer = own
	}
	signed, certErr := x509.CreateCertificate(rand.Reader, own.cert, issuer.cert, key.Public(), issuer.key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	own.cert, err = x509.ParseCertificate(signed)
	if errors.Join(certErr, keyErr, err) != nil {
		t.Fatal(certErr, keyErr, err)
	}
	own.file = harness.File(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))+
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
	return own
}

// trusting returns the settings of a client whose own certificate, if it has one, is in a file.
func trusting(t *testing.T, authority *identity, own string) *tls.Config {
	t.Helper()
	config, err := certs.Files{CA: authority.file, Cert: own}.Client()
	if err != nil {
		t.Fatal(err)
	}
	config.ServerName = "127.0.0.1"
	if own != "" { // it is shown whether or not the server asks for its issuer
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &config.Certificates[0], nil }
	}
	return config
}

func httpsClient(config *tls.Config) *http.Client {
	return &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
}

func getSecurely(t *testing.T, s *harness.Server, config *tls.Config, path string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+s.HTTP+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	return fetchText(httpsClient(config), request)
}

func awaitReadySecurely(t *testing.T, s *harness.Server, authority *identity) {
	t.Helper()
	harness.Eventually(t, func() error {
		if got := getSecurely(t, s, trusting(t, authority, ""), "/readyz"); !strings.HasPrefix(got, "200") {
			return errors.New(got)
		}
		return nil
	})
}

func TestClientCertificatesLogInOnEveryListener(t *testing.T) {
	t.Parallel()
	authority := issue(t, nil, "authority")
	secure := []string{"--tls-cert", issue(t, authority, "server").file, "--tls-client-ca", authority.file, "--require-client-cert"}
	up := harness.Launch(t, "up", append(secure, "--cluster", "0", "--config", harness.File(t, "users: [{name: shop, send: a, monitor: true}]"))...)
	passthrough := harness.Launch(t, "gateway", append(secure, "--passthrough", "--nodes", up.Cluster)...)
	shopFile := issue(t, authority, "shop").file
	shop := trusting(t, authority, shopFile)

	for name, s := range map[string]*harness.Server{"node": up, "passthrough": passthrough} {
		t.Run(name, func(t *testing.T) {
			awaitReadySecurely(t, s, authority) // which for up needs its collector to have logged in
			ctx := amqptest.Context(t)
			ws, _, err := websocket.Dial(ctx, "wss://"+s.HTTP+"/ws", &websocket.DialOptions{HTTPClient: httpsClient(shop)}) //nolint:bodyclose // the library closes it
			if err != nil {
				t.Fatal(err)
			}
			for _, conn := range []net.Conn{tls.Client(dialSocket(t, s.STOMP), shop), websocket.NetConn(ctx, ws, websocket.MessageText)} {
				client := stomptest.Over(t, conn)
				client.Send("/queue/a", "")
				client.Post(stomptest.Message("/queue/b", ""))
				expectError(t, client, `user "shop" has no send right`)
			}
			_, err = amqpSession(t, "amqps://"+s.AMQP, &amqp.ConnOptions{TLSConfig: shop, SASLType: amqp.SASLTypeExternal("")}).NewSender(ctx, "b", nil)
			expectText(t, fmt.Sprint(err), `user "shop" has no send right`)
			err = mustLoginOpenWire(t, tls.Client(dialSocket(t, s.OpenWire), shop), "").Send("b", wire.TransactionID{})
			expectText(t, fmt.Sprint(err), `user "shop" has no send right`)
			expectText(t, s.Stdout(), "ssl://"+s.OpenWire)
			expectText(t, getSecurely(t, s, shop, "/api/v1/whoami"), `200 {"name":"shop"`)

			expectText(t, answerTo(tls.Client(dialSocket(t, s.STOMP), shop), "CONNECT\nlogin:root\n\n\x00"), "login refused")
			expectText(t, getSecurely(t, s, trusting(t, authority, issue(t, authority, "stranger").file), "/api/v1/whoami"), "401")
			expectText(t, getSecurely(t, s, trusting(t, authority, ""), "/ws"), "403 this server needs a client certificate")
			for _, own := range []string{"", issue(t, issue(t, nil, "forger"), "shop").file} {
				if got := answerTo(tls.Client(dialSocket(t, s.STOMP), trusting(t, authority, own)), "CONNECT\n\n\x00"); got != "" {
					t.Errorf("a client with the certificate %q got %q", own, got)
				}
			}
			if got := answerTo(dialSocket(t, s.STOMP), "CONNECT\n\n\x00"); strings.Contains(got, "CONNECTED") {
				t.Error("a client without TLS got in")
			}
		})
	}
	sql := harness.Run(t, "sql", "--url", "https://"+up.HTTP, "--tls-ca", authority.file, "--client-cert", shopFile, "SELECT 6 * 7")
	expectText(t, sql.Stdout()+sql.Stderr(), "42")
}

func TestARenewedCertificateIsUsedWithoutARestart(t *testing.T) {
	t.Parallel()
	first, second := issue(t, nil, "first"), issue(t, nil, "second")
	file := issue(t, first, "server").file
	refusedStart(t, "TLS is off without --tls-cert", "node", "--tls-key", file)
	refusedStart(t, "needs --tls-client-ca", "node", "--tls-cert", file, "--require-client-cert")
	node := harness.Launch(t, "node", "--tls-cert", file)
	client := stomptest.Over(t, tls.Client(dialSocket(t, node.STOMP), trusting(t, first, "")))

	if err := os.WriteFile(file, []byte("half written"), 0o600); err != nil {
		t.Fatal(err)
	}
	harness.Eventually(t, func() error {
		expectText(t, getSecurely(t, node, trusting(t, first, ""), "/healthz"), "200")
		if !strings.Contains(node.Stderr(), "last good certificate") {
			return errors.New("the broken file has not been noticed")
		}
		return nil
	})
	if err := os.Rename(issue(t, second, "server").file, file); err != nil {
		t.Fatal(err)
	}
	awaitReadySecurely(t, node, second)
	stomptest.Over(t, tls.Client(dialSocket(t, node.STOMP), trusting(t, second, "")))
	client.Send("/queue/a", "over the old connection")
}
