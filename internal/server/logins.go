package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/engine"
	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/access/directory"
	"github.com/sluicemq/sluice/internal/access/openid"
	"github.com/sluicemq/sluice/internal/certs"
	"github.com/sluicemq/sluice/internal/config"
	"github.com/sluicemq/sluice/internal/lifecycle"
	"github.com/sluicemq/sluice/internal/web"
)

// seedPatience is how long a process waits for another, which starts at the same time, to bring the first users.
const seedPatience = 3 * time.Second

// collectorSalt lasts as long as the process, so that a reload leaves the hash of an unchanged password as it is.
var collectorSalt = rand.Text()

var errNoUsers = errors.New("there are no users, so anyone who reached it could do anything: " +
	"start on 127.0.0.1 and run `sluice user add NAME --admin`, or list users in the --config file, or pass --allow-anonymous")

var errNoGroups = errors.New("there are no users, so LDAP and tokens would give nobody any rights: list an admin and the groups " +
	"in the users of the --config file, or start once without ldap-url and oidc-issuer, and run `sluice user add`")

// listen opens the sockets, behind TLS and the gate that they will share.
func (p *process) listen(context.Context) (err error) {
	c := p.config
	syscall.Umask(0o077) // This covers every file of this process, and of the ClickHouse that it starts.
	p.seeds, err = c.Seeds()
	if err != nil {
		return err
	}
	if err := c.CheckTLS(); err != nil {
		return err
	}
	p.sockets = newSockets(p.options.Kind, c, p.log)
	if c.TLS.Cert != "" {
		p.sockets.tls, err = certs.NewServer(c.TLS, p.log)
		if err != nil {
			return err
		}
	}
	if !c.AllowAnonymous && !p.mayHaveUsers() {
		p.sockets.offLoopback = errNoUsers
	}
	if err := p.sockets.listen(); err != nil {
		return err
	}
	p.gate = access.NewGate()
	p.gate.Closed = !c.AllowAnonymous && p.sockets.exposed() != ""
	p.gate.Failed = p.reportFailedLogin
	p.routes.Logins = web.Logins{Gate: p.gate, NeedCertificate: c.RequireClientCert, Sessions: web.NewSessions(c.Secret)}
	if err := p.addExternalLogins(); err != nil {
		return err
	}
	// Host names are checked against DNS rebinding, which a certificate or a login defeats as well.
	p.routes.AnyHost = p.sockets.tls != nil || p.gate.Closed && !isLoopback(p.sockets.listener(httpKey))
	p.routes.Host, p.routes.MoreHosts = c.HTTP.Host, c.HTTPHosts
	return nil
}

// addExternalLogins gives the gate a directory and an identity provider, if the settings name them. Neither is asked
// anything before a client needs it, so a process starts while they are down.
func (p *process) addExternalLogins() error {
	c := p.config
	trust, err := certs.Files{CA: c.LoginCA}.Client()
	if err == nil {
		err = c.CheckExternal()
	}
	if err != nil {
		return err
	}
	if c.LDAP.Servers != nil {
		p.gate.Directory = directory.New(c.LDAP, trust, p.log)
	}
	if c.OIDC.Issuer != "" {
		provider := openid.New(c.OIDC, trust)
		p.gate.Tokens = provider
		if c.OIDC.ClientID != "" {
			p.routes.SignOn = &openid.SignOn{Provider: provider, Gate: p.gate}
		}
	}
	if p.gate.Directory != nil || p.gate.Tokens != nil {
		// Whoever sets these expects logins to be checked, also on loopback.
		p.gate.Closed = p.gate.Closed || !c.AllowAnonymous
	}
	return nil
}

// mayHaveUsers is false if it is plain, before anything has run, that there are none.
func (p *process) mayHaveUsers() bool {
	seeded := p.seeds != nil && len(*p.seeds) > 0
	return seeded || p.sharesUsers() || p.options.Kind != config.Collect && engine.Founded(p.config.Data)
}

// sharesUsers reports whether users could come from another process.
func (p *process) sharesUsers() bool {
	c := p.config
	if p.options.Kind.Uses("nodes") {
		return len(c.Nodes) > 0
	}
	return len(c.Peers)+len(c.Join) > 0 || c.SharedStore
}

