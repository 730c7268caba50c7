package access

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// directoryMemory is how long a directory's answer is used again, since each HTTP request is a login.
const directoryMemory = time.Minute

// Directory checks the passwords of users who are not local. A wrong one gives ErrDenied.
type Directory interface {
	Bind(ctx context.Context, name, password string) (Identity, error)
}

// Tokens checks the tokens that clients give in place of passwords. A bad one gives an error from Denyf.
type Tokens interface {
	Verify(ctx context.Context, token string) (Identity, error)
}

// denial is a refused login. Any other error means that the login could not be checked, and may be right.
type denial string

func (d denial) Error() string { return "login refused: " + string(d) }

// Denyf returns the refusal of a login.
func Denyf(format string, args ...any) error { return denial(fmt.Sprintf(format, args...)) }

// IsDenial reports whether an error is the refusal of a login.
func IsDenial(err error) bool {
	_, denied := errors.AsType[denial](err)
	return denied
}

// isToken reports whether a password has the look of a signed JSON Web Token.
func isToken(password string) bool {
	return strings.HasPrefix(password, "eyJ") && strings.Count(password, ".") == 2
}

// CheckToken returns the user that a token stands for. The gate must have Tokens.
func (g *Gate) CheckToken(ctx context.Context, token string) (*User, error) {
	id, err := g.Tokens.Verify(ctx, token)
	if err != nil {
		return nil, err
	}
	users, _ := g.Users()
	return users.admit(id)
}

// Prolong checks that a user from a new token can take the place of the one who logged in.
func (u *User) Prolong(next *User) error {
	switch {
	case u.Groups == nil || u.Expires.IsZero():
		return Denyf("this connection did not log in with a token")
	case next.Name != u.Name:
		return Denyf("the new token is for %q, and this connection is %q's", next.Name, u.Name)
	case slices.ContainsFunc(u.Groups, func(group string) bool { return !slices.Contains(next.Groups, group) }):
		return Denyf("the new token lacks some of the groups %q: connect again with it", u.Groups)
	}
	return nil
}

// vouched is a directory's answer to a right password.
type vouched struct {
	Identity
	until time.Time
}

func (g *Gate) askDirectory(ctx context.Context, users Users, login Login) (*User, error) {
	key := g.verifier.attempt(nil, login)
	if known := recall(&g.verifier, g.verifier.vouched, key); time.Now().Before(known.until) {
		return users.admit(known.Identity)
	}
	for _, password := range login.Passwords {
		switch id, err := g.Directory.Bind(ctx, login.Name, password); {
		case err == nil:
			remember(&g.verifier, g.verifier.vouched, key, vouched{id, time.Now().Add(directoryMemory)})
			return users.admit(id)
		case !errors.Is(err, ErrDenied):
			return nil, err
		}
	}
	return nil, ErrDenied
}
