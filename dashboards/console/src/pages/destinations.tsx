// The live table of queues or topics.

import type { ComponentChildren as Children } from "preact";
import { useMemo, useRef } from "preact/hooks";
import { type Destination, type Kind, oldestAge } from "../broker";
import { count, duration, rate, words } from "../format";
import { ask, historyEvery, useAbout } from "../history";
import { usePoll } from "../poll";
import { href } from "../route";
import { Sparkline } from "../ui/chart";
import { Badge } from "../ui/layout";
import { ListCard, useListing } from "../ui/listing";
import { recently } from "../ui/panel";
import type { Column } from "../ui/table";

const keptDepths = 150;

/** The depths of the rows at each poll so far. */
function usePolledDepths(rows?: Destination[]): Map<string, number[]> {
  const depths = useRef(new Map<string, number[]>());
  return useMemo(() => {
    const before = (address: string) => depths.current.get(address)?.slice(1 - keptDepths) ?? [];
    depths.current = new Map(rows?.map(({ address, messages }) => [address, [...before(address), messages]]));
    return depths.current;
  }, [rows]);
}

/** The recent depths of the rows: from the history if there is one, or else as polled. */
function useTrends(rows?: Destination[]): (row: Destination) => number[] {
  const polled = usePolledDepths(rows);
  const { history } = useAbout();
  const destination = history && rows ? rows.map(({ address }) => address).sort() : [];
  const { data } = usePoll(JSON.stringify(destination), 2 * historyEvery, async (signal) => {
    if (destination.length === 0) return [];
    const query = { kind: "queues", metric: "depth", filters: { destination }, limit: destination.length };
    return (await ask(query, recently, signal, 60)).series;
  });
  return ({ address, messages }) => {
    const past = data?.find(({ labels }) => labels.destination === address)?.values.filter((value) => value !== null);
    return past?.length ? [...past, messages] : (polled.get(address) ?? []);
  };
}

function State({ row }: { row: Destination }) {
  if (row.paused) return <Badge tone="warn">Paused</Badge>;
  if (row.moving) return <Badge tone="plain">Moving</Badge>;
  if (row.expired > 0 && row.dequeued === 0) return <Badge tone="warn">Expiring unread</Badge>;
  return row.messages > 0 && row.consumers === 0 ? <Badge tone="plain">No consumer</Badge> : null;
}

export function Destinations({ kind, empty }: { kind: Kind; empty: Children }) {
  const listing = useListing<Destination>(`${kind}s`, `api/v1/${kind}s`, { sort: kind === "queue" ? "messages" : "name" });
  const trend = useTrends(listing.data?.items);
  const name = (row: Destination) => (
    <>
      <a href={href(kind, { name: row.name })}>{row.name}</a> <State row={row} />
    </>
  );
  const columns: Column<Destination>[] = [
    { title: "Name", class: "name", sort: "name", cell: name },
    { title: "Depth", class: "figure", sort: "messages", cell: (row) => count(row.messages) },
    { title: "Trend", class: "minor trend", cell: (row) => <Sparkline values={trend(row)} /> },
    { title: "In", class: "figure", sort: "in_rate", cell: (row) => rate(row.in_rate) },
    { title: "Out", class: "figure", sort: "out_rate", cell: (row) => rate(row.out_rate) },
    { title: "Unacknowledged", class: "figure minor", sort: "in_flight", cell: (row) => count(row.in_flight) },
    { title: "Consumers", class: "figure minor", sort: "consumers", cell: (row) => count(row.consumers) },
    { title: "Expired", class: "figure minor", sort: "expired", cell: (row) => count(row.expired) },
    { title: "Oldest", class: "figure minor", sort: "oldest", cell: (row) => duration(oldestAge(row)) },
  ];
  return <ListCard title={`${words(kind)}s`} listing={listing} columns={columns} id={(row) => row.address} empty={empty} />;
}
