package admin

import (
	"net/http"
	"strings"
)

// CheckRoot has each of the broker's routes again, as a dry run. It is a path and not a parameter, so that a server
// which does not know of dry runs cannot take one for the real thing.
const CheckRoot = Root + "/check"

// CheckHandler serves what is below CheckRoot. It refuses what the caller has no right to, and changes nothing.
func CheckHandler(b Broker) http.Handler {
	mux := http.NewServeMux()
	for pattern, r := range brokerRoutes(b) {
		mux.Handle(strings.Replace(pattern, Root, CheckRoot, 1), route(func(x *exchange) func() (any, error) {
			x.check = func() (any, error) { return Outcome{Done: true}, nil }
			r(x)
			return x.check
		}))
	}
	return mux
}
