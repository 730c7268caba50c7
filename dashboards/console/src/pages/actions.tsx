// What can be done to queues, messages and connections. Each step is a dialog that says what it will do.

import { type Destination, type Kind, type Outcome, pathOf } from "../broker";
import { count, plural } from "../format";
import { post, remove } from "../http";
import { href } from "../route";
import { Action } from "../ui/dialog";

interface Done {
  onDone?: () => void;
}

function report(verb: string, { count: done, skipped }: Outcome): string {
  return `${verb} ${plural(done, "message")}.${skipped ? ` Left ${count(skipped)} that a consumer holds or that have nowhere to go.` : ""}`;
}

function parseHeaders(text: string): Record<string, string> {
  const lines = text.split("\n").filter((line) => line.trim() !== "");
  const pairs = lines.map((line) => {
    const [, name, value] = /^\s*([^:\s][^:]*):(.*)$/.exec(line) ?? [];
    if (name === undefined || value === undefined) throw new Error(`“${line}” is no header: write it as name: value`);
    return [name.trim(), value.trim()];
  });
  return Object.fromEntries(pairs);
}

export const Send = ({ kind, name = "", onDone }: { kind: Kind; name?: string } & Done) => (
  <Action
    label="Send a message"
    primary
    title="Send a message"
    verb="Send"
    onDone={onDone}
    act={async (field) => {
      await post(`${pathOf(kind, field("to"))}/messages`, { body: field("body"), headers: parseHeaders(field("headers")) });
      return `Sent a message to ${field("to")}.`;
    }}
  >
    <label>
      To the {kind}
      <input name="to" required defaultValue={name} placeholder="orders" />
    </label>
    <label>
      Body
      <textarea name="body" rows={6} autofocus={name !== ""} />
    </label>
    <label>
      Headers, one to a line
      <textarea name="headers" rows={2} placeholder="region: eu" />
    </label>
  </Action>
);

/** The messages of a queue that a selector picks, or the one at a place, and the words for them. */
export interface Selection extends Done {
  queue: string;
  pick: { selector: string } | { place: string };
  what: string;
  label: string;
}

function clear(action: string, queue: string, pick: Selection["pick"], to?: string): Promise<Outcome> {
  const path = pathOf("queue", queue);
  return "place" in pick ? post(`${path}/messages/${pick.place}/${action}`, { to }) : post(`${path}/${action}`, { ...pick, to });
}

export const Purge = ({ queue, pick, what, label, onDone }: Selection) => (
  <Action
    label={label}
    title={`${label} from ${queue}?`}
    verb={label}
    danger
    onDone={onDone}
    act={async () => report("Removed", await clear("purge", queue, pick))}
  >
    <p>This removes {what} for good. A message that a consumer holds is left alone.</p>
  </Action>
);

export const Replay = ({ queue, pick, what, label, onDone }: Selection) => (
  <Action
    label={label}
    title={`Replay from ${queue}?`}
    verb="Replay"
    onDone={onDone}
    act={async () => report("Replayed", await clear("replay", queue, pick))}
  >
    <p>This takes {what}, and returns each dead letter to the queue that it came from, where consumers will get it again.</p>
  </Action>
);

export const Move = ({ queue, pick, what, label, onDone }: Selection) => (
  <Action
    label={label}
    title={`Move from ${queue}?`}
    verb="Move"
    onDone={onDone}
    act={async (field) => report("Moved", await clear("move", queue, pick, field("to")))}
  >
    <p>This moves {what} to another queue. A message that a consumer holds is left alone.</p>
    <label>
      To the queue
      <input name="to" required />
    </label>
  </Action>
);

export function Pause({ queue: { name, paused }, onDone }: { queue: Destination } & Done) {
  const verb = paused ? "Resume" : "Pause";
  const act = async () => {
    await post(`${pathOf("queue", name)}/${verb.toLowerCase()}`);
    return `${verb}d ${name}.`;
  };
  return (
    <Action label={verb} title={`${verb} ${name}?`} verb={verb} act={act} onDone={onDone}>
      <p>{paused ? "Its consumers will get messages again." : "It will go on taking messages, and deliver none until it is resumed."}</p>
    </Action>
  );
}

export const Delete = ({ kind, destination: { name, messages } }: { kind: Kind; destination: Destination }) => (
  <Action
    label={`Delete ${kind}`}
    title={`Delete ${name}?`}
    verb="Delete"
    danger
    onDone={() => location.assign(href(kind === "queue" ? "" : "topics"))}
    act={async () => {
      await remove(pathOf(kind, name));
      return `Deleted ${name}.`;
    }}
  >
    <p>
      This removes the {kind} for good, with the {plural(messages, "message")} that it holds now and any that arrive meanwhile.
    </p>
  </Action>
);

export const Close = ({ id, client, onDone }: { id: string; client: string } & Done) => (
  <Action
    label="Close"
    title={`Close ${client || id}?`}
    verb="Close connection"
    danger
    onDone={onDone}
    act={async (field) => {
      await post(`api/v1/connections/${encodeURIComponent(id)}/close`, { reason: field("reason") });
      return `Closed ${client || id}.`;
    }}
  >
    <p>The messages that it holds return to their queues, and its open transactions are rolled back. The client may connect again.</p>
    <label>
      Reason, for the client and the history
      <input name="reason" defaultValue="closed from the console" />
    </label>
  </Action>
);
