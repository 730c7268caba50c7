import { useEffect, useMemo, useState } from "preact/hooks";
import { count, duration, plural, sentence } from "../format";
import { explain } from "../http";
import { amend } from "../route";
import { pastOf } from "../schema";
import { type Answer, causeOf, select } from "../sql";
import { Card, Empty, Notice, Page, Problem } from "../ui/layout";
import { type Column, PagedTable } from "../ui/table";
import { Schema } from "./schema";

const examples = {
  "Deepest queues now": `SELECT destination, depth, consumers, round(in_rate, 1) AS in_rate, round(out_rate, 1) AS out_rate
FROM queues
ORDER BY depth DESC
LIMIT 20`,
  "Deepest in ten minutes": `SELECT destination, max(depth) AS deepest, argMax(time, depth) AS at
FROM destination_stats
WHERE time > now64() - INTERVAL 10 MINUTE AND destination LIKE 'queue://%'
GROUP BY destination
ORDER BY deepest DESC
LIMIT 20`,
  "Traffic by the hour": `SELECT time, sum(enqueued_delta) AS added, sum(dequeued_delta) AS consumed, sum(dead_lettered_delta) AS dead
FROM destination_hours
WHERE time > now64() - INTERVAL 1 DAY AND destination LIKE 'queue://%'
GROUP BY time
ORDER BY time DESC`,
  "Latest events": "SELECT time, kind, destination, client_id, reason\nFROM events\nORDER BY time DESC\nLIMIT 100",
  "Who made each queue": "SELECT destination, client_id, created\nFROM destinations\nWHERE removed IS NULL\nORDER BY created DESC",
  "Who did what": "SELECT time, user, action, target, count, outcome\nFROM audit\nORDER BY time DESC\nLIMIT 100",
};

/** A time stays as ClickHouse writes it, so that it can be copied into a query. Its column therefore names its zone. */
const zoneOf = (type = "") => /^(Nullable\()?DateTime/.test(type) && (/'(.+)'/.exec(type)?.[1] ?? "server time");

function columnsOf({ names, types }: Answer): Column<(string | null)[]>[] {
  return names.map((title, i) => {
    const isFigure = /^(Nullable\()?(U?Int|Float|Decimal)/.test(types[i] ?? "");
    const zone = zoneOf(types[i]);
    return {
      title: zone ? `${title} (${zone})` : title,
      class: isFigure ? "figure" : undefined,
      sort: ({ [i]: value }) => (isFigure && value != null ? Number(value.replace("inf", "Infinity")) : value),
      cell: (row) => row[i] ?? <span class="muted">NULL</span>,
    };
  });
}

/** A condition on the time makes no error in a view of the present, and so gives a wrong answer in silence. */
function OnlyNow({ query }: { query: string }) {
  const read = [...query.matchAll(/\b(?:FROM|JOIN)\s+(?:sluice\.)?(\w+)/gi)].map(([, name = ""]) => name);
  const view = read.find((name) => Object.hasOwn(pastOf, name));
  if (!view || !/\b(time|interval)\b/i.test(query)) return null;
  return (
    <Notice>
      <code>{view}</code> holds only the present, whatever time you ask for. The past is in <code>{pastOf[view]}</code>.
    </Notice>
  );
}

function Failure({ error }: { error: string }) {
  const cause = causeOf(error);
  return (
    <Problem>
      {sentence(cause)}
      {cause !== error && (
        <details>
          <summary>ClickHouse's whole message</summary>
          {error}
        </details>
      )}
    </Problem>
  );
}

/** Runs a query once. Unlike a poll, it is never repeated unasked. */
function Result({ query }: { query: string }) {
  const [{ answer, seconds, error }, setState] = useState<{ answer?: Answer; seconds?: number; error?: string }>({});
  const stop = useMemo(() => new AbortController(), []);
  useEffect(() => {
    const began = performance.now();
    select(query, stop.signal).then(
      (answer) => setState({ answer, seconds: (performance.now() - began) / 1000 }),
      (failure) => setState({ error: stop.signal.aborted ? "The query was cancelled." : explain(failure) }),
    );
    return () => stop.abort();
  }, []);
  const { rows = [], cut } = answer ?? {};
  const size = cut ? `The first ${count(rows.length)} rows; sluice sql gives them all` : plural(rows.length, "row");
  const isRunning = !answer && !error;
  const cancel = isRunning && (
    <button type="button" onClick={() => stop.abort()}>
      Cancel
    </button>
  );
  return (
    <Card title="Result" about={answer && `${size}. It took ${duration(seconds)}.`} actions={cancel}>
      {isRunning && <div class="loading" role="status" aria-label="Running" />}
      {error && <Failure error={error} />}
      {answer && <OnlyNow query={query} />}
      {answer && rows.length === 0 && <Empty title="No rows" />}
      {answer && rows.length > 0 && <PagedTable name="result" id={() => ""} columns={columnsOf(answer)} rows={rows} size={50} />}
    </Card>
  );
}

const draftKey = "sql draft";

/** A query in the address is shown and not run: following a link should not put a load on the server. */
export function SQL({ params }: { params: URLSearchParams }) {
  const [draft, setDraft] = useState(sessionStorage.getItem(draftKey) ?? examples["Deepest queues now"]);
  const [asked, setAsked] = useState({ query: "", round: 0 });
  const text = params.get("query") ?? draft;
  const edit = (query: string) => {
    setDraft(query);
    sessionStorage.setItem(draftKey, query);
    if (params.has("query")) amend({ query: "" });
  };
  const run = (query: string) => {
    edit(query);
    setAsked({ query, round: asked.round + 1 });
    amend({ query, "result.page": "", "result.sort": "" });
  };
  return (
    <Page title="SQL" about="Ask the history anything, in ClickHouse's SQL. Queries can only read.">
      <Card title="Query">
        <div class="editor">
          <textarea
            aria-label="SQL"
            rows={7}
            spellcheck={false}
            value={text}
            onInput={(event) => edit(event.currentTarget.value)}
            onKeyDown={(event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && run(text)}
          />
          <div class="heading">
            <div class="actions">
              <button type="button" class="primary" onClick={() => run(text)}>
                Run
              </button>
              <span class="muted">or Ctrl+Enter</span>
            </div>
            <div class="actions">
              {Object.entries(examples).map(([name, query]) => (
                <button key={name} type="button" onClick={() => run(query)}>
                  {name}
                </button>
              ))}
            </div>
          </div>
        </div>
      </Card>
      {asked.query.trim() && <Result key={asked.round} query={asked.query} />}
      <Schema />
    </Page>
  );
}
