import { api, type Policy } from "../broker";
import { moment } from "../format";
import { get } from "../http";
import { pollEvery, usePoll } from "../poll";
import { Card, Empty, Loaded, Page } from "../ui/layout";
import { type Column, PagedTable } from "../ui/table";

type Setting = Policy & { name: string; value: string };

const setBy = ({ source, by }: Setting) => [source, by].filter(Boolean).join(": ");

const columns: Column<Setting>[] = [
  { title: "Pattern", class: "name", sort: (row) => row.pattern, cell: (row) => row.pattern },
  { title: "Setting", class: "name", sort: (row) => row.name, cell: (row) => row.name },
  { title: "Value", class: "name", sort: (row) => row.value, cell: (row) => row.value },
  { title: "Set by", class: "minor", sort: setBy, cell: setBy },
  { title: "Changed", class: "minor", sort: (row) => row.changed, cell: (row) => (row.changed ? moment(row.changed) : "") },
];

/** Lists all policies, or the settings that decide about one destination. */
export function PoliciesInForce({ address = "" }: { address?: string }) {
  const polled = usePoll(address, 2 * pollEvery, async (signal) => {
    const { policies } = await get<{ policies: Policy[] }>(`${api}policies?${new URLSearchParams({ destination: address })}`, signal);
    return policies.flatMap((policy) => Object.entries(policy.settings).map(([name, value]) => ({ ...policy, name, value })));
  });
  return (
    <Card title="Policies in force" about="What is not listed has its default.">
      <Loaded from={polled}>
        {(rows) =>
          rows.length > 0 ? (
            <PagedTable name="policies" id={(row) => `${row.pattern} ${row.name}`} columns={columns} rows={rows} size={25} />
          ) : (
            <Empty title="Only the defaults" icon="policies">
              Set a limit, an expiry or a dead-letter queue with <code>sluice policy set</code>.
            </Empty>
          )
        }
      </Loaded>
    </Card>
  );
}

export const Policies = () => (
  <Page title="Policies" about="The settings of queues and topics. The page of each shows those that decide about it.">
    <PoliciesInForce />
  </Page>
);
