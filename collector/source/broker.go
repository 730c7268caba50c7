// Package source watches a broker, Sluice or ActiveMQ, as an ordinary STOMP client, and turns its
// advisories and statistics into rows of history.
//
// A Source reconnects for as long as it runs. Each session reads the broker's present state, so that the
// history can tell what ended meanwhile, and then polls. On Sluice it reads a durable subscription, and
// acknowledges only what is in the spool. It leaves out what its own connection causes.
package source

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/internal/failover"
	"github.com/sluicemq/sluice/internal/units"
)

// Broker is one broker or cluster, and the ways to reach it.
type Broker struct {
	servers []server
	name    string // in the history; empty for the name that the broker gives
	mirror  bool   // count the traffic on mirrored queues
}

type server struct {
	address        string
	user, password string
	tls            *tls.Config // nil without TLS
}

// String lists the addresses.
func (b Broker) String() string {
	addresses := make([]string, len(b.servers))
	for i, s := range b.servers {
		addresses[i] = s.address
	}
	return strings.Join(addresses, ",")
}

const urlForm = "write it as stomp://[user:password@]host:port, or stomp+ssl://, with punctuation in the password percent-encoded"

var options = []string{"name", "mirror", "ca", "cert", "key"}

// ParseBroker reads a URL, or a failover list of them. An option on any of them holds for all. Errors never
// show a password.
func ParseBroker(list string) (b Broker, err error) {
	urls, err := failover.Parse([]string{list}, parseURL)
	if err != nil {
		return b, fmt.Errorf("--broker: %w", err)
	}
	given := url.Values{}
	for _, u := range urls {
		for name, values := range u.Query() {
			if !slices.Contains(options, name) {
				return b, fmt.Errorf("--broker %s has an unknown option: the options are %s", u.Host, strings.Join(options, ", "))
			}
			given[name] = values
		}
	}
	b.name = given.Get("name")
	b.mirror, err = units.Switch(cmp.Or(given.Get("mirror"), "off"))
	if err != nil {
		return b, fmt.Errorf("--broker %s: mirror: %w", urls[0].Host, err)
	}
	for _, u := range urls {
		s, err := newServer(u, given)
		if err != nil {
			return b, fmt.Errorf("--broker %s: %w", u.Host, err)
		}
		b.servers = append(b.servers, s)
	}
	return b, nil
}

func parseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Fragment != "" || u.Path != "" && u.Path != "/" || u.Scheme != "stomp" && u.Scheme != "stomp+ssl" {
		return nil, errors.New("a URL is malformed: " + urlForm)
	}
	return u, nil
}

func newServer(u *url.URL, given url.Values) (s server, err error) {
	port := "61613"
	switch {
	case u.Scheme == "stomp+ssl":
		port = "61614"
		s.tls, err = tlsConfig(u.Hostname(), given)
	case given.Has("ca") || given.Has("cert") || given.Has("key"):
		err = errors.New("certificates are given, but stomp:// does not encrypt: write stomp+ssl://")
	}
	s.address, s.user = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)), u.User.Username()
	s.password, _ = u.User.Password()
	return s, err
}

func tlsConfig(host string, given url.Values) (*tls.Config, error) {
	config := &tls.Config{ServerName: host}
	if path := given.Get("ca"); path != "" {
		authorities, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("ca: %s holds no PEM certificate", path)
		}
	}
	if !given.Has("cert") && !given.Has("key") {
		return config, nil
	}
	// It is read at each handshake, so that a renewed one needs no restart.
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		own, err := tls.LoadX509KeyPair(given.Get("cert"), cmp.Or(given.Get("key"), given.Get("cert")))
		if err != nil {
			return nil, fmt.Errorf("cert and key: %w", err)
		}
		return &own, nil
	}
	_, err := config.GetClientCertificate(nil)
	return config, err
}
