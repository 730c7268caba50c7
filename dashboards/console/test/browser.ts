import { chromium } from "playwright-core";

/** Starts the Chromium that the variable CHROMIUM gives the path of. */
export function launch() {
  const executablePath = process.env.CHROMIUM;
  if (!executablePath) throw new Error("Set CHROMIUM to the path of a Chromium or Chrome.");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
