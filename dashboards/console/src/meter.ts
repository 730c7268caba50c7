// The broker reports running totals. Rates and trends are the differences between polls.

import type { Counts } from "./broker";

export const pollEvery = 2000;
const keptSamples = 150;
const rateWindow = 4; // polls

export interface Sample {
  time: number; // Unix seconds
  messages: number;
  enqueued: number;
  dequeued: number;
  in: number | null;
  out: number | null;
}

/** Counts with their latest rates, and the samples so far. */
export type Metered<T> = T & Pick<Sample, "in" | "out"> & { trail: Sample[] };

export function meter<T extends Counts>(counts: T, before: Sample[] = []): Metered<T> {
  const { messages, enqueued, dequeued } = counts;
  const time = Date.now() / 1000;
  const base = before.at(-rateWindow) ?? before[0];
  // Totals fall when a queue is deleted, and say nothing of the rate then.
  const usable = base && time > base.time && enqueued >= base.enqueued && dequeued >= base.dequeued;
  const rates = {
    in: usable ? (enqueued - base.enqueued) / (time - base.time) : null,
    out: usable ? (dequeued - base.dequeued) / (time - base.time) : null,
  };
  return { ...counts, ...rates, trail: [...before.slice(1 - keptSamples), { time, messages, enqueued, dequeued, ...rates }] };
}
