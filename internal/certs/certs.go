// Package certs makes TLS settings from PEM files. A server's files are read again while it runs, so a renewed
// certificate needs no restart and no signal.
package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"
)

// rereadAfter is how old the reading of the files may be at a handshake.
const rereadAfter = time.Second

// Files are one side's certificate with its key, and the authorities that vouch for the other side. Without a Key,
// it is in the same file as the certificate.
type Files struct{ Cert, Key, CA string }

func (f Files) load() (own []tls.Certificate, authorities *x509.CertPool, err error) {
	if f.Cert != "" {
		pair, err := tls.LoadX509KeyPair(f.Cert, cmp.Or(f.Key, f.Cert))
		if err != nil {
			return nil, nil, fmt.Errorf("cannot use the certificate %s with the key in %s: %w", f.Cert, cmp.Or(f.Key, f.Cert), err)
		}
		own = append(own, pair)
	}
	if f.CA != "" {
		text, err := os.ReadFile(f.CA)
		if err != nil {
			return nil, nil, fmt.Errorf("cannot read the certificate authorities: %w", err)
		}
		authorities = x509.NewCertPool()
		if !authorities.AppendCertsFromPEM(text) {
			return nil, nil, fmt.Errorf("%s holds no PEM certificate of an authority", f.CA)
		}
	}
	return own, authorities, nil
}

// Client returns a client's settings. Without a CA it trusts the system's.
func (f Files) Client() (*tls.Config, error) {
	own, authorities, err := f.load()
	return &tls.Config{Certificates: own, RootCAs: authorities}, err
}

// Server keeps a server's files loaded.
type Server struct {
	files Files
	log   *slog.Logger

	mu          sync.Mutex
	readAt      time.Time
	own         []tls.Certificate
	authorities *x509.CertPool
	problem     string // It says what was wrong at the last reading, if anything.
}

// NewServer reads the files for the first time.
func NewServer(files Files, log *slog.Logger) (s *Server, err error) {
	s = &Server{files: files, log: log, readAt: time.Now()}
	s.own, s.authorities, err = files.load()
	return s, err
}

// Config returns the settings of a listener. With a CA it verifies the certificates that clients offer, and may require one.
func (s *Server) Config(requireClient bool) *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config := &tls.Config{}
		config.Certificates, config.ClientCAs = s.current()
		switch {
		case config.ClientCAs == nil:
		case requireClient:
			config.ClientAuth = tls.RequireAndVerifyClientCert
		default:
			config.ClientAuth = tls.VerifyClientCertIfGiven
		}
		return config, nil
	}}
}

// Expiry is when the certificate in use ends, or an intermediate one that is sent with it if that ends sooner.
func (s *Server) Expiry() time.Time {
	own, _ := s.current()
	end := own[0].Leaf.NotAfter
	for _, der := range own[0].Certificate[1:] {
		if issuer, err := x509.ParseCertificate(der); err == nil && issuer.NotAfter.Before(end) {
			end = issuer.NotAfter
		}
	}
	return end
}

// current keeps to the last good files, for a renewal writes the certificate and the key one after the other.
func (s *Server) current() ([]tls.Certificate, *x509.CertPool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.readAt) < rereadAfter {
		return s.own, s.authorities
	}
	own, authorities, err := s.files.load()
	s.readAt = time.Now()
	switch {
	case err == nil:
		if leaf := own[0].Leaf; !leaf.Equal(s.own[0].Leaf) {
			s.log.Info("using a new certificate", "subject", leaf.Subject, "expires", leaf.NotAfter)
		}
		s.own = own
		s.authorities = authorities
		s.problem = ""
	case err.Error() != s.problem:
		s.problem = err.Error()
		s.log.Error("staying with the last good certificate", "reason", err)
	}
	return s.own, s.authorities
}
