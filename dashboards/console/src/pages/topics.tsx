import { api, collectorPrefix, pathOf, type Subscription } from "../broker";
import { count, plural } from "../format";
import { Action } from "../ui/dialog";
import { Empty, Notice, Page } from "../ui/layout";
import { ListCard, useListing } from "../ui/listing";
import { type Column, Facts } from "../ui/table";
import { Destinations } from "./destinations";
import { Send } from "./send";

const isCollectors = ({ name }: Subscription) => name.startsWith(collectorPrefix);

function Unsubscribe(subscription: Subscription) {
  const { id, name, client_id, topics, messages } = subscription;
  return (
    <Action
      label="Delete"
      title={`Delete the subscription ${name}?`}
      verb="Delete"
      danger
      call={({ sure }) => (sure || !isCollectors(subscription) ? { method: "DELETE", path: `subscriptions/${id}` } : undefined)}
      done={(_, { count }) => `Deleted ${name}, with ${plural(count, "message")}.`}
    >
      <Facts
        facts={[
          ["Client", client_id || "Any"],
          ["Topics", topics.map(topicName).join(", ")],
        ]}
      />
      <p>This removes it for good, with the {plural(messages, "message")} that it holds.</p>
      {isCollectors(subscription) && (
        <>
          <Notice>This is a collector's own. It keeps the events that the collector has yet to record.</Notice>
          <label class="tick">
            <input name="sure" type="checkbox" />
            That collector is gone for good, or its history may have a gap
          </label>
        </>
      )}
    </Action>
  );
}

const topicName = (address: string) => address.replace("topic://", "");
const firstOf = ([first = "", ...rest]: string[]) => topicName(first) + (rest.length > 0 ? ` and ${rest.length} more` : "");

const columns: Column<Subscription>[] = [
  { title: "Name", sort: "name", cell: (row) => row.name },
  { title: "Client", class: "minor", sort: "client", cell: (row) => row.client_id },
  { title: "Topics", class: "minor", sort: "topics", cell: (row) => firstOf(row.topics) },
  { title: "Depth", class: "figure", sort: "messages", cell: (row) => count(row.messages) },
  { title: "Consumers", class: "figure minor", sort: "consumers", cell: (row) => (row.consumers ? count(row.consumers) : "Offline") },
  { title: "", class: "figure action", cell: (row) => row.durable && <Unsubscribe {...row} /> },
];

/** Lists those that take a topic's messages, or else all. */
export function Subscriptions({ topic }: { topic?: string }) {
  const path = `${api}${topic ? `${pathOf("topic", topic)}/` : ""}subscriptions`;
  const listing = useListing<Subscription>("subscriptions", path, { sort: "messages" });
  const empty = <Empty title="No durable or shared subscriptions">They keep a topic's messages on disk until a consumer takes them.</Empty>;
  return <ListCard title="Subscriptions" listing={listing} columns={columns} id={(row) => row.id} empty={empty} />;
}

export function Topics() {
  return (
    <Page title="Topics" about="Each subscriber of a topic gets its own copy of a message." actions={<Send kind="topic" />}>
      <Destinations kind="topic" empty={<Empty title="No topics yet">A topic appears when a client first uses it.</Empty>} />
      <Subscriptions />
    </Page>
  );
}
