import type { ComponentChildren as Children } from "preact";
import { useState } from "preact/hooks";
import { count } from "../format";

export interface Column<Row> {
  title: string;
  cell: (row: Row) => Children;
  /** Any of: figure, which aligns right; prose, which wraps; minor, which a narrow screen leaves out; action, which stays in view. */
  class?: string;
  /** The name of the order that a click on its title asks for. */
  sort?: string;
}

interface Props<Row> {
  columns: Column<Row>[];
  rows: Row[];
  /** Keeps a row's open dialog with that row when the order changes. */
  id?: (row: Row) => string;
  sort?: string;
  onSort?: (sort: string) => void;
}

function Heading<Row>({ column, sort, onSort }: { column: Column<Row> } & Pick<Props<Row>, "sort" | "onSort">) {
  const wanted = column.sort;
  const direction = wanted === "name" ? "ascending" : "descending";
  return (
    <th class={column.class} aria-sort={wanted && wanted === sort ? direction : undefined}>
      {wanted ? (
        <button type="button" onClick={() => onSort?.(wanted)}>
          {column.title}
        </button>
      ) : (
        column.title
      )}
    </th>
  );
}

export function Table<Row>({ columns, rows, id, sort, onSort }: Props<Row>) {
  return (
    <div class="scroll">
      <table class="table">
        <thead>
          <tr>
            {columns.map((column, i) => (
              <Heading key={i} column={column} sort={sort} onSort={onSort} />
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, place) => (
            <tr key={id?.(row) ?? place}>
              {columns.map((column, i) => {
                const content = column.cell(row);
                return (
                  <td key={i} class={column.class} title={typeof content === "string" && content.length > 20 ? content : undefined}>
                    {content}
                  </td>
                );
              })}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** Says where a page is in its list. It draws nothing for a list of one page. */
export function Pager({ place, back, forth }: { place: string; back?: () => void; forth?: () => void }) {
  if (!back && !forth) return null;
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

export const span = (first: number, shown: number, total: number) => `${count(first + 1)}–${count(first + shown)} of ${count(total)}`;

/** A Table of rows that are all at hand, a page at a time. */
export function PagedTable<Row>({ size = 10, ...table }: Props<Row> & { size?: number }) {
  const [wanted, turn] = useState(0);
  const last = Math.max(Math.ceil(table.rows.length / size) - 1, 0);
  const page = Math.min(wanted, last);
  const rows = table.rows.slice(page * size, (page + 1) * size);
  return (
    <>
      <Table {...table} rows={rows} />
      <Pager
        place={span(page * size, rows.length, table.rows.length)}
        back={page > 0 ? () => turn(page - 1) : undefined}
        forth={page < last ? () => turn(page + 1) : undefined}
      />
    </>
  );
}
