package access

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// After a wrong password, hashing pauses for restFactor times as long as that hash took.
	restFactor = 3
	// mostRemembered bounds each of a verifier's memories, which is emptied when it is full.
	mostRemembered = 1 << 14
)

type digest [sha256.Size]byte

// verifier checks passwords with as little hashing as it can.
type verifier struct {
	key     string
	hashing chan struct{} // The one login that is being hashed holds it.

	mu     sync.Mutex
	right  map[string]digest // For each hash, it has the digest of the password that matches.
	failed map[digest]bool   // It has the digests of whole logins that were refused.
	// vouched has the digests of whole logins that a directory took.
	vouched map[digest]vouched
}

func newVerifier() verifier {
	return verifier{key: rand.Text(), hashing: make(chan struct{}, 1), right: map[string]digest{}, failed: map[digest]bool{},
		vouched: map[digest]vouched{}}
}

func (v *verifier) digest(parts ...string) digest {
	mac := hmac.New(sha256.New, []byte(v.key))
	fmt.Fprintf(mac, "%q", parts)
	return digest(mac.Sum(nil))
}

func hashOf(user *User) string {
	if user == nil {
		return ""
	}
	return user.Hash
}

func (v *verifier) attempt(user *User, login Login) digest {
	return v.digest(append([]string{login.Name, hashOf(user)}, login.Passwords...)...)
}

func (v *verifier) hasFailed(user *User, login Login) bool {
	return recall(v, v.failed, v.attempt(user, login))
}

// tryEach returns the first of a user's logins whose password the client has. repeated says that all had been refused before.
func (v *verifier) tryEach(ctx context.Context, logins []*User, login Login) (user *User, repeated bool, err error) {
	if len(logins) == 0 {
		logins = []*User{nil} // A name that is nobody's is remembered too, or the pace of the answers would give it away.
	}
	repeated = true
	for _, user := range logins {
		if v.hasFailed(user, login) {
			continue
		}
		repeated = false
		switch right, err := v.verify(ctx, user, login); {
		case err != nil:
			return nil, false, ErrBusy
		case right:
			return user, false, nil
		}
	}
	return nil, repeated, ErrDenied
}

// verify checks a login of a user, who may be nil. It fails only if ctx ends.
func (v *verifier) verify(ctx context.Context, user *User, login Login) (right bool, err error) {
	right, sure := v.recognize(hashOf(user), login.Passwords)
	if !sure {
		return v.hash(ctx, user, login)
	}
	if !right {
		remember(v, v.failed, v.attempt(user, login), true)
	}
	return right, nil
}

func (v *verifier) recognize(stored string, passwords []string) (right, sure bool) {
	v.mu.Lock()
	known, sure := v.right[stored]
	v.mu.Unlock()
	return slices.ContainsFunc(passwords, func(password string) bool { return v.digest(password) == known }), sure || stored == ""
}

func (v *verifier) hash(ctx context.Context, user *User, login Login) (right bool, err error) {
	select {
	case v.hashing <- struct{}{}:
	case <-ctx.Done():
		return false, ctx.Err()
	}
	release := func() { <-v.hashing }
	if right, sure := v.recognize(user.Hash, login.Passwords); sure || v.hasFailed(user, login) { // A login that was ahead in the line may have settled it.
		release()
		return right, nil
	}
	began := time.Now()
	for _, password := range login.Passwords {
		if matches(user.Hash, password) {
			remember(v, v.right, user.Hash, v.digest(password))
			release()
			return true, nil
		}
	}
	remember(v, v.failed, v.attempt(user, login), true)
	time.AfterFunc(restFactor*time.Since(began), release)
	return false, nil
}

func recall[K comparable, V any](v *verifier, memory map[K]V, key K) V {
	v.mu.Lock()
	defer v.mu.Unlock()
	return memory[key]
}

func remember[K comparable, V any](v *verifier, memory map[K]V, key K, value V) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(memory) >= mostRemembered {
		clear(memory)
	}
	memory[key] = value
}

// turns lets the logins of one name from one address through one at a time.
type turns struct {
	mu    sync.Mutex
	lines map[caller]*line
}

type caller struct {
	network netip.Prefix
	name    string
}

type line struct {
	turn   chan struct{}
	length int
}

func (t *turns) take(ctx context.Context, login Login) (done func(), err error) {
	peer, _ := netip.ParseAddrPort(login.Peer) // Clients that have no address share one line.
	address := peer.Addr().Unmap()
	network, _ := address.Prefix(min(address.BitLen(), 64)) // An IPv6 host has a whole /64.
	who := caller{network, DirectoryName(login.Name)}       // Or else each spelling of a name would get guesses of its own.

	t.mu.Lock()
	l := t.lines[who]
	if l == nil {
		l = &line{turn: make(chan struct{}, 1)}
		if t.lines == nil {
			t.lines = map[caller]*line{}
		}
		t.lines[who] = l
	}
	l.length++
	t.mu.Unlock()

	leave := func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		l.length--
		if l.length == 0 {
			delete(t.lines, who)
		}
	}
	select {
	case l.turn <- struct{}{}:
		return func() {
			<-l.turn
			leave()
		}, nil
	case <-ctx.Done():
		leave()
		return nil, ctx.Err()
	}
}
