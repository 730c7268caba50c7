// The history's tables and their columns, for the SQL page.

import { useState } from "preact/hooks";
import { usePoll } from "../poll";
import { commentOn, tables } from "../schema";
import { records } from "../sql";
import { Card, Empty, Loaded, Search } from "../ui/layout";
import { Facts } from "../ui/table";

/** Leaves out how a type is stored. */
const plainType = (type: string) => type.replace(/^(?:LowCardinality\(|SimpleAggregateFunction\(\w+, )(.*)\)$/, "$1");

function Columns({ table }: { table: string }) {
  const polled = usePoll(table, 0, (signal) => records<"name" | "type">(`DESCRIBE ${table}`, signal));
  return (
    <Loaded from={polled}>
      {(columns) => (
        <Facts
          facts={columns.map(({ name, type }) => [
            name,
            <>
              <span>{commentOn(table, name)}</span> <samp class="muted">{plainType(type)}</samp>
            </>,
          ])}
        />
      )}
    </Loaded>
  );
}

function Table({ name, comment }: { name: string; comment: string }) {
  const [open, setOpen] = useState(false);
  return (
    <details onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <code>{name}</code> <span class="muted">{comment}</span>
      </summary>
      {open && <Columns table={name} />}
    </details>
  );
}

export function Schema() {
  const [filter, setFilter] = useState("");
  const matches = (table: string[]) => table.join(" ").toLowerCase().includes(filter.trim().toLowerCase());
  const groups = Object.entries(tables)
    .map(([title, group]) => ({ title, found: Object.entries(group).filter(matches) }))
    .filter(({ found }) => found.length > 0);
  return (
    <Card title="Tables" about="Open one for its columns." actions={<Search label="Filter tables" value={filter} onChange={setFilter} />}>
      {groups.length === 0 && <Empty title="Nothing matches" />}
      <div class="schema">
        {groups.map(({ title, found }) => (
          <div key={title}>
            <h3>{title}</h3>
            {found.map(([name, comment]) => (
              <Table key={name} name={name} comment={comment} />
            ))}
          </div>
        ))}
      </div>
    </Card>
  );
}
