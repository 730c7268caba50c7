package access

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

const (
	usersPatience = 2 * time.Second // A process that has just started waits so long for its users.
	loginPatience = 30 * time.Second
)

type callerKey struct{}

// With returns a context whose Caller is a user.
func With(ctx context.Context, user *User) context.Context {
	return context.WithValue(ctx, callerKey{}, user)
}

// Caller is the user who made a request.
func Caller(ctx context.Context) *User {
	if user, ok := ctx.Value(callerKey{}).(*User); ok {
		return user
	}
	return Anonymous
}

// Require serves only callers who have a role.
func Require(role Role, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := Caller(r.Context()).Need(role); err != nil {
			refuse(w, http.StatusForbidden, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func refuse(w http.ResponseWriter, status int, err error) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]string{"error": err.Error()}) // It fails only if the caller has gone.
}

// Guard makes callers log in, by HTTP Basic, a bearer token or a client certificate, once there are users.
func (g *Gate) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch user, err := g.identify(r); {
		case err == nil:
			next.ServeHTTP(w, r.WithContext(With(r.Context(), user)))
		case IsDenial(err):
			challenge := `Basic realm="Sluice", charset="UTF-8"`
			if BearerToken(r) != "" {
				challenge = `Bearer realm="Sluice", error="invalid_token"`
			} else if r.Header.Get("X-Requested-With") != "" { // The console has a login page, and wants no dialog of the browser's.
				challenge = `Cookie realm="Sluice"`
			}
			w.Header().Set("WWW-Authenticate", challenge)
			refuse(w, http.StatusUnauthorized, err)
		default:
			refuse(w, http.StatusServiceUnavailable, err)
		}
	})
}

// BearerToken returns the token that a request carries, or "".
func BearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

func (g *Gate) identify(r *http.Request) (*User, error) {
	select {
	case <-g.known:
	case <-time.After(usersPatience):
		return nil, errors.New("the cluster cannot be reached, so this process does not know its users yet: /readyz says why")
	}
	name, password, given := r.BasicAuth()
	if token := BearerToken(r); token != "" {
		password, given = token, true
	}
	login := Login{Name: name, Passwords: []string{password}, Certified: CertifiedName(r.TLS), Peer: r.RemoteAddr, Protocol: "http"}
	if !given && login.Certified == "" && !g.Open() {
		// This is how every browser begins, so it is no failure.
		return nil, fmt.Errorf("%w; for the sluice command, give --user and set SLUICE_PASSWORD", ErrNoLogin)
	}
	ctx, cancel := context.WithTimeout(r.Context(), loginPatience)
	defer cancel()
	return g.Check(ctx, login)
}
