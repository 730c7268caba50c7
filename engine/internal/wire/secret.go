package wire

import (
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"math/big"
	"net"
	"time"
)

const (
	certificateName = "sluice-cluster"
	// Whoever reaches the port sees the public key and can test guesses against it, so each guess must cost.
	stretching = 100_000
)

// Secret is what the processes of a cluster share. Each derives the same key from it, shows the same
// certificate and trusts no other. A nil Secret is none.
type Secret struct{ config *tls.Config }

// NewSecret derives a Secret from text, or returns nil for none.
func NewSecret(text string) (*Secret, error) {
	if text == "" {
		return nil, nil //nolint:nilnil // nil is a Secret
	}
	seed, err := pbkdf2.Key(sha256.New, text, []byte(certificateName), stretching, ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), DNSNames: []string{certificateName},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	return &Secret{&tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
		RootCAs:      trusted, ServerName: certificateName,
		ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
		MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
	}}, nil
}

// protect runs the TLS handshake, if there is a secret.
func (s *Secret) protect(socket net.Conn, calling bool) (net.Conn, error) {
	if s == nil {
		return socket, nil
	}
	side := tls.Server
	if calling {
		side = tls.Client
	}
	conn := side(socket, s.config)
	err := conn.Handshake()
	_, weRefuse := errors.AsType[*tls.CertificateVerificationError](err)
	if alert, ok := errors.AsType[*net.OpError](err); weRefuse || ok && alert.Op == "remote error" {
		err = errors.New("its --cluster-secret differs from this process's: give both the same")
	}
	return protected{conn}, err
}

type protected struct{ *tls.Conn }

// Close skips TLS's closing alert, which would wait for a frozen peer.
func (p protected) Close() error { return p.NetConn().Close() }
