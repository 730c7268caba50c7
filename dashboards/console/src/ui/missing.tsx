// What to say where a page needs a part that this process lacks.

import { Empty } from "./layout";

export const NoHistory = () => (
  <Empty title="This process keeps no history" icon="history">
    Alerts, zombies, past charts and SQL come from the collector. Open the console of <code>sluice up</code> or <code>sluice collect</code>.
  </Empty>
);

export const NoBroker = () => (
  <Empty title="This process runs no broker" icon="cluster">
    It only records history. For live figures, messages and actions, open the console of a node or a gateway.
  </Empty>
);