// addLogins makes sure that the gate learns of the users. They come through the edge, so a process that has nodes
// but no edge gets one without listeners. A collector without nodes takes them from its config file.
func (p *process) addLogins(ctx context.Context) error {
	if p.options.Kind == config.Collect {
		if p.sharesUsers() {
			p.rememberUsers()
			if err := p.addRemoteNodes(ctx); err != nil {
				return err
			}
		} else {
			p.gate.SetUsers(nil)
		}
		p.seedUsers(p.seeds)
	}
	if p.cluster != nil {
		p.routes.Users = admin.UsersHandler(p.cluster)
	}
	if p.edge == nil && p.leader != nil {
		p.edge = gateway.Start(gateway.Config{Leader: p.leader, Name: p.config.Name, Ports: p.sockets.numbers(), Gate: p.gate, Log: p.log})
		p.parts = append(p.parts, lifecycle.Part{Name: "users", Run: p.runEdge})
	}
	p.parts = append(p.parts, lifecycle.Part{Name: "logins", Run: p.demandUsers, Ready: p.knowsUsers})
	return nil
}

// knowsUsers returns nil, or why nobody can be let in.
func (p *process) knowsUsers() error {
	switch users, known := p.gate.Users(); {
	case !known:
		return errors.New("no leader has named the cluster's users yet")
	case len(users) == 0 && p.gate.Closed:
		return errNoUsers
	}
	return nil
}

// demandUsers ends a process that listens off loopback, if its cluster turns out to have no users.
func (p *process) demandUsers(ctx context.Context) error {
	select {
	case <-p.gate.Known():
	case <-ctx.Done():
		return nil
	}
	if users, _ := p.gate.Users(); len(users) == 0 && p.sharesUsers() {
		select {
		case <-time.After(seedPatience):
		case <-ctx.Done():
			return nil
		}
	}
	switch users, _ := p.gate.Users(); {
	case len(users) == 0 && p.gate.Closed && (p.gate.Directory != nil || p.gate.Tokens != nil):
		return errNoGroups
	case p.sockets.exposed() == "":
	case len(users) == 0 && p.gate.Closed:
		return fmt.Errorf("%s: %w", p.sockets.exposed(), errNoUsers)
	case len(users) == 0:
		p.log.Warn("there are no users, so anyone who reaches this process can do anything", "listener", p.sockets.exposed())
	case p.sockets.tls == nil:
		p.log.Warn("passwords and messages cross the network unencrypted: set --tls-cert", "listener", p.sockets.exposed())
	}
	<-ctx.Done()
	return nil
}

// seedUsers applies the users section of the config file, which is nil if there is none.
func (p *process) seedUsers(seeds *[]access.Seed) {
	if p.node != nil {
		p.node.ProposeUsers(engine.Source{File: p.config.File()}, seeds)
	} else if p.leader == nil && seeds != nil { // This is a collector without --nodes.
		users := access.Users{}
		for _, seed := range *seeds {
			users[seed.Name] = seed.Hashed(collectorSalt)
		}
		p.gate.SetUsers(users)
		p.log.Info("the configured users have been read", "count", len(users))
	}
}

func (p *process) reloadUsers(next *config.Config) {
	if seeds, err := next.Seeds(); err != nil {
		p.log.Error("the users stay as they were: " + err.Error())
	} else if seeds != nil {
		p.seedUsers(seeds)
	}
}

func (p *process) reportFailedLogin(f access.Failure) {
	p.log.Warn("login refused", "user", f.User, "peer", f.Peer, "protocol", f.Protocol, "count", f.Count)
	if p.edge != nil {
		p.edge.AdviseFailedLogin(f)
	}
}

// ownBroker is the URL by which the collector of `sluice up` logs in. It has no certificate to check or to show,
// so with TLS it gets a listener of its own.
func (p *process) ownBroker() (string, error) {
	listener := p.sockets.listener(gateway.STOMP)
	if p.sockets.tls != nil {
		var err error
		listener, err = net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return "", err
		}
		p.edge.ListenForCollector(listener)
	}
	login := url.UserPassword(access.Collector.Name, p.gate.CollectorPassword())
	return (&url.URL{Scheme: "stomp", User: login, Host: listener.Addr().String()}).String(), nil
}
