// Saves a picture of each dashboard, in both themes, in $DRAWINGS.
import { readdirSync } from 'node:fs';
import { basename } from 'node:path';

import { open } from './open';

const { DRAWINGS: drawings, FROM: from = '', QUEUE: queue = '' } = process.env;
const { browser, page } = await open('browser/dashboard.tsx');
for (const dashboard of readdirSync('../dashboards/json').map((file) => basename(file, '.json'))) {
  for (const theme of ['dark', 'light']) {
    const destination = dashboard === 'queue' ? queue : 'All';
    await page.goto(`/d/sluice-${dashboard}?${new URLSearchParams({ theme, 'var-destination': destination, from, to: String(Date.now()) })}`);
    await page.locator('canvas').first().waitFor();
    await page.setViewportSize({ width: 1600, height: await page.evaluate(() => document.getElementById('root')!.scrollHeight) });
    await page.waitForLoadState('networkidle');
    await page.screenshot({ path: `${drawings}/${dashboard}-${theme}.png` });
  }
}
await browser.close();
