package jms_test

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sluicemq/sluice/integration/harness"
	"github.com/sluicemq/sluice/integration/jvm"
)

const users = `users:
  - {name: root, password: root-secret, admin: true}
  - {name: shop, password: shop-secret, send: queue://orders, receive: queue://orders}
`

// loopbackCertificate writes httptest's certificate, which is for 127.0.0.1, and its key.
func loopbackCertificate(t *testing.T) (certificate, key string) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	private, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	must(t, err)
	write := func(kind string, data []byte) string {
		return harness.File(t, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data})))
	}
	return write("CERTIFICATE", server.Certificate().Raw), write("PRIVATE KEY", private)
}

func TestJavaClientLogsInOverTLSAndKeepsToItsRights(t *testing.T) {
	classes := jvm.Build(t, "client")
	certificate, key := loopbackCertificate(t)
	trusted := filepath.Join(t.TempDir(), "trusted.p12")
	succeed(t, harness.StartProgram(t, "keytool", "", "-importcert", "-noprompt", "-file", certificate, "-keystore", trusted, "-storepass", "changeit"))
	node := harness.Launch(t, "node", "--config", harness.File(t, users), "--tls-cert", certificate, "--tls-key", key)
	start := func(password string, arguments ...string) javaInstance {
		url := "ssl://" + node.OpenWire + "?socket.verifyHostName=true&jms.userName=shop&jms.password=" + password
		options := []string{"-Djavax.net.ssl.trustStore=" + trusted, "-Djavax.net.ssl.trustStorePassword=changeit", "Service", url}
		return javaInstance{program{classes.Start(t, slices.Concat(options, arguments)...), t}}
	}

	producer, consumer := start("shop-secret", "producer", "send", "orders"), start("shop-secret", "consumer", "receive", "orders")
	await(t, []string{"orders-producer-1", "orders-producer-20"}, consumer.handled)
	producer.stop()
	consumer.stop()
	for _, refused := range []javaInstance{
		start("wrong", "a", "send", "orders"), start("shop-secret", "b", "send", "payroll"), start("shop-secret", "c", "receive", "payroll"),
	} {
		refused.AwaitLog("JMSSecurityException")
	}
}
