import { useState } from "preact/hooks";
import { count, duration, plural } from "../format";
import { usePoll } from "../poll";
import { href } from "../route";
import { type Answer, select } from "../sql";
import { Card, Empty, Loaded, Page } from "../ui/layout";
import { type Column, PagedTable } from "../ui/table";

const examples = {
  "Deepest queues":
    "SELECT destination, depth, consumers, round(in_rate, 1) AS in_rate, round(out_rate, 1) AS out_rate\nFROM queues\nORDER BY depth DESC\nLIMIT 20",
  "Latest events": "SELECT time, kind, destination, client_id, reason\nFROM events\nORDER BY time DESC\nLIMIT 100",
  "Who made each queue": "SELECT destination, client_id, created\nFROM destinations\nWHERE removed IS NULL\nORDER BY created DESC",
  Tables: "SHOW TABLES",
};

function columnsOf({ names, types }: Answer): Column<(string | null)[]>[] {
  return names.map((title, i) => ({
    title,
    class: /^(Nullable\()?(U?Int|Float|Decimal)/.test(types[i] ?? "") ? "figure" : undefined,
    cell: (row) => row[i] ?? <span class="muted">NULL</span>,
  }));
}

function Result({ query }: { query: string }) {
  const polled = usePoll(query, 0, async (signal) => {
    const began = performance.now();
    return { ...(await select(query, signal)), seconds: (performance.now() - began) / 1000 };
  });
  const { rows = [], cut, seconds } = polled.data ?? {};
  const size = cut ? `The first ${count(rows.length)} rows; sluice sql gives them all` : plural(rows.length, "row");
  return (
    <Card title="Result" about={polled.data && `${size}. It took ${duration(seconds)}.`}>
      <Loaded from={polled}>
        {(answer) =>
          rows.length > 0 ? (
            <PagedTable name="result" id={() => ""} columns={columnsOf(answer)} rows={rows} size={50} />
          ) : (
            <Empty title="No rows" />
          )
        }
      </Loaded>
    </Card>
  );
}

/** A query in the address is shown and not run: following a link should not put a load on the server. */
export function SQL({ params }: { params: URLSearchParams }) {
  const [text, setText] = useState(params.get("query") ?? examples["Deepest queues"]);
  const [asked, setAsked] = useState({ query: "", round: 0 });
  const run = (query: string) => {
    setText(query);
    setAsked({ query, round: asked.round + 1 });
    history.replaceState(null, "", href("sql", { query }));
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
            onInput={(event) => setText(event.currentTarget.value)}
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
    </Page>
  );
}
