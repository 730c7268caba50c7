// Package sqlclient is the client of /sql behind `sluice sql`: for one query, a script or a prompt.
package sqlclient

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/sluicemq/sluice/internal/failover"
	"github.com/sluicemq/sluice/internal/redirect"
)

// Client asks the first of its servers that answers.
type Client struct {
	Servers []*url.URL // These are processes that keep history.
	Format  string     // This is one of ClickHouse's formats. A FORMAT clause in a query overrides it.
}

// Query runs one statement, and copies its result to out.
func (c Client) Query(ctx context.Context, query string, out io.Writer) error {
	return failover.Try(c.Servers, func(base *url.URL) error { return c.ask(ctx, base, query, out) })
}

func (c Client) ask(ctx context.Context, base *url.URL, query string, out io.Writer) error {
	address := base.JoinPath("sql")
	address.RawQuery = url.Values{"default_format": {c.Format}, "output_format_pretty_color": {"0"}}.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), strings.NewReader(query))
	if err != nil {
		return err
	}
	client := http.Client{Transport: redirect.KeepMethod{Next: http.DefaultClient.Transport}}
	response, err := client.Do(request)
	if err != nil {
		return failover.Unreachable(base, err, "start `sluice up`")
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return failure(base, response)
	}
	var end tail
	if _, err := io.Copy(io.MultiWriter(out, &end), response.Body); err != nil {
		return fmt.Errorf("the result is incomplete: %s", cmp.Or(exceptionIn(end), err.Error()))
	}
	return nil
}

func failure(base *url.URL, response *http.Response) error {
	if response.StatusCode == http.StatusNotFound && response.Header.Get("X-ClickHouse-Exception-Code") == "" {
		return failover.Next(fmt.Errorf("%s keeps no history, and reaches no collector: point --url at `sluice up` or `sluice collect`", base.Redacted()))
	}
	var text tail
	_, _ = io.Copy(&text, response.Body) // The text that has come says more than why the rest did not.
	var refusal struct{ Error string }
	_ = json.Unmarshal(text, &refusal) // Only Sluice's own refusals are JSON.
	return errors.New(cmp.Or(refusal.Error, exceptionIn(text), string(bytes.TrimSpace(text)), response.Status))
}

// exceptionIn finds ClickHouse's last error message in text.
func exceptionIn(text []byte) string {
	at := bytes.LastIndex(text, []byte("DB::Exception: "))
	if at < 0 {
		return ""
	}
	message, _, _ := strings.Cut(string(text[at+len("DB::Exception: "):]), " (version ")
	return strings.TrimSpace(message)
}

// tailLen holds any error message, which ClickHouse puts after the part of a result that it has sent.
const tailLen = 16 << 10

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-tailLen):]
	return len(p), nil
}
