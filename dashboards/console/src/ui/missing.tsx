// What to say where a page needs a part that this process lacks.

import { Empty } from "./layout";

export const NoHistory = () => (
  <Empty title="No collector is running" icon="history">
    Alerts, zombies, past charts and SQL come from the collector. They appear here once <code>sluice collect</code> has reached this
    cluster's nodes, for which it needs the cluster's secret.
  </Empty>
);

export const NoBroker = () => (
  <Empty title="This process runs no broker" icon="cluster">
    It only records history. For live figures, messages and actions, open the console of a node or a gateway.
  </Empty>
);
