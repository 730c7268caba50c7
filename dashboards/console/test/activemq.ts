// Walks the console of a collector that watches ActiveMQ. integration/activemq_test.go sets the stage.

import assert from "node:assert/strict";
import { test } from "node:test";
import { button, card, follow, page, reads, see, stat } from "./steps";

const { COLLECT = "" } = process.env;

test("ActiveMQ's queues, alerts and zombies are shown, and no action is offered", async () => {
  await page.goto(COLLECT);
  await see("sick.backlog", card("Open alerts"));
  await reads(stat("Zombies"), /^3$/);
  await follow("sick.backlog", card("Queues"));
  await card("Backlog").locator("canvas").waitFor();
  await see("This process runs no broker", card("Messages"));
  await follow("Connections");
  await see("sick-hoarder", card("Zombies"));
  assert.equal(await button("Close").count(), 0);
});

test("every panel is answered, though ActiveMQ tells of no nodes", async () => {
  const { dashboards } = await (await page.request.get(`${COLLECT}/console/about`)).json();
  for (const { name, panels } of dashboards as { name: string; panels: { title: string; look: string }[] }[]) {
    await page.goto(`${COLLECT}/#/history?dashboard=${name}&range=5m&destination=queue://sick.backlog`);
    for (const { title, look } of panels) await (look === "stat" ? stat(title) : card(title).locator(".loaded, .problem")).waitFor();
    assert.deepEqual(await page.locator(".problem").allTextContents(), []);
  }
  await see("No nodes are reported");
});
