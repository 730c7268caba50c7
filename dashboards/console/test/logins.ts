// Walks into the console and out of it. integration/console_test.go starts the processes, and gives their addresses.

import assert from "node:assert/strict";
import { test } from "node:test";
import { button, card, dialog, page, press, see } from "./steps";

const { NODE_URL: NODE = "", PASSWORD = "" } = process.env;
const linked = `${NODE}/#/queue?name=orders`;

async function logIn(user: string, password = PASSWORD + user) {
  await page.getByLabel("User name").fill(user);
  await page.getByLabel("Password").fill(password);
  await press("Log in");
}

test("the login page says what is wrong, and leads to the page that was linked", async () => {
  await page.goto(linked);
  await logIn("eye", "a guess");
  await see("the user name or the password is wrong");
  await logIn("shop");
  await see(/shop.*monitor/);
  await logIn("eye");
  await card("Consumers").waitFor();
  await see("Logged in as eye");
  assert.equal(await page.evaluate(() => document.cookie), "");
});

test("a user without a right sees that before confirming", async () => {
  await press("Purge");
  await see(/eye.*manage/, dialog().getByRole("alert"));
  assert.ok(await button("Purge", dialog()).isDisabled());
  await press("Cancel", dialog());
});

test("a session ends with its user", async () => {
  const headers = { Authorization: `Basic ${Buffer.from(`root:${PASSWORD}root`).toString("base64")}` };
  await page.request.delete(`${NODE}/api/v1/users/eye`, { headers, failOnStatusCode: true });
  await see("Log in to Sluice");
});

test("single sign-on leads to the page that was linked, and logging out ends it", async () => {
  await press("Use single sign-on");
  await see("Logged in as bob");
  assert.equal(page.url(), linked);
  await card("Consumers").waitFor();
  await press("Log out");
  await see("Log in to Sluice");
  assert.equal((await page.request.get(`${NODE}/api/v1/whoami`)).status(), 401);
});
