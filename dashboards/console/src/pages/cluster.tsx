import { bytes, count, plural, sentence } from "../format";
import { useAbout } from "../history";
import { get } from "../http";
import { pollEvery, usePoll } from "../poll";
import { Badge, Card, Loaded, Notice, Page, Problem, Stat } from "../ui/layout";
import { Borrowed } from "../ui/panel";
import { type Column, PagedTable } from "../ui/table";

interface Member {
  id: string;
  name: string;
  address: string;
  role: string;
  replicas: number;
  leads: number;
  up: boolean;
  ready: boolean;
  draining: boolean;
  leaving: boolean;
  bytes: number;
  disk_limit: number;
  crowded: boolean;
  lag: number;
  copied: number;
  to_copy: number;
  problem?: string;
}

interface Shard {
  id: number;
  leader: string;
  voters: string[] | null;
  /** So many of the voters are up and can write. */
  up: number;
  queues: number;
  messages: number;
  bytes: number;
  problem?: string;
}

interface Move {
  kind: "add-replica" | "drop-replica" | "leader" | "queue";
  shard: number;
  node?: string;
  queue?: string;
  bytes: number;
  copied: number;
}

export interface Status {
  replicas: number;
  problem?: string;
  members: Member[];
  shards: Shard[] | null;
  moves?: Move[];
}

const nameOf = ({ members }: Status, id = "") => members.find((member) => member.id === id)?.name ?? id;
const votersOf = (status: Status, { voters }: Shard) => voters?.map((id) => nameOf(status, id)).join(", ");
const shardName = (id: number) => (id === 0 ? "Home" : `Shard ${id}`);

function stateOf(member: Member): { tone: "good" | "warn" | "bad"; children: string } {
  if (!member.up) return { tone: "bad", children: "Down" };
  if (member.leaving) return { tone: "warn", children: "Leaving" };
  if (member.draining) return { tone: "warn", children: "Draining" };
  if (member.crowded) return { tone: "warn", children: "Nearly full" };
  return member.ready ? { tone: "good", children: "Ready" } : { tone: "warn", children: "Not ready" };
}

const note = ({ problem, copied, to_copy }: Member) => problem ?? (to_copy > 0 ? `Has copied ${bytes(copied)} of ${bytes(to_copy)}` : "");

const memberColumns: Column<Member>[] = [
  { title: "Node", sort: (row) => row.name, cell: (row) => row.name },
  { title: "State", sort: (row) => stateOf(row).children, cell: (row) => <Badge {...stateOf(row)} /> },
  { title: "Address", class: "minor", sort: (row) => row.address, cell: (row) => row.address || "–" },
  { title: "Replicas", class: "figure minor", sort: (row) => row.replicas, cell: (row) => count(row.replicas) },
  { title: "Leads", class: "figure minor", sort: (row) => row.leads, cell: (row) => count(row.leads) },
  { title: "On disk", class: "figure", sort: (row) => row.bytes, cell: (row) => bytes(row.up ? row.bytes : null) },
  { title: "Limit", class: "figure minor", sort: (row) => row.disk_limit || null, cell: (row) => bytes(row.disk_limit || null) },
  { title: "Lag", class: "figure minor", sort: (row) => row.lag, cell: (row) => count(row.up ? row.lag : null) },
  { title: "Trouble", class: "prose minor", sort: (row) => note(row) || null, cell: note },
];

const shardColumns = (status: Status): Column<Shard>[] => [
  { title: "Shard", sort: (row) => row.id, cell: (row) => shardName(row.id) },
  {
    title: "Leader",
    sort: (row) => nameOf(status, row.leader),
    cell: (row) => nameOf(status, row.leader) || <Badge tone="bad">None</Badge>,
  },
  { title: "Replicas", class: "minor", sort: (row) => votersOf(status, row), cell: (row) => votersOf(status, row) },
  { title: "Queues", class: "figure", sort: (row) => row.queues, cell: (row) => count(row.leader ? row.queues : null) },
  { title: "Messages", class: "figure", sort: (row) => row.messages, cell: (row) => count(row.leader ? row.messages : null) },
  { title: "Size", class: "figure minor", sort: (row) => row.bytes, cell: (row) => bytes(row.leader ? row.bytes : null) },
  { title: "Trouble", class: "prose minor", sort: (row) => row.problem, cell: (row) => row.problem },
];

