package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/sluicemq/sluice/internal/failover"
)

// PathOf is the path below Root of a named thing, such as a connection.
func PathOf(list, name string) string {
	return "/" + list + "/" + strings.ReplaceAll(url.PathEscape(name), ".", "%2E") // Dots are escaped, or ".." would climb the path.
}

// Open makes a request to a path below Root, and returns the body of its answer. A change goes on to the next
// URL only if it cannot have reached the one before.
func (c Client) Open(ctx context.Context, method, path string, document any) (body io.ReadCloser, err error) {
	var text []byte
	if document != nil {
		text, _ = json.Marshal(document) // The API's documents are plain data, which always encodes.
	}
	err = failover.Try(c.URLs, func(base *url.URL) error {
		request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(base.String(), "/")+Root+path, bytes.NewReader(text))
		if err != nil {
			return err
		}
		request.Header.Set("Accept", "application/json, "+lines)
		response, err := http.DefaultClient.Do(request)
		if failed, ok := errors.AsType[*net.OpError](err); err != nil && (method == http.MethodGet || ok && failed.Op == "dial") {
			return failover.Unreachable(base, err, "start a node or a gateway")
		} else if err != nil {
			return err
		} else if response.StatusCode == http.StatusOK {
			body = response.Body
			return nil
		}
		defer response.Body.Close()
		var answer failure
		if json.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(&answer) != nil || answer.Error == "" {
			return failover.Next(fmt.Errorf("%s serves no broker API (%s): point --url at a node or a gateway", base.Redacted(), response.Status))
		} else if response.StatusCode == http.StatusServiceUnavailable && method == http.MethodGet {
			return failover.Next(errors.New(answer.Error))
		}
		return errors.New(answer.Error)
	})
	return body, err
}

// Ask is Open for an answer that is one document.
func Ask[T any](ctx context.Context, c Client, method, path string, document any) (answer T, err error) {
	body, err := c.Open(ctx, method, path, document)
	if err != nil {
		return answer, err
	}
	defer body.Close()
	if err := json.NewDecoder(body).Decode(&answer); err != nil {
		return answer, fmt.Errorf("the answer is not Sluice's: point --url at a node or a gateway (%w)", err)
	}
	return answer, nil
}

// Clear calls Broker.Clear on the server.
func (c Client) Clear(ctx context.Context, what Clearing, progress func(Outcome)) (o Outcome, err error) {
	path := DestinationPath(what.Queue)
	if what.Place != "" {
		path += PathOf("messages", what.Place)
	}
	body, err := c.Open(ctx, http.MethodPost, path+"/"+string(what.Action), Selection{Selector: what.Selector, Limit: what.Limit, To: string(what.Target)})
	if err != nil {
		return o, err
	}
	defer body.Close()
	for decoder := json.NewDecoder(body); ; progress(o) {
		switch err := decoder.Decode(&o); {
		case err != nil:
			return o, fmt.Errorf("the %s was cut off after at least %d messages; run it again for the rest (%w)", what.Action, o.Count, err)
		case o.Error != "":
			return o, errors.New(o.Error)
		case o.Done:
			return o, nil
		}
	}
}
