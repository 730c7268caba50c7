package alert

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/sluicemq/sluice/collector/history"
	"github.com/sluicemq/sluice/internal/redirect"
)

const (
	// repeatInterval is well within the five minutes after which Alertmanager resolves an alert by itself.
	repeatInterval = time.Minute
	retryInterval  = 2 * time.Second
	postLimit      = 10 * time.Second
)

// Webhook posts alerts in the form that Alertmanager's /api/v2/alerts takes.
type Webhook struct {
	address *url.URL
	log     *slog.Logger
	changed chan struct{}

	mu     sync.Mutex
	alerts map[[3]string]history.Alert // These are the firing alerts, and resolved ones until they are delivered.
}

// NewWebhook checks the address. Since that may hold a secret, errors and logs show only its host.
func NewWebhook(address string, log *slog.Logger) (*Webhook, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("--alert-webhook is malformed: write it like http://alertmanager:9093/api/v2/alerts")
	}
	return &Webhook{address: u, log: log.With("webhook", u.Host), changed: make(chan struct{}, 1), alerts: map[[3]string]history.Alert{}}, nil
}

// update never blocks. A nil Webhook ignores it.
func (w *Webhook) update(a history.Alert) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if k := [3]string{a.Broker, a.Rule, a.Subject}; a.State == Resolved && len(w.alerts) > maxQueued {
		delete(w.alerts, k) // Alertmanager ends an alert that is not repeated.
	} else {
		w.alerts[k] = a
	}
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// Run posts all the alerts at each change and once a minute, until ctx ends.
func (w *Webhook) Run(ctx context.Context) {
	for pause := repeatInterval; ; {
		select {
		case <-ctx.Done():
			return
		case <-w.changed:
		case <-time.After(pause):
		}
		err := w.deliver(ctx)
		switch failing := pause == retryInterval; {
		case err != nil && !failing && ctx.Err() == nil:
			w.log.Warn("cannot deliver alerts; retrying", "error", err)
			pause = retryInterval
		case err == nil && failing:
			w.log.Info("alerts are delivered again")
			pause = repeatInterval
		}
	}
}

type postedAlert struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	StartsAt    time.Time         `json:"startsAt"`
	EndsAt      time.Time         `json:"endsAt,omitzero"`
}

func (w *Webhook) deliver(ctx context.Context) error {
	w.mu.Lock()
	sent := maps.Clone(w.alerts)
	w.mu.Unlock()
	if len(sent) == 0 {
		return nil
	}
	var body []postedAlert
	for _, a := range sent {
		p := postedAlert{
			Labels:      map[string]string{"alertname": a.Rule, "broker": a.Broker, "subject": a.Subject},
			Annotations: map[string]string{"summary": a.Summary}, StartsAt: a.Since,
		}
		if a.State == Resolved {
			p.EndsAt = a.Time
			if a.Time.Before(a.Since) { // The clock has been set back, and Alertmanager refuses an end before the start.
				p.StartsAt = a.Time
			}
		}
		body = append(body, p)
	}
	if err := w.post(ctx, body); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.alerts, func(k [3]string, a history.Alert) bool { return a.State == Resolved && a == sent[k] })
	return nil
}

func (w *Webhook) post(ctx context.Context, alerts []postedAlert) error {
	body, err := json.Marshal(alerts)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, postLimit)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.address.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	client := http.Client{Transport: redirect.KeepMethod{}}
	response, err := client.Do(request)
	if err != nil {
		return cmp.Or(errors.Unwrap(err), err) // The inner error leaves out the address, which may hold a secret.
	}
	defer response.Body.Close()
	switch status := response.StatusCode; {
	case status/100 == 2:
		return nil
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		return fmt.Errorf("it answers %s: check the path, which for Alertmanager is /api/v2/alerts", response.Status)
	case status == http.StatusBadRequest:
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 200)) // The status is still worth reporting without it.
		return fmt.Errorf("it answers %s: %s", response.Status, bytes.TrimSpace(reason))
	}
	return fmt.Errorf("it answers %s", response.Status)
}
