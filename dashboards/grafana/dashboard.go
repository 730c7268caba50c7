package main

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/cog/variants"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"

	"github.com/sluicemq/sluice/dashboards/charts"
)

const pluginID = "sluicemq-sluice-datasource"

var source = common.DataSourceRef{Type: new(pluginID), Uid: new("${datasource}")}

// target is a query of our data source, and its own builder.
type target struct {
	RefID string `json:"refId"`
	charts.Query
}

func (target) ImplementsDataqueryVariant()            {}
func (target) DataqueryType() string                  { return pluginID }
func (t target) Equals(other variants.Dataquery) bool { return reflect.DeepEqual(t, other) }
func (t target) Build() (variants.Dataquery, error)   { return t, t.Validate() }

func (t target) Validate() error {
	_, err := t.Find()
	return err
}

// newTarget narrows a query by those of the dashboard's variables that its metric heeds.
func newTarget(index int, q charts.Query, variables []charts.Variable) target {
	metric, _ := q.Find() // Validate reports a wrong query.
	filters := charts.Filters{}
	for _, v := range variables {
		if slices.Contains(metric.Filters, v.Filter) {
			filters[v.Filter] = []string{"$" + v.Filter}
		}
	}
	maps.Copy(filters, q.Filters)
	q.Filters = filters
	return target{string(rune('A' + index)), q}
}

//nolint:staticcheck // The classic model is the one that every Grafana provisions from a file.
func newDashboard(d charts.Dashboard) (*dashboard.DashboardBuilder, error) {
	b := dashboard.NewDashboardBuilder("Sluice: "+d.Title).Uid("sluice-"+d.Name).Description(d.Description).Tags([]string{"sluice"}).
		Time("now-1h", "now").Refresh("30s").Tooltip(dashboard.DashboardCursorSyncCrosshair).
		WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type(pluginID))
	for _, other := range charts.Dashboards {
		if other.Name != d.Name {
			b.Link(link(other.Title, other.Name, "${broker:queryparam}"))
		}
	}
	for i, v := range d.Variables {
		b.WithVariable(newVariable(v, d.Variables[:i]))
	}
	for _, a := range annotations {
		b.Annotation(dashboard.NewAnnotationQueryBuilder().Name(a.name).IconColor(a.colour).Enable(a.shown).Datasource(source).
			Target(newTarget(0, a.query, d.Variables)))
	}
	for i, p := range d.Panels {
		panel, err := newPanel(uint32(i+1), p, d)
		if err != nil {
			return nil, err
		}
		b.WithPanel(panel)
	}
	return b, nil
}

var annotations = []struct {
	name, colour string
	shown        bool
	query        charts.Query
}{
	{"Alerts", "red", true, charts.Query{Kind: "alerts", Metric: "annotations"}},
	{"Gaps", "gray", true, charts.Query{Kind: "cluster", Metric: "annotations"}},
	{"Events", "blue", false, charts.Query{Kind: "events", Metric: "annotations", Filters: charts.Filters{
		"event": {"destination_created", "destination_removed", "consumer_added", "consumer_removed", "slow_consumer", "full"},
	}}},
}

func newVariable(v charts.Variable, earlier []charts.Variable) *dashboard.QueryVariableBuilder {
	q := newTarget(0, charts.Query{Kind: "names", Metric: v.Filter}, earlier)
	b := dashboard.NewQueryVariableBuilder(v.Filter).Label(strings.ToUpper(v.Filter[:1]) + v.Filter[1:]).Datasource(source).
		Query(dashboard.StringOrMap{Map: map[string]any{"refId": q.RefID, "kind": q.Kind, "metric": q.Metric, "filters": q.Filters}}).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged)
	if v.Single {
		// Each time that Grafana lists the values anew, it swaps a chosen one that is not among them for the first.
		return b.Refresh(dashboard.VariableRefreshOnDashboardLoad)
	}
	all := dashboard.VariableOption{
		Text: dashboard.StringOrArrayOfString{String: new("All")}, Value: dashboard.StringOrArrayOfString{String: new("$__all")},
	}
	return b.Multi(true).IncludeAll(true).AllValue(charts.Everything).Current(all)
}

// link opens another dashboard on the same time range and data source.
func link(title, name, variables string) *dashboard.DashboardLinkBuilder {
	return dashboard.NewDashboardLinkBuilder(title).Type(dashboard.DashboardLinkTypeLink).Icon("dashboard").
		Url("/d/sluice-" + name + "?${__url_time_range}&${datasource:queryparam}&" + variables)
}
