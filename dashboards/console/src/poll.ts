// How pages keep up with Sluice, and know when they do not.

import { useEffect, useState } from "preact/hooks";
import { explain, get, isPassing, Refused } from "./http";
import { shared } from "./shared";

export const pollEvery = 2000;
const pulseEvery = 1000;

export interface Polled<T> {
  /** The latest answer. It stays when a later request fails. */
  data?: T;
  /** When that was asked for. */
  at?: number;
  error?: string;
  /** Whether data can no longer be taken for the present. */
  stale: boolean;
  /** Whether data is still that of an earlier key. */
  pending: boolean;
  refresh: () => void;
}

/** When Sluice last answered, for as long as it does not. */
export const silentSince = shared<number | undefined>(undefined);

/** Why the user must log in before going on. */
export const lockedOut = shared<Refused | undefined>(undefined);

const changes = shared(0);

/** Has everything on the page load again. */
export const refreshAll = () => changes.set(changes.get() + 1);

/** Calls so many milliseconds from now, or once the tab is in view: a hidden one gets no animation frames. */
function later(call: () => void, delay: number, signal: AbortSignal) {
  setTimeout(() => requestAnimationFrame(() => signal.aborted || call()), delay);
}

/**
 * Loads now, and again so many milliseconds after each answer while the tab is in view; 0 loads once.
 * A new key, which stands for all that load depends on, loads at once.
 */
export function usePoll<T>(key: string, every: number, load: (signal: AbortSignal) => Promise<T>): Polled<T> {
  const [state, setState] = useState<{ key: string; data?: T; at?: number; error?: string }>({ key });
  const [round, setRound] = useState(0);
  const isSilent = silentSince.use() !== undefined;
  useEffect(() => {
    const stop = new AbortController();
    const run = async () => {
      const at = Date.now();
      try {
        const data = await load(stop.signal);
        if (stop.signal.aborted) return;
        setState({ key, data, at });
        if (every > 0) later(run, every, stop.signal);
      } catch (error) {
        if (stop.signal.aborted) return;
        setState((before) => ({ ...(before.key === key ? before : { key }), error: explain(error) }));
        if (every > 0 || isPassing(error)) later(run, pollEvery, stop.signal);
      }
    };
    void run();
    return () => stop.abort();
  }, [key, every, round, changes.use()]);
  const { data, at, error } = state;
  return { data, at, error, stale: isSilent || error !== undefined, pending: state.key !== key, refresh: () => setRound((n) => n + 1) };
}

/** Asks every second whether Sluice is there and lets the user look, so that even a page which seldom polls knows within seconds. */
export async function watchPulse(heard = Date.now()) {
  const { signal } = new AbortController();
  const failure = await get("console/pulse", signal).then(
    () => undefined,
    (error: unknown) => error,
  );
  if (failure instanceof Refused && [401, 403].includes(failure.status)) return lockedOut.set(failure);
  const answers = !isPassing(failure);
  if (answers && silentSince.get() !== undefined) refreshAll();
  silentSince.set(answers ? undefined : heard);
  const latest = answers ? Date.now() : heard;
  later(() => watchPulse(latest), pulseEvery, signal);
}
