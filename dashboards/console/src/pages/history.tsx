// The dashboards, drawn from the same definitions as in Grafana.

import { bare, localZone, words } from "../format";
import { ask, type Dashboard, type Filters, historyEvery, type Panel, useAbout } from "../history";
import { usePoll } from "../poll";
import { amended } from "../route";
import { Empty, Page, Tabs } from "../ui/layout";
import { CardPanel, StatPanels } from "../ui/panel";

const ranges: Record<string, number> = { "5m": 300, "15m": 900, "1h": 3600, "6h": 21600, "24h": 86400, "7d": 604800, "30d": 2592000 };

interface Choice {
  filter: string;
  single: boolean;
  /** What the user has chosen, as it is in the address. */
  typed: string[];
  /** What the history has in the time range. */
  names: string[];
  /** The history's names for what was chosen. */
  values: string[];
  isUnknown: boolean;
}

/** A plain name is a queue's, unless only a topic has it. */
function addressOf(name: string, known: string[]): string {
  if (/^(temp-)?(queue|topic):\/\//.test(name)) return name;
  return known.includes(`topic://${name}`) && !known.includes(`queue://${name}`) ? `topic://${name}` : `queue://${name}`;
}

function useChoices(variables: Dashboard["variables"], params: URLSearchParams, seconds: number): Choice[] {
  const { data } = usePoll(JSON.stringify([variables, seconds]), 3 * historyEvery, async (signal) => {
    const named = variables.map(async ({ filter }) => [filter, await ask({ kind: "names", metric: filter }, seconds, signal)] as const);
    return new Map(await Promise.all(named));
  });
  return variables.map(({ filter, single }) => {
    const result = data?.get(filter);
    const names = result?.columns?.[0]?.values.map(String).filter((name) => name !== "") ?? [];
    const typed = params.getAll(filter);
    const values = filter === "destination" ? typed.map((name) => addressOf(name, names)) : typed;
    // The names leave out temporary destinations, and whatever is past a limit.
    const isListed = (value: string) => names.includes(value) || value.startsWith("temp-");
    return { filter, single, typed, names, values, isUnknown: result !== undefined && !result.notice && !values.every(isListed) };
  });
}

function Picker({ filter, single, typed: [value = ""], names }: Choice) {
  if (!single && !value && names.length < 2) return null;
  return (
    <>
      <input
        type="search"
        list={filter}
        aria-label={words(filter)}
        placeholder={single ? `Choose a ${filter}` : `All ${filter}s`}
        defaultValue={bare(value)}
        onChange={(event) => location.assign(amended({ [filter]: event.currentTarget.value.trim() }))}
      />
      <datalist id={filter}>
        {names.map((name) => (
          <option key={name} value={bare(name)} />
        ))}
      </datalist>
    </>
  );
}

const mostOffered = 20;

/** Stands in for the panels until a name that the history has is chosen. */
function Offer({ filter, typed, names, isUnknown }: Choice) {
  const [begun = ""] = typed;
  const alike = names.filter((name) => name.toLowerCase().includes(begun.toLowerCase()));
  return (
    <Empty title={isUnknown ? `The history has no ${filter} “${typed.join("” or “")}” in this time` : `Choose a ${filter}`}>
      <span class="offers">
        {(alike.length > 0 ? alike : names).slice(0, mostOffered).map((name) => (
          <a key={name} href={amended({ [filter]: name })}>
            {bare(name)}
          </a>
        ))}
      </span>
    </Empty>
  );
}

function Panels({ panels, seconds, filters }: { panels: Panel[]; seconds: number; filters: Filters }) {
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
  const choices = useChoices(dashboard?.variables ?? [], params, seconds);
  if (!dashboard) return null;
  const filters = Object.fromEntries(choices.filter(({ values }) => values.length > 0).map(({ filter, values }) => [filter, values]));
  const open = choices.find(({ single, values, isUnknown }) => isUnknown || (single && values.length === 0));
  const rangeTabs = Object.keys(ranges).map((name) => ({ name, href: amended({ range: name }), current: name === range }));
  const dashboardTabs = dashboards.map(({ name, title }) => ({
    name: title,
    href: amended({ dashboard: name }),
    current: name === dashboard.name,
  }));
  return (
    <Page
      title="History"
      about={`${dashboard.description} Times are in ${localZone}.`}
      actions={<Tabs label="Time range" tabs={rangeTabs} />}
    >
      <div class="heading">
        <Tabs label="Dashboards" tabs={dashboardTabs} />
        <div class="actions">
          {choices.map((choice) => (
            <Picker key={choice.filter + choice.typed} {...choice} />
          ))}
        </div>
      </div>
      {open ? (
        <Offer {...open} />
      ) : (
        <Panels key={JSON.stringify([dashboard.name, seconds, filters])} panels={dashboard.panels} seconds={seconds} filters={filters} />
      )}
    </Page>
  );
}
