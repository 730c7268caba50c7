// What can be done to queues, messages and connections. Each step is a dialog that says what it will do.

import { type Destination, type Kind, type Outcome, pathOf } from "../broker";
import { count, plural } from "../format";
import type { Call } from "../http";
import { href } from "../route";
import { Action, type Fields } from "../ui/dialog";
import { Notice } from "../ui/layout";

/** The messages of a queue that a selector picks, or the one at a place. */
export interface Selection {
  queue: string;
  pick: { selector: string } | { place: string };
  /** Whether the list on the page shows another choice of messages. */
  unlisted?: boolean;
}

const clearings = {
  purge: { will: "removes", did: "Removed", noun: "message" },
  move: { will: "moves", did: "Moved", noun: "message" },
  replay: { will: "replays", did: "Replayed", noun: "dead letter" },
};

/** What the dialogs that take messages out of a queue have in common. None takes more than it has said. */
function clearing(action: keyof typeof clearings, { queue, pick }: Selection) {
  const { will, did, noun } = clearings[action];
  const path = pathOf("queue", queue);
  const which = "place" in pick ? "" : pick.selector ? ` where ${pick.selector}` : ", with no selector";
  const why = action === "replay" ? "that a consumer holds, or that cannot go back or that you may not send back" : "that a consumer holds";
  const left = (verb: string, { skipped }: Outcome) => (skipped ? ` ${verb} ${count(skipped)} ${why}.` : "");
  return {
    call: ({ to }: Fields, limit?: number): Call =>
      "place" in pick
        ? { path: `${path}/messages/${pick.place}/${action}`, body: { to } }
        : { path: `${path}/${action}`, body: { ...pick, to, limit } },
    counted: (outcome: Outcome) => `This ${will} ${plural(outcome.count, noun)}${which}.${left("It leaves", outcome)}`,
    done: (_: Fields, outcome: Outcome) => `${did} ${plural(outcome.count, noun)}.${left("Left", outcome)}`,
    unsure: "Some or all of the messages may have gone: look before you try again.",
  };
}

const Unlisted = ({ unlisted }: Selection) => (unlisted ? <Notice>The list on the page is for another selector.</Notice> : null);

export function Purge(selection: Selection) {
  const label = "place" in selection.pick ? "Remove" : "Purge";
  return (
    <Action label={label} title={`${label} from ${selection.queue}?`} verb={label} danger {...clearing("purge", selection)}>
      <Unlisted {...selection} />
      <p>What is removed is gone for good.</p>
    </Action>
  );
}

export const Replay = (selection: Selection) => (
  <Action
    label={"place" in selection.pick ? "Replay" : "Replay dead letters"}
    title={`Replay from ${selection.queue}?`}
    verb="Replay"
    {...clearing("replay", selection)}
  >
    <Unlisted {...selection} />
    <p>Each returns to the queue or the durable subscription that it came from, where consumers will get it again.</p>
  </Action>
);

export const Move = (selection: Selection) => (
  <Action label="Move" title={`Move from ${selection.queue}?`} verb="Move" {...clearing("move", selection)}>
    <Unlisted {...selection} />
    <label>
      To the queue
      <input name="to" required />
    </label>
  </Action>
);

export function Pause({ queue: { name, paused } }: { queue: Destination }) {
  const verb = paused ? "Resume" : "Pause";
  const call = () => ({ path: `${pathOf("queue", name)}/${verb.toLowerCase()}` });
  return (
    <Action label={verb} title={`${verb} ${name}?`} verb={verb} call={call} done={() => `${verb}d ${name}.`}>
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
    call={() => ({ method: "DELETE", path: pathOf(kind, name) })}
    done={() => `Deleted ${name}.`}
    onDone={() => location.assign(href(kind === "queue" ? "" : "topics"))}
  >
    <p>
      This removes the {kind} for good, with the {plural(messages, "message")} that it holds now, any that arrive meanwhile, and those that
      are scheduled for it.
    </p>
  </Action>
);

export const Close = ({ id, client, onDone }: { id: string; client: string; onDone?: () => void }) => (
  <Action
    label="Close"
    title={`Close ${client || id}?`}
    verb="Close connection"
    danger
    call={({ reason }) => ({ path: `connections/${encodeURIComponent(id)}/close`, body: { reason } })}
    done={() => `Closed ${client || id}.`}
    onDone={onDone}
  >
    <p>The messages that it holds return to their queues, and its open transactions are rolled back. The client may connect again.</p>
    <label>
      Reason, for the client and the history
      <input name="reason" defaultValue="closed from the console" />
    </label>
  </Action>
);
