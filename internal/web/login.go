package web

import (
	"encoding/json"
	"net/http"
	"path"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/access/cookie"
	"github.com/sluicemq/sluice/internal/access/openid"
)

// Logins says who may use the routes.
type Logins struct {
	Gate *access.Gate // A nil Gate lets everybody in.
	// NeedCertificate refuses a caller without a client certificate, but for the health checks.
	NeedCertificate bool
	SignOn          *openid.SignOn // It is nil without single sign-on.
	Sessions        Sessions
}

func (l Logins) guard(next http.Handler) http.Handler {
	if l.Gate == nil {
		return next
	}
	guarded := l.withLoginRoutes(l.Gate.Guard(next))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		serveAs := func(user access.User) { next.ServeHTTP(w, r.WithContext(access.With(r.Context(), &user))) }
		_, known := l.Gate.Users()
		switch path := r.URL.Path; {
		case path == "/healthz" || path == "/readyz":
			serveAs(access.User{})
		case l.NeedCertificate && !isCertified(r):
			text(http.StatusForbidden, "this server needs a client certificate")(w, r)
		case path == "/ws": // STOMP and AMQP have logins of their own.
			serveAs(access.User{})
		case isConsoleFile(path): // These hold the login page, and nothing of the broker's.
			serveAs(access.User{})
		case path == admin.Path && !known && !l.Gate.Closed: // The status tells why no leader has named the users.
			serveAs(access.User{Monitor: true})
		default:
			guarded.ServeHTTP(w, r)
		}
	})
}

func isCertified(r *http.Request) bool { return r.TLS != nil && len(r.TLS.VerifiedChains) > 0 }

func isConsoleFile(name string) bool {
	return name == "/" || path.Dir(name) == "/console" && path.Ext(name) != ""
}

// withLoginRoutes serves what the console's login page needs, and gives guarded the login that a browser keeps.
func (l Logins) withLoginRoutes(guarded http.Handler) http.Handler {
	if l.SignOn != nil {
		guarded = l.SignOn.Handler(guarded)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /login/ways", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]bool{"signOn": l.SignOn != nil}) // It fails only if the caller has gone.
	})
	mux.Handle("POST /login", l.Gate.Guard(access.Require(access.Monitor, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		l.Sessions.begin(w, r, time.Now().Add(sessionLife))
	}))))
	mux.HandleFunc("POST /logout", cookie.ForgetAll)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		l.Sessions.resume(r)
		guarded.ServeHTTP(w, r)
	})
	return mux
}

// adminsOnly makes one exception: monitors may see how the cluster is.
func adminsOnly(next http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET "+admin.Path, access.Require(access.Monitor, next))
	mux.Handle("/", access.Require(access.Administer, next))
	return mux
}
