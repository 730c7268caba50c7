// Draws the panels that the Grafana dashboards also show.

import { moment, words } from "../format";
import { ask, type Cell, type Filters, historyEvery, type Panel, type Result, rowsOf, useAbout, writerOf } from "../history";
import { usePoll } from "../poll";
import { Chart } from "./chart";
import { Card, Empty, Loaded, Stat } from "./layout";
import { AddressLink } from "./links";
import { useHistoryFails, usePresent } from "./observed";
import { type Column, PagedTable } from "./table";

export const recently = 900; // This is in seconds.

interface Props {
  panel: Panel;
  seconds: number;
  filters: Filters;
  /** Begins a chart at its first value, so that a young history fills it. */
  fit?: boolean;
}

/** Open alerts are not among these, since one of them may be that a broker is not observed. */
const showsPresent = ({ queries }: Panel) =>
  queries.some(({ kind, metric, latest }) => latest || (kind !== "alerts" && ["now", "flapping"].includes(metric)));

function usePanel({ panel, seconds, filters: chosen }: Props) {
  const fails = useHistoryFails();
  const present = usePresent(chosen);
  const { filters, unobserved } = showsPresent(panel) ? present : { filters: chosen, unobserved: undefined };
  // A long range changes slowly, and costs more to ask for.
  const every = Math.min(Math.max(historyEvery, seconds * 5), 60_000);
  const points = panel.look === "bars" ? 45 : undefined;
  const polled = usePoll(JSON.stringify([seconds, filters, present.unobserved, fails]), every, (signal) =>
    Promise.all(panel.queries.map((query) => ask({ ...query, filters }, seconds, signal, points))),
  );
  return { ...polled, stale: polled.stale || fails, unobserved };
}

export function StatPanel(props: Props) {
  const { title, description, warning, critical, empty } = props.panel;
  const { data: [result] = [], error, stale, unobserved } = usePanel(props);
  const figures = result?.series ?? result?.columns?.filter(({ type }) => type === "number") ?? [];
  // There is one for each broker.
  const values = figures
    .flatMap((figure) => (result?.series ? figure.values.slice(-1) : figure.values))
    .filter((v) => typeof v === "number");
  const worst = Math.max(...values);
  const tone = critical && worst >= critical ? "bad" : warning && worst >= warning ? "warn" : undefined;
  const text = values.map(writerOf(figures[0]?.unit)).join(" · ") || (result && empty) || "–";
  if (stale || unobserved) return <Stat label={title} value="–" note={unobserved ?? error} />;
  return <Stat label={title} value={text} note={description} tone={tone} />;
}

const onAPhone = 2; // So many columns fit.
const linked = ["destination", "subject"];
const identifiers = ["rule", "event", "state"];

function resultColumns({ columns = [] }: Result): Column<Record<string, Cell>>[] {
  const telling = columns.filter(({ name, values }) => (name === "broker" ? new Set(values).size > 1 : values.some((v) => v !== "")));
  return telling.map(({ name, type, unit }, i) => ({
    title: words(name),
    class: `${type === "number" ? "figure" : linked.includes(name) ? "name" : ""} ${i < onAPhone ? "" : "minor"}`,
    sort: (row) => row[name],
    cell: ({ [name]: value = null }) => {
      if (value === null || typeof value === "number") return writerOf(unit)(value);
      if (typeof value === "boolean") return value ? "Yes" : "No";
      if (type === "time") return moment(value);
      if (linked.includes(name)) return <AddressLink address={value} />;
      return identifiers.includes(name) ? words(value) : value;
    },
  }));
}

/** A row's words say which it is. Its figures change from poll to poll. */
const rowID = (row: Record<string, Cell>) => JSON.stringify(Object.values(row).filter((value) => typeof value === "string"));

function ResultTable({ name, result, empty }: { name: string; result: Result; empty: string }) {
  const rows = rowsOf(result);
  if (rows.length === 0) return <Empty title={empty} />;
  return (
    <>
      <PagedTable name={name} id={rowID} columns={resultColumns(result)} rows={rows} />
      {result.notice && <p class="pager">{result.notice}</p>}
    </>
  );
}

/** Puts the series of several results on one time axis. */
function ResultChart({ panel, fit, results, empty }: Props & { results: Result[]; empty: string }) {
  const stamps = results.map(({ times = [] }) => times.map((time) => Date.parse(time) / 1000));
  const times = [...new Set(stamps.flat())].sort((a, b) => a - b);
  const series = results.flatMap((result, i) => {
    const places = new Map(stamps[i]?.map((time, place) => [time, place]));
    return (result.series ?? []).map((one) => ({ ...one, values: times.map((time) => one.values[places.get(time) ?? -1] ?? null) }));
  });
  const first = times.findIndex((_, i) => series.some(({ values }) => values[i] !== null));
  if (first < 0) return <Empty title={empty} icon="history" />;
  const from = fit ? Math.max(Math.min(first, times.length - 12), 0) : 0;
  const shown = series.map(({ name, values }) => ({ name, values: values.slice(from) }));
  return <Chart times={times.slice(from)} series={shown} look={panel.look} write={writerOf(series[0]?.unit)} />;
}

export function CardPanel(props: Props) {
  const { panel } = props;
  const { unobserved } = usePresent(props.filters);
  const empty = [panel.empty ?? "Nothing was recorded in this time", unobserved].filter(Boolean).join(". ");
  const polled = usePanel(props);
  return (
    <Card title={panel.title} about={panel.description} wide={panel.width > 12}>
      <Loaded from={polled}>
        {(results) =>
          polled.unobserved ? (
            <Empty title={polled.unobserved} icon="alert" />
          ) : panel.look === "table" ? (
            <ResultTable name={panel.title.toLowerCase().replaceAll(" ", "-")} result={results[0] ?? {}} empty={empty} />
          ) : (
            <ResultChart {...props} results={results} empty={empty} />
          )
        }
      </Loaded>
    </Card>
  );
}

/** Shows one panel of a dashboard on another page, over the last minutes. */
export function Borrowed({ from, title, filters = {} }: { from: string; title: string; filters?: Filters }) {
  const panels = useAbout().dashboards.find(({ name }) => name === from)?.panels;
  const panel = panels?.find((candidate) => candidate.title === title);
  if (!panel) throw new Error(`The dashboard ${from} has no panel ${title}.`);
  const description = panel.description.replace("the time range", `the last ${recently / 60} minutes`);
  return <CardPanel panel={{ ...panel, description }} seconds={recently} filters={filters} fit />;
}

/** A dashboard's figures in a row. */
export const StatPanels = ({ panels, ...rest }: { panels: Panel[] } & Omit<Props, "panel">) => (
  <div class="stats">
    {panels
      .filter(({ look }) => look === "stat")
      .map((panel) => (
        <StatPanel key={panel.title} panel={panel} {...rest} />
      ))}
  </div>
);
