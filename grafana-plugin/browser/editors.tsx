// Both editors, each above what it has made.
import { type DataFrame, type DataQueryRequest, type DataSourceSettings, getDefaultTimeRange } from '@grafana/data';
import { setTemplateSrv, type TemplateSrv } from '@grafana/runtime';
import { useEffect, useState } from 'react';
import { lastValueFrom } from 'rxjs';

import type { Query, Secrets, Settings } from '../src/types';
import { datasource, plugin, show } from './grafana';

const variables: Record<string, string | string[]> = { queues: ['queue://orphan', 'queue://backlog'], odd: `a,'b'` };

setTemplateSrv({
  getVariables: () => Object.keys(variables).map((name) => ({ name })),
  replace: (text: string, _: unknown, format: (value: unknown) => string = String) =>
    text.replace(/\$\{?(\w+)\}?/g, (whole, name) => (name in variables ? format(variables[name]) : whole)),
} as unknown as TemplateSrv);

const ConfigEditor = plugin.components.ConfigEditor!;
const QueryEditor = plugin.components.QueryEditor!;

function Editors() {
  const saved = { url: '', user: '', jsonData: {}, secureJsonFields: { password: true } };
  const [options, setOptions] = useState(saved as unknown as DataSourceSettings<Settings, Secrets>);
  const [query, setQuery] = useState({ refId: 'A', ...datasource.getDefaultQuery() } as Query);
  const [runs, setRuns] = useState(0);
  const [answer, setAnswer] = useState('');
  useEffect(() => {
    let current = true;
    const refresh = async () => {
      const request = { targets: [query], range: getDefaultTimeRange(), maxDataPoints: 300, scopedVars: {} } as DataQueryRequest<Query>;
      const { data, errors } = await lastValueFrom(datasource.query(request));
      const frame: DataFrame | undefined = data[0];
      if (current) {
        setAnswer(errors?.[0].message ?? frame?.fields.map((field) => `${field.config.displayNameFromDS ?? field.name}=${field.values}`).join('; ') ?? '');
        setTimeout(refresh, 2000);
      }
    };
    void refresh();
    return () => void (current = false);
  }, [query]);
  return (
    <>
      <QueryEditor datasource={datasource} query={query} onChange={setQuery} onRunQuery={() => setRuns(runs + 1)} />
      <pre data-testid="runs">{runs}</pre>
      <pre data-testid="answer">{answer}</pre>
      <ConfigEditor options={options} onOptionsChange={setOptions} />
      <pre data-testid="options">{JSON.stringify(options)}</pre>
    </>
  );
}

show(<Editors />);
