// Opens a page of this folder in Chromium. The Go tests serve $SITE at $GRAFANA, with the plugin behind it.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';

import { build } from 'esbuild';
import { chromium } from 'playwright-core';

export async function open(entry: string) {
  const { SITE: site, GRAFANA: baseURL } = process.env;
  if (!site || !baseURL) {
    throw new Error('run this through make test or make draw');
  }
  await build({
    entryPoints: [entry],
    outfile: `${site}/page.js`,
    bundle: true,
    format: 'esm',
    define: { global: 'window', 'process.env.NODE_ENV': '"production"' },
    external: ['*ReactMonacoEditor.mjs'], // The editor is large, and is never loaded here.
  });
  writeFileSync(`${site}/index.html`, '<!doctype html><meta charset="utf-8"><link rel="stylesheet" href="page.css"><div id="root"></div><script type="module" src="page.js"></script>');
  const browser = await chromium.launch({ executablePath: execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim(), args: ['--disable-quic'] });
  const page = await browser.newPage({ baseURL, viewport: { width: 1600, height: 900 } });
  page.setDefaultTimeout(60_000);
  return { browser, page };
}
