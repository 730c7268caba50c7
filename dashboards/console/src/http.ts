// Every request goes to the process that served the page, and has a time limit. A failure becomes an Error that a user can read.

import { shared } from "./shared";

/** Whether a shard is known to have no leader. The broker's API then waits for one, for longer than a page does. */
export const leaderless = shared(false);

const silenceOf = (path: string, seconds: number) =>
  leaderless.get() && path.startsWith("api/")
    ? "The cluster cannot answer while a shard has no leader."
    : `Sluice has not answered for ${seconds} seconds.`;

/** Sluice has answered that it will not, or for now cannot, do something. */
export class Refused extends Error {
  constructor(
    readonly status: number,
    cause: string,
  ) {
    super(cause.trim() || `Sluice answers with status ${status}.`);
  }
}

/** No whole answer came, so what was asked for may or may not have been done. */
export class Unanswered extends Error {}

/** Whether the same request may yet succeed, or may even have succeeded. */
export const isPassing = (error: unknown) => error instanceof Unanswered || (error instanceof Refused && error.status >= 500);

export const explain = (error: unknown) => (error instanceof Error ? error.message : String(error));

export interface Call {
  path: string;
  method?: string;
  /** An object goes as JSON. */
  body?: string | object;
  headers?: Record<string, string>;
  /** How many seconds Sluice may stay silent, before its answer and within it. */
  patience?: number;
}

async function refusalOf(response: Response): Promise<Refused> {
  const isJSON = response.headers.get("Content-Type")?.startsWith("application/json");
  return new Refused(response.status, isJSON ? ((await response.json()).error ?? "") : await response.text());
}

/** Gives the answer piece by piece. A reader that leaves early ends the request. */
export async function* stream(
  { path, method, body, headers, patience = 5 }: Call,
  signal: AbortSignal,
): AsyncGenerator<Uint8Array<ArrayBuffer>> {
  const stop = new AbortController();
  let timer = 0;
  const wait = () => {
    clearTimeout(timer);
    timer = window.setTimeout(() => stop.abort(), patience * 1000);
  };
  let begun = false;
  try {
    wait();
    // The page's own address may hold a login, which fetch refuses.
    const response = await fetch(new URL(path, location.origin + location.pathname), {
      method,
      // The first header keeps the browser from asking for a password itself.
      headers: { "X-Requested-With": "console", ...(typeof body === "object" && { "Content-Type": "application/json" }), ...headers },
      body: typeof body === "object" ? JSON.stringify(body) : body,
      signal: AbortSignal.any([signal, stop.signal]),
    });
    if (!response.ok) throw await refusalOf(response);
    begun = true;
    const reader = response.body?.getReader();
    for (let piece = await reader?.read(); piece?.value; piece = await reader?.read()) {
      wait();
      yield piece.value;
    }
  } catch (error) {
    if (error instanceof Refused) throw error;
    if (stop.signal.aborted) throw new Unanswered(silenceOf(path, patience));
    throw new Unanswered(begun ? "The answer broke off part of the way through." : "Sluice does not answer.");
  } finally {
    clearTimeout(timer);
    stop.abort();
  }
}

/** Gives each line of the answer, as soon as it is whole. */
export async function* lines(call: Call, signal: AbortSignal, longest = Number.POSITIVE_INFINITY): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  let rest = "";
  for await (const piece of stream(call, signal)) {
    const [first = "", ...others] = decoder.decode(piece, { stream: true }).split("\n");
    const whole = [rest + first, ...others];
    rest = whole.pop() ?? "";
    yield* whole;
    if (rest.length > longest) break;
  }
  if (rest) yield rest;
}

/** Gives the last of the answer's JSON documents. The earlier ones tell of progress. */
export async function request<T>(call: Call, signal: AbortSignal, onProgress?: (document: T) => void): Promise<T> {
  let document = {} as T;
  for await (const line of lines(call, signal)) {
    document = JSON.parse(line);
    onProgress?.(document);
  }
  return document;
}

export const get = <T>(path: string, signal: AbortSignal) => request<T>({ path }, signal);
