package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sluicemq/sluice/internal/failover"
)

const (
	statusPatience = 3 * time.Second
	changePatience = 15 * time.Second // This is longer than the server waits for a leader.
	maxAnswer      = 16 << 20
)

// Client uses the API of the first of several nodes or gateways that answers.
type Client struct{ URLs []*url.URL }

// Status asks how the cluster is.
func (c Client) Status(ctx context.Context) (Status, error) {
	return call(ctx, c, statusPatience, http.MethodGet, Path, "", isStatus)
}

// Steer calls Cluster.Steer on the server.
func (c Client) Steer(ctx context.Context, member string, course Course) (Status, error) {
	route := routes[course]
	return call(ctx, c, changePatience, route.method, Path+"/members/"+url.PathEscape(member)+route.suffix, "", isStatus)
}

func isStatus(s Status) bool { return s.Members != nil }

// call returns the document that a request is answered with. The function ours tells it from another server's JSON.
func call[T any](ctx context.Context, c Client, patience time.Duration, method, path, body string, ours func(T) bool) (document T, err error) {
	err = failover.Try(c.URLs, func(base *url.URL) error {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(base.String(), "/")+path, strings.NewReader(body))
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return failover.Unreachable(base, err, "start a node or a gateway")
		}
		defer response.Body.Close()
		var answer failure
		text, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
		if errors.Join(err, json.Unmarshal(text, &answer), json.Unmarshal(text, &document)) != nil || answer.Error == "" && !ours(document) {
			return failover.Next(fmt.Errorf("%s serves no cluster API (%s): point --url at a node or a gateway", base.Redacted(), response.Status))
		}
		switch {
		case response.StatusCode == http.StatusServiceUnavailable:
			return failover.Next(errors.New(answer.Error))
		case answer.Error != "":
			return errors.New(answer.Error)
		}
		return nil
	})
	return document, err
}
