package access

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// failureDelay is how long a wrong login waits for its answer.
const failureDelay = 500 * time.Millisecond

var (
	// ErrDenied refuses a login, and does not tell which part of it was wrong.
	ErrDenied = Denyf("the user name or the password is wrong")
	// ErrNoLogin refuses a client that gave no login.
	ErrNoLogin = Denyf("this broker needs a user name and a password")
	// ErrBusy says that a login was not checked in time. It may be right.
	ErrBusy = errors.New("too many logins are waiting to be checked: try again later")
)

// Login is what a client offers.
type Login struct {
	Name string
	// Passwords are the ways in which the password could be meant. One must be right.
	Passwords []string
	// Certified is the name in the client's verified certificate. It counts if there is no password.
	Certified string
	// OnlyCollector refuses everyone else.
	OnlyCollector bool

	Peer, Protocol string // Peer is "ip:port", and Protocol names the listener, such as "stomp".
}

// CertifiedName is the common name in the verified certificate of a connection, which may be nil.
func CertifiedName(state *tls.ConnectionState) string {
	if state == nil || len(state.VerifiedChains) == 0 {
		return ""
	}
	return state.VerifiedChains[0][0].Subject.CommonName
}

// Failure is a refused login. User is empty unless it exists, for people type passwords into the wrong field.
type Failure struct {
	User, Peer, Protocol string
	// Count includes the failures since the last one that was reported.
	Count int64
}

// Gate checks one process's logins.
//
// A password is hashed once: after that the gate knows it by a fast keyed digest, which never leaves memory, and
// knows every other password of that user to be wrong. Hashing takes one core at most, and wrong passwords a
// quarter of it. An address gets two guesses a second at each user.
type Gate struct {
	// Closed keeps everybody out while there are no users, where otherwise everybody would be let in.
	Closed bool
	// Failed, unless nil, hears of refused logins, though of no more than a few each second.
	Failed func(Failure)
	// Changed, unless nil, hears of each new list of users.
	Changed func(Users)
	// Directory and Tokens, unless nil, let in the members of groups.
	Directory Directory
	Tokens    Tokens

	users    atomic.Pointer[Users]
	known    chan struct{}
	announce func()
	secret   string // This is the collector's password.
	verifier verifier
	turns    turns

	mu         sync.Mutex
	reportedAt time.Time
	unreported int64
}

// NewGate returns a gate that has yet to learn its users. Its fields must be set before it is used.
func NewGate() *Gate {
	g := &Gate{known: make(chan struct{}), secret: rand.Text(), verifier: newVerifier()}
	g.announce = sync.OnceFunc(func() { close(g.known) })
	return g
}

// SetUsers replaces the users.
func (g *Gate) SetUsers(users Users) {
	g.users.Store(&users)
	g.announce()
	if g.Changed != nil {
		g.Changed(users)
	}
}

// Known is closed once the gate has been given its users. Until then, it lets nobody in.
func (g *Gate) Known() <-chan struct{} { return g.known }

// Users returns the gate's users, if they are known.
func (g *Gate) Users() (users Users, known bool) {
	if stored := g.users.Load(); stored != nil {
		return *stored, true
	}
	return nil, false
}

// Open reports whether anybody may come in.
func (g *Gate) Open() bool {
	users, known := g.Users()
	return known && len(users) == 0 && !g.Closed
}

// CollectorPassword lets this process's own collector in. It lasts as long as the process.
func (g *Gate) CollectorPassword() string { return g.secret }

// Renew returns a user who has logged in as it is now, or nil if that login no longer holds.
func (g *Gate) Renew(user *User) *User {
	users, _ := g.Users()
	switch {
	case user == Collector:
		return user
	case g.Open():
		return Anonymous
	case user.Groups != nil:
		return users.member(Identity{user.Name, user.Groups, user.Expires})
	}
	for _, now := range users[user.Name].logins() {
		if now.Hash == user.Hash {
			return now
		}
	}
	return nil
}

// Quick returns the user of a login that needs no checking, or else nil. It never waits.
func (g *Gate) Quick(login Login) *User {
	isSecret := func(password string) bool { return subtle.ConstantTimeCompare([]byte(password), []byte(g.secret)) == 1 }
	switch {
	case login.Name == Collector.Name && slices.ContainsFunc(login.Passwords, isSecret):
		return Collector
	case g.Open() && !login.OnlyCollector:
		return Anonymous
	}
	return nil
}

// Check returns the user of a login. It may take a while, and the users must be known.
func (g *Gate) Check(ctx context.Context, login Login) (*User, error) {
	if user := g.Quick(login); user != nil {
		return user, nil
	}
	users, _ := g.Users()
	if login.OnlyCollector {
		users = nil
	}
	user, err := g.check(ctx, users, login)
	if IsDenial(err) {
		g.report(users.local(login.Name), login)
	}
	return user, err
}

func (g *Gate) check(ctx context.Context, users Users, login Login) (*User, error) {
	local := users.local(login.Name)
	// A local user's password never goes to another system, which may be down.
	foreign := local == nil && len(users) > 0
	certified := users.local(login.Certified)
	switch token := slices.IndexFunc(login.Passwords, isToken); {
	case foreign && g.Tokens != nil && token >= 0:
		return g.CheckToken(ctx, login.Passwords[token])
	case slices.ContainsFunc(login.Passwords, func(password string) bool { return password != "" }):
		return g.pace(ctx, login, func() (user *User, repeated bool, err error) {
			if foreign && g.Directory != nil {
				user, err = g.askDirectory(ctx, users, login)
				return user, false, err
			}
			return g.verifier.tryEach(ctx, local.logins(), login)
		})
	case certified != nil && (login.Name == "" || login.Name == login.Certified):
		return certified, nil
	}
	pause(ctx, failureDelay)
	return nil, ErrNoLogin
}

// pace has try check a password. Each new guess keeps the next from that address waiting, right or wrong, or else the
// speed of the answer would give it away. A client that repeats a wrong password holds nobody up.
func (g *Gate) pace(ctx context.Context, login Login, try func() (user *User, repeated bool, err error)) (*User, error) {
	done, err := g.turns.take(ctx, login)
	if err != nil {
		return nil, ErrBusy
	}
	began := time.Now()
	user, repeated, err := try()
	if IsDenial(err) && !repeated {
		time.AfterFunc(failureDelay-time.Since(began), done) // The delay holds even if the client goes away.
	} else {
		done()
	}
	if err != nil {
		pause(ctx, failureDelay-time.Since(began))
	}
	return user, err
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

func (g *Gate) report(user *User, login Login) {
	const reportEvery = 100 * time.Millisecond
	failure := Failure{Peer: login.Peer, Protocol: login.Protocol}
	if user != nil {
		failure.User = user.Name
	}
	g.mu.Lock()
	g.unreported++
	if time.Since(g.reportedAt) >= reportEvery {
		failure.Count = g.unreported
		g.unreported = 0
		g.reportedAt = time.Now()
	}
	g.mu.Unlock()
	if failure.Count > 0 && g.Failed != nil {
		g.Failed(failure)
	}
}
