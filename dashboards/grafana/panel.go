package main

import (
	"fmt"
	"slices"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/cog/variants"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"

	"github.com/sluicemq/sluice/dashboards/charts"
)

type links = []cog.Builder[dashboard.DashboardLink]

// panelBuilder is what the builders of all looks have in common.
type panelBuilder[B any] interface {
	Id(uint32) B
	Title(string) B
	Description(string) B
	Span(uint32) B
	Datasource(common.DataSourceRef) B
	WithTarget(cog.Builder[variants.Dataquery]) B
	NoValue(string) B
}

func newPanel(id uint32, p charts.Panel, d charts.Dashboard) (cog.Builder[dashboard.Panel], error) {
	metric, err := p.Queries[0].Find()
	if err != nil {
		return nil, fmt.Errorf("panel %q: %w", p.Title, err)
	}
	switch p.Look {
	case charts.Stat:
		return describe(newStat(p, metric), id, p, d), nil
	case charts.Table:
		return describe(newTable(d), id, p, d), nil
	}
	return describe(newChart(p, metric), id, p, d), nil
}

func describe[B panelBuilder[B]](b B, id uint32, p charts.Panel, d charts.Dashboard) B {
	for i, q := range p.Queries {
		b.WithTarget(newTarget(i, q, d.Variables))
	}
	if p.Empty != "" {
		b.NoValue(p.Empty)
	}
	return b.Id(id).Title(p.Title).Description(p.Description).Span(uint32(p.Width)).Datasource(source)
}

// statLinks says which dashboard tells more about a figure, by the kind of its query.
var statLinks = map[string]string{"throughput": "throughput", "connections": "connections", "zombies": "connections", "cluster": "cluster"}

func newStat(p charts.Panel, metric charts.Metric) *stat.PanelBuilder {
	b := stat.NewPanelBuilder().Height(4).Unit(string(metric.Unit)).GraphMode(common.BigValueGraphModeNone).Orientation(common.VizOrientationAuto).
		ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"last"}).Values(metric.Table)).
		Text(common.NewVizTextDisplayOptionsBuilder().ValueSize(30))
	calm := []dashboard.Threshold{{Color: "text"}}
	if p.Warning != 0 || p.Critical != 0 {
		// From zero, so that having no value does not look well.
		calm = append(calm, dashboard.Threshold{Value: new(0.0), Color: "green"})
	}
	b.Thresholds(thresholds(p, calm...))
	if name, has := statLinks[p.Queries[0].Kind]; has {
		b.DataLinks(links{link("Details", name, "${broker:queryparam}")})
	}
	return b
}

func newChart(p charts.Panel, metric charts.Metric) *timeseries.PanelBuilder {
	b := timeseries.NewPanelBuilder().Height(8).Unit(string(metric.Unit)).AxisSoftMin(0).AxisSoftMax(1).
		ColorScheme(dashboard.NewFieldColorBuilder().Mode(dashboard.FieldColorModeIdPaletteClassic)).
		LineWidth(2).FillOpacity(8).ShowPoints(common.VisibilityModeAuto).SpanNulls(common.BoolOrFloat64{Bool: new(false)}).
		Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom)).
		Tooltip(common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).Sort(common.SortOrderDescending))
	switch p.Look {
	case charts.Stacked:
		b.Stacking(common.NewStackingConfigBuilder().Mode(common.StackingModeNormal)).FillOpacity(35).LineWidth(1)
	case charts.Bars:
		b.DrawStyle(common.GraphDrawStyleBars).FillOpacity(60).LineWidth(0).Stacking(common.NewStackingConfigBuilder().Mode(common.StackingModeNormal))
	}
	if p.Warning != 0 || p.Critical != 0 {
		b.Thresholds(thresholds(p, dashboard.Threshold{Color: "transparent"})).ThresholdsStyle(common.NewGraphThresholdsStyleConfigBuilder().Mode(common.GraphThresholdsStyleModeDashed))
	}
	if metric.Each == "destination" && !p.Queries[0].Total {
		b.DataLinks(links{queueLink("${__field.labels.broker:percentencode}", "${__field.labels.destination:percentencode}")})
	}
	return b
}

func queueLink(broker, destination string) *dashboard.DashboardLinkBuilder {
	return link("Open this queue", "queue", "var-broker="+broker+"&var-destination="+destination)
}

// widths leave a table's room to the columns that hold sentences.
var widths = []struct {
	columns string
	pixels  int
}{{"broker", 120}, {"time|since|began", 200}, {"rule|peer|connections|usual.life", 160}, {"destination|subject", 260}, {"detail", 380}}

func newTable(d charts.Dashboard) *table.PanelBuilder {
	b := table.NewPanelBuilder().Height(8).CellHeight(common.TableCellHeightSm).MinWidth(90)
	for _, w := range widths {
		b.OverrideByRegexp("/^("+w.columns+")$/i", []dashboard.DynamicConfigValue{{Id: "custom.width", Value: w.pixels}})
	}
	if !slices.Contains(d.Variables, charts.Variable{Filter: "destination", Single: true}) {
		open, _ := queueLink("${__data.fields.broker:percentencode}", "${__value.raw:percentencode}").Build() // Nothing in this link can fail to build.
		b.OverrideByName("destination", []dashboard.DynamicConfigValue{{Id: "links", Value: []dashboard.DashboardLink{open}}})
	}
	return b
}

func thresholds(p charts.Panel, steps ...dashboard.Threshold) *dashboard.ThresholdsConfigBuilder {
	if p.Warning != 0 {
		steps = append(steps, dashboard.Threshold{Value: &p.Warning, Color: "orange"})
	}
	if p.Critical != 0 {
		steps = append(steps, dashboard.Threshold{Value: &p.Critical, Color: "red"})
	}
	return dashboard.NewThresholdsConfigBuilder().Mode(dashboard.ThresholdsModeAbsolute).Steps(steps)
}
