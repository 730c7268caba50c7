// Browses a queue without consuming from it. The list stands still until it is refreshed, so that it can be read.

import { Fragment } from "preact";
import { useEffect, useState } from "preact/hooks";
import { type Message, pathOf } from "../broker";
import { bare, bytes, moment, plural } from "../format";
import { Badge, Card, Empty, Loaded } from "../ui/layout";
import { useListing } from "../ui/listing";
import { Pager } from "../ui/table";
import { Move, Purge, Replay } from "./actions";

const shownBytes = 16 << 10;

function factsOf(message: Message): [string, string][] {
  const own: [string, string | number | undefined][] = [
    ["Id", message.id],
    ["Place", message.place],
    ["Priority", String(message.priority)],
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

function Item({ queue, message, onDone }: { queue: string; message: Message; onDone: () => void }) {
  const one = { queue, pick: { place: message.place }, what: "this one message", onDone };
  return (
    <details class="message">
      <summary>
        <time class="muted minor">{moment(message.timestamp)}</time>
        <samp>{message.base64 ? "(binary)" : message.body.slice(0, 200) || "(empty)"}</samp>
        {message.origin && <Badge tone="bad">from {bare(message.origin)}</Badge>}
        {message.in_flight && <Badge tone="plain">Held</Badge>}
        <span class="muted minor">{bytes(message.size)}</span>
      </summary>
      <div class="grid">
        <div>
          <pre>{message.body}</pre>
          {message.base64 && <p class="muted">The body is not text, and is shown in Base64.</p>}
          {message.truncated && <p class="muted">Only the first {bytes(shownBytes)} are shown.</p>}
        </div>
        <dl class="facts">
          {factsOf(message).map(([name, value], i) => (
            <Fragment key={i}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </Fragment>
          ))}
        </dl>
        <div class="actions wide">
          {message.origin && <Replay {...one} label="Replay" />}
          <Move {...one} label="Move" />
          <Purge {...one} label="Remove" />
        </div>
      </div>
    </details>
  );
}

/** A new value of sent makes it look again. */
export function Messages({ queue, sent }: { queue: string; sent: number }) {
  const listing = useListing<Message>(`${pathOf("queue", queue)}/messages`, { body_bytes: String(shownBytes) }, 0);
  const { selector = "" } = listing.params;
  const [typed, setTyped] = useState("");
  useEffect(() => (sent > 0 ? listing.refresh() : undefined), [sent]);
  // A selector that was typed but not applied counts too: it would be cruel to purge all instead.
  const what = typed.trim() ? `the messages where ${typed}` : "every message in the queue";
  const all = { queue, pick: { selector: typed.trim() }, what, onDone: listing.refresh };
  const actions = (
    <>
      <form
        class="actions"
        onSubmit={(event) => {
          event.preventDefault();
          listing.amend({ selector: typed.trim() });
          listing.refresh();
        }}
      >
        <input
          aria-label="Selector"
          placeholder="Selector, such as region = 'eu'"
          class="selector"
          onInput={(e) => setTyped(e.currentTarget.value)}
        />
        <button type="submit">Browse</button>
      </form>
      {listing.data?.items.some(({ origin }) => origin) && <Replay {...all} label="Replay dead letters" />}
      <Move {...all} label="Move" />
      <Purge {...all} label="Purge" />
    </>
  );
  return (
    <Card title="Messages" about="In order of delivery. Browsing consumes nothing." actions={actions}>
      <Loaded from={listing}>
        {({ items, total, next }) => (
          <>
            {items.map((message) => (
              <Item key={message.place} queue={queue} message={message} onDone={listing.refresh} />
            ))}
            {items.length === 0 && (
              <Empty title={next ? "No match so far: Next searches on" : selector ? "Nothing matches" : "No messages"} />
            )}
            <Pager place={`${plural(total, "message")} in the queue`} back={listing.back} forth={listing.forth} />
          </>
        )}
      </Loaded>
    </Card>
  );
}
