// The history's present is only its latest poll. Of a broker that is no longer polled, it has none.

import { type ComponentChildren as Children, createContext } from "preact";
import { useContext } from "preact/hooks";
import { clock, sentence } from "../format";
import { ask, type Filters, rowsOf, useAbout } from "../history";
import { type Polled, pollEvery, silentSince, usePoll } from "../poll";
import { Empty, Problem } from "./layout";

interface Watch {
  broker: string;
  last_poll: string;
  watched: boolean;
  /** Seconds since the last poll, by the clock of the history. */
  age: number;
}

const Watches = createContext<Pick<Polled<Watch[] | undefined>, "data" | "error">>({});

/** A broker that has been gone for so many milliseconds while others are polled is taken to be retired. */
const retiredAfter = 86_400_000;

/** A collector waits 20 seconds for a frozen broker. A page tells of a poll that is so many seconds late. */
const lateAfter = 5;

/** Says above a page which brokers are late or not observed, or that the history does not answer. */
export function Observation({ children }: { children: Children }) {
  const { history, pollSeconds } = useAbout();
  const isSilent = silentSince.use() !== undefined;
  const { data, error } = usePoll(String(history), pollEvery, async (signal) =>
    history ? rowsOf<Watch>(await ask({ kind: "cluster", metric: "observed" }, 60, signal)) : undefined,
  );
  const isNews = ({ last_poll }: Watch) => Date.now() - Date.parse(last_poll) < retiredAfter || !data?.some(({ watched }) => watched);
  const lost = data?.filter((watch) => !watch.watched && isNews(watch)) ?? [];
  const late = data?.filter(({ watched, age }) => watched && pollSeconds > 0 && age > pollSeconds + lateAfter) ?? [];
  const troubles = error
    ? [`The history cannot be read, so charts, alerts and zombies are not live. ${sentence(error)}`]
    : [
        ...lost.map(({ broker, last_poll }) => `The broker ${broker} has not been observed since ${clock(last_poll)}.`),
        ...late.map(
          ({ broker, last_poll }) => `A poll of ${broker} is late, so what its history shows as now is from ${clock(last_poll)}.`,
        ),
      ];
  return (
    <Watches.Provider value={{ data, error }}>
      {troubles.length > 0 && !isSilent && <Problem>{troubles.join("\n")}</Problem>}
      {children}
    </Watches.Provider>
  );
}

/** Whether the history fails to answer, which a panel that seldom polls would be slow to find. */
export const useHistoryFails = () => useContext(Watches).error !== undefined;

/** Narrows filters to the brokers that are observed. If there are none, `unobserved` says since when. */
export function usePresent(filters: Filters = {}): { filters: Filters; unobserved?: string } {
  const chosen = useContext(Watches).data?.filter(({ broker }) => filters.broker?.includes(broker) ?? true);
  const watched = chosen?.filter((watch) => watch.watched).map(({ broker }) => broker) ?? [];
  if (!chosen) return { filters };
  if (chosen.length === 0) return { filters, unobserved: "Not observed yet" };
  if (watched.length > 0) return { filters: watched.length < chosen.length ? { ...filters, broker: watched } : filters };
  return { filters, unobserved: `Not observed since ${clock(Math.max(...chosen.map(({ last_poll }) => Date.parse(last_poll))))}` };
}

/** Shows what the history says of the present, unless no broker is observed. */
export function Present({ filters, children }: { filters?: Filters; children: Children }) {
  const { unobserved } = usePresent(filters);
  return unobserved ? <Empty title={unobserved} icon="alert" /> : children;
}
