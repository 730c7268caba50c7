// What the walks share: one page, which may raise no error and ask only the servers that the environment names.

import assert from "node:assert/strict";
import { after, afterEach, before } from "node:test";
import type { Browser, Locator, Page } from "playwright-core";
import { launch } from "./browser";

let browser: Browser;
export let page: Page;
const servers = Object.values(process.env);
const faults: string[] = [];

before(async () => {
  browser = await launch();
  page = await browser.newPage({ viewport: { width: 1280, height: 900 }, locale: "en-US", colorScheme: "light" });
  page.setDefaultTimeout(60_000); // It only runs out in a test that fails.
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (line) => line.type() === "error" && !line.text().startsWith("Failed to load resource") && faults.push(line.text()));
  page.on("request", (request) => servers.includes(new URL(request.url()).origin) || faults.push(request.url()));
});
after(() => browser.close());
afterEach(() => assert.deepEqual(faults.splice(0), []));

export const card = (name: string) => page.getByRole("region", { name, exact: true });
export const stat = (label: string) => page.locator(".stat", { has: page.getByText(label, { exact: true }) }).locator("strong");
export const press = (name: string, within: Page | Locator = page) => button(name, within).click();
export const follow = (name: string, within: Page | Locator = page) => within.getByRole("link", { name, exact: true }).first().click();
export const see = (text: string | RegExp, within: Page | Locator = page) => within.getByText(text).first().waitFor();
export const reads = (element: Locator, text: RegExp) => element.filter({ hasText: text }).waitFor();
export const dialog = () => page.getByRole("dialog");

export async function confirm(verb: string, outcome: string) {
  await press(verb, dialog());
  await see(outcome, page.locator(".toasts"));
}

export async function send(to: string, body: string, headers = "") {
  await press("Send a message");
  await dialog().getByLabel("To the queue").fill(to);
  await dialog().getByLabel("Body").fill(body);
  await dialog().getByLabel("Headers").fill(headers);
  await press("Send", dialog());
  await dialog().waitFor({ state: "detached" });
}

export const gone = (element: Locator) => element.first().waitFor({ state: "detached" });
export const button = (name: string, within: Page | Locator = page) => within.getByRole("button", { name, exact: true });
