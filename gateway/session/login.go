package session

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/internal/access"
)

// admission is who a connection is. The leader checks its rights as it opens producers and consumers, and the edge
// checks those again whenever the users change.
type admission struct {
	checking bool
	user     *access.User
	denial   *link.Error
	claimed  string // the name that an anonymous client gave
}

// NeedsLogin reports whether the broker is known to refuse anonymous clients.
func (c *Conn) NeedsLogin() bool {
	_, known := c.edge.config.Gate.Users()
	return known && !c.edge.config.Gate.Open()
}

// User is the name that the client has proved. It is empty while the broker has no users.
func (c *Conn) User() string { return c.user.Name }

// Certified returns the name in the client's verified certificate, or "".
func (c *Conn) Certified() string {
	for socket := range c.layers {
		switch layer := socket.(type) {
		case *tls.Conn:
			return access.CertifiedName(new(layer.ConnectionState()))
		case interface{ Certified() string }: // a passthrough gateway has seen it
			return layer.Certified()
		}
	}
	return ""
}

// IsDirect reports whether the client has come by plain TCP or TLS, and no proxy has said that it stands between.
func (c *Conn) IsDirect() bool {
	for socket := range c.layers {
		if layer, ok := socket.(interface{ Proxied() bool }); ok && layer.Proxied() {
			return false
		}
	}
	return !c.via.WebSocket
}

// layers yields the socket, and then each that it wraps.
func (c *Conn) layers(yield func(net.Conn) bool) {
	for socket := c.socket; yield(socket); {
		wrapper, ok := socket.(interface{ NetConn() net.Conn })
		if !ok {
			return
		}
		socket = wrapper.NetConn()
	}
}

// Login checks a user and the spellings of a password, or else the client's certificate. There is no Input until
// the reply. A refusal (Forbidden, or Unavailable if it could not be checked) is also that of Open.
func (c *Conn) Login(name string, passwords []string, reply Reply) {
	login := access.Login{Name: strings.Clone(name), Certified: c.Certified(), OnlyCollector: c.via.OnlyCollector,
		Peer: c.socket.RemoteAddr().String(), Protocol: c.via.Scheme}
	for _, password := range passwords {
		login.Passwords = append(login.Passwords, strings.Clone(password))
	}
	c.checking, c.claimed, reply = true, login.Name, c.keep(reply)
	conclude := func(user *access.User, denial *link.Error) {
		c.checking, c.user, c.denial = false, user, denial
		if !c.ended {
			c.tell(reply, denial)
		}
	}
	if user := c.edge.config.Gate.Quick(login); user != nil {
		c.then(func() { conclude(user, nil) })
		return
	}
	go func() {
		user, denial := c.edge.check(login)
		c.lock()
		defer c.unlock()
		c.guard(func() { conclude(user, denial) })
	}()
}

// check ends, at the latest, with the edge.
func (e *Edge) check(login access.Login) (*access.User, *link.Error) {
	ctx, cancel := context.WithTimeout(e.life, e.config.Limits.LoginTimeout)
	defer cancel()
	if err := e.awaitUsers(ctx); err != nil {
		return nil, err
	}
	switch user, err := e.config.Gate.Check(ctx, login); {
	case err == nil:
		return user, nil
	case errors.Is(err, access.ErrBusy):
		return nil, link.Errorf(link.Unavailable, "%v", err)
	default:
		return nil, link.Errorf(link.Forbidden, "%v", err)
	}
}

// awaitUsers waits for the edge's first leader, as long as clients are kept waiting for one.
func (e *Edge) awaitUsers(ctx context.Context) *link.Error {
	for {
		if _, known := e.config.Gate.Users(); known {
			return nil
		} else if err := e.homeRouter().leaderless(e.config.Limits.LeaderTimeout); err != nil {
			return err
		}
		select {
		case <-e.config.Gate.Known():
		case <-time.After(lastRetry):
		case <-ctx.Done():
			return errStopping
		}
	}
}

// learnUsers is for a router that holds no connection.
func (e *Edge) learnUsers(encoded string) error {
	if e.users != nil && *e.users == encoded {
		return nil
	}
	users, err := access.Decode(encoded)
	if err != nil {
		return err
	}
	e.users = &encoded
	e.config.Gate.SetUsers(users)
	e.each(func(c *Conn) {
		if c.stage == opening || c.stage == open {
			if err := cmp.Or(c.renewLogin(), c.checkRights()); err != nil {
				c.dismiss(err, link.Release)
			}
		}
	})
	return nil
}

func (c *Conn) renewLogin() *link.Error {
	if c.user == nil {
		return c.denial
	}
	switch now := c.edge.config.Gate.Renew(c.user); {
	case now != nil:
		c.user = now
		return nil
	case c.user == access.Anonymous:
		return link.Errorf(link.Forbidden, "the broker now has users: connect again with a login")
	}
	return link.Errorf(link.Forbidden, "user %q was removed, or has a new password", c.user.Name)
}

func (c *Conn) checkRights() *link.Error {
	var lost error
	for _, p := range c.producers {
		if p.refusal == nil && !p.retiring {
			lost = cmp.Or(lost, c.user.Check(access.Send, p.targets...))
		}
	}
	for _, k := range c.consumers {
		if terms, err := link.Decode[link.Subscription](k.terms); err == nil && !k.closed {
			lost = cmp.Or(lost, c.user.CheckSources(terms.Sources))
		}
	}
	if lost == nil {
		return nil
	}
	return link.Errorf(link.Forbidden, "a right that this connection uses was revoked: %v", lost)
}

// AdviseFailedLogin has the leader publish an advisory. Without a leader there is none, lest they pile up.
func (e *Edge) AdviseFailedLogin(failure access.Failure) {
	if home := e.homeRouter(); home.leaderless(0) == nil {
		info := link.Connection{User: failure.User, Peer: failure.Peer, Protocol: failure.Protocol}
		home.uplink.submit(nil, []link.Command{{Op: link.FailedLogin, Count: uint64(failure.Count), Data: link.Encode(info)}})
	}
}
