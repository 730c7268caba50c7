package config

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/certs"
	"github.com/sluicemq/sluice/internal/units"
)

const usersKey = "users"

// Access is the settings of logins and TLS.
type Access struct {
	AllowAnonymous    bool
	HTTPHosts         []string
	TLS               certs.Files
	RequireClientCert bool
	External
	// users is nil when the file has no such section, which is not the same as an empty one.
	users *[]seed

	// These are for the commands that are clients.
	User, Password string
	client         certs.Files
}

type seed struct {
	access.Seed
	passwordFile string
}

var accessSettings = []setting{
	toggle("allow-anonymous", servers, "listen off loopback even while there are no users, and so let anybody do anything",
		func(c *Config) *bool { return &c.AllowAnonymous }),
	many("http-hosts", servers, "also answer HTTP under the host `NAME`, where names are checked; repeat for more",
		verbatim, func(c *Config) *[]string { return &c.HTTPHosts }),
	one("tls-cert", servers, "", "speak TLS to clients and over HTTP, with the certificate in `FILE`",
		verbatim, func(c *Config) *string { return &c.TLS.Cert }),
	one("tls-key", servers, "", "read that certificate's key from `FILE` (default: the same file)",
		verbatim, func(c *Config) *string { return &c.TLS.Key }),
	one("tls-client-ca", servers, "", "let clients log in with certificates from the authorities in `FILE`",
		verbatim, func(c *Config) *string { return &c.TLS.CA }),
	toggle("require-client-cert", servers, "refuse every client that has no such certificate",
		func(c *Config) *bool { return &c.RequireClientCert }),

	one("user", clients, "", "log in as `NAME`, with the password in SLUICE_PASSWORD or from a prompt",
		verbatim, func(c *Config) *string { return &c.User }),
	one("password", 0, "", "", // It has no flag, since other users can read a command line.
		verbatim, func(c *Config) *string { return &c.Password }),
	one("tls-ca", clients, "", "trust the certificate authorities in `FILE` (default: the system's)",
		verbatim, func(c *Config) *string { return &c.client.CA }),
	one("client-cert", clients, "", "show the server the certificate in `FILE`",
		verbatim, func(c *Config) *string { return &c.client.Cert }),
	one("client-key", clients, "", "read that certificate's key from `FILE` (default: the same file)",
		verbatim, func(c *Config) *string { return &c.client.Key }),
}

// CheckTLS refuses a server's settings that would seem to protect it, and do not.
func (a *Access) CheckTLS() error {
	switch {
	case a.TLS.Cert == "" && (a.TLS != certs.Files{} || a.RequireClientCert):
		return errors.New("TLS is off without --tls-cert: give the server's certificate too")
	case a.RequireClientCert && a.TLS.CA == "":
		return errors.New("--require-client-cert needs --tls-client-ca: the authorities that sign clients' certificates")
	}
	return nil
}

// ClientTLS returns the settings with which a command reaches a server.
func (a *Access) ClientTLS() (*tls.Config, error) { return a.client.Client() }

// ownURL is where commands find a server that has the same settings.
func (c *Config) ownURL() *url.URL {
	if c.TLS.Cert == "" {
		return &url.URL{Scheme: "http", Host: c.HTTP.String()}
	}
	at := c.HTTP
	if net.ParseIP(at.Host).IsUnspecified() {
		at.Host = "localhost" // A certificate can name this host.
	}
	return &url.URL{Scheme: "https", Host: at.String()}
}

// addLogin gives the login to each URL that has none of its own.
func (c *Config) addLogin() {
	for _, u := range c.URLs {
		if _, complete := u.User.Password(); !complete && cmp.Or(u.User.Username(), c.User) != "" {
			u.User = url.UserPassword(cmp.Or(u.User.Username(), c.User), c.Password)
		}
	}
}

// Seeds returns the users of the config file, or nil if it has no such section. It reads their password files.
func (a *Access) Seeds() (*[]access.Seed, error) {
	if a.users == nil {
		return nil, nil
	}
	var seeds []access.Seed
	for _, s := range *a.users {
		if s.passwordFile != "" {
			text, err := os.ReadFile(s.passwordFile)
			s.Password = strings.TrimRight(strings.TrimPrefix(string(text), "\ufeff"), "\r\n")
			err = cmp.Or(err, access.CheckPassword(s.Password))
			if err != nil {
				return nil, fmt.Errorf("the password-file of user %q: %w", s.Name, err)
			}
		}
		seeds = append(seeds, s.Seed)
	}
	return &seeds, nil
}

var (
	passwordKeys = []string{"password", "password-hash", "password-file"}
	userKeys     = slices.Concat([]string{"name", "admin", "monitor", "send", "receive", "manage"}, passwordKeys)
)

func readUsers(section entry) (*[]seed, error) {
	if section.value.Kind != yaml.SequenceNode && !isNull(section.value) {
		return nil, section.fault(errors.New(`expected a list whose entries begin "- name: NAME"`))
	}
	var seeds []seed
	for _, item := range section.value.Content {
		s, err := readUser(resolve(item))
		if err != nil {
			return nil, err
		} else if slices.ContainsFunc(seeds, func(earlier seed) bool { return earlier.Name == s.Name }) {
			return nil, fmt.Errorf("line %d: user %q is listed twice", item.Line, s.Name)
		}
		seeds = append(seeds, s)
	}
	return &seeds, nil
}

func readUser(item *yaml.Node) (s seed, err error) {
	entries, err := entriesOf(item, userKeys)
	if err != nil {
		return s, err
	}
	passwords := 0
	for _, e := range entries {
		if slices.Contains(passwordKeys, e.key) {
			passwords++
		}
		if err := s.set(e); err != nil {
			return s, e.fault(err)
		}
	}
	switch {
	case s.Name == "":
		return s, fmt.Errorf(`line %d: a user needs "name: NAME"`, item.Line)
	case passwords > 0 && access.IsGroup(s.Name):
		return s, fmt.Errorf("line %d: %w", item.Line, access.CheckHasPassword(s.Name))
	case passwords > 1:
		return s, fmt.Errorf("line %d: give only one of %s", item.Line, strings.Join(passwordKeys, ", "))
	}
	return s, nil
}

func (s *seed) set(e entry) error {
	if right := access.Right(e.key); slices.Contains(access.Rights, right) {
		return s.give(right, e.value)
	}
	text, err := scalar(e.value)
	if err != nil {
		return err
	}
	switch e.key {
	case "name":
		s.Name = text
		err = access.CheckName(text)
	case "admin":
		s.Admin, err = units.Switch(text)
	case "monitor":
		s.Monitor, err = units.Switch(text)
	case "password":
		s.Password = text
		err = access.CheckPassword(text)
	case "password-hash":
		s.Hash = text
		err = access.CheckHash(text)
	default:
		s.passwordFile = text
	}
	return err
}

func (s *seed) give(right access.Right, value *yaml.Node) error {
	nodes := []*yaml.Node{value}
	if value.Kind == yaml.SequenceNode {
		nodes = value.Content
	}
	var grant access.Grant
	for _, node := range nodes {
		pattern, err := readPattern("", resolve(node))
		if err != nil {
			return err
		}
		*grant.Patterns(right) = append(*grant.Patterns(right), string(pattern))
	}
	return grant.Give(&s.User)
}
