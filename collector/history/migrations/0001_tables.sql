-- The tables. Their TTLs follow the settings, and the views are in views.sql.

CREATE TABLE IF NOT EXISTS sluice.events (
    time          DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    broker        LowCardinality(String),
    node          LowCardinality(String),
    kind          LowCardinality(String),
    destination   String CODEC(ZSTD),
    connection_id String CODEC(ZSTD),
    client_id     String CODEC(ZSTD),
    user          LowCardinality(String),
    peer          String CODEC(ZSTD),
    protocol      LowCardinality(String),
    object        LowCardinality(String),
    object_id     String CODEC(ZSTD),
    subscription  String CODEC(ZSTD),
    selector      String CODEC(ZSTD),
    opened        Nullable(DateTime64(3, 'UTC')) CODEC(ZSTD),
    reason        String CODEC(ZSTD),
    origin        LowCardinality(String),
    sequence      UInt64 CODEC(Delta, ZSTD),
    topic         String CODEC(ZSTD),
    headers       String CODEC(ZSTD),
    raw           String CODEC(ZSTD)
)
ENGINE = MergeTree
PARTITION BY toYYYYMM(time)
ORDER BY (broker, time)
SETTINGS non_replicated_deduplication_window = 1000;

-- One row for each connection, destination, consumer and producer. The row that was written last wins.
CREATE TABLE IF NOT EXISTS sluice.lifetimes (
    broker        LowCardinality(String),
    node          LowCardinality(String),
    destination   String CODEC(ZSTD),
    connection_id String CODEC(ZSTD),
    client_id     String CODEC(ZSTD),
    user          LowCardinality(String),
    peer          String CODEC(ZSTD),
    protocol      LowCardinality(String),
    object        LowCardinality(String),
    object_id     String CODEC(ZSTD),
    subscription  String CODEC(ZSTD),
    selector      String CODEC(ZSTD),
    opened        DateTime64(3, 'UTC') CODEC(ZSTD),
    found         Bool,
    closed        Nullable(DateTime64(3, 'UTC')) CODEC(ZSTD),
    close_reason  String CODEC(ZSTD)
)
ENGINE = ReplacingMergeTree
ORDER BY (object, broker, object_id, destination)
SETTINGS non_replicated_deduplication_window = 1000;

