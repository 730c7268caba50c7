// The broker reports running totals. Rates and trends are the differences between polls.

import type { Counts } from "./broker";
import { get } from "./http";

const keptSamples = 150;
const rateWindow = 6; // This is in seconds.

export interface Sample {
  time: number; // This is in Unix seconds.
  messages: number;
  enqueued: number;
  dequeued: number;
  in: number | null;
  out: number | null;
}

/** Counts with their latest rates, and the samples so far. */
export type Metered<T> = T & Pick<Sample, "in" | "out"> & { samples: Sample[] };

/** Loads a document, and notes when it was most likely true, in Unix seconds. */
export async function getTimed<T>(path: string, signal: AbortSignal): Promise<T & { time: number }> {
  const asked = Date.now();
  return { ...(await get<T>(path, signal)), time: (asked + Date.now()) / 2000 };
}

export function meter<T extends Counts>(counts: T, time: number, before: Sample[] = []): Metered<T> {
  const { messages, enqueued, dequeued } = counts;
  const base = before.findLast((sample) => time - sample.time >= rateWindow) ?? before[0];
  // Totals fall when a queue is deleted, and say nothing of the rate then.
  const isRecent = base && time - base.time >= 1 && time - base.time <= 5 * rateWindow;
  const usable = isRecent && enqueued >= base.enqueued && dequeued >= base.dequeued;
  const rates = {
    in: usable ? (enqueued - base.enqueued) / (time - base.time) : null,
    out: usable ? (dequeued - base.dequeued) / (time - base.time) : null,
  };
  return { ...counts, ...rates, samples: [...before.slice(1 - keptSamples), { time, messages, enqueued, dequeued, ...rates }] };
}
