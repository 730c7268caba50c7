package chdb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
)

const stallLimit = 2 * time.Minute // A mirror may fetch the whole package before it answers.

// registry is where the user's npm would get packages.
func registry(ctx context.Context) (*url.URL, error) {
	address := cmp.Or(os.Getenv("npm_config_registry"), os.Getenv("NPM_CONFIG_REGISTRY"))
	if address == "" {
		out, err := exec.CommandContext(ctx, "npm", "config", "get", "registry").Output()
		if err != nil {
			return nil, fmt.Errorf("it comes from an npm registry, and npm does not name one (%w): install npm, or set NPM_CONFIG_REGISTRY", err)
		}
		address = strings.TrimSpace(string(out))
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("the npm registry setting is not a URL")
	}
	return parsed, nil
}

func (s *Server) download(ctx context.Context, r release) (io.ReadCloser, error) {
	base, err := registry(ctx)
	if err != nil {
		return nil, err
	}
	address := base.JoinPath("@chdb", r.name, "-", r.name+"-"+version+".tgz")
	ctx, cancel := context.WithCancelCause(ctx)
	t := &transfer{cancel: cancel, stalled: time.AfterFunc(stallLimit, func() {
		cancel(fmt.Errorf("%s has sent nothing for %v", address.Host, stallLimit))
	})}
	t.body, err = get(ctx, address)
	if err != nil {
		t.stalled.Stop()
		cancel(nil)
		return nil, err
	}
	megabytes := (r.size + 5e5) / 1e6
	s.config.Log.Info("downloading ClickHouse, once", "from", address.Redacted(), "megabytes", megabytes)
	s.setState(fmt.Errorf("it is being downloaded (%d MB, once)", megabytes))
	t.bar = progressbar.NewOptions64(r.size, progressbar.OptionSetWriter(cmp.Or(s.config.Progress, io.Discard)),
		progressbar.OptionSetDescription("ClickHouse"), progressbar.OptionShowBytes(true), progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	return t, nil
}

func get(ctx context.Context, address *url.URL) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, fmt.Errorf("%s answers %s", address.Redacted(), response.Status)
	}
	return response.Body, nil
}

// transfer shows a download's progress, and ends it when it stalls.
type transfer struct {
	body    io.ReadCloser
	bar     *progressbar.ProgressBar
	stalled *time.Timer
	cancel  context.CancelCauseFunc
}

func (t *transfer) Read(p []byte) (int, error) {
	n, err := t.body.Read(p)
	t.stalled.Reset(stallLimit)
	_ = t.bar.Add(n)
	return n, err
}

func (t *transfer) Close() error {
	t.stalled.Stop()
	t.cancel(nil)
	_ = t.bar.Clear()
	return t.body.Close()
}
