// What to say where a page needs a part that this process lacks.

import { Empty } from "./layout";

export const NoHistory = () => (
  <Empty title="No collector is connected" icon="history">
    Alerts, zombies, past charts and SQL come from the collector. They appear here once <code>sluice collect</code> runs with this cluster's{" "}
    <code>--nodes</code> and secret.
  </Empty>
);

export const NoBroker = () => (
  <Empty title="This process runs no broker" icon="cluster">
    It only records history. For live figures, messages and actions, open the console of a node or a gateway.
  </Empty>
);
