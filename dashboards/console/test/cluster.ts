// Walks one gateway's console, over TLS and with one login. integration/console_cluster_test.go sets the stage.

import assert from "node:assert/strict";
import { test } from "node:test";
import { card, confirm, follow, gone, page, press, reads, see, send, stat } from "./steps";

const { GATEWAY = "", COLLECT = "", PASSWORD = "", PIDS = "{}" } = process.env;
const visit = (path: string) => page.goto(`${GATEWAY}/#/${path}`);
const trouble = () => page.getByRole("complementary", { name: "Trouble with the cluster" });

async function logIn() {
  await page.getByLabel("User name").fill("root");
  await page.getByLabel("Password").fill(PASSWORD);
  await press("Log in");
  await see("Logged in as root");
}

/** Asks as the page does, with its login. */
const call = (method: string, path: string, body?: unknown) =>
  page.evaluate(
    async ([method, path, body]) => {
      const response = await fetch(path, { method, body, headers: { "Content-Type": "application/json" } });
      if (!response.ok) throw new Error(await response.text());
      return response.json().catch(() => undefined);
    },
    [method, path, JSON.stringify(body)] as const,
  );

/** Waits until a row has a text under a heading. */
async function cell(table: string, row: string, heading: string, text: RegExp) {
  const line = card(table).getByRole("row", { name: row }).first();
  await line.waitFor();
  const column = (await card(table).locator("thead th").allTextContents()).findIndex((title) => title.startsWith(heading));
  assert.ok(column >= 0, `${table} has no column ${heading}`);
  await reads(line.locator("th, td").nth(column), text);
}

test("the Overview and the History give one figure for one label", async () => {
  await page.goto(GATEWAY);
  await logIn();
  for (const path of ["", "history"]) {
    await visit(path);
    await card(path ? "Backlog" : "Queues").waitFor();
    await reads(stat("Depth"), /^2,012$/);
    await reads(stat("Consumers"), /^1$/);
    await reads(stat("Connections"), /^2$/);
  }
  await gone(trouble());
});

test("a topic counts the consumers that it lists, and lists its subscriptions", async () => {
  await visit("topics");
  await cell("Topics", "prices.eu", "Consumers", /^1$/);
  await follow("prices.eu", card("Topics"));
  await see("shop", card("Consumers"));
  for (const name of ["by-name", "by-wildcard"]) await cell("Subscriptions", name, "Consumers", /^Offline$/);
  assert.equal(await card("Consumers").locator("tbody tr").count(), 1);
  assert.equal(await card("Subscriptions").locator("tbody tr").count(), 2);
  await follow("See its history");
  await reads(stat("Consumers"), /^1$/);
});

test("an AMQP consumer's credit is its prefetch, and expired messages leave a sign", async () => {
  await visit("queue?name=orders");
  await cell("Consumers", "packer", "Holds", /^10$/);
  await cell("Consumers", "packer", "Prefetch", /^10$/);
  await follow("See its history");
  await cell("Consumers now", "packer", "Prefetch", /^10$/);
  await visit("");
  await see("Expiring unread", card("Queues").getByRole("row", { name: "quotes" }));
  await follow("quotes", card("Queues"));
  await reads(stat("Expired"), /^1$/);
});

test("the trace and the audit log are at the same address, and times name their zone", async () => {
  await visit("queue?name=quotes");
  await press("Pause");
  await confirm("Pause", "Paused quotes.");
  await visit("trace?query=order%3D7");
  await see("Expired");
  await visit("sql");
  const record = card("Result").getByRole("row", { name: /root.*pause.*quotes/ });
  const deadline = Date.now() + 60_000;
  do {
    assert.ok(Date.now() < deadline, "the record has not reached the history");
    await Promise.all([page.waitForResponse(/\/sql\?/), press("Who did what")]);
    await see("It took", card("Result"));
  } while ((await record.count()) === 0);
  await see("time (UTC)", card("Result"));
  await visit("history");
  await see(/Times are in \S+/);
});

test("a history that is days old shows in the ranges that reach it", async () => {
  await visit("history?dashboard=throughput&range=7d");
  await cell("Totals", "legacy", "In", /^5,760$/);
  await card("In, by queue").locator("canvas").waitFor();
  await see("legacy", card("In, by queue"));
  await follow("24h");
  await card("Totals").getByRole("row", { name: "legacy" }).waitFor({ state: "detached" });
  await cell("Totals", "parked", "In", /^2,000$/);
  assert.equal(await card("Totals").getByRole("row", { name: "legacy" }).count(), 0);
});

test("a queue that moves to another shard shows all its messages throughout", async () => {
  await visit("queue?name=parked");
  await reads(stat("Depth"), /^2,000$/);
  const shown = await stat("Depth").evaluateHandle((figure) => {
    const texts = new Set([figure.textContent]);
    new MutationObserver(() => texts.add(figure.textContent)).observe(figure, { subtree: true, childList: true, characterData: true });
    return texts;
  });
  const to = (await call("GET", "api/v1/queues/parked")).shard === 1 ? 2 : 1;
  await call("PUT", "api/v1/cluster/queues/parked/shard", to);
  await page.waitForResponse(async (response) => {
    const queue = response.url().endsWith("/queues/parked") && response.ok() && (await response.json());
    return queue && queue.shard === to && !queue.moving;
  });
  assert.deepEqual(await shown.evaluate((texts) => [...texts]), ["2,000"]);
  await press("Purge");
  await confirm("Purge", "Removed 2,000 messages.");
});

test("a dead leader shows on every page, and the console goes on working", async () => {
  const { leader, members, shards } = await call("GET", "api/v1/cluster");
  const { name } = members.find(({ id }: { id: string }) => id === leader);
  process.kill(JSON.parse(PIDS)[name], "SIGKILL");
  for (const path of ["", "queue?name=orders", "topics", "connections", "cluster", "history", "trace", "sql"]) {
    await visit(path);
    await reads(trouble(), new RegExp(`^Node ${name} is down\\. 4 of 4 shards have too few copies: as few as 2 of 3\\.`));
  }
  await visit("");
  await send("after", "the failover");
  await cell("Queues", "after", "Depth", /^1$/);
  await card("Open alerts").getByRole("listitem").filter({ hasText: "Node down" }).filter({ hasText: name }).waitFor();

  const { series } = await call("POST", "console/chart", { query: { kind: "cluster", metric: "shards_led" }, seconds: 86400 });
  const led = series.reduce((sum: number, { values }: { values: number[] }) => sum + (values.findLast((n) => n !== null) ?? 0), 0);
  assert.ok(led > 0 && led <= shards.length, `${led} of ${shards.length} shards are led`);

  await page.goto(`${COLLECT}/#/sql`);
  await logIn();
  await see(`Node ${name} is down.`, trouble());
});
