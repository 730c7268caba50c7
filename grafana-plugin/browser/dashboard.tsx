// Draws a dashboard's JSON with Grafana's components, from the frames that the plugin answers with.
import 'uplot/dist/uPlot.min.css';

import {
  applyFieldOverrides,
  cacheFieldDisplayNames,
  type DataFrame,
  dateTime,
  FieldConfigOptionsRegistry,
  type FieldConfigPropertyItem,
  type FieldConfigSource,
  getFieldDisplayValues,
  type ReduceDataOptions,
} from '@grafana/data';
import { LegendDisplayMode } from '@grafana/schema';
import { BigValue, BigValueColorMode, BigValueGraphMode, BigValueTextMode, PanelChrome, Stack, Text, TimeSeries } from '@grafana/ui';
import { TableNG } from '@grafana/ui/unstable';

import { parameters, run, show, theme, variables } from './grafana';

interface Panel {
  id: number;
  type: 'stat' | 'table' | 'timeseries';
  title: string;
  description: string;
  gridPos: { x: number; y: number; w: number; h: number };
  targets: object[];
  fieldConfig: FieldConfigSource;
  options: { reduceOptions: ReduceDataOptions; text?: { valueSize: number } };
}

const dashboard: { title: string; panels: Panel[] } = await (await fetch(`${parameters.get('dashboard')}.json`)).json();
Object.assign(variables, { broker: '*', user: '*', node: '*', destination: parameters.get('destination') ?? '*' });
const [from, to] = ['from', 'to'].map((end) => dateTime(Number(parameters.get(end))));
const range = { from, to, raw: { from, to } };
const [column, row, gutter] = [(innerWidth - 24) / 24, 38, 8];
const replaceVariables = (text: string) => text;

// Grafana's server registers these options. Each is only copied to the fields, unless the frame has set it.
const options = (paths: string[], isCustom: boolean) =>
  paths.map((path) => ({ id: isCustom ? `custom.${path}` : path, path, isCustom, process: (value: unknown) => value, shouldApply: () => true }));

function configure(frames: DataFrame[], fieldConfig: FieldConfigSource) {
  const standard = options(['unit', 'decimals', 'min', 'max', 'noValue', 'thresholds', 'color', 'links', 'mappings'], false);
  const custom = options([...Object.keys(fieldConfig.defaults.custom ?? {}), 'width', 'cellOptions', 'wrapText'], true);
  const all = [...new Map([...standard, ...custom].map((option) => [option.id, option])).values()] as unknown as FieldConfigPropertyItem[];
  return applyFieldOverrides({ data: frames, fieldConfig, fieldConfigRegistry: new FieldConfigOptionsRegistry(() => all), replaceVariables, theme });
}

function Content({ panel, frames, width, height }: { panel: Panel; frames: DataFrame[]; width: number; height: number }) {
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

const panels = await Promise.all(
  dashboard.panels.map(async (panel) => {
    const { x, y, w, h } = panel.gridPos;
    const { data, errors } = await run(panel.targets, range, Math.round(w * column));
    if (errors?.length) {
      throw new Error(`${panel.title}: ${errors[0].message}`);
    }
    const frames = configure(data, panel.fieldConfig);
    return (
      <div key={panel.id} style={{ position: 'absolute', left: x * column, top: y * row }}>
        <PanelChrome title={panel.title} description={panel.description} width={w * column - gutter} height={h * row - gutter} padding={panel.type === 'table' ? 'none' : 'md'}>
          {(width, height) => <Content panel={panel} frames={frames} width={width} height={height} />}
        </PanelChrome>
      </div>
    );
  })
);

show(
  <Stack direction="column" gap={2}>
    <Text element="h1" variant="h3">{dashboard.title}</Text>
    <div style={{ position: 'relative', height: row * Math.max(...dashboard.panels.map(({ gridPos }) => gridPos.y + gridPos.h)) }}>{panels}</div>
  </Stack>
);
