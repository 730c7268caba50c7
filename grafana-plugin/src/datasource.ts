import {
  CoreApp,
  type DataFrame,
  type DataSourceInstanceSettings,
  DataSourceVariableSupport,
  type ScopedVars,
  type TimeRange,
} from '@grafana/data';
import { DataSourceWithBackend, getTemplateSrv } from '@grafana/runtime';
import { lastValueFrom } from 'rxjs';

import type { Kind, Query, Settings, Values } from './types';

const reference = /\$(\w+)|\$\{(\w+)(?::\w+)?\}/g;
const onlyReference = new RegExp(`^(?:${reference.source})$`);

class Variables extends DataSourceVariableSupport<DataSource> {}

export class DataSource extends DataSourceWithBackend<Query, Settings> {
  constructor(settings: DataSourceInstanceSettings<Settings>) {
    super(settings);
    // Both use the query editor, and Grafana's own reading of the frames.
    this.variables = new Variables();
    this.annotations = { getDefaultQuery: () => ({ kind: 'events', metric: 'annotations' }) };
  }

  getDefaultQuery(): Partial<Query> {
    return { kind: 'queues', metric: 'depth' };
  }

  filterQuery(query: Query): boolean {
    return query.kind === 'sql' ? Boolean(query.sql?.trim()) : Boolean(query.kind);
  }

  /** Variables go to the backend as values. The SQL is sent as it was written. */
  applyTemplateVariables(query: Query, scoped: ScopedVars): Query {
    if (query.kind === 'sql') {
      return { ...query, variables: { ...query.variables, ...variablesIn(query.sql ?? '', scoped) } };
    }
    const filters = Object.entries(query.filters ?? {}).map(([name, kept]) => [name, kept.flatMap((text) => valuesOf(text, scoped))]);
    return { ...query, filters: Object.fromEntries(filters) };
  }

  kinds(): Promise<Kind[]> {
    return this.getResource('kinds');
  }

  /** The values that a filter could have. */
  async names(filter: string, broker: string[], range: TimeRange): Promise<string[]> {
    const response = await lastValueFrom(
      this.query({
        targets: [{ refId: 'names', kind: 'names', metric: filter, filters: { broker } }],
        requestId: `sluice-names-${filter}`,
        app: CoreApp.Unknown,
        range,
        interval: '',
        intervalMs: 0,
        scopedVars: {},
        timezone: 'utc',
        startTime: Date.now(),
      })
    );
    if (response.errors?.length) {
      throw new Error(response.errors[0].message);
    }
    const frame: DataFrame | undefined = response.data[0];
    return frame?.fields[0]?.values ?? [];
  }
}

/** Keeps apart the values of a variable that has several, whatever characters they hold. */
function valuesOf(text: string, scoped: ScopedVars): string[] {
  if (!onlyReference.test(text)) {
    return [getTemplateSrv().replace(text, scoped)];
  }
  let values: string[] | undefined;
  // A variable's custom value for All bypasses the formatter.
  const whole = getTemplateSrv().replace(text.replace(/:\w+/, ''), scoped, (value: unknown) => {
    values = [value].flat().map(String);
    return '';
  });
  return values ?? [whole];
}

function variablesIn(sql: string, scoped: ScopedVars): Values {
  const defined = new Set([...getTemplateSrv().getVariables().map((variable) => variable.name), ...Object.keys(scoped)]);
  const named = [...sql.matchAll(reference)].map((match) => match[1] ?? match[2]);
  return Object.fromEntries(named.filter((name) => defined.has(name)).map((name) => [name, valuesOf(`$${name}`, scoped)]));
}
