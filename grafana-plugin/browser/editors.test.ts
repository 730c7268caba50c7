// Uses the editors of the built plugin on the history that plugin_test.go has made.
import assert from 'node:assert/strict';
import { after, beforeEach, test } from 'node:test';

import { open } from './open';

const { browser, page } = await open('browser/editors.tsx');
after(() => browser.close());
beforeEach(() => page.goto('/'));

// Older versions of Grafana do not tie a picker of several values to its label.
const picker = (label: string) => page.locator(`label:text-is("${label}") + div`).getByRole('combobox');

// A picker that is opened as the page loads may show no menu. It is then opened once more.
async function pick(label: string, option: string) {
  const choose = async (timeout?: number) => {
    await picker(label).click();
    await picker(label).fill(option);
    await page.getByRole('option', { name: option }).first().click({ timeout });
  };
  await choose(15_000).catch(async () => {
    await page.keyboard.press('Escape');
    await choose();
  });
  await page.keyboard.press('Escape');
}

const toggle = async (label: string) => page.locator('label', { hasText: label }).first().click();
const answers = (text: string) => page.getByTestId('answer').getByText(text, { exact: true }).waitFor();

test('a ready query is built from pickers that the history fills', async () => {
  await toggle('Latest');
  await answers('backlog=40; orphan=7; ActiveMQ.DLQ=1; done=0');
  assert.equal(await page.getByTestId('runs').textContent(), '1');
  await page.getByLabel('Limit').fill('2');
  await page.keyboard.press('Tab');
  await answers('backlog=40; orphan=7');
  await pick('Destination', 'queue://backlog');
  await answers('backlog=40');
  await pick('Show', 'Unacknowledged');
  await answers('backlog=5');
});

test('a variable with several values filters by each', async () => {
  await toggle('Latest');
  await toggle('Total');
  await answers('Depth=48');
  await pick('Destination', '$queues');
  await answers('Depth=47');
});

test('each kind offers only the filters that it heeds', async () => {
  await toggle('Latest');
  await pick('Kind', 'Zombies');
  await answers('Zombies=1');
  assert.equal(await picker('Destination').count(), 0);
  assert.equal(await picker('User').count(), 1);
});

test('SQL starts from an example that runs, and gets variables as values', async () => {
  await pick('Kind', 'SQL');
  await page.getByTestId('answer').getByText(/^t=\d+.*; depth=.*40/).waitFor();
  await page.getByRole('radio', { name: 'Table' }).click();
  await page.getByLabel('SQL').fill('SELECT sum(depth) AS n, $odd AS text FROM queues WHERE destination IN ($queues)');
  await page.keyboard.press('Control+Enter');
  await answers(`n=47; text=a,'b'`);
});

test('secrets go only into the secure settings', async () => {
  assert.equal(await page.getByLabel('CA certificate').count(), 0);
  await page.getByRole('radio', { name: 'ClickHouse' }).click();
  await page.locator('#sluice-url').fill('https://clickhouse:8443');
  await page.locator('#sluice-user').fill('reader');
  await page.getByRole('button', { name: 'Reset' }).click();
  await page.locator('#sluice-password').fill('secret');
  await page.getByLabel('CA certificate').fill('PEM');
  assert.deepEqual(JSON.parse((await page.getByTestId('options').textContent())!), {
    url: 'https://clickhouse:8443',
    user: 'reader',
    jsonData: { server: 'clickhouse' },
    secureJsonFields: { password: false },
    secureJsonData: { password: 'secret', tlsCACert: 'PEM' },
  });
});
