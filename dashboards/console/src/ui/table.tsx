// The one table. Its order and its page are in the address, under the table's name.

import { type ComponentChildren as Children, Fragment } from "preact";
import { useState } from "preact/hooks";
import { count } from "../format";
import { useParams } from "../route";

type Sortable = string | number | boolean | null | undefined;

export interface Column<Row> {
  title: string;
  cell: (row: Row) => Children;
  /**
   * Any of: figure, which aligns right and sorts from the highest; name and prose, which wrap;
   * minor, which a narrow screen shows only when the row is opened; action, which stays in view.
   */
  class?: string;
  /** The server's name for the column's order or, for a PagedTable, the value to sort by. */
  sort?: string | ((row: Row) => Sortable);
  /** The order begins with the lowest figure. */
  rising?: boolean;
}

export interface TableProps<Row> {
  /** Tells the table's parameters from those of others on the page. */
  name: string;
  columns: Column<Row>[];
  rows: Row[];
  /** Keeps the focus, and whether a row is open, with that row when others come and go. */
  id: (row: Row) => string;
  /** The order until the user picks one. */
  sort?: string;
}

const sortName = <Row,>({ sort, title }: Column<Row>) => (typeof sort === "function" ? title.toLowerCase() : sort);
const descends = <Row,>(column: Column<Row>) => Boolean(column.class?.includes("figure")) && !column.rising;

export function useOrder(table: string, usual = "") {
  const [param, amend] = useParams<"sort" | "reverse" | "page">(table);
  const sort = param("sort") || usual;
  const reverse = param("reverse") === "1";
  return { sort, reverse, pick: (by: string) => amend({ sort: by, reverse: by === sort && !reverse ? "1" : "", page: "" }) };
}

function Heading<Row>({ column, order }: { column: Column<Row>; order: ReturnType<typeof useOrder> }) {
  const by = sortName(column);
  if (!by) return <th class={column.class}>{column.title}</th>;
  const direction = descends(column) === order.reverse ? "ascending" : "descending";
  return (
    <th class={column.class} aria-sort={by === order.sort ? direction : undefined}>
      <button type="button" onClick={() => order.pick(by)}>
        {column.title}
      </button>
    </th>
  );
}

const wrapsFrom = 32;
const cutFrom = 240;
const isLonger = (content: Children, than: number): content is string => typeof content === "string" && content.length > than;

function TableRow<Row>({ row, columns }: { row: Row; columns: Column<Row>[] }) {
  const [open, setOpen] = useState(false);
  const cells = columns.map((column) => ({ ...column, content: column.cell(row) }));
  const isCut = cells.some(({ content }) => isLonger(content, cutFrom));
  const more = cells.filter(({ class: kind, content }) => (kind?.includes("minor") && content) || isLonger(content, cutFrom));
  return (
    <>
      <tr>
        <th class={isCut ? "opener needed" : "opener"}>
          {more.length > 0 && <button type="button" aria-label="Details" aria-expanded={open} onClick={() => setOpen(!open)} />}
        </th>
        {cells.map(({ class: kind = "", content }, i) => (
          <td key={i} class={isLonger(content, wrapsFrom) ? `${kind} name` : kind}>
            {isLonger(content, cutFrom) ? `${content.slice(0, cutFrom - 40)}…${content.slice(-40)}` : content}
          </td>
        ))}
      </tr>
      {open && (
        <tr class="opened">
          <td colSpan={cells.length + 1}>
            <Facts facts={more.map(({ title, content }) => [title, content])} />
          </td>
        </tr>
      )}
    </>
  );
}

export const Facts = ({ facts }: { facts: [string, Children][] }) => (
  <dl class="facts">
    {facts.map(([name, value], i) => (
      <Fragment key={i}>
        <dt>{name}</dt>
        <dd>{value}</dd>
      </Fragment>
    ))}
  </dl>
);

/** Draws rows that are in order already. */
export function Table<Row>({ name, columns, rows, id, sort }: TableProps<Row>) {
  const order = useOrder(name, sort);
  const seen = new Map<string, number>();
  // Rows may share an id, as a zombie's do when it holds messages of several queues.
  const keyOf = (row: Row) => {
    const earlier = seen.get(id(row)) ?? 0;
    seen.set(id(row), earlier + 1);
    return `${earlier} ${id(row)}`;
  };
  return (
    <div class="scroll">
      <table class="table">
        <thead>
          <tr>
            <th class="opener" />
            {columns.map((column, i) => (
              <Heading key={i} column={column} order={order} />
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <TableRow key={keyOf(row)} row={row} columns={columns} />
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** Says where a page is in its list. For a list of one page it draws nothing, unless asked to always. */
export function Pager({ place, back, forth, always }: { place: string; back?: () => void; forth?: () => void; always?: boolean }) {
  if (!back && !forth && !always) return null;
  return (
    <div class="pager">
      <span>{place}</span>
      <button type="button" disabled={!back} onClick={back}>
        Previous
      </button>
      <button type="button" disabled={!forth} onClick={forth}>
        Next
      </button>
    </div>
  );
}

export const span = (first: number, shown: number) => (shown > 0 ? `${count(first + 1)}–${count(first + shown)}` : "None");

const collator = new Intl.Collator(undefined, { numeric: true });

/** Puts what is unknown last, in either direction. */
function sorted<Row>(rows: Row[], column: Column<Row> | undefined, reverse: boolean): Row[] {
  const value = column?.sort;
  if (!column || typeof value !== "function") return rows;
  const sign = descends(column) === reverse ? 1 : -1;
  return rows.toSorted((one, other) => {
    const [a, b] = [value(one), value(other)];
    if (a == null || b == null) return Number(a == null) - Number(b == null);
    return sign * (typeof a === "string" ? collator.compare(a, String(b)) : Number(a) - Number(b));
  });
}

/** A Table of rows that are all at hand, a page at a time. */
export function PagedTable<Row>({ size = 10, ...table }: TableProps<Row> & { size?: number }) {
  const [param, amend] = useParams<"page">(table.name);
  const { sort, reverse } = useOrder(table.name, table.sort);
  const last = Math.max(Math.ceil(table.rows.length / size), 1);
  const page = Math.min(Math.max(Number.parseInt(param("page"), 10) || 1, 1), last);
  const by = table.columns.find((column) => sortName(column) === sort);
  const rows = sorted(table.rows, by, reverse).slice((page - 1) * size, page * size);
  const turn = (to: number) => (to >= 1 && to <= last ? () => amend({ page: to > 1 ? String(to) : "" }) : undefined);
  return (
    <>
      <Table {...table} rows={rows} />
      <Pager
        place={`${span((page - 1) * size, rows.length)} of ${count(table.rows.length)}`}
        back={turn(page - 1)}
        forth={turn(page + 1)}
      />
    </>
  );
}
