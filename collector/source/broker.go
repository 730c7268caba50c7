// Package source watches a broker, Sluice or ActiveMQ, as an ordinary STOMP or OpenWire client, and turns
// its advisories and statistics into rows of history.
//
// A Source reconnects for as long as it runs. Each session reads the broker's present state, so that the
// history can tell what ended meanwhile, and then polls. On Sluice it reads a durable subscription, and
// acknowledges only what is in the spool. It leaves out what its own connection causes.
package source

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/internal/certs"
	"github.com/sluicemq/sluice/internal/client"
	"github.com/sluicemq/sluice/internal/units"
)

// Broker is one broker or cluster, and the ways to reach it.
type Broker struct {
	servers []client.Server
	name    string // It is the name in the history, or empty for the name that the broker gives.
	mirror  bool   // The traffic on mirrored queues is counted.
}

// String lists the addresses.
func (b Broker) String() string {
	addresses := make([]string, len(b.servers))
	for i, s := range b.servers {
		addresses[i] = s.Address()
	}
	return strings.Join(addresses, ",")
}

var errURL = errors.New("a URL is malformed: write it as stomp://[user:password@]host:port or stomp+ssl://, " +
	"or for OpenWire as tcp:// or ssl://, with punctuation in the password percent-encoded")

var errAMQP = errors.New("advisories cannot be read over AMQP: watch Sluice or ActiveMQ Classic at tcp:// or stomp://. Artemis and RabbitMQ cannot be watched")

var options = []string{"name", "mirror", "ca", "cert", "key"}

// ParseBroker reads a URL, or a failover list of them. An option on any of them holds for all. Errors never
// show a password.
func ParseBroker(list string) (b Broker, err error) {
	b.servers, err = client.ParseServers(list, client.Login{})
	if errors.Is(err, client.ErrURL) || slices.ContainsFunc(b.servers, isMalformed) {
		err = errURL
	} else if slices.ContainsFunc(b.servers, func(s client.Server) bool { return s.Protocol == client.AMQP }) {
		err = errAMQP
	}
	if err != nil {
		return b, fmt.Errorf("--broker: %w", err)
	}
	given := url.Values{}
	for _, s := range b.servers {
		for name, values := range s.URL.Query() {
			if !slices.Contains(options, name) {
				return b, fmt.Errorf("--broker %s has an unknown option: the options are %s", s.URL.Host, strings.Join(options, ", "))
			}
			given[name] = values
		}
	}
	b.name = given.Get("name")
	b.mirror, err = units.Switch(cmp.Or(given.Get("mirror"), "off"))
	if err != nil {
		return b, fmt.Errorf("--broker %s: mirror: %w", b.servers[0].URL.Host, err)
	}
	files := certs.Files{CA: given.Get("ca"), Cert: cmp.Or(given.Get("cert"), given.Get("key")), Key: given.Get("key")}
	for i, s := range b.servers {
		if s.Secure() {
			b.servers[i].TLS, err = tlsConfig(files)
		} else if files != (certs.Files{}) {
			err = fmt.Errorf("certificates are given, but %s:// does not encrypt: write stomp+ssl://, or for OpenWire ssl://", s.URL.Scheme)
		}
		if err != nil {
			return b, fmt.Errorf("--broker %s: %w", s.URL.Host, err)
		}
	}
	return b, nil
}

// isMalformed reports a path or a fragment, which is mostly the rest of a password whose punctuation was not encoded.
func isMalformed(s client.Server) bool {
	return s.URL.Fragment != "" || s.URL.Path != "" && s.URL.Path != "/"
}

// tlsConfig reads the client's certificate at each handshake, so that a renewed one needs no restart.
func tlsConfig(files certs.Files) (*tls.Config, error) {
	config, err := files.Client()
	if files.Cert != "" {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			renewed, err := files.Client()
			if err != nil {
				return nil, err
			}
			return &renewed.Certificates[0], nil
		}
	}
	return config, err
}
