package activemqweb

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/engine/admin"
)

const (
	jolokiaRoot = "/api/jolokia"
	maxBody     = 256 << 10
)

// jolokia answers with status 200 even when a request fails, as Jolokia does. The answer has the real status.
type jolokia struct{ broker admin.Broker }

type request struct {
	Type      string `json:"type"`
	MBean     string `json:"mbean,omitempty"`
	Attribute any    `json:"attribute,omitempty"` // It is a name, a list of names, or nil for all.
	Path      string `json:"path,omitempty"`
}

type answer struct {
	Request   request `json:"request"`
	Value     any     `json:"value,omitempty"`
	Timestamp int64   `json:"timestamp"`
	Status    int     `json:"status"`
	ErrorType string  `json:"error_type,omitempty"`
	Error     string  `json:"error,omitempty"`
}

// refusal is a failure for which Jolokia has a status and a Java exception.
type refusal struct {
	error
	status    int
	exception string
}

func invalid(format string, args ...any) error {
	return refusal{fmt.Errorf(format, args...), http.StatusBadRequest, "java.lang.IllegalArgumentException"}
}

func notFound(what, name string) error {
	return refusal{fmt.Errorf("the broker has no %.300q", name), http.StatusNotFound, "javax.management." + what + "NotFoundException"}
}

func (j jolokia) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	out := json.NewEncoder(w)
	requests, bulk, err := readRequests(w, r)
	if err != nil {
		_ = out.Encode(answerOf(request{}, nil, invalid("the body is no Jolokia request: %w", err)))
		return
	}
	// The answers are written one by one, since each may be long.
	if bulk {
		fmt.Fprint(w, "[")
		defer fmt.Fprint(w, "]")
	}
	beans := newBeans(r.Context(), j.broker)
	for i, q := range requests {
		if i > 0 {
			fmt.Fprint(w, ",")
		}
		value, err := q.run(beans)
		if out.Encode(answerOf(q, value, err)) != nil {
			return
		}
	}
}

func answerOf(q request, value any, err error) answer {
	a := answer{Request: q, Timestamp: time.Now().Unix(), Status: http.StatusOK}
	if err == nil {
		a.Value = value
		return a
	}
	failure, known := errors.AsType[refusal](err)
	if !known {
		failure = refusal{err, http.StatusServiceUnavailable, "java.io.IOException"}
	}
	a.Status, a.ErrorType, a.Error = failure.status, failure.exception, err.Error()
	return a
}

// In a path, an exclamation mark takes the next character as it is, even a slash.
var (
	pathPart = regexp.MustCompile(`(?s)(?:!.|[^/])+`)
	escaped  = regexp.MustCompile(`(?s)!(.)`)
)

func readRequests(w http.ResponseWriter, r *http.Request) (requests []request, bulk bool, err error) {
	if r.Method != http.MethodPost {
		return []request{requestIn(strings.TrimPrefix(r.URL.Path, jolokiaRoot))}, false, nil
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		return nil, false, err
	}
	if bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		err = json.Unmarshal(body, &requests)
		return requests, true, err
	}
	requests = make([]request, 1)
	return requests, false, json.Unmarshal(body, &requests[0])
}

// requestIn reads a path such as /read/MBEAN/ATTRIBUTE,ATTRIBUTE.
func requestIn(path string) request {
	var parts [4]string
	for i, part := range pathPart.FindAllString(path, len(parts)) {
		parts[i] = escaped.ReplaceAllString(part, "$1")
	}
	q := request{Type: cmp.Or(parts[0], "version"), MBean: parts[1], Path: parts[3]}
	if strings.Contains(parts[2], ",") {
		q.Attribute = strings.Split(parts[2], ",")
	} else if parts[2] != "" {
		q.Attribute = parts[2]
	}
	return q
}

func (q request) run(all *beans) (any, error) {
	kind := strings.ToLower(q.Type)
	switch kind {
	case "version":
		return map[string]any{"agent": "2.0.0", "protocol": "7.2", "info": map[string]string{"product": "Sluice"}}, nil
	case "read", "search":
	default:
		err := fmt.Errorf("only read, search and version are answered, and not %.40q: use /api/v1", q.Type)
		return nil, refusal{err, http.StatusForbidden, "java.lang.SecurityException"}
	}
	name, err := parseName(q.MBean)
	if err != nil {
		return nil, err
	}
	found, err := all.find(name)
	switch {
	case err != nil:
		return nil, err
	case kind == "search":
		return append([]string{}, slices.Sorted(maps.Keys(found))...), nil
	case len(found) == 0:
		return nil, notFound("Instance", q.MBean)
	case q.Path != "":
		return nil, notFound("Attribute", q.Path)
	}
	return q.read(found, name.isPattern())
}

// read leaves out the attributes that Sluice lacks, so that a tool which asks for many still gets the others.
func (q request) read(found map[string]attributes, byName bool) (any, error) {
	wanted, single := q.wanted()
	values := map[string]attributes{}
	for name, all := range found {
		picked := maps.Clone(all)
		maps.DeleteFunc(picked, func(key string, _ any) bool { return len(wanted) > 0 && !slices.Contains(wanted, key) })
		switch {
		case len(picked) == 0:
		case byName:
			values[name] = picked
		case single:
			return picked[wanted[0]], nil
		default:
			return picked, nil
		}
	}
	if len(values) == 0 {
		return nil, notFound("Attribute", strings.Join(wanted, ","))
	}
	return values, nil
}

func (q request) wanted() (names []string, single bool) {
	switch given := q.Attribute.(type) {
	case string:
		return []string{given}, true
	case []string:
		return given, false
	case []any:
		for _, name := range given {
			names = append(names, fmt.Sprint(name))
		}
	}
	return names, false
}
