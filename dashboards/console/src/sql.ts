// Free-form queries, by way of /sql.

import { queryPatience } from "./history";
import { lines } from "./http";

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

/** This line, which no row can be, says that the query has failed after its first rows. A tag and the message follow. */
const lateError = "__exception__\r";

async function readLateError(rest: AsyncGenerator<string>): Promise<Error> {
  await rest.next();
  return new Error((await rest.next()).value);
}

/** What went wrong, without ClickHouse's codes, its copy of the query, and its list of all that might have come next. */
export const causeOf = (error: string) =>
  error
    .replace(/^Code: \d+\. DB::\w+: /, "")
    .replace(/\.? (?:[Ii]n scope .*?(?=\. Maybe you meant|$)|Expected one of: .*)/s, "")
    .replace(/(?:: while executing .*| \([A-Z_]+\)(?: \(version .*)?)$/s, "");

/** Stops reading, and so stops the query, once it has enough. */
export async function select(query: string, signal: AbortSignal): Promise<Answer> {
  if (/\bFORMAT\s+\w+[\s;]*$/i.test(query)) throw new Error("The console draws its own table: leave out FORMAT, or use sluice sql.");
  const call = { path: "sql?default_format=TabSeparatedWithNamesAndTypes", method: "POST", body: query, patience: 2 * queryPatience };
  const read: (string | null)[][] = [];
  let room = maxChars;
  let cut = false;
  const answer = lines(call, signal, maxChars);
  for await (const line of answer) {
    if (line === lateError) throw await readLateError(answer);
    room -= line.length;
    cut = room < 0 || read.length === maxRows + 2;
    if (cut) break;
    read.push(line.split("\t").map(field));
  }
  const [names = [], types = [], ...rows] = read;
  return { names: names.map(String), types: types.map(String), rows, cut };
}

/** The rows of a query of the console's own, each a record of its columns. */
export async function records<Name extends string>(query: string, signal: AbortSignal): Promise<Record<Name, string>[]> {
  const { names, rows } = await select(query, signal);
  return rows.map((row) => Object.fromEntries(names.map((name, i) => [name, row[i] ?? ""])) as Record<Name, string>);
}
