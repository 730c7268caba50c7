package datasource

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/grafana/grafana-plugin-sdk-go/data"

	"github.com/sluicemq/sluice/dashboards/charts"
)

func meta(result charts.Result, frameType data.FrameType) *data.FrameMeta {
	m := &data.FrameMeta{Type: frameType, TypeVersion: data.FrameTypeVersion{0, 1}, ExecutedQueryString: result.SQL}
	if result.Notice != "" {
		m.Notices = []data.Notice{{Severity: data.NoticeSeverityInfo, Text: result.Notice}}
	}
	return m
}

func valueFields(result charts.Result) (fields []*data.Field) {
	for _, s := range result.Series {
		fields = append(fields, data.NewField("value", s.Labels, s.Values).SetConfig(&data.FieldConfig{DisplayNameFromDS: s.Name, Unit: string(s.Unit)}))
	}
	return fields
}

// seriesFrames has no fields if there are no series, which is how Grafana's alerting knows "no data".
func seriesFrames(result charts.Result) data.Frames {
	frame := data.NewFrame("").SetMeta(meta(result, data.FrameTypeTimeSeriesWide))
	if len(result.Series) > 0 {
		frame.Fields = append([]*data.Field{data.NewField("time", nil, result.Times)}, valueFields(result)...)
	}
	return data.Frames{frame}
}

// numberFrames can be compared with a threshold as they are.
func numberFrames(result charts.Result) data.Frames {
	return data.Frames{data.NewFrame("", valueFields(result)...).SetMeta(meta(result, data.FrameTypeNumericWide))}
}

func tableFrame(result charts.Result) *data.Frame {
	// It has no type, so that alerting takes one column of numbers, labelled by the text, for what it is.
	frame := data.NewFrame("").SetMeta(meta(result, data.FrameTypeUnknown))
	frame.Meta.PreferredVisualization = data.VisTypeTable
	for _, column := range result.Columns {
		var values any
		switch column.Type {
		case charts.Number:
			values = nullable[float64](column.Values)
		case charts.Time:
			values = nullable[time.Time](column.Values)
		case charts.Flag:
			values = nullable[bool](column.Values)
		default:
			values = nullable[string](column.Values)
		}
		frame.Fields = append(frame.Fields, data.NewField(column.Name, nil, values).SetConfig(&data.FieldConfig{Unit: string(column.Unit)}))
	}
	return frame
}

func nullable[T any](cells []any) []*T {
	values := make([]*T, len(cells))
	for i, cell := range cells {
		if value, known := cell.(T); known {
			values[i] = &value
		}
	}
	return values
}

// withHeadings shows the column drains_in as "Drains in".
func withHeadings(frame *data.Frame) *data.Frame {
	for _, field := range frame.Fields {
		field.Config.DisplayNameFromDS = strings.ToUpper(field.Name[:1]) + strings.ReplaceAll(field.Name[1:], "_", " ")
		field.Config.NoValue = "–" // Otherwise each empty cell would say what the panel says when it has no rows.
	}
	return frame
}

// wideFrame makes a series of each column of numbers, for each combination of the columns of text.
func wideFrame(result charts.Result, step time.Duration) (*data.Frame, error) {
	for _, column := range result.Columns {
		if column.Type != charts.Number && slices.Contains(column.Values, nil) {
			return nil, fmt.Errorf("column %s has NULL, which is no time and names no series: use ifNull, or filter it", column.Name)
		}
	}
	frame := tableFrame(result)
	if frame.Rows() == 0 {
		return seriesFrames(result)[0], nil
	}
	schema := frame.TimeSeriesSchema()
	if schema.Type == data.TimeSeriesTypeNot {
		return nil, errors.New("series need a column of times and one of numbers: add them, or choose the table format")
	}
	if !slices.IsSortedFunc(result.Columns[schema.TimeIndex].Values, func(a, b any) int { return a.(time.Time).Compare(b.(time.Time)) }) {
		return nil, fmt.Errorf("series must be in order of time: add ORDER BY %s", result.Columns[schema.TimeIndex].Name)
	}
	if schema.Type == data.TimeSeriesTypeLong {
		var err error
		frame, err = data.LongToWide(frame, &data.FillMissing{Mode: data.FillModeNull})
		if err != nil {
			return nil, err
		}
	}
	// With the interval, Grafana breaks a line where a step has no row.
	frame.Fields[frame.TimeSeriesSchema().TimeIndex].SetConfig(&data.FieldConfig{Interval: float64(step.Milliseconds())})
	return frame.SetMeta(meta(result, data.FrameTypeTimeSeriesWide)), nil
}
