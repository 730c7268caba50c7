// The dashboards, drawn from the same definitions as in Grafana.

import { words } from "../format";
import { ask, type Dashboard, type Filters, useAbout } from "../history";
import { usePoll } from "../poll";
import { amended, href } from "../route";
import { Empty, Page, Tabs } from "../ui/layout";
import { CardPanel, StatPanels } from "../ui/panel";

const ranges: Record<string, number> = { "5m": 300, "15m": 900, "1h": 3600, "6h": 21600, "24h": 86400, "7d": 604800, "30d": 2592000 };

function Picker({ filter, single, value, seconds }: Dashboard["variables"][0] & { value: string; seconds: number }) {
  const { data } = usePoll(String(seconds), 0, (signal) => ask({ kind: "names", metric: filter }, seconds, signal));
  const names = data?.columns?.[0]?.values.map(String).filter((name) => name !== "") ?? [];
  if (!single && !value && names.length < 2) return null;
  return (
    <>
      <input
        type="search"
        list={filter}
        aria-label={words(filter)}
        placeholder={single ? `Choose a ${filter}` : `All ${filter}s`}
        defaultValue={value}
        onChange={(event) => location.assign(amended({ [filter]: event.currentTarget.value }))}
      />
      <datalist id={filter}>
        {names.map((name) => (
          <option key={name} value={name} />
        ))}
      </datalist>
    </>
  );
}

function Panels({ dashboard: { panels, variables }, seconds, filters }: { dashboard: Dashboard; seconds: number; filters: Filters }) {
  const unset = variables.find(({ filter, single }) => single && !filters[filter]);
  if (unset) return <Empty title={`Choose a ${unset.filter}`}>Pick one above, or follow the link on the page of a queue or a topic.</Empty>;
  return (
    <>
      <StatPanels panels={panels} seconds={seconds} filters={filters} />
      <div class="grid">
        {panels
          .filter(({ look }) => look !== "stat")
          .map((panel) => (
            <CardPanel key={panel.title} panel={panel} seconds={seconds} filters={filters} />
          ))}
      </div>
    </>
  );
}

export function History({ params }: { params: URLSearchParams }) {
  const { dashboards } = useAbout();
  const dashboard = dashboards.find(({ name }) => name === params.get("dashboard")) ?? dashboards[0];
  const [range, seconds] = Object.entries(ranges).find(([name]) => name === params.get("range")) ?? ["15m", 900];
  if (!dashboard) return null;
  const chosen = dashboard.variables
    .map(({ filter }) => [filter, params.getAll(filter)] as const)
    .filter(([, values]) => values.length > 0);
  const filters = Object.fromEntries(chosen);
  const rangeTabs = Object.keys(ranges).map((name) => ({ name, href: amended({ range: name }), current: name === range }));
  const dashboardTabs = dashboards.map(({ name, title }) => ({
    name: title,
    href: href("history", { dashboard: name, range }),
    current: name === dashboard.name,
  }));
  return (
    <Page title="History" about={dashboard.description} actions={<Tabs label="Time range" tabs={rangeTabs} />}>
      <div class="heading">
        <Tabs label="Dashboards" tabs={dashboardTabs} />
        <div class="actions">
          {dashboard.variables.map((variable) => {
            const value = params.get(variable.filter) ?? "";
            return <Picker key={dashboard.name + variable.filter + value} {...variable} value={value} seconds={seconds} />;
          })}
        </div>
      </div>
      <Panels key={JSON.stringify([dashboard.name, seconds, filters])} dashboard={dashboard} seconds={seconds} filters={filters} />
    </Page>
  );
}
