// Stands in for Grafana's front end: its loader of plugins, and the two services that ours uses.
import * as data from '@grafana/data';
import * as runtime from '@grafana/runtime';
import * as ui from '@grafana/ui';
import * as react from 'react';
import { createRoot } from 'react-dom/client';
import * as jsx from 'react/jsx-runtime';
import * as rxjs from 'rxjs';

import type { DataSource } from '../src/datasource';
import type * as pluginModule from '../src/module';

export const parameters = new URLSearchParams(location.search);
export const theme = data.createTheme({ colors: { mode: parameters.get('theme') === 'light' ? 'light' : 'dark' } });
export const variables: Record<string, string | string[]> = {};

runtime.setBackendSrv({
  fetch: ({ url, method, data: body }: runtime.BackendSrvRequest) =>
    rxjs.defer(async () => ({ data: await (await fetch(url, { method, body: JSON.stringify(body) })).json() })),
} as unknown as runtime.BackendSrv);

runtime.setTemplateSrv({
  getVariables: () => Object.keys(variables).map((name) => ({ name })),
  replace: (text: string, _: unknown, format: (value: unknown) => string = String) =>
    text.replace(/\$\{?(\w+)\}?/g, (whole, name) => (name in variables ? format(variables[name]) : whole)),
} as unknown as runtime.TemplateSrv);

const shared: Record<string, unknown> = { react, 'react/jsx-runtime': jsx, rxjs, '@grafana/data': data, '@grafana/runtime': runtime, '@grafana/ui': ui };

export const { plugin } = await new Promise<typeof pluginModule>((resolve) => {
  const define = (names: string[], factory: (...given: unknown[]) => typeof pluginModule) => resolve(factory(...names.map((name) => shared[name])));
  Object.assign(window, { define });
  document.head.append(Object.assign(document.createElement('script'), { src: 'module.js' }));
});

export const datasource: DataSource = new plugin.DataSourceClass(
  { uid: 'sluice', type: 'sluicemq-sluice-datasource', jsonData: {}, meta: {} } as data.DataSourceInstanceSettings
);

export function run(targets: object[], range: data.TimeRange, maxDataPoints = 300) {
  return rxjs.lastValueFrom(datasource.query({ targets, range, maxDataPoints, scopedVars: {} } as Parameters<DataSource['query']>[0]));
}

export function show(content: react.ReactNode) {
  createRoot(document.getElementById('root')!).render(
    <data.ThemeContext.Provider value={theme}>
      <ui.GlobalStyles />
      <ui.PortalContainer />
      <ui.Box padding={2}>{content}</ui.Box>
    </data.ThemeContext.Provider>
  );
}