-- The order keeps two questions cheap: all destinations now, and one destination over hours.
CREATE TABLE IF NOT EXISTS sluice.destination_stats (
    time                DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    broker              LowCardinality(String),
    destination         LowCardinality(String),
    depth               Int64 CODEC(Delta, ZSTD),
    in_flight           Int64 CODEC(ZSTD),
    consumers           Int64 CODEC(ZSTD),
    producers           Int64 CODEC(ZSTD),
    bytes               Int64 CODEC(ZSTD),
    oldest_age_ms       Nullable(Int64) CODEC(ZSTD),
    enqueued            Int64 CODEC(Delta, ZSTD),
    dequeued            Int64 CODEC(Delta, ZSTD),
    dispatched          Int64 CODEC(Delta, ZSTD),
    expired             Int64 CODEC(Delta, ZSTD),
    redelivered         Nullable(Int64) CODEC(ZSTD),
    dead_lettered       Int64 CODEC(Delta, ZSTD),
    seconds             Float64 CODEC(ZSTD),
    depth_delta         Int64 CODEC(ZSTD),
    enqueued_delta      Int64 CODEC(ZSTD),
    dequeued_delta      Int64 CODEC(ZSTD),
    expired_delta       Int64 CODEC(ZSTD),
    redelivered_delta   Nullable(Int64) CODEC(ZSTD),
    dead_lettered_delta Int64 CODEC(ZSTD),
    raw                 String CODEC(ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(time)
ORDER BY (toStartOfTenMinutes(time), broker, destination, time)
SETTINGS non_replicated_deduplication_window = 1000, ttl_only_drop_parts = 1;

-- The roll-ups have the columns of destination_stats, so one query that takes max() of the levels and sum() of
-- the changes works on all three.
CREATE TABLE IF NOT EXISTS sluice.destination_minutes (
    time                DateTime('UTC') CODEC(Delta, ZSTD),
    broker              LowCardinality(String),
    destination         LowCardinality(String),
    depth               SimpleAggregateFunction(max, Int64) CODEC(ZSTD),
    in_flight           SimpleAggregateFunction(max, Int64) CODEC(ZSTD),
    consumers           SimpleAggregateFunction(max, Int64) CODEC(ZSTD),
    producers           SimpleAggregateFunction(max, Int64) CODEC(ZSTD),
    bytes               SimpleAggregateFunction(max, Int64) CODEC(ZSTD),
    oldest_age_ms       SimpleAggregateFunction(max, Nullable(Int64)) CODEC(ZSTD),
    seconds             SimpleAggregateFunction(sum, Float64) CODEC(ZSTD),
    depth_delta         SimpleAggregateFunction(sum, Int64) CODEC(ZSTD),
    enqueued_delta      SimpleAggregateFunction(sum, Int64) CODEC(ZSTD),
    dequeued_delta      SimpleAggregateFunction(sum, Int64) CODEC(ZSTD),
    expired_delta       SimpleAggregateFunction(sum, Int64) CODEC(ZSTD),
    redelivered_delta   SimpleAggregateFunction(sum, Nullable(Int64)) CODEC(ZSTD),
    dead_lettered_delta SimpleAggregateFunction(sum, Int64) CODEC(ZSTD)
)
ENGINE = AggregatingMergeTree
PARTITION BY toDate(time)
ORDER BY (broker, destination, time)
SETTINGS non_replicated_deduplication_window = 1000, ttl_only_drop_parts = 1;

CREATE TABLE IF NOT EXISTS sluice.destination_hours AS sluice.destination_minutes
ENGINE = AggregatingMergeTree
PARTITION BY toYYYYMM(time)
ORDER BY (broker, destination, time)
SETTINGS non_replicated_deduplication_window = 1000, ttl_only_drop_parts = 1;

CREATE MATERIALIZED VIEW IF NOT EXISTS sluice.to_destination_minutes TO sluice.destination_minutes AS
SELECT * REPLACE (toStartOfMinute(time) AS time)
FROM (SELECT * EXCEPT (enqueued, dequeued, dispatched, expired, redelivered, dead_lettered, raw) FROM sluice.destination_stats);

CREATE MATERIALIZED VIEW IF NOT EXISTS sluice.to_destination_hours TO sluice.destination_hours AS
SELECT * REPLACE (toStartOfHour(time) AS time)
FROM (SELECT * EXCEPT (enqueued, dequeued, dispatched, expired, redelivered, dead_lettered, raw) FROM sluice.destination_stats);

CREATE TABLE IF NOT EXISTS sluice.subscription_stats (
    time           DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    broker         LowCardinality(String),
    destination    LowCardinality(String),
    consumer_id    String CODEC(ZSTD),
    connection_id  String CODEC(ZSTD),
    client_id      String CODEC(ZSTD),
    user           LowCardinality(String),
    peer           String CODEC(ZSTD),
    protocol       LowCardinality(String),
    subscription   String CODEC(ZSTD),
    selector       String CODEC(ZSTD),
    prefetch       Int64 CODEC(ZSTD),
    unacknowledged Int64 CODEC(ZSTD),
    pending        Nullable(Int64) CODEC(ZSTD),
    delivered      Int64 CODEC(Delta, ZSTD),
    acknowledged   Int64 CODEC(Delta, ZSTD),
    slow           Bool,
    last_ack       Nullable(DateTime64(3, 'UTC')) CODEC(ZSTD),
    silent_since   Nullable(DateTime64(3, 'UTC')) CODEC(ZSTD),
    stalled_since  Nullable(DateTime64(3, 'UTC')) CODEC(ZSTD),
    raw            String CODEC(ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(time)
ORDER BY (toStartOfTenMinutes(time), broker, destination, connection_id, time)
SETTINGS non_replicated_deduplication_window = 1000, ttl_only_drop_parts = 1;

CREATE TABLE IF NOT EXISTS sluice.broker_stats (
    time        DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    broker      LowCardinality(String),
    connections Int64 CODEC(ZSTD),
    consumers   Int64 CODEC(ZSTD),
    producers   Int64 CODEC(ZSTD),
    depth       Int64 CODEC(Delta, ZSTD),
    enqueued    Int64 CODEC(Delta, ZSTD),
    dequeued    Int64 CODEC(Delta, ZSTD),
    bytes       Int64 CODEC(ZSTD),
    bytes_limit Int64 CODEC(ZSTD),
    store_bytes Int64 CODEC(ZSTD),
    store_limit Int64 CODEC(ZSTD),
    raw         String CODEC(ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(time)
ORDER BY (broker, time)
SETTINGS non_replicated_deduplication_window = 1000, ttl_only_drop_parts = 1;

CREATE TABLE IF NOT EXISTS sluice.node_stats (
    time         DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    broker       LowCardinality(String),
    node         LowCardinality(String),
    reachable    Bool,
    voter        Bool,
    shards_led   Int64 CODEC(ZSTD),
    replica_lag  Int64 CODEC(ZSTD),
    elections    Nullable(Int64) CODEC(ZSTD),
    disk_bytes   Nullable(Int64) CODEC(ZSTD),
    memory_bytes Nullable(Int64) CODEC(ZSTD),
    sync_ms      Nullable(Float64) CODEC(ZSTD),
    raw          String CODEC(ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(time)
ORDER BY (broker, node, time)
SETTINGS non_replicated_deduplication_window = 1000, ttl_only_drop_parts = 1;

CREATE TABLE IF NOT EXISTS sluice.mirrored_traffic (
    time        DateTime('UTC') CODEC(Delta, ZSTD),
    broker      LowCardinality(String),
    destination LowCardinality(String),
    messages    Int64 CODEC(ZSTD),
    bytes       Int64 CODEC(ZSTD)
)
ENGINE = SummingMergeTree
PARTITION BY toDate(time)
ORDER BY (broker, destination, time)
SETTINGS non_replicated_deduplication_window = 1000, ttl_only_drop_parts = 1;

CREATE TABLE IF NOT EXISTS sluice.zombie_sightings (
    time           DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    broker         LowCardinality(String),
    connection_id  String CODEC(ZSTD),
    client_id      String CODEC(ZSTD),
    user           LowCardinality(String),
    peer           String CODEC(ZSTD),
    protocol       LowCardinality(String),
    reason         LowCardinality(String),
    since          DateTime64(3, 'UTC'),
    destination    String CODEC(ZSTD),
    unacknowledged Int64 CODEC(ZSTD),
    detail         String CODEC(ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(time)
ORDER BY (time, broker)
SETTINGS non_replicated_deduplication_window = 1000, ttl_only_drop_parts = 1;

CREATE TABLE IF NOT EXISTS sluice.alerts (
    time    DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    broker  LowCardinality(String),
    rule    LowCardinality(String),
    subject String CODEC(ZSTD),
    state   LowCardinality(String),
    since   DateTime64(3, 'UTC'),
    summary String CODEC(ZSTD)
)
ENGINE = MergeTree
ORDER BY time
SETTINGS non_replicated_deduplication_window = 1000;

-- The periods in which each broker was observed.
CREATE TABLE IF NOT EXISTS sluice.watches (
    broker     LowCardinality(String),
    first_poll DateTime64(3, 'UTC'),
    last_poll  DateTime64(3, 'UTC'),
    ended_by   String
)
ENGINE = ReplacingMergeTree
ORDER BY (broker, first_poll)
SETTINGS non_replicated_deduplication_window = 1000;
