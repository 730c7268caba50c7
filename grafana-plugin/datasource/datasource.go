// Package datasource answers Grafana from Sluice's history: ready queries as package charts defines them, and
// raw SQL. Every query is read-only, and neither a filter's nor a variable's value becomes part of its SQL.
package datasource

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/grafana/grafana-plugin-sdk-go/backend"
	"github.com/grafana/grafana-plugin-sdk-go/backend/instancemgmt"
	"github.com/grafana/grafana-plugin-sdk-go/data"

	"github.com/sluicemq/sluice/dashboards/charts"
)

const maxRawRows = 100_000

// Datasource is one data source, as it is configured in Grafana.
type Datasource struct {
	settings settings
	history  *charts.History
	// unusable says what is wrong with the settings. Grafana would hide an error from New behind its own.
	unusable error
}

// New is the SDK's factory of instances.
func New(_ context.Context, given backend.DataSourceInstanceSettings) (instancemgmt.Instance, error) {
	d := &Datasource{}
	d.settings, d.unusable = readSettings(given)
	if d.unusable == nil {
		d.history, d.unusable = charts.Open(d.settings.options)
	}
	return d, nil
}

// Dispose ends the connections once the settings have changed.
func (d *Datasource) Dispose() {
	if d.history != nil {
		_ = d.history.Close() // Nothing was written, so nothing can be lost.
	}
}

// query is a ready query or, if its kind is "sql", a statement.
type query struct {
	charts.Query
	SQL       string              `json:"sql"`
	Format    string              `json:"format"`    // Any format but "series" gives a table.
	Variables map[string][]string `json:"variables"` // These are the values of the dashboard's variables that the SQL uses.
}

// QueryData answers each query, or says why not.
func (d *Datasource) QueryData(ctx context.Context, request *backend.QueryDataRequest) (*backend.QueryDataResponse, error) {
	response := backend.NewQueryDataResponse()
	for _, q := range request.Queries {
		frames, err := d.answer(ctx, q)
		if err != nil {
			response.Responses[q.RefID] = backend.ErrDataResponseWithSource(backend.StatusBadRequest, backend.ErrorSourceDownstream, d.settings.explain(err))
		} else {
			response.Responses[q.RefID] = backend.DataResponse{Frames: frames}
		}
	}
	return response, nil
}

func (d *Datasource) answer(ctx context.Context, asked backend.DataQuery) (data.Frames, error) {
	if d.unusable != nil {
		return nil, d.unusable
	}
	var q query
	if err := json.Unmarshal(asked.JSON, &q); err != nil {
		return nil, fmt.Errorf("the query is malformed: %w", err)
	}
	r := charts.Range{From: asked.TimeRange.From, To: asked.TimeRange.To, Step: asked.Interval, Points: int(asked.MaxDataPoints)}
	if q.Kind == "sql" {
		return d.answerSQL(ctx, q, r)
	}
	metric, err := q.Find()
	if err != nil {
		return nil, err
	}
	result, err := d.history.Run(ctx, q.Query, r)
	switch {
	case err != nil:
		return nil, err
	case metric.Table:
		return data.Frames{withHeadings(tableFrame(result))}, nil
	case q.Latest:
		return numberFrames(result), nil
	}
	return seriesFrames(result), nil
}

func (d *Datasource) answerSQL(ctx context.Context, q query, r charts.Range) (data.Frames, error) {
	s, err := expand(q.SQL, q.Variables, r)
	if err != nil {
		return nil, err
	}
	result, err := d.history.Select(ctx, s.text.String(), s.values, maxRawRows)
	if err != nil {
		return nil, err
	}
	if q.Format != "series" {
		return data.Frames{tableFrame(result)}, nil
	}
	frame, err := wideFrame(result, s.step)
	return data.Frames{frame}, err
}

// CallResource gives the query editor the kinds of query.
func (d *Datasource) CallResource(_ context.Context, request *backend.CallResourceRequest, sender backend.CallResourceResponseSender) error {
	if request.Path != "kinds" {
		return sender.Send(&backend.CallResourceResponse{Status: http.StatusNotFound})
	}
	body, err := json.Marshal(charts.Kinds)
	if err != nil {
		return err
	}
	return sender.Send(&backend.CallResourceResponse{Status: http.StatusOK, Headers: map[string][]string{"Content-Type": {"application/json"}}, Body: body})
}

// CheckHealth passes if the history can be read and is being written.
func (d *Datasource) CheckHealth(ctx context.Context, _ *backend.CheckHealthRequest) (*backend.CheckHealthResult, error) {
	watched, err := d.watchedBrokers(ctx)
	if err != nil {
		return &backend.CheckHealthResult{Status: backend.HealthStatusError, Message: d.settings.explain(err)}, nil
	}
	return &backend.CheckHealthResult{Status: backend.HealthStatusOk, Message: "Reading the history of " + strings.Join(watched, ", ")}, nil
}

func (d *Datasource) watchedBrokers(ctx context.Context) (watched []string, err error) {
	if d.unusable != nil {
		return nil, d.unusable
	}
	result, err := d.history.Select(ctx, "SELECT broker, watched, last_poll FROM brokers ORDER BY last_poll DESC", nil, charts.MaxRows)
	if exception, ok := errors.AsType[*clickhouse.Exception](err); ok && exception.Code == unknownTable {
		return nil, errors.New("database sluice lacks the view brokers: start a collector of the plugin's version, which makes it")
	} else if err != nil {
		return nil, err
	}
	if len(result.Columns) == 0 || len(result.Columns[0].Values) == 0 {
		return nil, notObserved("yet")
	}
	brokers, flags, polls := result.Columns[0].Values, result.Columns[1].Values, result.Columns[2].Values
	for i, broker := range brokers {
		if flags[i] == 1.0 {
			watched = append(watched, fmt.Sprint(broker))
		}
	}
	if len(watched) == 0 {
		return nil, notObserved("since " + polls[0].(time.Time).Format(time.RFC3339))
	}
	return watched, nil
}

func notObserved(since string) error {
	return fmt.Errorf("the history can be read, but no broker has been observed %s: see the collector's /readyz", since)
}
