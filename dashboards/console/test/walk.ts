// Walks the console as a user would. integration/console_test.go starts the processes, and gives their addresses.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { commentOn, tables } from "../src/schema";
import { button, card, confirm, dialog, follow, gone, page, press, reads, see, send, stat } from "./steps";

const { UP = "", NODE_URL: NODE = "", GATEWAY = "", COLLECT = "", ALONE = "", DESCRIPTION = "" } = process.env;
const markup = `<img src=x onerror="alert(1)"> & <b>bold</b>`;

test("the first page shows queues with depth, rates and trend, and open alerts", async () => {
  await page.goto(UP);
  const invoices = card("Queues").getByRole("row", { name: /demo\.invoices/ });
  await see(/^[1-9][\d.]*\/s$/, invoices);
  await invoices.locator("svg polyline").waitFor({ state: "attached" });
  await see("demo.payments", card("Open alerts"));
  await card("In and out").locator("canvas").waitFor();
  await press("In", card("Queues"));
  await press("In", card("Queues"));
  await reads(card("Queues").locator("tbody tr").last(), /demo\.(orders|emails)/);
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
  await press("Browse");
  await see("Matches 1–2, among 3 messages");
  await page.getByLabel("Selector").fill("");
  await press("Purge");
  await see("This removes 3 messages, with no selector.", dialog());
  await see("The list on the page is for another selector.", dialog());
  await press("Cancel", dialog());
  await page.getByLabel("Selector").fill("region = 'eu'");
  await press("Purge");
  await confirm("Purge", "Removed 2 messages.");
  await page.getByLabel("Selector").fill("");
  await press("Browse");
  await press("Move");
  await see("This moves 1 message, with no selector.", dialog());
  await dialog().getByLabel("To the queue").fill("parked");
  await confirm("Move", "Moved 1 message.");
  await see("No messages", card("Messages"));
  await press("Pause");
  await confirm("Pause", "Paused parcels.");
  await page.getByRole("button", { name: "Resume" }).waitFor();
});

test("a message is sent with its fields, scheduled, and downloaded whole", async () => {
  const body = `\x01${"long ".repeat(5000)}`;
  await page.goto(`${UP}/#/queue?name=stock.in`);
  await see("stock.dead", card("Policies in force"));
  await press("Send a message");
  await dialog().getByLabel("Delay").fill("3600");
  await confirm("Send", "Scheduled a message for stock.in.");
  await card("Scheduled messages").waitFor();
  await press("Send a message");
  await dialog().getByLabel("Headers").fill("priority: 7");
  await see("use the field Priority", dialog());
  const fields = { Headers: "", Body: body, Priority: "7", "Expires after": "600", "Reply to": "replies" };
  for (const [label, value] of Object.entries(fields)) await dialog().getByLabel(label).fill(value);
  await dialog().getByLabel("Persistent").uncheck();
  await confirm("Send", "Sent a message to stock.in.");
  await card("Messages").getByText("(binary)").click();
  await reads(card("Messages").locator("dl"), /Priority7PersistentNoExpires.*queue:\/\/replies/);
  const download = page.waitForEvent("download");
  await press("Download");
  assert.equal(await readFile(await (await download).path(), "utf8"), body);
  await follow("Scheduled");
  await press("Remove", card("Scheduled messages").getByRole("row", { name: /stock\.in/ }));
  await confirm("Remove", "Removed a scheduled message of stock.in.");
  await see("Nothing is scheduled");
});

test("the collector's subscription is not deleted by a slip", async () => {
  await follow("Topics");
  await press(
    "Delete",
    card("Subscriptions")
      .getByRole("row", { name: /sluice-collector-/ })
      .first(),
  );
  await see("This is a collector's own.", dialog());
  await reads(dialog().locator("dl"), /^Client.+Topics.*Advisory/);
  assert.ok(await button("Delete", dialog()).isDisabled());
  await press("Cancel", dialog());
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
  await gone(card("Zombies").getByText("demo-shipping-old"));
  await see(/closed from the console/, card("Ended connections"));
});

