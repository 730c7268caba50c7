-- How long the messages of a queue waited whose stage ended since the poll before. A histogram counts them by the bound of
-- their bucket, in milliseconds. The roll-ups have the same columns.
CREATE TABLE IF NOT EXISTS sluice.wait_stats (
    time        DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
    broker      LowCardinality(String),
    destination LowCardinality(String),
    stage       LowCardinality(String),
    histogram   Map(UInt64, UInt64) CODEC(ZSTD),
    max_ms      Int64 CODEC(ZSTD)
)
ENGINE = MergeTree
PARTITION BY toDate(time)
ORDER BY (broker, destination, stage, time)
SETTINGS non_replicated_deduplication_window = 1000, ttl_only_drop_parts = 1;

CREATE TABLE IF NOT EXISTS sluice.wait_minutes (
    time        DateTime('UTC') CODEC(Delta, ZSTD),
    broker      LowCardinality(String),
    destination LowCardinality(String),
    stage       LowCardinality(String),
    histogram   SimpleAggregateFunction(sumMap, Map(UInt64, UInt64)) CODEC(ZSTD),
    max_ms      SimpleAggregateFunction(max, Int64) CODEC(ZSTD)
)
ENGINE = AggregatingMergeTree
PARTITION BY toDate(time)
ORDER BY (broker, destination, stage, time)
SETTINGS non_replicated_deduplication_window = 1000, ttl_only_drop_parts = 1;

CREATE TABLE IF NOT EXISTS sluice.wait_hours AS sluice.wait_minutes
ENGINE = AggregatingMergeTree
PARTITION BY toYYYYMM(time)
ORDER BY (broker, destination, stage, time)
SETTINGS non_replicated_deduplication_window = 1000, ttl_only_drop_parts = 1;

CREATE MATERIALIZED VIEW IF NOT EXISTS sluice.to_wait_minutes TO sluice.wait_minutes AS
SELECT * REPLACE (toStartOfMinute(time) AS time) FROM sluice.wait_stats;

CREATE MATERIALIZED VIEW IF NOT EXISTS sluice.to_wait_hours TO sluice.wait_hours AS
SELECT * REPLACE (toStartOfHour(time) AS time) FROM sluice.wait_stats;

-- The polls of each consumer, summed up. began and ended are the times of the first and the last.
CREATE TABLE IF NOT EXISTS sluice.subscription_minutes (
    time               DateTime('UTC') CODEC(Delta, ZSTD),
    broker             LowCardinality(String),
    destination        LowCardinality(String),
    connection_id      String CODEC(ZSTD),
    consumer_id        String CODEC(ZSTD),
    subscription       String CODEC(ZSTD),
    client_id          String CODEC(ZSTD),
    user               LowCardinality(String),
    unacknowledged     SimpleAggregateFunction(max, Int64) CODEC(ZSTD),
    pending            SimpleAggregateFunction(max, Nullable(Int64)) CODEC(ZSTD),
    least_acknowledged SimpleAggregateFunction(min, Int64) CODEC(Delta, ZSTD),
    most_acknowledged  SimpleAggregateFunction(max, Int64) CODEC(Delta, ZSTD),
    began              SimpleAggregateFunction(min, DateTime64(3, 'UTC')) CODEC(Delta, ZSTD),
    ended              SimpleAggregateFunction(max, DateTime64(3, 'UTC')) CODEC(Delta, ZSTD)
)
ENGINE = AggregatingMergeTree
PARTITION BY toDate(time)
ORDER BY (toStartOfHour(time), broker, destination, connection_id, consumer_id, subscription, client_id, user, time)
SETTINGS non_replicated_deduplication_window = 1000, ttl_only_drop_parts = 1;

CREATE TABLE IF NOT EXISTS sluice.subscription_hours AS sluice.subscription_minutes
ENGINE = AggregatingMergeTree
PARTITION BY toYYYYMM(time)
ORDER BY (toDate(time), broker, destination, connection_id, consumer_id, subscription, client_id, user, time)
SETTINGS non_replicated_deduplication_window = 1000, ttl_only_drop_parts = 1;

CREATE MATERIALIZED VIEW IF NOT EXISTS sluice.to_subscription_minutes TO sluice.subscription_minutes AS
SELECT toStartOfMinute(poll.time) AS time, broker, destination, connection_id, consumer_id, subscription, client_id, user, unacknowledged, pending,
    acknowledged AS least_acknowledged, acknowledged AS most_acknowledged, poll.time AS began, poll.time AS ended
FROM sluice.subscription_stats AS poll;

CREATE MATERIALIZED VIEW IF NOT EXISTS sluice.to_subscription_hours TO sluice.subscription_hours AS
SELECT toStartOfHour(poll.time) AS time, broker, destination, connection_id, consumer_id, subscription, client_id, user, unacknowledged, pending,
    acknowledged AS least_acknowledged, acknowledged AS most_acknowledged, poll.time AS began, poll.time AS ended
FROM sluice.subscription_stats AS poll;
