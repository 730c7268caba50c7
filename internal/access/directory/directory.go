// Package directory checks passwords by binding to an LDAP server, and finds the groups of those who pass.
package directory

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-ldap/ldap/v3"
	"golang.org/x/time/rate"

	"github.com/sluicemq/sluice/internal/access"
)

const (
	patience   = 4 * time.Second // Each server gets so long for a whole login.
	mostAtOnce = 32
)

var errUnavailable = errors.New("the directory could not check the login, and the broker's log says why: try again later")

// Config says where a directory is, and how it is laid out. In a filter, {user} is the login name and {dn} its entry.
type Config struct {
	Servers                 []Server
	BindDN, BindPassword    string
	Base, GroupBase         string
	UserFilter, GroupFilter string
}

// Server is the address of a directory.
type Server struct {
	host, port string
	ldaps      bool
}

// ParseServer reads an ldap:// or ldaps:// URL.
func ParseServer(text string) (Server, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "ldap" && u.Scheme != "ldaps" || u.Hostname() == "" || u.User != nil || strings.Trim(u.Path, "/") != "" {
		return Server{}, errors.New("write ldaps://HOST[:PORT] or ldap://HOST[:PORT], and give the DN in ldap-base")
	}
	ports := map[string]string{"ldap": ldap.DefaultLdapPort, "ldaps": ldap.DefaultLdapsPort}
	return Server{host: u.Hostname(), port: cmp.Or(u.Port(), ports[u.Scheme]), ldaps: u.Scheme == "ldaps"}, nil
}

// ParseDN checks a distinguished name.
func ParseDN(text string) (string, error) {
	if _, err := ldap.ParseDN(text); err != nil {
		return "", fmt.Errorf("%q is no DN such as dc=example,dc=com: %w", text, err)
	}
	return text, nil
}

// ParseFilter checks a filter.
func ParseFilter(text string) (string, error) {
	filled := fill(text, "user", "cn=user")
	if filled == text {
		return "", errors.New("it has neither {user} nor {dn}, and so would match the same entries for everybody")
	}
	_, err := ldap.CompileFilter(filled)
	return text, err
}

func fill(filter, user, dn string) string {
	return strings.NewReplacer("{user}", ldap.EscapeFilter(user), "{dn}", ldap.EscapeFilter(dn)).Replace(filter)
}

// Directory is an access.Directory. Each login has a connection of its own.
type Directory struct {
	config   Config
	trust    *tls.Config
	log      *slog.Logger
	warnings rate.Sometimes
	places   chan struct{}
	favoured atomic.Int64 // This server answered last, and is asked first.
}

// New returns a directory, and does not yet speak to it.
func New(config Config, trust *tls.Config, log *slog.Logger) *Directory {
	return &Directory{
		config: config, trust: trust, log: log,
		warnings: rate.Sometimes{Interval: 10 * time.Second}, places: make(chan struct{}, mostAtOnce),
	}
}

// Bind implements access.Directory.
func (d *Directory) Bind(ctx context.Context, name, password string) (access.Identity, error) {
	// To LDAP, a bind without a password is an anonymous one, which succeeds.
	if password == "" || access.DirectoryName(name) == "" {
		return access.Identity{}, access.ErrDenied
	}
	select {
	case d.places <- struct{}{}:
		defer func() { <-d.places }()
	case <-ctx.Done():
		return access.Identity{}, access.ErrBusy
	}
	var failures []error
	first := int(d.favoured.Load())
	for i := range d.config.Servers {
		turn := (first + i) % len(d.config.Servers)
		server := d.config.Servers[turn]
		id, err := d.ask(ctx, server, name, password)
		if err == nil || access.IsDenial(err) {
			d.favoured.Store(int64(turn))
			return id, err
		}
		failures = append(failures, fmt.Errorf("%s: %w", net.JoinHostPort(server.host, server.port), err))
	}
	d.warnings.Do(func() { d.log.Error("the directory cannot check logins", "error", errors.Join(failures...)) })
	return access.Identity{}, errUnavailable
}

func (d *Directory) ask(ctx context.Context, server Server, name, password string) (id access.Identity, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("it has not answered within %v", patience))
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(server.host, server.port))
	if err != nil {
		return id, err
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	secure := d.trust.Clone()
	secure.ServerName = server.host
	stream := socket
	if server.ldaps {
		stream = tls.Client(socket, secure)
	}
	conn := ldap.NewConn(stream, server.ldaps)
	conn.Start()
	defer conn.Close()
	if !server.ldaps && !access.IsLoopback(server.host) {
		if err := conn.StartTLS(secure); err != nil {
			return id, fmt.Errorf("passwords go to it only under TLS, and StartTLS failed: %w", cmp.Or(context.Cause(ctx), err))
		}
	}
	id, err = d.identify(conn, name, password)
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	return id, err
}

func (d *Directory) identify(conn *ldap.Conn, name, password string) (id access.Identity, err error) {
	if err := d.bindToSearch(conn); err != nil {
		return id, err
	}
	users, err := search(conn, d.config.Base, fill(d.config.UserFilter, name, ""))
	if err != nil {
		return id, err
	}
	if len(users) != 1 {
		return id, access.ErrDenied
	}
	switch err := conn.Bind(users[0].DN, password); {
	case ldap.IsErrorAnyOf(err, ldap.LDAPResultInvalidCredentials, ldap.LDAPResultInappropriateAuthentication, ldap.LDAPResultUnwillingToPerform):
		return id, access.ErrDenied
	case err != nil:
		return id, err
	}
	if err := d.bindToSearch(conn); err != nil {
		return id, err
	}
	id.Name = access.DirectoryName(name)
	groups, err := search(conn, cmp.Or(d.config.GroupBase, d.config.Base), fill(d.config.GroupFilter, id.Name, users[0].DN))
	for _, group := range groups {
		id.Groups = append(id.Groups, group.GetEqualFoldAttributeValues("cn")...)
	}
	return id, err
}

// bindToSearch leaves the connection as it is if there is no account for searches.
func (d *Directory) bindToSearch(conn *ldap.Conn) error {
	if d.config.BindDN == "" {
		return nil
	}
	if err := conn.Bind(d.config.BindDN, d.config.BindPassword); err != nil {
		return fmt.Errorf("binding as ldap-bind-dn: %w", err)
	}
	return nil
}

func search(conn *ldap.Conn, base, filter string) ([]*ldap.Entry, error) {
	found, err := conn.Search(&ldap.SearchRequest{BaseDN: base, Scope: ldap.ScopeWholeSubtree, Filter: filter, Attributes: []string{"cn"}})
	if err != nil {
		return nil, fmt.Errorf("searching below %s: %w", base, err)
	}
	return found.Entries, nil
}
