// The live table of queues or topics.

import type { ComponentChildren as Children } from "preact";
import { useMemo, useRef } from "preact/hooks";
import { type Destination, type Kind, oldestAge } from "../broker";
import { count, duration, rate, words } from "../format";
import { ask, historyEvery, useAbout } from "../history";
import { type Metered, meter, type Sample } from "../meter";
import { usePoll } from "../poll";
import { href } from "../route";
import { Sparkline } from "../ui/chart";
import { Badge } from "../ui/layout";
import { ListCard, type Listing, useListing } from "../ui/listing";
import { recently } from "../ui/panel";
import type { Column } from "../ui/table";

type Row = Metered<Destination>;

function useMeters({ data }: Listing<Destination>): Row[] | undefined {
  const samplesOf = useRef(new Map<string, Sample[]>());
  return useMemo(() => {
    const rows = data?.items.map((item) => meter(item, data.time, samplesOf.current.get(item.address)));
    samplesOf.current = new Map(rows?.map(({ address, samples }) => [address, samples]));
    return rows;
  }, [data]);
}

/** The recent depths of the rows: from the history if there is one, or else as polled. */
function useTrends(rows: Row[] = []): (row: Row) => number[] {
  const { history } = useAbout();
  const destination = history ? rows.map(({ address }) => address).sort() : [];
  const { data } = usePoll(JSON.stringify(destination), 2 * historyEvery, async (signal) => {
    if (destination.length === 0) return [];
    const query = { kind: "queues", metric: "depth", filters: { destination }, limit: destination.length };
    return (await ask(query, recently, signal, 60)).series;
  });
  return ({ address, messages, samples }) => {
    const past = data?.find(({ labels }) => labels.destination === address)?.values.filter((value) => value !== null);
    return past?.length ? [...past, messages] : samples.map((sample) => sample.messages);
  };
}

function State({ row }: { row: Row }) {
  if (row.paused) return <Badge tone="warn">Paused</Badge>;
  if (row.moving) return <Badge tone="plain">Moving</Badge>;
  return row.messages > 0 && row.consumers === 0 ? <Badge tone="plain">No consumer</Badge> : null;
}

export function Destinations({ kind, empty }: { kind: Kind; empty: Children }) {
  const listing = useListing<Destination>(`api/v1/${kind}s`, { sort: kind === "queue" ? "messages" : "name" });
  const rows = useMeters(listing);
  const trend = useTrends(rows);
  const name = (row: Row) => (
    <a href={href(kind, { name: row.name })} title={row.name}>
      {row.name}
    </a>
  );
  const columns: Column<Row>[] = [
    { title: "Name", sort: "name", cell: name },
    { title: "", class: "minor", cell: (row) => <State row={row} /> },
    { title: "Depth", class: "figure", sort: "messages", cell: (row) => count(row.messages) },
    { title: "Trend", class: "minor trend", cell: (row) => <Sparkline values={trend(row)} /> },
    { title: "In", class: "figure", cell: (row) => rate(row.in) },
    { title: "Out", class: "figure", cell: (row) => rate(row.out) },
    { title: "Unacknowledged", class: "figure minor", sort: "in_flight", cell: (row) => count(row.in_flight) },
    { title: "Consumers", class: "figure minor", sort: "consumers", cell: (row) => count(row.consumers) },
    { title: "Oldest", class: "figure minor", sort: "oldest", cell: (row) => duration(oldestAge(row)) },
  ];
  return <ListCard title={`${words(kind)}s`} listing={listing} rows={rows} columns={columns} id={(row) => row.address} empty={empty} />;
}
