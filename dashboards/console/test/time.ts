// Prints how many milliseconds each page of the console at UP takes to load all its cards, for BenchmarkConsole.

import { launch } from "./browser";

const history = (dashboard: string) => `history?dashboard=${dashboard}&destination=queue://q1`;
const pages = {
  overview: "",
  queue: "queue?name=q1",
  connections: "connections",
  "history-overview": history("overview"),
  "history-queue": history("queue"),
  "history-connections": history("connections"),
};

const browser = await launch();
for (const [name, route] of Object.entries(pages)) {
  const page = await browser.newPage();
  const began = performance.now();
  await page.goto(`${process.env.UP}/#/${route}`);
  await page.waitForFunction(() => {
    const cards = [...document.querySelectorAll("main section")];
    return cards.length > 1 && cards.every((card) => card.querySelector(".loaded, .problem"));
  });
  const problems = await page.locator(".problem").allTextContents();
  if (problems.length > 0) throw new Error(`${name}: ${problems}`);
  console.log(name, Math.round(performance.now() - began));
  await page.close();
}
await browser.close();
