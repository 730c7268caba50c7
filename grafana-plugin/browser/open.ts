// Opens a page of this folder in Chromium. The Go tests serve $SITE at $GRAFANA, with the plugin behind it.
// The page has Grafana 13's libraries, or those of the major version in $OLDER_GRAFANA.
import { execFileSync } from 'node:child_process';
import { resolve } from 'node:path';

import { build, type Plugin } from 'esbuild';
import { chromium } from 'playwright-core';

const react18 = { react: 'react-18', 'react-dom': 'react-dom-18' };

/** An older version's runtime is installed as grafana-N, with the other libraries of that version below it. */
const librariesOf = (version: string): Plugin => ({
  name: 'older libraries',
  setup({ onResolve, resolve: find }) {
    // Their CommonJS builds are taken, since the ES modules of 12.0 lack some of their exports.
    onResolve({ filter: /^@grafana\// }, ({ path, resolveDir }) => {
      if (resolveDir === resolve('browser')) {
        return find(path.replace('@grafana/runtime', `grafana-${version}`), { kind: 'require-call', resolveDir: resolve(`node_modules/grafana-${version}`) });
      }
    });
  },
});

/** Scenes needs React Router 6, which Grafana's other libraries bring under another name. */
const routerOfScenes: Plugin = {
  name: 'router of scenes',
  setup({ onResolve, resolve: find }) {
    onResolve({ filter: /^react-router-dom$/ }, ({ kind, resolveDir }) =>
      resolveDir.includes('@grafana/scenes') ? find('react-router-dom-v5-compat', { kind, resolveDir }) : undefined
    );
  },
};

export async function open(entry: string) {
  const { SITE: site, GRAFANA: baseURL, OLDER_GRAFANA: older } = process.env;
  if (!site || !baseURL) {
    throw new Error('run this through make test or make draw');
  }
  await build({
    entryPoints: [entry],
    outfile: `${site}/page.js`,
    bundle: true,
    format: 'esm',
    define: { global: 'window', 'process.env.NODE_ENV': '"production"' },
    external: ['*ReactMonacoEditor.mjs', 'monaco-editor'], // The editor is large, and is never loaded here.
    ...(older ? { alias: react18, plugins: [librariesOf(older)] } : { plugins: [routerOfScenes] }),
  });
  const browser = await chromium.launch({ executablePath: execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim(), args: ['--disable-quic'] });
  const page = await browser.newPage({ baseURL, viewport: { width: 1600, height: 900 } });
  page.setDefaultTimeout(60_000);
  page.on('pageerror', (error) => {
    throw error;
  });
  return { browser, page };
}
