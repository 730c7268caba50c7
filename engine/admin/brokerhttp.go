package admin

import (
	"cmp"
	"context"
	_ "embed" // The OpenAPI document is embedded.
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/engine/dialect"
	"github.com/sluicemq/sluice/engine/link"
	"github.com/sluicemq/sluice/engine/message"
	"github.com/sluicemq/sluice/engine/message/record"
	"github.com/sluicemq/sluice/internal/access"
)

const (
	// Root is where the whole API is served.
	Root = "/api/v1"
	// MaxPreview is the most of a body that browsing shows.
	MaxPreview     = 256 << 10
	defaultPreview = 1024
	maxRequest     = 4 << 20
	lines          = "application/x-ndjson"
)

//go:embed openapi.yaml
var openAPI []byte

var statuses = map[link.Code]int{
	link.Invalid: http.StatusBadRequest, link.NotFound: http.StatusNotFound, link.Forbidden: http.StatusForbidden,
	link.Unavailable: http.StatusServiceUnavailable,
}

// exchange is one request to the broker's API. Its methods note the first fault in it.
type exchange struct {
	*http.Request
	w       http.ResponseWriter
	address message.Address // The path names this destination.
	fault   error
	// check, if a route sets it, tells what the request would do, and changes nothing.
	check func() (any, error)
}

// route reads a request, and returns the call that answers it. That is made only if the request had no fault.
type route func(*exchange) func() (any, error)

// BrokerHandler serves all that openapi.yaml says of destinations, clients and policies, and that document.
func BrokerHandler(b Broker) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+Root+"/openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(openAPI) // It fails only if the caller has gone.
	})
	for pattern, r := range brokerRoutes(b) {
		mux.Handle(pattern, r)
	}
	return mux
}

func brokerRoutes(b Broker) map[string]route {
	routes := map[string]route{}
	on := func(method, path string, r route) { routes[method+" "+Root+path] = r }
	on("GET", "/overview", func(x *exchange) func() (any, error) {
		x.need(access.Monitor)
		return func() (any, error) { return b.Overview(x.Context()) }
	})
	for path, scheme := range map[string]message.Scheme{"/queues": message.Queue, "/topics": message.Topic} {
		destinationRoutes(b, scheme, func(method, rest string, r route) { on(method, path+rest, r) })
	}
	queueRoutes(b, func(method, rest string, r route) { on(method, "/queues/{name}"+rest, r) })
	policyRoutes(b, func(method, rest string, r route) { on(method, "/policies"+rest, r) })
	on("GET", "/subscriptions", func(x *exchange) func() (any, error) {
		l := x.listing()
		return func() (any, error) { return b.Subscriptions(x.Context(), "", l) }
	})
	on("GET", "/topics/{name}/subscriptions", func(x *exchange) func() (any, error) {
		l := x.name(message.Topic).listing()
		return func() (any, error) { return b.Subscriptions(x.Context(), x.address, l) }
	})
	on("DELETE", "/subscriptions/{id}", func(x *exchange) func() (any, error) {
		x.check = func() (any, error) { return b.CheckUnsubscribe(x.Context(), x.PathValue("id"), x.rights()) }
		return func() (any, error) { return b.Unsubscribe(x.Context(), x.PathValue("id"), x.rights()) }
	})
	on("GET", "/jobs", func(x *exchange) func() (any, error) {
		l := x.listing()
		return func() (any, error) { return b.Jobs(x.Context(), l) }
	})
	on("GET", "/connections", func(x *exchange) func() (any, error) {
		l := x.listing()
		return func() (any, error) { return b.Connections(x.Context(), l) }
	})
	on("POST", "/connections/{id}/close", func(x *exchange) func() (any, error) {
		x.need(access.Administer)
		closing := read[Closing](x)
		return func() (any, error) { return b.Disconnect(x.Context(), x.PathValue("id"), closing.Reason) }
	})
	on("GET", "/transactions", func(x *exchange) func() (any, error) {
		l := x.listing()
		return func() (any, error) { return b.Transactions(x.Context(), l) }
	})
	for verb, commit := range map[string]bool{"commit": true, "rollback": false} {
		on("POST", "/transactions/{id}/"+verb, func(x *exchange) func() (any, error) {
			x.need(access.Administer)
			return func() (any, error) { return b.Resolve(x.Context(), link.XID(x.PathValue("id")), commit) }
		})
	}
	return routes
}

