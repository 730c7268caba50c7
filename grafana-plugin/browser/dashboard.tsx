// Draws the dashboard that the page's address names, as in /d/sluice-queue, with Grafana's components.
import 'uplot/dist/uPlot.min.css';

import {
  type AnnotationEvent,
  applyFieldOverrides,
  cacheFieldDisplayNames,
  type DataFrame,
  DataFrameView,
  FieldConfigOptionsRegistry,
  type FieldConfigPropertyItem,
  type FieldConfigSource,
  getFieldDisplayValues,
  type InterpolateFunction,
  type ReduceDataOptions,
  type TimeRange,
} from '@grafana/data';
import { type SceneComponentProps, type SceneDataQuery, sceneGraph, SceneObjectBase, type SceneObjectState, SceneQueryRunner } from '@grafana/scenes';
import { type DataSourceRef, LegendDisplayMode } from '@grafana/schema';
import { BigValue, BigValueColorMode, BigValueGraphMode, BigValueTextMode, PanelChrome, Stack, Text, TimeSeries } from '@grafana/ui';
import { TableNG } from '@grafana/ui/unstable';

import { show, theme } from './grafana';
import { type Dashboard, newScene } from './scene';

interface Panel {
  id: number;
  type: 'stat' | 'table' | 'timeseries';
  title: string;
  description: string;
  gridPos: { x: number; y: number; w: number; h: number };
  datasource: DataSourceRef;
  targets: SceneDataQuery[];
  fieldConfig: FieldConfigSource;
  options: { reduceOptions: ReduceDataOptions; text?: { valueSize: number } };
}

const dashboard: Dashboard<Panel> = await (await fetch(`/dashboards/${location.pathname.replace('/d/sluice-', '')}.json`)).json();
const [column, row, gutter] = [(innerWidth - 24) / 24, 38, 8];
const replaceVariables: InterpolateFunction = (text, scoped, format) => sceneGraph.interpolate(scene, text, scoped, format as string);

// Grafana's server registers these options. Each is only copied to the fields, unless the frame has set it.
const options = (paths: string[], isCustom: boolean) =>
  paths.map((path) => ({ id: isCustom ? `custom.${path}` : path, path, isCustom, process: (value: unknown) => value, shouldApply: () => true }));

function configure(frames: DataFrame[], fieldConfig: FieldConfigSource) {
  const standard = options(['unit', 'decimals', 'min', 'max', 'noValue', 'thresholds', 'color', 'links', 'mappings'], false);
  const custom = options([...Object.keys(fieldConfig.defaults.custom ?? {}), 'width', 'cellOptions', 'wrapText'], true);
  const all = [...new Map([...standard, ...custom].map((option) => [option.id, option])).values()] as unknown as FieldConfigPropertyItem[];
  return applyFieldOverrides({ data: frames, fieldConfig, fieldConfigRegistry: new FieldConfigOptionsRegistry(() => all), replaceVariables, theme });
}

function Content({ panel, frames, range, width, height }: { panel: Panel; frames: DataFrame[]; range: TimeRange; width: number; height: number }) {
  const { fieldConfig } = panel;
  if (panel.type === 'stat') {
    const values = getFieldDisplayValues({ data: frames, fieldConfig, reduceOptions: panel.options.reduceOptions, replaceVariables, theme });
    const look = { colorMode: BigValueColorMode.Value, graphMode: BigValueGraphMode.None, textMode: BigValueTextMode.Value, text: panel.options.text };
    return values.map(({ display }, i) => <BigValue key={i} {...look} value={display} theme={theme} width={width} height={height / values.length} />);
  }
  if (!frames.some((frame) => frame.length > 0)) {
    return <div style={{ display: 'grid', placeItems: 'center', height, color: theme.colors.text.secondary }}>{fieldConfig.defaults.noValue ?? 'No data'}</div>;
  }
  if (panel.type === 'table') {
    cacheFieldDisplayNames(frames);
    return <TableNG data={frames[0]} width={width} height={height} />;
  }
  const legend = { showLegend: true, displayMode: LegendDisplayMode.List, placement: 'bottom' as const, calcs: [] };
  return <TimeSeries frames={frames} timeRange={range} timeZone="utc" width={width} height={height} legend={legend} />;
}

class PanelObject extends SceneObjectBase<SceneObjectState & { panel: Panel }> {
  static Component = PanelView;
}

function PanelView({ model }: SceneComponentProps<PanelObject>) {
  const { panel } = model.state;
  const { x, y, w, h } = panel.gridPos;
  const { data } = sceneGraph.getData(model).useState();
  const frames = configure(data?.series ?? [], panel.fieldConfig);
  const lines = panel.type === 'timeseries' ? frames.flatMap((frame) => frame.fields.slice(1)) : [];
  return (
    <div data-testid={`panel ${panel.title}`} data-state={data?.state} style={{ position: 'absolute', left: x * column, top: y * row }}>
      <PanelChrome title={panel.title} description={panel.description} width={w * column - gutter} height={h * row - gutter} padding={panel.type === 'table' ? 'none' : 'md'}>
        {(width, height) => data && (data.errors?.[0]?.message ?? <Content panel={panel} frames={frames} range={data.timeRange} width={width} height={height} />)}
      </PanelChrome>
      {lines.map((line, i) => line.getLinks?.({}).map(({ href, title }) => <a key={i} hidden href={href} data-series={line.config.displayNameFromDS}>{title}</a>))}
    </div>
  );
}

class Body extends SceneObjectBase<SceneObjectState & { panels: PanelObject[] }> {
  static Component = BodyView;
}

function BodyView({ model }: SceneComponentProps<Body>) {
  const { data } = sceneGraph.getData(model).useState(); // The annotations come after the variables, so the links are drawn anew too.
  const annotations = data?.series.flatMap((frame) => new DataFrameView<AnnotationEvent>(frame).toArray()) ?? [];
  return (
    <Stack direction="column" gap={1}>
      <Stack gap={2}>{data?.series[0] && dashboard.links.map(({ title, url }) => <a key={title} href={replaceVariables(url)}>{title}</a>)}</Stack>
      <div style={{ position: 'relative', height: row * Math.max(...dashboard.panels.map(({ gridPos }) => gridPos.y + gridPos.h)) }}>
        {model.state.panels.map((panel) => <panel.Component key={panel.state.key} model={panel} />)}
      </div>
      {annotations.map(({ title, text, isRegion }, i) => <p key={i} hidden data-testid="annotation">{title}: {text}{isRegion && ', a region'}</p>)}
    </Stack>
  );
}

const panels = dashboard.panels.map((panel) => {
  const maxDataPoints = Math.round(panel.gridPos.w * column);
  return new PanelObject({ panel, $data: new SceneQueryRunner({ datasource: panel.datasource, queries: panel.targets, maxDataPoints }) });
});
const scene = newScene(dashboard, new Body({ panels }));

show(
  <Stack direction="column" gap={2}>
    <Text element="h1" variant="h3">{dashboard.title}</Text>
    <scene.Component model={scene} />
  </Stack>
);
