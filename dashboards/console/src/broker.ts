// The documents of /api/v1, as far as the console reads them. engine/admin/openapi.yaml defines them.

export type Kind = "queue" | "topic";

export const api = "api/v1/";

/** A destination's path below api. A URL cannot hold the bare names "/", "." and "..", so those go as addresses. */
export const pathOf = (kind: Kind, name: string) =>
  `${kind}s/${encodeURIComponent(["/", ".", ".."].includes(name) ? `${kind}://${name}` : name)}`;

export const kindOf = (address: string): Kind => (/^(temp-)?topic:/.test(address) ? "topic" : "queue");

export interface Counts {
  messages: number;
  bytes: number;
  in_flight: number;
  oldest: number;
  consumers: number;
  enqueued: number;
  dequeued: number;
}

export interface Totals extends Counts {
  broker: string;
  in_queues: Counts;
  queues: number;
  topics: number;
  connections: number;
  disk_full?: string;
  missing_shards?: number[];
}

/** Leaves topics out, as the history's totals do. Their fan-out would hide queues that fall behind. */
export const ofQueues = <T extends Totals>(all: T): T => ({ ...all, ...all.in_queues });

/** A collector's client id, and the names of its subscriptions, begin with this. */
export const collectorPrefix = "sluice-collector-";

export interface Destination extends Counts {
  name: string;
  address: string;
  /** These are null until the broker has measured them. */
  in_rate: number | null;
  out_rate: number | null;
  shard: number;
  created: number;
  dead_lettered: number;
  expired: number;
  paused?: boolean;
  moving?: boolean;
}

export interface Listed<T> {
  items: T[];
  total: number;
  next?: string;
  missing_shards?: number[];
}

export interface Consumer {
  id: string;
  connection: string;
  client_id: string;
  peer: string;
  selector?: string;
  prefetch: number;
  in_flight: number;
  acked: number;
  last_ack: number;
}

export interface Subscription {
  id: string;
  name: string;
  client_id: string;
  topics: string[];
  durable: boolean;
  consumers: number;
  messages: number;
}

export interface Connection {
  id: string;
  client_id: string;
  user: string;
  peer: string;
  protocol: string;
  edge: string;
  consumers: number;
  producers: number;
  since: number;
}

export interface Message {
  place: string;
  id: string;
  timestamp: number;
  expires: number;
  priority: number;
  persistent: boolean;
  deliveries: number;
  in_flight?: boolean;
  headers?: Record<string, string>;
  size: number;
  body: string;
  base64?: boolean;
  truncated?: boolean;
  origin?: string;
  reason?: string;
  died?: number;
}

export interface Job {
  id: string;
  destination: string;
  due: number;
  fired: number;
  period: number;
  repeat: number;
  cron: string;
  size: number;
}

export interface Policy {
  pattern: string;
  settings: Record<string, string>;
  source: string;
  by: string;
  changed: number;
}

export interface Outcome {
  count: number;
  skipped?: number;
  examined: number;
  total: number;
  done?: boolean;
  error?: string;
}

export const oldestAge = ({ oldest }: Counts) => (oldest ? Math.max(Math.round((Date.now() - oldest) / 1000), 0) : null);