func destinationRoutes(b Broker, scheme message.Scheme, on func(method, path string, r route)) {
	on("GET", "", func(x *exchange) func() (any, error) {
		l := x.listing()
		if address := dialect.ReadAddress(scheme, l.Filter); address.Scheme() == scheme {
			l.Filter = address.Name()
		}
		return func() (any, error) { return b.Destinations(x.Context(), scheme == message.Topic, l) }
	})
	on("GET", "/{name}", func(x *exchange) func() (any, error) {
		x.name(scheme).need(access.Monitor)
		return func() (any, error) { return b.Destination(x.Context(), x.address) }
	})
	on("PUT", "/{name}", func(x *exchange) func() (any, error) {
		x.name(scheme)
		x.may(access.Manage, x.address)
		read[struct{}](x) // Settings would otherwise be ignored in silence.
		return func() (any, error) { return b.Declare(x.Context(), x.address) }
	})
	on("DELETE", "/{name}", func(x *exchange) func() (any, error) {
		x.name(scheme)
		x.may(access.Manage, x.address)
		return func() (any, error) { return b.Delete(x.Context(), x.address) }
	})
	on("DELETE", "/{name}/jobs", cancelJobs(b, scheme))
	on("DELETE", "/{name}/jobs/{id}", cancelJobs(b, scheme))
	on("GET", "/{name}/consumers", func(x *exchange) func() (any, error) {
		l := x.name(scheme).listing()
		return func() (any, error) { return b.Consumers(x.Context(), x.address, l) }
	})
	on("POST", "/{name}/messages", func(x *exchange) func() (any, error) {
		x.name(scheme)
		x.may(access.Send, x.address)
		m := readOver(x, record.Blank())
		x.note(link.Forbidden, m.Vouch(access.Caller(x.Context())))
		return func() (any, error) { return b.Send(x.Context(), x.address, m) }
	})
}

func queueRoutes(b Broker, on func(method, path string, r route)) {
	on("GET", "/messages", func(x *exchange) func() (any, error) {
		x.name(message.Queue)
		x.may(access.Receive, x.address)
		browsing := Browsing{Selector: x.FormValue("selector"), After: x.FormValue("after"),
			Limit: x.number("limit", DefaultPage, 1, MaxPage), BodyBytes: x.number("body_bytes", defaultPreview, 0, MaxPreview)}
		return func() (any, error) { return b.Browse(x.Context(), x.address, browsing) }
	})
	on("GET", "/messages/{place}/body", downloadBody(b))
	for path, paused := range map[string]bool{"/pause": true, "/resume": false} {
		on("POST", path, func(x *exchange) func() (any, error) {
			x.name(message.Queue)
			x.may(access.Manage, x.address)
			return func() (any, error) { return b.Pause(x.Context(), x.address, paused) }
		})
	}
	for _, action := range []Action{Purging, Moving, Replaying} {
		clearing := func(x *exchange) func() (any, error) {
			x.name(message.Queue)
			x.may(access.Manage, x.address)
			s := read[Selection](x)
			c := Clearing{Action: action, Queue: x.address, Place: x.PathValue("place"), Selector: s.Selector, Limit: s.Limit, By: x.rights()}
			if s.To != "" {
				c.Target = x.destination(message.Queue, s.To)
				x.may(access.Send, c.Target)
			}
			x.check = func() (any, error) { return x.clear(b.CheckClear, c) }
			return func() (any, error) { return x.clear(b.Clear, c) }
		}
		on("POST", "/"+string(action), clearing)
		// A place is in the path, so that a caller who leaves it out by mistake does not clear the whole queue.
		on("POST", "/messages/{place}/"+string(action), clearing)
	}
}

