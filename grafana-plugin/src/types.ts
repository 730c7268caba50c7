import type { DataSourceJsonData } from '@grafana/data';
import type { DataQuery } from '@grafana/schema';

export type Values = Record<string, string[]>;

/** A ready query, as charts.Query has it in Go, or raw SQL if its kind is "sql". */
export interface Query extends DataQuery {
  kind: string;
  metric?: string;
  filters?: Values;
  total?: boolean;
  latest?: boolean;
  limit?: number;

  sql?: string;
  format?: 'table' | 'series';
  /** The values of the variables that the SQL names, for the backend to bind. */
  variables?: Values;
}

/** The backend lists the kinds, so that they are defined only there. */
export interface Kind {
  name: string;
  title: string;
  metrics: Metric[];
}

export interface Metric {
  name: string;
  title: string;
  table: boolean;
  each?: string;
  canTotal: boolean;
  filters: string[];
}

export interface Settings extends DataSourceJsonData {
  server?: 'sluice' | 'clickhouse';
}

export interface Secrets {
  password?: string;
  tlsCACert?: string;
  tlsClientCert?: string;
  tlsClientKey?: string;
}
