package wire

import (
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"math/big"
	"net"
	"slices"
	"time"
)

const (
	certificateName = "sluice-cluster"
	// Whoever reaches the port sees the public key and can test guesses against it, so each guess must cost.
	stretching = 100_000
)

var errOtherSecret = errors.New("its --cluster-secret differs from this process's: give both the same")

// Secret is what the processes of a cluster share. Each derives the same key from it, shows the same
// certificate and trusts no other. While a cluster changes its secret, a process has two. A nil Secret is none.
//
// A caller names its keys by ALPN, and the node answers with the first of its own that is among them.
type Secret struct {
	calling   *tls.Config
	answering []*tls.Config // There is one for each key.
}

// NewSecret derives a Secret from the texts that are not empty, or returns nil if all are.
func NewSecret(texts ...string) (*Secret, error) {
	s := &Secret{calling: &tls.Config{
		RootCAs: x509.NewCertPool(), ServerName: certificateName,
		MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
	}}
	for _, text := range texts {
		if text == "" {
			continue
		}
		own, err := derive(text)
		if err != nil {
			return nil, err
		}
		s.add(own)
	}
	if s.answering == nil {
		return nil, nil //nolint:nilnil // nil is a Secret
	}
	return s, nil
}

// derive makes the certificate of a text. Its subject tells it from that of any other.
func derive(text string) (tls.Certificate, error) {
	seed, err := pbkdf2.Key(sha256.New, text, []byte(certificateName), stretching, ed25519.SeedSize)
	if err != nil {
		return tls.Certificate{}, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: fmt.Sprintf("%.8x", key.Public())}, DNSNames: []string{certificateName},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return tls.Certificate{}, err
	}
	leaf, err := x509.ParseCertificate(der)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

func (s *Secret) add(own tls.Certificate) {
	name := own.Leaf.Subject.CommonName
	answering := s.calling.Clone()
	answering.Certificates = []tls.Certificate{own}
	answering.NextProtos = []string{name}
	answering.ClientAuth = tls.RequireAndVerifyClientCert
	answering.ClientCAs = x509.NewCertPool()
	answering.ClientCAs.AddCert(own.Leaf)
	s.answering = append(s.answering, answering)

	s.calling.Certificates = append(s.calling.Certificates, own)
	s.calling.NextProtos = append(s.calling.NextProtos, name)
	s.calling.RootCAs.AddCert(own.Leaf)
}

func (s *Secret) answer(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	for _, config := range s.answering {
		if slices.Contains(hello.SupportedProtos, config.NextProtos[0]) {
			return config, nil
		}
	}
	return nil, errOtherSecret
}

// protect runs the TLS handshake, if there is a secret.
func (s *Secret) protect(socket net.Conn, calling bool) (net.Conn, error) {
	if s == nil {
		return socket, nil
	}
	var conn *tls.Conn
	if calling {
		conn = tls.Client(socket, s.calling)
	} else {
		conn = tls.Server(socket, &tls.Config{GetConfigForClient: s.answer})
	}
	err := conn.Handshake()
	_, weRefuse := errors.AsType[*tls.CertificateVerificationError](err)
	if alert, ok := errors.AsType[*net.OpError](err); weRefuse || ok && alert.Op == "remote error" {
		err = errOtherSecret
	}
	return protected{conn}, err
}

type protected struct{ *tls.Conn }

// Close skips TLS's closing alert, which would wait for a frozen peer.
func (p protected) Close() error { return p.NetConn().Close() }
