// The history's panels and queries. Package charts defines them, for the Grafana dashboards as well.

import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { bytes, count, duration, type Figure, rate, short } from "./format";
import { request } from "./http";

export const historyEvery = 5000;

export type Filters = Record<string, string[]>;

export interface Query {
  kind: string;
  metric: string;
  filters?: Filters;
  latest?: boolean;
  limit?: number;
}

export interface Panel {
  title: string;
  description: string;
  look: "lines" | "stacked" | "bars" | "stat" | "table";
  width: number;
  queries: Query[];
  warning?: number;
  critical?: number;
  empty?: string;
}

export interface Dashboard {
  name: string;
  title: string;
  description: string;
  variables: { filter: string; single: boolean }[];
  panels: Panel[];
}

export type Cell = string | number | boolean | null;

export interface Column {
  name: string;
  type: "text" | "number" | "time" | "flag";
  unit?: string;
  values: Cell[];
}

export interface Result {
  times?: string[];
  series?: { name: string; labels: Record<string, string>; unit: string; values: (number | null)[] }[];
  columns?: Column[];
  notice?: string;
}

/** The server gives a query 30 seconds, and then says so itself. */
export const queryPatience = 35;

// A browser has six connections to a server. Slow charts get four, so that live figures never wait behind them.
let freeLanes = 4;
const waiting: (() => void)[] = [];

export async function ask(query: Query, seconds: number, signal: AbortSignal, points = 180): Promise<Result> {
  freeLanes--;
  if (freeLanes < 0) await new Promise<void>((proceed) => waiting.push(proceed));
  try {
    return await request({ path: "console/chart", method: "POST", body: { query, seconds, points }, patience: queryPatience }, signal);
  } finally {
    freeLanes++;
    waiting.shift()?.();
  }
}

/** A table's rows, each a record of its columns. */
export function rowsOf<T = Record<string, Cell>>({ columns = [] }: Result): T[] {
  return (columns[0]?.values ?? []).map((_, i) => Object.fromEntries(columns.map(({ name, values }) => [name, values[i]])) as T);
}

const writers: Record<string, (n: Figure) => string> = {
  mps: rate,
  bytes,
  s: duration,
  ms: (n) => duration(n == null ? n : n / 1000),
  percentunit: (n) => (n == null ? count(n) : `${short(n * 100)}%`),
};

export const writerOf = (unit = "") => writers[unit] ?? ((n: Figure) => (Number.isInteger(n) ? count(n) : short(n)));

/** What the process that serves the console has. */
export interface About {
  version: string;
  user: string;
  /** The user came by the login page, and not by a certificate. */
  canLogOut: boolean;
  broker: boolean;
  history: boolean;
  /** The time between the polls of this process's collector, or 0 if it has none. */
  pollSeconds: number;
  dashboards: Dashboard[];
}

export const AboutContext = createContext<About>({
  version: "",
  user: "",
  canLogOut: false,
  broker: false,
  history: false,
  pollSeconds: 0,
  dashboards: [],
});
export const useAbout = () => useContext(AboutContext);
