import { useLayoutEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { bytes, duration, type Figure, moment } from "../format";

// Each can be told from the others, on a light ground and on a dark one.
const palette = ["#1c9bd1", "#e8833a", "#2fb380", "#9b72e8", "#e0527a", "#c7a317", "#19b5b5", "#7a8aa0", "#b5651d", "#5a6ff0"];
const colourOf = (i: number) => palette[i % palette.length] ?? "";
const axis = {
  stroke: "#7d8a9c",
  font: "11px Inter, system-ui, sans-serif",
  grid: { stroke: "#7d8a9c26", width: 1 },
  ticks: { show: false },
};
const height = 180;
// The distances between the marks of an axis, where round numbers are not decimal ones.
const marks = new Map([
  [
    duration,
    [0.01, 0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, ...[1, 2, 7, 30, 365].map((days) => days * 86400)],
  ],
  [bytes, Array.from({ length: 50 }, (_, power) => 2 ** power)],
]);

interface Props {
  /** In Unix seconds. */
  times: number[];
  series: { name: string; values: (number | null)[] }[];
  look?: string;
  write: (value: Figure) => string;
}

function options({ series, look, write }: Props, plain: () => Props, width: number): uPlot.Options {
  // A stack has no outlines, since that of an empty layer would hide the one below.
  const solid = look === "bars" || look === "stacked";
  const bars = (i: number) =>
    uPlot.paths.bars?.({ size: [series.length === 2 ? 0.4 : 0.8, 24], align: series.length === 2 ? (i ? 1 : -1) : 0 });
  // The legend gives a series' own value, not its height in a stack.
  const valueAt = (i: number, point: number | null) => {
    const values = plain().series[i]?.values;
    return point === null ? values?.slice(-3).findLast((value) => value !== null) : values?.[point];
  };
  return {
    width,
    height,
    padding: [8, 20, 0, 0],
    legend: { markers: { width: 0, fill: (_, i) => colourOf(i - 1) } },
    cursor: { y: false, drag: { x: false }, sync: { key: "page", setSeries: false } },
    scales: {
      x: { range: (plot) => timeRange(plot.data[0]) },
      y: { range: (_, least, most) => [Math.min(least ?? 0, 0), most > 0 ? most * 1.08 : 1] },
    },
    bands: look === "stacked" ? series.slice(1).map((_, i) => ({ series: [i + 2, i + 1] })) : [],
    axes: [
      { ...axis, grid: { show: false }, size: 30, space: 56, values: (_, ticks, _axis, _space, step) => ticks.map(tickWriter(step)) },
      { ...axis, size: 64, space: 36, incrs: marks.get(write), values: (_, ticks) => ticks.map(write) },
    ],
    series: [
      { value: (_, time) => (time == null ? "" : moment(time * 1000)) },
      ...series.map(({ name }, i): uPlot.Series => {
        const colour = colourOf(i);
        return {
          label: name,
          stroke: colour,
          fill: solid ? `${colour}b0` : i === 0 && series.length <= 2 ? `${colour}1c` : undefined,
          width: solid ? 0 : 1.6,
          paths: look === "bars" ? bars(i) : undefined,
          points: { show: false, size: 6, fill: colour, filter: look === "bars" ? undefined : lonePoints },
          value: (_plot, _value, _index, point) => write(valueAt(i, point ?? null)),
        };
      }),
    ],
  };
}

/** The values that have no neighbour, and so are part of no line. */
function lonePoints(plot: uPlot, series: number): number[] {
  const values = Array.from<Figure>(plot.data[series] ?? []);
  return values.flatMap((value, i) => (value != null && values[i - 1] == null && values[i + 1] == null ? [i] : []));
}

/** At least a minute, so that the first samples have an axis. */
function timeRange(times: ArrayLike<number>): [number, number] {
  const last = times[times.length - 1] ?? 0;
  return [Math.min(times[0] ?? last, last - 60), last];
}

function tickWriter(step: number) {
  const parts: Intl.DateTimeFormatOptions =
    step >= 86400 ? { month: "short", day: "numeric" } : { timeStyle: step < 60 ? "medium" : "short", hourCycle: "h23" };
  return (time: number) => new Date(time * 1000).toLocaleString(undefined, parts);
}

function heights({ series, look }: Props): (number | null)[][] {
  const floor: number[] = [];
  const stack = (value: number | null, i: number) => {
    if (value === null) return null;
    floor[i] = (floor[i] ?? 0) + value;
    return floor[i];
  };
  return series.map(({ values }) => (look === "stacked" ? values.map(stack) : values));
}

/** Lines over time. The legend gives the values under the pointer, or else the latest. */
export function Chart(props: Props) {
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const latest = useRef(props);
  latest.current = props;
  useLayoutEffect(() => {
    const element = box.current;
    if (!element) return;
    const made = new uPlot(
      options(props, () => latest.current, element.clientWidth),
      [[], ...props.series.map(() => [])],
      element,
    );
    const resizes = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height }));
    resizes.observe(element);
    plot.current = made;
    return () => {
      resizes.disconnect();
      made.destroy();
    };
  }, [JSON.stringify(props.series.map(({ name }) => name))]);
  useLayoutEffect(() => plot.current?.setData([props.times, ...heights(props)]), [props.times, props.series]);
  return <div class="chart" ref={box} />;
}

/** The shape of some values, from zero up, in the space of a word. */
export function Sparkline({ values }: { values: number[] }) {
  if (values.length < 2) return <svg class="spark" aria-hidden="true" />;
  const top = Math.max(...values, 25); // The least scale keeps a message or two from filling the chart.
  const line = values.map((value, i) => `${(i * 100) / (values.length - 1)},${23 - (value / top) * 21}`).join(" ");
  return (
    <svg class="spark" viewBox="0 0 100 24" preserveAspectRatio="none" role="img" aria-label={`From ${values[0]} to ${values.at(-1)}`}>
      <polygon points={`0,24 ${line} 100,24`} />
      <polyline points={line} />
    </svg>
  );
}
