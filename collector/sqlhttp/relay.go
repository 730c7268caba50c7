package sqlhttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/sluicemq/sluice/collector/chconn"
	"github.com/sluicemq/sluice/internal/redirect"
)

const (
	exceptionCodeHeader = "X-ClickHouse-Exception-Code"
	// exceptionTagHeader holds the word that frames an error in the midst of a result.
	exceptionTagHeader = "X-ClickHouse-Exception-Tag"
)

var relayedHeaders = []string{
	"Content-Type", "X-ClickHouse-Format", "X-ClickHouse-Timezone", "X-ClickHouse-Summary", "X-ClickHouse-Query-Id",
	exceptionCodeHeader, exceptionTagHeader,
}

// relay passes a query to a server's own HTTP interface, and its answer back untouched.
type relay struct {
	options clickhouse.Options
	client  *http.Client
	conn    *chconn.Conn // It has just screened the query, and so knows an address that answers.
}

func newRelay(options clickhouse.Options, conn *chconn.Conn) *relay {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: options.TLS, DisableKeepAlives: true}
	if options.HTTPProxyURL != nil {
		transport.Proxy = http.ProxyURL(options.HTTPProxyURL)
	}
	if options.DialContext != nil {
		transport.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
			return options.DialContext(ctx, address)
		}
	}
	return &relay{options, &http.Client{Transport: redirect.KeepMethod{Next: transport}}, conn}
}

func (r *relay) answer(ctx context.Context, w http.ResponseWriter, q request) error {
	var (
		response *http.Response
		err      error
	)
	for _, host := range r.conn.Addresses() {
		response, err = r.ask(ctx, host, q)
		if err == nil {
			break
		}
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.Header.Get(exceptionCodeHeader) == strconv.Itoa(memoryLimitExceeded) {
		text, _ := io.ReadAll(io.LimitReader(response.Body, maxQueryLen)) // The code alone still says what went wrong.
		return &clickhouse.Exception{Code: memoryLimitExceeded, Message: string(text)}
	}
	for _, name := range relayedHeaders {
		if value := response.Header.Get(name); value != "" {
			w.Header().Set(name, value)
		}
	}
	w.WriteHeader(response.StatusCode)
	if _, err := io.Copy(w, response.Body); err != nil {
		abort(w)
	}
	return nil
}

func (r *relay) ask(ctx context.Context, host string, q request) (*http.Response, error) {
	q.parameters.Set("database", r.options.Auth.Database)
	for name, value := range q.limits {
		q.parameters.Set(name, fmt.Sprint(value))
	}
	address := url.URL{Scheme: "http", Host: host, Path: r.options.HttpUrlPath, RawQuery: q.parameters.Encode()}
	if r.options.TLS != nil {
		address.Scheme = "https"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), strings.NewReader(q.text))
	if err != nil {
		return nil, err
	}
	if user := r.options.Auth; user.Username != "" {
		request.SetBasicAuth(user.Username, user.Password)
	}
	return r.client.Do(request)
}

// abort breaks off an answer that has begun, so that no client takes a part for the whole.
func abort(w http.ResponseWriter) {
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}
