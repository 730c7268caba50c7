import { bytes, count, plural, words } from "../format";
import { useAbout } from "../history";
import { get } from "../http";
import { pollEvery } from "../meter";
import { usePoll } from "../poll";
import { Badge, Card, Loaded, Page, Problem, Stat } from "../ui/layout";
import { Borrowed } from "../ui/panel";
import { type Column, PagedTable } from "../ui/table";

interface Member {
  id: string;
  name: string;
  address: string;
  role: string;
  replicas: number;
  up: boolean;
  ready: boolean;
  draining: boolean;
  leaving: boolean;
  bytes: number;
  lag: number;
  copied: number;
  to_copy: number;
  problem?: string;
}

interface Status {
  replicas: number;
  leader: string;
  problem?: string;
  members: Member[];
}

function State({ member }: { member: Member }) {
  if (!member.up) return <Badge tone="bad">Down</Badge>;
  if (member.leaving) return <Badge tone="warn">Leaving</Badge>;
  if (member.draining) return <Badge tone="warn">Draining</Badge>;
  return member.ready ? <Badge tone="good">Ready</Badge> : <Badge tone="warn">Not ready</Badge>;
}

const note = ({ problem, copied, to_copy }: Member) => problem ?? (to_copy > 0 ? `Has copied ${bytes(copied)} of ${bytes(to_copy)}` : "");

const memberColumns: Column<Member>[] = [
  { title: "Node", cell: (row) => row.name },
  { title: "State", cell: (row) => <State member={row} /> },
  { title: "Role", cell: (row) => (row.role === "none" ? "Spare" : words(row.role)) },
  { title: "Address", class: "minor", cell: (row) => row.address || "–" },
  { title: "Replicas", class: "figure minor", cell: (row) => count(row.replicas) },
  { title: "On disk", class: "figure", cell: (row) => bytes(row.up ? row.bytes : null) },
  { title: "Lag", class: "figure minor", cell: (row) => count(row.up ? row.lag : null) },
  { title: "", class: "minor", cell: note },
];

function Figures({ status: { members, leader } }: { status: Status }) {
  const up = members.filter((member) => member.up).length;
  const leaderName = members.find(({ id }) => id === leader)?.name;
  return (
    <div class="stats">
      <Stat label="Nodes up" value={`${up} of ${members.length}`} tone={up < members.length ? "bad" : undefined} />
      <Stat label="Leader" value={leaderName ?? "None"} tone={leaderName ? undefined : "bad"} />
      <Stat label="On disk" value={bytes(members.reduce((sum, member) => sum + member.bytes, 0))} note="All replicas together." />
    </div>
  );
}

export function Cluster() {
  const { history } = useAbout();
  const polled = usePoll("", pollEvery, (signal) => get<Status>("api/v1/cluster", signal));
  const { members = [], replicas = 0 } = polled.data ?? {};
  const about =
    members.length > 1 ? `Each message is kept on ${plural(Math.min(replicas, members.length), "node")}.` : "This node runs alone.";
  return (
    <Page title="Cluster" about={members.length > 0 && about}>
      <Loaded from={polled}>
        {(status) => (
          <>
            {status.problem && <Problem>{status.problem}</Problem>}
            <Figures status={status} />
            <Card title="Nodes">
              <PagedTable columns={memberColumns} rows={status.members} size={25} />
            </Card>
          </>
        )}
      </Loaded>
      {history && (
        <div class="grid">
          <Borrowed from="cluster" title="Disk sync" />
          <Borrowed from="cluster" title="Memory" />
        </div>
      )}
    </Page>
  );
}
