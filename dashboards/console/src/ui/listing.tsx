// The broker filters, sorts and pages its lists, so the console holds one page however many there are.

import type { ComponentChildren as Children } from "preact";
import type { Listed } from "../broker";
import { count } from "../format";
import { get } from "../http";
import { type Polled, pollEvery, usePoll } from "../poll";
import { useParams } from "../route";
import { Card, Empty, Loaded, Problem, Search } from "./layout";
import { Pager, span, Table, type TableProps, useOrder } from "./table";

const pageSize = 25;

export interface Listing<Row> extends Polled<Listed<Row>> {
  name: string;
  sort?: string;
  filter: string;
  /** The filter is not the user's to choose. */
  isFixed: boolean;
  /** Changes the filter, and returns to the first page. */
  narrow: (filter: string) => void;
  /** How many rows come before this page. */
  first: number;
  back?: () => void;
  forth?: () => void;
}

interface Options {
  /** The order until the user picks one. */
  sort?: string;
  every?: number;
  /** The server's name for what the user filters by. */
  filterBy?: string;
  fixed?: Record<string, string>;
}

/** The address holds the filter, the order, and for each page so far its length and the cursor that follows it. */
export function useListing<Row>(name: string, path: string, options: Options = {}): Listing<Row> {
  const { every = pollEvery, filterBy = "filter", fixed } = options;
  const [param, amend] = useParams<"filter" | "page">(name);
  const { sort, reverse } = useOrder(name, options.sort);
  const passed = param("page").split(".").filter(Boolean);
  const after = passed.at(-1)?.replace(/^\d+-/, "") ?? "";
  const query = { [filterBy]: param("filter"), ...fixed, sort, reverse: reverse ? "1" : "", limit: String(pageSize), after };
  const url = `${path}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value !== ""))}`;
  const polled = usePoll(url, every, (signal) => get<Listed<Row>>(url, signal));
  const { next, items = [] } = polled.data ?? {};
  const turn = (pages: string[]) => () => amend({ page: pages.join(".") });
  return {
    ...polled,
    name,
    sort: options.sort,
    filter: param("filter"),
    isFixed: fixed?.[filterBy] !== undefined,
    narrow: (filter) => amend({ filter, page: "" }),
    first: passed.reduce((sum, page) => sum + Number.parseInt(page, 10), 0),
    back: passed.length > 0 ? turn(passed.slice(0, -1)) : undefined,
    forth: next && next !== after ? turn([...passed, `${items.length}-${next}`]) : undefined,
  };
}

interface Props<Row> extends Pick<TableProps<Row>, "columns" | "id"> {
  title: string;
  about?: string;
  listing: Listing<Row>;
  empty: Children;
}

export function ListCard<Row>({ title, about, listing, columns, id, empty }: Props<Row>) {
  const { name, sort, filter, first, back, forth } = listing;
  const search = !listing.isFixed && (
    <Search label={`Filter ${title.toLowerCase()}`} hint="Filter" value={filter} onChange={listing.narrow} />
  );
  const none = back || forth ? <Empty title="Nothing on this page" /> : filter ? <Empty title="Nothing matches" /> : empty;
  return (
    <Card title={title} about={about} actions={search}>
      <Loaded from={listing}>
        {({ items, total, missing_shards: missing = [] }) => (
          <>
            {missing.length > 0 && <Problem>This list is incomplete. These shards do not answer: {missing.join(", ")}.</Problem>}
            {items.length > 0 ? <Table name={name} columns={columns} rows={items} id={id} sort={sort} /> : missing.length === 0 && none}
            <Pager place={`${span(first, items.length)} of ${count(total)}`} back={back} forth={forth} />
          </>
        )}
      </Loaded>
    </Card>
  );
}