test("History takes a plain name, keeps it, and says when it has none such", async () => {
  await page.goto(`${UP}/#/history?dashboard=queue&range=30d`);
  const choose = async (name: string) => {
    await page.getByLabel("Destination").fill(name);
    await page.getByLabel("Destination").press("Enter");
  };
  await choose("invoices");
  await see("The history has no destination “invoices”");
  await follow("demo.invoices");
  await choose("demo.prices");
  // So young a history has one point in 30 days. This looks for the first series' colour.
  const canvas = await card("In and out").locator("canvas").elementHandle();
  await page.waitForFunction((element) => {
    const { width, height } = element as HTMLCanvasElement;
    const pixels = (element as HTMLCanvasElement).getContext("2d")?.getImageData(0, 0, width, height).data ?? [];
    return pixels.some((red, i) => i % 4 === 0 && red === 0x1c && pixels[i + 1] === 0x9b && pixels[i + 3] === 255);
  }, canvas);
  await follow("Throughput");
  await see("topic://demo.prices", card("Totals"));
  assert.equal(await card("Totals").locator("tbody tr").count(), 1);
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
  for (const [example, cell] of Object.entries({
    "Deepest queues now": "in_rate",
    "Traffic by the hour": "consumed",
    "Deepest in ten minutes": "deepest",
  })) {
    await press(example);
    await button(cell, card("Result")).waitFor();
  }
  await run("SELECT destination FROM queues WHERE time > now64() - INTERVAL 10 MINUTE");
  await see(/holds only the present.*destination_stats/, card("Result"));
  await run(`SELECT '${markup}\\t\\\\N' AS text, NULL AS nothing`);
  await see("nothing", card("Result"));
  assert.deepEqual(await card("Result").locator("td").allTextContents(), [`${markup}\t\\N`, "NULL"]);
  await run("SELECT number FROM numbers(1000000000)");
  await see("The first 1,000 rows");
  await press("number", card("Result"));
  await press("Next");
  await reads(card("Result").locator("td").first(), /^949$/);
  await run("SELECT * FROM nowhere");
  await reads(page.getByRole("alert"), /^Unknown table expression identifier 'nowhere'\.ClickHouse's/);
  await run("SELECT 1 FROM queues WHERE AND 2 3");
  await reads(page.getByRole("alert"), /^Syntax error.{0,120}ClickHouse's/);
  await run("SELECT repeat('x', 4000), throwIf(number = 2000000, 'too late') FROM numbers(3000000) WHERE number < 900 OR number = 2000000");
  await reads(page.getByRole("alert"), /^Too late/);
  await run("SELECT sum(sipHash64(number)) FROM numbers(1000000000000)");
  await press("Cancel");
  await see("The query was cancelled.");
  await page.getByRole("textbox", { name: "SQL" }).fill("SELECT 'a draft'");
  await follow("Topics");
  await follow("SQL");
  await page.reload();
  assert.equal(await page.getByRole("textbox", { name: "SQL" }).inputValue(), "SELECT 'a draft'");
});

test("the schema browser explains each column, and leaves out only the tables behind the views", async () => {
  await card("Tables").getByText("queues", { exact: true }).click();
  await see("Messages that wait, or that a consumer holds", card("Tables"));
  const firstColumn = async (data: string) => (await (await page.request.post(`${UP}/sql`, { data })).text()).match(/^[^\t\n]+/gm) ?? [];
  const listed = Object.values(tables).flatMap(Object.keys);
  const internal = /^(stored_|to_|(audit_records|idle_periods|idle_stats|lifetimes|migrations|polls|watches)$)/;
  assert.deepEqual(listed.toSorted(), (await firstColumn("SHOW TABLES")).filter((name) => !internal.test(name)).sort());
  for (const table of listed) {
    assert.deepEqual(
      (await firstColumn(`DESCRIBE ${table}`)).filter((column) => !commentOn(table, column)),
      [],
      `src/schema.ts on ${table}`,
    );
  }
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
  await follow("many.31");
  await see("1–1 of 1", card("Messages"));
  await page.goBack();
  await see("26–50 of 60");
  await press("Name");
  await reads(card("Queues").getByRole("link").first(), /^many\.9$/);
  await page.getByLabel("Filter queues").fill("nothing like it");
  await see("Nothing matches");
  await follow("Topics");
  await see("No topics yet");
  await follow("Cluster");
  await reads(stat("Nodes up"), /1 of 1/);
});

test("lists sort by every column, both ways", async () => {
  await page.goto(`${UP}/#/connections`);
  for (const heading of ["Protocol", "User", "Address", "Through"]) {
    const sorted = page.waitForResponse(/api\/v1\/connections\?.*sort=(protocol|user|peer|edge)/);
    await page.getByRole("button", { name: heading }).first().click();
    assert.equal((await sorted).status(), 200, heading);
  }
  for (const path of ["cluster", "policies", "trace?query=orderId%3D4711"]) {
    await page.goto(`${UP}/#/${path}`);
    await page.reload();
    await page.locator("table").first().waitFor();
    assert.deepEqual(await page.locator("thead th:not(:empty):not(:has(button))").allTextContents(), [], `the page "${path}"`);
  }
  await page.goto(`${UP}/#/policies`);
  for (const first of [/stock\.dead/, /twins\.dead/]) {
    await press("Value");
    await reads(card("Policies in force").locator("tbody tr").first(), first);
  }
});

test("a page that needs a part which the process lacks says so", async () => {
  for (const path of ["", "connections", "history", "sql"]) {
    await page.goto(`${ALONE}/#/${path}`);
    await see("No collector is connected");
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
  await page.goto(`${UP}/#/queue?name=stock.in`);
  await press("Details", card("Policies in force"));
  await see("Set by", card("Policies in force").locator("dl"));
  await follow("Overview");
  await send(`${"a.long.name.".repeat(12)}eu`, "hello");
  await page.getByLabel("Filter queues").fill("a.long");
  await see(/name\.eu$/, card("Queues"));
  assert.ok(
    await card("Queues")
      .locator(".scroll")
      .evaluate((box) => box.scrollWidth <= box.clientWidth),
    "a long name hides a column",
  );
  await page.getByLabel("Filter queues").fill("parcels");
  await see("Paused", card("Queues"));
  assert.equal(await page.evaluate(() => getComputedStyle(document.body).colorScheme), "dark");
});
