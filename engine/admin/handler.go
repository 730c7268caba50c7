package admin

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/sluicemq/sluice/internal/access"
)

// routes gives the method of each course, and its path after the member's.
var routes = map[Course]struct{ method, suffix string }{
	Drain: {http.MethodPut, "/drain"},
	Stay:  {http.MethodDelete, "/drain"},
	Leave: {http.MethodDelete, ""},
}

type failure struct {
	Error string `json:"error"`
}

// Handler serves Path and what is below it. A change is answered, with the status, as soon as it is recorded.
func Handler(cluster Cluster) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+Path, func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, cluster.Status()) })
	for course, route := range routes {
		mux.HandleFunc(route.method+" "+Path+"/members/{member}"+route.suffix, func(w http.ResponseWriter, r *http.Request) {
			accept(w, cluster, cluster.Steer(r.Context(), r.PathValue("member"), course))
		})
	}
	routeShards(mux, cluster)
	return mux
}

// accept answers a change with the status, unless it failed.
func accept(w http.ResponseWriter, cluster Cluster, err error) {
	if err != nil {
		refuse(w, err)
	} else {
		reply(w, http.StatusAccepted, cluster.Status())
	}
}

// Unavailable answers every request with the reason why this process cannot, so that a Client tries the next.
func Unavailable(reason func() error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusServiceUnavailable, failure{reason().Error()})
	})
}

func refuse(w http.ResponseWriter, err error) {
	code := http.StatusConflict
	if errors.Is(err, ErrNoMember) || errors.Is(err, ErrNoProfile) || errors.Is(err, access.ErrNoUser) {
		code = http.StatusNotFound
	} else if errors.Is(err, ErrUnavailable) {
		code = http.StatusServiceUnavailable
	}
	reply(w, code, failure{err.Error()})
}

func reply(w http.ResponseWriter, code int, document any) {
	note(w, document)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(document) // It fails only if the caller has gone.
}
