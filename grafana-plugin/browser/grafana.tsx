// Stands in for Grafana's front end: its loader of plugins, and its way to the backend.
import * as data from '@grafana/data';
import * as runtime from '@grafana/runtime';
import * as ui from '@grafana/ui';
import * as react from 'react';
import { createRoot } from 'react-dom/client';
import * as rxjs from 'rxjs';

import type { DataSource } from '../src/datasource';
import type * as pluginModule from '../src/module';

export const theme = data.createTheme({ colors: { mode: new URLSearchParams(location.search).get('theme') === 'light' ? 'light' : 'dark' } });

runtime.setBackendSrv({
  fetch: ({ url, method, data: body }: runtime.BackendSrvRequest) =>
    rxjs.defer(async () => ({ data: await (await fetch(url, { method, body: JSON.stringify(body) })).json() })),
} as unknown as runtime.BackendSrv);

// Every supported Grafana shares these with a plugin.
const shared: Record<string, unknown> = { react, rxjs, '@grafana/data': data, '@grafana/runtime': runtime, '@grafana/ui': ui };

export const { plugin } = await new Promise<typeof pluginModule>((resolve) => {
  const define = (names: string[], factory: (...given: unknown[]) => typeof pluginModule) => resolve(factory(...names.map((name) => shared[name])));
  Object.assign(window, { define });
  document.head.append(Object.assign(document.createElement('script'), { src: '/module.js' }));
});

export const settings = { uid: 'sluice', name: 'Sluice', type: 'sluicemq-sluice-datasource', jsonData: {}, meta: {} } as data.DataSourceInstanceSettings;
export const datasource: DataSource = new plugin.DataSourceClass(settings);

export function show(content: react.ReactNode) {
  createRoot(document.getElementById('root')!).render(
    <data.ThemeContext.Provider value={theme}>
      <ui.GlobalStyles />
      <ui.PortalContainer />
      <ui.Box padding={2}>{content}</ui.Box>
    </data.ThemeContext.Provider>
  );
}
