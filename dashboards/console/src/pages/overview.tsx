import { collectorPrefix, type Listed, ofQueues, type Totals } from "../broker";
import { count, plural, since, words } from "../format";
import { ask, historyEvery, rowsOf, useAbout } from "../history";
import { get } from "../http";
import { pollEvery, usePoll } from "../poll";
import { href } from "../route";
import { Badge, Card, Empty, Loaded, Page, Problem, Stat } from "../ui/layout";
import { AddressLink } from "../ui/links";
import { NoHistory } from "../ui/missing";
import { Present } from "../ui/observed";
import { Borrowed, recently, StatPanels } from "../ui/panel";
import { Destinations } from "./destinations";
import { FlowStats, LiveCharts, useMetered } from "./live";
import { Send } from "./send";

type Alert = Record<"since" | "broker" | "rule" | "subject" | "summary", string>;

const isGrave = ({ rule }: Alert) => ["zombie", "dead_letters"].includes(rule);

function AlertItem({ alert }: { alert: Alert }) {
  const isZombie = alert.rule === "zombie";
  return (
    <li>
      <Badge tone={isGrave(alert) ? "bad" : "warn"}>{words(alert.rule)}</Badge>
      <span>{isZombie ? <a href={href("connections")}>{alert.subject}</a> : <AddressLink address={alert.subject} />}</span>
      <time class="muted">{since(alert.since)}</time>
      <span class="muted">{alert.summary}</span>
    </li>
  );
}

function Alerts() {
  const alerts = usePoll("", historyEvery, async (signal) => {
    const result = await ask({ kind: "alerts", metric: "now" }, recently, signal);
    return { list: rowsOf<Alert>(result).sort((a, b) => Number(isGrave(b)) - Number(isGrave(a))), cut: Boolean(result.notice) };
  });
  const open = alerts.data?.list.length ?? 0;
  const tally = open > 0 && <Badge tone="bad">{count(open) + (alerts.data?.cut ? "+" : "")}</Badge>;
  return (
    <Card title="Open alerts" about="What the collector is alerting on now." actions={tally}>
      <Loaded from={alerts}>
        {({ list }) =>
          open === 0 ? (
            <Present>
              <Empty title="No open alerts" icon="check">
                Backlogs, dead letters and zombies would show here.
              </Empty>
            </Present>
          ) : (
            <ul class="alerts">
              {list.map((alert) => (
                <AlertItem key={alert.broker + alert.rule + alert.subject} alert={alert} />
              ))}
            </ul>
          )
        }
      </Loaded>
    </Card>
  );
}

const FlowAndAlerts = () => (
  <div class="grid">
    <Borrowed from="overview" title="In and out" />
    <Alerts />
  </div>
);

const noQueues = (
  <Empty title="No queues yet">
    A queue appears when a client first uses it. Send a message from here, or run <code>sluice demo</code> to see a shop at work.
  </Empty>
);

/** Leaves out the collector, as the history does. */
function ConnectionCount({ all }: { all: number }) {
  const path = `api/v1/connections?limit=1&filter=${collectorPrefix}`;
  const { data: own } = usePoll(path, pollEvery, (signal) => get<Listed<unknown>>(path, signal));
  const value = count(own && Math.max(all - own.total, 0));
  return <Stat label="Connections" value={value} note="Open client connections, without the collector's own." />;
}

function Live() {
  const { history } = useAbout();
  const totals = useMetered<Totals>("api/v1/overview", ofQueues);
  const about =
    totals.data && `${totals.data.broker} has ${plural(totals.data.queues, "queue")} and ${plural(totals.data.topics, "topic")}.`;
  return (
    <Page title="Overview" about={about} actions={<Send kind="queue" />}>
      <Loaded from={totals}>
        {(now) => (
          <>
            {now.disk_full && <Problem>Producers are held back: {now.disk_full}</Problem>}
            {now.missing_shards && <Problem>These totals leave out shards that do not answer: {now.missing_shards.join(", ")}.</Problem>}
            <div class="stats">
              <FlowStats of={now} where=" in queues, not topics" />
              <Stat label="Consumers" value={count(now.consumers)} note="Consumers of queues, not topics." />
              <ConnectionCount all={now.connections} />
            </div>
            {!history && <LiveCharts samples={now.samples} />}
          </>
        )}
      </Loaded>
      {history && <FlowAndAlerts />}
      <Destinations kind="queue" empty={noQueues} />
      {!history && (
        <Card title="Open alerts">
          <NoHistory />
        </Card>
      )}
    </Page>
  );
}

function Recorded() {
  const panels = useAbout().dashboards[0]?.panels.slice(0, 6) ?? [];
  return (
    <Page title="Overview" about="This process runs no broker. These are the brokers that it watches, as of its latest poll.">
      <StatPanels panels={panels} seconds={recently} filters={{}} />
      <FlowAndAlerts />
      <Borrowed from="overview" title="Queues" />
    </Page>
  );
}

export const Overview = () => (useAbout().broker ? <Live /> : <Recorded />);
