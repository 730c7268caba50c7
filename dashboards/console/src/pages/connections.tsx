import { useState } from "preact/hooks";
import { type Connection, collectorPrefix } from "../broker";
import { count, duration, since, words } from "../format";
import { historyEvery, useAbout } from "../history";
import { usePoll } from "../poll";
import { records } from "../sql";
import { Badge, Card, Empty, Loaded, Page } from "../ui/layout";
import { AddressLink } from "../ui/links";
import { ListCard, useListing } from "../ui/listing";
import { NoHistory } from "../ui/missing";
import { Present } from "../ui/observed";
import { Borrowed } from "../ui/panel";
import { type Column, PagedTable } from "../ui/table";
import { Close } from "./actions";

// Unlike the dashboards' table, this has the id by which a zombie can be closed.
const zombiesNow = `SELECT connection_id, client_id, destination, reason, detail, unacknowledged, dateDiff('second', since, time) AS lasted
  FROM zombies ORDER BY since, connection_id`;

type Field = "connection_id" | "client_id" | "destination" | "reason" | "detail" | "unacknowledged" | "lasted";

function Zombies() {
  const { broker } = useAbout();
  const zombies = usePoll("", historyEvery, (signal) => records<Field>(zombiesNow, signal));
  // The history lists a zombie until its next poll.
  const [closed, setClosed] = useState<string[]>([]);
  const close = ({ connection_id: id, client_id }: Record<Field, string>) => (
    <Close id={id} client={client_id} onDone={() => setClosed([...closed, id])} />
  );
  const columns: Column<Record<Field, string>>[] = [
    { title: "Client", sort: (row) => row.client_id || row.connection_id, cell: (row) => row.client_id || row.connection_id },
    { title: "Verdict", sort: (row) => row.reason, cell: (row) => <Badge tone="bad">{words(row.reason)}</Badge> },
    { title: "Evidence", class: "prose minor", sort: (row) => row.detail, cell: (row) => `It ${row.detail}` },
    { title: "Destination", class: "minor", sort: (row) => row.destination, cell: (row) => <AddressLink address={row.destination} /> },
    { title: "Holds", class: "figure minor", sort: (row) => Number(row.unacknowledged), cell: (row) => count(Number(row.unacknowledged)) },
    { title: "For", class: "figure minor", sort: (row) => Number(row.lasted), cell: (row) => duration(Number(row.lasted)) },
    { title: "", class: "figure action", cell: (row) => broker && close(row) },
  ];
  return (
    <Loaded from={{ ...zombies, data: zombies.data?.filter((row) => !closed.includes(row.connection_id)) }}>
      {(rows) =>
        rows.length > 0 ? (
          <PagedTable name="zombies" id={(row) => row.connection_id} columns={columns} rows={rows} />
        ) : (
          <Empty title="No zombies" icon="check" />
        )
      }
    </Loaded>
  );
}

const clientOf = ({ id, client_id }: Connection) => (
  <>
    {client_id || id} {client_id.startsWith(collectorPrefix) && <Badge tone="plain">Collector</Badge>}
  </>
);

const columns: Column<Connection>[] = [
  { title: "Client", class: "name", sort: "name", cell: clientOf },
  { title: "Protocol", sort: "protocol", cell: (row) => <Badge tone="plain">{row.protocol}</Badge> },
  { title: "User", class: "minor", sort: "user", cell: (row) => row.user || "–" },
  { title: "Address", class: "minor", sort: "peer", cell: (row) => row.peer.replace("tcp://", "") },
  { title: "Through", class: "minor", sort: "edge", cell: (row) => row.edge },
  { title: "Consumers", class: "figure minor", sort: "consumers", cell: (row) => count(row.consumers) },
  { title: "Producers", class: "figure minor", sort: "producers", cell: (row) => count(row.producers) },
  { title: "Open for", class: "figure minor", sort: "since", rising: true, cell: (row) => since(row.since) },
  { title: "", class: "figure action", cell: (row) => <Close id={row.id} client={row.client_id} /> },
];

function Open() {
  const listing = useListing<Connection>("connections", "api/v1/connections", { sort: "name" });
  const empty = <Empty title="Nobody is connected" icon="connections" />;
  return <ListCard title="Open connections" listing={listing} columns={columns} id={(row) => row.id} empty={empty} />;
}

export function Connections() {
  const { broker, history } = useAbout();
  const about = broker ? "Who is connected, and who is stuck." : "This process runs no broker, so it cannot close a connection.";
  return (
    <Page title="Connections" about={about}>
      <Card title="Zombies" about="Connections that are open and do not do their job.">
        {history ? (
          <Present>
            <Zombies />
          </Present>
        ) : (
          <NoHistory />
        )}
      </Card>
      {broker ? <Open /> : <Borrowed from="connections" title="Connections now" />}
      {history && <Borrowed from="connections" title="Ended connections" />}
      {history && <Borrowed from="connections" title="Why connections ended" />}
    </Page>
  );
}
