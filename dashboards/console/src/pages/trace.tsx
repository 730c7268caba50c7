// Where a message went. The search is in the address, so that an answer can be shared.

import { useState } from "preact/hooks";
import { count, moment, words } from "../format";
import { queryPatience } from "../history";
import { request } from "../http";
import { usePoll } from "../poll";
import { href } from "../route";
import { Badge, Card, Empty, Loaded, Page, Problem, Search, type Tone } from "../ui/layout";
import { AddressLink } from "../ui/links";
import { type Column, PagedTable } from "../ui/table";

interface Step {
  time: string;
  event: string;
  destination: string;
  subscription?: string;
  source?: string;
  target?: string;
  client_id: string;
  user: string;
  peer: string;
  reason: string;
  headers?: Record<string, string>;
}

interface Gap {
  began: string;
  ended: string;
  destination: string;
  reason: string;
}

interface Message {
  message_id: string;
  message: string;
  broker: string;
  steps: Step[];
  omitted?: number;
  gaps: Gap[];
  now: { summary: string }[];
}

interface Answer {
  messages: Message[];
  more: boolean;
  since?: string;
  gaps: Gap[];
  warning?: string;
}

const tones: Record<string, Tone> = {
  acknowledged: "good",
  failed: "warn",
  expired: "bad",
  dead_lettered: "bad",
  purged: "bad",
  dropped: "bad",
};

const exactly = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  fractionalSecondDigits: 3,
  hourCycle: "h23",
});

function detailOf({ subscription, source, target, reason, headers = {} }: Step): string {
  const parts = [subscription && `subscription ${subscription}`, source && `copied from ${source}`, target && `to ${target}`, reason];
  return [...parts, ...Object.entries(headers).map((header) => header.join("="))].filter(Boolean).join(", ");
}

const columns: Column<Step>[] = [
  { title: "Time", sort: (step) => Date.parse(step.time), cell: (step) => exactly.format(new Date(step.time)) },
  { title: "Event", sort: (step) => step.event, cell: (step) => <Badge tone={tones[step.event] ?? "plain"}>{words(step.event)}</Badge> },
  { title: "Destination", sort: (step) => step.destination, cell: (step) => <AddressLink address={step.destination} /> },
  { title: "Client", sort: (step) => step.client_id, cell: (step) => step.client_id, class: "minor" },
  { title: "User", sort: (step) => step.user, cell: (step) => step.user, class: "minor" },
  { title: "Peer", sort: (step) => step.peer, cell: (step) => step.peer, class: "minor" },
  { title: "Detail", sort: detailOf, cell: detailOf, class: "prose minor" },
];

const describe = ({ destination, began, ended, reason }: Gap) =>
  `at ${destination || "any destination"} between ${moment(began)} and ${moment(ended)}: ${reason}.`;

const Way = ({ message }: { message: Message }) => (
  <Card
    title={`Message ${message.message_id || "with an unknown id"}`}
    about={`Now: ${message.now.map((copy) => copy.summary).join("; ")}.`}
  >
    {message.gaps.map((gap, i) => (
      <Problem key={i}>Steps may be missing {describe(gap)}</Problem>
    ))}
    {message.omitted && <Problem>{count(message.omitted)} steps in the middle are left out. The table trace has them all.</Problem>}
    <PagedTable name={`steps-${message.message}`} id={(step) => step.time} columns={columns} rows={message.steps} size={50} />
  </Card>
);

function Ways({ answer: { messages, more, since, gaps, warning } }: { answer: Answer }) {
  const latestGap = gaps.at(-1);
  return (
    <>
      {warning && <Problem>The latest steps may be missing: {warning}</Problem>}
      {more && <Problem>These are the latest {messages.length} messages. Earlier ones match too.</Problem>}
      {messages.map((message) => (
        <Way key={`${message.broker} ${message.message}`} message={message} />
      ))}
      {messages.length === 0 && (
        <Empty title="No message has had that">{since ? `The trace begins at ${moment(since)}.` : "The trace is empty."}</Empty>
      )}
      {latestGap && <p class="muted">The trace has gaps, so other messages may match. The latest is {describe(latestGap)}</p>}
    </>
  );
}

function Found({ query }: { query: string }) {
  const path = `api/v1/trace?${new URLSearchParams({ q: query })}`;
  const polled = usePoll(query, 0, (signal) => request<Answer>({ path, patience: queryPatience }, signal));
  return <Loaded from={polled}>{(answer) => <Ways answer={answer} />}</Loaded>;
}

export function Trace({ params }: { params: URLSearchParams }) {
  const query = params.get("query") ?? "";
  const [text, setText] = useState(query);
  const [round, setRound] = useState(0);
  const find = (event: Event) => {
    event.preventDefault();
    if (text === query) setRound(round + 1);
    else location.assign(href("trace", { query: text }));
  };
  const form = (
    <form class="actions" onSubmit={find}>
      <Search label="Header=value, or an id" value={text} onChange={setText} />
      <button type="submit" class="primary">
        Find
      </button>
    </form>
  );
  return (
    <Page title="Trace" about="Each step of a message, and where it is now." actions={form}>
      {query ? (
        <Found key={round} query={query} />
      ) : (
        <Empty title="Look for a message" icon="trace">
          Give a header with its value, such as orderId=4711, or else a message id, a correlation id or a group.
        </Empty>
      )}
    </Page>
  );
}