const moveNames = { "add-replica": "Add a replica", "drop-replica": "Drop a replica", leader: "Hand over the lead", queue: "Move a queue" };
const subjectOf = (status: Status, { queue, node }: Move) => queue ?? nameOf(status, node);
const toCopy = (move: Move) => (move.bytes ? move.bytes - move.copied : null);

const moveColumns = (status: Status): Column<Move>[] => [
  { title: "Move", sort: (row) => moveNames[row.kind], cell: (row) => moveNames[row.kind] },
  { title: "Shard", sort: (row) => row.shard, cell: (row) => shardName(row.shard) },
  { title: "Node or queue", sort: (row) => subjectOf(status, row), cell: (row) => subjectOf(status, row) },
  { title: "To copy", class: "figure", sort: toCopy, cell: (row) => bytes(toCopy(row)) },
];

function Figures({ status: { members, shards } }: { status: Status }) {
  const up = members.filter((member) => member.up).length;
  const all = shards ?? [];
  const led = all.filter((shard) => shard.leader).length;
  return (
    <div class="stats">
      <Stat label="Nodes up" value={`${up} of ${members.length}`} tone={up < members.length ? "bad" : undefined} />
      <Stat label="Shards with a leader" value={`${led} of ${all.length}`} tone={led < all.length ? "bad" : undefined} />
      <Stat label="On disk" value={bytes(members.reduce((sum, member) => sum + member.bytes, 0))} note="All replicas together." />
    </div>
  );
}

/** Counts the copies that are being kept, which may be fewer than were asked for. */
function Copies({ status: { members, shards, replicas } }: { status: Status }) {
  const isUp = (id: string) => members.some((member) => member.id === id && member.up);
  const copies = Math.min(...(shards ?? []).map(({ voters }) => voters?.filter(isUp).length ?? 0));
  if (members.length === 1) return <p class="muted">This node runs alone.</p>;
  if (!Number.isFinite(copies)) return null;
  if (copies >= replicas) return <p class="muted">Each message is kept on {plural(copies, "node")}.</p>;
  return (
    <Notice>
      Messages are kept on as few as {plural(copies, "node")}, where {replicas} are wanted.
      {copies <= Math.floor(replicas / 2) + 1 && " A shard with so few cannot lose another."}
    </Notice>
  );
}

export function Cluster() {
  const { history } = useAbout();
  const polled = usePoll("", pollEvery, (signal) => get<Status>("api/v1/cluster", signal));
  return (
    <Page title="Cluster" about="Which nodes keep the messages, and how they are.">
      <Loaded from={polled}>
        {(status) => (
          <>
            {status.problem && <Problem>{sentence(status.problem)}</Problem>}
            <Copies status={status} />
            <Figures status={status} />
            <Card title="Nodes">
              <PagedTable name="nodes" id={(row) => row.id} columns={memberColumns} rows={status.members} size={25} />
            </Card>
            <Card title="Shards" about="Each is a set of queues with one leader. Home also has the topics.">
              <PagedTable name="shards" id={(row) => String(row.id)} columns={shardColumns(status)} rows={status.shards ?? []} size={25} />
            </Card>
            {status.moves && (
              <Card title="Moves">
                <PagedTable
                  name="moves"
                  id={(row) => [row.kind, row.shard, row.node, row.queue].join()}
                  columns={moveColumns(status)}
                  rows={status.moves}
                />
              </Card>
            )}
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
