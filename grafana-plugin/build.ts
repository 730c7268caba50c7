// Builds the plugin's front end into the folder given: an AMD module that takes its libraries from Grafana.
import { cpSync } from 'node:fs';

import { build } from 'esbuild';

const folder = process.argv[2];
const shared = ['react', 'rxjs', '@grafana/data', '@grafana/runtime', '@grafana/ui'];
const names = JSON.stringify(shared);

await build({
  entryPoints: ['src/module.ts'],
  outdir: folder,
  bundle: true,
  format: 'cjs',
  target: 'es2022',
  external: shared,
  // Only Grafana 13 shares react/jsx-runtime, so JSX becomes calls of React.createElement, which every version has.
  tsconfigRaw: { compilerOptions: { jsx: 'react' } },
  banner: { js: `define(${names}, function (...given) {\nconst module = {}, require = (name) => given[${names}.indexOf(name)], React = require('react');` },
  footer: { js: 'return module.exports;\n});' },
});
for (const file of ['plugin.json', 'img']) {
  cpSync(`src/${file}`, `${folder}/${file}`, { recursive: true });
}
cpSync('../LICENSE', `${folder}/LICENSE`);
