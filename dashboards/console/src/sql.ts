// Free-form queries, by way of /sql.

import { request } from "./http";

export const maxRows = 1000;
const maxChars = 4 << 20;

export interface Answer {
  names: string[];
  types: string[];
  rows: (string | null)[][];
  /** Whether there was more than the console takes. */
  cut: boolean;
}

const escapes: Record<string, string> = { b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", 0: "\0" };
const field = (text: string) => (text === "\\N" ? null : text.replace(/\\(.)/gs, (_, letter) => escapes[letter] ?? letter));

/** Stops reading, and so stops the query, once it has enough. */
async function readLines(response: Response, wanted: number): Promise<{ lines: string[]; cut: boolean }> {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  let breaks = 0;
  while (reader && breaks <= wanted && text.length <= maxChars) {
    const { done, value } = await reader.read().catch(() => {
      throw new Error("The query failed part of the way through. Narrow it, or run it with sluice sql to see why.");
    });
    if (done) return { lines: text.split("\n").slice(0, -1), cut: false };
    text += value;
    breaks += value.split("\n").length - 1;
  }
  await reader?.cancel();
  return { lines: text.split("\n", Math.min(wanted, breaks)), cut: true };
}

export async function select(query: string, signal: AbortSignal): Promise<Answer> {
  if (/\bFORMAT\s+\w+[\s;]*$/i.test(query)) throw new Error("The console draws its own table: leave out FORMAT, or use sluice sql.");
  const response = await request("sql?default_format=TabSeparatedWithNamesAndTypes", { method: "POST", body: query, signal });
  const { lines, cut } = await readLines(response, maxRows + 2);
  const [names = [], types = [], ...rows] = lines.map((line) => line.split("\t").map(field));
  return { names: names.map(String), types: types.map(String), rows, cut };
}

/** The rows of a query of the console's own, each a record of its columns. */
export async function records<Name extends string>(query: string, signal: AbortSignal): Promise<Record<Name, string>[]> {
  const { names, rows } = await select(query, signal);
  return rows.map((row) => Object.fromEntries(names.map((name, i) => [name, row[i] ?? ""])) as Record<Name, string>);
}
