import { getDefaultTimeRange, type QueryEditorProps } from '@grafana/data';
import { getTemplateSrv } from '@grafana/runtime';
import { Alert, Combobox, InlineField, InlineSwitch, Input, MultiCombobox, RadioButtonGroup, Spinner, Stack, Text, TextArea } from '@grafana/ui';
import { useEffect, useId, useState } from 'react';

import type { DataSource } from './datasource';
import type { Kind, Metric, Query, Settings } from './types';

type Props = QueryEditorProps<DataSource, Query, Settings>;

interface PartProps {
  query: Query;
  /** Changes the query and runs it. */
  change: (changes: Partial<Query>) => void;
}

const labelWidth = 14;
const rawSQL: Kind = { name: 'sql', title: 'SQL', metrics: [] };
const example = `SELECT $__timeGroup(time) AS t, destination, max(depth) AS depth
FROM destination_stats
WHERE $__timeFilter(time)
GROUP BY t, destination
ORDER BY t`;

const option = ({ name, title }: Kind | Metric) => ({ value: name, label: title });

/** In Grafana 11, Escape in a closed picker reports a choice of null. */
const onPick = (choose: (value: string) => void) => (picked: { value: string } | null) => picked && choose(picked.value);

export function QueryEditor({ datasource, query, range, onChange, onRunQuery }: Props) {
  const id = useId();
  const [ready, setReady] = useState<Kind[]>();
  const [failed, setFailed] = useState(false);
  useEffect(() => {
    datasource.kinds().then(setReady, () => setFailed(true));
  }, [datasource]);

  if (!ready) {
    return failed ? <Alert title="The plugin's backend does not answer: see Grafana's log." /> : <Spinner />;
  }
  const kinds = [...ready, rawSQL];
  const kind = kinds.find(({ name }) => name === query.kind);
  const metric = kind?.metrics.find(({ name }) => name === query.metric);
  const change = (changes: Partial<Query>) => {
    onChange({ ...query, ...changes });
    onRunQuery();
  };
  const chooseKind = (name: string) => {
    const first = kinds.find((k) => k.name === name)?.metrics[0];
    change({ kind: name, metric: first?.name, ...(name === rawSQL.name && !query.sql && { sql: example, format: 'series' }) });
  };

  return (
    <Stack direction="column" gap={0}>
      <Stack wrap gap={0}>
        <InlineField label="Kind" labelWidth={labelWidth}>
          <Combobox id={`${id}-kind`} width={28} options={kinds.map(option)} value={query.kind} onChange={onPick(chooseKind)} />
        </InlineField>
        {kind && kind !== rawSQL && (
          <InlineField label="Show" labelWidth={labelWidth}>
            <Combobox
              id={`${id}-metric`}
              width={34}
              options={kind.metrics.map((m) => ({ ...option(m), group: m.table ? 'Tables' : 'Over time' }))}
              value={query.metric}
              onChange={onPick((name) => change({ metric: name }))}
            />
          </InlineField>
        )}
      </Stack>
      {kind === rawSQL && <SQLEditor query={query} change={change} />}
      {metric?.filters.map((filter) => (
        <Filter
          key={filter}
          name={filter}
          query={query}
          change={change}
          list={() => datasource.names(filter, query.filters?.broker ?? [], range ?? getDefaultTimeRange())}
        />
      ))}
      {metric && <Shape metric={metric} query={query} change={change} />}
    </Stack>
  );
}

function Filter({ name, list, query, change }: PartProps & { name: string; list: () => Promise<string[]> }) {
  const id = useId();
  const search = async (typed: string) => {
    const variables = getTemplateSrv().getVariables().map((variable) => `$${variable.name}`);
    return [...variables, ...(await list())].filter((value) => value.toLowerCase().includes(typed.toLowerCase())).map((value) => ({ value }));
  };
  return (
    <InlineField label={name[0].toUpperCase() + name.slice(1)} labelWidth={labelWidth}>
      <MultiCombobox
        id={id}
        width={77}
        placeholder="All"
        createCustomValue
        options={search}
        value={query.filters?.[name] ?? []}
        onChange={(chosen) => change({ filters: { ...query.filters, [name]: chosen.map(({ value }) => value) } })}
      />
    </InlineField>
  );
}

function Shape({ metric, query, change }: PartProps & { metric: Metric }) {
  const id = useId();
  const isSplit = metric.each && !(metric.canTotal && query.total);
  return (
    <Stack wrap gap={0}>
      {metric.canTotal && (
        <InlineField label="Total" labelWidth={labelWidth} tooltip={`One series for each broker, not for each ${metric.each}.`}>
          <InlineSwitch id={`${id}-total`} value={query.total ?? false} onChange={() => change({ total: !query.total })} />
        </InlineField>
      )}
      {!metric.table && (
        <InlineField label="Latest" labelWidth={labelWidth} tooltip="Only the value at the end of the time range, for stats and alert rules.">
          <InlineSwitch id={`${id}-latest`} value={query.latest ?? false} onChange={() => change({ latest: !query.latest })} />
        </InlineField>
      )}
      {(metric.table || isSplit) && (
        <InlineField label="Limit" labelWidth={labelWidth} tooltip={metric.table ? 'The most rows.' : 'The most series. The highest are kept.'}>
          <Input
            id={`${id}-limit`}
            key={query.limit}
            type="number"
            min={1}
            width={12}
            placeholder="default"
            defaultValue={query.limit}
            onBlur={(event) => change({ limit: Math.trunc(event.currentTarget.valueAsNumber) || undefined })}
          />
        </InlineField>
      )}
    </Stack>
  );
}

function SQLEditor({ query, change }: PartProps) {
  return (
    <Stack direction="column" gap={0.5}>
      <TextArea
        aria-label="SQL"
        key={query.sql}
        rows={7}
        spellCheck={false}
        style={{ fontFamily: 'monospace' }}
        defaultValue={query.sql}
        onBlur={({ currentTarget: { value } }) => value !== query.sql && change({ sql: value })}
        onKeyDown={(event) => event.key === 'Enter' && (event.ctrlKey || event.metaKey) && event.currentTarget.blur()}
      />
      <Text variant="bodySmall" color="secondary">
        Ctrl+Enter runs it. Macros: $__timeFilter(column), $__timeGroup(column), $__timeFrom(), $__timeTo(), $__interval_s. A $variable is
        bound as a value.
      </Text>
      <InlineField label="Format" labelWidth={labelWidth}>
        <RadioButtonGroup<Query['format']>
          options={[
            { value: 'table', label: 'Table' },
            { value: 'series', label: 'Time series' },
          ]}
          value={query.format ?? 'table'}
          onChange={(format) => change({ format })}
        />
      </InlineField>
    </Stack>
  );
}
