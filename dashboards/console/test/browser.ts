import { chromium } from "playwright-core";

/** Starts the Chromium that the variable CHROMIUM gives the path of. It trusts a server whose key has the digest TRUSTED_KEY. */
export function launch() {
  const executablePath = process.env.CHROMIUM;
  if (!executablePath) throw new Error("Set CHROMIUM to the path of a Chromium or Chrome.");
  const trust = process.env.TRUSTED_KEY ? [`--ignore-certificate-errors-spki-list=${process.env.TRUSTED_KEY}`] : [];
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic", ...trust] });
}
