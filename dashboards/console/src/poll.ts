import { useEffect, useState } from "preact/hooks";

export interface Polled<T> {
  /** The latest answer. It stays when a later request fails. */
  data?: T;
  error?: string;
  refresh: () => void;
}

export const explain = (error: unknown) => (error instanceof Error ? error.message : String(error));

/**
 * Loads now, and again so many milliseconds after each answer while the tab is in view; 0 loads once.
 * A new key, which stands for all that load depends on, loads at once.
 */
export function usePoll<T>(key: string, every: number, load: (signal: AbortSignal) => Promise<T>): Polled<T> {
  const [state, setState] = useState<{ data?: T; error?: string }>({});
  const [round, setRound] = useState(0);
  useEffect(() => {
    const stop = new AbortController();
    let timer = 0;
    let frame = 0;
    const run = async () => {
      const change = await load(stop.signal).then(
        (data) => ({ data, error: undefined }),
        (error) => ({ error: explain(error) }),
      );
      if (stop.signal.aborted) return;
      setState((before) => ({ ...before, ...change }));
      // A hidden tab gets no animation frames, and so asks nothing of the broker.
      if (every > 0) timer = window.setTimeout(() => (frame = requestAnimationFrame(run)), every);
    };
    void run();
    return () => {
      stop.abort();
      clearTimeout(timer);
      cancelAnimationFrame(frame);
    };
  }, [key, every, round]);
  return { ...state, refresh: () => setRound((n) => n + 1) };
}
