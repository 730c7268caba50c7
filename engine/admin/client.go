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
	changePatience = 15 * time.Second // longer than the server waits for a leader
	maxAnswer      = 16 << 20
)

// Client uses the API of the first of several nodes or gateways that answers.
type Client struct{ URLs []*url.URL }

// Status asks how the cluster is.
func (c Client) Status(ctx context.Context) (Status, error) {
	return c.call(ctx, statusPatience, http.MethodGet, Path)
}

// Steer is that of Cluster.
func (c Client) Steer(ctx context.Context, member string, course Course) (Status, error) {
	route := routes[course]
	return c.call(ctx, changePatience, route.method, Path+"/members/"+url.PathEscape(member)+route.suffix)
}

func (c Client) call(ctx context.Context, patience time.Duration, method, path string) (status Status, err error) {
	err = failover.Try(c.URLs, func(base *url.URL) error {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(base.String(), "/")+path, nil)
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return failover.Unreachable(base, err, "start a node or a gateway")
		}
		defer response.Body.Close()
		var answer struct {
			Status
			failure
		}
		if json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(&answer) != nil || answer.Error == "" && answer.Members == nil {
			return failover.Next(fmt.Errorf("%s serves no cluster API (%s): point --url at a node or a gateway", base.Redacted(), response.Status))
		}
		status = answer.Status
		switch {
		case response.StatusCode == http.StatusServiceUnavailable:
			return failover.Next(errors.New(answer.Error))
		case answer.Error != "":
			return errors.New(answer.Error)
		}
		return nil
	})
	return status, err
}
