package web

import (
	"net/http"

	"github.com/sluicemq/sluice/engine/admin"
	"github.com/sluicemq/sluice/internal/access"
	"github.com/sluicemq/sluice/internal/access/openid"
)

// Logins says who may use the routes.
type Logins struct {
	Gate *access.Gate // A nil Gate lets everybody in.
	// NeedCertificate refuses a caller without a client certificate, but for the health checks.
	NeedCertificate bool
	SignOn          *openid.SignOn // It is nil without single sign-on.
}

func (l Logins) guard(next http.Handler) http.Handler {
	if l.Gate == nil {
		return next
	}
	guarded := l.Gate.Guard(next)
	if l.SignOn != nil {
		guarded = l.SignOn.Handler(guarded)
	}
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
		case path == admin.Path && !known && !l.Gate.Closed: // The status tells why no leader has named the users.
			serveAs(access.User{Monitor: true})
		default:
			guarded.ServeHTTP(w, r)
		}
	})
}

func isCertified(r *http.Request) bool { return r.TLS != nil && len(r.TLS.VerifiedChains) > 0 }

// adminsOnly makes one exception: monitors may see how the cluster is.
func adminsOnly(next http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET "+admin.Path, access.Require(access.Monitor, next))
	mux.Handle("/", access.Require(access.Administer, next))
	return mux
}
