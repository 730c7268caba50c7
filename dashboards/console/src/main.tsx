// The shell: navigation, the theme, and which page an address leads to.

import { type ComponentChildren as Children, render } from "preact";
import { useErrorBoundary } from "preact/hooks";
import { type About, AboutContext, useAbout } from "./history";
import { explain, get } from "./http";
import { Cluster } from "./pages/cluster";
import { Connections } from "./pages/connections";
import { DestinationPage } from "./pages/destination";
import { History } from "./pages/history";
import { Login, logOut, returnFromSignOn } from "./pages/login";
import { Overview } from "./pages/overview";
import { Policies } from "./pages/policies";
import { Scheduled } from "./pages/scheduled";
import { SQL } from "./pages/sql";
import { Topics } from "./pages/topics";
import { Trace } from "./pages/trace";
import { Trouble } from "./pages/trouble";
import { lockedOut, usePoll, watchPulse } from "./poll";
import { href, type Route, useRoute } from "./route";
import { Dialogs } from "./ui/dialog";
import { Icon, type IconName } from "./ui/icon";
import { Empty, Loaded, Page, Problem, Silence } from "./ui/layout";
import { NoBroker, NoHistory } from "./ui/missing";
import { Observation } from "./ui/observed";
import "./style/index.css";

interface Section {
  title: string;
  icon: IconName;
  /** The first is where its link leads. */
  pages: [string, ...string[]];
}

const sections: Section[] = [
  { title: "Overview", icon: "overview", pages: ["", "queue"] },
  { title: "Topics", icon: "topics", pages: ["topics", "topic"] },
  { title: "Scheduled", icon: "scheduled", pages: ["scheduled"] },
  { title: "Policies", icon: "policies", pages: ["policies"] },
  { title: "Connections", icon: "connections", pages: ["connections"] },
  { title: "Cluster", icon: "cluster", pages: ["cluster"] },
  { title: "Trace", icon: "trace", pages: ["trace"] },
  { title: "History", icon: "history", pages: ["history"] },
  { title: "SQL", icon: "sql", pages: ["sql"] },
];

function Content({ page, params }: Route) {
  const { broker, history } = useAbout();
  const [fault] = useErrorBoundary(reportError);
  const instead = (title: string, notice: Children) => <Page title={title}>{notice}</Page>;
  const name = params.get("name");
  if (fault) return <Problem>The console cannot show this page: {explain(fault)}</Problem>;
  if ((page === "queue" || page === "topic") && name) return <DestinationPage kind={page} name={name} />;
  switch (page) {
    case "":
      return <Overview />;
    case "topics":
      return broker ? <Topics /> : instead("Topics", <NoBroker />);
    case "scheduled":
      return broker ? <Scheduled /> : instead("Scheduled", <NoBroker />);
    case "policies":
      return broker ? <Policies /> : instead("Policies", <NoBroker />);
    case "connections":
      return <Connections />;
    case "cluster":
      return broker ? <Cluster /> : instead("Cluster", <NoBroker />);
    case "trace":
      return history ? <Trace key={params.get("query")} params={params} /> : instead("Trace", <NoHistory />);
    case "history":
      return history ? <History params={params} /> : instead("History", <NoHistory />);
    case "sql":
      return history ? <SQL params={params} /> : instead("SQL", <NoHistory />);
    default:
      return instead("Not found", <Empty title="The console has no such page" />);
  }
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", dataset.theme);
}

const Sidebar = ({ page, about }: { page: string; about?: About }) => (
  <aside class="sidebar">
    <div>
      <a class="brand" href={href("")}>
        <img src="console/icon.svg" width={26} height={26} alt="" />
        Sluice
      </a>
      <nav aria-label="Pages">
        {sections.map(({ title, icon, pages }) => (
          <a key={title} href={href(pages[0])} aria-current={pages.includes(page)}>
            <Icon name={icon} />
            {title}
          </a>
        ))}
      </nav>
      <footer>
        <button type="button" onClick={switchTheme}>
          <Icon name="theme" />
          Switch theme
        </button>
        {about?.user && <p>Logged in as {about.user}</p>}
        {about?.canLogOut && (
          <button type="button" onClick={logOut}>
            Log out
          </button>
        )}
        <p title={about?.version}>{about?.version}</p>
      </footer>
    </div>
  </aside>
);

function Shell() {
  const route = useRoute();
  // A standby gains its parts when it takes over.
  const about = usePoll("", 10_000, (signal) => get<About>("console/about", signal));
  return (
    <div class="shell">
      <Sidebar page={route.page} about={about.data} />
      <main>
        <Silence />
        {about.data ? (
          <AboutContext.Provider value={about.data}>
            <Trouble />
            <Observation>
              <Content key={`${route.page} ${route.params.get("name")}`} {...route} />
            </Observation>
          </AboutContext.Provider>
        ) : (
          <Loaded from={about}>{() => null}</Loaded>
        )}
      </main>
      <Dialogs />
      <div class="toasts" role="status" />
    </div>
  );
}

function Console() {
  const refusal = lockedOut.use();
  return refusal ? <Login refusal={refusal} /> : <Shell />;
}

returnFromSignOn();
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
render(<Console />, document.body);
void watchPulse();
