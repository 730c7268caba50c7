// Messages that wait for their time. They are in no queue until then.

import { api, type Job, kindOf, pathOf } from "../broker";
import { bare, bytes, count, duration, moment, plural } from "../format";
import { Action } from "../ui/dialog";
import { Empty, Page } from "../ui/layout";
import { AddressLink } from "../ui/links";
import { ListCard, useListing } from "../ui/listing";
import { type Column, Facts } from "../ui/table";

const Cancel = ({ id, destination, due }: Job) => (
  <Action
    label="Remove"
    title="Remove the scheduled message?"
    verb="Remove"
    danger
    call={() => ({ method: "DELETE", path: `${pathOf(kindOf(destination), destination)}/jobs/${encodeURIComponent(id)}` })}
    done={() => `Removed a scheduled message of ${bare(destination)}.`}
  >
    <Facts
      facts={[
        ["For", bare(destination)],
        ["Due", moment(due)],
        ["Id", id],
      ]}
    />
    <p>It will not be delivered, nor repeated.</p>
  </Action>
);

function repeats({ cron, period, repeat }: Job): string {
  const often = repeat < 0 ? "for ever" : `${plural(repeat, "time")} after the first`;
  const pace = period > 0 ? `every ${duration(period / 1000)}` : "at once";
  return [cron && `cron ${cron}`, repeat !== 0 && `${pace}, ${often}`].filter(Boolean).join("; ") || "No";
}

const columns: Column<Job>[] = [
  { title: "For", class: "name", cell: (row) => <AddressLink address={row.destination} /> },
  { title: "Due", class: "prose", cell: (row) => moment(row.due) },
  { title: "Repeats", class: "minor", cell: repeats },
  { title: "Fired", class: "figure minor", cell: (row) => count(row.fired) },
  { title: "Size", class: "figure minor", cell: (row) => bytes(row.size) },
  { title: "Id", class: "minor", cell: (row) => row.id },
  { title: "", class: "figure action", cell: (row) => <Cancel {...row} /> },
];

/** Lists all scheduled messages, or those of one destination if it has any. */
export function Jobs({ address }: { address?: string }) {
  const listing = useListing<Job>("jobs", `${api}jobs`, { fixed: address ? { filter: address } : {} });
  if (address && !listing.error && !listing.data?.items.length && !listing.back && !listing.forth) return null;
  const empty = <Empty title="Nothing is scheduled" icon="scheduled" />;
  return <ListCard title="Scheduled messages" listing={listing} columns={columns} id={(row) => row.destination + row.id} empty={empty} />;
}

export const Scheduled = () => (
  <Page title="Scheduled" about="Messages that wait for their time. They count in no depth until then.">
    <Jobs />
  </Page>
);
