// Browses a queue without consuming from it. The list stands still, so that it can be read, and says when it is old.

import { useEffect, useState } from "preact/hooks";
import { api, type Destination, type Message, pathOf } from "../broker";
import { bare, bytes, clock, count, moment, plural } from "../format";
import { get } from "../http";
import { type Polled, usePoll } from "../poll";
import { Badge, Card, Empty, Loaded, Notice } from "../ui/layout";
import { type Listing, useListing } from "../ui/listing";
import { Facts, Pager, span } from "../ui/table";
import { Move, Purge, Replay } from "./actions";
import { Body, summaryOf } from "./body";

const shownBytes = 16 << 10;

function factsOf(message: Message): [string, string][] {
  const own: [string, string | number | undefined][] = [
    ["Id", message.id],
    ["Place", message.place],
    ["Sent", moment(message.timestamp)],
    ["Size", bytes(message.size)],
    ["Priority", String(message.priority)],
    ["Persistent", message.persistent ? "Yes" : "No"],
    ["Deliveries", message.deliveries],
    ["Expires", message.expires && moment(message.expires)],
    ["Came from", message.origin],
    ["Dead-lettered", message.died && moment(message.died)],
    ["Because", message.reason],
  ];
  return [
    ...own.filter(([, value]) => value).map(([name, value]): [string, string] => [name, String(value)]),
    ...Object.entries(message.headers ?? {}),
  ];
}

function Item({ queue, message }: { queue: string; message: Message }) {
  const one = { queue, pick: { place: message.place } };
  return (
    <details class="message">
      <summary>
        <time class="muted minor">{moment(message.timestamp)}</time>
        <samp>{summaryOf(message)}</samp>
        {message.origin && <Badge tone="bad">from {bare(message.origin)}</Badge>}
        {message.in_flight && <Badge tone="plain">Held</Badge>}
        <span class="muted minor">{bytes(message.size)}</span>
      </summary>
      <div class="grid">
        <Body queue={queue} message={message} />
        <Facts facts={factsOf(message)} />
        <div class="actions wide">
          {message.origin && <Replay {...one} />}
          <Move {...one} />
          <Purge {...one} />
        </div>
      </div>
    </details>
  );
}

/** Whether messages have come or gone since the list was read. */
function useChanged(queue: string, { data, at }: Listing<Message>, live: Polled<Destination>): boolean {
  const then = usePoll(String(at), 0, (signal) => get<Destination>(api + pathOf("queue", queue), signal));
  if (!data || !live.data || !then.data || then.pending || Number(live.at) < Number(then.at)) return false;
  return live.data.enqueued !== then.data.enqueued || live.data.messages !== data.total;
}

export function Messages({ queue, live }: { queue: string; live: Polled<Destination> }) {
  const options = { every: 0, filterBy: "selector", fixed: { body_bytes: String(shownBytes) } };
  const listing = useListing<Message>("messages", `${api}${pathOf("queue", queue)}/messages`, options);
  const { filter: selector, first, back, forth } = listing;
  const changed = useChanged(queue, listing, live);
  const [typed, setTyped] = useState(selector);
  useEffect(() => setTyped(selector), [selector]);
  // A selector that was typed but not applied counts too: it would be cruel to purge all instead.
  const all = { queue, pick: { selector: typed.trim() }, unlisted: typed.trim() !== selector };
  const actions = (
    <>
      <form
        class="actions"
        onSubmit={(event) => {
          event.preventDefault();
          listing.narrow(typed.trim());
          listing.refresh();
        }}
      >
        <input
          aria-label="Selector"
          placeholder="Selector, such as region = 'eu'"
          class="selector"
          value={typed}
          onInput={(e) => setTyped(e.currentTarget.value)}
        />
        <button type="submit">Browse</button>
      </form>
      <Replay {...all} />
      <Move {...all} />
      <Purge {...all} />
    </>
  );
  const place = (shown: number, total: number) =>
    selector ? `Matches ${span(first, shown)}, among ${plural(total, "message")}` : `${span(first, shown)} of ${count(total)}`;
  const none = forth ? "No match so far: Next searches on" : back ? "Nothing on this page" : selector ? "Nothing matches" : "No messages";
  return (
    <Card title="Messages" about="In order of delivery. Browsing consumes nothing." actions={actions}>
      {changed && (
        <Notice>
          The queue has changed since this list was read at {clock(listing.at ?? 0)}.{" "}
          <button type="button" onClick={listing.refresh}>
            Refresh
          </button>
        </Notice>
      )}
      <Loaded from={listing}>
        {({ items, total }) => (
          <>
            {items.map((message) => (
              <Item key={message.place} queue={queue} message={message} />
            ))}
            {items.length === 0 && <Empty title={none} />}
            <Pager place={place(items.length, total)} back={back} forth={forth} always={items.length > 0} />
          </>
        )}
      </Loaded>
    </Card>
  );
}
