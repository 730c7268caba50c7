// Walks the console as a user would. integration/console_test.go starts the processes, and gives their addresses.

import assert from "node:assert/strict";
import { after, afterEach, before, test } from "node:test";
import type { Browser, Locator, Page } from "playwright-core";
import { launch } from "./browser";

const { UP = "", NODE_URL: NODE = "", GATEWAY = "", COLLECT = "", DESCRIPTION = "" } = process.env;
const markup = `<img src=x onerror="alert(1)"> & <b>bold</b>`;

let browser: Browser;
let page: Page;
const faults: string[] = [];

before(async () => {
  browser = await launch();
  page = await browser.newPage({ viewport: { width: 1280, height: 900 }, locale: "en-US", colorScheme: "light" });
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (line) => line.type() === "error" && !line.text().startsWith("Failed to load resource") && faults.push(line.text()));
  page.on("request", (request) => [UP, NODE, GATEWAY, COLLECT].includes(new URL(request.url()).origin) || faults.push(request.url()));
});
after(() => browser.close());
afterEach(() => assert.deepEqual(faults.splice(0), []));

const card = (name: string) => page.getByRole("region", { name, exact: true });
const stat = (label: string) => page.locator(".stat", { has: page.getByText(label, { exact: true }) }).locator("strong");
const press = (name: string, within: Page | Locator = page) => within.getByRole("button", { name, exact: true }).click();
const follow = (name: string, within: Page | Locator = page) => within.getByRole("link", { name, exact: true }).first().click();
const see = (text: string | RegExp, within: Page | Locator = page) => within.getByText(text).first().waitFor();
const reads = (element: Locator, text: RegExp) => element.filter({ hasText: text }).waitFor();
const dialog = () => page.getByRole("dialog");

async function confirm(verb: string, outcome: string) {
  await press(verb, dialog());
  await see(outcome, page.locator(".toasts"));
}

async function send(to: string, body: string, headers = "") {
  await press("Send a message");
  await dialog().getByLabel("To the queue").fill(to);
  await dialog().getByLabel("Body").fill(body);
  await dialog().getByLabel("Headers").fill(headers);
  await press("Send", dialog());
  await dialog().waitFor({ state: "detached" });
}

test("the first page shows queues with depth, rates and trend, and open alerts", async () => {
  await page.goto(UP);
  const invoices = card("Queues").getByRole("row", { name: /demo\.invoices/ });
  await see(/^[1-9][\d.]*\/s$/, invoices);
  await invoices.locator("svg polyline").waitFor({ state: "attached" });
  await see("demo.payments", card("Open alerts"));
  await card("In and out").locator("canvas").waitFor();
  await follow("demo.invoices", invoices);
  await see("demo-invoice-printer", card("Consumers"));
  await card("Backlog").locator("canvas").waitFor();
});

test("names, headers and bodies stay text", async () => {
  const name = "a/b?c#d <i>50%";
  await follow("Overview");
  await send(name, markup, `<u>note: ${markup}`);
  await page.getByLabel("Filter queues").fill("50%");
  await follow(name, card("Queues"));
  await card("Messages").locator("summary").click();
  assert.equal(await page.locator("h1").textContent(), name);
  assert.equal(await card("Messages").locator("pre").textContent(), markup);
  assert.equal(await card("Messages").locator("dt:text-is('<u>note') + dd").textContent(), markup);
  assert.equal(await page.locator("main :is(img, b, i, u)").count(), 0);
  await press("Delete queue");
  await confirm("Delete", `Deleted ${name}.`);
});

test("a purge asks first, and takes only what its selector picks", async () => {
  await page.goto(`${UP}/#/queue?name=parcels`);
  await reads(stat("Depth"), /^3$/);
  await press("Purge");
  await see("This removes 3 messages, with no selector.", dialog());
  await press("Cancel", dialog());
  await page.getByLabel("Selector").fill("region = ");
  await press("Purge");
  await dialog().getByRole("alert").waitFor();
  await press("Cancel", dialog());
  await page.getByLabel("Selector").fill("region = 'eu'");
  await press("Purge");
  await confirm("Purge", "Removed 2 messages.");
  await page.getByLabel("Selector").fill("");
  await press("Move");
  await dialog().getByLabel("To the queue").fill("parked");
  await confirm("Move", "Moved 1 message.");
  await see("No messages", card("Messages"));
  await press("Pause");
  await confirm("Pause", "Paused parcels.");
  await page.getByRole("button", { name: "Resume" }).waitFor();
});

test("a dead letter is replayed to where it came from", async () => {
  await page.goto(`${UP}/#/queue?name=ActiveMQ.DLQ`);
  const letter = page.locator("details", { hasText: "from refunds" });
  await letter.locator("summary").click();
  await press("Replay", letter);
  await confirm("Replay", "Replayed 1 dead letter.");
  await press("Replay dead letters");
  await see(/^This replays \d+ dead letters?, with no selector/, dialog());
  await press("Cancel", dialog());
  await page.goto(`${UP}/#/queue?name=refunds`);
  await see("refund 1", card("Messages"));
});

test("a rejection's condition and description are shown in full, as text", async () => {
  await page.goto(`${UP}/#/queue?name=stock.dead`);
  await card("Messages").locator("summary").click();
  const reason = await card("Messages").locator("dt:text-is('Because') + dd").innerText();
  assert.ok(reason.endsWith(`shop:sold-out: ${DESCRIPTION}`), reason);
  assert.equal(await page.locator("main b").count(), 0);
});