func (r route) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	x := &exchange{Request: request, w: w}
	var document any
	answer := r(x)
	if x.fault == nil {
		document, x.fault = answer()
	}
	if refusal, ok := errors.AsType[*link.Error](x.fault); ok {
		reply(w, cmp.Or(statuses[refusal.Code], http.StatusConflict), failure{x.fault.Error()})
	} else if x.fault != nil {
		refuse(w, x.fault)
	} else if document != nil {
		reply(w, http.StatusOK, document)
	}
}

// clear streams its progress to a caller who accepts that, and then has nothing more to answer.
func (x *exchange) clear(work func(context.Context, Clearing, func(Outcome)) (Outcome, error), c Clearing) (any, error) {
	streaming := false
	report := func(o Outcome) {
		note(x.w, o)
		if strings.Contains(x.Header.Get("Accept"), lines) {
			streaming = true
			x.w.Header().Set("Content-Type", lines)
			_ = json.NewEncoder(x.w).Encode(o) // If the caller has gone, the context ends.
			_ = http.NewResponseController(x.w).Flush()
		}
	}
	outcome, err := work(x.Context(), c, report)
	if !streaming {
		note(x.w, outcome) // It counts even if it is an error.
		return outcome, err
	} else if err != nil {
		outcome.Error = err.Error()
	}
	report(outcome)
	return nil, nil
}

func (x *exchange) note(code link.Code, err error) {
	if x.fault == nil && err != nil {
		x.fault = link.Errorf(code, "%v", err)
	}
}

func (x *exchange) need(role access.Role) {
	x.note(link.Forbidden, access.Caller(x.Context()).Need(role))
}

func (x *exchange) may(right access.Right, address message.Address) {
	x.note(link.Forbidden, access.Caller(x.Context()).Check(right, address))
}

// rights is the caller without the password's hash, which has no need to travel.
func (x *exchange) rights() *access.User {
	user := *access.Caller(x.Context())
	user.Hash = ""
	return &user
}

func (x *exchange) name(scheme message.Scheme) *exchange {
	x.address = x.destination(scheme, x.PathValue("name"))
	return x
}

func (x *exchange) destination(kind message.Scheme, text string) message.Address {
	address, err := ReadAddressOf(kind, text)
	x.note(link.Invalid, err)
	return address
}

func (x *exchange) listing() Listing {
	x.need(access.Monitor)
	return Listing{Filter: x.FormValue("filter"), Sort: x.FormValue("sort"), After: x.FormValue("after"),
		Limit: x.number("limit", DefaultPage, 1, MaxPage), Reverse: x.number("reverse", 0, 0, 1) == 1}
}

func (x *exchange) number(key string, fallback, least, most int) int {
	text := x.FormValue(key)
	n, err := strconv.Atoi(cmp.Or(text, strconv.Itoa(fallback)))
	if err != nil || n < least || n > most {
		x.note(link.Invalid, link.Errorf(link.Invalid, "%s=%.40q is not a number from %d to %d", key, text, least, most))
	}
	return n
}

// read takes no unknown field, for a misspelt "selector" would purge everything.
func read[T any](x *exchange) T {
	var zero T
	return readOver(x, zero)
}

// readOver is read for a document whose fields have defaults.
func readOver[T any](x *exchange, document T) T {
	decoder := json.NewDecoder(http.MaxBytesReader(x.w, x.Body, maxRequest))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&document); err != nil && !errors.Is(err, io.EOF) {
		x.note(link.Invalid, link.Errorf(link.Invalid, "the request is not the JSON that %s/openapi.yaml describes: %v", Root, err))
	}
	if x.URL.RawQuery != "" {
		x.note(link.Invalid, errors.New("this request takes its arguments as JSON in the body, not in the URL"))
	}
	return document
}
