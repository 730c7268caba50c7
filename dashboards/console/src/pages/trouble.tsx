// What is wrong with the cluster, above every page.

import { count, plural } from "../format";
import { ask, historyEvery, rowsOf, useAbout } from "../history";
import { get, leaderless } from "../http";
import { pollEvery, usePoll } from "../poll";
import { href } from "../route";
import { Notice } from "../ui/layout";
import { recently } from "../ui/panel";
import type { Status } from "./cluster";

function troublesOf({ members, shards, replicas }: Status): string[] {
  const all = shards ?? [];
  const down = members.filter(({ up }) => !up).map(({ name }) => name);
  const unled = all.filter(({ leader }) => !leader).length;
  const short = members.filter(({ role }) => role !== "remote").length > 1 ? all.filter(({ up }) => up < replicas) : [];
  const share = (n: number) => `${count(n)} of ${plural(all.length, "shard")} ${n === 1 ? "has" : "have"}`;
  return [
    down.length > 0 && (down.length === 1 ? `Node ${down[0]} is down.` : `Nodes ${down.join(", ")} are down.`),
    unled > 0 && `${share(unled)} no leader.`,
    short.length > 0 && `${share(short.length)} too few copies: as few as ${Math.min(...short.map(({ up }) => up))} of ${replicas}.`,
  ].filter((trouble) => trouble !== false);
}

async function live(signal: AbortSignal): Promise<string[]> {
  let status: Status | undefined;
  try {
    status = await get<Status>("api/v1/cluster", signal);
    return troublesOf(status);
  } finally {
    leaderless.set(status?.shards?.some(({ leader }) => !leader) ?? false);
  }
}

/** A collector knows the same from its alerts. */
async function recorded(signal: AbortSignal): Promise<string[]> {
  const alerts = rowsOf<Record<"rule" | "subject" | "summary", string>>(await ask({ kind: "alerts", metric: "now" }, recently, signal));
  return alerts.flatMap(({ rule, subject, summary }) => {
    if (rule === "node_down") return `Node ${subject} is down.`;
    return rule === "too_few_replicas" ? `In ${subject}, ${summary}.` : [];
  });
}

export function Trouble() {
  const { broker } = useAbout();
  const { data = [], stale } = usePoll(String(broker), broker ? pollEvery : historyEvery, broker ? live : recorded);
  if (data.length === 0) return null;
  return (
    <aside class={stale ? "stale" : undefined} aria-label="Trouble with the cluster">
      <Notice>
        {data.join(" ")} <a href={broker ? href("cluster") : href("history", { dashboard: "cluster" })}>See the nodes</a>
      </Notice>
    </aside>
  );
}
