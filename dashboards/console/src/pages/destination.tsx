// One queue or topic.

import { api, type Consumer, type Destination, type Kind, pathOf } from "../broker";
import { bytes, count, moment, since, words } from "../format";
import { useAbout } from "../history";
import { href } from "../route";
import { Badge, Card, Empty, Loaded, Page, Stat } from "../ui/layout";
import { ListCard, useListing } from "../ui/listing";
import { NoBroker } from "../ui/missing";
import { Borrowed } from "../ui/panel";
import type { Column } from "../ui/table";
import { Close, Delete, Pause } from "./actions";
import { FlowStats, LiveCharts, useMetered } from "./live";
import { Messages } from "./messages";
import { PoliciesInForce } from "./policies";
import { Jobs } from "./scheduled";
import { Send } from "./send";
import { Subscriptions } from "./topics";

interface Props {
  kind: Kind;
  name: string;
}

const consumerColumns: Column<Consumer>[] = [
  { title: "Client", sort: "name", cell: (row) => row.client_id || row.connection },
  { title: "Address", class: "minor", sort: "peer", cell: (row) => row.peer.replace("tcp://", "") },
  { title: "Selector", class: "minor", sort: "selector", cell: (row) => row.selector },
  { title: "Holds", class: "figure", sort: "in_flight", cell: (row) => count(row.in_flight) },
  { title: "Prefetch", class: "figure minor", sort: "prefetch", cell: (row) => count(row.prefetch) },
  { title: "Acknowledged", class: "figure minor", sort: "acked", cell: (row) => count(row.acked) },
  {
    title: "Last acknowledged",
    class: "figure minor",
    sort: "last_ack",
    rising: true,
    cell: (row) => (row.last_ack ? `${since(row.last_ack)} ago` : "never"),
  },
  { title: "", class: "figure action", cell: (row) => <Close id={row.connection} client={row.client_id} /> },
];

function Consumers({ kind, name }: Props) {
  const listing = useListing<Consumer>("consumers", `${api}${pathOf(kind, name)}/consumers`, { sort: "name" });
  const empty = <Empty title="No consumers" icon="connections" />;
  return <ListCard title="Consumers" listing={listing} columns={consumerColumns} id={(row) => row.id} empty={empty} />;
}

const Recent = ({ address }: { address: string }) => (
  <div class="grid">
    <Borrowed from="queue" title="In and out" filters={{ destination: [address] }} />
    <Borrowed from="queue" title="Backlog" filters={{ destination: [address] }} />
    {address.includes("queue://") &&
      ["Time to first delivery", "Time to acknowledge"].map((title) => (
        <Borrowed key={title} from="queue" title={title} filters={{ destination: [address] }} />
      ))}
  </div>
);

const HistoryLink = ({ address }: { address: string }) => (
  <a href={href("history", { dashboard: "queue", destination: address })}>See its history</a>
);

function Live({ kind, name }: Props) {
  const { history } = useAbout();
  const polled = useMetered<Destination>(api + pathOf(kind, name));
  const now = polled.data;
  const about = now && (
    <>
      {now.paused && <Badge tone="warn">Paused</Badge>} {words(kind)}
      {now.created > 0 && ` since ${moment(now.created)}`}. It holds {bytes(now.bytes)}. {history && <HistoryLink address={now.address} />}
    </>
  );
  const actions = (
    <>
      {now && <Delete kind={kind} destination={now} />}
      {now && kind === "queue" && <Pause queue={now} />}
      <Send kind={kind} name={name} />
    </>
  );
  return (
    <Page title={name} about={about} actions={actions}>
      <Loaded from={polled}>
        {(destination) => (
          <>
            <div class="stats">
              <FlowStats of={destination} held={kind === "topic" ? ", in the subscriptions that name this topic first" : ""} />
              <Stat label="Dead-lettered" value={count(destination.dead_lettered)} />
              <Stat label="Expired" value={count(destination.expired)} tone={destination.expired > 0 ? "warn" : undefined} />
            </div>
            {history ? <Recent address={destination.address} /> : <LiveCharts samples={destination.samples} />}
            <Consumers kind={kind} name={name} />
            {kind === "queue" ? <Messages queue={name} live={polled} /> : <Subscriptions topic={name} />}
            <Jobs address={destination.address} />
            <PoliciesInForce address={destination.address} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Recorded({ kind, name }: Props) {
  const address = `${kind}://${name}`;
  return (
    <Page title={name} about={<HistoryLink address={address} />}>
      <Recent address={address} />
      <Borrowed from="queue" title="Consumers now" filters={{ destination: [address] }} />
      <Card title="Messages">
        <NoBroker />
      </Card>
    </Page>
  );
}

export const DestinationPage = (props: Props) => (useAbout().broker ? <Live {...props} /> : <Recorded {...props} />);
