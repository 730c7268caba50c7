// The broker filters, sorts and pages its lists, so the console holds one page however many there are.

import type { ComponentChildren as Children } from "preact";
import { useState } from "preact/hooks";
import type { Listed } from "../broker";
import { getTimed, pollEvery } from "../meter";
import { type Polled, usePoll } from "../poll";
import { Card, Empty, Loaded, Problem, Search } from "./layout";
import { type Column, Pager, span, Table } from "./table";

const pageSize = 25;

export interface Listing<Row> extends Polled<Listed<Row> & { time: number }> {
  params: Record<string, string>;
  /** Changes parameters, and returns to the first page. */
  amend: (changes: Record<string, string>) => void;
  first: number;
  back?: () => void;
  forth?: () => void;
}

export function useListing<Row>(path: string, initial: Record<string, string>, every = pollEvery): Listing<Row> {
  const [{ params, cursors }, setState] = useState({ params: initial, cursors: [] as string[] });
  const given = Object.entries({ ...params, limit: String(pageSize), after: cursors.at(-1) ?? "" }).filter(([, value]) => value !== "");
  const url = `${path}?${new URLSearchParams(given)}`;
  const polled = usePoll(url, every, (signal) => getTimed<Listed<Row>>(url, signal));
  const next = polled.data?.next;
  return {
    ...polled,
    params,
    amend: (changes) => setState({ params: { ...params, ...changes }, cursors: [] }),
    first: cursors.length * pageSize,
    back: cursors.length > 0 ? () => setState({ params, cursors: cursors.slice(0, -1) }) : undefined,
    forth: next && next !== cursors.at(-1) ? () => setState({ params, cursors: [...cursors, next] }) : undefined,
  };
}

interface Props<Row, Shown> {
  title: string;
  listing: Listing<Row>;
  /** The listing's items, as the columns want them. */
  rows: Shown[] | undefined;
  columns: Column<Shown>[];
  id: (row: Shown) => string;
  empty: Children;
}

export function ListCard<Row, Shown>({ title, listing, rows = [], columns, id, empty }: Props<Row, Shown>) {
  const { filter = "", sort } = listing.params;
  const search = <Search label={`Filter ${title.toLowerCase()}`} value={filter} onChange={(text) => listing.amend({ filter: text })} />;
  return (
    <Card title={title} actions={search}>
      <Loaded from={listing}>
        {({ total, missing_shards: missing = [] }) => (
          <>
            {missing.length > 0 && <Problem>This list is incomplete. These shards do not answer: {missing.join(", ")}.</Problem>}
            {rows.length > 0 && <Table columns={columns} rows={rows} id={id} sort={sort} onSort={(by) => listing.amend({ sort: by })} />}
            {rows.length === 0 && (total === 0 && !filter ? empty : <Empty title="Nothing matches" />)}
            <Pager place={span(listing.first, rows.length, total)} back={listing.back} forth={listing.forth} />
          </>
        )}
      </Loaded>
    </Card>
  );
}
