package session

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/internal/access"
)

// login is who a connection is. The leader checks its rights as it opens producers and consumers, and the edge
// checks those again whenever the users change.
type login struct {
	checking bool // The answer is not known yet.
	user     *access.User
	denial   *link.Error
	claimed  string // the name that an anonymous client gave

	byCommand bool // The client is a person's command, whose messages are counted in the audit log.
}

func (l *login) attempted() bool { return l.user != nil || l.denial != nil }

// NeedsLogin reports whether the broker is known to refuse anonymous clients.
func (c *Conn) NeedsLogin() bool {
	_, known := c.edge.config.Gate.Users()
	return known && !c.edge.config.Gate.Open()
}

// User is the name that the client has proved. It is empty while the broker has no users.
func (c *Conn) User() string {
	if c.login.user == nil {
		return ""
	}
	return c.login.user.Name
}

// Rights is what the client may do. It must have logged in.
func (c *Conn) Rights() *access.User { return c.login.user }

// Certified returns the name in the client's verified certificate, or "".
func (c *Conn) Certified() string {
	for socket := range c.layers {
		switch layer := socket.(type) {
		case *tls.Conn:
			return access.CertifiedName(new(layer.ConnectionState()))
		case interface{ Certified() string }: // A passthrough gateway has seen it.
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
	attempt := access.Login{Name: strings.Clone(name), Certified: c.Certified(), OnlyCollector: c.via.OnlyCollector,
		Peer: c.socket.RemoteAddr().String(), Protocol: c.via.Scheme}
	for _, password := range passwords {
		attempt.Passwords = append(attempt.Passwords, strings.Clone(password))
	}
	c.login.checking = true
	c.login.claimed = attempt.Name
	reply = c.replies.keep(reply)
	conclude := func(user *access.User, denial *link.Error) {
		c.login = login{user: user, denial: denial, claimed: attempt.Name}
		if c.phase == serving {
			c.replies.tell(reply, denial)
		}
	}
	if user := c.edge.config.Gate.Quick(attempt); user != nil {
		c.replies.then(func() { conclude(user, nil) })
		return
	}
	go func() {
		user, denial := c.edge.check(attempt)
		c.locked(func() { conclude(user, denial) })
	}()
}

// check ends, at the latest, with the edge.
func (e *Edge) check(attempt access.Login) (*access.User, *link.Error) {
	ctx, cancel := context.WithTimeout(e.life, e.config.Limits.LoginTimeout)
	defer cancel()
	if err := e.awaitUsers(ctx); err != nil {
		return nil, err
	}
	user, err := e.config.Gate.Check(ctx, attempt)
	return user, loginError(err)
}

func loginError(err error) *link.Error {
	switch {
	case err == nil:
		return nil
	case access.IsDenial(err):
		return link.Errorf(link.Forbidden, "%v", err)
	default:
		return link.Errorf(link.Unavailable, "%v", err)
	}
}

// awaitUsers waits for the edge's first leader, as long as clients are kept waiting for one.
func (e *Edge) awaitUsers(ctx context.Context) *link.Error {
	for {
		if _, known := e.config.Gate.Users(); known {
			return nil
		} else if err := e.routes().Home().Leaderless(e.config.Limits.LeaderTimeout); err != nil {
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

// learnUsers checks every connection against a new list of users. It is for an event loop that holds no connection.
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
		if c.registration == unregistered || c.registration == deregistered {
			return
		}
		lapsed := c.login.renew(e.config.Gate)
		if err := cmp.Or(lapsed, c.login.checkRights(&c.producers, &c.consumers)); err != nil {
			c.dismiss(err, link.Release)
		} else {
			c.timers.watchExpiry()
		}
	})
	return nil
}

// renew looks the user up again, and says why the login no longer holds.
func (l *login) renew(gate *access.Gate) *link.Error {
	if l.user == nil {
		return l.denial
	}
	switch now := gate.Renew(l.user); {
	case now != nil:
		l.user = now
		return nil
	case l.user == access.Anonymous:
		return link.Errorf(link.Forbidden, "the broker now has users: connect again with a login")
	case l.user.Groups != nil:
		return link.Errorf(link.Forbidden, "the groups of user %q were removed", l.user.Name)
	}
	return link.Errorf(link.Forbidden, "user %q was removed, or has a new password", l.user.Name)
}

func (l *login) checkRights(producers *producers, consumers *consumers) *link.Error {
	var lost error
	for _, p := range producers.byID {
		if p.refusal == nil && !p.closing {
			lost = cmp.Or(lost, l.user.Check(access.Send, p.targets...))
		}
	}
	for _, k := range consumers.byID {
		if terms, err := link.Decode[link.Subscription](k.terms); err == nil && k.state != closed {
			lost = cmp.Or(lost, l.user.CheckSources(terms.Sources))
		}
	}
	if lost == nil {
		return nil
	}
	return link.Errorf(link.Forbidden, "a right that this connection uses was revoked: %v", lost)
}

// AdviseFailedLogin has the leader publish an advisory. Without a leader there is none, lest they pile up.
func (e *Edge) AdviseFailedLogin(failure access.Failure) {
	if home := e.routes().Home(); home.Leaderless(0) == nil {
		info := link.Connection{User: failure.User, Peer: failure.Peer, Protocol: failure.Protocol}
		home.Submit(link.Command{Op: link.FailedLogin, Count: uint64(failure.Count), Data: link.Encode(info)})
	}
}