test("an opened message is the only one that goes, though others have its id", async () => {
  await page.goto(`${UP}/#/queue?name=twins.dead`);
  const letter = (from: string) => page.locator("details", { hasText: `from ${from}` });
  await letter("twins.b").locator("summary").click();
  await letter("twins.c").locator("summary").click();
  await press("Remove", letter("twins.b"));
  await confirm("Remove", "Removed 1 message.");
  await letter("twins.b").waitFor({ state: "detached" });

  const place = await letter("twins.c").locator("dt:text-is('Place') + dd").textContent();
  await page.request.post(`${UP}/api/v1/queues/twins.dead/messages/${place}/purge`);
  await press("Remove", letter("twins.c"));
  await see("browse it again", dialog());
  await press("Cancel", dialog());
  await page.reload();
  await letter("twins.a").waitFor();
  assert.equal(await card("Messages").locator("details").count(), 1);
});

test("a queue may be written as an address, and have a name that a URL cannot hold", async () => {
  for (const [name, typed] of Object.entries({ "/": "/queue//", ".": "queue://.", "..": ".." })) {
    await page.goto(NODE);
    await send(typed, "hello");
    await follow(name, card("Queues"));
    await see("hello", card("Messages"));
    await press("Delete queue");
    await confirm("Delete", `Deleted ${name}.`);
  }
});

test("a zombie is closed", async () => {
  await page.goto(UP);
  await follow("Connections");
  await see("demo-checkout", card("Open connections"));
  await press("Close", card("Zombies").getByRole("row", { name: /demo-shipping-old/ }));
  await confirm("Close connection", "Closed demo-shipping-old.");
});

test("every panel of every dashboard is answered", async () => {
  const { dashboards } = await (await page.request.get(`${UP}/console/about`)).json();
  for (const { name, panels } of dashboards as { name: string; panels: { title: string; look: string }[] }[]) {
    await page.goto(`${UP}/#/history?dashboard=${name}&range=5m&destination=queue://demo.invoices`);
    for (const { title, look } of panels) await (look === "stat" ? stat(title) : card(title).locator(".loaded, .problem")).waitFor();
    assert.deepEqual(await page.getByRole("alert").allTextContents(), []);
    assert.ok((await page.locator("canvas").count()) > 0, `${name} has no chart`);
  }
  await reads(stat("Nodes up"), /^1$/);
});

test("the trace finds the demo's stray order", async () => {
  const find = async (query: string) => {
    await page.getByLabel("Header=value, or an id").fill(query);
    await press("Find");
  };
  await follow("Trace");
  await find("orderId=4711");
  await see("Dead lettered");
  await see("Now: waiting in queue://demo.audit.");
  await find(`orderId=${markup}`);
  await see("No message has had that");
});

test("SQL gives rows, stops at its limit, and shows ClickHouse's errors", async () => {
  const run = async (query: string) => {
    await page.getByRole("textbox", { name: "SQL" }).fill(query);
    await press("Run");
  };
  await follow("SQL");
  await press("Deepest queues");
  await see("queue://demo.invoices", card("Result"));
  await run(`SELECT '${markup}\\t\\\\N' AS text, NULL AS nothing`);
  await see("nothing", card("Result"));
  assert.deepEqual(await card("Result").locator("td").allTextContents(), [`${markup}\t\\N`, "NULL"]);
  await run("SELECT number FROM numbers(1000000000)");
  await see("The first 1,000 rows");
  await run("SELECT * FROM nowhere");
  await reads(page.getByRole("alert"), /nowhere/);
});

test("a gateway pages, filters and sorts its cluster's queues", async () => {
  await page.goto(GATEWAY);
  await page.getByLabel("Filter queues").fill("many.*");
  await see("1–25 of 60");
  await reads(card("Queues").getByRole("link").first(), /^many\.59$/);
  await press("Name");
  await reads(card("Queues").getByRole("link").first(), /^many\.0$/);
  await press("Next");
  await see("26–50 of 60");
  await page.getByLabel("Filter queues").fill("nothing like it");
  await see("Nothing matches");
  await follow("Topics");
  await see("No topics yet");
  await follow("Cluster");
  await reads(stat("Nodes up"), /1 of 1/);
});

test("a page that needs a part which the process lacks says so", async () => {
  for (const path of ["", "connections", "history", "sql"]) {
    await page.goto(`${NODE}/#/${path}`);
    await see("This process keeps no history");
  }
  for (const path of ["topics", "cluster", "queue?name=many.59"]) {
    await page.goto(`${COLLECT}/#/${path}`);
    await see("This process runs no broker");
  }
  await follow("Overview");
  await see("many.59", card("Queues"));
});

test("the theme is remembered, and no page is wider than a phone", async () => {
  await page.goto(UP);
  await press("Switch theme");
  await page.setViewportSize({ width: 390, height: 800 });
  await page.reload();
  for (const path of ["", "queue?name=demo.invoices", "topics", "connections", "cluster", "history"]) {
    await page.goto(`${UP}/#/${path}`);
    await page.locator("table").first().waitFor();
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390, `the page "${path}"`);
  }
  assert.equal(await page.evaluate(() => getComputedStyle(document.body).colorScheme), "dark");
});

test("a lost broker is reported, and found again", async () => {
  await page.goto(NODE);
  await see("many.59");
  await page.context().setOffline(true);
  await see("Sluice has not answered since");
  await page.context().setOffline(false);
  await page.getByRole("alert").first().waitFor({ state: "detached" });
});
