import type { Subscription } from "../broker";
import { count, plural } from "../format";
import { remove } from "../http";
import { Action } from "../ui/dialog";
import { Empty, Page } from "../ui/layout";
import { ListCard, useListing } from "../ui/listing";
import type { Column } from "../ui/table";
import { Send } from "./actions";
import { Destinations } from "./destinations";

const Unsubscribe = ({ id, name, messages }: Subscription) => (
  <Action
    label="Delete"
    title={`Delete the subscription ${name}?`}
    verb="Delete"
    danger
    act={async () => {
      await remove(`api/v1/subscriptions/${encodeURIComponent(id)}`);
      return `Deleted ${name}.`;
    }}
  >
    <p>This removes it for good, with the {plural(messages, "message")} that it holds.</p>
  </Action>
);

const firstOf = ([first = "", ...rest]: string[]) => first.replace("topic://", "") + (rest.length > 0 ? ` and ${rest.length} more` : "");

const columns: Column<Subscription>[] = [
  { title: "Name", sort: "name", cell: (row) => row.name },
  { title: "Client", class: "minor", cell: (row) => row.client_id },
  { title: "Topics", class: "minor", cell: (row) => firstOf(row.topics) },
  { title: "Depth", class: "figure", sort: "messages", cell: (row) => count(row.messages) },
  { title: "Consumers", class: "figure minor", sort: "consumers", cell: (row) => count(row.consumers) },
  { title: "", class: "figure action", cell: (row) => row.durable && <Unsubscribe {...row} /> },
];

export function Topics() {
  const listing = useListing<Subscription>("api/v1/subscriptions", { sort: "messages" });
  const empty = <Empty title="No durable or shared subscriptions">They keep a topic's messages on disk until a consumer takes them.</Empty>;
  return (
    <Page title="Topics" about="Each subscriber of a topic gets its own copy of a message." actions={<Send kind="topic" />}>
      <Destinations kind="topic" empty={<Empty title="No topics yet">A topic appears when a client first uses it.</Empty>} />
      <ListCard title="Subscriptions" listing={listing} rows={listing.data?.items} columns={columns} id={(row) => row.id} empty={empty} />
    </Page>
  );
}
