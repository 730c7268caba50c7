// Walks the console while things go wrong. integration/console_test.go starts the processes, and gives their addresses and ids.

import assert from "node:assert/strict";
import { test } from "node:test";
import { button, card, confirm, dialog, follow, gone, page, press, reads, see, stat } from "./steps";

const { NODE_URL: NODE = "", NODE_PID, COLLECT = "", COLLECT_PID, THREE = "" } = process.env;
const signalNode = (signal: string) => process.kill(Number(NODE_PID), signal);

test("a frozen broker is reported, holds no dialog, and is found again", async () => {
  await page.goto(`${NODE}/#/queue?name=orders`);
  await press("Pause");
  await button("Pause", dialog()).click({ trial: true });
  signalNode("SIGSTOP");
  try {
    await press("Pause", dialog());
    await press("Stop", dialog());
    await see("Stopped waiting. It may have been done all the same");
    await see("Sluice has not answered since");
    await page.locator(".stale .stats").waitFor();
  } finally {
    signalNode("SIGCONT");
  }
  await gone(page.locator(".banner, .stale"));
});

test("a send whose answer is lost may have been stored, and a list says when it is old", async () => {
  const path = `${NODE}/api/v1/queues/orders/messages`;
  await page.route(path, (route) => route.fetch().then(() => route.abort()));
  await press("Send a message");
  await press("Send", dialog());
  await see("The message may have been stored", dialog());
  await press("Cancel", dialog());
  await page.unroute(path);
  await see("1–2 of 2", card("Messages"));
  await page.request.post(path, { data: { body: "from elsewhere" } });
  await see("The queue has changed since this list was read");
  await press("Refresh");
  await see("from elsewhere");
});

test("a move that stops part of the way says so, and the list follows", async () => {
  await press("Move");
  await dialog().getByLabel("To the queue").fill("small");
  await press("Move", dialog());
  await see(/The move stopped after 1 message/, dialog());
  await press("Cancel", dialog());
  await see("1–2 of 2", card("Messages"));
});

test("focus passes to no other client's button when a row leaves", async () => {
  await follow("Connections");
  const row = (client: string) => card("Open connections").getByRole("row", { name: client });
  await press("Close", row("client-a"));
  await confirm("Close connection", "Closed client-a.");
  await gone(row("client-a"));
  await row("client-b").waitFor();
  assert.equal(await page.locator("button:focus").count(), 0);
});

test("on a phone, a long client id hides no column", async () => {
  await page.setViewportSize({ width: 390, height: 800 });
  await see("Collector", card("Open connections"));
  const hidden = await card("Open connections")
    .locator(".scroll")
    .evaluate((box) => box.scrollWidth - box.clientWidth);
  await page.setViewportSize({ width: 1280, height: 900 });
  assert.equal(hidden, 0);
});

test("totals say which shards they leave out", async () => {
  const path = `${NODE}/api/v1/overview`;
  const whole = await (await page.request.get(path)).json();
  await page.route(path, (route) => route.fulfill({ json: { ...whole, missing_shards: [2] } }));
  await follow("Overview");
  await see("These totals leave out shards that do not answer: 2.");
  await page.unroute(path);
});

test("a drained node is not counted as a copy", async () => {
  await page.goto(`${THREE}/#/cluster`);
  await see("Each message is kept on 3 nodes.");
  await page.request.put(`${THREE}/api/v1/cluster/members/n3/drain`);
  await see("Messages are kept on as few as 2 nodes, where 3 are wanted.");
});

test("a page that seldom polls knows at once when its server stops and returns", async () => {
  await page.goto(`${COLLECT}/#/history?range=24h`);
  await see("orders", card("Queues"));
  process.kill(Number(COLLECT_PID), "SIGSTOP");
  try {
    await card("Queues").locator(".stale").waitFor();
    await reads(stat("Depth"), /^–$/);
  } finally {
    process.kill(Number(COLLECT_PID), "SIGCONT");
  }
  await gone(page.locator(".banner, .stale"));
});

test("a collector shows no present of a broker that it does not observe", async () => {
  await page.goto(`${COLLECT}/#/connections`);
  await see("client-b", card("Connections now"));
  await see("No zombies");
  signalNode("SIGSTOP");
  try {
    await see(/A poll of \S+ is late/);
  } finally {
    signalNode("SIGKILL");
  }
  await see(/has not been observed since/);
  for (const name of ["Zombies", "Connections now"]) await see("Not observed since", card(name));
  await follow("Overview");
  await see("Not observed since", card("Queues"));
  await reads(stat("Depth"), /^–$/);
});
