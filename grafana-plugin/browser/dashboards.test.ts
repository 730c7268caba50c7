// Uses the dashboards, as Grafana's own library runs them, on the history that plugin_test.go has made.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { after, test } from 'node:test';

import type { Locator } from 'playwright-core';

import { open } from './open';

const { ODD_QUEUE: oddQueue = '' } = process.env;
const { browser, page } = await open('browser/dashboard.tsx');
after(() => browser.close());

const panel = (title: string) => page.getByTestId(`panel ${title}`).first();
const shows = (title: string, text: string) => panel(title).getByText(text, { exact: true }).first().waitFor();
const annotation = (text: RegExp) => page.getByTestId('annotation').filter({ hasText: text });

/** Some links are hidden, since Grafana's panels show them in menus and tooltips, which are no library. */
async function follow(link: Locator) {
  await page.goto((await link.first().getAttribute('href'))!);
  return new URL(page.url());
}

test('the links lead to every dashboard, in which every panel is answered', async () => {
  await page.goto('/d/sluice-queue?from=now-7m&to=now&var-broker=sluice');
  for (const file of readdirSync('../dashboards/json')) {
    const { uid, title, panels } = JSON.parse(readFileSync(`../dashboards/json/${file}`, 'utf8'));
    const { pathname, searchParams } = await follow(page.getByRole('link', { name: title.replace('Sluice: ', ''), exact: true }));
    assert.deepEqual([pathname, ...['from', 'var-datasource', 'var-broker'].map((name) => searchParams.get(name))], [`/d/${uid}`, 'now-7m', 'sluice', 'sluice']);
    await page.locator('[data-state=Done], [data-state=Error]').nth(panels.length - 1).waitFor();
    assert.deepEqual(await page.locator('[data-state=Error]').allTextContents(), [], title);
  }
});

test('a queue opens from its row and from its line, whatever its name holds', async () => {
  await page.goto('/d/sluice-overview');
  const row = page.getByRole('link', { name: oddQueue });
  const line = page.locator(`a[data-series="${oddQueue.replace('queue://', '')}"]`);
  assert.equal(await row.first().getAttribute('href'), await line.first().getAttribute('href'));
  await follow(row);
  await shows('Depth', '3');
});

test('a variable with several values narrows the panels, and All does not', async () => {
  await page.goto('/d/sluice-throughput?var-broker=All&var-destination=queue://orphan&var-destination=queue://done');
  const listed = page.getByRole('link', { name: /^(queue|topic):/ });
  await listed.first().waitFor();
  assert.deepEqual(await listed.allTextContents(), ['queue://done', 'queue://orphan']);
});

test('annotations are of the chosen queue, and events come when switched on', async () => {
  await page.goto('/d/sluice-queue?var-destination=queue://orphan');
  await annotation(/^no_consumer firing: queue:..orphan/).waitFor({ state: 'attached' });
  await annotation(/^not observed: .*, a region$/).waitFor({ state: 'attached' });
  assert.equal(await annotation(/backlog|destination created/).count(), 0);
  await page.locator('label[for^=data-layer]').last().click(); // the switch of the events
  await annotation(/^destination created: queue:..orphan/).waitFor({ state: 'attached' });
});

test('a refresh keeps a queue that the picker does not list', async () => {
  await page.goto('/d/sluice-queue?var-destination=temp-queue://reply');
  await page.locator('[data-state=Done]').first().waitFor();
  await page.waitForLoadState('networkidle');
  const asked = page.waitForRequest((request) => request.postData()?.includes('"metric":"depth"') ?? false);
  await page.getByTestId('data-testid RefreshPicker run button').click();
  assert.deepEqual((await asked).postDataJSON().queries[0].filters.destination, ['temp-queue://reply']);
});
